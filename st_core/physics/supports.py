"""What each part rests on, and where."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..geometry.arrays import Flags, Floats, Ints
from ..geometry.part import Part, bounds_of
from .columns import Crossings, Grid, stacked

SIDE = 384
# As a share of the size of all that stands on the ground. Generated parts rarely touch exactly.
GAP = 0.015
# A face bears weight if its normal is within 60 degrees of up.
LEVEL = 0.5
MOST_FEET = 500


class Contacts(NamedTuple):
    """The columns in which a part is just above another, or sunk into it."""

    upper: Ints  # [C]: a place in `parts`
    lower: Ints  # [C]
    spot: Floats  # [C, 2]: x and z
    gap: Floats  # [C]
    cell: float

    def supports(self, parts: Sequence[Part]) -> dict[str, list[str]]:
        supports: dict[str, list[str]] = {part.name: [] for part in parts}
        for pair in np.unique(self.upper * len(parts) + self.lower).tolist():
            upper, lower = divmod(pair, len(parts))
            supports[parts[upper].name].append(parts[lower].name)
        return supports


def find_supports(parts: Sequence[Part], ground: Part) -> dict[str, list[str]]:
    """For each part's name, the parts that it stands on or is sunk into. The ground rests on nothing."""
    return find_contacts(parts, [ground]).supports(parts)


def widest_gap(parts: Sequence[Part], ground: Collection[Part]) -> float:
    """How far above a support a part may be and still rest on it. A vast ground does not widen it without end."""
    others = [part for part in parts if part not in ground] or parts
    return GAP * min(float(np.ptp(bounds_of(parts), axis=0).max()), 4 * float(np.ptp(bounds_of(others), axis=0).max()))


def find_contacts(parts: Sequence[Part], ground: Collection[Part]) -> Contacts:
    """A support is ground, or starts lower than what it bears."""
    grid = Grid.over(bounds_of([part for part in parts if part not in ground] or parts), SIDE)
    reach, span = widest_gap(parts, ground), bounds_of(parts)[:, 1]
    feet = Crossings.joined(_feet(parts, index, grid, reach) for index in range(len(parts)))
    is_open = np.array([not part.is_closed for part in parts])  # and so its faces may look either way
    bottoms = np.array([-np.inf if part in ground else part.bounds[0, 1] for part in parts])
    found = []
    for band in grid.crossings(parts):
        in_band = (feet.column >= band.column.min(initial=SIDE**2)) & (feet.column <= band.column.max(initial=-1))
        mixed = Crossings.joined([band, feet.only(in_band)])
        order = np.argsort(stacked(mixed.column, mixed.height, span), kind="stable")
        upper, lower, columns, gap = _pairs(mixed.only(order), order >= len(band.column), is_open, reach)
        # A broad contact is told well enough by the ends of each of its rows.
        kept = np.flatnonzero(bottoms[lower] < bottoms[upper])
        kept = kept[np.argsort(columns[kept], kind="stable")]
        rows = (upper[kept] * len(parts) + lower[kept]) * SIDE + columns[kept] // SIDE
        _, firsts, row = np.unique(rows, return_index=True, return_inverse=True)
        lasts, least = np.zeros_like(firsts), np.full(len(firsts), np.inf)
        np.maximum.at(lasts, row, np.arange(len(row)))
        np.minimum.at(least, row, gap[kept])
        ends = kept[np.concatenate([firsts, lasts])]
        found.append((upper[ends], lower[ends], columns[ends], np.tile(least, 2)))
    upper, lower, columns, gap = map(np.concatenate, zip(*found, strict=True))
    return Contacts(upper, lower, grid.centres(columns), gap, grid.cell)


def _pairs(crossings: Crossings, is_foot: Flags, is_open: Flags, reach: float) -> tuple[Ints, Ints, Ints, Floats]:
    """Each contact's upper part, lower part, column and gap."""
    column, height, upwardness, owner = crossings
    # Going up a column: one part's top and soon another's underside, or an underside and then the top that buries it.
    first = np.flatnonzero((column[:-1] == column[1:]) & (owner[:-1] != owner[1:]))
    second = first + 1
    is_top = ~is_foot & (np.where(is_open[owner], np.abs(upwardness), upwardness) > LEVEL)
    is_under, rise = is_open[owner] | (upwardness < 0), height[second] - height[first]
    standing = is_top[first] & is_under[second] & (rise < reach)
    buried = ~is_foot[first] & (upwardness[first] < 0) & (upwardness[second] > LEVEL)
    sunk = buried | (is_under[first] & is_top[second] & (rise < reach))
    upper, lower = np.concatenate([second[standing], first[sunk]]), np.concatenate([first[standing], second[sunk]])
    return owner[upper], owner[lower], column[upper], np.concatenate([rise[standing], np.zeros(sunk.sum())])


def _feet(parts: Sequence[Part], index: int, grid: Grid, reach: float) -> Crossings:
    """A part's lowest vertices, as undersides: rays miss a leg that is thinner than a cell, or has no cap."""
    part = parts[index]
    feet = part.vertices[part.vertices[:, 1] <= part.bounds[0, 1] + min(reach, part.size[1]) / 4]
    feet = feet[:: 1 + len(feet) // MOST_FEET]
    return Crossings(grid.columns(feet), feet[:, 1], np.full(len(feet), -1.0), np.full(len(feet), index))
