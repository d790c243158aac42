"""Where parallel rays through a grid meet triangles. Pictures, voxels and contacts are all read from this."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .arrays import Flags, Floats, Ints, ragged_range

BAND_HITS = 2_000_000


class Hits(NamedTuple):
    pixel: Ints  # [H]: row * size + column
    face: Ints  # [H]
    depth: Floats  # [H]

    def only(self, chosen: Flags | Ints) -> "Hits":
        return Hits(self.pixel[chosen], self.face[chosen], self.depth[chosen])


def cast_rays(vertices: Floats, faces: Ints, size: int) -> Hits:
    """Rays through the pixel centres of a size x size grid, for vertices [V, 3] given as (column, row, depth).

    Spans are half-open, and an edge is computed alike for both its faces, so a ray through a
    closed mesh enters exactly as often as it leaves.
    """
    return Hits(*map(np.concatenate, zip(*cast_in_bands(vertices, faces, size), strict=True)))


def cast_in_bands(vertices: Floats, faces: Ints, size: int) -> Iterator[Hits]:
    """The same, some rows at a time, so that memory does not grow with the layers that a ray passes."""
    x, y, z = np.ascontiguousarray(vertices.T)
    rows, columns = _first_pixel(y, size).take(faces.T), _first_pixel(x, size).take(faces.T)
    first, last, widths = rows.min(axis=0), rows.max(axis=0), np.ptp(columns, axis=0) + 1
    # By the faces' boxes: at most this many hits in each row.
    most = np.cumsum(np.bincount(first, widths, size + 1) - np.bincount(last, widths, size + 1))[:size]
    starts = np.unique(np.cumsum(most) // BAND_HITS, return_index=True)[1]
    for start, end in pairwise([*starts.tolist(), size]):
        first_row = first.clip(start, end)
        yield _cast((x, y, z), faces, size, first_row, last.clip(start, end) - first_row)


def _cast(coordinates: tuple[Floats, ...], faces: Ints, size: int, first_row: Ints, row_counts: Ints) -> Hits:
    x, y, z = coordinates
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
