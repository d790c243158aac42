"""PartPacker's diffusion transformer: two volumes of tokens that attend to one picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import SceneError
from ..kernels.fusions import add_norm
from ..kernels.products import AS_LOADED, Products, lends, normed
from .dinov2 import PATCH
from .layers import (
    EPSILON,
    Attention,
    CrossProjections,
    FeedForward,
    Layers,
    SelfAttention,
    loose_parameter,
    torch_attention,
)

CHANNELS = 64
TIME_FEATURES = 256
TIMESTEPS = 1000
# Of a block. These see every token in every step, and are nearly all of the linear layers' work.
BUSY_LAYERS = ("attn1.qkv_proj", "attn1.out_proj", "attn2.q_proj", "attn2.out_proj", "ff.net.0", "ff.net.2")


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


class Stream(NamedTuple):
    """The residual stream `h + gain update + constant`. The sum waits for the next norm, which does both at once."""

    h: Tensor  # [B, 2K, W]
    update: Tensor | None = None  # [B, 2K, W]
    gain: Tensor | None = None  # [B or 1, 1, W]
    constant: Tensor | None = None  # [B or 1, 1, W]

    def normalised(self, by: Modulation | None = None) -> tuple[Tensor, Tensor]:
        """The sum, and `LN(sum) (1 + scale) + shift`."""
        return add_norm(*self, by.shift if by else None, by.scale if by else None)


class Reading:
    """A context [B, 1 + L, C], and what each cross-attention makes of it. That is the same in every step.

    `keep` holds it for the next, which is right only while the weights stay as they are. It takes 200 MB a picture,
    so a batch's is never held.
    """

    def __init__(self, context: Tensor, keep: bool = False) -> None:
        self.context, self.keep = context, keep and len(context) == 1
        self._kept: dict[nn.Module, tuple[Tensor, ...]] = {}

    @cached_property
    def has_picture(self) -> Tensor:
        return self.context.flatten(1).any(dim=1)

    def by(self, layer: "CrossAttention") -> tuple[Tensor, ...]:
        read = self._kept.get(layer) or layer.read(self.context)
        if self.keep:
            self._kept[layer] = read
        return read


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

    def read(self, context: Tensor) -> tuple[Tensor, ...]:
        """The keys and the values. For one token, the output instead: a softmax over one key is 1 for any query."""
        v = self.v_proj(context)
        return (self.out_proj(v),) if context.shape[1] == 1 else (normed(self.k_norm, self.k_proj(context)), v)

    def forward(self, x: Tensor, k: Tensor, v: Tensor, attend: Attend, products: Products) -> Tensor:
        q = normed(self.q_norm, products(self.q_proj, x))
        return products(self.out_proj, attend(q, k.to(q.dtype), v.to(q.dtype)))


class Block(nn.Module):
    def __init__(self, config: DiTConfig, layers: Layers) -> None:
        super().__init__()
        self.attn1 = SelfAttention(config.width, config.heads, layers, learned_norm=True)
        self.attn2 = CrossAttention(config, layers)
        self.ff = FeedForward(config.width, layers)
        self.adaln_linear = layers.linear(config.width, 6 * config.width)

    def attend_to_self(self, stream: Stream, by: Modulation, attention: Attention, products: Products) -> Stream:
        h, x = stream.normalised(by)
        return Stream(h, self.attn1(x, attention, products), by.gain)

    def attend_to_picture(self, stream: Stream, reading: Reading, attend: Attend, products: Products) -> Stream:
        read = reading.by(self.attn2)
        if len(read) == 1:
            return stream._replace(constant=read[0])
        h, x = stream.normalised()
        return Stream(h, self.attn2(x, *read, attend, products))

    def feed_forward(self, stream: Stream, by: Modulation, products: Products) -> Stream:
        h, x = stream.normalised(by)
        return Stream(h, self.ff(x, products), by.gain)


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
        sigma = float(timestep[0]) / TIMESTEPS if gate is not None else None
        modulations = self.modulations(timestep, x.dtype)
        return self.velocities(x, modulations, [Reading(context)], gate, attention, sigma=sigma)[0]

    @property
    def blocks(self) -> Sequence[Block]:
        return cast(Sequence[Block], self.layers)

    def modulations(self, timestep: Tensor, dtype: torch.dtype) -> Tensor:
        """[B] -> [B, depth, 6, W]: the self-attention's shift, scale and gain, and then the feed-forward's."""
        time = F.silu(self.timestep_embed(timestep, dtype))
        return torch.stack([block.adaln_linear(time) for block in self.blocks], dim=1).unflatten(-1, (6, -1))

    def velocities(
        self,
        x: Tensor,
        modulations: Tensor,
        readings: Sequence[Reading],
        gate: AttentionGate | None = None,
        attention: Attention = torch_attention,
        products: Products = AS_LOADED,
        sigma: float | None = None,
    ) -> list[Tensor]:
        """One velocity for each context. A gate needs `sigma`, which is on the host so that no layer waits for it."""
        for reading in readings:
            self.check_context(reading.context)
        vectors = modulations.flatten(1, 2).split(1, dim=1)
        by = [Modulation(*vectors[start : start + 3]) for start in range(0, len(vectors), 3)]
        tokens = self.proj_in(x)
        tokens[:, x.shape[1] // 2 :] += self.part_embed.to(tokens)
        # No context has been seen yet, so the first self-attention serves them all.
        start = self.blocks[0].attend_to_self(Stream(tokens), by[0], attention, products)

        def velocity(reading: Reading) -> Tensor:
            stream, attend_in = start, self._cross_attention(reading, gate, attention, sigma)
            for index, block in enumerate(self.blocks):
                if index > 0:
                    stream = block.attend_to_self(stream, by[2 * index], attention, products)
                stream = block.attend_to_picture(stream, reading, attend_in(index), products)
                stream = block.feed_forward(stream, by[2 * index + 1], products)
            return self.proj_out(stream.normalised()[1])

        return [velocity(reading) for reading in readings]

    def reducible_layers(self) -> dict[str, nn.Module]:
        """Those that fewer bits are worth trying on, by name."""
        names = (f"layers.{index}.{name}" for index in range(self.config.depth) for name in BUSY_LAYERS)
        return {name: layer for name in names if lends(layer := self.get_submodule(name))}

    def _cross_attention(
        self, reading: Reading, gate: AttentionGate | None, attention: Attention, sigma: float | None
    ) -> Callable[[int], Attend]:
        """How each layer attends to the context."""

        def plain(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            return attention(q, k, v, self.config.heads)

        if gate is None or sigma is None:
            return lambda _layer: plain
        depth = self.config.depth
        return lambda layer: lambda q, k, v: gate(q, k, v, plain, Site(layer, depth, sigma, reading.has_picture))

    def check_context(self, context: Tensor) -> None:
        if context.shape[-1] != self.config.context_width:
            raise SceneError(
                f"The picture was encoded {context.shape[-1]} channels wide, but this flow model expects "
                f"{self.config.context_width}. Use the image encoder that belongs to it."
            )
