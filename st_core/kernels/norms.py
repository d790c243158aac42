"""`fusions.add_norm` and `fusions.rms_norm` in Triton. Each reads a token once, and works in float32."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .fusions import EPSILON
from .launching import launch, one_row_each

_EPSILON = tl.constexpr(EPSILON)


@triton.jit
def _row(start: tl.tensor, W: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    column = tl.arange(0, BLOCK)
    return tl.load(start + column, column < W, 0.0).to(tl.float32)


@triton.jit
def add_norm_kernel(
    h: tl.tensor,  # [B, T, W]
    update: tl.tensor,  # [B, T, W] or None
    gain: tl.tensor,  # this and the next three are [B, 1, W] or None
    constant: tl.tensor,
    shift: tl.tensor,
    scale: tl.tensor,
    sum_out: tl.tensor,  # [B, T, W], or None if nothing is added
    norm_out: tl.tensor,  # [B, T, W]
    tokens: tl.int32,
    W: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, column = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    at, item = row * W, row // tokens * W
    x = _row(h + at, W, BLOCK)
    if update is not None:
        change = _row(update + at, W, BLOCK)
        if gain is not None:
            change *= _row(gain + item, W, BLOCK)
        x += change
    if constant is not None:
        x += _row(constant + item, W, BLOCK)
    if sum_out is not None:
        tl.store(sum_out + at + column, x.to(sum_out.dtype.element_ty), column < W)
    x = tl.where(column < W, x - tl.sum(x) / W, 0.0)
    x *= tl.rsqrt(tl.sum(x * x) / W + _EPSILON)
    if shift is not None:
        x = x * (1 + _row(scale + item, W, BLOCK)) + _row(shift + item, W, BLOCK)
    tl.store(norm_out + at + column, x.to(norm_out.dtype.element_ty), column < W)


@triton.jit
def rms_norm_kernel(
    rows: tl.tensor,  # [R, W], STRIDE apart
    weight: tl.tensor,  # [W]
    out: tl.tensor,  # [R, W]
    STRIDE: tl.constexpr,
    W: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, column = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    x = _row(rows + row * STRIDE, W, BLOCK)
    x *= tl.rsqrt(tl.sum(x * x) / W + _EPSILON) * _row(weight, W, BLOCK)
    tl.store(out + row * W + column, x.to(out.dtype.element_ty), column < W)


def add_norm(h: Tensor, update: Tensor | None, *vectors: Tensor | None) -> tuple[Tensor, Tensor]:
    batch, tokens, width = h.shape
    h, update = h.contiguous(), None if update is None else update.contiguous()
    gain, constant, shift, scale = (None if v is None else v.expand(batch, 1, width).contiguous() for v in vectors)
    total, normed = None if update is None and constant is None else torch.empty_like(h), torch.empty_like(h)
    tensors = (h, update, gain, constant, shift, scale, total, normed)
    launch(add_norm_kernel, batch * tokens, *tensors, tokens, **one_row_each(width))
    return h if total is None else total, normed


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    rows, out = x.flatten(0, -2), x.new_empty(x.shape)
    rows = rows if rows.stride(1) == 1 else rows.contiguous()
    launch(rms_norm_kernel, len(rows), rows, weight.contiguous(), out, rows.stride(0), **one_row_each(x.shape[-1]))
    return out
