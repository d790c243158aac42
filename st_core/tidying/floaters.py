"""Specks that hang in the air, far from everything."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ..geometry.part import Part
from .samples import Samples, boxes_near, longest_side

# As shares of the scene's size. A button or a leaf misses its body by far less than the gap.
GAP, SPACING = 0.02, 0.005
# What lies in the box of a part this small belongs with it, as a bulb does with its shade.
HOLDER = 0.25
DWARFED = 0.1  # of the largest part, so that things of one size are no specks, however far apart


def find_floaters(parts: Sequence[Part], largest: float) -> list[Part]:
    """The parts under `largest` of the scene's size that are near nothing else, but for others of one small clump."""
    boxes, sides = np.array([part.bounds for part in parts]), np.array([part.size.max() for part in parts])
    # Measured without the specks, so that one far away does not make everything else look small.
    size = longest_side([part for part, side in zip(parts, sides, strict=True) if side >= largest * sides.max()])
    is_small = (sides < largest * size) & (sides < max(largest, DWARFED) * sides.max())
    samples = cache(lambda index: Samples.of(parts[index], min(SPACING * size, sides[index] / 8) or size))

    def neighbours(index: int) -> list[int]:
        near = np.flatnonzero(boxes_near(boxes, boxes[index], GAP * size)).tolist()
        return [other for other in near if other != index and (holds(other, index) or is_close(other, index))]

    def holds(holder: int, index: int) -> bool:
        return bool(sides[holder] < HOLDER * size and boxes_near(boxes[[holder]], boxes[index], 0)[0])

    def is_close(other: int, index: int) -> bool:
        return bool(np.isfinite(samples(other).distances(samples(index).points, GAP * size)).any())

    floaters, unvisited = set(), set(np.flatnonzero(is_small).tolist())
    while unvisited:
        clump, is_held = [unvisited.pop()], False
        for index in clump:
            near = neighbours(index)
            is_held |= not is_small[near].all()
            clump += unvisited.intersection(near)
            unvisited.difference_update(near)
        members = [parts[index] for index in clump]
        if not is_held and longest_side(members) < largest * size:
            floaters.update(members)
    return [part for part in parts if part in floaters and not part.labels.stated()]
