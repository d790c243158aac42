"""Objects that the model tore between its two volumes.

Where one object stands on another, their surfaces meet in a crease. Across a tear the surface runs straight on.
"""

from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..geometry.arrays import Flags, Floats, Ints
from ..geometry.part import Part, bounds_of
from ..threads import each
from .samples import Samples, boxes_near, longest_side

# As shares of the scene's size. A surface this near another touches it, and the rim is the band just beyond.
SPACING, TOUCH, RIM = 0.0025, 0.005, 0.01
GROOVE = 2.5  # times as far from the seam, in a second look: torn edges may be rounded
PARALLEL, IN_PLANE = 0.9, 0.3  # a cosine between normals, and a sine between the surface and a step across the seam
SMOOTH = 0.7  # the share of both rims that must run on. A wall that is flush with its floor has a half.
FEWEST = 30  # samples in a rim
LEG = 0.02  # of an object's volume


class _Cells(NamedTuple):
    """Samples on a grid whose cells are as wide as a seam is looked at. Most of a floor is near no wall."""

    own: Ints  # [N]: each sample's cell
    around: Flags  # for every cell: whether it holds a sample, or is next to one that does

    @classmethod
    def of(cls, samples: Samples, corner: Floats, size: float) -> "_Cells":
        side = int(1 / (GROOVE * RIM)) + 3
        x, y, z = ((samples.points - corner) / (GROOVE * RIM * size) + 1).astype(int).T
        own, around = (x * side + y) * side + z, np.zeros(side**3, bool)
        around[own] = True
        for step in (1, side, side**2):
            around |= np.roll(around, step) | np.roll(around, -step)
        return cls(own, around)

    def near(self, other: "_Cells") -> Ints:
        return np.flatnonzero(other.around.take(self.own))


def find_tears(parts: Sequence[Part]) -> list[list[Part]]:
    """Each torn object's pieces, the largest first."""
    size, boxes = longest_side(parts), np.array([part.bounds for part in parts])
    pairs = [
        (index, near)
        for index, part in enumerate(parts)
        for near in np.flatnonzero(boxes_near(boxes[:index], part.bounds, TOUCH * size)).tolist()
        if part.source_volume is None or part.source_volume != parts[near].source_volume
    ]
    samples, corner = cache(lambda part: Samples.of(part, SPACING * size)), boxes[:, 0].min(axis=0)
    involved = [parts[index] for index in np.unique(pairs).tolist()]
    cells = dict(zip(involved, each(lambda part: _Cells.of(samples(part), corner, size), involved), strict=True))
    links = np.zeros((len(parts), len(parts)), bool)

    def link(pair: tuple[int, int]) -> None:
        both = [parts[index] for index in pair]
        first, second = (samples(own).only(cells[own].near(cells[other])) for own, other in (both, both[::-1]))
        links[pair] = _is_torn(first, second, size)

    each(link, pairs, lambda pair: min(len(samples(parts[index])) for index in pair))
    labels = connected_components(links, directed=False)[1]
    groups = [list(compress(parts, labels == label)) for label in np.flatnonzero(np.bincount(labels) > 1)]
    free = [part for part in parts if not any(part in group for group in groups)]

    def is_leg_of(group: Sequence[Part], leg: Part) -> bool:
        """A piece in the floor's volume cannot touch the floor, so its legs come as parts of their own."""
        box = bounds_of(group)
        is_inside = (leg.bounds[0] > box[0] - GROOVE * RIM * size).all() and (leg.bounds[1] < box[1]).all()
        if not is_inside or leg.bounds[0, 1] > box[0, 1] + GROOVE * RIM * size or leg.volume > LEG * group[0].volume:
            return False
        return any(np.isfinite(samples(part).distances(samples(leg).points, TOUCH * size)).any() for part in group)

    for group in groups:
        group.sort(key=lambda part: -part.volume)
        group += [part for part in free if is_leg_of(group, part)]
        free = [part for part in free if part not in group]
    return groups


def _is_torn(first: Samples, second: Samples, size: float) -> bool:
    if min(len(first), len(second)) < FEWEST:
        return False
    sides = []
    for own, other in sorted([(first, second), (second, first)], key=lambda pair: len(pair[0])):
        distances, nearest = other.tree.query(own.points, eps=0.1, distance_upper_bound=GROOVE * RIM * size)
        if distances.min() > TOUCH * size:
            return False
        near = np.flatnonzero(np.isfinite(distances))
        outward = np.einsum("px,px->p", own.points[near] - other.points[nearest[near]], other.normals[nearest[near]])
        distances[near[outward < -0.7 * distances[near]]] = 0  # sunk into the other
        sides.append((own, distances))
    for scale in (size, GROOVE * size):
        rims = [own.only((distances > TOUCH * scale) & (distances < RIM * scale)) for own, distances in sides]
        if min(map(len, rims)) >= FEWEST and all(
            _continued(a, b, scale).mean() > SMOOTH for a, b in (rims, rims[::-1])
        ):
            return True
    return False


def _continued(rim: Samples, opposite: Samples, size: float) -> Flags:
    """[N]: whether the surface across the seam lies in the same plane. Overlapping pieces have a wide seam."""
    distances, nearest = opposite.tree.query(rim.points)
    steps, normals = opposite.points[nearest] - rim.points, opposite.normals[nearest]
    is_parallel = np.einsum("px,px->p", rim.normals, normals) > PARALLEL
    is_in_plane = np.abs(np.einsum("px,px->p", steps, rim.normals + normals)) / 2 < IN_PLANE * distances
    return np.asarray(is_parallel & is_in_plane & (distances < 5 * RIM * size))
