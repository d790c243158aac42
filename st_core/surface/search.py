"""Finding every lattice cell that a field's surface crosses, by following it from a coarse lattice."""

from dataclasses import dataclass

import numpy as np

from ..geometry.arrays import Floats, Ints, where_true
from ..limits import MAX_SURFACE_CELLS
from .lattice import FieldEvaluator, SparseLattice, too_much_surface

# The field is a truncated distance: a value this large says nothing about what is near.
SATURATED = 0.95
# How sharply |value| must dip along an axis to suggest something thin between the coarse points.
DIP = 0.02
WAVE = 1 << 17

_STEPS = np.concatenate([-np.eye(3, dtype=np.int16), np.eye(3, dtype=np.int16)], axis=1)  # [3, 6]
# For the face towards each of those steps, the bits of its four corners.
_FACES = np.array([sum(1 << c for c in range(8) if (c >> (2 - s % 3)) & 1 == s // 3) for s in range(6)], np.uint8)


@dataclass(frozen=True)
class Crossings:
    """The C cells that the surface crosses."""

    resolution: int
    cells: Ints  # [3, C]: the lowest corner's lattice index
    cases: Ints  # [C]: bit 4x + 2y + z is set where that corner is inside
    values: Floats  # [4, C]: at the lowest corner, and one step from it along x, y and z
    slots: Ints  # [8, C]: a number for each corner, the same in every cell that shares it


def coarse_ticks(resolution: int, search_resolution: int) -> Ints:
    """The lattice indices, along one axis, that are all evaluated."""
    stride = -(-resolution // search_resolution)
    return np.append(np.arange(0, resolution, stride), resolution).astype(np.int16)


def find_crossings(evaluator: FieldEvaluator, search_resolution: int) -> Crossings | None:
    """None where the field has no surface."""
    ticks = coarse_ticks(evaluator.resolution, search_resolution)
    grid = np.stack(np.meshgrid(ticks, ticks, ticks, indexing="ij")).reshape(3, -1)
    coarse = evaluator(grid).reshape((len(ticks),) * 3)
    lattice = SparseLattice(evaluator)
    brackets = [_sign_changes(coarse, ticks)]
    if len(ticks) <= evaluator.resolution:
        brackets += _descend(lattice, ticks[_dips(coarse)], stride=int(ticks[1]))
    inside, outside = (np.concatenate(ends, axis=1) for ends in zip(*brackets, strict=True))
    return _follow(lattice, _bisect(lattice, inside, outside)) if inside.size else None


def _sign_changes(coarse: Floats, ticks: Ints) -> tuple[Ints, Ints]:
    """The inner and the outer ends [3, E] of the coarse edges that the surface crosses."""
    solid = coarse > 0
    lows = [np.array(where_true(np.diff(solid, axis=axis))) for axis in range(3)]
    low = np.concatenate(lows, axis=1)
    high = np.concatenate([points + _STEPS[:, 3 + axis, None] for axis, points in enumerate(lows)], axis=1)
    low_is_inside = solid[tuple(low)]
    return ticks[np.where(low_is_inside, low, high)], ticks[np.where(low_is_inside, high, low)]


def _dips(coarse: Floats) -> Ints:
    """Coarse indices [3, D] where the field nears zero and turns back: a small or thin thing may lie between."""
    padded = np.pad(coarse, 1, constant_values=-1)
    points = np.array(where_true(np.abs(coarse) < SATURATED))
    value = coarse[tuple(points)]
    neighbours = padded[tuple(points[:, None] + 1 + _STEPS[:, :, None])]  # [6, D]
    rise = ((neighbours - value) * np.where(value > 0, 1, -1)).reshape(2, 3, -1)
    lowest = rise.min(axis=0) >= 0
    sharp = lowest & (rise.sum(axis=0) > DIP)
    return points[:, sharp.any(axis=0) | (lowest.all(axis=0) & (rise.max(axis=(0, 1)) > 0))]


def _descend(lattice: SparseLattice, points: Ints, stride: int) -> list[tuple[Ints, Ints]]:
    """Walks points [3, D] towards zero in shrinking steps, and returns the brackets of those that cross it."""
    brackets = []
    lengths = [max(1, stride >> halvings) for halvings in range(1, max(2, stride.bit_length()))]
    for length in np.repeat(lengths, 3).tolist():  # up to three moves of each length reach a diagonal
        if not points.size:
            break
        options = np.concatenate([points[:, None], points[:, None] + length * _STEPS[:, :, None]], axis=1)
        options = options.clip(0, lattice.resolution)  # [3, 7, D]
        values = lattice.values(options.reshape(3, -1)).reshape(7, -1)
        is_inside, each = values[0] > 0, np.arange(points.shape[1])
        best = np.where(is_inside, values, -values).argmin(axis=0)
        moved, crossed = options[:, best, each], (values[best, each] > 0) != is_inside
        brackets.append(
            (np.where(is_inside, points, moved)[:, crossed], np.where(is_inside, moved, points)[:, crossed])
        )
        points = moved[:, ~crossed]
    return brackets


def _bisect(lattice: SparseLattice, inside: Ints, outside: Ints) -> Ints:
    """Narrows brackets [3, E], each along one axis, to single edges, and returns a cell on each."""
    while len(wide := np.flatnonzero(np.abs(inside - outside).max(axis=0) > 1)):
        middle = (inside[:, wide] + outside[:, wide]) // 2
        is_inside = lattice.values(middle) > 0
        inside[:, wide[is_inside]] = middle[:, is_inside]
        outside[:, wide[~is_inside]] = middle[:, ~is_inside]
    return np.minimum(inside, outside)


def _follow(lattice: SparseLattice, seeds: Ints) -> Crossings:
    """Spreads through every face that the surface crosses. The box's faces are outside, so it stays in bounds."""
    found, count = [], 0
    waiting = lattice.unvisited(seeds)
    while waiting.size:
        cells, waiting = waiting[:, :WAVE], waiting[:, WAVE:]
        values, slots = lattice.cell_corners(cells)
        cases = ((values > 0).view(np.uint8) << np.arange(8, dtype=np.uint8)[:, None]).sum(axis=0, dtype=np.uint8)
        found.append((cells, cases, values[[0, 4, 2, 1]], slots))
        if (count := count + len(cases)) > MAX_SURFACE_CELLS:
            raise too_much_surface()
        on_face = cases & _FACES[:, None]
        step, cell = where_true((on_face != 0) & (on_face != _FACES[:, None]))
        beyond = cells.take(cell, axis=1) + _STEPS.take(step, axis=1)
        waiting = np.concatenate([waiting, lattice.unvisited(beyond)], axis=1)
    return Crossings(lattice.resolution, *(np.concatenate(column, axis=-1) for column in zip(*found, strict=True)))
