"""A MuJoCo model: a static ground and free props, each seen as its mesh and colliding as convex pieces."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ..geometry.part import Part
from ..physics.convex import GROUND_CONCAVITY, PROP_CONCAVITY, convex_pieces
from ..scene import Scene
from .meshes import obj_geometry
from .naming import ascii_identifiers, distinct

TO_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
THINNEST = 5e-4  # metres
DENSITY = 500  # kg per cubic metre: wood
# Rolling friction, as a share of a prop's size. Generated surfaces are never level, and a ball would roll off.
ROLLING = 0.03


def write_mjcf(scene: Scene, path: Path) -> None:
    mesh_folder = path.with_name(f"{ascii_identifiers([path.stem])[0]}_meshes")
    mesh_folder.mkdir()
    model = Element("mujoco", model="scene")
    SubElement(model, "compiler", meshdir=mesh_folder.name, boundmass="1e-6", boundinertia="1e-12")
    SubElement(SubElement(model, "option", cone="elliptic", noslip_iterations="2"), "flag", multiccd="enable")
    assets, world = SubElement(model, "asset"), SubElement(model, "worldbody")
    SubElement(world, "light", directional="true", dir="-0.3 0.4 -1", pos=_numbers([0, 0, 2 * scene.size]))

    ground, names = scene.ground, [part.name for part in scene.parts]
    # MuJoCo keeps the name "world" for itself.
    body_names = [distinct([*names, "world"])[-1] if name == "world" else name for name in names]
    for part, name, identifier in zip(scene.parts, body_names, ascii_identifiers(names), strict=True):
        body = SubElement(world, "body", name=name, pos=_numbers(TO_Z_UP @ part.pivot))
        local = replace(part, vertices=(part.vertices - part.pivot) @ TO_Z_UP.T)
        (mesh_folder / f"{identifier}.obj").write_text(obj_geometry(local), encoding="ascii")
        SubElement(assets, "mesh", name=identifier, file=f"{identifier}.obj", inertia="shell")
        rgba = _numbers([*(channel / 255 for channel in part.colour), 1])
        SubElement(
            body, "geom", type="mesh", mesh=identifier, rgba=rgba, contype="0", conaffinity="0", mass="0", group="2"
        )
        if part is not ground:
            SubElement(body, "freejoint")
        _add_colliders(assets, body, local, identifier, is_ground=part is ground)
    ElementTree.indent(model)
    path.write_bytes(ElementTree.tostring(model, encoding="utf-8"))


def _add_colliders(assets: Element, body: Element, part: Part, identifier: str, is_ground: bool) -> None:
    rolling = ROLLING * part.size.max()
    contact = {} if is_ground else {"condim": "6", "friction": _numbers([1, rolling, rolling])}
    pieces = convex_pieces(part, GROUND_CONCAVITY if is_ground else PROP_CONCAVITY)
    if not pieces:  # too thin or too small for a hull
        box = {"pos": _numbers(part.bounds.mean(axis=0)), "size": _numbers(np.maximum(part.size / 2, THINNEST))}
        SubElement(body, "geom", contact | box, type="box", density=str(DENSITY), group="3")
    for index, points in enumerate(pieces):
        name = f"{identifier}.hull{index}"
        SubElement(assets, "mesh", name=name, vertex=_numbers(points.ravel()))
        SubElement(body, "geom", contact, type="mesh", mesh=name, density=str(DENSITY), group="3")


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:.8g}" for value in values)
