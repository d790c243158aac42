"""A scene of named parts. It never changes: every edit returns a new one."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import SceneError
from .geometry.arrays import Floats, Ints
from .geometry.part import Part, bottom_centre
from .settings import Exporting, Placing, Replacing, Simplifying

if TYPE_CHECKING:
    import trimesh

PartKey = str | int  # a name, or a place in `Scene.parts`


@dataclass(frozen=True)
class Dropped:
    """Something that the model made and the scene no longer holds."""

    name: str | None  # None for what was dropped before parts had names
    reason: str
    source_volume: int | None
    volume: float
    position: tuple[float, ...]

    @classmethod
    def of(cls, part: Part, reason: str) -> "Dropped":
        return cls(part.name, reason, part.source_volume, part.volume, tuple(part.pivot.tolist()))


@dataclass(frozen=True, eq=False)
class Scene:
    parts: tuple[Part, ...]
    dropped: tuple[Dropped, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)  # how it was made, for the manifest
    is_separated: bool = False
    overlap: Mapping[str, float] | None = None  # between the parts as they were decoded

    def __post_init__(self) -> None:
        if not self.parts:
            raise SceneError("That would leave the scene with no parts.")
        name, count = Counter(part.name for part in self.parts).most_common(1)[0]
        if count > 1:
            raise SceneError(f"Two parts cannot both be named {name!r}.")

    @property
    def bounds(self) -> Floats:
        corners = np.concatenate([part.bounds for part in self.parts])
        return np.stack([corners.min(axis=0), corners.max(axis=0)])

    @property
    def size(self) -> float:
        """The longest side of the bounding box."""
        return float(np.ptp(self.bounds, axis=0).max())

    @property
    def face_count(self) -> int:
        return sum(len(part.faces) for part in self.parts)

    def joined(self) -> tuple[Part, Ints]:
        """All parts as one mesh, and for each of its faces the index of its part."""
        owners = np.repeat(np.arange(len(self.parts)), [len(part.faces) for part in self.parts])
        return Part.joined(self.parts), owners

    @cached_property
    def ground(self) -> Part:
        """The part that the others stand on: the one with the most underside in the scene's lower half.

        Boxes would not do: two walls that meet span as much as their floor.
        """
        middle, best, most = self.bounds[:, 1].mean(), self.parts[0], 0.0
        for part in sorted(self.parts, key=lambda part: -part.size[0] * part.size[2]):
            if part.size[0] * part.size[2] > most and (area := part.underside_area(middle)) > most:
                best, most = part, area
        return best

    @cached_property
    def fingerprint(self) -> str:
        """Tells scenes apart by their parts' names and boxes, coarsely enough to survive saving and loading."""
        boxes = np.array([part.bounds for part in self.parts]) - self.bounds[0]
        # The odd scale keeps round coordinates away from the points where rounding flips.
        coarse = np.rint(boxes * (97.13 / self.size)).astype(int).tolist()
        return hashlib.sha256(repr(([part.name for part in self.parts], coarse)).encode()).hexdigest()[:12]

    def summary(self) -> str:
        """One line: the parts, the faces, and why anything was dropped."""
        reasons = Counter(entry.reason for entry in self.dropped)
        dropped = "".join(f"; {count} dropped: {reason}" for reason, count in reasons.most_common(4))
        return f"{len(self.parts)} part{'s' * (len(self.parts) > 1)}, {self.face_count:,} faces{dropped}"

    def part(self, key: PartKey) -> Part:
        """By name, or by index. Digits are an index unless a part has them for its name."""
        if key in self._by_name:
            return self._by_name[str(key)]
        if str(key).isdecimal() and int(key) < len(self.parts):
            return self.parts[int(key)]
        names = ", ".join(part.name for part in self.parts[:8]) + (", ..." if len(self.parts) > 8 else "")
        raise SceneError(f"The scene has no part {key!r}. It has {len(self.parts)}, numbered from 0: {names}")

    @cached_property
    def _by_name(self) -> dict[str, Part]:
        return {part.name: part for part in self.parts}

    def with_parts(self, parts: Iterable[Part], dropped: Iterable[Dropped] = ()) -> "Scene":
        return replace(self, parts=tuple(parts), dropped=(*self.dropped, *dropped))

    def noting(self, **settings: Any) -> "Scene":
        return replace(self, settings={**self.settings, **settings})

    def keep(self, *keys: PartKey) -> "Scene":
        kept = {self.part(key) for key in keys}
        return self.drop(*(part.name for part in self.parts if part not in kept))

    def drop(self, *keys: PartKey) -> "Scene":
        gone = dict.fromkeys(self.part(key) for key in keys)
        kept = (part for part in self.parts if part not in gone)
        return self.with_parts(kept, (Dropped.of(part, "removed by an edit") for part in gone))

    def rename(self, names: Mapping[PartKey, str]) -> "Scene":
        new_names = {self.part(key): name for key, name in names.items()}
        return self.with_parts(part.changed(name=new_names.get(part, part.name)) for part in self.parts)

    def merge(self, *keys: PartKey, name: str | None = None) -> "Scene":
        """One solid from several, in the place and by default under the name of the first in the scene's order."""
        from .geometry.solids import union

        chosen = {self.part(key) for key in keys}
        members = [part for part in self.parts if part in chosen]
        if len(members) < 2:
            raise SceneError("Merging takes at least two parts.")
        merged = union(members).changed(name=name or members[0].name)
        return self.with_parts(merged if p is members[0] else p for p in self.parts if p not in members[1:])

    def with_mesh(self, key: PartKey, mesh: "trimesh.Trimesh", placement: str = Replacing.placement) -> "Scene":
        """Puts a changed or textured mesh in a part's place."""
        from .geometry.meshes import part_from_mesh

        old = self.part(key)
        new = part_from_mesh(mesh, old.name).changed(source_volume=old.source_volume, colour=old.colour)
        if Replacing(placement).placement == "fit":
            scale = float(np.linalg.norm(old.size) / np.linalg.norm(new.size))
            new = new.moved(old.pivot - scale * new.pivot, scale)
        return replace(self.with_parts(new if part is old else part for part in self.parts), is_separated=False)

    def placed(self, size: float = Placing.size, measure: str = Placing.measure) -> "Scene":
        """Scaled to `size` metres, centred, with the floor at height 0."""
        settings = Placing(size, measure)
        axes = {"longest side": [0, 1, 2], "width": [0, 2], "height": [1]}[measure]
        scale = size / float(np.ptp(self.bounds, axis=0)[axes].max())
        offset = -scale * bottom_centre(self.bounds)
        dropped = tuple(
            replace(d, volume=d.volume * scale**3, position=tuple((np.array(d.position) * scale + offset).tolist()))
            for d in self.dropped
        )
        parts = tuple(part.moved(offset, scale) for part in self.parts)
        return replace(self, parts=parts, dropped=dropped).noting(placing=settings.values())

    def separated(self) -> "Scene":
        """With overlaps cut away, so that no two solids interpenetrate."""
        from .geometry.separation import separate

        return separate(self)

    def simplified(self, faces: int = Simplifying.faces, min_faces: int = Simplifying.min_faces) -> "Scene":
        """With at most `faces` faces in all, and every part still closed."""
        from .geometry.simplification import simplify

        settings = Simplifying(faces, min_faces)
        return simplify(self, settings).noting(simplifying=settings.values())

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the whole scene in the format that the suffix names. Never overwrites."""
        from .formats.files import save_scene

        return save_scene(self, Path(path))

    def export(self, folder: str | os.PathLike[str], formats: Sequence[str] | None = None) -> Path:
        """Writes a new folder with scene.glb, manifest.json and `formats`: by default a preview and part GLBs."""
        from .formats.files import export_scene

        return export_scene(self, [Path(folder)], Exporting.of(formats))
