"""One picture to a 3D scene of separate objects. docs/python.md is the guide.

Names load on first use, so that importing the package adds nothing to ComfyUI's start.
"""

import concurrent.futures.thread  # noqa: F401  torch needs it, and it cannot be loaded once the main thread has ended
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import SceneError as SceneError
from .version import VERSION

__version__ = VERSION

_HOMES = {
    "Gate": "transport.gate",
    "Bitmap": "geometry.materials",
    "Camera": "geometry.camera",
    "Matcher": "matcher",
    "Rendering": "settings",
    "parts_table": "listing",
    "pick_best": "choosing",
    "Material": "geometry.materials",
    "Paint": "geometry.paint",
    "Texture": "geometry.materials",
    "Part": "geometry.part",
    "Picture": "image.framing",
    "Pipeline": "pipeline",
    "Plane": "settings",
    "Recipe": "recipe",
    "Scene": "scene",
    "SceneEncoder": "encoding.encoder",
    "Trace": "transport.trace",
    "assign_volumes": "image.assignment",
    "edge_map": "image.edges",
    "extract_scene": "decoding",
    "load_dit": "partpacker.checkpoint",
    "load_encoder": "partpacker.checkpoint",
    "load_scene": "scene",
    "load_vae": "partpacker.checkpoint",
    "overlap": "measuring",
    "prepare_image": "image.framing",
    "redo": "redoing.running",
    "regroup": "analysis.probe",
    "render": "scene",
    "sample": "sampling",
    "sinkhorn": "transport.sinkhorn",
    "white_point_cloud": "measuring",
}
__all__ = ["SceneError", *_HOMES]

if TYPE_CHECKING:
    from .analysis.probe import regroup as regroup
    from .choosing import pick_best as pick_best
    from .decoding import extract_scene as extract_scene
    from .encoding.encoder import SceneEncoder as SceneEncoder
    from .geometry.camera import Camera as Camera
    from .geometry.materials import Bitmap as Bitmap
    from .geometry.materials import Material as Material
    from .geometry.materials import Texture as Texture
    from .geometry.paint import Paint as Paint
    from .geometry.part import Part as Part
    from .image.assignment import assign_volumes as assign_volumes
    from .image.edges import edge_map as edge_map
    from .image.framing import Picture as Picture
    from .image.framing import prepare_image as prepare_image
    from .listing import parts_table as parts_table
    from .matcher import Matcher as Matcher
    from .measuring import overlap as overlap
    from .measuring import white_point_cloud as white_point_cloud
    from .partpacker.checkpoint import load_dit as load_dit
    from .partpacker.checkpoint import load_encoder as load_encoder
    from .partpacker.checkpoint import load_vae as load_vae
    from .pipeline import Pipeline as Pipeline
    from .recipe import Recipe as Recipe
    from .redoing.running import redo as redo
    from .sampling import sample as sample
    from .scene import Scene as Scene
    from .scene import load_scene as load_scene
    from .scene import render as render
    from .settings import Plane as Plane
    from .settings import Rendering as Rendering
    from .transport.gate import Gate as Gate
    from .transport.sinkhorn import sinkhorn as sinkhorn
    from .transport.trace import Trace as Trace
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
