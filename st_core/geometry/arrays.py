"""Array types, and the index arithmetic that several meshing steps share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..threads import in_blocks

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]


def frozen(values: Any, dtype: type) -> Any:
    """A read-only array that nobody else can write to. One that is so already is shared, not copied."""
    if type(values) is np.ndarray and values.dtype == dtype and values.base is None and not values.flags.writeable:
        return values
    array: Any = np.array(values, dtype, order="C")
    array.flags.writeable = False
    return array


def ragged_range(counts: Ints) -> tuple[Ints, Ints]:
    """For counts [2, 0, 3]: the owners [0, 0, 2, 2, 2], and each one's position [0, 1, 0, 1, 2]."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def face_normals(vertices: Floats, faces: Ints) -> Floats:
    """[3, F], each twice as long as its face's area."""
    columns, normals = np.ascontiguousarray(vertices.T), np.empty((3, len(faces)), vertices.dtype)

    def fill(block: slice) -> None:
        a, b, c = (columns.take(corner, axis=1) for corner in by_corner(faces[block]))
        b -= a
        c -= a
        for axis, (i, j) in enumerate(((1, 2), (2, 0), (0, 1))):
            np.subtract(b[i] * c[j], b[j] * c[i], out=normals[axis, block])

    in_blocks(fill, len(faces))
    return normals


def by_corner(faces: Ints) -> Ints:
    """[3, F], in the type that NumPy would otherwise convert them to for each look-up."""
    return np.ascontiguousarray(faces.T, np.intp)


def compacted(faces: Ints, vertex_count: int) -> tuple[Ints, Ints]:
    """The vertices that the faces use, and the faces counting among those alone."""
    is_used = np.zeros(vertex_count, bool)
    is_used[faces] = True
    used = np.flatnonzero(is_used)
    return used, faces if len(used) == vertex_count else (np.cumsum(is_used, dtype=np.int32) - 1)[faces]


def are_paired(start: Ints, end: Ints) -> bool:
    """Whether each of these edges comes exactly once in each direction."""
    start, end = start.astype(np.int64).ravel(), end.astype(np.int64).ravel()
    forward, backward = np.sort(start << 32 | end), np.sort(end << 32 | start)
    return bool((start != end).all() and np.diff(forward).all() and (forward == backward).all())


def where_true(flags: Flags) -> tuple[Ints, ...]:
    """As `np.nonzero`, which is several times slower for more than one axis."""
    rest, indices = np.flatnonzero(flags), []
    for side in flags.shape[:0:-1]:
        outer = rest // side
        indices.append(rest - outer * side)
        rest = outer
    return rest, *indices[::-1]


def dot(a: Floats, b: Floats) -> Floats:
    """[N], of columns [3, N]."""
    return np.asarray(a[0] * b[0] + a[1] * b[1] + a[2] * b[2])


def unit(vectors: Floats) -> Floats:
    """Vectors [..., 3] at length 1. One with no length points up."""
    lengths = np.sqrt(np.einsum("...x,...x->...", vectors, vectors))[..., None]
    has_length = lengths > 0
    units = np.divide(vectors, np.where(has_length, lengths, 1), order="C")
    units[~has_length[..., 0]] = 0, 1, 0
    return np.asarray(units)


def box_of(points: Floats) -> Floats:
    """[2, 3]: the lowest and the highest corner."""
    columns = np.ascontiguousarray(points.T)
    return frozen([columns.min(axis=1), columns.max(axis=1)], np.float64)


def coarse(lengths: Floats, size: float) -> list[Any]:
    """In about hundredths of `size`, for fingerprints. The odd scale keeps round lengths from where rounding flips."""
    return list(np.rint(lengths * (97.13 / size)).astype(int).tolist())


def bottom_centre(bounds: Floats) -> Floats:
    centre = bounds.mean(axis=0)
    return np.array([centre[0], bounds[0, 1], centre[2]])


def barycentric(triangles: Floats, points: Floats) -> Floats:
    """[P, 3]: the weights of triangles' [P, 3, D] corners at points [P, D], as projected onto their planes."""
    u, v, offset = triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0], points - triangles[:, 0]
    pairs = (u, u), (u, v), (v, v), (offset, u), (offset, v)
    uu, uv, vv, ou, ov = (np.einsum("px,px->p", a, b) for a, b in pairs)
    area = uu * vv - uv * uv
    second, third = (
        np.divide(share, area, out=np.full(len(area), 1 / 3), where=area > 1e-14 * uu * vv)
        for share in (vv * ou - uv * ov, uu * ov - uv * ou)
    )
    return np.stack([1 - second - third, second, third], axis=1)


def blend(corners: Floats, weights: Floats) -> Floats:
    """Values at corners [P, 3, C] and weights [P, 3] -> [P, C]."""
    return np.asarray(np.einsum("pkc,pk->pc", corners, weights))


def distinct_rows(rows: Floats | Ints) -> tuple[Ints, Ints]:
    """The first row of each kind, in their order, and for every row the number of its kind."""
    order = np.lexsort(rows.T)
    ordered = rows.take(order, axis=0)
    starts = np.ones(len(rows), bool)
    starts[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    leaders = np.empty(len(rows), int)
    leaders[order] = order[starts][np.cumsum(starts) - 1]
    is_first = leaders == np.arange(len(rows))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[leaders]


def split_at_seams(faces: Ints, *channels: Floats | None) -> tuple[Ints, Ints]:
    """For formats that store values by vertex: a vertex for each set of values [F, 3, C] that meet at one.

    Returns a corner, as 3 * face + its place, for each new vertex; and the new faces.
    """
    vertex = faces.ravel()
    corner_of = np.full(vertex.max() + 1, -1)
    corner_of[vertex] = np.arange(len(vertex))
    used = corner_of >= 0
    corners, new = corner_of[used], (np.cumsum(used) - 1)[vertex]
    if values := [channel.reshape(len(vertex), -1) for channel in channels if channel is not None]:
        # Most corners agree with their vertex's first, so only the rest are sorted.
        rows = np.hstack(values)
        odd = np.flatnonzero((rows != rows.take(corner_of[vertex], axis=0)).any(axis=1))
        first, kind = distinct_rows(np.column_stack([vertex[odd], rows[odd]]))
        new[odd] = len(corners) + kind
        corners = np.concatenate([corners, odd[first]])
    return corners, new.reshape(-1, 3)


def at_corners(channel: Floats, corners: Ints) -> Floats:
    """[N, C]: the rows of a channel [F, 3, C] that `split_at_seams` chose."""
    return channel.reshape(-1, channel.shape[-1]).take(corners, axis=0)
