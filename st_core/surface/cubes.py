"""Marching cubes over a list of cells.

Libraries walk a dense array, whose time and memory grow with the volume. The table is derived
here from one rule, that diagonal inside corners on a face stay apart. Neighbouring cells
therefore agree, and every mesh is closed and manifold.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..geometry.arrays import Flags, Floats, Ints, ragged_range, where_true
from ..threads import in_blocks
from .search import Crossings

# Vertices keep this share of an edge from its ends, so that welding by position never joins two.
MARGIN = 2e-3

Edge = frozenset[int]  # its two corners
_AXIS_BITS = (4, 2, 1)


@dataclass(frozen=True)
class Surface:
    vertices: Floats  # [V, 3], in lattice units; those on edges along z come last
    faces: Ints  # [F, 3], anticlockwise from outside
    enters: Flags  # for those last vertices: whether the solid is above


def _cube_faces() -> list[list[int]]:
    """Each face's corners, anticlockwise from outside the cube."""
    faces = []
    for axis, bit in enumerate(_AXIS_BITS):
        u, v = _AXIS_BITS[(axis + 1) % 3], _AXIS_BITS[(axis + 2) % 3]
        faces += [[0, v, u + v, u], [bit, bit + u, bit + u + v, bit + v]]
    return faces


def _loops(case: int) -> list[list[Edge]]:
    """On each face, a segment cuts off each run of inside corners. The segments chain into loops."""
    following = {}
    for corners in _cube_faces():
        inside = [case >> corner & 1 for corner in corners]
        for first in (i for i in range(4) if inside[i] and not inside[i - 1]):
            after = next(i % 4 for i in range(first, first + 4) if not inside[i % 4])
            following[Edge((corners[first - 1], corners[first]))] = Edge((corners[after - 1], corners[after]))
    loops = []
    while following:
        loop = [next(iter(following))]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        loops.append(loop)
    return loops


def _triangles(loop: list[Edge]) -> list[tuple[Edge, Edge, Edge]]:
    """A fan with no diagonal on a face of the cube, where the neighbouring cell might put one too."""
    fans = (loop[start:] + loop[:start] for start in range(len(loop)))
    faces = [set(corners) for corners in _cube_faces()]
    fan = next(f for f in fans if not any(f[0] | other <= face for other in f[2:-1] for face in faces))
    return [(fan[0], fan[i], fan[i + 1]) for i in range(1, len(fan) - 1)]


@cache
def _table() -> tuple[Ints, Ints, Ints, Ints]:
    """Each case's triangle count and first row; and per row [T, 3], each vertex's edge as a corner and an axis."""
    cases = [[triangle for loop in _loops(case) for triangle in _triangles(loop)] for case in range(256)]
    counts = np.array([len(triangles) for triangles in cases])
    rows = [triangle for triangles in cases for triangle in triangles]
    corners = np.array([[min(edge) for edge in row] for row in rows])
    axes = np.array([[_AXIS_BITS.index(max(edge) - min(edge)) for edge in row] for row in rows])
    return counts, np.cumsum(counts) - counts, corners, axes


def march(crossings: Crossings) -> Surface:
    cell_count = len(crossings.cases)
    # Each crossed edge gives one vertex, and belongs to the cell at its lower end.
    inside = crossings.values > 0
    axis, cell = where_true(inside[1:] != inside[0])
    places = axis * cell_count + cell
    low, high = crossings.values[0].take(cell), crossings.values[1:].take(places)
    vertices = crossings.cells.take(cell, axis=1).astype(np.float64)
    vertices.ravel()[axis * len(cell) + np.arange(len(cell))] += (low / (low - high)).clip(MARGIN, 1 - MARGIN)

    vertex_at = np.empty(3 * cell_count, np.int32)
    vertex_at[places] = np.arange(len(cell))
    cell_at = np.zeros(crossings.slots.max() + 1, np.int32)
    cell_at[crossings.slots[0]] = np.arange(cell_count)
    counts, first_rows, corners, axes = _table()

    def faces_of(block: slice) -> Ints:
        cases, corner_cells = crossings.cases[block], cell_at.take(crossings.slots[:, block])
        owner, nth = ragged_range(counts.take(cases))
        row = first_rows.take(cases).take(owner) + nth
        edge_cells = corner_cells.take((corners * len(cases)).take(row, axis=0) + owner[:, None])
        return np.asarray(vertex_at.take((axes * cell_count).take(row, axis=0) + edge_cells))

    return Surface(vertices.T, np.concatenate(in_blocks(faces_of, cell_count)), enters=high[axis == 2] > 0)
