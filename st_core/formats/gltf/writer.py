"""Binary glTF: a named node for each part, with the scene's record in the extras."""

from collections import Counter
from collections.abc import Mapping
from functools import cache

import numpy as np

from ...geometry.arrays import Ints, at_corners, bottom_centre, split_at_seams, unit
from ...geometry.materials import Material
from ...geometry.part import Part, translation
from ...geometry.shape import Shape
from ..contents import Contents
from ..manifest import EXTRAS, GENERATOR, scene_record
from .cameras import add_camera
from .document import Builder, Json
from .materials import MaterialWriter
from .nodes import as_node


def to_glb(scene: Contents, metadata: Mapping[str, str] | None = None) -> bytes:
    """A shape that several parts share is written once, and their nodes turn and scale it."""
    builder = Builder({"generator": GENERATOR, **({"extras": dict(metadata)} if metadata else {})})
    meshes, users = _Meshes(builder), Counter(part.shape for part in scene.parts)
    for part in scene.parts:
        shape = part.shape
        node = as_node(part.pose @ translation(bottom_centre(shape.bounds))) if users[shape] > 1 else None
        if node is None:
            shape, node = part.posed, {"translation": part.pivot.tolist()}
        builder.add("nodes", {"name": part.name, "mesh": meshes.mesh(part, shape), **node})
    root = {"nodes": [*range(len(scene.parts)), *add_camera(builder, scene)], "extras": {EXTRAS: scene_record(scene)}}
    builder.tree["scene"] = builder.add("scenes", root)
    return builder.glb()


class _Meshes:
    def __init__(self, builder: Builder) -> None:
        self.builder, self.materials = builder, MaterialWriter(builder)
        self._primitives = cache(self._write_primitives)
        self._written: dict[object, int] = {}
        self._material_indices: dict[Material, int] = {}

    def mesh(self, part: Part, shape: Shape) -> int:
        extras: Json = {"source_volume": part.source_volume, "colour": part.colour}
        if shape.paint is not None and shape.paint.normals is not None:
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
        if shape.paint is None or not shape.paint.materials:
            return [(None, self._primitive(shape, slice(None)))]
        return [(material, self._primitive(shape, faces)) for material, faces in shape.paint.by_material()]

    def _primitive(self, shape: Shape, chosen: Ints | slice) -> Json:
        faces, channels = shape.faces[chosen], {}
        if (paint := shape.paint) is not None:
            channels = {f"TEXCOORD_{number}": uv[chosen] for number, uv in enumerate(paint.uvs)}
            if paint.colours is not None:
                channels["COLOR_0"] = paint.colours[chosen].clip(0, 1)
            if paint.normals is not None:
                channels["NORMAL"] = paint.normals[chosen]
            if paint.tangents is not None and (tangents := paint.tangents[chosen])[..., 3].all():
                channels["TANGENT"] = np.concatenate([unit(tangents[..., :3]), np.sign(tangents[..., 3:])], axis=-1)
        corners, split_faces = split_at_seams(faces, *channels.values())
        vertices = faces.ravel().take(corners)
        values = {name: at_corners(channel, corners) for name, channel in channels.items()}
        if "NORMAL" not in values and not shape.faceted:
            values["NORMAL"] = shape.vertex_normals.take(vertices, axis=0)
        positions = shape.vertices.take(vertices, axis=0) - bottom_centre(shape.bounds)
        attributes = {"POSITION": self.builder.accessor(positions, bounded=True)}
        attributes |= {name: self.builder.accessor(each) for name, each in values.items()}
        return {"attributes": attributes, "indices": self.builder.accessor(split_faces.ravel())}
