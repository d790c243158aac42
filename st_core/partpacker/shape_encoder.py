"""The encoding half of PartPacker's shape VAE: points on one volume's surface to its tokens."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .dit import CHANNELS
from .layers import Attention, CrossProjections, FeedForward, Layers, normalise, torch_attention
from .vae import POINT_FEATURES, point_features


@dataclass(frozen=True)
class ShapeEncoderConfig:
    """The released model. A checkpoint's shapes give the width, and its metadata may give the rest."""

    width: int = 1024
    heads: int = 16
    surface_points: int = 32768
    crease_points: int = 16384


class Perceiver(nn.Module):
    """A few points attend to many."""

    def __init__(self, config: ShapeEncoderConfig, layers: Layers) -> None:
        super().__init__()
        self.heads = config.heads
        self.attn = CrossProjections(config.width, config.width, layers)
        self.ff = FeedForward(config.width, layers)

    def forward(self, h: Tensor, cloud: Tensor, attention: Attention) -> Tensor:
        cross, cloud = self.attn, normalise(cloud)
        q, k = normalise(cross.q_proj(normalise(h))), normalise(cross.k_proj(cloud))
        h = h + cross.out_proj(attention(q, k, cross.v_proj(cloud), self.heads))
        return h + self.ff(normalise(h))


class ShapeEncoder(nn.Module):
    """It gives the posterior's mean, which is what the flow model was trained on, and so has no `proj_down_std`."""

    def __init__(self, config: ShapeEncoderConfig, layers: Layers = Layers()) -> None:
        super().__init__()
        self.config = config
        self.proj_input = layers.linear(POINT_FEATURES, config.width)
        self.perceiver = Perceiver(config, layers)
        self.perceiver_dorases = Perceiver(config, layers)
        self.norm_down = layers.layer_norm(config.width, eps=1e-5)
        self.proj_down_mean = layers.linear(config.width, CHANNELS)

    def forward(
        self,
        anchors: Tensor,
        surface: Tensor,
        creases: Tensor,
        dtype: torch.dtype = torch.float32,
        attention: Attention = torch_attention,
    ) -> Tensor:
        """A float32 token [B, K, 64] for each of the anchors [B, K, 3], from clouds [B, N, 3] and [B, M, 3].

        All points are float32, in the model's z-up box.
        """

        def embedded(points: Tensor) -> Tensor:
            return self.proj_input(point_features(points).to(dtype))

        queries = embedded(anchors)
        h = self.perceiver(queries, embedded(surface), attention)
        h = h + self.perceiver_dorases(queries, embedded(creases), attention)
        return self.proj_down_mean(self.norm_down(h)).float()
