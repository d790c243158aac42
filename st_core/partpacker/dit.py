"""PartPacker's diffusion transformer: two volumes of tokens that attend to one picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import SceneError
from .dinov2 import PATCH
from .layers import (
    EPSILON,
    Attention,
    CrossProjections,
    FeedForward,
    Layers,
    SelfAttention,
    loose_parameter,
    normalise,
    torch_attention,
)

CHANNELS = 64
TIME_FEATURES = 256
TIMESTEPS = 1000


@dataclass(frozen=True)
class DiTConfig:
    """The released model. A checkpoint's shapes give the first three fields, and its metadata may give the rest."""

    width: int = 1536
    depth: int = 24
    context_width: int = 1536
    heads: int = 16
    tokens: int = 4096
    picture_size: int = 518
    shift: float = 3.0
    cfg: float = 7.0

    @property
    def patches_a_side(self) -> int:
        return self.picture_size // PATCH


class Site(NamedTuple):
    """Where and when a cross-attention runs."""

    layer: int
    depth: int
    sigma: float
    has_picture: Tensor  # bool [B]: false where the context is all zeros


Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
# (q [B, 2K, W], k [B, 1 + L, W], v [B, 1 + L, W], attend, site) -> attended values [B, 2K, W]
AttentionGate = Callable[[Tensor, Tensor, Tensor, Attend, Site], Tensor]


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """`LN(x) (1 + scale) + shift` for x [B, T, W] and shift, scale [B or 1, 1, W]."""
    if len(shift) == 1:
        # One timestep makes this a plain affine LayerNorm: one pass over x instead of three, with no compiler.
        return F.layer_norm(x, x.shape[-1:], 1 + scale[0, 0], shift[0, 0], EPSILON)
    return torch.addcmul(shift, normalise(x), 1 + scale)


class TimestepEmbedding(nn.Module):
    def __init__(self, width: int, layers: Layers) -> None:
        super().__init__()
        self.mlp = nn.Sequential(layers.linear(TIME_FEATURES, width), nn.SiLU(), layers.linear(width, width))

    def forward(self, timestep: Tensor, dtype: torch.dtype) -> Tensor:
        half = TIME_FEATURES // 2
        frequencies = 10000 ** (-torch.arange(half, device=timestep.device) / half)
        angles = timestep.float()[:, None] * frequencies
        return self.mlp(torch.cat([angles.cos(), angles.sin()], dim=-1).to(dtype))


class CrossAttention(CrossProjections):
    def __init__(self, config: DiTConfig, layers: Layers) -> None:
        super().__init__(config.width, config.context_width, layers)
        self.q_norm = layers.rms_norm(config.width, eps=EPSILON)
        self.k_norm = layers.rms_norm(config.width, eps=EPSILON)

    def forward(self, h: Tensor, context: Tensor, attend: Attend) -> Tensor:
        v = self.v_proj(context)
        if context.shape[1] == 1:
            return self.out_proj(v)  # a softmax over one key is 1, whatever the query
        q = self.q_norm(self.q_proj(normalise(h)))
        return self.out_proj(attend(q, self.k_norm(self.k_proj(context)), v))


class Block(nn.Module):
    def __init__(self, config: DiTConfig, layers: Layers) -> None:
        super().__init__()
        self.attn1 = SelfAttention(config.width, config.heads, layers, learned_norm=True)
        self.attn2 = CrossAttention(config, layers)
        self.ff = FeedForward(config.width, layers)
        self.adaln_linear = layers.linear(config.width, 6 * config.width)

    def forward(
        self,
        states: list[Tensor],
        time: Tensor,
        contexts: Sequence[Tensor],
        attention: Attention,
        attends: Sequence[Attend],
    ) -> list[Tensor]:
        """One state [B, 2K, W] out per context. A single state in is shared up to the cross-attention."""
        shift, scale, gain, ff_shift, ff_scale, ff_gain = self.adaln_linear(time)[:, None].chunk(6, dim=-1)
        states = [torch.addcmul(h, gain, self.attn1(modulate(h, shift, scale), attention)) for h in states]
        if len(states) == 1:
            states = states * len(contexts)
        states = [h + self.attn2(h, c, attend) for h, c, attend in zip(states, contexts, attends, strict=True)]
        return [torch.addcmul(h, ff_gain, self.ff(modulate(h, ff_shift, ff_scale))) for h in states]


class DiT(nn.Module):
    def __init__(self, config: DiTConfig, layers: Layers = Layers()) -> None:
        super().__init__()
        self.config = config
        self.part_embed = loose_parameter(1, config.width)
        self.proj_in = layers.linear(CHANNELS, config.width)
        self.timestep_embed = TimestepEmbedding(config.width, layers)
        self.layers = nn.ModuleList(Block(config, layers) for _ in range(config.depth))
        self.proj_out = layers.linear(config.width, CHANNELS)

    def forward(
        self,
        x: Tensor,
        timestep: Tensor,
        context: Tensor,
        gate: AttentionGate | None = None,
        attention: Attention = torch_attention,
    ) -> Tensor:
        """The velocity [B, 2K, 64] at x [B, 2K, 64], for timestep [B or 1] (1000 sigma) and context [B, 1 + L, C]."""
        return self.velocities(x, timestep, [context], gate, attention)[0]

    def velocities(
        self,
        x: Tensor,
        timestep: Tensor,
        contexts: Sequence[Tensor],
        gate: AttentionGate | None = None,
        attention: Attention = torch_attention,
        sigma: float | None = None,
    ) -> list[Tensor]:
        """One velocity per context. A caller that knows `sigma` saves the gate a read from the device."""
        for context in contexts:
            self.check_context(context)
        if sigma is None and gate is not None:
            sigma = float(timestep[0]) / TIMESTEPS
        attend = partial(_attend, attention, self.config.heads)
        has_picture = [context.flatten(1).any(dim=1) for context in contexts]

        h = self.proj_in(x)
        h[:, x.shape[1] // 2 :] += self.part_embed.to(h)
        time = F.silu(self.timestep_embed(timestep, h.dtype))
        states = [h]
        for index, block in enumerate(self.layers):
            attends: list[Attend] = [attend] * len(contexts)
            if gate is not None and sigma is not None:
                sites = (Site(index, self.config.depth, sigma, flags) for flags in has_picture)
                attends = [partial(_attend_gated, gate, attend, site) for site in sites]
            states = block(states, time, contexts, attention, attends)
        return [self.proj_out(normalise(h)) for h in states]

    def check_context(self, context: Tensor) -> None:
        if context.shape[-1] != self.config.context_width:
            raise SceneError(
                f"The picture was encoded {context.shape[-1]} channels wide, but this flow model expects "
                f"{self.config.context_width}. Use the image encoder that belongs to it."
            )


def _attend(attention: Attention, heads: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return attention(q, k, v, heads)


def _attend_gated(gate: AttentionGate, attend: Attend, site: Site, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return gate(q, k, v, attend, site)
