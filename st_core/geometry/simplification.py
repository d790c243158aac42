"""Decimating a scene to a face budget, with every part still closed."""

import threading

import fast_simplification
import manifold3d
import numpy as np

from ..errors import SceneError
from ..scene import Scene
from ..settings import Simplifying
from .arrays import Ints
from .meshes import welded, with_distinct_vertices
from .part import Part
from .solids import solid_arrays, solid_from, to_solid

_ONE_AT_A_TIME = threading.Lock()  # fast_simplification keeps its mesh in globals
# Shares grow more slowly than parts do, since large parts are mostly flat.
SHARE_EXPONENT = 0.6
MOST_VOLUME_CHANGE = 0.25
ATTEMPTS = 6


def simplify(scene: Scene, settings: Simplifying) -> Scene:
    """Painted parts are left as they are. Decimation moves surfaces, so a separated scene is separated again."""
    if scene.face_count <= settings.faces:
        return scene
    counts = np.array([len(part.faces) for part in scene.parts])
    even_minimum = settings.min_faces + settings.min_faces % 2  # a closed mesh has an even number of faces
    floors = np.where([not part.is_painted for part in scene.parts], np.minimum(counts, even_minimum), counts)
    budget, parts, needed = settings.faces - (settings.faces // 20) * scene.is_separated, scene.parts, floors.sum()
    for attempt in range(ATTEMPTS if needed <= settings.faces else 0):
        targets = _share_out(budget, counts, floors)
        parts = tuple(decimate(part, target) for part, target in zip(parts, targets.tolist(), strict=True))
        result = scene.with_parts(parts).separated() if scene.is_separated else scene.with_parts(parts)
        if (needed := result.face_count) <= settings.faces:
            return result
        # Cuts add faces, and some shapes stop short of their target.
        budget -= (needed - settings.faces) * 2**attempt + settings.faces // 100
    raise SceneError(
        f"{len(scene.parts)} closed parts of at least {settings.min_faces} faces need {needed:,} faces, "
        f"but the budget is {settings.faces:,}. Raise faces, or lower min_faces."
    )


def _share_out(budget: int, counts: Ints, floors: Ints) -> Ints:
    def shares(scale: float) -> Ints:
        return (scale * counts**SHARE_EXPONENT // 2 * 2).clip(floors, counts).astype(int)

    low, high = 0.0, float(counts.max())
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if shares(middle).sum() <= budget else (low, middle)
    return shares(low)


def decimate(part: Part, target: int) -> Part:
    """As close to `target` faces as the part can get while it stays a closed solid of about its volume."""
    if len(part.faces) <= target:
        return part
    part = welded(part)
    scale = 10 / part.size.max()  # the library's error thresholds are absolute, so every part goes in at one size
    with _ONE_AT_A_TIME:
        vertices, faces = fast_simplification.simplify(
            (part.vertices - part.pivot) * scale, part.faces.copy(), target_count=target
        )
    decimated = part.reshaped(vertices / scale + part.pivot, faces)
    if not part.is_closed:
        return decimated
    mended = _mended(decimated)
    return mended if _stands_for(mended, part) else _decimate_as_solid(part, target)


def _stands_for(decimated: Part, original: Part) -> bool:
    return decimated.is_closed and abs(decimated.volume / original.volume - 1) < MOST_VOLUME_CHANGE


def _mended(part: Part) -> Part:
    """Edge collapse pinches thin walls together, and in a plane can put two vertices on one spot."""
    if not part.is_closed:
        try:
            part = part.reshaped(*solid_arrays(solid_from(part)))  # which splits pinched edges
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
