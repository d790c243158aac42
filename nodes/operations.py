"""ComfyUI's layers and attention, in the form that the networks take them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import comfy.ldm.modules.attention as host
import comfy.ops
import torch
from comfy.cli_args import args
from torch import Tensor

from ..st_core.kernels.attention import TORCH_BACKENDS, Attention, QuickestAttention, quickest_attention
from ..st_core.partpacker.layers import Layers, within_memory


class _Lending:
    def lend(self, x: Tensor, use: Callable[[Tensor, Tensor, Tensor | None], Any]) -> Any:
        """With its weights as ComfyUI would use them: streamed, cast and patched."""
        comfy.ops.run_every_op()
        weight, bias, loan = comfy.ops.cast_bias_weight(self, x, offloadable=True)
        try:
            return use(x, weight, bias)
        finally:
            comfy.ops.uncast_bias_weight(self, weight, bias, loan)


@cache
def _lending(layer: type) -> type:
    return type(layer.__name__, (_Lending, layer), {})


def comfy_layers(operations: Any, dtype: torch.dtype) -> Layers:
    """Operations that multiply in their own way, as `--fast` does with weights stored in FP8, are left to it."""
    idle = [comfy.ops.fp8_ops] * (dtype != torch.float8_e4m3fn)
    is_plain = operations in (comfy.ops.disable_weight_init, comfy.ops.manual_cast, *idle)
    linear = _lending(operations.Linear) if is_plain else operations.Linear
    constructors = (linear, operations.Conv2d, operations.LayerNorm, _lending(operations.RMSNorm))
    return Layers(*(partial(constructor, dtype=dtype) for constructor in constructors))


@cache
def _with_xformers() -> Attention:
    return QuickestAttention(TORCH_BACKENDS | {"xformers": host.attention_xformers})


def comfy_attention(transformer_options: dict[str, Any] | None = None) -> Attention:
    """The quickest on an NVIDIA card, unless a flag or a patch asks for another. Elsewhere, ComfyUI's own."""
    options = transformer_options or {}
    flags = (args.use_split_cross_attention, args.use_quad_cross_attention, args.use_flash_attention)
    is_chosen = any(flags) or "optimized_attention_override" in options

    def attend(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
        # By the tensors' device, which with --cpu-vae is not ComfyUI's main one.
        attention = host.optimized_attention_for_device(q.device)
        if q.is_cuda and torch.version.cuda and not is_chosen:
            return (_with_xformers() if attention is host.attention_xformers else quickest_attention)(q, k, v, heads)
        # Low-precision attention gave NaN latents on a similar model, and comfy-kitchen's ignores the keyword.
        if attention.__name__.endswith("int8"):
            attention = host.attention_pytorch
        keywords = {"transformer_options": options, "low_precision_attention": False}
        return within_memory(partial(attention, **keywords), q, k, v, heads)

    return attend
