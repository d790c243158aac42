"""`transport.routing.route_in_torch` as one Triton launch: a program keeps one picture's problem in registers."""

from math import isqrt
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..settings import Transport
from .launching import launch

# Stands for log 0. Being finite, it cancels where infinity would give NaN.
_NEVER = tl.constexpr(-1e30)


@triton.jit
def _logsumexp(x: tl.tensor, axis: tl.constexpr) -> tl.tensor:
    peak = tl.max(x, axis, keep_dims=True)
    return peak + tl.log(tl.sum(tl.exp(x - peak), axis, keep_dims=True))


@triton.jit(do_not_specialize=["iterations"])
def route_kernel(
    similarities: tl.tensor,  # [B, N, L]
    mu: tl.tensor,  # [B, N]
    nu: tl.tensor,  # [B, L]
    edges: tl.tensor,  # [B, L] or None
    prior: tl.tensor,  # [B, N, L] or None
    plan_out: tl.tensor,  # [B, N, L]
    gates_out: tl.tensor,  # [B, N, 1 + L]
    edge_weight: tl.float32,
    edge_sensitivity: tl.float32,
    epsilon: tl.float32,
    strength: tl.float32,
    floor: tl.float32,
    contrast_epsilon: tl.float32,
    iterations: tl.int32,
    N: tl.constexpr,
    SIDE: tl.constexpr,
    SOFT: tl.constexpr,
    WEIGHTING: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_L: tl.constexpr,
) -> None:
    L: tl.constexpr = SIDE * SIDE
    picture = tl.program_id(0).to(tl.int64)
    i, j = tl.arange(0, BLOCK_N)[:, None], tl.arange(0, BLOCK_L)[None, :]
    is_volume, is_patch = i < N, j < L
    valid = is_volume & is_patch
    cell = (picture * N + i) * L + j
    budget = tl.load(mu + picture * N + i, is_volume, 1.0)
    mass = tl.load(nu + picture * L + j, is_patch, 0.0)
    included = mass > 0

    s = tl.load(similarities + cell, valid, 0.0)
    if edges is not None:  # Eq. 10-11
        own_edge = tl.load(edges + picture * L + j, is_patch, 0.0)
        total = tl.full((1, BLOCK_L), 1.0, tl.float32)
        for direction in tl.static_range(4):
            down, across = (direction // 2) * (direction % 2 * 2 - 1), (1 - direction // 2) * (direction % 2 * 2 - 1)
            row, column = j // SIDE + down, j % SIDE + across
            exists = is_patch & (row >= 0) & (row < SIDE) & (column >= 0) & (column < SIDE)
            other_edge = tl.load(edges + picture * L + row * SIDE + column, exists, 0.0)
            coupling = tl.where(exists, edge_weight * tl.exp(-edge_sensitivity * tl.maximum(own_edge, other_edge)), 0.0)
            s += coupling * tl.load(similarities + cell + down * SIDE + across, is_volume & exists, 0.0)
            total += coupling
        s /= total

    if SOFT:  # Eq. 12
        s -= tl.sum(s * mass, 1, keep_dims=True)
    deviation = tl.where(valid, s - tl.sum(s, 0, keep_dims=True) / N, 0.0)
    spread = tl.sqrt(tl.sum(deviation * deviation, 0, keep_dims=True) / N)
    if SOFT:
        spread += tl.sum(spread * mass, 1, keep_dims=True)
    cost = (1 - tl.clamp(deviation / (spread + contrast_epsilon), -1.0, 1.0)) / 2
    if prior is not None:
        cost += tl.load(prior + cell, valid, 0.0)

    log_kernel = -cost / epsilon  # Eq. 18
    log_mu = tl.where(is_volume, tl.log(budget), _NEVER)
    log_nu = tl.where(included, tl.log(tl.where(included, mass, 1.0)), _NEVER)
    f, g = log_mu, tl.where(included, 0.0, _NEVER)
    for _ in range(iterations):
        f = log_mu - _logsumexp(log_kernel + g, 1)
        g = log_nu - _logsumexp(log_kernel + f, 0)
    log_plan = log_kernel + f + g
    tl.store(plan_out + cell, tl.exp(log_plan), valid)

    log_weight = log_plan - _logsumexp(log_plan, 1)  # Eq. 5
    if WEIGHTING == "mean":
        log_weight = tl.minimum(log_weight - log_nu, 0.0)
    elif WEIGHTING == "peak":
        log_weight -= tl.max(log_weight, 1, keep_dims=True)
    gates = tl.where(included, floor + (1 - floor) * tl.exp(strength * log_weight), 1.0)
    row_start = gates_out + (picture * N + i) * (L + 1)
    tl.store(row_start, tl.full((BLOCK_N, 1), 1.0, tl.float32), is_volume)
    tl.store(row_start + 1 + j, gates, valid)


def specialisation(volumes: int, patches: int, settings: Transport) -> tuple[dict[str, Any], int]:
    """The kernel's compile-time arguments, and its number of warps."""
    block_n, block_l = triton.next_power_of_2(volumes), triton.next_power_of_2(patches)
    constants = {
        "N": volumes,
        "SIDE": isqrt(patches),
        "SOFT": settings.contrast == "soft",
        "WEIGHTING": settings.weighting,
        "BLOCK_N": block_n,
        "BLOCK_L": block_l,
    }
    return constants, min(16, max(1, block_n * block_l // 512))


def route_in_triton(
    similarities: Tensor,  # [B, N, L]
    mu: Tensor,  # [B, N]
    nu: Tensor,  # [B, L]
    edges: Tensor | None,  # [B, L]
    prior: Tensor | None,  # [B, N, L]
    settings: Transport,
    contrast_epsilon: float,
) -> tuple[Tensor, Tensor]:
    """The plan [B, N, L] and the gates [B, N, 1 + L]."""
    batch, volumes, patches = similarities.shape
    similarities = similarities.contiguous()
    plan, gates = torch.empty_like(similarities), similarities.new_empty(batch, volumes, 1 + patches)
    numbers = (settings.edge_weight, settings.edge_sensitivity, settings.epsilon, settings.strength, settings.floor)
    constants, warps = specialisation(volumes, patches, settings)
    tensors, scalars = (similarities, mu, nu, edges, prior, plan, gates), (contrast_epsilon, settings.iterations)
    launch(route_kernel, batch, *tensors, *numbers, *scalars, **constants, num_warps=warps)
    return plan, gates
