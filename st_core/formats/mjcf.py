"""A MuJoCo model: a body for each part, seen as its mesh and colliding as its hulls."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from .cameras import add_mjcf_camera
from .naming import companion_stem, distinct
from .simulation import PLANE, TO_Z_UP, Export, Link, Look, numbers, write_xml
from .textures import TextureFiles


def write_mjcf(export: Export, path: Path) -> None:
    scene, links = export.scene, export.links()
    mesh_folder = path.with_name(f"{companion_stem(path.stem, is_ascii=True)}_meshes")
    mesh_folder.mkdir()
    model = Element("mujoco", model="scene")
    SubElement(
        model, "compiler", meshdir=mesh_folder.name, texturedir=mesh_folder.name, boundmass="1e-6", boundinertia="1e-12"
    )
    SubElement(SubElement(model, "option", cone="elliptic", noslip_iterations="2"), "flag", multiccd="enable")
    assets, world = SubElement(model, "asset"), SubElement(model, "worldbody")
    SubElement(world, "light", directional="true", dir="-0.3 0.4 -1", pos=numbers([0, 0, 2 * scene.size]))
    if (height := export.world.plane) is not None:
        plane = {"pos": numbers([0, 0, height]), "friction": numbers([export.world.friction])}
        SubElement(world, "geom", plane, name=PLANE, type="plane", size="0 0 1")

    textures, names = TextureFiles(mesh_folder), [part.name for part in scene.parts]
    for link, name in zip(links, names, strict=True):
        name = distinct([*names, "world"])[-1] if name == "world" else name
        body = SubElement(world, "body", name=name, pos=numbers(link.position))
        moments, axes = map(numbers, link.principal_inertia)
        SubElement(
            body, "inertial", pos=numbers(link.centre), mass=numbers([link.body.mass]), diaginertia=moments, quat=axes
        )
        if not link.body.is_static:
            SubElement(body, "freejoint", name=link.identifier)
        _add_visual(assets, body, link, textures)
        _add_hulls(assets, body, link)
    add_mjcf_camera(world, scene, TO_Z_UP)
    write_xml(model, path)


def _add_visual(assets: Element, body: Element, link: Link, textures: TextureFiles) -> None:
    name, look = link.identifier, Look.of(link.visual, textures)
    (textures.folder / f"{name}.obj").write_text(look.obj, encoding="ascii")
    SubElement(assets, "mesh", name=name, file=f"{name}.obj", inertia="shell")
    looks = {"rgba": numbers(look.rgba)}
    if look.texture:
        if assets.find(f"texture[@name='{look.texture}']") is None:
            SubElement(assets, "texture", name=look.texture, type="2d", file=look.texture)
        SubElement(assets, "material", looks, name=name, texture=look.texture)
        looks = {"material": name}
    SubElement(
        body, "geom", looks, name=f"{name}.visual", type="mesh", mesh=name, contype="0", conaffinity="0", group="2"
    )


def _add_hulls(assets: Element, body: Element, link: Link) -> None:
    contact = {"friction": numbers([link.body.friction])}
    if rolling := link.body.rolling_friction:
        contact = {"condim": "6", "friction": numbers([link.body.friction, rolling, rolling])}
    if link.body.part.labels.friction is not None:  # or MuJoCo would take the larger of the two parts'
        contact["priority"] = "1"
    for index, hull in enumerate(link.hulls):
        name = f"{link.identifier}.hull{index}"
        SubElement(assets, "mesh", name=name, vertex=numbers(hull.vertices.ravel()), inertia="shell")
        SubElement(body, "geom", contact, name=name, type="mesh", mesh=name, group="3")
