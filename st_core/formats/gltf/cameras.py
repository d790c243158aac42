"""A scene's camera, in a root node of its own."""

import math

import numpy as np

from ...errors import SceneError
from ...geometry.arrays import Floats
from ...geometry.camera import Camera
from ..cameras import CAMERA, clipping
from ..contents import Contents
from ..manifest import EXTRAS
from ..naming import distinct
from .document import Builder, Json
from .nodes import as_node


def add_camera(builder: Builder, scene: Contents) -> list[int]:
    """Its node, if the scene has one. The extras hold what glTF cannot: the picture's size, and the target."""
    if (camera := scene.camera) is None:
        return []
    near, far = clipping(camera, scene.bounds)
    kind, lens = (
        "perspective",
        {"yfov": math.radians(camera.field_of_view), "aspectRatio": camera.width / camera.height},
    )
    if camera.orthographic:
        kind, lens = "orthographic", {"xmag": camera.view_width / 2, "ymag": camera.view_height / 2}
    name = distinct([*(part.name for part in scene.parts), CAMERA])[-1]
    index = builder.add("cameras", {"name": name, "type": kind, kind: lens | {"znear": near, "zfar": far}})
    pose = {key: value for key, value in (as_node(camera.camera_to_world) or {}).items() if key != "scale"}
    return [
        builder.add("nodes", {"name": name, "camera": index, **pose, "extras": {EXTRAS: {"camera": camera.to_json()}}})
    ]


def read_camera(extras: Json, matrix: Floats) -> Camera | None:
    """From our extras on its node. It goes with the node, should another tool have moved that."""
    try:
        camera = Camera.from_json(extras["camera"])
        if np.allclose(camera.camera_to_world, matrix, rtol=1e-9, atol=1e-9):
            return camera
        return camera.transformed(matrix @ np.linalg.inv(camera.camera_to_world))
    except (KeyError, SceneError):  # not ours, or mirrored: it is left out like any other camera
        return None
