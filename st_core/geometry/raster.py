"""Where parallel rays through a grid meet triangles. Pictures, voxels and contacts are all read from this."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .arrays import Flags, Floats, Ints, by_corner, ragged_range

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
    bands = list(cast_in_bands(vertices, faces, size))
    return bands[0] if len(bands) == 1 else Hits(*map(np.concatenate, zip(*bands, strict=True)))


def cast_in_bands(vertices: Floats, faces: Ints, size: int) -> Iterator[Hits]:
    """The same, some rows at a time, so that memory does not grow with the layers that a ray passes."""
    x, y, z = np.ascontiguousarray(vertices.T)
    pixels = np.stack([_first_pixel(x, size), _first_pixel(y, size)], axis=1)
    a, b, c = (pixels.take(faces[:, corner], axis=0) for corner in range(3))
    (left, first), (right, last) = np.minimum(np.minimum(a, b), c).T, np.maximum(np.maximum(a, b), c).T
    met = np.flatnonzero((left < right) & (first < last))  # on a coarse grid, most faces lie between the rays
    first, last, widths = first[met], last[met], right[met] - left[met] + 1
    # By the faces' boxes: at most this many hits in each row.
    most = np.cumsum(np.bincount(first, widths, size + 1) - np.bincount(last, widths, size + 1))[:size]
    starts = np.flatnonzero(np.diff(np.cumsum(most) // BAND_HITS, prepend=-1))
    for start, end in pairwise([*starts.tolist(), size]):
        first_row = np.maximum(first, start)
        counts = np.maximum(np.minimum(last, end) - first_row, 0)
        hits = _cast((x, y, z), faces.take(met, axis=0), size, first_row, counts)
        yield hits._replace(face=met.take(hits.face))


def _cast(coordinates: tuple[Floats, ...], faces: Ints, size: int, first_row: Ints, row_counts: Ints) -> Hits:
    x, y, z = coordinates
    face, nth = ragged_range(row_counts)
    row = first_row.take(face) + nth
    top, middle, bottom = (corner.take(face) for corner in _from_the_top(faces, y))
    centre = row + 0.5

    def along(start: Ints, end: Ints) -> tuple[Floats, Floats]:
        x_start, y_start, z_start = x.take(start), y.take(start), z.take(start)
        share = (centre - y_start) / (y.take(end) - y_start)
        return x_start + share * (x.take(end) - x_start), z_start + share * (z.take(end) - z_start)

    upper = row < y.take(middle) - 0.5  # as `_first_pixel` has it
    long_x, long_z = along(top, bottom)
    short_x, short_z = along(middle + upper * (top - middle), bottom + upper * (middle - bottom))
    long_column, short_column = _first_pixel(long_x, size), _first_pixel(short_x, size)
    span, nth = ragged_range(np.abs(long_column - short_column))
    column = np.minimum(long_column, short_column).take(span) + nth
    slope = np.divide(short_z - long_z, short_x - long_x, out=np.zeros(len(row)), where=short_x != long_x)
    depth = long_z.take(span) + (column + 0.5 - long_x.take(span)) * slope.take(span)
    return Hits((row * size).take(span) + column, face.take(span), depth)


def _from_the_top(faces: Ints, y: Floats) -> list[Ints]:
    """The corners [F] in the order of their rows. Three exchanges are far quicker than sorting rows of three."""
    corners = list(by_corner(faces))
    for one, other in ((0, 1), (1, 2), (0, 1)):
        change = (y.take(corners[other]) < y.take(corners[one])) * (corners[other] - corners[one])
        corners[one], corners[other] = corners[one] + change, corners[other] - change
    return corners


def _first_pixel(coordinate: Floats, size: int) -> Ints:
    """The first pixel whose centre is not before the coordinate."""
    return np.ceil(coordinate - 0.5).clip(0.0, float(size)).astype(np.int32)
