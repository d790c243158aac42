"""How far off and how quick something is on the card at hand, and a memory for what was decided from that."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

import torch
from torch import Tensor

from ..digests import cache_file
from ..version import VERSION

# Whatever changes which way is quickest, or right.
LIBRARIES = ("triton", "triton-windows", "comfy-kitchen", "xformers")
COMPARED_ROWS = 1024


def some_rows(x: Tensor) -> Tensor:
    """[..., C] -> a float32 copy of about a thousand rows, evenly spread. All of them might not fit on the card."""
    rows = x.reshape(-1, x.shape[-1])
    return rows[:: max(1, len(rows) // COMPARED_ROWS) | 1].to(torch.float32, copy=True)


def relative_error(given: Tensor, wanted: Tensor) -> float:
    given, wanted = given.float(), wanted.float()
    return float((given - wanted).norm() / wanted.norm().clamp(min=1e-30))


def rounding_limit(dtype: torch.dtype) -> float:
    """The most that two right ways of working in that type differ by. Products in float32 may round like float16."""
    return min(0.05, max(4 * torch.finfo(dtype).eps, 2e-3))


def now(device: torch.device | None = None) -> float:
    """Once the device has done all that it was given. By default that is the current card, if one is in use."""
    if device.type == "cuda" if device else torch.cuda.is_initialized():
        torch.cuda.synchronize(device)
    return time.perf_counter()


def seconds(work: Callable[[], Any], device: torch.device | None = None, repeats: int = 1) -> float:
    """The fewest of several runs."""
    times = []
    for _ in range(repeats):
        start = now(device)
        work()
        times.append(now(device) - start)
    return min(times)


@cache
def _machine(device: torch.device) -> list[Any]:
    card = [torch.cuda.get_device_name(device)] if device.type == "cuda" else []
    versions = [found.version for name in LIBRARIES for found in metadata.distributions(name=name)]
    return [VERSION, torch.__version__, *card, *versions]


def remembered(
    device: torch.device, question: list[Any], answer: Callable[[], Any], is_final: Callable[[Any], bool] = bool
) -> Any:
    """Asked once on each machine, which also keeps a seed's result from depending on how a timing came out."""
    key = json.dumps([*_machine(device), *question], default=str)
    file = cache_file(f"choices/{hashlib.sha256(key.encode()).hexdigest()[:32]}.json")
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads(file.read_bytes())["answer"]
    if not is_final(found := answer()):
        return found
    with suppress(OSError):  # a cache that cannot be written only costs time
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"question": json.loads(key), "answer": found}))
    return found
