"""From queries and keys to the cost of sending each patch to each volume (Eq. 9-12)."""

from math import isqrt

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional as F

CONTRAST_EPSILON = 1e-6


def similarity(q: Tensor, patch_keys: Tensor, volumes: int) -> Tensor:
    """Eq. 9: the cosine between each volume's mean query and each patch's key. [B, N K, W], [B, L, W] -> [B, N, L]."""
    prototypes = rearrange(q, "b (n k) w -> b n k w", n=volumes).mean(dim=2, dtype=torch.float32)
    return F.normalize(prototypes, dim=-1) @ F.normalize(patch_keys.float(), dim=-1).mT


def smooth(similarities: Tensor, edges: Tensor, weight: float, sensitivity: float) -> Tensor:
    """Eq. 10-11: one step of averaging over 4 neighbours, weakened across edges [B, L]. [B, N, L] -> the same."""
    side = isqrt(similarities.shape[-1])
    grid = similarities.unflatten(-1, (side, side))
    openness = torch.exp(-sensitivity * edges).unflatten(-1, (1, side, side))
    # Padding with zeros leaves a border patch with fewer neighbours.
    couplings = weight * torch.minimum(openness, _neighbours(openness))
    return ((grid + (couplings * _neighbours(grid)).sum(dim=0)) / (1 + couplings.sum(dim=0))).flatten(-2)


def _neighbours(grid: Tensor) -> Tensor:
    padded = F.pad(grid, (1, 1, 1, 1))
    return torch.stack([padded[..., :-2, 1:-1], padded[..., 2:, 1:-1], padded[..., 1:-1, :-2], padded[..., 1:-1, 2:]])


def contrast_cost(similarities: Tensor, nu: Tensor, contrast: str) -> Tensor:
    """Eq. 12, `(1 - contrast) / 2`, for [B, N, L]. Means over patches are weighted by nu [B, L]."""
    soft = contrast == "soft"
    if soft:
        similarities = similarities - similarities @ nu[..., None]
    deviation = similarities - similarities.mean(dim=1, keepdim=True)
    spread = deviation.square().mean(dim=1, keepdim=True).sqrt()
    if soft:
        spread = spread + spread @ nu[..., None]
    return (1 - (deviation / (spread + CONTRAST_EPSILON)).clamp(-1, 1)) / 2
