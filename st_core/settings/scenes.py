"""Settings for editing, drawing and saving a scene."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import SceneError
from .spec import Settings, choice, number, switch


@dataclass(frozen=True)
class Editing(Settings):
    action: str = choice("drop", "keep", "merge", "rename", help="What happens to the selected parts.")


@dataclass(frozen=True)
class Simplifying(Settings):
    faces: int = number(100_000, 4, 100_000_000, "The most faces that the whole scene may have.")
    min_faces: int = number(200, 4, 1_000_000, "No part is simplified to fewer faces than this.")


@dataclass(frozen=True)
class Placing(Settings):
    size: float = number(4.0, 0.001, 100_000.0, "The scene's size in metres.")
    measure: str = choice("longest side", "width", "height", help="Which extent of the scene gets that size.")


@dataclass(frozen=True)
class Replacing(Settings):
    placement: str = choice(
        "fit",
        "as is",
        help="fit scales and moves the mesh onto the old part, since most tools recentre it; as is trusts it.",
    )


@dataclass(frozen=True)
class Rendering(Settings):
    image_size: int = number(768, 16, 2048, "The picture's side in pixels.")
    azimuth: float = number(35.0, -360.0, 360.0, "Degrees around the scene, from the front.")
    elevation: float = number(30.0, -90.0, 90.0, "Degrees above the horizon.")
    explode: float = number(0.0, 0.0, 5.0, "How far the parts move apart; 0 shows them assembled.")


@dataclass(frozen=True)
class Exporting(Settings):
    """What is written beside scene.glb and manifest.json."""

    glb: bool = switch(True, "A GLB for each part.")
    obj: bool = switch(False, "An OBJ for each part.")
    ply: bool = switch(False, "A PLY for each part.")
    stl: bool = switch(False, "An STL for each part.")
    usd: bool = switch(False, "USD with rigid bodies and colliders. Needs the package usd-core.")
    mjcf: bool = switch(False, "A MuJoCo model. Needs the package coacd.")
    preview: bool = switch(True, "A picture of the scene in its colours.")

    @classmethod
    def of(cls, formats: Iterable[str] | None) -> "Exporting":
        """Exactly the named formats, or the default ones."""
        if formats is None:
            return cls()
        chosen = dict.fromkeys(formats, True)
        if unknown := chosen.keys() - cls.specs().keys():
            raise SceneError(f"There is no format {min(unknown)!r}; choose from {', '.join(cls.specs())}.")
        return cls(**dict.fromkeys(cls.specs(), False) | chosen)
