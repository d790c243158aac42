"""`doctor`'s lines on the kernels and on attention, from one layer of the released size with random weights."""

from collections.abc import Iterator
from typing import Any

import torch

from ..devices import pick_dtype
from ..kernels import fusions
from ..kernels.attention import TORCH_BACKENDS, time_backends
from ..kernels.formats import FP8_BY_ROW, formats_to_try
from ..kernels.switch import Switch, WrongResultError
from ..partpacker.dit import CHANNELS, DiT, DiTConfig
from ..partpacker.guidance import Guidance
from ..transport.gate import Gate
from ..transport.routing import route

FAULT = "FAULT"


@torch.no_grad()
def kernel_lines(device: torch.device, config: DiTConfig = DiTConfig(depth=1)) -> Iterator[str]:
    """Each switch compares its kernel with the twin when it is first used."""
    dtype, side = pick_dtype(device), config.patches_a_side
    dit, context = DiT(config).to(device, dtype), torch.randn(1, 1 + side**2, config.context_width).to(device, dtype)
    gate = Gate(edges=torch.rand(side, side), layers_to=1.0)
    Guidance(dit, context, config.cfg, gate)(torch.randn(1, 2 * config.tokens, CHANNELS).to(device), 0.5)
    switches: list[Switch[Any]] = [route, fusions.add_norm, fusions.rms_norm, fusions.linear_gelu]
    formats = formats_to_try(device, dtype, eight_bits=True)
    if FP8_BY_ROW in formats:
        fusions.rows_to_fp8(context[0], True)
        switches.append(fusions.rows_to_fp8)
    yield "Kernels:"
    for switch in switches:
        fault = f"{FAULT}: " * str(switch.failure).startswith(WrongResultError.__name__)
        state = f"{fault}runs in plain torch ({switch.failure})" if switch.failure else "agrees with its twin"
        yield f"  {switch.name}: {state}"
    tokens = context.new_empty(1, 2 * config.tokens, config.width)
    times = time_backends(TORCH_BACKENDS, tokens, tokens, tokens, config.heads)
    findings = [
        f"{name} {FAULT}: wrong" if took is None else f"{name} {1000 * took:.2f} ms" for name, took in times.items()
    ]
    yield "Self-attention: " + (", ".join(findings) or "unfused")
    yield "Fewer bits to try: " + (", ".join(each.name for each in formats) or "none")
