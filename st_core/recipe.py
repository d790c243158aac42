"""All the settings that take a picture to a scene."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from .errors import SceneError
from .settings import (
    Decoding,
    EdgeDetection,
    Encoding,
    Exporting,
    Framing,
    Gating,
    Placing,
    Sampling,
    Simplifying,
    Spec,
    Stages,
)

if TYPE_CHECKING:
    from .scene import Scene


@dataclass(frozen=True)
class Recipe:
    stages: Stages = Stages()
    framing: Framing = Framing()
    edge_detection: EdgeDetection = EdgeDetection()
    encoding: Encoding = Encoding()
    gating: Gating = Gating()
    sampling: Sampling = Sampling()
    decoding: Decoding = Decoding()

    @classmethod
    def specs(cls) -> dict[str, Spec]:
        return {name: spec for group in vars(cls()).values() for name, spec in group.specs().items()}

    @classmethod
    def of(cls, **settings: Any) -> "Recipe":
        return cls().changed(**settings)

    def changed(self, **settings: Any) -> "Recipe":
        """By the settings' own names. `preset` sets both sampling's and decoding's."""
        if unknown := settings.keys() - self.specs().keys():
            raise SceneError(f"There is no setting {min(unknown)!r}.")
        return Recipe(
            **{
                name: replace(group, **{key: value for key, value in settings.items() if key in group.specs()})
                for name, group in vars(self).items()
            }
        )

    def values(self) -> dict[str, dict[str, Any]]:
        return {name: group.values() for name, group in vars(self).items()}


@dataclass(frozen=True)
class Finishing:
    """What is done to a scene on its way to disk."""

    simplifying: Simplifying | None = None
    placing: Placing | None = None
    formats: Exporting = Exporting()

    def applied(self, scene: "Scene", dress: Callable[["Scene"], "Scene"] = lambda scene: scene) -> "Scene":
        """`dress` colours and names the scene: after simplifying, so that textures are made for the final faces."""
        if self.simplifying:
            scene = scene.simplified(**self.simplifying.values())
        scene = dress(scene)
        return scene.placed(**self.placing.values()) if self.placing else scene
