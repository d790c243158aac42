"""What a user has said of a part, which then is not worked out from its shape."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any

from ..errors import SceneError

GROUND, WALL, PROP, FIXTURE = KINDS = ("ground", "wall", "prop", "fixture")


@dataclass(frozen=True)
class Labels:
    """None leaves a value to be worked out."""

    kind: str | None = None
    static: bool | None = None
    density: float | None = None  # kg per cubic metre
    mass: float | None = None  # kg
    friction: float | None = None

    def __post_init__(self) -> None:
        if self.kind not in (None, *KINDS):
            raise SceneError(f"A part's kind must be one of {', '.join(KINDS)}, not {self.kind!r}.")
        if not isinstance(self.static, bool | None):
            raise SceneError(f"static must be true or false, not {self.static!r}.")
        if self.density is not None and self.mass is not None:
            raise SceneError("Give a density or a mass, not both.")
        for name in ("density", "mass", "friction"):
            if (value := getattr(self, name)) is not None:
                may_be_zero = name == "friction"
                if not isinstance(value, Real) or not 0 <= float(value) < math.inf or not (value or may_be_zero):
                    raise SceneError(f"{name} must be a number {'from' if may_be_zero else 'above'} 0, not {value!r}.")
                vars(self)[name] = float(value)

    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def updated(self, changes: Mapping[str, Any]) -> "Labels":
        """A new density or mass takes the place of either."""
        is_weighed = changes.get("density") is not None or changes.get("mass") is not None
        return replace(self, **({"density": None, "mass": None} if is_weighed else {}) | dict(changes))
