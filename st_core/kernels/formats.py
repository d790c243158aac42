"""Products in fewer bits than the network was loaded in.

Weights are rounded anew in each product, as its input is, which is several times their size. That holds no second
copy of them, and stays right when a host streams or patches them.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .fusions import rows_to_fp8, scaled_to_fp8

ROTATED_TOGETHER = 256  # channels


@dataclass(frozen=True)
class Format:
    name: str
    # (x [R, C], weight [O, C], bias [O], whether GELU comes first) -> [R, O], all in one type
    product: Callable[[Tensor, Tensor, Tensor, bool], Tensor]
    layer_limit: float  # a layer that strays further than this is kept as it was loaded
    forward_limit: float  # and so are more, until a whole forward is within this
    in_float16: bool = False  # whether that type is float16, rather than the network's


def _plain(x: Tensor, weight: Tensor, bias: Tensor, gelu_first: bool) -> Tensor:
    return F.linear(F.gelu(x) if gelu_first else x, weight, bias)


def _fp8_product(x: tuple[Tensor, Tensor], weight: tuple[Tensor, Tensor], bias: Tensor) -> Tensor:
    return torch._scaled_mm(x[0], weight[0].T, x[1], weight[1].T, bias, out_dtype=bias.dtype, use_fast_accum=True)


def _fp8_by_row(x: Tensor, weight: Tensor, bias: Tensor, gelu_first: bool) -> Tensor:
    return _fp8_product(rows_to_fp8(x, gelu_first), rows_to_fp8(weight, False), bias)


def _fp8_by_tensor(x: Tensor, weight: Tensor, bias: Tensor, gelu_first: bool) -> Tensor:
    """For builds of torch that cannot scale by row, as on Windows."""
    x = F.gelu(x) if gelu_first else x
    rounded = (scaled_to_fp8(each, torch.linalg.vector_norm(each, torch.inf).view(1, 1)) for each in (x, weight))
    return _fp8_product(next(rounded), next(rounded), bias)


def _int8(x: Tensor, weight: Tensor, bias: Tensor, gelu_first: bool) -> Tensor:
    """A Hadamard rotation first spreads each outlier over many channels."""
    from comfy_kitchen import int8_linear
    from comfy_kitchen.tensor import TensorWiseINT8Layout

    # It takes groups whose size is a power of 4.
    group = next(size for size in (ROTATED_TOGETHER, 64, 16, 4) if x.shape[1] % size == 0)
    rotation = {"convrot": True, "convrot_groupsize": group}
    codes, rounding = TensorWiseINT8Layout.quantize(weight, per_channel=True, **rotation)
    activation = "gelu_tanh" if gelu_first else None
    return int8_linear(x, codes, rounding.scale, bias, x.dtype, input_act=activation, **rotation)


# float16 may stray as far as bfloat16 does. docs/performance.md gives the reasons for the limits of eight bits.
FLOAT16 = Format("float16", _plain, 0.004, 0.02, in_float16=True)
FP8_BY_ROW = Format("fp8 by row", _fp8_by_row, 0.06, 0.1)
FP8_BY_TENSOR = replace(FP8_BY_ROW, name="fp8 by tensor", product=_fp8_by_tensor)
INT8 = replace(FP8_BY_ROW, name="int8", product=_int8)
INT8_IN_FLOAT16 = replace(INT8, name="int8 in float16", in_float16=True)


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def formats_to_try(device: torch.device, dtype: torch.dtype, eight_bits: bool) -> list[Format]:
    """For a network that computes in `dtype`. Only NVIDIA's cards have any."""
    if device.type != "cuda" or torch.version.cuda is None:
        return []
    capability = torch.cuda.get_device_capability(device)
    has_fp8 = eight_bits and capability >= (8, 9)
    has_int8 = eight_bits and capability >= (7, 5) and find_spec("comfy_kitchen") is not None
    if dtype == torch.float32 and not has_bfloat16(device):
        return [FLOAT16, *[INT8_IN_FLOAT16] * has_int8]
    # Before 2.8, torch's product by row was written for the H100 alone.
    has_rows = has_fp8 and (capability == (9, 0) or torch.__version__ >= "2.8")
    return [FP8_BY_ROW] * has_rows + [FP8_BY_TENSOR] * has_fp8 + [INT8] * has_int8


def host_settings() -> list[Any]:
    """What a host may have switched that changes a format's error or its speed."""
    kitchen = sys.modules.get("comfy_kitchen")
    disabled = [name for name, state in kitchen.list_backends().items() if state["disabled"]] if kitchen else []
    return [getattr(torch.backends.cuda.matmul, "allow_fp16_accumulation", False), *disabled]
