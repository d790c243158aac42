"""Points spread evenly over a surface, so that a coarse mesh and a fine one are judged alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..geometry.area import points_on
from ..geometry.arrays import Flags, Floats, Ints, dot, face_normals, unit
from ..geometry.part import Part, bounds_of
from ..threads import cached

MOST = 400_000  # of one part


@dataclass(frozen=True, eq=False)
class Samples:
    points: Floats  # [N, 3]
    normals: Floats  # [N, 3]

    @classmethod
    def of(cls, part: Part, spacing: float) -> "Samples":
        """About `spacing` apart, and at least one."""
        normals = face_normals(part.vertices, part.faces)
        areas = np.sqrt(dot(normals, normals)) / 2
        points, faces = points_on(part.vertices, part.faces, areas, int(np.clip(areas.sum() / spacing**2, 1, MOST)))
        return cls(points, unit(normals.take(faces, axis=1).T))

    def __len__(self) -> int:
        return len(self.points)

    @cached
    def tree(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False)

    def only(self, chosen: Flags | Ints) -> "Samples":
        return Samples(self.points[chosen], self.normals[chosen])

    def distances(self, points: Floats, reach: float) -> Floats:
        """[P]: to the nearest sample, or infinite beyond `reach`."""
        return np.asarray(self.tree.query(points, distance_upper_bound=reach)[0])


def boxes_near(boxes: Floats, box: Floats, gap: float) -> Flags:
    """Which of the boxes [P, 2, 3] come within `gap` of one box."""
    return np.asarray(((boxes[:, 0] < box[1] + gap) & (boxes[:, 1] > box[0] - gap)).all(axis=1))


def longest_side(parts: Sequence[Part]) -> float:
    return float(np.ptp(bounds_of(parts), axis=0).max())
