"""What collapsing some edges would do to the faces around them, and how far that would stray from the first mesh."""

import numpy as np

from .arrays import Flags, Floats, Ints, dot, face_normals, ragged_range
from .edges import Edges
from .nearest import Nearest, closest_points
from .shape import Shape

LEAST_COSINE = 0.3  # between a face's normals before and after
THINNEST = 1e-3  # a face's height over its length
# Whole faces are measured only where the first vertices are already this share of the tolerance away.
SUSPECT = 0.3


class Origin:
    """The meshes as they were at first."""

    def __init__(self, whole: Shape, owners: Ints) -> None:
        self.points = np.ascontiguousarray(whole.vertices.T)
        # They may lie in each other, so for searching they are set in a row.
        self._step = np.array([3 * np.ptp(whole.bounds, axis=0).max(), 0, 0])
        self._nearest = Nearest(Shape(whole.vertices + owners[:, None] * self._step, whole.faces), samples_a_face=6)

    def are_near(self, points: Floats, owners: Ints, tolerances: Floats) -> Flags:
        """[P], for points [3, P] of those meshes [P]."""
        return self._nearest.distances(points.T + owners[:, None] * self._step, tolerances) <= tolerances


class Trial:
    """For chosen edges [C], of which no two touch one face, and the places [3, C] where their ends would meet."""

    def __init__(self, points: Floats, faces: Ints, edges: Edges, chosen: Ints, places: Floats) -> None:
        corners = edges.marked(chosen).take(faces.T)
        self.before, self.places, self.edge_of_face = points, places, corners.max(axis=0)
        moving = np.flatnonzero((corners >= 0).sum(axis=0) == 1)
        self.moving = moving[np.argsort(self.edge_of_face[moving])]  # the faces that stay, edge by edge
        self.after, self.faces = points.copy(), faces[self.moving]
        self.after[:, edges.a[chosen]] = self.after[:, edges.b[chosen]] = places

    def keep_faces_upright(self, normals: Floats) -> Flags:
        """[C]: whether none would fold over or become a needle."""
        before, after = normals[:, self.moving], face_normals(self.after.T, self.faces)
        was, becomes = _plumpness(self.before, self.faces, before), _plumpness(self.after, self.faces, after)
        turns = dot(before, after) < LEAST_COSINE * np.sqrt(dot(before, before) * dot(after, after))
        is_bad = (turns & (was > THINNEST / 10)) | (becomes < np.minimum(THINNEST, was / 2))
        return np.asarray((self._by_edge(self.moving[is_bad]) == 0) & (self._by_edge(self.moving) > 0))

    def witnessed(self, origin: Origin, at_faces: Ints, wanted: Flags) -> tuple[Ints, Floats]:
        """Follows the first vertices, each of which is at a face [W], around the wanted edges [C].

        Returns the face that each would be at [W], and for each edge the farthest that any would be from it [C].
        """
        their_edges = self.edge_of_face.take(at_faces)
        witnesses = np.flatnonzero(np.append(wanted, False)[their_edges])
        their_edges, counts = their_edges[witnesses], self._by_edge(self.moving)
        pairs, nth = ragged_range(counts[their_edges])
        faces = (np.cumsum(counts) - counts)[their_edges].take(pairs) + nth
        a, b, c = (self.after.take(corner, axis=1) for corner in self.faces.T)
        frames = np.vstack([a, b - a, c - a]).take(faces, axis=1)
        misses = closest_points(frames, origin.points.take(witnesses.take(pairs), axis=1))[2]
        squares, least, farthest = dot(misses, misses), np.full(len(witnesses), np.inf), np.zeros(len(counts))
        np.minimum.at(least, pairs, squares)
        np.maximum.at(farthest, their_edges, least)
        best, at_faces = np.flatnonzero(squares == least.take(pairs)), at_faces.copy()
        at_faces[witnesses[pairs[best]]] = self.moving[faces[best]]
        return at_faces, np.sqrt(farthest)

    def stay_near(self, origin: Origin, owners: Ints, tolerances: Floats, farthest: Floats, wanted: Flags) -> Flags:
        """[C]: those of the wanted edges whose new vertex and new faces neither stick out nor span a gap."""
        suspects = np.flatnonzero((wanted & (farthest > SUSPECT * tolerances))[self.edge_of_face[self.moving]])
        edges = self.edge_of_face[self.moving[suspects]]
        corners = self.after[:, self.faces[suspects]]  # [3, S, 3]
        # Each face's centre, and the middle of the edge that leads on from the new vertex.
        following = ((corners == self.places[:, edges, None]).all(axis=0).argmax(axis=1) + 1) % 3
        middles = (self.places[:, edges] + corners[:, np.arange(len(edges)), following]) / 2
        points = np.hstack([self.places[:, wanted], corners.mean(axis=2), middles])
        edges = np.concatenate([np.flatnonzero(wanted), edges, edges])
        is_far = ~origin.are_near(points, owners[edges], tolerances[edges])
        return np.asarray(wanted & (np.bincount(edges[is_far], minlength=len(wanted)) == 0))

    def _by_edge(self, faces: Ints) -> Ints:
        return np.bincount(self.edge_of_face[faces], minlength=self.places.shape[1])


def _plumpness(points: Floats, faces: Ints, normals: Floats) -> Floats:
    """[F]: about a face's height over its length."""
    a, b, c = (points.take(corner, axis=1) for corner in faces.T)
    lengths = (dot(a - b, a - b) + dot(b - c, b - c) + dot(c - a, c - a)) / 2
    return np.asarray(np.sqrt(dot(normals, normals)) / lengths.clip(min=1e-300))
