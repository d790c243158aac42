"""All that a scene's files hold, and what can be asked of it. `Scene` adds the edits."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import SceneError
from ..geometry.arrays import Floats, coarse
from ..geometry.camera import Camera
from ..geometry.labels import Labels
from ..geometry.part import Dropped, Part, bounds_of
from ..physics.ground import find_ground
from ..physics.kinds import find_kinds
from .latent import Latent
from .stored import Stored

PartKey = str | int  # a name, or a place in `parts`
KIND = "kind:"


def _placed(part: Part) -> Hashable:
    """All that its stored mesh and pose depend on. A new name or label leaves them as they are."""
    return part.shape, part.pose.tobytes(), None if part.turn is None else part.turn.tobytes()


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
    latent: Latent | None = None  # what it was decoded from
    stored: Mapping[Part, Stored] = field(default_factory=dict, repr=False)  # for parts that are as they were loaded

    def __post_init__(self) -> None:
        vars(self).update(parts=tuple(self.parts))
        stored = {_placed(part): own for part, own in self.stored.items()}
        edited = {part.shape for part in self.parts if _placed(part) not in stored}  # a shared mesh is written once
        vars(self).update(stored={part: stored[_placed(part)] for part in self.parts if part.shape not in edited})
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

    @cached_property
    def fingerprint(self) -> str:
        """Tells scenes apart by their parts' names and boxes, coarsely enough to survive saving and loading."""
        boxes = np.array([part.bounds for part in self.parts]) - self.bounds[0]
        described = [part.name for part in self.parts], coarse(boxes, self.size)
        return hashlib.sha256(repr(described).encode()).hexdigest()[:12]

    def summary(self) -> str:
        """One line: the parts, the faces, the score, and why anything was dropped."""
        reasons = Counter(entry.reason for entry in self.dropped)
        dropped = "".join(f"; {count} dropped: {reason}" for reason, count in reasons.most_common(4))
        score = "" if self.score is None else f", score {self.score:.2f}"
        if self.is_poor_match:
            is_flat = self.settings.get("colouring", {}).get("paint") == "flat"
            score += f" (a poor match for the picture{', so its colours are flat' * is_flat})"
        degrees = self.settings.get("tidying", {}).get("degrees")
        dropped = (f"; levelled by {degrees:.1f} degrees" if degrees else "") + dropped
        return f"{len(self.parts)} part{'s' * (len(self.parts) > 1)}, {self.face_count:,} faces{score}{dropped}"

    def part(self, key: PartKey) -> Part:
        """By name, or by index. Digits are an index unless a part has them for its name."""
        if key in self._by_name:
            return self._by_name[str(key)]
        if str(key).isdecimal() and int(key) < len(self.parts):
            return self.parts[int(key)]
        names = ", ".join(part.name for part in self.parts[:8]) + (", ..." if len(self.parts) > 8 else "")
        raise SceneError(f"The scene has no part {key!r}. It has {len(self.parts)}, numbered from 0: {names}")

    def select(self, *keys: PartKey) -> list[Part]:
        """Each part once, in the order given. A key such as kind:prop stands for all parts of that kind."""
        return list(dict.fromkeys(part for key in keys for part in self._meant_by(key)))

    def _meant_by(self, key: PartKey) -> list[Part]:
        if key in self._by_name or not str(key).startswith(KIND):
            return [self.part(key)]
        kind = Labels(kind=str(key).removeprefix(KIND).strip()).kind
        return [part for part in self.parts if self.kinds[part.name] == kind]

    @cached_property
    def kinds(self) -> Mapping[str, str]:
        """For each part's name: ground, wall, prop or fixture."""
        return find_kinds(self.parts)

    @cached_property
    def _by_name(self) -> dict[str, Part]:
        return {part.name: part for part in self.parts}
