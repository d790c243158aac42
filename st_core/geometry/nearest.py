"""The nearest point of a mesh, for many points at once."""

import numpy as np
from scipy.spatial import KDTree

from .arrays import Floats, Ints, barycentric, blend, face_normals, ragged_range, unit
from .shape import Shape

CANDIDATES = 8
AWAY = -0.2  # the cosine between two normals, under which their faces are on opposite sides of a wall
ROUGHLY = 0.02  # the first guess may be this share farther than the nearest sample, which is much quicker
CHUNK = 65536
# The tree holds points on the faces, about this many more than there are faces.
SAMPLES_A_FACE, MOST_SAMPLES = 40, 150_000


class Nearest:
    """Exact among the faces that a tree of sample points offers."""

    def __init__(self, shape: Shape, samples_a_face: int = SAMPLES_A_FACE) -> None:
        self.triangles = shape.vertices.take(shape.faces, axis=0)
        normals = face_normals(shape.vertices, shape.faces).T
        self.normals, self.reach = unit(normals), float(np.ptp(shape.bounds, axis=0).max())
        edges = self.triangles - np.roll(self.triangles, 1, axis=1)
        lengths, areas = np.sqrt(np.einsum("fkx,fkx->fk", edges, edges).max(axis=1)), np.linalg.norm(normals, axis=1)
        extra = min(samples_a_face * len(areas), MOST_SAMPLES) / 2
        # By length too, or a long thin face would be hidden by its neighbours' samples.
        counts = extra * (areas / max(areas.sum(), 1e-300) + lengths / max(lengths.sum(), 1e-300))
        self.owners, nth = ragged_range(1 + counts.astype(int))
        spread = (1 / 3 + nth[:, None] * np.array([0.7548777, 0.5698403])) % 1  # evenly, from the centre on
        spread = np.where(spread.sum(axis=1, keepdims=True) > 1, 1 - spread, spread)
        samples = blend(self.triangles.take(self.owners, axis=0), np.column_stack([spread, 1 - spread.sum(axis=1)]))
        self.tree = KDTree(samples, balanced_tree=False)

    def __call__(self, points: Floats, normals: Floats | None = None) -> tuple[Ints, Floats]:
        """Faces [P] and their corners' weights [P, 3]. With `normals`, the far side of a thin wall is passed over."""
        normals = np.zeros_like(points) if normals is None else normals
        found = [self._find(points[i : i + CHUNK], normals[i : i + CHUNK]) for i in range(0, len(points), CHUNK)]
        faces, weights = map(np.concatenate, zip(*found, strict=True))
        return faces, weights

    def distances(self, points: Floats, enough: float) -> Floats:
        """[P], never too small. The search for a point ends once it is known to be within `enough`."""
        distances = self.tree.query(points, eps=ROUGHLY)[0]
        for count in (1, CANDIDATES, 8 * CANDIDATES):
            if len(far := np.flatnonzero(distances > enough)):
                faces, weights = self._best_of(min(count, self.tree.n), points[far], np.zeros((len(far), 3)))
                distances[far] = np.linalg.norm(blend(self.triangles[faces], weights) - points[far], axis=1)
        return np.asarray(distances)

    def _find(self, points: Floats, normals: Floats) -> tuple[Ints, Floats]:
        faces = self.owners[self.tree.query(points, eps=ROUGHLY, workers=_workers(points))[1]]
        weights = barycentric(self.triangles.take(faces, axis=0), points)
        unsure = np.flatnonzero((weights.min(axis=1) < 0) | (self._agreement(faces, normals) < 0.7))
        for count in (CANDIDATES, 8 * CANDIDATES):
            if len(unsure):
                faces[unsure], weights[unsure] = self._best_of(min(count, self.tree.n), points[unsure], normals[unsure])
                misses = blend(self.triangles[faces[unsure]], weights[unsure]) - points[unsure]
                # A point that lies beside its face, more than above it, belongs to another.
                distances = np.linalg.norm(misses, axis=1)
                beside = np.abs(self._agreement(faces[unsure], misses)) < 0.7 * distances - 1e-7 * self.reach
                unsure = unsure[beside | (self._agreement(faces[unsure], normals[unsure]) < AWAY)][
                    : CHUNK // CANDIDATES
                ]
        return faces, weights

    def _agreement(self, faces: Ints, normals: Floats) -> Floats:
        return np.asarray(np.einsum("px,px->p", self.normals.take(faces, axis=0), normals))

    def _best_of(self, count: int, points: Floats, normals: Floats) -> tuple[Ints, Floats]:
        faces = self.owners[self.tree.query(points, count, workers=_workers(points))[1]].ravel()
        points, triangles = points.repeat(count, axis=0), self.triangles.take(faces, axis=0)
        weights = _closest(triangles, points)
        distances = np.linalg.norm(blend(triangles, weights) - points, axis=1)
        distances += self.reach * (self._agreement(faces, normals.repeat(count, axis=0)) < AWAY)
        best = distances.reshape(-1, count).argmin(axis=1) + np.arange(0, len(faces), count)
        return faces[best], weights[best]


def _workers(points: Floats) -> int:
    """Starting threads takes longer than a small query does."""
    return -1 if len(points) > 4000 else 1


def _closest(triangles: Floats, points: Floats) -> Floats:
    """The weights [P, 3] of each triangle's closest point: inside it, or else on an edge."""
    weights = barycentric(triangles, points)
    edges, offsets = np.roll(triangles, -1, axis=1) - triangles, points[:, None] - triangles
    lengths, reaches = np.einsum("pkx,pkx->pk", edges, edges), np.einsum("pkx,pkx->pk", offsets, edges)
    along = (reaches / lengths.clip(min=1e-300)).clip(0, 1)
    edge = (np.einsum("pkx,pkx->pk", offsets, offsets) + along * (along * lengths - 2 * reaches)).argmin(axis=1)
    outside = np.flatnonzero(weights.min(axis=1) < 0)
    edge, share = edge[outside], along[outside, edge[outside]]
    weights[outside] = 0
    weights[outside, edge], weights[outside, (edge + 1) % 3] = 1 - share, share
    return weights
