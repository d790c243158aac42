"""Edge collapse that keeps a mesh's topology and volume, for many meshes under one budget.

Each round takes the cheapest edges that are far enough apart not to affect each other, and collapses them at once.
The libraries that we can require do not test that a collapse keeps the topology, and so pinch legs off.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from . import quadrics
from .arrays import Flags, Floats, Ints, dot, face_normals, unit
from .edges import Edges
from .quadrics import summed
from .shape import Shape
from .shells import split_by_label
from .trials import Origin, Trial

CHEAPEST = 0.25  # the share of the edges that a round chooses from
# It takes one candidate for each face that must go. Few of those are apart, so where rounds are slow it takes more:
# one for each so many edges, up to so many.
SLOW_EDGES, MOST_CANDIDATES = 30_000, 5
AREA_EXPONENT = 0.7  # at 0 the cost is the error summed over the surface, which neglects thin things; at 1, its mean
SHORT_FIRST = 1e-9  # times its squared length: the cost of an edge in a plane
OVERSHOOT = 0.03
# Once so few of the edges are free, tolerances grow by such a factor, until they are so loose as to mean nothing.
CORNERED, LOOSENING, LOOSEST = 0.25, (1.15, 2), 1.0
KNIFE = 0.7  # the length of the sum of two faces' normals where they enclose 40 degrees
NEEDLE = 0.85  # the mean cosine between a tip's edges and its axis
PIN = 0.003  # the area that a pinned vertex weighs as much as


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
    # Quadrics know only the mean error. The largest is measured against the first meshes.
    origin: Origin
    at_faces: Ints  # [W]: for each of their vertices, a face that is within the tolerance of it
    tolerances: Floats  # [M]

    @classmethod
    def of(
        cls, shapes: Sequence[Shape], copies: Sequence[int], floors: Sequence[int], tolerances: Sequence[float]
    ) -> "Collapsible":
        whole = Shape.joined(shapes)
        points, faces = np.ascontiguousarray(whole.vertices.T), whole.faces.astype(np.int64)
        normals, count = face_normals(whole.vertices, faces), len(whole.vertices)
        planes = quadrics.of_planes(normals, points[:, faces[:, 0]], np.sqrt(dot(normals, normals)) / 6)
        # A border or a knife's edge could recede within its faces' planes, so a plane stands upright on it.
        edges, directions = Edges(faces, count), unit(normals.T).T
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
        stuck, at_faces = np.zeros(faces.shape, bool), np.zeros(count, int)
        at_faces[faces] = np.arange(len(faces))[:, None]
        return cls(
            points,
            faces,
            sums,
            owners,
            stuck,
            np.array(copies),
            np.array(floors),
            Origin(whole, owners),
            at_faces,
            np.array(tolerances),
        )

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
        """To at most `target` faces, or as few as the floors and the topology allow. Tolerances give way to that."""
        mesh = self
        while (excess := mesh.face_count - target) > 0 and (smaller := mesh._round(excess)) is not None:
            mesh = smaller
        return mesh

    def _round(self, excess: int) -> "Collapsible | None":
        edges, normals = Edges(self.faces, len(self.owners)), face_normals(self.points.T, self.faces)
        room = self.counts - self.floors
        is_free = edges.may_collapse() & (room.take(self.owners.take(edges.a)) >= edges.face_counts)
        possible = is_free.sum()
        is_free[edges.of_corners[self.stuck]] = False
        free = np.flatnonzero(is_free)
        if len(free) < CORNERED * possible and self.tolerances.min() < LOOSEST:
            factor = np.clip(np.sqrt(self.face_count / max(self.face_count - excess, 1)), *LOOSENING)
            return replace(self, tolerances=factor * self.tolerances, stuck=np.zeros_like(self.stuck))
        if not len(free):
            return None
        places, costs = self._priced(edges, free, normals)
        candidates = int(max(excess, 16) * np.clip(len(free) / SLOW_EDGES, 1, MOST_CANDIDATES))
        cheapest = np.argsort(costs)[: min(max(int(CHEAPEST * len(free)), 1), candidates)]
        chosen = cheapest[edges.apart(free[cheapest])]
        chosen, places = free[chosen], places[:, chosen]

        trial, owners = Trial(self.points, self.faces, edges, chosen, places), self.owners[edges.a[chosen]]
        is_sound, tolerances = edges.keep_topology(chosen) & trial.keep_faces_upright(normals), self.tolerances[owners]
        at_faces, farthest = trial.witnessed(self.origin, self.at_faces, is_sound)
        is_sound = trial.stay_near(self.origin, owners, tolerances, farthest, is_sound & (farthest <= tolerances))
        is_stuck = np.zeros(len(edges.a), bool)
        is_stuck[chosen[~is_sound]] = True
        lost = edges.face_counts[chosen] * is_sound
        saved = lost * self.copies[owners]
        wanted = is_sound & (_running_sums(lost, owners) <= room[owners]) & (np.cumsum(saved) - saved < excess)
        at_faces = np.where(np.append(wanted, False)[trial.edge_of_face[self.at_faces]], at_faces, self.at_faces)
        mesh = replace(self, stuck=self.stuck | is_stuck[edges.of_corners], at_faces=at_faces)
        return mesh._collapsed(edges.a[chosen[wanted]], edges.b[chosen[wanted]], places[:, wanted])

    def _priced(self, edges: Edges, chosen: Ints, normals: Floats) -> tuple[Floats, Floats]:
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
            at_faces=(np.cumsum(kept) - 1).take(self.at_faces),
            stuck=(self.stuck & (moved_corners == 0)[:, None]).compress(kept, axis=0),
        )


def _running_sums(values: Ints, groups: Ints) -> Ints:
    """Each value plus the earlier ones of its group."""
    order = np.argsort(groups, kind="stable")
    sums, result = np.cumsum(values[order]), np.empty_like(values)
    result[order] = sums - (sums - values[order])[np.searchsorted(groups[order], groups[order])]
    return result
