"""How a latent was made, for the manifest."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

KEY = "scenetransporter"
STOCK_SAMPLING = ("KSampler", "KSamplerAdvanced", "RandomNoise", "CFGGuider", "BasicScheduler", "KSamplerSelect")
# Only these nodes are read: others may hold text that users would not want to pass on.
SECTIONS = dict.fromkeys(STOCK_SAMPLING, "sampling") | {
    "SceneTransporterLoadPartPacker": "weights",
    "SceneTransporterPrepareImage": "framing",
    "SceneTransporterEdgeMap": "edge_detection",
    "SceneTransporterOTGating": "gating",
    "SceneTransporterResidualCrossAttention": "gating",
}


@dataclass(frozen=True)
class Provenance:
    """Rides in the LATENT. Stock nodes copy it along to other samples, so it says which ones it is about."""

    samples: Tensor
    settings: dict[str, Any] = field(default_factory=dict)
    groups: Tensor | None = None  # [B, 2K], from the probe

    @classmethod
    def of(cls, latent: dict[str, Any]) -> "Provenance":
        found = latent.get(KEY)
        return found if isinstance(found, cls) and found.samples is latent["samples"] else cls(latent["samples"])


def settings_upstream(prompt: dict[str, Any], node_id: str) -> dict[str, dict[str, Any]]:
    """The widgets of the nodes that feed `node_id`. The nearest node has the last word."""
    settings: dict[str, dict[str, Any]] = {}
    queue = [node_id]
    for current in queue:
        node = prompt.get(current, {})
        for name, value in node.get("inputs", {}).items():
            if isinstance(value, list):  # a link: [node, output]
                queue += [value[0]] * (value[0] not in queue)
                source = prompt.get(value[0], {})
                value = source["inputs"].get("value") if source.get("class_type", "").startswith("Primitive") else None
            if node["class_type"] in SECTIONS and isinstance(value, str | int | float):
                settings.setdefault(SECTIONS[node["class_type"]], {}).setdefault(name.removeprefix("noise_"), value)
    return settings
