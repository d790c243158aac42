"""Which way a prop is turned, and the rotations that go with that."""

import cv2
import numpy as np

from .arrays import Floats, face_normals, frozen
from .shape import Shape

UNTURNED: Floats = frozen(np.eye(3), np.float64)
MOST_POINTS = 20_000
# A footprint has a direction if it fills this much of its rectangle (a circle: 0.79), or is this elongated.
RECTANGULAR, ELONGATED = 0.9, 1.6
# So has a shape with this share of its sides within SQUARE degrees of one rectangle's. A round one has 0.18.
WALLED, SQUARE = 0.45, 8
LEAST_TURN = 0.75  # degrees; less is noise
LEVELLING = 10  # degrees


def about_y(degrees: float) -> Floats:
    """[3, 3], anticlockwise from above."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])


def yaw_of(rotation: Floats) -> float:
    return float(np.degrees(np.arctan2(rotation[0, 2] - rotation[2, 0], rotation[0, 0] + rotation[2, 2])))


def rotation_in(linear: Floats) -> Floats:
    """The rotation nearest to a linear map [3, 3]. A mirror image is taken to be mirrored in x, as glTF's nodes are."""
    left, _, right = np.linalg.svd(linear * [-1 if np.linalg.det(linear) < 0 else 1, 1, 1])
    rotation = left * [1, 1, np.sign(np.linalg.det(left @ right))] @ right
    return UNTURNED if np.allclose(rotation, UNTURNED, rtol=0, atol=1e-12) else rotation


def is_levelling(linear: Floats) -> bool:
    """Whether a linear map tilts things a little, at most, and does not turn them."""
    rotation = rotation_in(linear)
    return bool(rotation[1, 1] > np.cos(np.radians(LEVELLING)) and abs(yaw_of(rotation)) < LEAST_TURN)


def carried(axes: Floats, linear: Floats) -> Floats:
    """A part's axes after a linear map. Upright ones stay so through a slight tilt, which is what levels a scene."""
    if linear[0, 0] > 0 and np.array_equal(linear, linear[0, 0] * UNTURNED):
        return axes
    rotation = rotation_in(linear @ axes)
    if axes[1, 1] < 1 - 1e-12 or rotation[1, 1] < np.cos(np.radians(LEVELLING)):
        return rotation
    return axes if rotation[1, 1] < 1 - 1e-12 and is_levelling(linear) else about_y(yaw_of(rotation))


def found_axes(shape: Shape) -> Floats:
    yaw = found_yaw(shape)
    return UNTURNED if yaw is None or abs(yaw) < LEAST_TURN else frozen(about_y(yaw), np.float64)


def found_yaw(shape: Shape) -> float | None:
    """Degrees about y, from -45 to 45, by which the shape is out of square; or None if it is round or shapeless."""
    if not len(shape.faces):
        return None
    yaw = _footprint_yaw(shape)
    yaw = _walls_yaw(shape) if yaw is None else yaw
    return None if yaw is None else float(_within_45(np.array(yaw)))


def _walls_yaw(shape: Shape) -> float | None:
    """Of the rectangle that most of its sides follow, as an L's do."""
    triangles = shape.vertices[shape.faces[:: 1 + len(shape.faces) // MOST_POINTS]]
    x, y, z = face_normals(triangles.reshape(-1, 3), np.arange(triangles.size // 3).reshape(-1, 3))
    # Faces count by their area, and by how upright they stand.
    yaws, weights = np.degrees(np.arctan2(x, z)), np.hypot(x, z) ** 3 / (x * x + y * y + z * z).clip(min=1e-300)
    shares = np.bincount(np.rint(yaws).astype(int) % 90, weights, 90) / max(weights.sum(), 1e-300)
    around = np.sum([np.roll(shares, shift) for shift in range(1 - SQUARE, SQUARE)], axis=0)
    if around.max() < WALLED:
        return None
    yaw = float(around.argmax())
    for _ in range(3):
        offsets = _within_45(yaws - yaw)
        yaw += float(np.average(offsets, weights=weights * (np.abs(offsets) < SQUARE)))
    return yaw


def _footprint_yaw(shape: Shape) -> float | None:
    """Of the rectangle with the shortest outline. The one of least area may lie across an L."""
    points = shape.vertices[:: 1 + len(shape.vertices) // MOST_POINTS, ::2] - shape.bounds[0, ::2]
    outline = cv2.convexHull(points.astype(np.float32))[:, 0]
    (x, z), (dx, dz) = outline.T.astype(float), (np.roll(outline, 1, axis=0) - outline).T.astype(float)
    angles = np.arctan2(dx, dz)[:: 1 + len(outline) // 360, None]
    cos, sin = np.cos(angles), np.sin(angles)
    sides = np.column_stack([np.ptp(x * cos - z * sin, axis=1), np.ptp(x * sin + z * cos, axis=1)])
    best = sides.sum(axis=1).argmin()
    short, long = np.sort(sides[best])
    has_direction = long > ELONGATED * short or cv2.contourArea(outline) > RECTANGULAR * short * long
    return float(np.degrees(angles[best, 0])) if has_direction else None


def _within_45(degrees: Floats) -> Floats:
    return (degrees + 45) % 90 - 45
