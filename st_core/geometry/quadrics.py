"""Garland and Heckbert's error quadrics: the summed squared distance of a point from some planes.

A quadric is a column of 11: the upper triangle of the planes' 4 x 4 matrix, row by row, and then their area.
"""

import numpy as np

from .arrays import Floats, Ints, dot

ROWS, COLUMNS = np.triu_indices(4)
# Along a plane or a ridge any place is as good as another. This pull, as a share of the planes', picks the nearest.
PULL = 3e-4
TINY = 1e-300


def of_planes(normals: Floats, points: Floats, areas: Floats) -> Floats:
    """[11, N], for planes through points [3, N] with normals [3, N] of any length."""
    normals = normals / np.sqrt(dot(normals, normals)).clip(min=TINY)
    planes = np.vstack([normals, -dot(normals, points)])
    return np.vstack([planes[ROWS] * planes[COLUMNS] * areas, areas])


def of_points(points: Floats, weights: Floats) -> Floats:
    """[11, N]: the squared distance from points [3, N], which have no area."""
    sums = sum(of_planes(np.broadcast_to(axis[:, None], points.shape), points, weights) for axis in np.eye(3))
    return np.asarray(sums * (np.arange(11) < 10)[:, None])


def summed(values: Floats, places: Ints, count: int) -> Floats:
    """[C, count]: each column of values [C, N] is added at all its places [N, K]."""
    return np.stack([np.bincount(places.ravel(), row.repeat(places.shape[1]), count) for row in values])


def errors(quadrics: Floats, points: Floats) -> Floats:
    """[N], at points [3, N]."""
    return (dot(_slope(quadrics, points) + quadrics[[3, 6, 8]], points) + quadrics[9]).clip(min=0)


def best_points(quadrics: Floats, near: Floats, plane: Floats) -> Floats:
    """[3, N]: where each error is least on a plane [4, N], n . x = d. A plane of zeros leaves the point free."""
    xx, xy, xz, _, yy, yz, _, zz = quadrics[:8]
    pull = PULL * (xx + yy + zz)
    xx, yy, zz = xx + pull, yy + pull, zz + pull
    cofactors = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy, xx * zz - xz * xz, xy * xz - xx * yz
    inverse = np.stack([*cofactors, xx * yy - xy * xy])
    inverse /= (xx * inverse[0] + xy * inverse[1] + xz * inverse[2]).clip(min=TINY)
    points = near
    for _ in range(2):  # the second step undoes what the pull did where the planes do have a say
        points = points - _times(*inverse, _slope(quadrics, points))
    way = _times(*inverse, plane[:3])
    reach = dot(plane, way)
    return points + way * np.divide(plane[3] - dot(plane, points), reach, out=np.zeros_like(reach), where=reach > 1e-30)


def _slope(quadrics: Floats, points: Floats) -> Floats:
    xx, xy, xz, x, yy, yz, y, zz, z = quadrics[:9]
    return _times(xx, xy, xz, yy, yz, zz, points) + np.stack([x, y, z])


def _times(*entries_and_vectors: Floats) -> Floats:
    """Symmetric matrices, as their six upper entries, times vectors [3, N]."""
    xx, xy, xz, yy, yz, zz, (x, y, z) = entries_and_vectors
    return np.stack([xx * x + xy * y + xz * z, xy * x + yy * y + yz * z, xz * x + yz * y + zz * z])
