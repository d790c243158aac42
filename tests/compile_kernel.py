"""Compiles the kernel down to machine code for three GPUs, which needs none, and prints each one's name."""

import re

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from st_core.kernels.routing import route_kernel, specialisation
from st_core.settings import Transport

for volumes, absent in ((2, {"prior": None}), (16, {})):
    constants, warps = specialisation(volumes, 37 * 37, Transport())
    constants |= absent
    types = dict.fromkeys(route_kernel.arg_names[:7], "*fp32") | {"iterations": "i32"}
    signature = {name: "constexpr" if name in constants else types.get(name, "fp32") for name in route_kernel.arg_names}
    for capability in (80, 89, 90):
        source = ASTSource(route_kernel, signature, constants)
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": warps})
        assert compiled.asm["cubin"]
        print(re.search(r"\.target (\w+)", compiled.asm["ptx"])[1])
