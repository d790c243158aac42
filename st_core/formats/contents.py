"""All that a scene's files hold. `Scene` adds the edits."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import SceneError
from ..geometry.arrays import Floats
from ..geometry.camera import Camera
from ..geometry.part import Dropped, Part, bounds_of
from ..physics.ground import find_ground


@dataclass(frozen=True, eq=False)
class Contents:
    parts: tuple[Part, ...]
    dropped: tuple[Dropped, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)  # how it was made, for the manifest
    is_separated: bool = False
    overlap: Mapping[str, float] | None = None  # between the parts as they were decoded
    camera: Camera | None = None  # of the picture that it was matched with
    score: float | None = None  # how well it matched, at the time
    seen: Mapping[str, float] = field(default_factory=dict)  # by part: the share of its surface that the picture showed

    def __post_init__(self) -> None:
        vars(self).update(parts=tuple(self.parts))
        if not self.parts:
            raise SceneError("That would leave the scene with no parts.")
        name, count = Counter(part.name for part in self.parts).most_common(1)[0]
        if count > 1:
            raise SceneError(f"Two parts cannot both be named {name!r}.")

    @property
    def bounds(self) -> Floats:
        return bounds_of(self.parts)

    @property
    def size(self) -> float:
        """The longest side of the bounding box."""
        return float(np.ptp(self.bounds, axis=0).max())

    @property
    def face_count(self) -> int:
        return sum(len(part.shape.faces) for part in self.parts)

    @property
    def is_poor_match(self) -> bool:
        """Whether it matched its picture no better than another picture's scene might."""
        return bool(self.settings.get("matching", {}).get("poor"))

    def required_camera(self) -> Camera:
        if self.camera is None:
            raise SceneError("This scene has no camera. Colour from Picture, or the colour command, gives it one.")
        return self.camera

    @cached_property
    def ground(self) -> Part:
        """The part that the others stand on."""
        return find_ground(self.parts)
