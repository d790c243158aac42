"""A mesh's edges, and which of them can collapse without changing its topology."""

import numpy as np

from .arrays import Flags, Ints


class Edges:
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
