"""Clocks and tables."""

import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The fewest seconds of several runs, and the result."""
    seconds = []
    for _ in range(repeats):
        start = now()
        result = work()
        seconds.append(now() - start)
    return min(seconds), result


class Stopwatch(dict[str, float]):
    """Seconds by stage."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = now()
        yield
        self[name] = self.get(name, 0) + now() - start


class Tape:
    """An analytic field's values, recorded on the first pass and replayed on later ones, so that they cost nothing.

    A search asks for the same points in the same order each time.
    """

    def __init__(self, field: Callable[[Tensor], Tensor], device: torch.device | str = "cpu") -> None:
        self.field, self.device = field, device
        self.answers: list[Tensor] = []
        self.position = 0

    def rewound(self) -> "Tape":
        self.position = 0
        return self

    def __call__(self, points: Tensor) -> Tensor:
        if self.position == len(self.answers):
            self.answers.append(self.field(points.to(self.device)))
        self.position += 1
        return self.answers[self.position - 1]

    @property
    def queries(self) -> int:
        return sum(map(len, self.answers))


def hardware(device: torch.device) -> str:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    return f"{name}, {torch.get_num_threads()} CPU threads, torch {torch.__version__}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print(flush=True)
