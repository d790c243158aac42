"""What each part rests on, and where."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..geometry.arrays import Floats, Ints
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
    reach = widest_gap(parts, ground)
    found = [grid.crossings(part) for part in parts] + [_feet(part, grid, reach) for part in parts]
    source = np.repeat(np.arange(len(found)), [len(each.column) for each in found])
    column, height, upwardness = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(stacked(column, height, bounds_of(parts)[:, 1]))
    column, height, upwardness, source = column[order], height[order], upwardness[order], source[order]
    owner, is_foot = source % len(parts), source >= len(parts)

    # Going up a column: one part's top and soon another's underside, or an underside and then the top that buries it.
    adjacent = np.flatnonzero((column[:-1] == column[1:]) & (owner[:-1] != owner[1:]))
    first, second = adjacent, adjacent + 1
    is_open = np.array([not part.is_closed for part in parts])[owner]  # and so its faces may look either way
    is_top = ~is_foot & (np.where(is_open, np.abs(upwardness), upwardness) > LEVEL)
    is_under, rise = is_open | (upwardness < 0), height[second] - height[first]
    standing = is_top[first] & is_under[second] & (rise < reach)
    buried = ~is_foot[first] & (upwardness[first] < 0) & (upwardness[second] > LEVEL)
    sunk = buried | (is_under[first] & is_top[second] & (rise < reach))
    upper = owner[np.concatenate([second[standing], first[sunk]])]
    lower = owner[np.concatenate([first[standing], second[sunk]])]
    columns = column[np.concatenate([first[standing], first[sunk]])]
    gap = np.concatenate([rise[standing], np.zeros(sunk.sum())])

    bottoms = np.array([-np.inf if part in ground else part.bounds[0, 1] for part in parts])
    kept = bottoms[lower] < bottoms[upper]
    return Contacts(upper[kept], lower[kept], grid.centres(columns[kept]), gap[kept], grid.cell)


def _feet(part: Part, grid: Grid, reach: float) -> Crossings:
    """Its lowest vertices, as undersides: rays miss a leg that is thinner than a cell, or has no cap."""
    feet = part.vertices[part.vertices[:, 1] <= part.bounds[0, 1] + min(reach, part.size[1]) / 4]
    feet = feet[:: 1 + len(feet) // MOST_FEET]
    return Crossings(grid.columns(feet), feet[:, 1], np.full(len(feet), -1.0))
