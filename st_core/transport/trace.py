"""A record of the gate's work, for the Routing Inspector."""

from dataclasses import dataclass, field

import torch
from einops import rearrange
from torch import Tensor

from ..errors import SceneError
from .gate import Gate, Solved
from .routing import assignment_cost
from .sinkhorn import residuals
from .terms import VOLUMES

# Attention is averaged over this many of a volume's queries, evenly spaced.
QUERIES = 64


@dataclass(frozen=True)
class Moment:
    """One gated layer at one step, on the CPU."""

    plan: Tensor  # [B, N, L]
    attention: Tensor  # [B, N, L]: the share of each volume's attention that each patch got
    cost: Tensor  # [B, N, L]
    mu: Tensor  # [B, N]
    nu: Tensor  # [B, L]
    epsilon: float
    iterations: int

    def residuals(self) -> Tensor:
        """[B, iterations, 4]"""
        return residuals(self.cost, self.mu, self.nu, self.epsilon, self.iterations)


@dataclass
class Trace:
    """A gate's observer, which holds its latest run. It only reads, so the result is the same with it as without."""

    heads: int
    moments: dict[float, dict[int, Moment]] = field(default_factory=dict)  # by sigma, then by layer
    _gate: Gate | None = field(default=None, init=False, repr=False)
    _reached: tuple[float, int] = field(default=(0, 0), init=False, repr=False)

    def __call__(self, solved: Solved) -> None:
        site, terms, settings = solved.site, solved.terms, solved.settings
        if not site.has_picture.any():
            return
        place = (-site.sigma, site.layer)  # within one run, this only grows
        if solved.gate is not self._gate or place <= self._reached:
            self.moments = {}
        self._gate, self._reached = solved.gate, place
        cost = assignment_cost(solved.similarities, terms, settings)
        tensors = (solved.routing.plan, self._attention(solved), cost, terms.mu, terms.nu)
        plan, attention, cost, mu, nu = (tensor.cpu() for tensor in tensors)
        moment = Moment(plan, attention, cost, mu, nu, settings.epsilon, settings.iterations)
        self.moments.setdefault(site.sigma, {})[site.layer] = moment

    def _attention(self, solved: Solved) -> Tensor:
        q = rearrange(solved.q, "b (n k) (h d) -> b n h k d", n=VOLUMES, h=self.heads)
        q = q[..., :: max(1, q.shape[3] // QUERIES), :].float()
        k = rearrange(solved.k.float(), "b l (h d) -> b 1 h l d", h=self.heads)
        logits = q @ k.mT * solved.routing.gates[:, :, None, None] / q.shape[-1] ** 0.5
        if solved.views is not None:
            logits = logits + solved.views.counts[:, :, None, None].log()
        return torch.softmax(logits, dim=-1).mean(dim=(2, 3))[..., 1:]

    @property
    def sigmas(self) -> list[float]:
        return sorted(self.moments, reverse=True)

    @property
    def layers(self) -> list[int]:
        return sorted({layer for layers in self.moments.values() for layer in layers})

    def at(self, step: int, layer: int) -> Moment:
        """By place among the gated steps and layers; -1 is the last."""
        sigmas, layers = self.sigmas, self.layers
        if not sigmas:
            raise SceneError("The trace is empty: the gate covered no layer or no step.")
        for name, index, count in (("step", step, len(sigmas)), ("layer", layer, len(layers))):
            if not -count <= index < count:
                raise SceneError(
                    f"{name} must be from 0 to {count - 1} for this trace, or -1 for the last; not {index}."
                )
        return self.moments[sigmas[step]][layers[layer]]
