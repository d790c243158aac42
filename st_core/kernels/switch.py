"""The choice between a kernel and its twin."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from torch import Tensor

from ..errors import is_out_of_memory

logger = logging.getLogger(__name__)

Result = TypeVar("Result")


@dataclass
class Switch(Generic[Result]):
    """Runs the kernel on CUDA until it fails, and the twin otherwise. Each kernel has its own, so it fails alone."""

    name: str
    kernel: Callable[..., Result] | None  # imports Triton only when it is called, because that may be absent
    twin: Callable[..., Result]

    def __call__(self, first: Tensor, *rest: Any) -> Result:
        if first.is_cuda and self.kernel is not None:
            try:
                return self.kernel(first, *rest)
            except Exception as error:  # no Triton, no C compiler, too old a GPU: each fails in its own way
                if is_out_of_memory(error):
                    raise
                self.kernel = None
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                logger.warning("SceneTransporter: %s runs in plain torch, with the same result (%s).", self.name, cause)
        return self.twin(first, *rest)
