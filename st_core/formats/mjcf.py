"""A MuJoCo model: a static ground and free props, each seen as its mesh and colliding as convex pieces."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ..geometry.colours import to_srgb
from ..geometry.flattening import corner_texture, single_texture
from ..geometry.materials import BASE
from ..geometry.part import Part
from ..physics.convex import GROUND_CONCAVITY, PROP_CONCAVITY, convex_pieces
from .contents import Contents
from .meshes import ObjText
from .naming import ascii_identifiers, companion_stem, distinct
from .textures import TextureFiles

TO_Z_UP = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
THINNEST = 5e-4  # metres
DENSITY = 500  # kg per cubic metre: wood
# Rolling friction, as a share of a prop's size. Generated surfaces are never level, and a ball would roll off.
ROLLING = 0.03


def write_mjcf(scene: Contents, path: Path) -> None:
    mesh_folder = path.with_name(f"{companion_stem(path.stem, ascii_identifiers([path.stem])[0])}_meshes")
    mesh_folder.mkdir()
    model = Element("mujoco", model="scene")
    SubElement(
        model, "compiler", meshdir=mesh_folder.name, texturedir=mesh_folder.name, boundmass="1e-6", boundinertia="1e-12"
    )
    SubElement(SubElement(model, "option", cone="elliptic", noslip_iterations="2"), "flag", multiccd="enable")
    assets, world = SubElement(model, "asset"), SubElement(model, "worldbody")
    SubElement(world, "light", directional="true", dir="-0.3 0.4 -1", pos=_numbers([0, 0, 2 * scene.size]))

    textures = TextureFiles(mesh_folder)
    ground, names = scene.ground, [part.name for part in scene.parts]
    # MuJoCo keeps the name "world" for itself.
    body_names = [distinct([*names, "world"])[-1] if name == "world" else name for name in names]
    for part, name, identifier in zip(scene.parts, body_names, ascii_identifiers(names), strict=True):
        body = SubElement(world, "body", name=name, pos=_numbers(TO_Z_UP[:3, :3] @ part.pivot))
        local = part.moved(-part.pivot).transformed(TO_Z_UP)
        looks = _add_looks(assets, local, identifier, textures)
        SubElement(body, "geom", looks, type="mesh", mesh=identifier, contype="0", conaffinity="0", mass="0", group="2")
        if part is not ground:
            SubElement(body, "freejoint")
        _add_colliders(assets, body, local, identifier, is_ground=part is ground)
    ElementTree.indent(model)
    path.write_bytes(ElementTree.tostring(model, encoding="utf-8"))


def _add_looks(assets: Element, part: Part, identifier: str, textures: TextureFiles) -> dict[str, str]:
    """Writes the part's mesh, and returns its geom's attributes. MuJoCo knows one colour or one texture for a mesh."""
    paint, uv = part.look, None
    materials = [material for material, _ in paint.by_material()]
    is_textured = any(BASE in material.textures for material in materials)
    if is_textured or len(materials) > 1 or paint.colours is not None:
        bitmap, uv = single_texture(paint) if is_textured or paint.colours is None else corner_texture(paint)
        file = textures.name(bitmap.as_kind("png"))
        if assets.find(f"texture[@name='{file}']") is None:
            SubElement(assets, "texture", name=file, type="2d", file=file)
        # Vertex colours cannot be multiplied with a texture, so their mean stands in.
        tint = paint.colours.mean(axis=(0, 1))[:3] if is_textured and paint.colours is not None else np.ones(3)
        SubElement(assets, "material", name=identifier, texture=file, rgba=_numbers([*to_srgb(tint), 1]))
        looks = {"material": identifier}
    else:
        *colour, alpha = to_srgb(materials[0].colour)
        looks = {"rgba": _numbers([*colour, alpha if materials[0].alpha_mode == "BLEND" else 1])}
    (textures.folder / f"{identifier}.obj").write_text(ObjText().of(part.posed, uv), encoding="ascii")
    SubElement(assets, "mesh", name=identifier, file=f"{identifier}.obj", inertia="shell")
    return looks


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
