"""A glTF file's default scene as parts: one for each time that a mesh is placed."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ...errors import SceneError
from ...geometry.arrays import Floats
from ...geometry.camera import Camera
from ...geometry.colours import Colour, part_colour
from ...geometry.labels import Labels
from ...geometry.meshes import settled, welded
from ...geometry.paint import UNSTATED
from ...geometry.part import IDENTITY, Dropped, Part
from ...geometry.shape import Shape
from ...geometry.turns import UNTURNED, found_axes, rotation_in
from ..contents import Contents
from ..manifest import EXTRAS, PRODUCT, with_record
from ..naming import part_names
from ..source import ModelFile
from .cameras import read_camera
from .document import Document, Json
from .materials import MATERIAL_EXTENSIONS, TRANSFORM, WEBP, MaterialReader
from .nodes import INSTANCING, VISIBILITY, Nodes
from .primitives import DRACO, face_count, is_surface, read_primitive

Shown = tuple[Json, Floats, bool]
LIGHTS = "KHR_lights_punctual"
READABLE = {
    *(DRACO, INSTANCING, LIGHTS, TRANSFORM, VISIBILITY, WEBP),
    *("KHR_mesh_quantization", "KHR_materials_variants", "KHR_xmp_json_ld"),
}


def read_gltf(file: ModelFile, unstated: Colour) -> Contents:
    document = Document(file)
    required = document.tree.get("extensionsRequired", ())
    if unknown := [name for name in required if name not in READABLE and not MATERIAL_EXTENSIONS.fullmatch(name)]:
        raise SceneError(f"{file.name} requires {', '.join(unknown)}, which cannot be read. Export it without that.")
    nodes = Nodes(document)
    meshes = _Meshes(document, nodes)
    shown = nodes.shown(by_index=meshes.is_ours)
    placed = [(node, matrix, is_hidden) for node, matrix, is_hidden in shown if "mesh" in node]
    counts = [nodes.instance_count(node) for node, *_ in placed]
    file.check_size(
        sum(counts), sum(n * meshes.face_count(node["mesh"]) for n, (node, *_) in zip(counts, placed, strict=True))
    )

    wanted = (node.get("name") or document.item("meshes", node["mesh"]).get("name") for node, *_ in placed)
    names = iter(part_names(name for name, count in zip(wanted, counts, strict=True) for _ in range(count)))
    parts: list[Part] = []
    camera, others = _our_camera(shown)
    dropped = _not_meshes(document, others)
    for node, matrix, is_hidden in placed:
        mesh = document.item("meshes", node["mesh"])
        weights = tuple(node.get("weights") or mesh.get("weights") or ())
        shape, flat = meshes.shape(node["mesh"], weights, node.get("skin"))
        extras = (_ours(mesh) or {}) | (_ours(node) or {})
        labels = Labels(**extras.get("labels", {}))
        for pose in (IDENTITY if "skin" in node else matrix) @ nodes.instances(node):
            name = next(names)
            if not np.isfinite(pose).all():
                raise ValueError(f"{name!r} has a NaN or infinite transform")
            if not all(map(is_surface, mesh["primitives"])):
                dropped.append(_left_out(name, "points or lines, which are not surfaces", pose))
            if shape is not None and (is_hidden or not len(shape.faces) or np.linalg.matrix_rank(pose[:3, :3]) < 2):
                dropped.append(_left_out(name, "hidden, or of no size", pose))
            elif shape is not None:
                is_painted = shape.paint is not None and shape.paint.materials
                colour: Any = flat or tuple(extras.get("colour", part_colour(len(parts)) if is_painted else unstated))
                parts.append(Part.of(name, shape, pose, extras.get("source_volume"), colour, labels))
    if not parts:
        raise SceneError(f"{file.name} holds no triangle meshes that can be seen.")
    contents = with_record(_with_turns(parts, meshes.is_ours), _ours(nodes.scene), file.name, file.folder)
    return replace(contents, dropped=(*contents.dropped, *dropped), camera=camera)


def _with_turns(parts: list[Part], is_ours: bool) -> tuple[Part, ...]:
    """A node's rotation is its part's turn. Other tools state none for a mesh whose turn is worked into it."""
    turns = np.array([rotation_in(part.pose[:3, :3]) for part in parts])
    # They also stand a whole model up that was made with z up, which is no turn of its parts.
    if is_z_up := not is_ours and (up := turns[0, 1, 2].round()) and np.allclose(turns[:, 1, 2], up, atol=1e-6):
        turns = turns @ [[1, 0, 0], [0, 0, -up], [0, up, 0]]

    def turned(part: Part, turn: Floats) -> Part:
        if not np.allclose(turn, UNTURNED, atol=1e-6):
            return part.changed(turn=turn)
        return part.changed(turn=UNTURNED if is_ours else found_axes(part.posed) if is_z_up else None)

    return tuple(map(turned, parts, turns))


def _ours(entry: Json) -> Json | None:
    extras = entry.get("extras")
    return extras.get(EXTRAS) if isinstance(extras, dict) else None


def _our_camera(shown: list[Shown]) -> tuple[Camera | None, list[Shown]]:
    """With the other nodes. Another tool's camera belongs to no picture that we know of."""
    for index, (node, matrix, _) in enumerate(shown):
        if "camera" in node and (camera := read_camera(_ours(node) or {}, matrix)):
            return camera, shown[:index] + shown[index + 1 :]
    return None, shown


