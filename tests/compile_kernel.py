"""Compiles the kernels down to machine code for three GPUs, which needs none, and prints each one's name."""

import re

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from st_core.kernels.launching import one_row_each
from st_core.kernels.norms import add_norm_kernel, rms_norm_kernel
from st_core.kernels.rounding import rows_to_fp8_kernel
from st_core.kernels.routing import route_kernel, specialisation
from st_core.settings import Transport


def build(kernel, types, constants, capabilities=(80, 89, 90)):
    """`types` are those of the first arguments."""
    warps, types = constants.pop("num_warps"), dict(zip(kernel.arg_names, types, strict=False))
    signature = {name: "constexpr" if name in constants else types[name] for name in kernel.arg_names}
    for capability in capabilities:
        source = ASTSource(kernel, signature, constants)
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": warps})
        assert compiled.asm["cubin"]
        print(re.search(r"\.target (\w+)", compiled.asm["ptx"])[1])


for volumes, absent in ((2, {"prior": None}), (16, {})):
    constants, warps = specialisation(volumes, 37 * 37, Transport())
    build(route_kernel, ["*fp32"] * 7 + ["fp32"] * 6 + ["i32"], constants | absent | {"num_warps": warps})
for absent in ((), ("update", "gain", "constant", "shift", "scale", "sum_out")):
    build(add_norm_kernel, ["*bf16"] * 8 + ["i32"], one_row_each(1536) | dict.fromkeys(absent))
build(rms_norm_kernel, ["*bf16"] * 3, one_row_each(1536) | {"STRIDE": 3 * 1536})
build(rows_to_fp8_kernel, ["*bf16", "*fp8e4nv", "*fp32"], one_row_each(6144) | {"GELU": True}, (89, 90))
