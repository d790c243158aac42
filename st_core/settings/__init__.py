"""Every setting's default, range and explanation, written once for Python, the nodes and the command line."""

from .analysis import Measuring, Probing, Scoring
from .colouring import Colouring, Cropping, Naming
from .exporting import Exporting
from .generation import (
    ADDED_RESIDUAL,
    MATCHING_MODEL,
    RESOLUTION,
    Choosing,
    Decoding,
    Dressing,
    Encoding,
    Gating,
    Sampling,
    Stages,
    Transport,
)
from .pictures import EdgeDetection, Framing
from .scenes import Editing, Placing, Rendering, Replacing, Simplifying
from .spec import Settings, Spec
from .tidying import Moving, Plane, Splitting, Tidying, TidyingStage

__all__ = [
    "ADDED_RESIDUAL",
    "MATCHING_MODEL",
    "RESOLUTION",
    "Choosing",
    "Colouring",
    "Cropping",
    "Decoding",
    "Dressing",
    "EdgeDetection",
    "Editing",
    "Encoding",
    "Exporting",
    "Framing",
    "Gating",
    "Measuring",
    "Moving",
    "Naming",
    "Placing",
    "Plane",
    "Probing",
    "Rendering",
    "Replacing",
    "Sampling",
    "Scoring",
    "Settings",
    "Simplifying",
    "Spec",
    "Splitting",
    "Stages",
    "Tidying",
    "TidyingStage",
    "Transport",
]
