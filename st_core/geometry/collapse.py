"""Edge collapse that keeps a mesh's topology and volume, for many meshes under one budget.

Each round takes the cheapest edges that are far enough apart not to affect each other, and collapses them at once.
The libraries that we can require do not test that a collapse keeps the topology, and so pinch legs off.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from . import quadrics
from .arrays import Flags, Floats, Ints, dot, face_normals, unit
from .quadrics import summed
from .shape import Shape
from .shells import split_by_label

CHEAPEST = 0.25  # the share of the edges that a round chooses from
AREA_EXPONENT = 0.5  # at 0 the cost is the error summed over the surface, which neglects thin things; at 1, its mean
SHORT_FIRST = 1e-9  # times its squared length: the cost of an edge in a plane
OVERSHOOT = 0.03
KNIFE = 0.7  # the length of the sum of two faces' normals where they enclose 40 degrees
NEEDLE = 0.85  # the mean cosine between a tip's edges and its axis
PIN = 0.003  # the area that a pinned vertex weighs as much as
LEAST_COSINE = 0.3  # between a face's normals before and after
THINNEST = 1e-3  # a face's height over its length


@dataclass(frozen=True, eq=False)
class Collapsible:
    """Several meshes as one. Errors are compared as they stand, so each comes in the units that it is judged by."""

    points: Floats  # [3, V]
    faces: Ints  # [F, 3]
    quadrics: Floats  # [11, V]
    owners: Ints  # [V]: the mesh
    stuck: Flags  # [F, 3]: the edge from that corner to the next cannot collapse until something near it moves
    copies: Ints  # [M]: how often each mesh counts
    floors: Ints  # [M]: the fewest faces for each

    @classmethod
    def of(cls, shapes: Sequence[Shape], copies: Sequence[int], floors: Sequence[int]) -> "Collapsible":
        whole = Shape.joined(shapes)
        points, faces = np.ascontiguousarray(whole.vertices.T), whole.faces.astype(np.int64)
        normals, count = face_normals(whole.vertices, faces), len(whole.vertices)
        planes = quadrics.of_planes(normals, points[:, faces[:, 0]], np.sqrt(dot(normals, normals)) / 6)
        # A border or a knife's edge could recede within its faces' planes, so a plane stands upright on it.
        edges, directions = _Edges(faces, count), unit(normals.T).T
        agreement = summed(directions, edges.of_corners, len(edges.a))
        is_exposed = (edges.face_counts != 2) | (dot(agreement, agreement) < KNIFE**2)
        face, corner = np.nonzero(is_exposed[edges.of_corners])
        ends = np.column_stack([faces[face, corner], faces[face, (corner + 1) % 3]])
        start, along = points[:, ends[:, 0]], points[:, ends[:, 1]] - points[:, ends[:, 0]]
        fences = quadrics.of_planes(np.cross(along, normals[:, face], axis=0), start, dot(along, along))
        sums = summed(planes, faces, count) + summed(fences, ends, count)
        # So could the tip of a needle, all of whose edges lead one way.
        ways = summed(unit((points[:, edges.far] - points[:, edges.near]).T).T, edges.near[:, None], count)
        tips = np.flatnonzero(dot(ways, ways) > (NEEDLE * np.bincount(edges.near, minlength=count)) ** 2)
        sums[:, tips] += quadrics.of_points(points[:, tips], np.full(len(tips), PIN))
        owners = np.repeat(np.arange(len(shapes)), [len(shape.vertices) for shape in shapes])
        return cls(points, faces, sums, owners, np.zeros(faces.shape, bool), np.array(copies), np.array(floors))

    @property
    def counts(self) -> Ints:
        """[M]: each mesh's faces."""
        return np.bincount(self.owners.take(self.faces[:, 0]), minlength=len(self.copies))

    @property
    def face_count(self) -> int:
        return int(self.counts @ self.copies)

    def meshes(self) -> list[tuple[Floats, Ints]]:
        return split_by_label(self.points.T, self.faces, self.owners, len(self.copies))

    def weighted(self, factors: Floats, pinned: Flags) -> "Collapsible":
        """With the error at each vertex [V] counting that many times, and any move of a pinned one being an error."""
        sums = np.vstack([self.quadrics[:-1] * factors, self.quadrics[-1]])
        return replace(self, quadrics=sums + quadrics.of_points(self.points, PIN * pinned))

    def reduced(self, target: int) -> "Collapsible":
        """To at most `target` faces, or as few as the floors and the topology allow."""
        mesh = self
        while (excess := mesh.face_count - target) > 0 and (smaller := mesh._round(excess)) is not None:
            mesh = smaller
        return mesh

    def _round(self, excess: int) -> "Collapsible | None":
        edges, normals = _Edges(self.faces, len(self.owners)), face_normals(self.points.T, self.faces)
        room = self.counts - self.floors
        is_free = edges.may_collapse() & (room.take(self.owners.take(edges.a)) >= edges.face_counts)
        is_free[edges.of_corners[self.stuck]] = False
        if not len(free := np.flatnonzero(is_free)):
            return None
        places, costs = self._priced(edges, free, normals)
        cheapest = np.argsort(costs)[: min(max(int(CHEAPEST * len(free)), 1), max(excess, 16))]
        chosen = cheapest[edges.apart(free[cheapest])]
        chosen, places = free[chosen], places[:, chosen]

        is_sound = edges.keep_topology(chosen) & self._keep_faces_upright(edges, chosen, places, normals)
        is_stuck = np.zeros(len(edges.a), bool)
        is_stuck[chosen[~is_sound]] = True
        chosen, places = chosen[is_sound], places[:, is_sound]
        owners, lost = self.owners[edges.a[chosen]], edges.face_counts[chosen]
        saved = lost * self.copies[owners]
        wanted = (_running_sums(lost, owners) <= room[owners]) & (np.cumsum(saved) - saved < excess)
        mesh = replace(self, stuck=self.stuck | is_stuck[edges.of_corners])
        return mesh._collapsed(edges.a[chosen[wanted]], edges.b[chosen[wanted]], places[:, wanted])

    def _priced(self, edges: "_Edges", chosen: Ints, normals: Floats) -> tuple[Floats, Floats]:
        """Where each edge's ends would meet [3, E], and at what cost [E]."""
        a, b = edges.a[chosen], edges.b[chosen]
        # The volume stays the same if they meet on the sum of their faces' planes (Lindstrom and Turk).
        planes = np.vstack([normals, dot(normals, self.points.take(self.faces[:, 0], axis=1))])
        around, shared = summed(planes, self.faces, len(self.owners)), summed(planes, edges.of_corners, len(edges.a))
        plane = around.take(a, axis=1) + around.take(b, axis=1) - shared.take(chosen, axis=1)
        plane *= ~(edges.on_border[a] | edges.on_border[b])
        sums = self.quadrics.take(a, axis=1) + self.quadrics.take(b, axis=1)
        start, end = self.points.take(a, axis=1), self.points.take(b, axis=1)
        middles, squares = (start + end) / 2, dot(end - start, end - start)
        places = quadrics.best_points(sums, middles, plane)
        # Planes go on for ever, so a place far beyond the edge can lie on them all and yet off the surface.
        beyond = (np.sqrt(dot(places - middles, places - middles)) - np.sqrt(squares) / 2).clip(min=0)
        errors = quadrics.errors(sums, places) + OVERSHOOT * beyond**2 * (sums[-1] + PIN)
        return places, errors / sums[-1].clip(min=quadrics.TINY) ** AREA_EXPONENT + SHORT_FIRST * squares

    def _keep_faces_upright(self, edges: "_Edges", chosen: Ints, places: Floats, normals: Floats) -> Flags:
        """For each chosen edge, whether the faces around it would neither fold over nor become needles."""
        corners = edges.marked(chosen).take(self.faces.T)
        moving = np.flatnonzero((corners >= 0).sum(axis=0) == 1)
        points, faces, before = self.points.copy(), self.faces[moving], normals[:, moving]
        points[:, edges.a[chosen]] = points[:, edges.b[chosen]] = places
        after = face_normals(points.T, faces)
        was, becomes = _plumpness(self.points, faces, before), _plumpness(points, faces, after)
        turns = dot(before, after) < LEAST_COSINE * np.sqrt(dot(before, before) * dot(after, after))
        is_bad = (turns & (was > THINNEST / 10)) | (becomes < np.minimum(THINNEST, was / 2))
        return np.asarray(np.bincount(corners[:, moving[is_bad]].max(axis=0), minlength=len(chosen)) == 0)

    def _collapsed(self, a: Ints, b: Ints, places: Floats) -> "Collapsible":
        points, sums = self.points.copy(), self.quadrics.copy()
        points[:, a], sums[:, a] = places, sums[:, a] + sums[:, b]
        stays, moved = np.ones(len(self.owners), bool), np.zeros(len(self.owners), np.int8)
        stays[b], moved[a], moved[b] = False, 1, 1
        numbers = np.cumsum(stays) - 1
        numbers[b] = numbers[a]
        moved_corners = moved.take(self.faces.T).sum(axis=0)
        kept = moved_corners < 2
        return replace(
            self,
            points=points.compress(stays, axis=1),
            faces=numbers.take(self.faces.compress(kept, axis=0)),
            quadrics=sums.compress(stays, axis=1),
            owners=self.owners[stays],
            stuck=(self.stuck & (moved_corners == 0)[:, None]).compress(kept, axis=0),
        )


