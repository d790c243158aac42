"""From similarities to a plan and gates, in plain torch or in its CUDA kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..kernels.switch import Switch
from ..settings import Transport
from .cost import CONTRAST_EPSILON, Smoothing, contrast_cost
from .sinkhorn import TwoRows, sinkhorn

# A smaller epsilon spreads the table of iterations over too wide a range to be exact.
SMALLEST_TABULATED_EPSILON = 0.05


@dataclass(frozen=True)
class Terms:
    """What the pictures contribute to the transport problem. All are contiguous float32."""

    mu: Tensor  # [B, N]: each volume's budget
    nu: Tensor  # [B, L]: each patch's mass, 0 for a patch that is left out
    edges: Tensor | None = None  # [B, L]
    prior: Tensor | None = None  # [B, N, L]: added to the cost

    # What follows is the same in every layer, and a GPU spends longer launching such small steps than on them.
    @cached_property
    def smoothing(self) -> Callable[[float, float], Smoothing] | None:
        return None if self.edges is None else lru_cache(maxsize=1)(partial(Smoothing.of, self.edges))

    @cached_property
    def two_rows(self) -> TwoRows:
        return TwoRows(self.mu, self.nu)

    @cached_property
    def left_out(self) -> Tensor:
        return self.nu[:, None] == 0


class Routing(NamedTuple):
    plan: Tensor  # [B, N, L]
    gates: Tensor  # [B, N, 1 + L]: the class token's comes first, and is 1


def assignment_cost(similarities: Tensor, terms: Terms, settings: Transport) -> Tensor:
    if terms.smoothing is not None:
        similarities = terms.smoothing(settings.edge_weight, settings.edge_sensitivity)(similarities)
    cost = contrast_cost(similarities, terms.nu, settings.contrast)
    return cost if terms.prior is None else cost + terms.prior


def plan_to_gates(plan: Tensor, terms: Terms, settings: Transport) -> Tensor:
    """Eq. 5, `floor + (1 - floor) w^strength`: [B, N, L] -> [B, N, 1 + L]."""
    weights = plan / plan.sum(dim=-1, keepdim=True)
    if settings.weighting == "mean":
        weights = (weights / terms.nu[:, None]).clamp(max=1)
    elif settings.weighting == "peak":
        weights = weights / weights.amax(dim=-1, keepdim=True)
    gates = settings.floor + (1 - settings.floor) * weights**settings.strength
    return torch.nn.functional.pad(gates.masked_fill_(terms.left_out, 1), (1, 0), value=1.0)


def route_in_torch(similarities: Tensor, terms: Terms, settings: Transport) -> Routing:
    cost = assignment_cost(similarities, terms, settings)
    if cost.shape[1] == 2:
        tabulated = cost.is_cuda and settings.epsilon >= SMALLEST_TABULATED_EPSILON
        plan = terms.two_rows.plan(cost / -settings.epsilon, settings.iterations, tabulated)
    else:
        plan = sinkhorn(cost, terms.mu, terms.nu, settings.epsilon, settings.iterations)
    return Routing(plan, plan_to_gates(plan, terms, settings))


def route_in_kernel(similarities: Tensor, terms: Terms, settings: Transport) -> Routing:
    from ..kernels.routing import route_in_triton

    problem = (similarities, terms.mu, terms.nu, terms.edges, terms.prior)
    return Routing(*route_in_triton(*problem, settings, CONTRAST_EPSILON))


route = Switch("the gate", route_in_kernel, route_in_torch)
