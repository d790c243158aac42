"""Binary glTF: a named node and a material for each part, with the scene's record in the extras."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, cast

import numpy as np
import trimesh
from trimesh.exchange.gltf import export_glb, load_glb
from trimesh.visual.material import PBRMaterial

from ..errors import SceneError
from ..geometry.meshes import part_from_mesh
from ..geometry.part import Colour, Part, has_image, linear_colour, part_colour
from ..scene import Scene
from .manifest import GENERATOR, scene_from_record, scene_record

EXTRAS = "scenetransporter"
ROUGHNESS = 0.8


def to_glb(scene: Scene, metadata: Mapping[str, str] | None = None) -> bytes:
    exported = trimesh.Scene()
    for index, part in enumerate(scene.parts):
        mesh: Any = part.mesh
        mesh.vertices = part.vertices - part.pivot
        if part.visual is not None and not part.is_painted:  # or parts with bare UVs would share one material
            mesh.visual.material = PBRMaterial(part.name, roughnessFactor=ROUGHNESS)
        mesh.vertex_normals = part.vertex_normals
        # trimesh gives some names a meaning, so the real ones go in afterwards.
        exported.add_geometry(mesh, node_name=str(index), geom_name=str(index))

    def describe(tree: dict[str, Any]) -> None:
        tree["asset"]["generator"] = GENERATOR
        if metadata:
            tree["asset"]["extras"] = dict(metadata)
        tree["nodes"] = [
            {"name": part.name, "mesh": index, "translation": part.pivot.tolist()}
            for index, part in enumerate(scene.parts)
        ]
        tree["scenes"] = [{"nodes": list(range(len(scene.parts))), "extras": {EXTRAS: scene_record(scene)}}]
        for part, mesh in zip(scene.parts, tree["meshes"], strict=True):
            mesh.update(name=part.name, extras={EXTRAS: {"source_volume": part.source_volume, "colour": part.colour}})
            _give_material(tree, mesh["primitives"][0], part)

    return bytes(export_glb(exported, include_normals=True, unitize_normals=False, tree_postprocessor=describe))


def _give_material(tree: dict[str, Any], primitive: dict[str, Any], part: Part) -> None:
    materials = tree.setdefault("materials", [])
    if "material" not in primitive:
        primitive["material"] = len(materials)
        materials.append({"pbrMetallicRoughness": {"roughnessFactor": ROUGHNESS}})
    material = materials[primitive["material"]]
    material.setdefault("name", part.name)
    pbr = material.setdefault("pbrMetallicRoughness", {})
    if not part.is_painted:
        pbr["baseColorFactor"] = [*linear_colour(part.colour), 1]
    if "metallicRoughnessTexture" not in pbr:
        pbr.setdefault("metallicFactor", 0)  # glTF's default is metal


def load_scene(path: str | Path) -> Scene:
    """Any GLB, with a part for each mesh in it. One of ours comes back with its record."""
    try:
        return from_glb(Path(path).read_bytes(), path)
    except OSError as error:
        raise SceneError(f"{path} cannot be read: {error.strerror}.") from error


def from_glb(data: bytes, source: object) -> Scene:
    try:
        loaded = load_glb(BytesIO(data))
        placed = _placed_meshes(loaded)
    except Exception as error:  # each kind of damage surfaces as another exception
        raise SceneError(f"{source} is not a GLB file, or is damaged ({error}).") from error
    if not placed:
        raise SceneError(f"{source} holds no triangle meshes. If it is Draco-compressed, export it without that.")
    parts = tuple(_part(mesh, name, index) for index, (name, mesh) in enumerate(placed))
    return scene_from_record(parts, loaded.get("metadata", {}).get(EXTRAS), source)


def mesh_from_glb(data: bytes, source: object) -> trimesh.Trimesh:
    """Everything in the file as one mesh."""
    meshes = [part.mesh for part in from_glb(data, source).parts]
    return _as_one(meshes)


def _as_one(meshes: list[trimesh.Trimesh]) -> trimesh.Trimesh:
    """Several materials are packed into one texture."""
    return meshes[0] if len(meshes) == 1 else cast(trimesh.Trimesh, trimesh.util.concatenate(meshes))


def _placed_meshes(loaded: dict[str, Any]) -> list[tuple[str, trimesh.Trimesh]]:
    graph = trimesh.scene.transforms.SceneGraph(loaded["base_frame"])
    for edge in loaded["graph"]:
        graph.update(**edge)
    primitives: dict[str, list[trimesh.Trimesh]] = {}
    for edge in reversed(loaded["graph"]):  # trimesh lists nodes last first
        geometry = loaded["geometry"].get(edge.get("geometry"), {})
        if "faces" in geometry:
            mesh = trimesh.Trimesh(**{**geometry, "process": False}).apply_transform(graph[edge["frame_to"]][0])
            primitives.setdefault(_node_name(edge, mesh, loaded["base_frame"]), []).append(mesh)
    return [(name, _as_one(meshes)) for name, meshes in primitives.items()]


def _node_name(edge: dict[str, Any], mesh: trimesh.Trimesh, root: str) -> str:
    """trimesh hangs each material of an object under its node, and renames a node that is called like the root."""
    if mesh.metadata.get("from_gltf_primitive"):
        return str(edge["frame_from"])
    return root if edge["geometry"] == root else str(edge["frame_to"])


def _part(mesh: trimesh.Trimesh, name: str, index: int) -> Part:
    extras = mesh.metadata.get(EXTRAS, {})
    colour = tuple(extras.get("colour", part_colour(index)))
    visual: Any = mesh.visual
    if visual.kind == "texture" and not has_image(visual.material):
        if "color" in visual.vertex_attributes:
            mesh.visual = trimesh.visual.ColorVisuals(mesh, vertex_colors=visual.vertex_attributes["color"])
        else:
            colour = _plain_colour(visual.material, colour)
            mesh.visual = trimesh.visual.ColorVisuals(mesh) if visual.uv is None else visual
    return part_from_mesh(mesh, name).changed(source_volume=extras.get("source_volume"), colour=colour)


def _plain_colour(material: Any, recorded: Colour) -> Colour:
    """trimesh rounds the factor to 8 linear bits, so the recorded colour stands unless another tool has changed it."""
    factor = getattr(material, "baseColorFactor", None)
    if factor is None or np.abs(factor[:3] - 255 * np.array(linear_colour(recorded))).max() <= 1:
        return recorded
    red, green, blue = np.rint(255 * trimesh.visual.color.linear_to_srgb(factor[:3] / 255)).astype(int).tolist()
    return red, green, blue
