"""Settings for the gate, the sampler and the decoder."""

from dataclasses import dataclass, replace

from ..errors import SceneError
from ..limits import MAX_RESOLUTION, MAX_TOKENS
from .spec import Settings, choice, number, switch


@dataclass(frozen=True)
class Transport(Settings):
    """How one layer's similarities become gates."""

    strength: float = number(
        2.5, 0.0, 20.0, "How sharply a volume is shut off from patches it lost. At 0 only paint acts."
    )
    floor: float = number(0.02, 0.0, 0.99, "How much of a lost patch a volume still sees.")
    epsilon: float = number(0.1, 0.001, 10.0, "Entropy of the plan. Lower gives each patch more wholly to one volume.")
    iterations: int = number(40, 1, 10000, "Sinkhorn iterations.")
    edge_weight: float = number(0.8, 0.0, 10.0, "How much neighbouring patches agree, where no edge parts them.")
    edge_sensitivity: float = number(8.0, 0.0, 100.0, "How strongly an edge parts neighbouring patches.")
    contrast: str = choice("soft", "zscore", help="How volumes compete for a patch. zscore keeps only who wins.")
    weighting: str = choice(
        "mean",
        "peak",
        "literal",
        help="What the plan's weights are measured against. literal shuts the picture out; it is for comparison.",
    )


@dataclass(frozen=True)
class Gating(Transport):
    """Where and when the gate acts."""

    layers_from: float = number(0.0, 0.0, 1.0, "The first gated layer, as a share of the network's depth.")
    layers_to: float = number(0.5, 0.0, 1.0, "Where the gated layers end, as a share of the network's depth.")
    sigma_max: float = number(1.0, 0.0, 1.0, "The gate starts at this noise level; sampling goes from 1 to 0.")
    sigma_min: float = number(0.0, 0.0, 1.0, "The gate stops under this noise level.")
    anneal: float = number(0.0, 0.0, 1.0, "The share by which both edge settings have faded when the noise is gone.")
    budget_a: float = number(0.5, 0.01, 0.99, "Volume A's share of the unpainted patches; B has the rest.")
    paint_strength: float = number(
        2.0, 0.0, 10.0, "How firmly paint holds. From 1, it is hidden from the other volume; 0 ignores paint."
    )
    residual: float = number(0.0, 0.0, 1.0, "The share of ungated attention that is mixed back in, for tiny objects.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for low, high in (("layers_from", "layers_to"), ("sigma_min", "sigma_max")):
            if getattr(self, low) > getattr(self, high):
                raise SceneError(f"{low} ({getattr(self, low)}) must not be above {high} ({getattr(self, high)}).")

    @property
    def is_plain(self) -> bool:
        """Whether the plan changes nothing."""
        return self.strength == 0 or self.residual == 1

    def annealed(self, sigma: float) -> "Gating":
        if not self.anneal:
            return self
        fade = 1 - self.anneal * (1 - min(sigma, 1))
        return replace(self, edge_weight=fade * self.edge_weight, edge_sensitivity=fade * self.edge_sensitivity)

    def acts_at(self, sigma: float) -> bool:
        # Rounded, so that a sigma that went through float32 falls on the same side of a bound.
        return self.sigma_min <= round(min(sigma, 1), 5) <= self.sigma_max

    def covers(self, layer: int, depth: int, sigma: float) -> bool:
        """Whether a plan is made there. Paint acts in every layer."""
        return self.acts_at(sigma) and round(self.layers_from * depth) <= layer < round(self.layers_to * depth)


# The residual branch's share once it is added.
ADDED_RESIDUAL = 0.25


@dataclass(frozen=True)
class Sampling(Settings):
    seed: int = number(0, 0, 2**64 - 1, "The noise that the scene grows from; try several.")
    preset: str = choice(
        "exact", "fast", help="exact is PartPacker's own result. fast approximates it, for trying seeds."
    )
    steps: int | None = number(None, 1, 1000, "Denoising steps. Unset, the preset decides.")
    cfg: float | None = number(None, 0.1, 30.0, "How strongly the picture guides. Unset, the checkpoint decides.")
    precision: str = choice(
        "auto",
        "8-bit",
        "16-bit",
        "full",
        help="The fewest bits to multiply in, where a trial on your card finds them close enough and quicker. "
        "auto is 8-bit in the fast preset, else 16-bit. full tries nothing.",
    )

    @property
    def bits(self) -> str:
        """`precision`, with what the preset decides."""
        return {"exact": "16-bit", "fast": "8-bit"}[self.preset] if self.precision == "auto" else self.precision


@dataclass(frozen=True)
class Encoding(Settings):
    tokens: int | None = number(None, 1, MAX_TOKENS, "Latent tokens in each volume. Unset, the checkpoint decides.")


# The released model's own.
RESOLUTION = 384


@dataclass(frozen=True)
class Decoding(Settings):
    preset: str = choice("exact", "fast", help="fast searches and meshes coarser lattices.")
    resolution: int | None = number(
        None, 16, MAX_RESOLUTION, "Lattice cells along each side. Unset, the checkpoint and the preset decide."
    )
    split: bool = switch(True, "Make a part of each connected solid. Off, each of the two volumes is one part.")
    min_size: float = number(0.01, 0.0, 2.0, "Solids smaller than this are dropped and reported. The box is 2 wide.")


@dataclass(frozen=True)
class Stages(Settings):
    """What the pipeline does. In a graph, the nodes that are wired in say this."""

    gate: bool = switch(True, "Gate the cross-attention. Off, this is plain PartPacker.")
    edges: bool = switch(True, "Smooth the gate's cost up to the picture's edges.")
    foreground_only: bool = switch(False, "Transport only the foreground, so that the backdrop uses no budget.")
    separate: bool = switch(True, "Cut overlaps between parts away.")


# Whose encoder matches a scene with a picture, where none is loaded already. The score was tuned with this one.
MATCHING_MODEL = "mini"


@dataclass(frozen=True)
class Dressing(Settings):
    colour: bool = switch(True, "Fit a camera, and take colours from the picture. Off, parts get arbitrary colours.")


@dataclass(frozen=True)
class Choosing(Settings):
    best_of: int = number(1, 1, 64, "Make this many scenes from different seeds, and keep the best match.")
    candidates: str = choice(
        "alike", "mixed", help="mixed switches the gate for every other candidate, so that the score decides on it."
    )
