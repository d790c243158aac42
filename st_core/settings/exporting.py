"""Settings for a scene's files."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import SceneError
from .spec import Settings, Spec, number, switch

FORMATS = ("glb", "obj", "ply", "stl", "usd", "mjcf", "urdf", "preview")


@dataclass(frozen=True)
class Exporting(Settings):
    """What is written beside scene.glb and manifest.json, and how."""

    glb: bool = switch(True, "A GLB for each part.")
    obj: bool = switch(False, "An OBJ for each part.")
    ply: bool = switch(False, "A PLY for each part.")
    stl: bool = switch(False, "An STL for each part.")
    usd: bool = switch(False, "USD with rigid bodies and colliders. Needs the package usd-core.")
    mjcf: bool = switch(False, "A MuJoCo model.")
    preview: bool = switch(True, "A picture of the scene in its colours.")
    urdf: bool = switch(False, "A URDF for each part, and an SDF world that places them.")
    parenting: bool = switch(False, "In scene.glb, each part is a child of the part that it rests on.")
    z_up: bool = switch(False, "USD has z up, as Isaac Sim does. MJCF and URDF always have.")
    visual_faces: int = number(100_000, 1000, 100_000_000, "The most faces that MJCF and URDF show. Hulls ignore it.")
    hull_tolerance: float = number(
        3.0, 0.2, 50.0, "How far hulls may stand off a prop, in percent of its size. Less gives more hulls."
    )
    default_density: float = number(500.0, 0.01, 30_000.0, "In kg per cubic metre, for parts with none of their own.")
    default_friction: float = number(1.0, 0.0, 10.0, "For parts with none of their own.")

    @classmethod
    def options(cls) -> dict[str, Spec]:
        """The settings that are not formats."""
        return {name: spec for name, spec in cls.specs().items() if name not in FORMATS}

    @classmethod
    def of(cls, formats: Iterable[str] | None, **options: Any) -> "Exporting":
        """Exactly the named formats, or the default ones."""
        if unknown := options.keys() - cls.options().keys():
            raise SceneError(f"There is no export option {min(unknown)!r}; choose from {', '.join(cls.options())}.")
        if formats is None:
            return cls(**options)
        chosen = dict.fromkeys(formats, True)
        if unknown := chosen.keys() - FORMATS:
            raise SceneError(f"There is no format {min(unknown)!r}; choose from {', '.join(FORMATS)}.")
        return cls(**dict.fromkeys(FORMATS, False) | chosen | options)
