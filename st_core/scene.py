"""A scene of named parts. It never changes: every edit returns a new one."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .errors import SceneError
from .formats.contents import Contents, PartKey
from .formats.files import export_scene, save_scene
from .formats.manifest import WHOLE_GLB
from .formats.reading import read_model, read_part
from .formats.source import ModelFile
from .geometry.area import area_of
from .geometry.arrays import Floats
from .geometry.camera import Camera
from .geometry.colours import LABEL_COLOURS
from .geometry.crumbs import sweep_crumbs
from .geometry.part import Dropped, Part
from .geometry.rendering import View, exploded, render_parts
from .geometry.replacing import stand_ins
from .geometry.separation import separate
from .geometry.simplification import simplify
from .geometry.solids import absorbed, union
from .settings import Exporting, Moving, Naming, Placing, Plane, Rendering, Replacing, Simplifying, Tidying
from .tidying.mending import FLOATER, plan_mending
from .tidying.moving import movement_of, placement_of
from .tidying.pieces import as_pieces, merged_labels, recoloured
from .tidying.splitting import at_neck, by_masks, by_plane
from .tidying.tears import find_tears

if TYPE_CHECKING:
    import trimesh

REMOVED = "removed by an edit"


@dataclass(frozen=True, eq=False)
class Scene(Contents):
    """What a file holds, with the edits. Each hands parts to the floors below."""

    @classmethod
    def read(cls, file: ModelFile) -> "Scene":
        contents = read_model(file)
        return cls(**{field.name: getattr(contents, field.name) for field in fields(contents)})

    @cached_property
    def torn(self) -> list[list[str]]:
        """For each object that looks torn between the volumes, its pieces' names, as `merge` takes them."""
        return [[part.name for part in pieces] for pieces in find_tears(self.parts)]

    def with_parts(self, parts: Iterable[Part], dropped: Iterable[Dropped] = ()) -> "Scene":
        """The camera stays where it is. An edit that moves the whole scene must move the camera with it."""
        parts = tuple(parts)
        seen = {part.name: self.seen[part.name] for part in parts if part.name in self.seen}
        latent = self.latent and self.latent.inherited({part.name: [part.name] for part in parts})
        return replace(self, parts=parts, dropped=(*self.dropped, *dropped), seen=seen, latent=latent)

    def noting(self, **settings: Any) -> "Scene":
        return replace(self, settings={**self.settings, **settings})

    def keep(self, *keys: PartKey) -> "Scene":
        kept = set(self.select(*keys))
        return self.drop(*(part.name for part in self.parts if part not in kept))

    def drop(self, *keys: PartKey) -> "Scene":
        gone = dict.fromkeys(self.select(*keys))
        kept = (part for part in self.parts if part not in gone)
        return self.with_parts(kept, (Dropped.of(part, REMOVED) for part in gone))

    def rename(self, names: Mapping[PartKey, str]) -> "Scene":
        new_names = {self.part(key): name for key, name in names.items()}
        seen = {new_names.get(part, part.name): self.seen[part.name] for part in self.parts if part.name in self.seen}
        renamed = (part.changed(name=new_names.get(part, part.name)) for part in self.parts)
        latent = self.latent and self.latent.inherited({new_names.get(p, p.name): [p.name] for p in self.parts})
        return replace(self, seen=seen, latent=latent).with_parts(renamed)

    def named(
        self,
        words: Sequence[str] | str | None = None,
        certainty: float = Naming.certainty,
        siglip: str | os.PathLike[str] | None = None,
        device: str = "cpu",
    ) -> "Scene":
        """With nouns for names, from `words` or our own. Unless `siglip` names its folder, it is fetched: 813 MB."""
        from .matching.names import name_parts  # these import torch
        from .matching.siglip import siglip_folder

        settings, folder = Naming(certainty), Path(siglip) if siglip else siglip_folder()
        found = name_parts(self.parts, folder, device, [words] if isinstance(words, str) else words, settings)
        names: dict[PartKey, str] = {part.name: new.name for part, new in zip(self.parts, found, strict=True)}
        return self.rename(names).noting(naming=settings.values())

    def merge(self, *keys: PartKey, name: str | None = None) -> "Scene":
        """One solid from several, by default under the name of the first that is given."""
        members = self.select(*keys)
        if len(members) < 2:
            raise SceneError("Merging takes at least two parts.")
        merged = absorbed(members[0], members[1:]) if all(map(self._is_only_labelled, members)) else union(members)
        merged = merged.changed(name=name or merged.name, labels=merged_labels(members))
        seen = dict(self._unseen(members).seen)
        if all(part.name in self.seen for part in members):
            areas = [area_of(part) for part in members]
            seen[merged.name] = round(float(np.average([self.seen[part.name] for part in members], weights=areas)), 4)
        parts = dict.fromkeys(merged if part in members else part for part in self.parts)
        return replace(self._deriving([merged], members), seen=seen).with_parts(parts)

    def with_mesh(
        self,
        key: PartKey | Sequence[PartKey],
        mesh: "trimesh.Trimesh | ModelFile",
        placement: str = Replacing.placement,
    ) -> "Scene":
        """Puts a mesh, or all that a file holds, in a part's place. Several parts share it, each in its own pose."""
        old = self.select(*(key if isinstance(key, Sequence) and not isinstance(key, str) else [key]))
        if not old:
            raise SceneError("Name at least one part to replace.")
        new = stand_ins(read_part(mesh, old[0].name, old[0].colour), old, Replacing(placement))
        scene = self._unseen(old)._deriving(new, [])
        return replace(scene._changing(old, lambda part: new[old.index(part)]), is_separated=False)

    def split(self, key: PartKey, plane: Plane | None = None, masks: Sequence[ArrayLike] | None = None) -> "Scene":
        """Cuts a part at its neck, by a plane, or by masks [H, W] on the picture. The largest piece keeps its name."""
        whole = self.part(key)
        if masks is None:
            cut = at_neck(whole) if plane is None else by_plane(whole, plane)
        elif plane is None and len(masks):
            cut = by_masks(whole, self.parts, self.required_camera(), [np.asarray(mask, float) for mask in masks])
        else:
            raise SceneError("Split by a plane or by at least one mask, not by both.")
        pieces = {piece.name: piece for piece in as_pieces(whole, cut, self._by_name, self._is_only_labelled(whole))}
        crumbs = sweep_crumbs(pieces, dict.fromkeys(pieces, whole))
        # New pieces go last, so that the other parts keep their indices.
        scene = self._unseen([whole])._deriving(pieces.values(), [whole])
        return scene.with_parts((self._by_name | pieces).values(), crumbs)

    def moved(self, *keys: PartKey, **movement: float) -> "Scene":
        """Moves, turns and scales the parts as one. `movement` is any of x, y, z, turn, pitch, roll and scale."""
        settings, chosen = Moving(**movement), self.select(*keys)
        if not chosen or settings == Moving():
            return self
        matrix = movement_of(chosen, settings)
        latent = self.latent and self.latent.transformed(matrix, [part.name for part in chosen])
        return replace(self._changing(chosen, lambda part: part.transformed(matrix)), is_separated=False, latent=latent)

    def recoloured(self, *keys: PartKey, colour: str | Sequence[int]) -> "Scene":
        """Gives the parts one flat colour: "#b5651d", "teal", or sRGB bytes."""
        chosen = self.select(*keys)
        new = dict(zip(chosen, recoloured(chosen, colour), strict=True))
        return self._unseen(chosen)._changing(chosen, new.__getitem__).noting(recoloured=True) if chosen else self

    def labelled(self, *keys: PartKey, **labels: Any) -> "Scene":
        """Sets the parts' kind, static, density or mass, and friction. None leaves one to be worked out again."""
        return self._changing(self.select(*keys), lambda part: part.changed(labels=part.labels.updated(labels)))

    def tidied(self, **settings: Any) -> "Scene":
        """Levelled and without floaters, where that cannot harm. `settings` are `Tidying`'s."""
        tidying = Tidying(**settings)
        plan = plan_mending(self.parts, tidying)
        kept = (part for part in self.parts if part not in plan.floaters)
        scene = self.with_parts(kept, (Dropped.of(part, FLOATER) for part in plan.floaters))
        scene = scene if plan.levelling is None else scene.transformed(plan.levelling)
        torn = scene.torn if tidying.merge_torn else []
        for names in torn:
            scene = scene.merge(*names)
        done = {"degrees": round(plan.degrees, 3), "merged": torn, "notes": list(plan.notes)}
        return scene.noting(tidying=tidying.values() | done)

    def placed(
        self,
        size: float = Placing.size,
        measure: str = Placing.measure,
        zero: str = Placing.zero,
        size_of: PartKey | None = None,
    ) -> "Scene":
        """Centred, with the floor at height 0, and scaled so that it, or the part `size_of`, is `size` metres."""
        settings, known = Placing(size, measure, zero), None if size_of is None else self.part(size_of)
        noted = settings.values() | ({"size_of": known.name} if known else {})
        return self.transformed(placement_of(self.parts, settings, known)).noting(placing=noted)

    def separated(self) -> "Scene":
        """With overlaps cut away, so that no two solids interpenetrate."""
        return replace(self.with_parts(*separate(self.parts, self.ground.name)), is_separated=True)

    def simplified(self, faces: int = Simplifying.faces, min_faces: int = Simplifying.min_faces) -> "Scene":
        """With at most `faces` faces in all, and every part still whole and close to what it was."""
        settings = Simplifying(faces, min_faces)
        ground = self.ground.name if self.is_separated else None
        return self.with_parts(*simplify(self.parts, settings, ground)).noting(simplifying=settings.values())

    def save(self, path: str | os.PathLike[str], **options: Any) -> Path:
        """Writes the whole scene in the format that the suffix names. Never overwrites."""
        return save_scene(self, Path(path), Exporting.of(None, **options))

    def export(
        self,
        folder: str | os.PathLike[str],
        formats: Sequence[str] | None = None,
        *,
        progress: Callable[[int, int], None] | None = None,
        **options: Any,
    ) -> Path:
        """Writes a new folder with scene.glb, manifest.json and `formats`: by default a preview and part GLBs."""
        return export_scene(self, [Path(folder)], Exporting.of(formats, **options), progress=progress)

    def transformed(self, matrix: Floats) -> "Scene":
        """The whole scene moved, turned and evenly scaled, with its camera and the places of what was dropped."""
        return replace(
            self,
            parts=tuple(part.transformed(matrix) for part in self.parts),
            dropped=tuple(_carried(entry, matrix) for entry in self.dropped),
            camera=self.camera and self.camera.transformed(matrix),
            latent=self.latent and self.latent.transformed(matrix),
        )

    def _changing(self, chosen: Sequence[Part], change: Callable[[Part], Part]) -> "Scene":
        return self.with_parts(change(part) if part in chosen else part for part in self.parts)

    def _deriving(self, new: Iterable[Part], old: Sequence[Part]) -> "Scene":
        """With a latent that knows which of its parts the new ones come of."""
        origins = {part.name: [part.name] for part in self.parts} | {p.name: [each.name for each in old] for p in new}
        return replace(self, latent=self.latent and self.latent.inherited(origins))

    def _unseen(self, parts: Sequence[Part]) -> "Scene":
        """Without what is known of how much of these parts the picture showed."""
        names = {part.name for part in parts}
        return replace(self, seen={name: share for name, share in self.seen.items() if name not in names})

    def _is_only_labelled(self, part: Part) -> bool:
        """Whether its colour is one of those that decoding hands out, which only tell parts apart."""
        is_decoded = part.source_volume is not None and "colouring" not in self.settings
        return is_decoded and not part.is_painted and part.colour in LABEL_COLOURS


def _carried(entry: Dropped, matrix: Floats) -> Dropped:
    position = matrix[:3, :3] @ entry.position + matrix[:3, 3]
    return replace(entry, volume=entry.volume * float(np.linalg.det(matrix)), position=tuple(position.tolist()))


def scene_file(path: str | os.PathLike[str]) -> Path:
    """A scene's folder stands for its GLB."""
    return Path(path, WHOLE_GLB) if Path(path).is_dir() else Path(path)


def load_scene(path: str | os.PathLike[str]) -> Scene:
    """A scene's folder, or a GLB, glTF, OBJ, PLY or STL file with a part for each mesh. Ours keep their record."""
    return Scene.read(ModelFile.at(scene_file(path)))


def render(scene: Scene, settings: Rendering = Rendering(), camera: Camera | None = None) -> View:
    """Through `camera`, or as `settings.view` says: the scene's own, or an orthographic view that fits the scene."""
    camera = camera or (scene.required_camera() if settings.view == "camera" else None)
    parts = (
        exploded(scene.parts, scene.ground.bounds.mean(axis=0), settings.explode) if settings.explode else scene.parts
    )
    return render_parts(parts, settings, camera)
