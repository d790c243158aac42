"""A part's surface as loose triangles, and the air around it that hulls must leave free."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..geometry.arrays import Flags, Floats, blend, face_normals, unit
from ..geometry.part import Part
from .columns import Crossings, Grid, stacked
from .convex import CUBE, Plane, where_zero

FEWEST_SAMPLES, MOST_SAMPLES = 2000, 60_000
NEIGHBOURS = 4
MOST_COLUMNS, MOST_CROSSINGS = 512, 2_000_000


class Samples(NamedTuple):
    points: Floats  # [S, 3]
    normals: Floats  # [S, 3]

    @classmethod
    def joined(cls, *several: "Samples") -> "Samples":
        return cls(*map(np.concatenate, zip(*several, strict=True)))

    def drawn(self, count: int, rng: np.random.Generator) -> "Samples":
        chosen = rng.integers(len(self.points), size=count)
        return Samples(self.points[chosen], self.normals[chosen])


class Triangles(NamedTuple):
    """They need not close, or even join."""

    corners: Floats  # [F, 3, 3]
    normals: Floats  # [F, 3]
    weights: Floats  # [F]: about their areas
    leads: Flags  # [F, 3]: at least one of the corners at each vertex

    @property
    def points(self) -> Floats:
        """[P, 3]: the vertices, with few repeats."""
        return self.corners.reshape(-1, 3).compress(self.leads.ravel(), axis=0)

    @classmethod
    def of(cls, part: Part, tolerance: float) -> "Triangles":
        corners, normals = part.vertices.take(part.faces, axis=0), face_normals(part.vertices, part.faces).T
        edges = corners[:, 1:] - corners[:, :1]
        lengths = np.sqrt(np.maximum(*np.einsum("fkx,fkx->kf", edges, edges)))
        # A long thin face counts as if it had some width, or a wire would get no samples.
        least = tolerance * np.where(lengths > 3 * tolerance, lengths / 4, 1e-9 * tolerance)
        weights = np.maximum(np.sqrt(np.einsum("fx,fx->f", normals, normals)) / 2, least)
        numbers, leaders = np.arange(part.faces.size).reshape(-1, 3), np.empty(len(part.vertices), int)
        leaders[part.faces] = numbers
        return cls(corners, np.ascontiguousarray(unit(normals)), weights, leaders.take(part.faces) == numbers)

    def sampled(self, count: int, rng: np.random.Generator) -> Samples:
        totals = np.cumsum(self.weights)
        faces = np.searchsorted(totals, (np.arange(count) + rng.random()) * (totals[-1] / count)).clip(
            max=len(totals) - 1
        )
        points = blend(self.corners[faces], rng.dirichlet(np.ones(3), count))
        return Samples(points, self.normals[faces])

    def beyond(self, plane: Plane, skin: float = 0.0) -> "Triangles":
        """What lies on the side that the normal points to, but for bumps that are less than `skin` high."""
        heights = (self.corners.reshape(-1, 3) @ plane.normal).reshape(-1, 3) - (plane.offset + skin)
        is_beyond = heights > 0
        counts = is_beyond[:, 0].astype(np.int8) + is_beyond[:, 1] + is_beyond[:, 2]
        crossed = np.flatnonzero(counts % 3)
        tip_is_beyond = counts[crossed] == 1
        order = ((is_beyond[crossed] == tip_is_beyond[:, None]).argmax(axis=1) + np.arange(3)[:, None]) % 3
        (tip, left, right), (at_tip, at_left, at_right) = self.corners[crossed, order], heights[crossed, order]
        # What rises above the skin is drawn back to the plane, so that no gap opens.
        on_left = where_zero(tip, left, at_tip, at_left) - skin * plane.normal
        on_right = where_zero(tip, right, at_tip, at_right) - skin * plane.normal
        to_left, to_right = at_tip / (at_tip - at_left), at_tip / (at_tip - at_right)
        shares = np.stack([to_left * to_right, 1 - to_left, to_left * (1 - to_right)])
        thirds = (tip, on_left, on_right), (on_left, left, right), (on_left, right, on_right)
        new = Triangles(
            np.concatenate([np.stack(third, axis=1) for third in thirds]),
            np.tile(self.normals[crossed], (3, 1)),
            (shares * self.weights[crossed]).ravel(),
            np.ones((3 * len(crossed), 3), bool),
        )
        kept = np.concatenate([tip_is_beyond, ~tip_is_beyond, ~tip_is_beyond]) & (new.weights > 0)
        both, whole = zip(self, new, strict=True), np.flatnonzero(counts == 3)
        return Triangles._make(np.concatenate([old.take(whole, axis=0), cut[kept]]) for old, cut in both)


class Air:
    """All that is outside a part, and farther than `tolerance` from it."""

    def __init__(
        self, part: Part, triangles: Triangles, tolerance: float, is_ground: bool, rng: np.random.Generator
    ) -> None:
        area = float(triangles.weights.sum())
        self.samples = triangles.sampled(int(np.clip(2 * area / tolerance**2, FEWEST_SAMPLES, MOST_SAMPLES)), rng)
        self._tree = KDTree(self.samples.points, balanced_tree=False, compact_nodes=False)
        self._tolerance, self._spacing = tolerance, (area / len(self.samples.points)) ** 0.5

        cell = max(tolerance / 1.5, (area / MOST_CROSSINGS) ** 0.5)
        self._grid = Grid.over(part.bounds, int(np.clip(part.size[::2].max() / cell, 8, MOST_COLUMNS)))
        self._bounds, self._is_ground = part.bounds, is_ground
        column, height, upwardness, _ = Crossings.joined(self._grid.crossings([part]))
        self._keys = stacked(column, height, self._bounds[:, 1])
        self._turns = np.concatenate([[0], np.cumsum(np.sign(upwardness))])

    def holds(self, points: Floats) -> Flags:
        is_air = ~self._is_solid(points)
        outside = points[is_air]
        distances = self._tree.query(outside, distance_upper_bound=self._tolerance + 2.5 * self._spacing)[0]
        # A point on the surface may lie between samples, so close by, its height above those around it counts.
        if (unsure := np.isfinite(distances) & (distances > self._tolerance)).any():
            nearest = self._tree.query(outside[unsure], NEIGHBOURS)[1]
            points, normals = (each[nearest] for each in self.samples)
            distances[unsure] = np.abs(np.einsum("pkx,pkx->pk", outside[unsure, None] - points, normals)).min(axis=1)
        is_air[is_air] = distances > self._tolerance
        return is_air

    def buried(self, points: Floats) -> Floats:
        """Those of the points that are well inside the solid."""
        around = points[:, None] + self._tolerance * CUBE
        return points[self._is_solid(around.reshape(-1, 3)).reshape(-1, 8).all(axis=1)]

    def _is_solid(self, points: Floats) -> Flags:
        """A column that an open mesh does not close has no inside, but all that is under a ground is solid."""
        column = self._grid.columns(points)
        places = np.searchsorted(self._keys, [column, stacked(column, points[:, 1], self._bounds[:, 1]), column + 1])
        bottom, here, top = self._turns[places]
        is_over = ((points >= self._bounds[0]) & (points <= self._bounds[1]))[:, ::2].all(axis=1)
        return np.asarray(is_over & (top > here) & ((top == bottom) | self._is_ground))
