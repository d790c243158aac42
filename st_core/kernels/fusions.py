"""The networks' fused steps: for each, its twin in plain torch and the switch that picks between the two."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .switch import Switch, in_triton

EPSILON = 1e-6
FP8, FP8_LARGEST = torch.float8_e4m3fn, 448.0
TINY = 1e-12  # keeps a row of zeros from dividing by zero


def _add_norm(
    h: Tensor,  # [B, T, W]
    update: Tensor | None,  # [B, T, W]
    gain: Tensor | None,  # this and the rest are [B or 1, 1, W]
    constant: Tensor | None,
    shift: Tensor | None,
    scale: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """`h + gain update + constant`, and `LN(that) (1 + scale) + shift`. What is None is left out."""
    if update is not None:
        h = h + update if gain is None else torch.addcmul(h, gain, update)
    if constant is not None:
        h = h + constant
    if shift is None or scale is None:
        return h, F.layer_norm(h, h.shape[-1:], eps=EPSILON)
    if len(shift) == 1:  # one timestep makes this a plain affine LayerNorm: one pass instead of three
        return h, F.layer_norm(h, h.shape[-1:], 1 + scale[0, 0], shift[0, 0], EPSILON)
    return h, torch.addcmul(shift, F.layer_norm(h, h.shape[-1:], eps=EPSILON), 1 + scale)


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    """x [B, T, W] may be a slice of a wider tensor, which torch copies first."""
    return F.rms_norm(x, x.shape[-1:], weight, EPSILON)


def _linear_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(F.linear(x, weight, bias))


def _gelu_inside_product(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """cuBLAS has only the tanh form. It strays less than rounding the product to bfloat16 does, which it skips."""
    if x.dtype != torch.bfloat16:
        return _linear_gelu(x, weight, bias)
    return torch._addmm_activation(bias, x.flatten(0, -2), weight.T, use_gelu=True).unflatten(0, x.shape[:-1])


def scaled_to_fp8(x: Tensor, largest: Tensor) -> tuple[Tensor, Tensor]:
    """x in eight bits, and the float32 scale that brings it back, given its largest sizes."""
    scale = (largest / FP8_LARGEST).clamp(min=max(TINY, torch.finfo(x.dtype).tiny))
    return (x / scale).to(FP8), scale.float()


def _rows_to_fp8(x: Tensor, gelu_first: bool) -> tuple[Tensor, Tensor]:
    """[R, W] -> [R, W] in eight bits, and each row's scale [R, 1]."""
    x = F.gelu(x) if gelu_first else x
    return scaled_to_fp8(x, torch.linalg.vector_norm(x, torch.inf, dim=1, keepdim=True))


add_norm = Switch("the residual's norm", in_triton("norms", "add_norm"), _add_norm)
rms_norm = Switch("the norm of queries and keys", in_triton("norms", "rms_norm"), _rms_norm)
linear_gelu = Switch("the feed-forward's GELU", _gelu_inside_product, _linear_gelu)
rows_to_fp8 = Switch("rounding to FP8", in_triton("rounding", "rows_to_fp8"), _rows_to_fp8)
