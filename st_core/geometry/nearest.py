"""The nearest point of a mesh, for many points at once."""

import numpy as np
from scipy.spatial import KDTree

from .arrays import Floats, Ints, dot, face_normals, ragged_range, unit
from .shape import Shape

CANDIDATES = 8
AWAY = -0.2  # the cosine between two normals, under which their faces are on opposite sides of a wall
ROUGHLY = 0.02  # the first guess may be this share farther than the nearest sample, which is much quicker
CHUNK = 65536
# The tree holds the faces' centres, and more points on the larger faces: so many a face, up to so many plus one a face.
SAMPLES_A_FACE, MOST_SAMPLES = 40, 20_000


class Nearest:
    """Exact among the faces that a tree of sample points offers."""

    def __init__(self, shape: Shape, samples_a_face: int = SAMPLES_A_FACE) -> None:
        self.triangles = shape.vertices.take(shape.faces, axis=0)
        normals = face_normals(shape.vertices, shape.faces)
        self.normals, self.reach = np.ascontiguousarray(unit(normals.T)), float(np.ptp(shape.bounds, axis=0).max())
        a, b, c = np.ascontiguousarray(self.triangles.transpose(1, 2, 0))
        u, v = b - a, c - a
        self._frames = np.vstack([a, u, v])  # [9, F]: a corner, and the edges from it
        lengths, areas = np.sqrt(np.maximum(dot(u, u), dot(v, v))), np.sqrt(dot(normals, normals))
        extra = min(samples_a_face * len(areas), MOST_SAMPLES + len(areas) // 2) / 2
        # By length too, or a long thin face would be hidden by its neighbours' samples.
        counts = extra * (areas / max(areas.sum(), 1e-300) + lengths / max(lengths.sum(), 1e-300))
        self.owners, nth = ragged_range(np.maximum(counts.astype(int), 1))
        spread = (1 / 3 + nth * np.array([[0.7548777], [0.5698403]])) % 1  # evenly, from the centre on
        s, t = np.where(spread.sum(axis=0) > 1, 1 - spread, spread)
        a, u, v = np.split(self._frames.take(self.owners, axis=1), 3)
        self.tree = KDTree((a + s * u + t * v).T, leafsize=16, balanced_tree=False, compact_nodes=False)

    def __call__(self, points: Floats, normals: Floats | None = None, slack: float = 0) -> tuple[Ints, Floats]:
        """Faces [P] and their corners' weights [P, 3]. With `normals`, the far side of a thin wall is passed over.

        A point that is within `slack` of the right one along the surface will do.
        """
        normals = np.zeros_like(points) if normals is None else normals
        chunks = (slice(start, start + CHUNK) for start in range(0, len(points), CHUNK))
        found = [self._find(points[chunk], normals[chunk], slack + 1e-7 * self.reach) for chunk in chunks]
        faces, weights = map(np.concatenate, zip(*found, strict=True))
        return faces, weights

    def distances(self, points: Floats, enough: Floats | float) -> Floats:
        """[P], never too small. The search for a point ends once it is known to be within `enough`."""
        far, distances = np.arange(len(points)), np.empty(len(points))
        for count in (1, CANDIDATES, 8 * CANDIDATES):
            if len(far):
                distances[far] = self._best_of(count, points[far])[2]
                far = far[distances[far] > np.broadcast_to(enough, len(points))[far]]
        return distances

    def _find(self, points: Floats, normals: Floats, slack: float) -> tuple[Ints, Floats]:
        faces, weights, _, aside = self._best_of(1, points)
        unsure = np.flatnonzero((aside > slack) | (self._agreement(faces, normals) < 0.7))
        for count in (CANDIDATES, 8 * CANDIDATES):
            if len(unsure):
                faces[unsure], weights[unsure], distances, aside = self._best_of(count, points[unsure], normals[unsure])
                # A point that lies beside its face, more than above it, belongs to another.
                is_wrong = (aside > 0.7 * distances + slack) | (self._agreement(faces[unsure], normals[unsure]) < AWAY)
                unsure = unsure[is_wrong][: CHUNK // CANDIDATES]
        return faces, weights

    def _agreement(self, faces: Ints, normals: Floats) -> Floats:
        return np.asarray(np.einsum("px,px->p", self.normals.take(faces, axis=0), normals))

    def _best_of(
        self, count: int, points: Floats, normals: Floats | None = None
    ) -> tuple[Ints, Floats, Floats, Floats]:
        """Among the faces of so many samples: the face, the weights, the distance, and its part along the face."""
        count, workers = min(count, self.tree.n), -1 if len(points) > 4000 else 1  # threads take time to start
        faces = self.owners[self.tree.query(points, count, eps=ROUGHLY * (count == 1), workers=workers)[1]].ravel()
        s, t, misses = closest_points(self._frames.take(faces, axis=1), points.T.repeat(count, axis=1))
        ranks = squares = dot(misses, misses)
        if normals is not None:
            ranks = squares + self.reach**2 * (self._agreement(faces, normals.repeat(count, axis=0)) < AWAY)
        best = ranks.reshape(-1, count).argmin(axis=1) + np.arange(0, len(faces), count)
        faces, s, t, squares, misses = (each.take(best, axis=-1) for each in (faces, s, t, squares, misses))
        aside = np.sqrt((squares - self._agreement(faces, misses.T) ** 2).clip(min=0))
        return faces, np.column_stack([(1 - s - t).clip(min=0), s, t]), np.sqrt(squares), aside


def closest_points(frames: Floats, points: Floats) -> tuple[Floats, Floats, Floats]:
    """Each triangle's closest point to points [3, P], as its shares [P] of the two edges; and the way to it [3, P]."""
    offset, u, v = points - frames[:3], frames[3:6], frames[6:]
    uu, uv, vv, ou, ov = dot(u, u), dot(u, v), dot(v, v), dot(offset, u), dot(offset, v)
    area = uu * vv - uv * uv
    s, t = vv * ou - uv * ov, uu * ov - uv * ou
    is_inside = (s >= 0) & (t >= 0) & (s + t <= area) & (area > 1e-14 * uu * vv)
    # Or else it is on an edge. Each `gain` is the squared distance, less that from the first corner.
    ww, ow = (uu - 2 * uv + vv).clip(min=0), ov - ou - uv + uu
    on_u, on_v, on_w = (np.clip(o, 0, square) / square.clip(min=1e-300) for o, square in ((ou, uu), (ov, vv), (ow, ww)))
    gain_u, gain_v = on_u * (on_u * uu - 2 * ou), on_v * (on_v * vv - 2 * ov)
    is_u, is_w = gain_u < gain_v, uu - 2 * ou + on_w * (on_w * ww - 2 * ow) < np.minimum(gain_u, gain_v)
    s = np.divide(s, area, out=np.where(is_w, 1 - on_w, on_u * is_u), where=is_inside)
    t = np.divide(t, area, out=np.where(is_w, on_w, on_v * ~is_u), where=is_inside)
    return s, t, s * u + t * v - offset
