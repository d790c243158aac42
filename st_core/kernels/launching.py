"""What every Triton launch here has in common."""

from contextlib import nullcontext
from typing import Any

import torch
import triton


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    """On the device of the first argument: Triton would take the current one."""
    with torch.cuda.device(arguments[0].device) if arguments[0].is_cuda else nullcontext():
        kernel[(programs,)](*arguments, **constants)


def one_row_each(width: int) -> dict[str, int]:
    """The compile-time arguments of a kernel whose program holds one row in registers."""
    return {"W": width, "BLOCK": triton.next_power_of_2(width), "num_warps": 4 if width < 4096 else 8}