class _Edges:
    """Each edge once, from vertex `a` to `b`."""

    def __init__(self, faces: Ints, vertex_count: int) -> None:
        start, end = faces.ravel(), faces[:, [1, 2, 0]].ravel()
        keys, inverse = np.unique(np.minimum(start, end) << 32 | np.maximum(start, end), return_inverse=True)
        self.a, self.b, self.of_corners = keys >> 32, keys & 0xFFFFFFFF, inverse.reshape(-1, 3)
        self.face_counts, self.on_border = np.bincount(inverse), np.zeros(vertex_count, bool)
        self.on_border[self.a[self.face_counts != 2]] = self.on_border[self.b[self.face_counts != 2]] = True
        self.near, self.far = np.concatenate([self.a, self.b]), np.concatenate([self.b, self.a])

    def may_collapse(self) -> Flags:
        """Not what is left of a shell, a tetrahedron or one triangle; nor an edge that would join two borders."""
        degrees, is_inner = np.bincount(self.near), self.face_counts == 2
        is_last = degrees.take(self.a) + degrees.take(self.b) <= np.where(is_inner, 6, 4)
        return np.asarray(~is_last & ~(is_inner & self.on_border.take(self.a) & self.on_border.take(self.b)))

    def apart(self, candidates: Ints) -> Ints:
        """The places of those candidates, the earlier first, of which no two touch one face."""
        waiting, won = np.arange(len(candidates)), []
        # Costs change smoothly over a smooth surface, where few edges would be the cheapest around. So ranks are rough.
        ranks = (waiting * 4 // len(waiting) << 32) + np.random.default_rng(0).permutation(len(waiting))
        for _ in range(3):
            a, b, own = self.a[candidates[waiting]], self.b[candidates[waiting]], ranks[waiting]
            best = np.full(len(self.on_border), np.iinfo(np.int64).max)
            np.minimum.at(best, np.concatenate([a, b]), np.concatenate([own, own]))
            np.minimum.at(best, self.near, best.take(self.far))
            wins = (best[a] == own) & (best[b] == own)
            won.append(waiting[wins])
            taken = self.marked(candidates[won[-1]]) >= 0
            taken[self.near[taken.take(self.far)]] = True
            waiting = waiting[~taken[a] & ~taken[b]]
        return np.sort(np.concatenate(won))

    def marked(self, chosen: Ints) -> Ints:
        """[V]: the place in `chosen` of the edge that ends at each vertex, or -1."""
        marks = np.full(len(self.on_border), -1)
        marks[self.a[chosen]] = marks[self.b[chosen]] = np.arange(len(chosen))
        return marks

    def keep_topology(self, chosen: Ints) -> Flags:
        """The link condition: an edge's ends have no common neighbour but the tips of its own faces."""
        marks = self.marked(chosen).take(self.near)
        pairs = np.sort(marks[marks >= 0].astype(np.int64) << 32 | self.far[marks >= 0])
        common = np.bincount(pairs[1:][pairs[1:] == pairs[:-1]] >> 32, minlength=len(chosen))
        return np.asarray(common <= self.face_counts[chosen])


def _plumpness(points: Floats, faces: Ints, normals: Floats) -> Floats:
    """[F]: about a face's height over its length."""
    a, b, c = (points.take(corner, axis=1) for corner in faces.T)
    lengths = (dot(a - b, a - b) + dot(b - c, b - c) + dot(c - a, c - a)) / 2
    return np.asarray(np.sqrt(dot(normals, normals)) / lengths.clip(min=quadrics.TINY))


def _running_sums(values: Ints, groups: Ints) -> Ints:
    """Each value plus the earlier ones of its group."""
    order = np.argsort(groups, kind="stable")
    sums, result = np.cumsum(values[order]), np.empty_like(values)
    result[order] = sums - (sums - values[order])[np.searchsorted(groups[order], groups[order])]
    return result
