"""Any 3D file that we can read, as parts. docs/importing.md says what is kept."""

from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import TYPE_CHECKING

from ..errors import SceneError
from ..geometry.colours import WHITE, Colour, part_colour, to_linear
from ..geometry.meshes import settled, welded
from ..geometry.paint import UNSTATED, Paint
from ..geometry.part import Part
from ..geometry.shape import Shape
from .contents import Contents
from .gltf.reader import read_gltf
from .gltf.verbatim import stored_parts
from .naming import part_names
from .obj_reader import read_obj
from .source import ModelFile

if TYPE_CHECKING:
    import trimesh

SIMPLE = ("obj", "ply", "stl")
UNREADABLE = {
    "fbx": "an FBX file",
    **dict.fromkeys(("usd", "usda", "usdc", "usdz"), "a USD file"),
    **dict.fromkeys(("splat", "spz", "ksplat"), "a cloud of Gaussian splats, with no surfaces"),
}


def read_model(file: ModelFile, unstated: Colour | None = None) -> Contents:
    """`unstated` is the colour of meshes of whose looks the file says nothing. By default they look as in a viewer."""
    if file.kind in UNREADABLE:
        raise SceneError(f"{file.name} is {UNREADABLE[file.kind]}. Give a mesh as GLB, glTF, OBJ, PLY or STL.")
    try:
        if file.kind in SIMPLE:
            return Contents(tuple(_simple_parts(file, unstated)))
        contents = read_gltf(file, unstated or WHITE)
        # Redoing promises that the other parts stay to the byte.
        return replace(contents, stored=stored_parts(file, contents.parts)) if contents.latent else contents
    except (SceneError, MemoryError):
        raise
    except Exception as error:  # each kind of damage surfaces as another exception
        kind = file.kind.upper() if file.kind in (*SIMPLE, "gltf") else "GLB"
        raise SceneError(f"{file.name} is not a {kind} file, or is damaged ({error}).") from error


def read_part(source: "trimesh.Trimesh | ModelFile", name: str, unstated: Colour) -> Part:
    """A mesh, or everything in a file, as one part."""
    if isinstance(source, ModelFile):
        return Part.joined(read_model(source, unstated).parts).changed(name=name)
    from ..geometry.trimeshes import from_trimesh  # trimesh is slow to import

    shape, colour = settled(welded(from_trimesh(source, name)))
    if not len(shape.faces):
        raise SceneError(f"The mesh for {name!r} has no extent.")
    return Part.of(name, shape, colour=colour or unstated)


def _simple_parts(file: ModelFile, unstated: Colour | None) -> Iterator[Part]:
    read = read_obj(file) if file.kind == "obj" else _read_ply_or_stl(file)
    file.check_size(len(read), sum(len(shape.faces) for _, shape in read))
    shapes = [(name, *settled(sound)) for name, shape in read if len((sound := welded(shape)).faces)]
    if not shapes:
        raise SceneError(f"{file.name} holds no triangle meshes: it is a point cloud, empty or damaged.")
    for index, name in enumerate(part_names(name for name, *_ in shapes)):
        _, shape, colour = shapes[index]
        yield Part.of(name, shape, colour=colour or unstated or part_colour(index))


def _read_ply_or_stl(file: ModelFile) -> list[tuple[str, Shape]]:
    """Their colours are sRGB, and an STL is flat-shaded."""
    import trimesh

    from ..geometry.trimeshes import from_trimesh

    shapes = []
    for mesh in trimesh.load_scene(BytesIO(file.data), file.kind, process=False, skip_materials=True).geometry.values():
        if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces):
            shape = from_trimesh(mesh, file.name)
            colours = shape.paint.colours if shape.paint else None
            paint = None if colours is None else Paint.of(UNSTATED, len(colours), colours=to_linear(colours))
            shapes.append(("", replace(shape, paint=paint, faceted=file.kind == "stl")))
    return shapes
