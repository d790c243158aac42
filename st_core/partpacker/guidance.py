"""The DiT's velocity with classifier-free guidance, through one run of a sampler."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from ..kernels.products import AS_LOADED, Products
from .dit import TIMESTEPS, AttentionGate, DiT, Reading
from .layers import Attention, torch_attention

STEPS_AHEAD = 64  # 28 MB of modulations


class Guidance:
    """Holds what does not depend on the latent. The context [B, 1 + L, C] is on the network's device, in its dtype.

    Given the `sigmas` to come, it works out their modulations together, so that a quarter of the weights is read once
    a run, and need not be on the card.
    """

    def __init__(
        self,
        dit: DiT,
        context: Tensor,
        cfg: float,
        gate: AttentionGate | None = None,
        products: Products = AS_LOADED,
        sigmas: Sequence[float] = (),
        attention: Attention = torch_attention,
    ) -> None:
        self.dit, self.context, self.cfg, self.gate = dit, context, cfg, gate
        self.products, self.sigmas, self.attention = products, list(sigmas), attention
        negative = torch.zeros_like(context[:1, :1])  # one zero token gives what any number of them would
        self._readings = [Reading(each, keep=True) for each in ([context] if cfg == 1 else [context, negative])]
        self._modulations: dict[float, Tensor] = {}

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        """In float32, for x [B, 2K, 64]."""
        return self.products.checked(partial(self.velocity, x, sigma))

    def velocity(self, x: Tensor, sigma: float, products: Products) -> Tensor:
        inputs = (x.to(self.context.dtype), self._modulation(sigma), self._readings)
        branches = [v.float() for v in self.dit.velocities(*inputs, self.gate, self.attention, products, sigma)]
        return branches[0] if self.cfg == 1 else branches[1].lerp(branches[0], self.cfg)

    def _modulation(self, sigma: float) -> Tensor:
        if sigma not in self._modulations:
            ahead = self.sigmas[self.sigmas.index(sigma) :][:STEPS_AHEAD] if sigma in self.sigmas else [sigma]
            timesteps = torch.tensor([TIMESTEPS * each for each in ahead])
            timesteps = timesteps.to(self.context.device, non_blocking=self.context.is_cuda)
            together = self.dit.modulations(timesteps, self.context.dtype)
            self._modulations = dict(zip(ahead, together.split(1), strict=True))
        return self._modulations[sigma]
