"""Each measurement has a process of its own, and so the card to itself. This imports no torch, nor Triton with it."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_held: list[object] = []


def _forbid(*modules: str) -> None:
    for name in modules:
        assert name not in sys.modules
        sys.modules[name] = None  # type: ignore[assignment]


def _process(*forbidden: str) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _forbid, forbidden)


def apart(work: Callable[..., T], *arguments: Any, without: tuple[str, ...] = ()) -> T:
    """In a new process, in which the packages `without` cannot be imported."""
    with _process(*without) as process:
        return process.submit(work, *arguments).result()


def _fill(device: str, spare: int) -> None:
    import torch

    _held.append(torch.empty(max(0, torch.cuda.mem_get_info(device)[0] - spare), dtype=torch.uint8, device=device))


@contextmanager
def card_filled(device: str, spare: int) -> Iterator[None]:
    """Another process holds all of the card's free memory but `spare` bytes."""
    with _process() as process:
        process.submit(_fill, device, spare).result()
        yield
