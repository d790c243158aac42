"""Errors whose message is written for the user."""

from importlib import import_module
from types import ModuleType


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
    """torch raises several types for it, depending on the device and the allocator."""
    return isinstance(error, RuntimeError) and "out of memory" in str(error).lower()
