"""Building blocks that the DiT, the decoder and the image encoder share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from ..kernels.attention import Attention, quickest_attention
from ..kernels.fusions import EPSILON
from ..kernels.products import AS_LOADED, Products, normed

# Elsewhere, as on MPS, attention holds all its scores at once: 8.6 GB for one chunk of the decoder's points.
FUSED_DEVICES = ("cuda", "cpu")
MOST_SCORES = 1 << 27


class Linear(nn.Linear):
    """Its weights may rest on the host, or in a narrower type: they come to the input for each product."""

    def lend(self, x: Tensor, use: Callable[[Tensor, Tensor, Tensor], Any]) -> Any:
        # Two steps, because one would convert the type on the host.
        weight = self.weight.to(x.device, non_blocking=x.is_cuda).to(x.dtype)
        return use(x, weight, self.bias.to(x.dtype))

    def forward(self, x: Tensor) -> Tensor:
        return self.lend(x, F.linear)


class RMSNorm(nn.RMSNorm):
    def lend(self, x: Tensor, use: Callable[[Tensor, Tensor, None], Any]) -> Any:
        return use(x, self.weight.to(x.dtype), None)


class PatchProjection(nn.Conv2d):
    """A convolution whose stride is its size, as the matrix product that it is. It needs no cuDNN."""

    def forward(self, x: Tensor) -> Tensor:
        side = self.kernel_size[0]
        patches = x.unfold(2, side, side).unfold(3, side, side)
        out = F.linear(rearrange(patches, "b c h w y x -> b h w (c y x)"), self.weight.flatten(1), self.bias)
        return rearrange(out, "b h w c -> b c h w")


@dataclass(frozen=True)
class Layers:
    """Constructors of the layers that hold weights. ComfyUI passes its own, which stream and cast them."""

    linear: Callable[..., nn.Linear] = Linear
    conv2d: Callable[..., nn.Module] = PatchProjection
    layer_norm: Callable[..., nn.Module] = nn.LayerNorm
    rms_norm: Callable[..., nn.Module] = RMSNorm


def torch_attention(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    return within_memory(quickest_attention, q, k, v, heads)


def within_memory(attention: Attention, q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    """Attends a block of queries at a time on a device that has no fused attention."""
    if q.device.type in FUSED_DEVICES:
        return attention(q, k, v, heads)
    rows = max(1, MOST_SCORES // (len(q) * heads * k.shape[1]))
    return torch.cat([attention(block, k, v, heads) for block in q.split(rows, dim=1)], dim=1)


def normalise(x: Tensor) -> Tensor:
    """LayerNorm with no learned parameters."""
    return F.layer_norm(x, x.shape[-1:], eps=EPSILON)


class FeedForward(nn.Module):
    def __init__(self, width: int, layers: Layers) -> None:
        super().__init__()
        self.net = nn.Sequential(layers.linear(width, 4 * width), nn.GELU(), layers.linear(4 * width, width))

    def forward(self, x: Tensor, products: Products = AS_LOADED) -> Tensor:
        return products.feed_forward(self.net[0], self.net[2], x)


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
        self.q_norm = layers.rms_norm(width, eps=EPSILON) if learned_norm else None
        self.k_norm = layers.rms_norm(width, eps=EPSILON) if learned_norm else None

    def forward(self, x: Tensor, attention: Attention, products: Products = AS_LOADED) -> Tensor:
        q, k, v = products.thirds(self.qkv_proj, x)
        q, k = (normalise(q), normalise(k)) if self.q_norm is None else (normed(self.q_norm, q), normed(self.k_norm, k))
        return products(self.out_proj, attention(q, k, v, self.heads))


def loose_parameter(*shape: int) -> nn.Parameter:
    """A weight outside any layer. No host casts these, so a forward does it with `.to(x)`."""
    return nn.Parameter(torch.zeros(shape))
