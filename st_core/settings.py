"""Every setting's default, range and explanation, written once for Python, the nodes and the command line."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from .errors import SceneError
from .limits import MAX_RESOLUTION, MAX_TOKENS


@dataclass(frozen=True)
class Spec:
    """What a setting may hold. Where the default is None, the checkpoint or the preset decides."""

    kind: type
    default: Any
    help: str
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()

    def check(self, name: str, value: object) -> None:
        if value is None and self.default is None:
            return
        if self.choices:
            allowed, wanted = value in self.choices, f"one of {', '.join(self.choices)}"
        elif self.kind is bool:
            allowed, wanted = isinstance(value, bool), "true or false"
        else:
            number_type, noun = (Integral, "a whole number") if self.kind is int else (Real, "a number")
            allowed = isinstance(value, number_type) and self.low <= value <= self.high  # type: ignore[operator]
            wanted = f"{noun} from {self.low} to {self.high}"
        if not allowed:
            raise SceneError(f"{name} must be {wanted}, not {value!r}.")


def _field(spec: Spec) -> Any:
    return field(default=spec.default, metadata={"spec": spec})


def number(default: float | None, low: float, high: float, help: str) -> Any:
    """A whole number if its bounds are."""
    return _field(Spec(type(high), default, help, low, high))


def choice(*choices: str, help: str) -> Any:
    """The first choice is the default."""
    return _field(Spec(str, choices[0], help, choices=choices))


def switch(default: bool, help: str) -> Any:
    return _field(Spec(bool, default, help))


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            spec.check(name, getattr(self, name))

    @classmethod
    def specs(cls) -> dict[str, Spec]:
        return {f.name: f.metadata["spec"] for f in fields(cls) if "spec" in f.metadata}

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.specs()}


@dataclass(frozen=True)
class Framing(Settings):
    mask_marks: str = choice(
        "auto",
        "foreground",
        "background",
        help="What white means in the mask. auto goes by where the mask comes from, or else by its border.",
    )
    backdrop: str = choice("remove", "keep", help="With no mask or alpha: key a plain backdrop out, or keep the frame.")


@dataclass(frozen=True)
class EdgeDetection(Settings):
    detector: str = choice("canny", "sobel", help="canny gives thin lines; sobel gives the gradient's size.")
    low_threshold: float = number(0.1, 0.0, 1.0, "Canny follows an edge while it stays above this.")
    high_threshold: float = number(0.2, 0.0, 1.0, "Canny starts an edge where it is above this.")


@dataclass(frozen=True)
class Transport(Settings):
    """How one layer's similarities become gates."""

    strength: float = number(2.5, 0.0, 20.0, "How sharply a volume is shut off from patches it lost. 0 is no gate.")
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
    paint_strength: float = number(2.0, 0.0, 10.0, "The cost of going against paint. The picture's own is at most 1.")
    residual: float = number(0.0, 0.0, 1.0, "The share of ungated attention that is mixed back in, for tiny objects.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for low, high in (("layers_from", "layers_to"), ("sigma_min", "sigma_max")):
            if getattr(self, low) > getattr(self, high):
                raise SceneError(f"{low} ({getattr(self, low)}) must not be above {high} ({getattr(self, high)}).")

    def covers(self, layer: int, depth: int, sigma: float) -> bool:
        # Rounded, so that a sigma that went through float32 falls on the same side of a bound.
        in_time = self.sigma_min <= round(min(sigma, 1), 5) <= self.sigma_max
        return in_time and round(self.layers_from * depth) <= layer < round(self.layers_to * depth)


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


@dataclass(frozen=True)
class Probing(Settings):
    groups: int = number(2, 2, 16, "How many groups the tokens are put in.")
    debias: bool = switch(True, "First project out what the two volumes share, as found by CCA.")
    pairing: str = choice("nearest", "index", help="How CCA pairs the volumes' tokens. By index it finds only chance.")
    tau: float | None = number(
        None, 0.01, 1.0, "Correlation above which a direction is shared. Unset, well over chance."
    )
    delta: float = number(0.9, 0.0, 1.0, "Tokens less sure of their group than this go to the nearest centroid.")


@dataclass(frozen=True)
class Measuring(Settings):
    points: int = number(10_000, 1, 1_000_000, "Points in the white cloud. ULIP-2 and Uni3D take 10000.")


@dataclass(frozen=True)
class Editing(Settings):
    action: str = choice("drop", "keep", "merge", "rename", help="What happens to the selected parts.")


@dataclass(frozen=True)
class Simplifying(Settings):
    faces: int = number(100_000, 4, 100_000_000, "The most faces that the whole scene may have.")
    min_faces: int = number(200, 4, 1_000_000, "No part is simplified to fewer faces than this.")


@dataclass(frozen=True)
class Placing(Settings):
    size: float = number(4.0, 0.001, 100_000.0, "The scene's size in metres.")
    measure: str = choice("longest side", "width", "height", help="Which extent of the scene gets that size.")


@dataclass(frozen=True)
class Replacing(Settings):
    placement: str = choice(
        "fit",
        "as is",
        help="fit scales and moves the mesh onto the old part, since most tools recentre it; as is trusts it.",
    )


@dataclass(frozen=True)
class Rendering(Settings):
    image_size: int = number(768, 16, 2048, "The picture's side in pixels.")
    azimuth: float = number(35.0, -360.0, 360.0, "Degrees around the scene, from the front.")
    elevation: float = number(30.0, -90.0, 90.0, "Degrees above the horizon.")
    explode: float = number(0.0, 0.0, 5.0, "How far the parts move apart; 0 shows them assembled.")


@dataclass(frozen=True)
class Exporting(Settings):
    """What is written beside scene.glb and manifest.json."""

    glb: bool = switch(True, "A GLB for each part.")
    obj: bool = switch(False, "An OBJ for each part.")
    ply: bool = switch(False, "A PLY for each part.")
    stl: bool = switch(False, "An STL for each part.")
    usd: bool = switch(False, "USD with rigid bodies and colliders. Needs the package usd-core.")
    mjcf: bool = switch(False, "A MuJoCo model. Needs the package coacd.")
    preview: bool = switch(True, "A picture of the scene in part colours.")

    @classmethod
    def of(cls, formats: Iterable[str] | None) -> "Exporting":
        """Exactly the named formats, or the default ones."""
        if formats is None:
            return cls()
        chosen = dict.fromkeys(formats, True)
        if unknown := chosen.keys() - cls.specs().keys():
            raise SceneError(f"There is no format {min(unknown)!r}; choose from {', '.join(cls.specs())}.")
        return cls(**dict.fromkeys(cls.specs(), False) | chosen)
