"""Building blocks that the DiT, the decoder and the image encoder share."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..errors import is_out_of_memory, one_line

EPSILON = 1e-6

# (q [B, T, W], k [B, S, W], v [B, S, W], heads) -> [B, T, W], as ComfyUI's own attention functions.
Attention = Callable[[Tensor, Tensor, Tensor, int], Tensor]

_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# Elsewhere, as on MPS, attention holds all its scores at once: 8.6 GB for one chunk of the decoder's points.
FUSED_DEVICES = ("cuda", "cpu")
MOST_SCORES = 1 << 27

logger = logging.getLogger(__name__)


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

    linear: Callable[..., nn.Linear] = nn.Linear
    conv2d: Callable[..., nn.Module] = PatchProjection
    layer_norm: Callable[..., nn.Module] = nn.LayerNorm
    rms_norm: Callable[..., nn.Module] = nn.RMSNorm


def torch_attention(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    return within_memory(_fastest_attention, q, k, v, heads)


def within_memory(attention: Attention, q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    """Attends a block of queries at a time on a device that has no fused attention."""
    if q.device.type in FUSED_DEVICES:
        return attention(q, k, v, heads)
    rows = max(1, MOST_SCORES // (len(q) * heads * k.shape[1]))
    return torch.cat([attention(block, k, v, heads) for block in q.split(rows, dim=1)], dim=1)


def _fastest_attention(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    """cuDNN's, until it fails where another backend works, as with a mismatched library or driver."""
    q, k, v = (rearrange(x, "b t (h d) -> b h t d", h=heads) for x in (q, k, v))

    def attend(backends: list[SDPBackend]) -> Tensor:
        with sdpa_kernel(backends, set_priority=True):
            return rearrange(F.scaled_dot_product_attention(q, k, v), "b h t d -> b t (h d)")

    if not torch.backends.cuda.cudnn_sdp_enabled():
        return attend(_WITHOUT_CUDNN)
    try:
        return attend([SDPBackend.CUDNN_ATTENTION, *_WITHOUT_CUDNN])
    except RuntimeError as error:  # not all of cuDNN's errors name it
        if is_out_of_memory(error):
            raise
        attended = attend(_WITHOUT_CUDNN)
        torch.backends.cuda.enable_cudnn_sdp(False)
        logger.warning("SceneTransporter: cuDNN failed, so attention runs without it (%.200s).", one_line(error))
        return attended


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
