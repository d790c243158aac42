"""Decimating parts to a face budget, with every part still closed."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import fast_simplification
import manifold3d
import numpy as np

from ..errors import SceneError
from ..settings import Simplifying
from .arrays import Ints
from .crumbs import sweep_crumbs
from .meshes import outward, welded, with_distinct_vertices
from .part import Dropped, Part
from .separation import separate
from .shape import Shape
from .solids import solid_arrays, solid_from, to_solid
from .transfer import after_decimating

_ONE_AT_A_TIME = threading.Lock()  # fast_simplification keeps its mesh in globals
# Shares grow more slowly than parts do, since large parts are mostly flat.
SHARE_EXPONENT = 0.6
MOST_VOLUME_CHANGE = 0.25
ATTEMPTS = 8
# Decimation pinches scraps off thin walls. They are told by a stricter share than crumbs, lest a leg count as one.
SCRAP = 0.002


def simplify(parts: Sequence[Part], settings: Simplifying, ground: str | None) -> tuple[list[Part], list[Dropped]]:
    """Decimation moves surfaces, so parts that were separated, around a `ground`, are separated again."""
    counts = np.array([len(part.shape.faces) for part in parts])
    if counts.sum() <= settings.faces:
        return list(parts), []
    # Each is done once for all the parts that share a shape.
    bare, decimated = cache(lambda shape: replace(shape, paint=None) if shape.paint else shape), cache(_decimated)
    originals = {part.name: outward(part) for part in parts}
    light = [part.changed(shape=bare(part.shape)) for part in originals.values()]
    even_minimum = settings.min_faces + settings.min_faces % 2  # a closed mesh has an even number of faces
    floors = np.minimum(counts, even_minimum)
    budget, needed = settings.faces - (settings.faces // 20) * (ground is not None), floors.sum()
    for attempt in range(ATTEMPTS if needed <= settings.faces else 0):
        targets = _share_out(budget, counts, floors).tolist()
        light = [part.changed(shape=decimated(part.shape, target)) for part, target in zip(light, targets, strict=True)]
        result, dropped = (light, []) if ground is None else separate(light, ground)
        if (needed := sum(len(part.shape.faces) for part in result)) <= settings.faces:
            by_name = {part.name: part for part in result}
            reshaped = {
                p.name: old
                for p in result
                if p.shape.faces is not (old := originals[p.name]).shape.faces and p.is_closed
            }
            dropped += sweep_crumbs(by_name, reshaped, SCRAP)
            return _repainted(list(by_name.values()), originals), dropped
        # Cuts add faces, and some shapes stop short of their target.
        budget = int(budget * (0.99 * settings.faces / needed) ** (1.7**attempt))
    raise SceneError(
        f"{len(parts)} closed parts of at least {settings.min_faces} faces need {needed:,} faces, "
        f"but the budget is {settings.faces:,}. Raise faces, or lower min_faces."
    )


def _repainted(parts: Sequence[Part], originals: dict[str, Part]) -> list[Part]:
    """Paint is carried once, from the originals, however many attempts the faces took."""
    carried, result = cache(after_decimating), []
    for part in parts:
        old = originals[part.name]
        if part.shape.faces is old.shape.faces:
            result.append(old)
        else:
            result.append(part.changed(shape=carried(old.shape if part.pose is old.pose else old.posed, part.shape)))
    return result


def _decimated(shape: Shape, target: int) -> Shape:
    return decimate(Part.of("shape", shape), target).shape


def _share_out(budget: int, counts: Ints, floors: Ints) -> Ints:
    def shares(scale: float) -> Ints:
        return (scale * counts**SHARE_EXPONENT // 2 * 2).clip(floors, counts).astype(int)

    low, high = 0.0, float(counts.max())
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if shares(middle).sum() <= budget else (low, middle)
    return shares(low)


def decimate(part: Part, target: int) -> Part:
    """As close to `target` faces as it gets while it stays a closed solid of about its volume. Paint is not carried."""
    if len(part.faces) <= target:
        return part
    part = part.with_shape(part.posed if part.is_closed else welded(part.posed))
    scale = 10 / part.size.max()  # the library's error thresholds are absolute, so every part goes in at one size
    with _ONE_AT_A_TIME:
        vertices, faces = fast_simplification.simplify(
            (part.vertices - part.pivot) * scale, part.faces.copy(), target_count=target
        )
    decimated = part.reshaped(vertices / scale + part.pivot, faces)
    if not part.is_closed:
        return decimated if len(faces) else part
    mended = _mended(decimated)
    return mended if _stands_for(mended, part) else _decimate_as_solid(part, target)


def _stands_for(decimated: Part, original: Part) -> bool:
    return (
        decimated.is_closed
        and abs(decimated.shape.volume - original.shape.volume) < MOST_VOLUME_CHANGE * original.volume
    )


def _mended(part: Part) -> Part:
    """Edge collapse pinches thin walls together, and in a plane can put two vertices on one spot."""
    if not part.is_closed:
        try:
            part = part.reshaped(*solid_arrays(solid_from(part.posed)))  # which splits pinched edges
        except manifold3d.ManifoldError:
            return part
    return with_distinct_vertices(part) if len(part.faces) else part


def _decimate_as_solid(part: Part, target: int) -> Part:
    """Many times slower, but it cannot tear a surface."""
    best, solid = part, to_solid(part)
    for tolerance in part.size.max() * np.geomspace(2e-4, 0.1, 20):
        solid = solid.simplify(tolerance)
        candidate = part.reshaped(*solid_arrays(solid))
        if len(best.faces) <= target or not _stands_for(candidate, part):
            break
        best = candidate
    return with_distinct_vertices(best)
