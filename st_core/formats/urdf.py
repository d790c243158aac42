"""A URDF for each part, and an SDF world that holds the same models in their places."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from .meshes import ObjText
from .naming import companion_stem
from .simulation import PLANE, Export, Link, Look, numbers, write_xml
from .textures import TextureFiles

MOMENTS = {"ixx": (0, 0), "ixy": (0, 1), "ixz": (0, 2), "iyy": (1, 1), "iyz": (1, 2), "izz": (2, 2)}


class _Meshes(NamedTuple):
    """Files, relative to the URDFs' folder."""

    visual: str
    rgba: str
    hulls: list[str]


def urdf_files(export: Export, world: Path) -> list[str]:
    """Each part's URDF, relative to the world's folder."""
    return [f"{_folder(world).name}/{identifier}.urdf" for identifier in export.identifiers]


def _folder(world: Path) -> Path:
    return world.with_name(f"{companion_stem(world.stem, is_ascii=True)}_urdf")


def write_sdf(export: Export, path: Path) -> None:
    """The models are spelt out, not included, since PyBullet follows no include."""
    links, folder = export.links(), _folder(path)
    (folder / "meshes").mkdir(parents=True)
    textures, root = TextureFiles(folder / "meshes"), Element("sdf", version="1.7")
    world = SubElement(root, "world", name="scene")
    _add(world, "gravity", "0 0 -9.81")
    sun = SubElement(world, "light", name="the.sun", type="directional")
    _add(sun, "direction", "-0.3 0.4 -1")
    if (height := export.world.plane) is not None:
        _add_plane(world, height, export.world.friction, 20 * export.scene.size)
    for link, file in zip(links, urdf_files(export, path), strict=True):
        meshes = _write_meshes(link, textures)
        write_xml(_robot(link, meshes), path.parent / file)
        _add_model(world, link, meshes, folder.name)
    write_xml(root, path)


def _write_meshes(link: Link, textures: TextureFiles) -> _Meshes:
    name, look = link.identifier, Look.of(link.visual, textures)
    texts = {f"{name}.hull{index}.obj": ObjText().of(hull, None) for index, hull in enumerate(link.hulls)}
    meshes = _Meshes(f"meshes/{name}.obj", numbers(look.rgba), [f"meshes/{file}" for file in texts])
    texts[f"{name}.obj"] = f"mtllib {name}.mtl\nusemtl {name}\n{look.obj}"
    texture = f"map_Kd {look.texture}\n" if look.texture else ""
    texts[f"{name}.mtl"] = f"newmtl {name}\nKd {numbers(look.rgba[:3])}\n{texture}"
    for file, text in texts.items():
        (textures.folder / file).write_text(text, encoding="ascii", newline="\n")
    return meshes


def _robot(link: Link, meshes: _Meshes) -> Element:
    name, friction = link.identifier, numbers([link.body.friction])
    robot = Element("robot", name=name)
    if link.body.is_static:  # URDF's only way to say so
        SubElement(robot, "link", name="world")
        joint = SubElement(robot, "joint", name=f"{name}.fixed", type="fixed")
        SubElement(joint, "parent", link="world")
        SubElement(joint, "child", link=name)
    own = SubElement(robot, "link", name=name)
    inertial = SubElement(own, "inertial")
    SubElement(inertial, "origin", xyz=numbers(link.centre), rpy="0 0 0")
    SubElement(inertial, "mass", value=numbers([link.body.mass]))
    SubElement(inertial, "inertia", _moments(link))
    visual = SubElement(own, "visual", name=f"{name}.visual")
    SubElement(SubElement(visual, "geometry"), "mesh", filename=meshes.visual)
    SubElement(SubElement(visual, "material", name=name), "color", rgba=meshes.rgba)
    for index, file in enumerate(meshes.hulls):
        SubElement(
            SubElement(SubElement(own, "collision", name=f"{name}.hull{index}"), "geometry"), "mesh", filename=file
        )
    # URDF has no friction of its own, so it is given as PyBullet reads it and as Gazebo does.
    SubElement(SubElement(own, "contact"), "lateral_friction", value=friction)
    gazebo = SubElement(robot, "gazebo", reference=name)
    for key in ("mu1", "mu2"):
        _add(gazebo, key, friction)
    return robot


def _add_model(world: Element, link: Link, meshes: _Meshes, folder: str) -> None:
    own = _add_link(world, link.identifier, numbers(link.position), link.body.is_static)
    inertial = SubElement(own, "inertial")
    _add(inertial, "pose", f"{numbers(link.centre)} 0 0 0")
    _add(inertial, "mass", numbers([link.body.mass]))
    inertia = SubElement(inertial, "inertia")
    for key, moment in _moments(link).items():
        _add(inertia, key, moment)
    visual = SubElement(own, "visual", name="visual")
    _add(visual, "geometry/mesh/uri", f"{folder}/{meshes.visual}")
    for index, file in enumerate(meshes.hulls):
        _add(_add_collision(own, f"hull{index}", link.body.friction), "geometry/mesh/uri", f"{folder}/{file}")


def _add_plane(world: Element, height: float, friction: float, side: float) -> None:
    link = _add_link(world, PLANE, numbers([0, 0, height]), is_static=True)
    for element in (_add_collision(link, "plane", friction), SubElement(link, "visual", name="visual")):
        plane = _add(element, "geometry/plane")
        _add(plane, "normal", "0 0 1")
        _add(plane, "size", numbers([side, side]))


def _add_link(world: Element, name: str, position: str, is_static: bool) -> Element:
    model = SubElement(world, "model", name=name)
    _add(model, "static", str(int(is_static)))
    _add(model, "pose", f"{position} 0 0 0")
    return SubElement(model, "link", name=name)


def _add_collision(link: Element, name: str, friction: float) -> Element:
    collision = SubElement(link, "collision", name=name)
    ode = _add(collision, "surface/friction/ode")
    for key in ("mu", "mu2"):
        _add(ode, key, numbers([friction]))
    return collision


def _moments(link: Link) -> dict[str, str]:
    return {key: numbers([link.inertia[place]]) for key, place in MOMENTS.items()}


def _add(parent: Element, path: str, text: str | None = None) -> Element:
    """New elements, each inside the one before."""
    for tag in path.split("/"):
        parent = SubElement(parent, tag)
    parent.text = text
    return parent
