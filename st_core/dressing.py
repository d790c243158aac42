"""What a command does with a scene and its picture, between decoding and saving."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .scene import Scene
from .settings import Choosing, Colouring, Naming, Tidying


@dataclass(frozen=True)
class Extras:
    """None is a stage that is off."""

    choosing: Choosing = Choosing()
    colouring: Colouring | None = Colouring()
    naming: Naming | None = None
    tidying: Tidying | None = Tidying()


@dataclass(frozen=True)
class Namer:
    settings: Naming
    words: Sequence[str] | None
    siglip: Path
    device: str

    def __call__(self, scene: Scene) -> Scene:
        return scene.named(self.words, self.settings.certainty, self.siglip, self.device)
