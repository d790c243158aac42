"""How a latent was made, for the manifest: what is known and had an effect, and nothing else."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from .settings import EdgeDetection, Framing, Gating

if TYPE_CHECKING:
    from torch import Tensor

    from .partpacker.dit import DiTConfig
    from .transport.gate import Gate

EDGE_SETTINGS = ("edge_weight", "edge_sensitivity", "anneal")
PAINT_ALONE = {"strength", "paint_strength", "sigma_min", "sigma_max"}


def picture_digest(prepared: "Tensor") -> str:
    """Tells prepared pictures [H, W, 3] apart. Nothing of the picture can be had back from it."""
    return hashlib.sha256(prepared.float().mul(255).round().byte().cpu().numpy().tobytes()).hexdigest()[:16]


@dataclass(frozen=True)
class Sampled:
    """One run of a sampler. None is what is not known, or does not apply."""

    seed: int | None
    steps: int
    cfg: float | None
    preset: str | None = None  # of our own sampler
    sampler_name: str | None = None  # this and the next are ComfyUI's names
    scheduler: str | None = None
    sigmas: Sequence[float] | None = None  # of a schedule that has no name
    denoise: float | None = None  # of our own sampler, if under 1
    held: float | None = None  # the share of the latent that a noise mask kept


@dataclass(frozen=True)
class Gated:
    """A gate that changed the result, and which of its maps did."""

    settings: Gating
    edges: bool
    foreground_only: bool
    painted: tuple[str, ...]  # the volumes

    @classmethod
    def of(cls, gate: "Gate | None", config: "DiTConfig", sigmas: Sequence[float], picture: int = 0) -> "Gated | None":
        """For one `picture` of a batch."""
        if gate is None or not any(map(gate.settings.acts_at, sigmas[:-1])):
            return None
        settings, depth = gate.settings, config.depth
        covered = any(settings.covers(layer, depth, sigma) for sigma in sigmas[:-1] for layer in range(depth))
        planned = covered and not settings.is_plain
        painted = gate.painted(planned, config.patches_a_side, picture)
        if planned:
            edges = gate.edges is not None and settings.edge_weight > 0
            return cls(settings, edges, gate.foreground is not None, painted)
        return cls(replace(settings, strength=0.0), False, False, painted) if painted else None

    def values(self) -> dict[str, Any]:
        idle = [*(() if self.edges else EDGE_SETTINGS), *(() if self.painted else ("paint_strength",))]
        if self.settings.is_plain:
            idle += self.settings.values().keys() - PAINT_ALONE
        used = {name: value for name, value in self.settings.values().items() if name not in idle}
        return used | ({"painted": list(self.painted)} if self.painted else {})


@dataclass(frozen=True)
class Record:
    """The pipeline and the nodes each fill in what they know. Later stages add to it with `Scene.noting`."""

    weights: Mapping[str, str] = field(default_factory=dict)
    framing: Framing | None = None
    edge_detection: EdgeDetection | None = None
    tokens: int | None = None
    gated: Gated | None = None
    sampled: Sampled | None = None
    batch_index: int | None = None  # which of the seed's draws the noise was; the first is 0
    continues: "Record | None" = None  # of the latent that the sampler started from
    picture_digest: str | None = None  # of the prepared picture that was encoded
    arithmetic: Mapping[str, Any] | None = None  # the types that the DiT worked in

    def after(self, earlier: "Record | None", added_noise: bool) -> "Record":
        """A run that adds no noise goes on from the seed of the one before."""
        record = replace(self, continues=earlier)
        if added_noise or not (earlier and earlier.sampled and self.sampled):
            return record
        sampled = replace(self.sampled, seed=earlier.sampled.seed)
        return replace(record, sampled=sampled, batch_index=earlier.batch_index)

    def values(self) -> dict[str, Any]:
        gated = self.gated
        edges, foreground_only = (gated.edges, gated.foreground_only) if gated else (None, None)
        stages = {"gate": gated is not None, "edges": edges, "foreground_only": foreground_only}
        return _known(
            {
                "weights": dict(self.weights) or None,
                "picture_digest": self.picture_digest,
                "stages": self.sampled and _known(stages),
                "framing": self.framing and self.framing.values(),
                "edge_detection": _detection(self.edge_detection) if edges and self.edge_detection else None,
                "encoding": self.tokens and {"tokens": self.tokens},
                "gating": gated and gated.values(),
                "sampling": self.sampled and _known(asdict(self.sampled)),
                "arithmetic": self.arithmetic and dict(self.arithmetic),
                "batch_index": self.batch_index,
                "continues": self.continues and self.continues.values(),
            }
        )


def _detection(settings: EdgeDetection) -> dict[str, Any]:
    """The thresholds are Canny's alone."""
    return settings.values() if settings.detector == "canny" else {"detector": settings.detector}


def _known(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
