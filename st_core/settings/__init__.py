"""Every setting's default, range and explanation, written once for Python, the nodes and the command line."""

from .analysis import Measuring, Probing
from .exporting import Exporting
from .generation import ADDED_RESIDUAL, RESOLUTION, Decoding, Encoding, Gating, Sampling, Stages, Transport
from .pictures import EdgeDetection, Framing
from .scenes import Editing, Placing, Rendering, Replacing, Simplifying
from .spec import Settings, Spec
from .tidying import Moving, Plane, Splitting, Tidying

__all__ = [
    "ADDED_RESIDUAL",
    "RESOLUTION",
    "Decoding",
    "EdgeDetection",
    "Editing",
    "Encoding",
    "Exporting",
    "Framing",
    "Gating",
    "Measuring",
    "Moving",
    "Placing",
    "Plane",
    "Probing",
    "Rendering",
    "Replacing",
    "Sampling",
    "Settings",
    "Simplifying",
    "Spec",
    "Splitting",
    "Stages",
    "Tidying",
    "Transport",
]
