"""Settings for the probe and the metrics."""

from dataclasses import dataclass

from .spec import Settings, choice, number, switch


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
class Scoring(Settings):
    score: bool = switch(True, "Fit a camera to each scene, and score how well it matches its picture.")
