"""How a network multiplies by its weights: as it was loaded, or with some layers in fewer bits.

A fused step needs a layer's weights themselves, which a host may stream, cast or patch. So it borrows them for one
call, through the layer's `lend`. One layer lends at a time, since a host may pass them all through one buffer.
"""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import is_out_of_memory, one_line
from .formats import Format
from .fusions import linear_gelu, rms_norm

logger = logging.getLogger(__name__)


def lends(layer: Any) -> bool:
    """Whether its weights are all there is to it. Some LoRA loaders replace or hook a layer's forward."""
    is_own_forward = getattr(layer.forward, "__func__", None) is type(layer).forward
    return hasattr(layer, "lend") and is_own_forward and not (layer._forward_hooks or layer._forward_pre_hooks)


def normed(norm: Any, x: Tensor) -> Tensor:
    """Through an RMSNorm layer."""
    return norm.lend(x, lambda x, weight, _: rms_norm(x, weight)) if lends(norm) else norm(x)


def _three_products(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
    return tuple(F.linear(x, *third) for third in zip(weight.chunk(3), bias.chunk(3), strict=True))


class Products:
    """In the type that the network was loaded in."""

    def __call__(self, layer: nn.Module, x: Tensor) -> Tensor:
        return layer(x)

    def thirds(self, layer: Any, x: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values. Without the kernel, three products are quicker than normalising two slices."""
        if x.is_cuda and not rms_norm.serves(x) and lends(layer):
            return layer.lend(x, _three_products)
        return layer(x).chunk(3, dim=-1)

    def feed_forward(self, up: Any, down: nn.Module, x: Tensor) -> Tensor:
        return down(up.lend(x, linear_gelu) if lends(up) else F.gelu(up(x)))

    def checked(self, forward: Callable[["Products"], Tensor]) -> Tensor:
        """Runs a whole forward."""
        return forward(self)


AS_LOADED = Products()


class UnusableFormatError(Exception):
    """The card, the build of torch or a library refused a product."""


@dataclass
class Reduced(Products):
    """`layers` in the format, and the rest in `dtype`. A float16 result stays float16, and attention follows it."""

    format: Format
    layers: Collection[nn.Module]
    dtype: torch.dtype
    given_up: str | None = None  # why

    def __call__(self, layer: Any, x: Tensor, gelu_first: bool = False) -> Tensor:
        if layer in self.layers and lends(layer):
            return layer.lend(x.half() if self.format.in_float16 else x, partial(self._product, gelu_first))
        return layer((F.gelu(x) if gelu_first else x).to(self.dtype))

    def thirds(self, layer: Any, x: Tensor) -> tuple[Tensor, ...]:
        return self(layer, x).chunk(3, dim=-1)

    def feed_forward(self, up: Any, down: nn.Module, x: Tensor) -> Tensor:
        if up in self.layers or down in self.layers:
            return self(down, self(up, x), gelu_first=True)
        return super().feed_forward(up, down, x)

    def checked(self, forward: Callable[[Products], Tensor]) -> Tensor:
        """Gives up for good if a product fails, or float16 overflows, on an input that the guard did not see."""
        if self.given_up:
            return forward(AS_LOADED)
        try:
            result = forward(self)
            if not self.format.in_float16 or result.isfinite().all():
                return result
            cause = "it overflowed"
        except UnusableFormatError as error:
            cause = str(error)
        result = forward(AS_LOADED)
        if result.isfinite().all():  # or the input is at fault
            self.given_up = cause
            logger.warning("SceneTransporter: going on without %s (%s).", self.format.name, cause)
        return result

    def _product(self, gelu_first: bool, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        try:
            return self.format.product(x.flatten(0, -2), weight, bias, gelu_first).unflatten(0, x.shape[:-1])
        except Exception as error:  # each refuses in its own way
            if is_out_of_memory(error):
                raise
            raise UnusableFormatError(one_line(error)[:200]) from error
