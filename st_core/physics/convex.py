"""Convex solids: cutting them, and how two of them meet."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from manifold3d import Manifold
from scipy.spatial import ConvexHull, QhullError

from ..geometry.arrays import Floats, Ints, box_of, face_normals

UP = np.array([0.0, 1.0, 0.0])
CUBE = 2.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 1  # [8, 3]: its corners
MOST_VERTICES = 64  # of a hull that is written: as many as PhysX takes on a GPU
ROUGH_VERTICES = 1000  # of one that those are chosen from


class Plane(NamedTuple):
    """The points p with p . normal = offset."""

    normal: Floats
    offset: float

    def flipped(self) -> "Plane":
        return Plane(-self.normal, -self.offset)


class Hull:
    """Of points [P, 3]. Raises QhullError if they are flat."""

    def __init__(self, points: Floats) -> None:
        hull = _qhull(points, ROUGH_VERTICES)
        kept, faces = np.unique(hull.simplices, return_inverse=True)
        self.vertices: Floats = points[kept]
        self.normals: Floats = hull.equations[:, :3]
        self.offsets: Floats = -hull.equations[:, 3]
        self.volume, self.area = float(hull.volume), float(hull.area)
        self.bounds = box_of(self.vertices)
        self._faces = faces.reshape(-1, 3)

    @classmethod
    def unless_flat(cls, points: Floats, thickness: float = 0.0) -> "Hull | None":
        with suppress(QhullError):
            if len(points) > 3 and 2 * (hull := cls(points)).volume > thickness * hull.area:
                return hull
        return None

    @property
    def faces(self) -> Ints:
        """[F, 3], anticlockwise from outside."""
        is_outward = np.einsum("xf,fx->f", face_normals(self.vertices, self._faces), self.normals) > 0
        return np.where(is_outward[:, None], self._faces, self._faces[:, ::-1])

    def moved(self, offset: Floats) -> "Hull":
        return Hull(self.vertices + offset)

    def swept(self, offset: Floats) -> "Hull":
        return Hull(np.vstack([self.vertices, self.vertices + offset]))

    def beyond(self, plane: Plane, thickness: float = 0.0) -> "Hull | None":
        """What lies on the side that the normal points to, unless that is a sliver."""
        heights = self.vertices @ plane.normal - plane.offset
        if heights.min() >= 0:
            return self
        start, end = self._faces.ravel(), self._faces[:, [1, 2, 0]].ravel()
        crossing = (heights[start] > 0) != (heights[end] > 0)
        start, end = start[crossing], end[crossing]
        cuts = where_zero(self.vertices[start], self.vertices[end], heights[start], heights[end])
        return self.unless_flat(np.vstack([self.vertices[heights > 0], cuts]), thickness)

    def lightened(self, most: int, error: float) -> "Hull":
        """With at most that many of its vertices, and without those that stand out by less than `error`."""
        if len(self.vertices) <= (8 if error else most):
            return self
        along = self.vertices @ principal_axes(self.vertices)
        corners = (along / along.std(axis=0)) @ CUBE.T
        light = self.unless_flat(self.vertices[corners.argmax(axis=0)]) or Hull(self.vertices[_simplex(self.vertices)])
        while (room := most - len(light.vertices)) > 0:
            outside = self.vertices @ light.normals.T - light.offsets
            farthest, distances = outside.argmax(axis=0), outside.max(axis=0)
            order = np.argsort(-distances)[: np.sum(distances > max(error, distances.max() / 2, 1e-9 * self.area**0.5))]
            if not len(order):
                break
            added = list(dict.fromkeys(farthest[order].tolist()))[:room]
            light, before = Hull(np.vstack([light.vertices, self.vertices[added]])), light
            if light.volume <= before.volume:
                break
        return light


def _qhull(points: Floats, most: int) -> ConvexHull:
    """Q12 accepts the wide facets of nearly coplanar points. TA stops early on a dense ball, which takes a minute."""
    return ConvexHull(points, qhull_options=f"Q12 TA{most}")


def _simplex(points: Floats) -> list[int]:
    """Four of the points that are far from lying in a plane."""
    chosen, rest = [0], points - points[0]
    for _ in range(3):
        chosen.append(int(np.einsum("px,px->p", rest, rest).argmax()))
        axis = rest[chosen[-1]] / np.linalg.norm(rest[chosen[-1]])
        rest = rest - np.outer(rest @ axis, axis)
    return chosen


def principal_axes(points: Floats) -> Floats:
    """[D, D]: as columns, from the thinnest direction to the longest."""
    centred = points - points.mean(axis=0)
    return np.asarray(np.linalg.eigh(centred.T @ centred)[1])


def where_zero(start: Floats, end: Floats, at_start: Floats, at_end: Floats) -> Floats:
    """[S, 3]: on segments whose ends have values [S] of opposite signs."""
    return start + (end - start) * (at_start / (at_start - at_end))[:, None]


def _collisions(moving: Hull, fixed: Hull) -> Floats:
    """[F, 4]: the faces of the set of all translations after which the two meet."""
    return np.asarray(_qhull((fixed.vertices[:, None] - moving.vertices).reshape(-1, 3), 5 * ROUGH_VERTICES).equations)


def overlap(moving: Hull, fixed: Hull, clearance: float = 0.0) -> tuple[float, Plane] | None:
    """How deep they are in each other, and the plane on `fixed` that the other is least far behind.

    None if they are `clearance` apart.
    """
    for one, other in ((moving, fixed), (fixed, moving)):
        if ((one.vertices @ other.normals.T).min(axis=0) - other.offsets).max() >= clearance:
            return None
    faces = _collisions(moving, fixed)
    nearest = faces[faces[:, 3].argmax()]
    if nearest[3] >= clearance:
        return None
    return -float(nearest[3]), Plane(nearest[:3], float((fixed.vertices @ nearest[:3]).max()))


def fall(moving: Hull, fixed: Hull) -> float:
    """How far one must go down to land on the other: negative if it is sunk in, and infinite if it passes by."""
    faces = _collisions(moving, fixed)
    rise, outside = faces[:, 1], faces[:, 3]
    tops, undersides = rise > 1e-9, rise < -1e-9
    enters, leaves = (outside[tops] / rise[tops]).max(), (outside[undersides] / rise[undersides]).min()
    return float(enters) if max(enters, 0) < leaves and (outside[~tops & ~undersides] < 0).all() else np.inf


def shared_corners(one: Hull, other: Hull) -> Floats:
    """[P, 3]: the vertices of their intersection."""
    origin = one.bounds[0]  # far from it, manifold3d loses a contact in its rounding
    first, second = (Manifold.hull_points(hull.vertices - origin) for hull in (one, other))
    return np.array((first ^ second).to_mesh64().vert_properties)[:, :3] + origin


def boxes_meet(boxes: Floats, box: Floats, margin: float) -> Ints:
    """The places of those boxes [B, 2, 3] that come within `margin` of the box [2, 3]."""
    return np.flatnonzero(((boxes[:, 0] <= box[1] + margin) & (boxes[:, 1] >= box[0] - margin)).all(axis=1))


def outline_area(spots: Floats) -> float:
    """Of the convex outline around spots [S, 2]."""
    try:
        return float(ConvexHull(spots).volume)
    except QhullError:  # they lie on a line
        return 0.0


def margin_within(spots: Floats, spot: Floats) -> float:
    """How far a spot [2] is inside the convex outline of spots [S, 2]. Negative outside."""
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    directions = np.stack([np.cos(angles), np.sin(angles)])
    with suppress(QhullError):
        outline = ConvexHull(spots)
        spots, directions = spots[outline.vertices], outline.equations[:, :2].T
    return float(((spots - spot) @ directions).max(axis=0).min())