def _left_out(name: str | None, reason: str, matrix: Floats) -> Dropped:
    return Dropped(name, reason, position=tuple(matrix[:3, 3].tolist()))


def _not_meshes(document: Document, shown: list[Shown]) -> list[Dropped]:
    dropped = [_left_out(None, "an animation", IDENTITY) for _ in document.tree.get("animations", ())]
    for node, matrix, _ in shown:
        if "camera" in node or LIGHTS in node.get("extensions", {}):
            dropped.append(_left_out(node.get("name"), "a camera" if "camera" in node else "a light", matrix))
    return dropped


class _Meshes:
    """Reads each mesh once."""

    def __init__(self, document: Document, nodes: Nodes) -> None:
        self.document, self.nodes, self.materials = document, nodes, MaterialReader(document)
        self.is_ours = str(document.tree["asset"].get("generator")).startswith(PRODUCT)
        self.shape, self.face_count = cache(self._read), cache(self._count)
        self._alike: dict[str, Shape] = {}

    def _surfaces(self, index: int) -> list[Json]:
        return list(filter(is_surface, self.document.item("meshes", index)["primitives"]))

    def _count(self, index: int) -> int:
        return sum(face_count(self.document, primitive) for primitive in self._surfaces(index))

    def _read(self, index: int, weights: tuple[float, ...], skin: int | None) -> tuple[Shape | None, Colour | None]:
        """Its shape, unless it has no surfaces; and its colour, if that is flat."""
        if not (primitives := self._surfaces(index)):
            return None, None
        extras = _ours(self.document.item("meshes", index)) or {}
        # Normals that we worked out ourselves are worked out again, after any edit.
        keep_normals = not self.is_ours or extras.get("authored_normals", False)
        joints = None if skin is None else self.nodes.joints(skin)
        has_materials = any("material" in primitive for primitive in primitives)
        pieces = []
        for primitive in primitives:
            material = self.materials.material(primitive.get("material")) if has_materials else UNSTATED
            if self.is_ours and replace(material, name=None).is_plain and len(primitives) == 1:
                material = replace(material, name=None)  # it was only named after its part
            piece = read_primitive(self.document, primitive, material, weights, joints, keep_normals)
            # Primitives often share one long list of vertices.
            pieces.append(piece if len(primitives) == 1 else piece.of_faces(np.arange(len(piece.faces))))
        shape, colour = settled(welded(Shape.joined(pieces)))
        if shape.paint is None or not shape.paint.materials:  # meshes that differ only in colour share their shape
            shape = self._alike.setdefault(repr(([p | {"material": None} for p in primitives], weights, skin)), shape)
        return shape, colour
