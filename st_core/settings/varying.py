"""Settings for turning a scene back into a latent."""

from dataclasses import dataclass, replace

from .analysis import Probing
from .spec import Settings, switch

# With the released shift of 3 this starts from a noise level of 0.43.
VARYING_DENOISE = 0.2


@dataclass(frozen=True)
class Fitting(Settings):
    fit: bool = switch(True, "Centre and scale the scene to fill the model's box. Off, it must lie within -1 to 1.")


@dataclass(frozen=True)
class Fusing(Settings):
    fused: bool = switch(False, "Fuse the decoded parts, encode that as one volume, and group those tokens instead.")

    def applied_to(self, probing: Probing) -> Probing:
        """One volume has no other to share anything with."""
        return replace(probing, debias=False) if self.fused else probing

    def noted(self) -> dict[str, bool]:
        return self.values() if self.fused else {}
