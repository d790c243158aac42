"""The choice between a kernel and its twin."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from ..errors import is_out_of_memory, one_line
from .measures import relative_error, rounding_limit, some_rows

logger = logging.getLogger(__name__)

Result = TypeVar("Result")


class WrongResultError(Exception):
    """A kernel ran, but did not give what its twin gives."""


def in_triton(module: str, function: str) -> Callable[..., Any]:
    """Imports only when it is called, because Triton may be absent."""
    return lambda *arguments: getattr(import_module(f".{module}", __package__), function)(*arguments)


@dataclass
class Switch(Generic[Result]):
    """Runs the kernel on CUDA until it fails, and the twin otherwise. Each kernel has its own, so it fails alone.

    The first call with each kind of arguments runs both and compares them. Neither may change its arguments.
    """

    name: str
    kernel: Callable[..., Result] | None
    twin: Callable[..., Result]
    failure: str | None = None
    _agreed: set[tuple[Any, ...]] = field(default_factory=set, init=False)

    def serves(self, x: Tensor) -> bool:
        """torch.compile fuses the twin by itself."""
        return x.is_cuda and self.kernel is not None and not torch.compiler.is_compiling()

    def __call__(self, *arguments: Any) -> Result:
        kernel = self.kernel
        if kernel is not None and self.serves(arguments[0]) and not any(map(_needs_gradient, arguments)):
            try:
                return self._compared(kernel(*arguments), arguments)
            except Exception as error:  # no Triton, no C compiler, too old a GPU: each fails in its own way
                if is_out_of_memory(error):
                    raise
                self.kernel, self.failure = None, one_line(error)[:200]
                level = logging.INFO if isinstance(error, ImportError) else logging.WARNING
                logger.log(level, "SceneTransporter: %s runs in plain torch (%s).", self.name, self.failure)
        return self.twin(*arguments)

    def _compared(self, result: Result, arguments: tuple[Any, ...]) -> Result:
        kind = tuple(getattr(each, "dtype", each if isinstance(each, bool) else type(each)) for each in arguments)
        if kind in self._agreed:
            return result
        pairs = list(zip(_samples(result), _samples(self.twin(*arguments)), strict=True))
        if all(wanted.isfinite().all() for _, (wanted, _) in pairs):  # or these arguments tell nothing
            for (given, _), (wanted, dtype) in pairs:
                limit = max(rounding_limit(dtype), rounding_limit(arguments[0].dtype))
                if not (error := relative_error(given, wanted)) <= limit:
                    raise WrongResultError(f"it differs from its twin by {error:.1e}")
            self._agreed.add(kind)
        return result


def _needs_gradient(argument: Any) -> bool:
    return torch.is_grad_enabled() and getattr(argument, "requires_grad", False)


def _samples(result: Any) -> list[tuple[Tensor, torch.dtype]]:
    return [(some_rows(each), each.dtype) for each in (result if isinstance(result, tuple) else [result])]
