"""A scene's camera, as USD and MuJoCo hold one. gltf/cameras.py has glTF's."""

from dataclasses import replace
from itertools import product
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ..geometry.arrays import Floats
from ..geometry.camera import Camera
from ..geometry.sight import NEAR
from .contents import Contents
from .naming import numbered
from .simulation import numbers

CAMERA = "picture_camera"
FILM = 36.0  # millimetres across the picture
# In scene sizes. MuJoCo draws nothing past 50.
LONG_LENS = 25


def clipping(camera: Camera, bounds: Floats) -> tuple[float, float]:
    """Near and far planes that hold the scene with room to spare."""
    depths = camera.to_view(np.array(list(product(*bounds.T))))[:, 2]
    return NEAR * camera.distance, 4 * max(float(depths.max()), camera.distance)


def add_usd_camera(parent: Any, scene: Contents, to_stage: Floats | None = None) -> None:
    """Under the prim `parent`, once its other children are there. `to_stage` [4, 4] turns the scene's axes."""
    from pxr import Gf, UsdGeom

    if (camera := scene.camera) is None:
        return
    name = next(name for name in numbered(CAMERA) if not parent.GetChild(name))
    prim = UsdGeom.Camera.Define(parent.GetStage(), parent.GetPath().AppendChild(name))
    matrix = camera.camera_to_world if to_stage is None else to_stage @ camera.camera_to_world
    prim.AddTransformOp().Set(Gf.Matrix4d(matrix.T.tolist()))
    # An orthographic aperture is in tenths of a scene unit.
    across = 10 * camera.view_width if camera.orthographic else FILM
    prim.CreateProjectionAttr(UsdGeom.Tokens.orthographic if camera.orthographic else UsdGeom.Tokens.perspective)
    prim.CreateHorizontalApertureAttr(across)
    prim.CreateVerticalApertureAttr(across * camera.height / camera.width)
    prim.CreateFocalLengthAttr(FILM * camera.distance / camera.view_width)
    prim.CreateClippingRangeAttr(Gf.Vec2f(*clipping(camera, scene.bounds)))


def add_mjcf_camera(worldbody: Element, scene: Contents, to_z_up: Floats) -> None:
    """An orthographic camera becomes a very long lens, since MuJoCo's releases spell `orthographic` differently."""
    if (camera := scene.camera) is None:
        return
    if camera.orthographic:
        camera = replace(camera, orthographic=False, distance=LONG_LENS * scene.size)
    matrix = to_z_up @ camera.camera_to_world
    values: dict[str, Any] = {
        "pos": matrix[:3, 3],
        "xyaxes": matrix[:3, :2].T.ravel(),
        "fovy": [camera.field_of_view],
        "resolution": [camera.width, camera.height],
    }
    SubElement(worldbody, "camera", {name: numbers(own) for name, own in values.items()}, name=CAMERA)
