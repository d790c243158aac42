"""Fitting a free part's hulls to those around it, so that it starts neither inside them nor above them.

Hulls that come close to a support grow down into it. Every hull is then cut off where it enters another part's,
which leaves flat feet that lie on the support.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..geometry.arrays import Floats
from .convex import (
    MOST_VERTICES,
    UP,
    Hull,
    Plane,
    boxes_meet,
    fall,
    margin_within,
    overlap,
    principal_axes,
    shared_corners,
)

# A contact bears weight if its normal is within 45 degrees of up.
BEARING = 0.7
# The slopes by which a part may be tipped before it falls: enough to stop trying for better, and enough to be free.
STEADY, BALANCED = 0.05, 0.01
# Each try at a seat: how far feet may grow, in tolerances, and whether broad ones are diced to follow the support.
TRIES = ((1, False), (1, True), (2.5, False), (2.5, True))
# A part that would lose more of its hulls than this is lifted out of its support instead.
MOST_LOSS = 0.5
LEDGE = 3  # tolerances
# In clearances: the room left beside and above a part. Bullet pads every hull by 1 mm, and would squeeze it out.
LEEWAY = 50


@dataclass(frozen=True)
class Seat:
    hulls: list[Hull]
    lift: float  # how far the part was moved up
    steadiness: float  # the slope by which it can be tipped; minus infinity if it touches nothing
    is_buried: bool = False


class Surroundings:
    """The hulls that are in place so far."""

    def __init__(self, clearance: float) -> None:
        self.clearance = clearance  # left between hulls, since engines are least exact where two just touch
        self._hulls: list[Hull] = []
        self._boxes = np.empty((0, 2, 3))

    def add(self, hulls: Sequence[Hull]) -> None:
        self._hulls += hulls
        self._boxes = np.concatenate([self._boxes, *(hull.bounds[None] for hull in hulls)])

    def deepest(self, hulls: Sequence[Hull]) -> float:
        """How far any of the hulls is inside any that is in place."""
        return max((depth for hull in hulls for _, depth, _ in self._overlaps(hull)), default=0.0)

    def seat(self, hulls: list[Hull], centre: Floats, tolerance: float, reach: float) -> Seat:
        """The steadiest seat that is found. A part that hovers by less than `reach` is lowered."""
        lift, best = 0.0, self._best_seat(hulls, centre, tolerance, 0.0)
        if best.is_buried:
            lift = max((d / plane.normal[1] for hull in hulls for _, d, plane in self._supports(hull)), default=0.0)
        elif tolerance / 4 < (drop := self._drop(hulls, reach)) <= reach:
            lift = -drop
        if lift:
            moved = self._best_seat([hull.moved(lift * UP) for hull in hulls], centre + lift * UP, tolerance, lift)
            best = best if moved.is_buried else moved
        return best

    def trimmed(self, hulls: Sequence[Hull], tolerance: float, rests: bool = True) -> list[Hull]:
        leeway = min(LEEWAY * self.clearance, 2 * tolerance)
        return [rest for hull in hulls if (rest := self._trimmed(hull, leeway, rests))]

    def _best_seat(self, hulls: list[Hull], centre: Floats, tolerance: float, lift: float) -> Seat:
        seats = []
        for growth, is_diced in TRIES:
            grown = [piece for hull in hulls for piece in self._grown(hull, growth * tolerance, is_diced)]
            rest = self.trimmed(grown, tolerance)
            is_buried = sum(hull.volume for hull in rest) < MOST_LOSS * sum(hull.volume for hull in hulls)
            seats.append(Seat(rest, lift, self._steadiness(rest, centre, tolerance), is_buried))
            if is_buried or seats[-1].steadiness > STEADY:
                break
        return max(seats, key=lambda seat: seat.steadiness)

    def _near(self, box: Floats) -> list[Hull]:
        return [self._hulls[index] for index in boxes_meet(self._boxes, box, self.clearance)]

    def _overlaps(self, hull: Hull) -> Iterator[tuple[Hull, float, Plane]]:
        return ((other, *found) for other in self._near(hull.bounds) if (found := overlap(hull, other)))

    def _supports(self, hull: Hull) -> Iterator[tuple[Hull, float, Plane]]:
        return (found for found in self._overlaps(hull) if found[2].normal[1] > BEARING)

    def _drop(self, hulls: Sequence[Hull], reach: float) -> float:
        least = np.inf
        for hull in sorted(hulls, key=lambda hull: hull.bounds[0, 1]):
            for other in self._near(hull.bounds - np.outer([min(reach, least), 0], UP)):
                if (least := min(least, fall(hull, other))) <= 0:
                    return least
        return least

    def _grown(self, hull: Hull, depth: float, is_diced: bool) -> list[Hull]:
        if not self._near(hull.bounds - np.outer([depth, 0], UP)):
            return [hull]
        grown = hull.swept(-depth * UP)
        if not any(self._supports(grown)):
            return [hull]
        return _diced(grown, 2 * depth) if is_diced else [grown]

    def _trimmed(self, hull: Hull, leeway: float, rests: bool) -> Hull | None:
        for other in self._near(hull.bounds + np.array([[-leeway], [leeway]])):
            if found := overlap(hull, other, leeway):
                normal, offset = found[1]
                gap = self.clearance if rests and normal[1] > BEARING / 2 else leeway
                if (rest := hull.beyond(Plane(normal, offset + gap), 2 * self.clearance)) is None:
                    return None
                hull = rest
        return hull.lightened(MOST_VERTICES, 0.0)

    def _steadiness(self, hulls: Sequence[Hull], centre: Floats, tolerance: float) -> float:
        pressed = (hull.moved(-8 * self.clearance * UP) for hull in hulls)
        patches = [shared_corners(hull, other) for hull in pressed for other, *_ in self._supports(hull)]
        # Higher up, a narrow ledge is only the roughness of a neighbour's side, and the part would slip off it.
        ledge = LEDGE * tolerance
        feet = min((hull.bounds[0, 1] for hull in hulls), default=0) + ledge
        firm = [patch for patch in patches if len(patch) and (patch[:, 1].min() < feet or _width(patch) > ledge)]
        points = np.vstack([np.empty((0, 3)), *firm])
        if not len(points):
            return -np.inf
        return margin_within(points[:, ::2], centre[::2]) / max(centre[1] - points[:, 1].min(), self.clearance)


def _width(patch: Floats) -> float:
    return float(np.ptp(patch[:, ::2] @ principal_axes(patch[:, ::2])[:, 0]))


def _diced(hull: Hull, narrowest: float) -> list[Hull]:
    """Into three by three upright columns, where it is broad enough."""
    pieces = [hull]
    for x, z in principal_axes(hull.vertices[:, ::2]).T:
        axis = np.array([x, 0, z])
        low, high = np.sort(hull.vertices @ axis)[[0, -1]]
        if high - low > narrowest:
            bands = list(pairwise(np.linspace(low, high, 4)))
            starts = [(piece.beyond(Plane(axis, start)), end) for piece in pieces for start, end in bands]
            pieces = [cut for piece, end in starts if piece and (cut := piece.beyond(Plane(-axis, -end)))]
    return pieces
