"""Binary glTF: a named node for each part, with the scene's record in the extras."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from ...geometry.arrays import Floats, Ints, at_corners, compacted, split_at_seams, unit
from ...geometry.materials import Material
from ...geometry.part import Part
from ...geometry.shape import Shape
from ...threads import each
from ..contents import Contents
from ..manifest import EXTRAS, GENERATOR, scene_record
from ..stored import Stored
from .cameras import add_camera
from .document import Builder, Json
from .materials import MaterialWriter
from .nodes import as_node
from .placement import Placed, parents_by_support, placements


def to_glb(scene: Contents, metadata: Mapping[str, str] | None = None, parenting: bool = False) -> bytes:
    """With `parenting`, a part's node is a child of the one that it rests on."""
    builder = Builder({"generator": GENERATOR, **({"extras": dict(metadata)} if metadata else {})})
    unstored = [part for part in scene.parts if part not in scene.stored]
    fresh = dict(zip(unstored, placements(unstored), strict=True))
    placed = [fresh.get(part) or Placed(part.shape, part.pose) for part in scene.parts]
    stored = {part.shape: own for part, own in scene.stored.items() if own.primitives}
    meshes = _Meshes(builder, (shape for shape, _ in placed), stored)
    parents = parents_by_support(scene, placed) if parenting else {}
    for index, (part, (shape, matrix)) in enumerate(zip(scene.parts, placed, strict=True)):
        local = np.linalg.solve(placed[parents[index]].matrix, matrix) if index in parents else matrix
        extras: Json = {"source_volume": part.source_volume}
        if labels := part.labels.stated():
            extras["labels"] = labels
        pose = scene.stored[part].pose if part in scene.stored and index not in parents else None
        node = {"name": part.name, "mesh": meshes.mesh(part, shape), **(pose or as_node(local) or {})}
        builder.add("nodes", node | {"extras": {EXTRAS: extras}})
    for child, parent in parents.items():
        builder.tree["nodes"][parent].setdefault("children", []).append(child)
    roots = [index for index in range(len(placed)) if index not in parents]
    root = {"nodes": [*roots, *add_camera(builder, scene)], "extras": {EXTRAS: scene_record(scene)}}
    builder.tree["scene"] = builder.add("scenes", root)
    return builder.glb()


class _Meshes:
    def __init__(self, builder: Builder, shapes: Iterable[Shape], stored: Mapping[Shape, Stored]) -> None:
        self.builder, self.materials = builder, MaterialWriter(builder)
        distinct = [shape for shape in dict.fromkeys(shapes) if shape not in stored]
        self._unwritten = dict(zip(distinct, each(_primitives_of, distinct, lambda s: len(s.faces)), strict=True))
        for shape, own in stored.items():
            materials = (shape.paint and shape.paint.materials) or [None]
            self._unwritten[shape] = [_Primitive(m, *each) for m, each in zip(materials, own.primitives, strict=True)]
        self._primitives = cache(self._write_primitives)
        self._written: dict[object, int] = {}
        self._material_indices: dict[Material, int] = {}

    def mesh(self, part: Part, shape: Shape) -> int:
        extras: Json = {"colour": part.colour}
        if shape.has_authored_normals:
            extras["authored_normals"] = True
        if (key := (shape, repr(extras))) not in self._written:
            primitives = [
                {**primitive, "material": self._material(material or Material.plain(part.colour), part.name)}
                for material, primitive in self._primitives(shape)
            ]
            entry = {"name": part.name, "primitives": primitives, "extras": {EXTRAS: extras}}
            self._written[key] = self.builder.add("meshes", entry)
        return self._written[key]

    def _material(self, material: Material, name: str) -> int:
        if material not in self._material_indices:
            self._material_indices[material] = self.materials.material(material, name)
        return self._material_indices[material]

    def _write_primitives(self, shape: Shape) -> list[tuple[Material | None, Json]]:
        return [(primitive.material, self._write(primitive)) for primitive in self._unwritten.pop(shape)]

    def _write(self, primitive: "_Primitive") -> Json:
        attributes = {
            name: self.builder.accessor(values, bounded=name == "POSITION")
            for name, values in primitive.attributes.items()
        }
        return {"attributes": attributes, "indices": self.builder.accessor(primitive.faces.ravel())}


class _Primitive(NamedTuple):
    material: Material | None
    attributes: dict[str, Floats]  # [N, width]
    faces: Ints


def _primitives_of(shape: Shape) -> list[_Primitive]:
    if shape.paint is None or not shape.paint.materials:
        return [_primitive(shape, None, slice(None))]
    return [_primitive(shape, material, faces) for material, faces in shape.paint.by_material()]


def _primitive(shape: Shape, material: Material | None, chosen: Ints | slice) -> _Primitive:
    shading = None if shape.faceted or shape.has_authored_normals else shape.shading
    faces, channels = (shading or shape).faces[chosen], {}
    if (paint := shape.paint) is not None:
        channels = {f"TEXCOORD_{number}": uv[chosen] for number, uv in enumerate(paint.uvs)}
        if paint.colours is not None:
            channels["COLOR_0"] = paint.colours[chosen].clip(0, 1)
        if paint.normals is not None:
            channels["NORMAL"] = paint.normals[chosen]
        if paint.tangents is not None and (tangents := paint.tangents[chosen])[..., 3].all():
            channels["TANGENT"] = np.concatenate([unit(tangents[..., :3]), np.sign(tangents[..., 3:])], axis=-1)
    if channels:
        corners, split_faces = split_at_seams(faces, *channels.values())
        vertices = faces.ravel().take(corners)
        values = {name: at_corners(channel, corners) for name, channel in channels.items()}
    else:
        (vertices, split_faces), values = compacted(faces, len((shading or shape).vertices)), {}
    if shading:
        values["NORMAL"], vertices = shading.normals.take(vertices, axis=0), shading.vertices.take(vertices)
    return _Primitive(material, {"POSITION": shape.vertices.take(vertices, axis=0), **values}, split_faces)
