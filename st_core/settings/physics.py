"""What a node can say of parts' physics."""

from dataclasses import dataclass
from typing import Any

from .spec import Settings, choice, number, switch

AS_IT_IS = "as it is"


@dataclass(frozen=True)
class Labelling(Settings):
    motion: str = choice(AS_IT_IS, "static", "free", help="Whether simulators hold the parts in place.")
    kind: str = choice(AS_IT_IS, "ground", "wall", "prop", "fixture", help="Only props are free by default.")
    density: float | None = number(None, 0.001, 30_000.0, "In kg per cubic metre. Unset, it stays as it is.")
    mass: float | None = number(None, 0.001, 1e9, "In kg, for each part, instead of a density. Unset, it stays.")
    friction: float | None = number(None, 0.001, 10.0, "Of sliding. Unset, it stays as it is.")
    reset: bool = switch(False, "First forget all that was set for these parts.")

    def changes(self) -> dict[str, Any]:
        """As `Scene.labelled` takes them."""
        labels = {
            "static": {AS_IT_IS: None, "static": True, "free": False}[self.motion],
            "kind": None if self.kind == AS_IT_IS else self.kind,
            **{name: getattr(self, name) for name in ("density", "mass", "friction")},
        }
        return {name: value for name, value in labels.items() if value is not None or self.reset}
