"""`fusions.rows_to_fp8` in Triton."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .fusions import FP8, FP8_LARGEST, TINY
from .launching import launch, one_row_each

_LARGEST, _TINY = tl.constexpr(FP8_LARGEST), tl.constexpr(TINY)


@triton.jit
def rows_to_fp8_kernel(
    rows: tl.tensor,  # [R, W]
    out: tl.tensor,  # [R, W]
    scales: tl.tensor,  # [R, 1]
    GELU: tl.constexpr,
    W: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, column = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    x = tl.load(rows + row * W + column, column < W, 0.0).to(tl.float32)
    if GELU:
        x *= 0.5 + 0.5 * tl.erf(x * 0.7071067811865476)
    scale = tl.maximum(tl.max(tl.abs(x)) / _LARGEST, _TINY)
    tl.store(scales + row, scale)
    tl.store(out + row * W + column, (x / scale).to(out.dtype.element_ty), column < W)


def rows_to_fp8(x: Tensor, gelu_first: bool) -> tuple[Tensor, Tensor]:
    out, scales = x.new_empty(x.shape, dtype=FP8), x.new_empty(len(x), 1, dtype=torch.float32)
    launch(rows_to_fp8_kernel, len(x), x.contiguous(), out, scales, gelu_first, **one_row_each(x.shape[1]))
    return out, scales
