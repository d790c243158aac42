"""From queries and keys to the cost of sending each patch to each volume (Eq. 9-12)."""

from math import isqrt
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

CONTRAST_EPSILON = 1e-6


def similarity(q: Tensor, patch_keys: Tensor, volumes: int) -> Tensor:
    """Eq. 9: the cosine between each volume's mean query and each patch's key. [B, N K, W], [B, L, W] -> [B, N, L]."""
    prototypes, keys = q.unflatten(1, (volumes, -1)).mean(dim=2, dtype=torch.float32), patch_keys.float()
    return F.normalize(prototypes, dim=-1) @ keys.mT / keys.norm(dim=-1).clamp(min=1e-12)[:, None]


class Smoothing(NamedTuple):
    """Eq. 10-11: one step of averaging over 4 neighbours, weakened across edges."""

    patches: Tensor  # [5, L]: each patch, and its neighbours
    shares: Tensor  # [B, 1, 5, L]

    @classmethod
    def of(cls, edges: Tensor, weight: float, sensitivity: float) -> "Smoothing":
        side = isqrt(edges.shape[-1])
        openness = torch.exp(-sensitivity * edges).unflatten(-1, (1, side, side))
        # Padding with zeros leaves a border patch with fewer neighbours.
        couplings = weight * torch.minimum(openness[..., None, :, :], _with_neighbours(openness))
        couplings[..., 0, :, :] = 1
        patches = _with_neighbours(torch.arange(side * side, device=edges.device).view(side, side))
        return cls(patches.flatten(-2), (couplings / couplings.sum(dim=-3, keepdim=True)).flatten(-2))

    def __call__(self, similarities: Tensor) -> Tensor:
        """[B, N, L] -> the same."""
        return (similarities[..., self.patches] * self.shares).sum(dim=-2)


def _with_neighbours(grid: Tensor) -> Tensor:
    """[..., H, W] -> [..., 5, H, W]"""
    padded = F.pad(grid, (1, 1, 1, 1))
    around = [padded[..., :-2, 1:-1], padded[..., 2:, 1:-1], padded[..., 1:-1, :-2], padded[..., 1:-1, 2:]]
    return torch.stack([grid, *around], dim=-3)


def contrast_cost(similarities: Tensor, nu: Tensor, contrast: str) -> Tensor:
    """Eq. 12, `(1 - contrast) / 2`, for [B, N, L]. Means over patches are weighted by nu [B, L]."""
    soft = contrast == "soft"
    if soft:
        similarities = similarities - similarities @ nu[..., None]
    spread, mean = torch.std_mean(similarities, dim=1, correction=0, keepdim=True)
    scale = spread + CONTRAST_EPSILON
    if soft:
        scale = scale + spread @ nu[..., None]
    return torch.rsub(((similarities - mean) / scale).clamp(-1, 1), 0.5, alpha=0.5)
