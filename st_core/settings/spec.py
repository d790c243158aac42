"""What a setting is: a default, a range and an explanation, in a frozen group."""

import math
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from ..errors import SceneError


@dataclass(frozen=True)
class Spec:
    """What a setting may hold. Where the default is None, the checkpoint or the preset decides."""

    kind: type
    default: Any
    help: str
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()

    def check(self, name: str, value: Any) -> Any:
        """The value as Python's own type, since it may come as NumPy's and has to go into JSON."""
        if value is None and self.default is None:
            return None
        plain = value.item() if getattr(value, "ndim", None) == 0 else value
        if self.choices:
            allowed, wanted = isinstance(plain, str) and plain in self.choices, f"one of {', '.join(self.choices)}"
        elif self.kind is bool:
            allowed, wanted = isinstance(plain, bool), "true or false"
        else:
            number_type, noun = (Integral, "a whole number") if self.kind is int else (Real, "a number")
            allowed = isinstance(plain, number_type) and self.low <= plain <= self.high  # type: ignore[operator]
            wanted = f"{noun} from {self.low} to {self.high}"
        if not allowed:
            raise SceneError(f"{name} must be {wanted}, not {value!r}.")
        return self.kind(plain)


def _field(spec: Spec) -> Any:
    return field(default=spec.default, metadata={"spec": spec})


def number(default: float | None, low: float, high: float, help: str) -> Any:
    """A whole number if its bounds are."""
    return _field(Spec(type(high), default, help, low, high))


def choice(*choices: str, help: str) -> Any:
    """The first choice is the default."""
    return _field(Spec(str, choices[0], help, choices=choices))


def switch(default: bool, help: str) -> Any:
    return _field(Spec(bool, default, help))


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            object.__setattr__(self, name, spec.check(name, getattr(self, name)))

    @classmethod
    def specs(cls) -> dict[str, Spec]:
        return {f.name: f.metadata["spec"] for f in fields(cls) if "spec" in f.metadata}

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.specs()}
