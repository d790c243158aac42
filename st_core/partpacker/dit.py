"""PartPacker's diffusion transformer: two volumes of tokens that attend to one picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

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


class Modulation(NamedTuple):
    """What the timestep does to one sublayer. Each is [B or 1, 1, W]."""

    shift: Tensor
    scale: Tensor
    gain: Tensor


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

    def modulation(self, time: Tensor) -> tuple[Modulation, Modulation]:
        """The self-attention's and the feed-forward's, for time [B or 1, W]."""
        chunks = self.adaln_linear(time)[:, None].chunk(6, dim=-1)
        return Modulation(*chunks[:3]), Modulation(*chunks[3:])

    def attend_to_self(self, h: Tensor, by: Modulation, attention: Attention) -> Tensor:
        return torch.addcmul(h, by.gain, self.attn1(modulate(h, by.shift, by.scale), attention))

    def attend_to_picture(self, h: Tensor, context: Tensor, attend: Attend) -> Tensor:
        return h + self.attn2(h, context, attend)

    def feed_forward(self, h: Tensor, by: Modulation) -> Tensor:
        return torch.addcmul(h, by.gain, self.ff(modulate(h, by.shift, by.scale)))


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

        start = self.proj_in(x)
        start[:, x.shape[1] // 2 :] += self.part_embed.to(start)
        time = F.silu(self.timestep_embed(timestep, start.dtype))
        blocks = cast(Sequence[Block], self.layers)
        modulations = [block.modulation(time) for block in blocks]
        # No context has been seen yet, so the first self-attention serves them all.
        start = blocks[0].attend_to_self(start, modulations[0][0], attention)

        def velocity(context: Tensor) -> Tensor:
            h, attend_in = start, self._cross_attention(context, gate, attention, sigma)
            for index, (block, (for_self, for_feed)) in enumerate(zip(blocks, modulations, strict=True)):
                if index > 0:
                    h = block.attend_to_self(h, for_self, attention)
                h = block.attend_to_picture(h, context, attend_in(index))
                h = block.feed_forward(h, for_feed)
            return self.proj_out(normalise(h))

        return [velocity(context) for context in contexts]

    def _cross_attention(
        self, context: Tensor, gate: AttentionGate | None, attention: Attention, sigma: float | None
    ) -> Callable[[int], Attend]:
        """How each layer attends to the context."""

        def plain(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            return attention(q, k, v, self.config.heads)

        if gate is None or sigma is None:
            return lambda _layer: plain
        has_picture = context.flatten(1).any(dim=1)
        return lambda layer: lambda q, k, v: gate(q, k, v, plain, Site(layer, self.config.depth, sigma, has_picture))

    def check_context(self, context: Tensor) -> None:
        if context.shape[-1] != self.config.context_width:
            raise SceneError(
                f"The picture was encoded {context.shape[-1]} channels wide, but this flow model expects "
                f"{self.config.context_width}. Use the image encoder that belongs to it."
            )
