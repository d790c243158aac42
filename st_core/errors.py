"""Errors whose message is written for the user."""

import sys
from importlib import import_module
from types import ModuleType

# As torch's allocators, CUDA's libraries, Metal, and a failed mapping of a file on each system put it.
OUT_OF_MEMORY_WORDS = (
    "out of memory",
    "allocation on device",
    "alloc_failed",
    "invalid buffer size",
    "allocate memory",
    "not enough memory",
    "paging file",
    "error 1455",  # Windows' "the paging file is too small", in any language
    "error code: <1455>",
)


class SceneError(ValueError):
    """Something the user can mend: the message names the cause and what to try."""


def optional_module(module: str, package: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise SceneError(f"{purpose} needs the package {package}. Install it with: pip install {package}") from error


def one_line(error: Exception) -> str:
    """Any error as the command line shows it."""
    text = " ".join(str(error).split())
    return text if isinstance(error, SceneError | OSError) else f"{type(error).__name__}: {text}"


def is_out_of_memory(error: Exception) -> bool:
    """It comes as several types, depending on the device and the allocator."""
    torch = sys.modules.get("torch")  # not imported here: unless someone has, the error is not torch's
    if isinstance(error, MemoryError) or (torch is not None and isinstance(error, torch.OutOfMemoryError)):
        return True
    return isinstance(error, RuntimeError | OSError) and any(
        words in str(error).lower() for words in OUT_OF_MEMORY_WORDS
    )
