"""What differs between versions of ComfyUI."""

import inspect
from io import BytesIO
from typing import Any

import comfy.model_patcher
from comfy_api.latest import Types, io
from torch import Tensor

from ..st_core.errors import SceneError

OLDEST_SUPPORTED = "0.33"


def patcher_class(dynamic: bool = True) -> type[comfy.model_patcher.ModelPatcher]:
    """Looked up at each call, because ComfyUI rebinds the name once it has decided on dynamic VRAM."""
    plain = comfy.model_patcher.ModelPatcher
    return getattr(comfy.model_patcher, "CoreModelPatcher", plain) if dynamic else plain


def advanced() -> dict[str, bool]:
    """The option that folds a widget away."""
    return {"advanced": True} if "advanced" in inspect.signature(io.Int.Input).parameters else {}


def glb_file(data: bytes) -> Any:
    if not hasattr(Types, "File3D"):
        raise SceneError(f"This ComfyUI has no 3D file type. Update it to {OLDEST_SUPPORTED} or later.")
    return Types.File3D(BytesIO(data), "glb")


def core_mesh(vertices: Tensor, faces: Tensor, **paint: Tensor) -> Any:
    if paint.keys() - inspect.signature(Types.MESH).parameters.keys():
        raise SceneError(f"This ComfyUI's MESH cannot hold a texture. Update it to {OLDEST_SUPPORTED} or later.")
    return Types.MESH(vertices, faces, **paint)
