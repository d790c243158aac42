"""Between trimesh and the mesh types that other nodes exchange."""

from typing import Any

import numpy as np
import torch
import trimesh
from comfy_api.latest import Types
from PIL import Image
from torch import Tensor
from trimesh.visual import ColorVisuals, TextureVisuals
from trimesh.visual.material import PBRMaterial

from ..st_core.errors import SceneError
from ..st_core.formats.glb import mesh_from_glb

# Core MESH's attribute, and trimesh's name for that map.
MAPS = {
    "texture": "baseColorTexture",
    "metallic_roughness": "metallicRoughnessTexture",
    "normal_map": "normalTexture",
    "emissive": "emissiveTexture",
}


def _flipped(uv: Any) -> Any:
    """Core MESH counts V from the top, as glTF does, and trimesh from the bottom."""
    return np.asarray(uv) * [1, -1] + [0, 1]


def to_core_mesh(mesh: trimesh.Trimesh) -> Any:
    visual: Any = mesh.visual
    paint = {}
    if getattr(visual, "uv", None) is not None:
        material = visual.material if isinstance(visual.material, PBRMaterial) else visual.material.to_pbr()
        images = {attribute: getattr(material, name) for attribute, name in MAPS.items()}
        paint = {name: np.asarray(image.convert("RGB")) / 255 for name, image in images.items() if image is not None}
        paint["uvs"] = _flipped(visual.uv)
    elif visual.kind in ("vertex", "face"):
        paint["vertex_colors"] = visual.vertex_colors[:, :3] / 255
    floats = {name: torch.tensor(values, dtype=torch.float32)[None] for name, values in paint.items()}
    return Types.MESH(torch.tensor(mesh.vertices, dtype=torch.float32)[None], torch.tensor(mesh.faces)[None], **floats)


def to_trimeshes(mesh: Any) -> list[trimesh.Trimesh]:
    """From a TRIMESH, a 3D file, or each item of a core MESH."""
    if isinstance(mesh, trimesh.Trimesh):
        return [mesh]
    if hasattr(mesh, "get_bytes"):
        return [mesh_from_glb(mesh.get_bytes(), "The 3D file")]
    if isinstance(getattr(mesh, "vertices", None), Tensor):
        return [_core_item(mesh, index) for index in range(len(mesh.vertices))]
    raise SceneError(f"mesh is a {type(mesh).__name__}; expected one MESH, TRIMESH or GLB file.")


def _core_item(mesh: Any, index: int) -> trimesh.Trimesh:
    def item(attribute: str, counts: str = "") -> Any:
        """Items of unequal size are padded, and their true lengths are given apart."""
        values, lengths = getattr(mesh, attribute, None), getattr(mesh, counts, None)
        if values is None:
            return None
        return values[index][: None if lengths is None else int(lengths[index])].detach().cpu().double().numpy()

    def as_bytes(values: Any) -> Any:
        return np.rint(255 * values.clip(0, 1)).astype(np.uint8)

    uv, colours = item("uvs", "vertex_counts"), item("vertex_colors", "vertex_counts")
    images: dict[str, Any] = {
        name: Image.fromarray(as_bytes(image)) for key, name in MAPS.items() if (image := item(key)) is not None
    }
    visual: Any = None if colours is None else ColorVisuals(vertex_colors=as_bytes(colours))
    if uv is not None and (images or colours is None):
        glow = [1, 1, 1] if "emissiveTexture" in images else None
        visual = TextureVisuals(_flipped(uv), PBRMaterial(**images, emissiveFactor=glow))
    faces = item("faces", "face_counts").astype(int)
    return trimesh.Trimesh(item("vertices", "vertex_counts"), faces, visual=visual, process=False)
