"""Settings for sampling again from a latent that exists."""

from dataclasses import dataclass

from .spec import Settings, number


@dataclass(frozen=True)
class Denoising(Settings):
    denoise: float = number(1.0, 0.0, 1.0, "How much of the latent is made anew. 1 starts from noise; 0 keeps it all.")


@dataclass(frozen=True)
class Redoing(Settings):
    denoise: float = number(1.0, 0.05, 1.0, "How much of the old object is forgotten. Lower keeps more of its shape.")
