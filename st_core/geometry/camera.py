"""The camera that a picture was taken with."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import SceneError
from .arrays import Floats

# From the axes of a picture (right, down, away) to those of a glTF camera (right, up, back), and back.
GLTF_SIGNS = np.array([1.0, -1.0, -1.0])


def view_axes(azimuth: float, elevation: float, roll: float = 0.0) -> Floats:
    """[3, 3]: the rows are the picture's right, down and away, for angles in degrees."""
    (sin_a, cos_a), (sin_e, cos_e), (sin_r, cos_r) = (
        (math.sin(angle), math.cos(angle)) for angle in map(math.radians, (azimuth, elevation, roll))
    )
    level = [[cos_a, 0, -sin_a], [sin_a * sin_e, -cos_e, cos_a * sin_e], [-sin_a * cos_e, -sin_e, -cos_a * cos_e]]
    return np.array([[cos_r, -sin_r, 0], [sin_r, cos_r, 0], [0, 0, 1]]) @ level


@dataclass(frozen=True)
class Camera:
    """Looks at `target`, which lands on the picture's centre: no format that we write can shift it from there.

    Pixels are square. (0, 0) is the picture's top left corner, so the first pixel's centre is (0.5, 0.5).
    """

    width: int  # of the picture, in pixels
    height: int
    target: tuple[float, float, float]
    distance: float  # from the target
    view_height: float  # the length, at the target, that the picture's height covers
    azimuth: float = 0.0  # degrees around y, from +z towards +x
    elevation: float = 0.0  # degrees above the horizon
    roll: float = 0.0  # degrees anticlockwise, as seen from behind the camera
    orthographic: bool = False

    def __post_init__(self) -> None:
        x, y, z = map(float, self.target)
        lengths = {name: float(getattr(self, name)) for name in ("distance", "view_height")}
        angles = {name: float(getattr(self, name)) for name in ("azimuth", "elevation", "roll")}
        sides = {"width": int(self.width), "height": int(self.height)}
        if not all(map(math.isfinite, (x, y, z, *lengths.values(), *angles.values()))):
            raise SceneError("A camera's target, lengths and angles must be finite numbers.")
        if min(*lengths.values(), *sides.values()) <= 0:
            raise SceneError("A camera's width, height, distance and view_height must be above 0.")
        # Plain Python values, so that cameras compare, hash and go into JSON.
        vars(self).update(lengths | angles | sides, target=(x, y, z), orthographic=bool(self.orthographic))

    @cached_property
    def axes(self) -> Floats:
        """[3, 3]: the rows are the picture's right, down and away."""
        axes = view_axes(self.azimuth, self.elevation, self.roll)
        axes.flags.writeable = False
        return axes

    @property
    def position(self) -> Floats:
        return np.array(self.target) - self.distance * self.axes[2]

    @property
    def view_width(self) -> float:
        return self.view_height * self.width / self.height

    @property
    def field_of_view(self) -> float:
        """Degrees from the picture's top to its bottom; 0 if orthographic."""
        return 0.0 if self.orthographic else math.degrees(2 * math.atan(self.view_height / 2 / self.distance))

    @property
    def camera_to_world(self) -> Floats:
        """[4, 4], for a camera that looks down its -z with y up, as in glTF, USD, MuJoCo and three.js."""
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.axes.T * GLTF_SIGNS, self.position
        return matrix

    def to_view(self, points: Floats) -> Floats:
        """Points [..., 3] -> how far right of, below and in front of the camera they are."""
        return _mapped(self.axes, points, -self.axes @ self.position)

    def to_pixels(self, view: Floats) -> Floats:
        """What `to_view` gave -> column, row and depth [..., 3]. Only points of positive depth are in the picture."""
        depth = view[..., 2]
        scale = self.height / self.view_height * self._magnification(depth)
        return _joined(view[..., 0] * scale + self.width / 2, view[..., 1] * scale + self.height / 2, depth)

    def from_pixels(self, column: Floats, row: Floats, depth: Floats) -> Floats:
        """The inverse of `to_pixels`. The first two may be any that broadcast to the depth's shape."""
        scale = self.height / self.view_height * self._magnification(depth)
        return _joined(*np.broadcast_arrays((column - self.width / 2) / scale, (row - self.height / 2) / scale, depth))

    def project(self, points: Floats) -> Floats:
        """Points [..., 3] -> column, row and depth [..., 3]."""
        return self.to_pixels(self.to_view(points))

    def unproject(self, pixels: Floats) -> Floats:
        """Column, row and depth [..., 3] -> points [..., 3]."""
        return _mapped(self.axes.T, self.from_pixels(pixels[..., 0], pixels[..., 1], pixels[..., 2]), self.position)

    def _magnification(self, depth: Floats) -> Floats | float:
        return 1.0 if self.orthographic else self.distance / np.maximum(depth, 1e-9 * self.distance)

    def transformed(self, matrix: Floats) -> "Camera":
        """The camera for the same picture once the scene is moved, turned and evenly scaled by `matrix` [4, 4]."""
        linear = np.asarray(matrix, float)[:3, :3]
        scale = float(np.cbrt(np.linalg.det(linear)))
        if not scale > 0 or not np.allclose(linear @ linear.T / scale**2, np.eye(3), atol=1e-4):
            raise SceneError("A camera cannot follow a scene that is mirrored, sheared or stretched.")
        return replace(
            self,
            target=tuple(linear @ self.target + np.asarray(matrix)[:3, 3]),
            distance=self.distance * scale,
            view_height=self.view_height * scale,
            **_angles(self.axes @ linear.T / scale),
        )

    def angle_to(self, other: "Camera") -> float:
        """The degrees of the one turn that takes this camera's axes to the other's."""
        return math.degrees(2 * math.asin(min(1.0, float(np.linalg.norm(self.axes - other.axes)) / math.sqrt(8))))

    @classmethod
    def from_matrix(
        cls, camera_to_world: Floats, width: int, height: int, distance: float, view_height: float, orthographic: bool
    ) -> "Camera":
        """The inverse of `camera_to_world`. For a field of view f, view_height is 2 distance tan(f / 2)."""
        matrix = np.asarray(camera_to_world, float)
        axes = (matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0) * GLTF_SIGNS).T
        target = tuple(matrix[:3, 3] + distance * axes[2])
        return cls(width, height, target, distance, view_height, orthographic=orthographic, **_angles(axes))

    def to_json(self) -> dict[str, Any]:
        """The fields, and for other programs the position and field of view that follow from them."""
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        derived = {"position": self.position.tolist(), "field_of_view": self.field_of_view}
        return values | {"target": list(self.target)} | derived

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Camera":
        try:
            return cls(**{name: values[name] for name in cls.__dataclass_fields__})
        except KeyError as error:
            raise SceneError(f"The camera has no {error}.") from error
        except (TypeError, ValueError, OverflowError) as error:
            raise SceneError(f"The camera cannot be read: {error}") from error


def _joined(*coordinates: Floats) -> Floats:
    """[..., 3], with each coordinate's values together in memory: NumPy is slow along an axis of three."""
    joined = np.array(coordinates)
    return joined.transpose(*range(1, joined.ndim), 0)


def _mapped(linear: Floats, points: Floats, offset: Floats) -> Floats:
    """Points [..., 3] under an affine map, laid out as by `_joined`."""
    mapped = linear @ np.reshape(points, (-1, 3)).T
    mapped += offset[:, None]
    return mapped.T.reshape(np.shape(points))


def _angles(axes: Floats) -> dict[str, Any]:
    """The inverse of `view_axes`. Straight down or up, where azimuth and roll are one turn, the roll is 0."""
    right, _, away = axes
    level = math.hypot(away[0], away[2])
    azimuth = math.degrees(math.atan2(-away[0], -away[2]) if level > 1e-9 else math.atan2(-right[2], right[0]))
    elevation = math.degrees(math.atan2(-away[1], level))
    across, down, _ = view_axes(azimuth, elevation) @ right
    return {"azimuth": azimuth, "elevation": elevation, "roll": math.degrees(math.atan2(-down, across))}
