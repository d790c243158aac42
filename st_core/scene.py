"""A scene of named parts. It never changes: every edit returns a new one."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import SceneError
from .formats.contents import Contents
from .formats.files import export_scene, save_scene
from .formats.reading import read_model, read_part
from .formats.source import ModelFile
from .geometry.arrays import bottom_centre, face_normals
from .geometry.camera import Camera
from .geometry.meshes import outward
from .geometry.part import Dropped, Part, translation
from .geometry.rendering import View, exploded, render_parts
from .geometry.separation import separate
from .geometry.simplification import simplify
from .geometry.solids import absorbed, union
from .settings import Exporting, Placing, Rendering, Replacing, Simplifying

if TYPE_CHECKING:
    import trimesh

PartKey = str | int  # a name, or a place in `Scene.parts`


@dataclass(frozen=True, eq=False)
class Scene(Contents):
    """What a file holds, with the edits. Each hands parts to the floors below."""

    @classmethod
    def read(cls, file: ModelFile) -> "Scene":
        contents = read_model(file)
        return cls(**{field.name: getattr(contents, field.name) for field in fields(contents)})

    @cached_property
    def fingerprint(self) -> str:
        """Tells scenes apart by their parts' names and boxes, coarsely enough to survive saving and loading."""
        boxes = np.array([part.bounds for part in self.parts]) - self.bounds[0]
        # The odd scale keeps round coordinates away from the points where rounding flips.
        coarse = np.rint(boxes * (97.13 / self.size)).astype(int).tolist()
        return hashlib.sha256(repr(([part.name for part in self.parts], coarse)).encode()).hexdigest()[:12]

    def summary(self) -> str:
        """One line: the parts, the faces, the score, and why anything was dropped."""
        reasons = Counter(entry.reason for entry in self.dropped)
        dropped = "".join(f"; {count} dropped: {reason}" for reason, count in reasons.most_common(4))
        score = "" if self.score is None else f", score {self.score:.2f}"
        if self.is_poor_match:
            score += (
                " (a poor match for the picture" + ", so its colours are flat" * ("colouring" in self.settings) + ")"
            )
        return f"{len(self.parts)} part{'s' * (len(self.parts) > 1)}, {self.face_count:,} faces{score}{dropped}"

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
        """The camera stays where it is. An edit that moves the whole scene must move the camera with it."""
        parts = tuple(parts)
        seen = {part.name: self.seen[part.name] for part in parts if part.name in self.seen}
        return replace(self, parts=parts, dropped=(*self.dropped, *dropped), seen=seen)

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
        seen = {new_names.get(part, part.name): self.seen[part.name] for part in self.parts if part.name in self.seen}
        renamed = (part.changed(name=new_names.get(part, part.name)) for part in self.parts)
        return replace(self, seen=seen).with_parts(renamed)

    def merge(self, *keys: PartKey, name: str | None = None) -> "Scene":
        """One solid from several, by default under the name of the first that is given."""
        members = list(dict.fromkeys(self.part(key) for key in keys))
        if len(members) < 2:
            raise SceneError("Merging takes at least two parts.")
        # The colours that decoding hands out only tell parts apart, so a merged part has just one.
        only_labels = all(part.source_volume is not None and not part.is_painted for part in members)
        only_labels &= "colouring" not in self.settings
        merged = absorbed(members[0], members[1:]) if only_labels else union(members)
        merged = merged.changed(name=name or merged.name)
        seen = {
            part.name: self.seen[part.name] for part in self.parts if part.name in self.seen and part not in members
        }
        if all(part.name in self.seen for part in members):
            areas = [np.linalg.norm(face_normals(part.vertices, part.faces), axis=0).sum() for part in members]
            seen[merged.name] = round(float(np.average([self.seen[part.name] for part in members], weights=areas)), 4)
        parts = dict.fromkeys(merged if part in members else part for part in self.parts)
        return replace(self, seen=seen).with_parts(parts)

    def with_mesh(
        self, key: PartKey, mesh: "trimesh.Trimesh | ModelFile", placement: str = Replacing.placement
    ) -> "Scene":
        """Puts a changed or textured mesh, or all that a file holds, in a part's place."""
        old = self.part(key)
        new = outward(read_part(mesh, old.name, old.colour)).changed(source_volume=old.source_volume)
        if Replacing(placement).placement == "fit":
            scale = float(np.linalg.norm(old.size) / np.linalg.norm(new.size))
            new = new.moved(old.pivot - scale * new.pivot, scale)
        seen = {name: share for name, share in self.seen.items() if name != old.name}
        return replace(self, seen=seen, is_separated=False).with_parts(
            new if part is old else part for part in self.parts
        )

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
        camera = self.camera and self.camera.transformed(translation(offset) @ np.diag([scale, scale, scale, 1]))
        return replace(self, parts=parts, dropped=dropped, camera=camera).noting(placing=settings.values())

    def separated(self) -> "Scene":
        """With overlaps cut away, so that no two solids interpenetrate."""
        return replace(self.with_parts(*separate(self.parts, self.ground.name)), is_separated=True)

    def simplified(self, faces: int = Simplifying.faces, min_faces: int = Simplifying.min_faces) -> "Scene":
        """With at most `faces` faces in all, and every part still closed."""
        settings = Simplifying(faces, min_faces)
        ground = self.ground.name if self.is_separated else None
        return self.with_parts(*simplify(self.parts, settings, ground)).noting(simplifying=settings.values())

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the whole scene in the format that the suffix names. Never overwrites."""
        return save_scene(self, Path(path))

    def export(self, folder: str | os.PathLike[str], formats: Sequence[str] | None = None) -> Path:
        """Writes a new folder with scene.glb, manifest.json and `formats`: by default a preview and part GLBs."""
        return export_scene(self, [Path(folder)], Exporting.of(formats))


def load_scene(path: str | os.PathLike[str]) -> Scene:
    """A GLB, glTF, OBJ, PLY or STL file, with a part for each mesh in it. One of ours comes back with its record."""
    return Scene.read(ModelFile.at(Path(path)))


def render(scene: Scene, settings: Rendering = Rendering(), camera: Camera | None = None) -> View:
    """Through `camera`, or as `settings.view` says: the scene's own, or an orthographic view that fits the scene."""
    camera = camera or (scene.required_camera() if settings.view == "camera" else None)
    parts = (
        exploded(scene.parts, scene.ground.bounds.mean(axis=0), settings.explode) if settings.explode else scene.parts
    )
    return render_parts(parts, settings, camera)
