"""What paint lets each volume see, in every layer: its own patches several times over, and the other's not at all.

Repeating a key n times adds log n to its logits, and leaving it out masks it. Unlike a mask, that is quick with every
attention backend.
"""

from dataclasses import dataclass
from math import isqrt
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from .terms import sent

if TYPE_CHECKING:
    from ..partpacker.dit import Attend

# For hiding, this share of paint counts as the whole patch: a sliver of an object is enough for a volume to make it.
SLIVER = 0.25


def repeats(claims: Tensor, paint_strength: float) -> Tensor:
    """How often each volume sees each patch [..., 2, L], from the share of it that is painted for each.

    A volume's repeats double its keys at most, before rounding: much paint must not drown the rest, nor be slow.
    """
    extra = (paint_strength * claims).expm1()
    extra = extra / extra.mean(dim=-1, keepdim=True).clamp(min=1)
    hidden = paint_strength * (claims.flip(-2) / SLIVER).clamp(max=1) >= 1
    return (1 + extra).round().long().masked_fill(hidden, 0)


@dataclass(frozen=True)
class Views:
    counts: Tensor  # [B, N, 1 + L]. The class token's is 1, so no volume is left without a key.
    # [B, 1, 1 + L]: hidden patches and those around them, where the plan's gates give way. An object is lost less
    # often if both volumes see what stands next to it.
    undimmed: Tensor
    rows: Tensor  # of the flattened [B, N, 1 + L], each as often as it counts
    lengths: list[int]  # [B N]

    @classmethod
    def of(cls, claims: Tensor, paint_strength: float, device: torch.device) -> "Views | None":
        """From claims [B, N, L] on the CPU. None if every volume sees every patch once."""
        seen = repeats(claims, paint_strength)
        if (seen == 1).all():
            return None
        hidden = (seen == 0).any(dim=1, keepdim=True).unflatten(-1, (isqrt(seen.shape[-1]), -1))
        around = F.max_pool2d(hidden.float(), 3, stride=1, padding=1).flatten(-2)
        counts = F.pad(seen, (1, 0), value=1)
        tensors = (counts, F.pad(around, (1, 0)) > 0, torch.repeat_interleave(counts.flatten()))
        sent_counts, undimmed, rows = (sent(tensor, device) for tensor in tensors)
        return cls(sent_counts, undimmed, rows, counts.sum(dim=-1).flatten().tolist())

    def attend(self, q: Tensor, k: Tensor, v: Tensor, attend: "Attend") -> Tensor:
        """q [B N, K, W] and k, v [B, N, 1 + L, W] -> [B N, K, W]."""
        keys, values = (x.flatten(0, 2).index_select(0, self.rows)[None].split(self.lengths, dim=1) for x in (k, v))
        return torch.cat([attend(*own) for own in zip(q.split(1), keys, values, strict=True)])
