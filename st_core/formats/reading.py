"""Any 3D file that we can read, as parts. docs/importing.md says what is kept."""

from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import SceneError
from ..geometry.arrays import unit
from ..geometry.colours import WHITE, Colour, part_colour, to_linear
from ..geometry.materials import Material
from ..geometry.meshes import settled, welded
from ..geometry.part import Part
from ..geometry.shape import Shape
from .contents import Contents
from .gltf.reader import read_gltf
from .naming import part_names
from .source import ModelFile

if TYPE_CHECKING:
    import trimesh

THROUGH_TRIMESH = ("obj", "ply", "stl")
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
        if file.kind in THROUGH_TRIMESH:
            return Contents(tuple(_simple_parts(file, unstated)))
        return read_gltf(file, unstated or WHITE)
    except (SceneError, MemoryError):
        raise
    except Exception as error:  # each kind of damage surfaces as another exception
        kind = file.kind.upper() if file.kind in (*THROUGH_TRIMESH, "gltf") else "GLB"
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
    import trimesh

    from ..geometry.trimeshes import from_trimesh

    class Companions(dict[str, bytes]):
        """trimesh goes without a material or a texture that this refuses, as viewers do."""

        def __missing__(self, reference: str) -> bytes:
            return file.companion(reference.strip())

    options: dict[str, Any] = {"split_objects": True, "group_material": False} if file.kind == "obj" else {}
    loaded = trimesh.load_scene(BytesIO(file.data), file.kind, Companions(), process=False, **options)
    meshes = {name: mesh for name, mesh in loaded.geometry.items() if len(getattr(mesh, "faces", ()))}
    if not meshes:
        raise SceneError(f"{file.name} holds no triangle meshes: it is a point cloud, empty or damaged.")
    file.check_size(len(meshes), sum(len(mesh.faces) for mesh in meshes.values()))
    materials: dict[int, Material] = {}
    names = part_names(name if file.kind == "obj" and name != "geometry" else None for name in meshes)
    for index, (name, mesh) in enumerate(zip(names, meshes.values(), strict=True)):
        shape, colour = settled(welded(_as_stated(from_trimesh(mesh, name, materials), mesh, file.kind)))
        if len(shape.faces):
            yield Part.of(name, shape, colour=colour or unstated or part_colour(index))


def _as_stated(shape: Shape, mesh: "trimesh.Trimesh", kind: str) -> Shape:
    """These formats' vertex colours are sRGB, and their faces are flat unless they give normals."""
    paint: Any = shape.paint
    # Asked for its normals, trimesh would make some up.
    normals = None if kind == "stl" else mesh._cache["vertex_normals"]
    paint = replace(
        paint,
        colours=None if paint.colours is None else to_linear(paint.colours),
        normals=None if normals is None else unit(np.nan_to_num(normals))[shape.faces],
    )
    return replace(shape, paint=paint, faceted=normals is None)
