"""The decoding half of PartPacker's shape VAE: one volume's tokens to a field that is positive inside."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..settings import RESOLUTION
from .dit import CHANNELS
from .layers import (
    EPSILON,
    Attention,
    CrossProjections,
    FeedForward,
    Layers,
    SelfAttention,
    normalise,
    torch_attention,
)

OCTAVES = 8
POINT_FEATURES = 6 * OCTAVES + 3


@dataclass(frozen=True)
class DecoderConfig:
    """The released model. A checkpoint's shapes give the width and the depth, and its metadata may give the rest."""

    width: int = 1024
    depth: int = 24
    heads: int = 16
    resolution: int = RESOLUTION


def point_features(points: Tensor) -> Tensor:
    """[..., 3] -> [..., 51]: for each axis 8 sines and then 8 cosines, and last the point itself."""
    angles = points[..., None] * 2.0 ** torch.arange(OCTAVES, device=points.device)
    return torch.cat([torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(-2), points], dim=-1)


@dataclass(frozen=True)
class ThinQueries:
    """`q_proj(LN(proj_query(features)))` as one thin product: its input has only 51 degrees of freedom."""

    covariance: Tensor  # [52, 52], for the features and a constant 1: gives the variance that LN divides by
    weight: Tensor  # [W, 52]
    bias: Tensor  # [W]

    @classmethod
    def folded(cls, tensors: Mapping[str, Tensor]) -> "ThinQueries":
        """From the checkpoint's own tensors, since a host may stream or quantise a layer's."""
        basis = torch.column_stack([tensors["proj_query.weight"].float(), tensors["proj_query.bias"].float()])
        basis = basis - basis.mean(dim=0)
        weight, bias = (tensors[f"attn_query.attn.q_proj.{name}"].float() for name in ("weight", "bias"))
        return cls(basis.T @ basis / len(basis), weight @ basis, bias.clone())

    def to(self, like: Tensor) -> "ThinQueries":
        return ThinQueries(self.covariance.to(like.device), self.weight.to(like), self.bias.to(like))

    def __call__(self, features: Tensor) -> Tensor:
        """float32 [..., 51] -> [..., W]."""
        features = F.pad(features, (0, 1), value=1.0)
        variance = torch.linalg.vecdot(features @ self.covariance, features)[..., None]
        return F.linear((features * (variance + EPSILON).rsqrt()).to(self.weight.dtype), self.weight, self.bias)


class Block(nn.Module):
    def __init__(self, config: DecoderConfig, layers: Layers) -> None:
        super().__init__()
        self.attn = SelfAttention(config.width, config.heads, layers, learned_norm=False)
        self.ff = FeedForward(config.width, layers)

    def forward(self, h: Tensor, attention: Attention) -> Tensor:
        h = h + self.attn(normalise(h), attention)
        return h + self.ff(normalise(h))


class QueryBlock(nn.Module):
    def __init__(self, width: int, layers: Layers) -> None:
        super().__init__()
        self.attn = CrossProjections(width, width, layers)
        self.ff = FeedForward(width, layers)


class Decoder(nn.Module):
    def __init__(self, config: DecoderConfig, layers: Layers = Layers()) -> None:
        super().__init__()
        self.config = config
        self.proj_up = layers.linear(CHANNELS, config.width)
        self.decoder = nn.ModuleList(Block(config, layers) for _ in range(config.depth))
        self.proj_query = layers.linear(POINT_FEATURES, config.width)
        self.attn_query = QueryBlock(config.width, layers)
        self.norm_out = layers.layer_norm(config.width, eps=1e-5)
        self.proj_out = layers.linear(config.width, 1)
        self.thin_queries: ThinQueries | None = None  # set by a checkpoint

    def field(self, tokens: Tensor, attention: Attention = torch_attention) -> Callable[[Tensor], Tensor]:
        """tokens [K, 64] -> a function from points [P, 3], on any device, to float32 values [P]."""
        fields = self.fields(tokens[None], attention)

        def values(points: Tensor) -> Tensor:
            count = len(points)
            points = points.to(tokens.device, torch.float32, non_blocking=tokens.is_cuda)
            if tokens.is_cuda:  # cuDNN plans its attention anew for each length, so only a few lengths are used
                points = F.pad(points, (0, 0, 0, -count % min(4096, 2 ** (count - 1).bit_length())))
            return fields(points[None])[0, :count]

        return values

    def fields(self, tokens: Tensor, attention: Attention = torch_attention) -> Callable[[Tensor], Tensor]:
        """tokens [B, K, 64] -> a function from points [B, P, 3] to values [B, P]."""
        h = self.proj_up(tokens)
        for block in self.decoder:
            h = block(h, attention)
        h = normalise(h)
        cross = self.attn_query.attn
        k, v = normalise(cross.k_proj(h)), cross.v_proj(h)
        thin = self.thin_queries.to(h) if self.thin_queries and not self.training else None

        def values(points: Tensor) -> Tensor:
            features = point_features(points)
            u = self.proj_query(features.to(h.dtype))
            q = normalise(thin(features) if thin else cross.q_proj(normalise(u)))
            u = u + cross.out_proj(attention(q, k, v, self.config.heads))
            u = u + self.attn_query.ff(normalise(u))
            return self.proj_out(self.norm_out(u))[..., 0].float()

        return values
