"""Array types, and the index arithmetic that several meshing steps share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def ragged_range(counts: Ints) -> tuple[Ints, Ints]:
    """For counts [2, 0, 3]: the owners [0, 0, 2, 2, 2], and each one's position [0, 1, 0, 1, 2]."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def face_normals(vertices: Floats, faces: Ints) -> Floats:
    """[3, F], each twice as long as its face's area."""
    columns = np.ascontiguousarray(vertices.T)
    a, b, c = (columns.take(faces[:, corner], axis=1) for corner in range(3))
    u, v = b - a, c - a
    return np.stack([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]])
