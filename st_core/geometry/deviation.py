"""How far two surfaces stray from each other."""

import numpy as np

from ..threads import cached
from .arrays import Floats, Ints, blend
from .nearest import Nearest
from .shape import Shape
from .shells import label_shells

# Where a face is sampled besides its corners: the middles of its edges, and its centre.
BETWEEN = np.vstack([(1 - np.eye(3)) / 2, [1 / 3] * 3])
MOST_POINTS = 2500  # of each kind


class Surface:
    """A shape as points to measure from, and as faces to measure to."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.size = shape, float(np.ptp(shape.bounds, axis=0).max())

    @cached
    def points(self) -> Floats:
        """[P, 3]. What sticks out has vertices, and what spans a gap has large faces."""
        vertices, faces = self.shape.vertices, self.shape.faces
        triangles = vertices[faces[:: 1 + len(faces) * len(BETWEEN) // MOST_POINTS]]
        return np.vstack([vertices[:: 1 + len(vertices) // MOST_POINTS], (BETWEEN @ triangles).reshape(-1, 3)])

    @cached
    def nearest(self) -> Nearest:
        return Nearest(self.shape, samples_a_face=6)

    @cached
    def shells(self) -> Ints:
        return label_shells(self.shape.faces, len(self.shape.vertices))

    @property
    def shell_count(self) -> int:
        return int(self.shells.max()) + 1

    def loose_points(self) -> Floats:
        """[S - 1, 3]: a vertex of each shell but the one that has the most."""
        _, firsts, counts = np.unique(self.shells, return_index=True, return_counts=True)
        return self.shape.vertices[np.delete(firsts, counts.argmax())]

    def faces_near(self, points: Floats, reaches: Floats) -> tuple[Ints, Ints]:
        """Which points [P, 3] are within their reaches [P], and the vertices [N, 3] of the face nearest to each."""
        low, high = self.shape.bounds
        near = np.flatnonzero(np.maximum(low - points, points - high).max(axis=1) < reaches)
        if not len(near):
            return near, self.shape.faces[:0]
        faces, weights = self.nearest(points[near])
        distances = np.linalg.norm(blend(self.nearest.triangles[faces], weights) - points[near], axis=1)
        is_near = distances < reaches[near]
        return near[is_near], self.shape.faces[faces[is_near]]

    def strays(self, other: "Surface", share: float) -> tuple[Floats, Floats]:
        """The points [P, 3] of either that are over that share of this one's size from the other, and how far [P]."""
        allowed = share * self.size
        there, back = other.nearest.distances(self.points, allowed), self.nearest.distances(other.points, allowed)
        distances = np.concatenate([there, back])
        return np.vstack([self.points, other.points])[distances > allowed], distances[distances > allowed]
