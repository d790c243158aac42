"""LOAD3D_CAMERA, as ComfyUI's 3D viewers give and take it: three.js's camera, y up, in the model's own units."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..st_core.errors import SceneError
from ..st_core.geometry.arrays import Floats
from ..st_core.geometry.camera import Camera

FRUSTUM = 10  # the height of the viewer's orthographic frustum, which it sets itself: only the zoom reaches it
UNSTATED_FOV = 40  # as ComfyUI's Render Mesh takes it


def to_camera_info(camera: Camera) -> dict[str, Any]:
    matrix, aspect = camera.camera_to_world, camera.width / camera.height
    info = {
        "position": _named(camera.position),
        "target": _named(camera.target),
        "quaternion": _named(Rotation.from_matrix(matrix[:3, :3]).as_quat()),
        "cameraType": "perspective",
        "zoom": 1,
        "fov": camera.field_of_view,
        "aspect": aspect,
    }
    if abs(camera.roll) > 0.01 or abs(camera.elevation) > 89.99:  # the viewer keeps y up unless it is told otherwise
        info |= {"useCustomUp": True, "customUp": _named(matrix[:3, 1])}
    if camera.orthographic:
        top = FRUSTUM / 2
        info |= {
            "cameraType": "orthographic",
            "zoom": FRUSTUM / camera.view_height,
            "frustum": {"left": -top * aspect, "right": top * aspect, "top": top, "bottom": -top},
            # With the zoom, this frames the target alike in nodes that know only perspective.
            "fov": math.degrees(2 * math.atan(top / camera.distance)),
        }
    return info


def from_camera_info(info: Mapping[str, Any]) -> Camera:
    """Older viewers give only the position, the target, the zoom and the type."""
    try:
        position, target, frustum = _vector(info["position"]), _vector(info["target"]), info.get("frustum")
        distance, orthographic = math.dist(position, target), info.get("cameraType") == "orthographic"
        aspect = info.get("aspect") or 1
        height = 2 * distance * math.tan(math.radians(info.get("fov") or UNSTATED_FOV) / 2)
        if orthographic:
            height = frustum["top"] - frustum["bottom"] if frustum else FRUSTUM
            aspect = (frustum["right"] - frustum["left"]) / height if frustum else aspect
        x, y, z = position - target
        angles = math.degrees(math.atan2(x, z)), math.degrees(math.atan2(y, math.hypot(x, z)))
        size, height = (round(4096 * aspect), 4096), height / (info.get("zoom") or 1)
        if not info.get("quaternion"):
            return Camera(*size, tuple(target), distance, height, *angles, orthographic=orthographic)
        return Camera.from_matrix(as_matrix(info), *size, distance, height, orthographic)
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise SceneError(f"camera_info holds no usable camera ({error}). Move the 3D view, and run again.") from error


def as_matrix(pose: Mapping[str, Any]) -> Floats:
    """[4, 4], for a camera, or for a model that Fit to Viewer or the gizmo has moved."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(_vector(pose["quaternion"], "xyzw")).as_matrix()
    matrix[:3, :3] *= _vector(pose["scale"]) if "scale" in pose else 1
    matrix[:3, 3] = _vector(pose["position"])
    return matrix


def _vector(named: Mapping[str, float], axes: str = "xyz") -> Floats:
    return np.array([named[axis] for axis in axes], float)


def _named(vector: Any) -> dict[str, float]:
    return dict(zip("xyzw", map(float, vector), strict=False))
