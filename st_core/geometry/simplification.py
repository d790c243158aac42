"""Decimating a scene to a face budget, with every part still closed."""

import threading
from collections.abc import Sequence

import fast_simplification
import numpy as np

from ..errors import SceneError
from ..settings import Simplifying
from .arrays import Ints
from .part import Part
from .scene import Scene
from .shells import is_closed
from .solids import solid_arrays, to_solid

_ONE_AT_A_TIME = threading.Lock()  # fast_simplification keeps its mesh in globals
ATTEMPTS = 6


def simplify(scene: Scene, settings: Simplifying) -> Scene:
    """Painted parts are left as they are. Decimation moves surfaces, so a separated scene is separated again."""
    if _face_count(scene) <= settings.faces:
        return scene
    counts = np.array([len(part.faces) for part in scene.parts])
    floors = np.where([part.visual is None for part in scene.parts], np.minimum(counts, settings.min_faces), counts)
    budget, source, fewest = settings.faces, scene.parts, floors.sum()
    for attempt in range(ATTEMPTS):
        if budget < floors.sum():
            break
        targets = _share_out(budget, counts, floors)
        source = tuple(decimate(part, target) for part, target in zip(source, targets.tolist(), strict=True))
        result = scene.with_parts(source).separated() if scene.is_separated else scene.with_parts(source)
        if (fewest := _face_count(result)) <= settings.faces:
            return result
        # Cuts add faces, and some shapes stop short of their target.
        excess = (fewest - settings.faces) * (1.2 + attempt) + 0.01 * settings.faces
        budget = max(int(budget - excess), floors.sum()) if budget > floors.sum() else 0
    raise SceneError(
        f"{len(scene.parts)} closed parts of at least {settings.min_faces} faces need about {fewest:,} faces, "
        f"but the budget is {settings.faces:,}. Raise faces, or lower min_faces."
    )


def _face_count(scene: Scene) -> int:
    return sum(len(part.faces) for part in scene.parts)


def _share_out(budget: int, counts: Ints, floors: Ints) -> Ints:
    """Each part gets its floor, and the same share of its remaining faces."""
    spare = counts - floors
    return floors + (spare * ((budget - floors.sum()) / spare.sum())).astype(int)


def decimate(part: Part, target: int) -> Part:
    """As close to `target` faces as the part can get while it stays a closed solid."""
    if len(part.faces) <= target:
        return part
    # Its error thresholds are absolute, so every part goes in at one size.
    scale = 10 / part.size.max()
    with _ONE_AT_A_TIME:
        vertices, faces = fast_simplification.simplify(
            (part.vertices - part.pivot) * scale, part.faces.copy(), target_count=target + target % 2
        )
    decimated = part.reshaped(vertices / scale + part.pivot, faces)
    return decimated if _is_sound(decimated, part) else _decimate_as_solid(part, target)


def _is_sound(decimated: Part, original: Part) -> bool:
    return is_closed(decimated.faces) and 0.5 < decimated.volume / original.volume < 1.5


def _decimate_as_solid(part: Part, target: int) -> Part:
    """Slower and cruder, but it cannot tear or pinch a surface, as edge collapse does at thin walls."""
    best, solid = part, to_solid(part)
    tolerances: Sequence[float] = (part.size.max() * np.geomspace(2e-4, 0.1, 14)).tolist()
    for tolerance in tolerances:
        solid = solid.simplify(tolerance)
        candidate = part.reshaped(*solid_arrays(solid))
        if not _is_sound(candidate, part):
            break
        best = candidate
        if len(best.faces) <= target:
            break
    return best
