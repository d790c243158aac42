"""Building blocks that the DiT, the decoder and the image encoder share."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

EPSILON = 1e-6

# (q [B, T, W], k [B, S, W], v [B, S, W], heads) -> [B, T, W], as ComfyUI's own attention functions.
Attention = Callable[[Tensor, Tensor, Tensor, int], Tensor]

_FASTEST_FIRST = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]


@dataclass(frozen=True)
class Layers:
    """Constructors of the layers that hold weights. ComfyUI passes its own, which stream and cast them."""

    linear: Callable[..., nn.Linear] = nn.Linear
    conv2d: Callable[..., nn.Module] = nn.Conv2d
    layer_norm: Callable[..., nn.Module] = nn.LayerNorm
    rms_norm: Callable[..., nn.Module] = nn.RMSNorm


def torch_attention(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    q, k, v = (rearrange(x, "b t (h d) -> b h t d", h=heads) for x in (q, k, v))
    with sdpa_kernel(_FASTEST_FIRST, set_priority=True):
        return rearrange(F.scaled_dot_product_attention(q, k, v), "b h t d -> b t (h d)")


def normalise(x: Tensor) -> Tensor:
    """LayerNorm with no learned parameters."""
    return F.layer_norm(x, x.shape[-1:], eps=EPSILON)


class FeedForward(nn.Module):
    def __init__(self, width: int, layers: Layers) -> None:
        super().__init__()
        self.net = nn.Sequential(layers.linear(width, 4 * width), nn.GELU(), layers.linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)


class CrossProjections(nn.Module):
    """The four linear layers of a cross-attention."""

    def __init__(self, width: int, context_width: int, layers: Layers) -> None:
        super().__init__()
        self.q_proj = layers.linear(width, width)
        self.k_proj = layers.linear(context_width, width)
        self.v_proj = layers.linear(context_width, width)
        self.out_proj = layers.linear(width, width)


class SelfAttention(nn.Module):
    """Queries and keys are normalised over the whole width, before the split into heads."""

    def __init__(self, width: int, heads: int, layers: Layers, learned_norm: bool) -> None:
        super().__init__()
        self.heads = heads
        self.qkv_proj = layers.linear(width, 3 * width)
        self.out_proj = layers.linear(width, width)
        self.q_norm: Callable[[Tensor], Tensor] = layers.rms_norm(width, eps=EPSILON) if learned_norm else normalise
        self.k_norm: Callable[[Tensor], Tensor] = layers.rms_norm(width, eps=EPSILON) if learned_norm else normalise

    def forward(self, x: Tensor, attention: Attention) -> Tensor:
        q, k, v = self.qkv_proj(x).chunk(3, dim=-1)
        return self.out_proj(attention(self.q_norm(q), self.k_norm(k), v, self.heads))


def loose_parameter(*shape: int) -> nn.Parameter:
    """A weight outside any layer. No host casts these, so a forward does it with `.to(x)`."""
    return nn.Parameter(torch.zeros(shape))
