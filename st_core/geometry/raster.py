"""Where parallel rays through a grid meet triangles. Pictures, voxels and contacts are all read from this."""

from typing import NamedTuple

import numpy as np

from .arrays import Floats, Ints, ragged_range


class Hits(NamedTuple):
    pixel: Ints  # [H]: row * size + column
    face: Ints  # [H]
    depth: Floats  # [H]


def cast_rays(vertices: Floats, faces: Ints, size: int) -> Hits:
    """Rays through the pixel centres of a size x size grid, for vertices [V, 3] given as (column, row, depth).

    Spans are half-open, and an edge is computed alike for both its faces, so a ray through a
    closed mesh enters exactly as often as it leaves.
    """
    x, y, z = np.ascontiguousarray(vertices.T)
    rows = _first_pixel(y, size).take(faces.T)
    first_row = rows.min(axis=0)
    row_counts = rows.max(axis=0) - first_row
    spanning = np.flatnonzero(row_counts)
    corners = faces.take(spanning, axis=0)
    top, middle, bottom = np.take_along_axis(corners, y.take(corners).argsort(axis=1), axis=1).T

    face, nth = ragged_range(row_counts[spanning])
    row = first_row[spanning][face] + nth
    top, middle, bottom = top[face], middle[face], bottom[face]

    def along(start: Ints, end: Ints) -> tuple[Floats, Floats]:
        share = (row + 0.5 - y[start]) / (y[end] - y[start])
        return x[start] + share * (x[end] - x[start]), z[start] + share * (z[end] - z[start])

    upper = row < _first_pixel(y[middle], size)
    long_x, long_z = along(top, bottom)
    short_x, short_z = along(np.where(upper, top, middle), np.where(upper, middle, bottom))
    long_column, short_column = _first_pixel(long_x, size), _first_pixel(short_x, size)
    span, nth = ragged_range(np.abs(long_column - short_column))
    column = np.minimum(long_column, short_column)[span] + nth
    slope = np.divide(short_z - long_z, short_x - long_x, out=np.zeros(len(row)), where=short_x != long_x)
    depth = long_z[span] + (column + 0.5 - long_x[span]) * slope[span]
    return Hits((row * size)[span] + column, spanning[face][span], depth)


def _first_pixel(coordinate: Floats, size: int) -> Ints:
    """The first pixel whose centre is not before the coordinate."""
    return np.ceil(coordinate - 0.5).clip(0, size).astype(np.int32)
