"""Between trimesh and the mesh types that other nodes exchange."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh
from comfy_api.latest import Types
from PIL import Image
from torch import Tensor
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial

from ..st_core.errors import SceneError
from ..st_core.formats.source import ModelFile
from ..st_core.geometry.colours import to_bytes
from ..st_core.geometry.flattening import from_bottom

# Core MESH's attribute, and trimesh's name for that map.
MAPS = {
    "texture": "baseColorTexture",
    "metallic_roughness": "metallicRoughnessTexture",
    "normal_map": "normalTexture",
    "emissive": "emissiveTexture",
}
# The same for the keys of its `material`.
FACTORS = {
    "base_color_factor": "baseColorFactor",
    "metallic_factor": "metallicFactor",
    "roughness_factor": "roughnessFactor",
    "emissive_factor": "emissiveFactor",
    "double_sided": "doubleSided",
}


def to_core_mesh(mesh: trimesh.Trimesh) -> Any:
    visual: Any = mesh.visual
    arrays, options = {}, {}
    colours = visual.vertex_colors if visual.kind == "vertex" else getattr(visual, "vertex_attributes", {}).get("color")
    if colours is not None:
        arrays["vertex_colors"] = colours[:, :3] / 255
    if getattr(visual, "uv", None) is not None:
        images = {attribute: getattr(visual.material, name) for attribute, name in MAPS.items()}
        arrays |= {name: np.asarray(image.convert("RGB")) / 255 for name, image in images.items() if image is not None}
        arrays["uvs"] = from_bottom(visual.uv)
    if visual.kind == "texture" and visual.material.baseColorFactor is not None:
        factors = {key: getattr(visual.material, name) for key, name in FACTORS.items()}
        factors["base_color_factor"] = visual.material.baseColorFactor / 255
        options["material"] = {key: np.asarray(value).tolist() for key, value in factors.items() if value is not None}
    floats = {name: torch.tensor(values, dtype=torch.float32)[None] for name, values in arrays.items()}
    core = Types.MESH(torch.tensor(mesh.vertices, dtype=torch.float32)[None], torch.tensor(mesh.faces)[None])
    vars(core).update(floats | options)
    return core


def model_file(file: Any) -> ModelFile:
    """From any of ComfyUI's 3D file sockets."""
    if not hasattr(file, "get_bytes"):
        raise SceneError("There is no 3D file. Choose one in Load 3D.")
    kind = file.format.lstrip(".").lower()
    if file.is_disk_backed:
        path = Path(file.get_source())
        return replace(ModelFile.at(path), kind=kind, name=path.name)
    return ModelFile(file.get_bytes(), kind, "The 3D file")


def replacements(mesh: Any) -> list[trimesh.Trimesh | ModelFile]:
    """From a TRIMESH, a 3D file, or each item of a core MESH."""
    if isinstance(mesh, trimesh.Trimesh):
        return [mesh]
    if isinstance(getattr(mesh, "vertices", None), Tensor):
        return [_core_item(mesh, index) for index in range(len(mesh.vertices))]
    if mesh is None or hasattr(mesh, "get_bytes"):
        return [model_file(mesh)]
    raise SceneError(f"mesh is a {type(mesh).__name__}; expected one MESH, TRIMESH or 3D file.")


def _core_item(mesh: Any, index: int) -> trimesh.Trimesh:
    def item(attribute: str, counts: str = "") -> Any:
        """Items of unequal size are padded, and their true lengths are given apart."""
        values, lengths = getattr(mesh, attribute, None), getattr(mesh, counts, None)
        if values is None:
            return None
        return values[index][: None if lengths is None else int(lengths[index])].detach().cpu().double().numpy()

    uv, colours = item("uvs", "vertex_counts"), item("vertex_colors", "vertex_counts")
    material: dict[str, Any] = {
        name: Image.fromarray(to_bytes(image)) for key, name in MAPS.items() if (image := item(key)) is not None
    }
    if getattr(mesh, "occlusion_in_mr", False):
        material["occlusionTexture"] = material.get("metallicRoughnessTexture")
    # A negative factor is one that was not set.
    factors = {key: value for key, value in (getattr(mesh, "material", None) or {}).items() if value is not None}
    material |= {name: factors[key] for key, name in FACTORS.items() if key in factors and np.min(factors[key]) >= 0}
    if "emissiveTexture" in material and not any(material.get("emissiveFactor", ())):
        material["emissiveFactor"] = [1, 1, 1]
    visual: Any = TextureVisuals(None if uv is None else from_bottom(uv), PBRMaterial(**material))
    if colours is not None:
        visual.vertex_attributes["color"] = colours
    faces = item("faces", "face_counts").astype(int)
    return trimesh.Trimesh(item("vertices", "vertex_counts"), faces, visual=visual, process=False)
