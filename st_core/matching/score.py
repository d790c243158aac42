"""How well a scene, seen through its fitted camera, matches its picture."""

from dataclasses import dataclass

from ..geometry.camera import Camera
from .contours import edge_agreement, outline_iou
from .patches import Patches, likeness
from .reference import Reference

FEATURES_SHARE = 0.5
POOR = 0.27  # midway between real results with their own pictures and with others


@dataclass(frozen=True)
class Match:
    camera: Camera
    outline: float  # the IoU with the foreground; for a picture that fills its frame, the share that the scene covers
    edges: float  # from -1 to 1, like the features
    features: float

    @classmethod
    def of(cls, reference: Reference, patches: Patches) -> "Match":
        drawing = patches.drawing
        measures = outline_iou(reference, drawing), edge_agreement(reference, drawing), likeness(reference, patches)
        return cls(drawing.sight.camera, *measures)

    @property
    def score(self) -> float:
        """From 0 to 1. The outline has no term of its own: seeds differ inside it, and the edges count it already."""
        return max(0.0, FEATURES_SHARE * self.features + (1 - FEATURES_SHARE) * self.edges)

    @property
    def is_poor(self) -> bool:
        """Whether the scene matches no better than that of another picture might, so that colours would smear."""
        return self.score < POOR
