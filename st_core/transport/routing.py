"""From similarities to a plan and gates, in plain torch or in its CUDA kernel."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..kernels.switch import Switch
from ..settings import Transport
from .cost import CONTRAST_EPSILON, contrast_cost, smooth
from .sinkhorn import sinkhorn


@dataclass(frozen=True)
class Terms:
    """What the pictures contribute to the transport problem. All are contiguous float32."""

    mu: Tensor  # [B, N]: each volume's budget
    nu: Tensor  # [B, L]: each patch's mass, 0 for a patch that is left out
    edges: Tensor | None = None  # [B, L]
    prior: Tensor | None = None  # [B, N, L]: added to the cost


class Routing(NamedTuple):
    plan: Tensor  # [B, N, L]
    gates: Tensor  # [B, N, 1 + L]: the class token's comes first, and is 1


def assignment_cost(similarities: Tensor, terms: Terms, settings: Transport) -> Tensor:
    if terms.edges is not None:
        similarities = smooth(similarities, terms.edges, settings.edge_weight, settings.edge_sensitivity)
    cost = contrast_cost(similarities, terms.nu, settings.contrast)
    return cost if terms.prior is None else cost + terms.prior


def plan_to_gates(plan: Tensor, nu: Tensor, settings: Transport) -> Tensor:
    """Eq. 5, `floor + (1 - floor) w^strength`: [B, N, L] -> [B, N, 1 + L]."""
    weights = plan / plan.sum(dim=-1, keepdim=True)
    if settings.weighting == "mean":
        weights = (weights / nu[:, None]).clamp(max=1)
    elif settings.weighting == "peak":
        weights = weights / weights.amax(dim=-1, keepdim=True)
    gates = settings.floor + (1 - settings.floor) * weights**settings.strength
    return torch.nn.functional.pad(gates.masked_fill(nu[:, None] == 0, 1), (1, 0), value=1.0)


def route_in_torch(similarities: Tensor, terms: Terms, settings: Transport) -> Routing:
    cost = assignment_cost(similarities, terms, settings)
    plan = sinkhorn(cost, terms.mu, terms.nu, settings.epsilon, settings.iterations)
    return Routing(plan, plan_to_gates(plan, terms.nu, settings))


def route_in_kernel(similarities: Tensor, terms: Terms, settings: Transport) -> Routing:
    from ..kernels.routing import route_in_triton

    problem = (similarities, terms.mu, terms.nu, terms.edges, terms.prior)
    return Routing(*route_in_triton(*problem, settings, CONTRAST_EPSILON))


route = Switch("the gate", route_in_kernel, route_in_torch)
