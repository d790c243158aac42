"""Mass and inertia, from the part's own surface."""

from dataclasses import dataclass

import numpy as np

from ..geometry.arrays import Floats, face_normals
from ..geometry.shape import Shape

# What encloses nothing weighs as a sheet this thick, as a share of its size.
SHEET = 0.005


@dataclass(frozen=True)
class Solid:
    volume: float
    centre: Floats  # [3]
    spread: Floats  # [3, 3]: the covariance of its points

    @classmethod
    def of(cls, shape: Shape) -> "Solid":
        """Small holes count as closed."""
        origin, size = shape.bounds.mean(axis=0), max(float(np.ptp(shape.bounds, axis=0).max()), 1e-9)
        vertices = shape.vertices - origin
        normals = face_normals(vertices, shape.faces)
        areas = np.sqrt(np.einsum("xf,xf->f", normals, normals)) / 2
        a, b, c = (vertices.take(shape.faces[:, corner], axis=0) for corner in range(3))
        # Each face makes a tetrahedron with the origin, or else is a triangle of the sheet.
        weights, corners = np.einsum("fx,xf->f", a, normals) / 6, 4
        if abs(weights.sum()) < 1e-12 * size**3 or (not shape.is_closed and _rim(shape) ** 2 > areas.sum()):
            weights, corners = (areas + 1e-12 * size**2) * SHEET * size, 3
        shares, sums = weights / weights.sum(), a + b + c
        centre = shares @ sums / corners
        second = sum((each.T * shares) @ each for each in (a, b, c, sums)) / (corners * (corners + 1))
        return cls(abs(float(weights.sum())), origin + centre, second - np.outer(centre, centre))

    def inertia(self, mass: float) -> Floats:
        """[3, 3], about the centre. Simulators refuse that of a perfect plane or line, so it is never quite that."""
        variances, axes = np.linalg.eigh(self.spread)
        spread = (axes * variances.clip(min=1e-4 * np.abs(variances).max() + 1e-24)) @ axes.T
        return np.asarray(mass * (np.trace(spread) * np.eye(3) - spread))


def _rim(shape: Shape) -> float:
    """The length of the edges that only one face has."""
    ends = np.sort(np.stack([shape.faces.ravel(), shape.faces[:, [1, 2, 0]].ravel()]).astype(np.int64), axis=0)
    edges, counts = np.unique(ends[0] << 32 | ends[1], return_counts=True)
    rim = edges[counts == 1]
    return float(np.linalg.norm(shape.vertices[rim >> 32] - shape.vertices[rim & 0xFFFFFFFF], axis=1).sum())
