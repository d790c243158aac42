"""Clocks and tables."""

import platform
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from st_core.kernels.measures import now, seconds


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """`seconds`, and the last run's result."""
    last: deque[Any] = deque(maxlen=1)
    return seconds(lambda: last.append(work()), repeats=repeats), last[0]


class Stopwatch(dict[str, float]):
    """Seconds by stage."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = now()
        yield
        self[name] = self.get(name, 0) + now() - start


def hardware(device: torch.device) -> str:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    return f"{name}, {torch.get_num_threads()} CPU threads, torch {torch.__version__}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print(flush=True)
