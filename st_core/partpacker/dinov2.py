"""DINOv2, under the tensor names of the files on the hub, without its final norm."""

from dataclasses import dataclass
from math import isqrt
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import EPSILON, Attention, Layers, loose_parameter, torch_attention

PATCH = 14
HEAD_SIZE = 64
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class EncoderConfig:
    """dinov2-giant. Every field is read off a checkpoint's shapes."""

    width: int = 1536
    depth: int = 40
    hidden: int = 4096
    swiglu: bool = True
    positions: int = 1370


def _group(**members: nn.Module | nn.Parameter) -> Any:
    """A module that only gives its members the names that the checkpoint uses."""
    module = nn.Module()
    for name, member in members.items():
        setattr(module, name, member)
    return module


class Block(nn.Module):
    def __init__(self, config: EncoderConfig, layers: Layers) -> None:
        super().__init__()
        width, hidden, linear = config.width, config.hidden, layers.linear
        self.swiglu = config.swiglu
        self.norm1 = layers.layer_norm(width, eps=EPSILON)
        self.attention = _group(
            attention=_group(query=linear(width, width), key=linear(width, width), value=linear(width, width)),
            output=_group(dense=linear(width, width)),
        )
        self.layer_scale1 = _group(lambda1=loose_parameter(width))
        self.norm2 = layers.layer_norm(width, eps=EPSILON)
        if config.swiglu:
            self.mlp = _group(weights_in=linear(width, 2 * hidden), weights_out=linear(hidden, width))
        else:
            self.mlp = _group(fc1=linear(width, hidden), fc2=linear(hidden, width))
        self.layer_scale2 = _group(lambda1=loose_parameter(width))

    def forward(self, h: Tensor, attention: Attention) -> Tensor:
        x, project = self.norm1(h), self.attention.attention
        attended = attention(project.query(x), project.key(x), project.value(x), h.shape[-1] // HEAD_SIZE)
        h = torch.addcmul(h, self.layer_scale1.lambda1.to(h), self.attention.output.dense(attended))
        return torch.addcmul(h, self.layer_scale2.lambda1.to(h), self._feed_forward(self.norm2(h)))

    def _feed_forward(self, x: Tensor) -> Tensor:
        if self.swiglu:
            gate, value = self.mlp.weights_in(x).chunk(2, dim=-1)
            return self.mlp.weights_out(F.silu(gate) * value)
        return self.mlp.fc2(F.gelu(self.mlp.fc1(x)))


class Encoder(nn.Module):
    def __init__(self, config: EncoderConfig, layers: Layers = Layers()) -> None:
        super().__init__()
        self.config = config
        self.embeddings = _group(
            cls_token=loose_parameter(1, 1, config.width),
            position_embeddings=loose_parameter(1, config.positions, config.width),
            patch_embeddings=_group(projection=layers.conv2d(3, config.width, PATCH, stride=PATCH)),
        )
        self.encoder = _group(layer=nn.ModuleList(Block(config, layers) for _ in range(config.depth)))

    def forward(
        self, pixels: Tensor, size: int, dtype: torch.dtype = torch.float32, attention: Attention = torch_attention
    ) -> Tensor:
        """Square pictures [B, H, H, 3] in [0, 1], resized to `size` -> the float32 context [B, 1 + L, width]."""
        x = rearrange(pixels.float(), "b h w c -> b c h w")
        if x.shape[-1] != size:
            x = F.interpolate(x, size=(size, size), mode="bilinear", antialias=True)
        x = (x - x.new_tensor(IMAGENET_MEAN)[:, None, None]) / x.new_tensor(IMAGENET_STD)[:, None, None]
        patches = rearrange(self.embeddings.patch_embeddings.projection(x.to(dtype)), "b c h w -> b (h w) c")
        h = torch.cat([self.embeddings.cls_token.to(patches).expand(len(x), -1, -1), patches], dim=1)
        h = h + self._positions(size // PATCH, x.device).to(h)
        for block in self.encoder.layer:
            h = block(h, attention)
        return F.layer_norm(h.float(), h.shape[-1:], eps=1e-5)

    def _positions(self, side: int, device: torch.device) -> Tensor:
        """The learned position embeddings, resampled to a grid of side x side patches: [1, 1 + L, width]."""
        positions = self.embeddings.position_embeddings.to(device, torch.float32)
        learned_side = isqrt(self.config.positions - 1)
        if side == learned_side:
            return positions
        grid = rearrange(positions[:, 1:], "1 (h w) c -> 1 c h w", h=learned_side)
        grid = F.interpolate(grid, size=(side, side), mode="bicubic")
        return torch.cat([positions[:, :1], rearrange(grid, "1 c h w -> 1 (h w) c")], dim=1)
