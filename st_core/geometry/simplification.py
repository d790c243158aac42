"""Decimating a scene to a face budget.

All parts are held to one tolerance, which grows until the budget is met, so faces go where the
shape needs them. manifold3d does the collapsing, because it cannot tear or pinch a surface.
"""

from collections.abc import Iterator, Sequence
from math import pi

import numpy as np

from ..errors import SceneError
from ..settings import Simplifying
from .arrays import face_normals
from .part import Part
from .scene import Scene
from .solids import solid_arrays, to_solid

# A ball of radius r takes about 14 r / tolerance faces. Half that makes a first guess that is rarely too coarse.
BALL_FACES = 7
MOST_VOLUME_CHANGE = 0.2
NO_VOLUME_CHANGE = 0.005
ROUNDS = 40


class _Reduction:
    """One part on its way down to its floor."""

    def __init__(self, part: Part, floor: int) -> None:
        self.part, self.floor = part, floor
        self.is_done = part.visual is not None or len(part.faces) <= floor  # a painted part would lose its UVs
        self.solid = None if self.is_done else to_solid(part)

    @property
    def faces(self) -> int:
        return len(self.part.faces) if self.solid is None else max(self.floor, self.solid.num_tri())

    def coarsen(self, tolerance: float) -> None:
        if self.solid is None or self.is_done:
            return
        for share in 0.7 ** np.arange(16):  # less, where all of it would wreck the part
            candidate = self.solid.simplify(share * tolerance)
            change, faces = abs(candidate.volume() / self.part.volume - 1), candidate.num_tri()
            if change < (MOST_VOLUME_CHANGE if faces >= 0.7 * self.floor else NO_VOLUME_CHANGE):
                self.is_done = faces <= self.floor or (share < 1 and faces == self.solid.num_tri())
                self.solid = candidate
                return
        self.is_done = True

    def result(self) -> Part:
        return (
            self.part if self.solid is None else _topped_up(self.part.reshaped(*solid_arrays(self.solid)), self.floor)
        )


def _topped_up(part: Part, floor: int) -> Part:
    """A tolerance cannot aim at a count, so a part that fell short has its largest faces split in three."""
    while (splits := min((floor - len(part.faces) + 1) // 2, len(part.faces))) > 0:
        order = np.argsort(-np.linalg.norm(face_normals(part.vertices, part.faces), axis=0))
        large, centres = part.faces[order[:splits]], len(part.vertices) + np.arange(splits)
        thirds = [np.column_stack([large[:, i - 1], large[:, i], centres]) for i in range(3)]
        vertices = np.concatenate([part.vertices, part.vertices[large].mean(axis=1)])
        part = part.reshaped(vertices, np.concatenate([part.faces[order[splits:]], *thirds]))
    return part


def _within_budget(parts: Sequence[Part], budget: int, floor: int) -> Iterator[list[Part]]:
    """Ever coarser versions of the parts that fit the budget, and last the coarsest there is."""
    reductions = [_Reduction(part, floor + floor % 2) for part in parts]
    tolerance = BALL_FACES * sum(abs(3 * part.volume / (4 * pi)) ** (1 / 3) for part in parts) / budget
    for _ in range(ROUNDS):
        for reduction in reductions:
            reduction.coarsen(tolerance)
        if all(reduction.is_done for reduction in reductions):
            break
        faces = sum(reduction.faces for reduction in reductions)
        if faces <= budget:
            yield [reduction.result() for reduction in reductions]
        tolerance *= np.clip(faces / budget, 1.25, 4)
    yield [reduction.result() for reduction in reductions]


def decimate(part: Part, faces: int) -> Part:
    """With at most that many faces, if it can be done without wrecking it."""
    return part if len(part.faces) <= faces else next(_within_budget([part], faces, floor=12))[0]


def simplify(scene: Scene, settings: Simplifying) -> Scene:
    """Decimation moves surfaces, so a separated scene is separated again, and the cuts' faces count too."""
    if scene.face_count <= settings.faces:
        return scene
    for parts in _within_budget(scene.parts, settings.faces, settings.min_faces):
        result = scene.with_parts(parts).separated() if scene.is_separated else scene.with_parts(parts)
        if result.face_count <= settings.faces:
            return result
    raise SceneError(
        f"{len(scene.parts)} closed parts of at least {settings.min_faces} faces need {result.face_count:,} faces, "
        f"but the budget is {settings.faces:,}. Raise faces, or lower min_faces."
    )
