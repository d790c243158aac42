"""Many pictures and seeds, resumably: a scene's folder appears whole, and its manifest says which work it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import takewhile
from pathlib import Path

import torch
from torch import Tensor

from .dressing import Extras, Namer
from .formats.files import export_scene
from .formats.naming import numbered
from .geometry.colours import to_bytes
from .geometry.materials import Bitmap
from .image.framing import Picture
from .image.reading import read_mask
from .matcher import coloured
from .pipeline import Conditioning, Pipeline, StageProgress
from .recipe import Finishing, Recipe
from .resuming import Keys, as_first_release, check_is_file, counted, folders_by_key, is_done
from .scene import Scene

PREPARED_PICTURE, CONTACT_SHEET = "picture.png", "candidates.png"
# Formats that Pillow lacks are listed too, so that such a picture is reported and not passed over.
PICTURE_SUFFIXES = {
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".webp",
    ".bmp",
    ".tif",
    ".tiff",
    ".gif",
    ".avif",
    ".heic",
    ".tga",
}


def find_pictures(paths: Sequence[Path]) -> list[Path]:
    """Files as they are named, and the pictures directly inside folders. Windows' shells leave * to us.

    A path that gives nothing stays in the list, to fail in its turn, unless they all do.
    """
    pictures: list[Path] = []
    for path in paths:
        inside = [] if path.is_file() else path.iterdir() if path.is_dir() else path.parent.glob(path.name)
        found = sorted(p for p in inside if p.suffix.lower() in PICTURE_SUFFIXES and not p.name.startswith("."))
        pictures += found or [path]
    if not any(picture.is_file() for picture in pictures):
        check_is_file(pictures[0])
    return list({picture.resolve(): picture for picture in pictures}.values())


@dataclass(frozen=True)
class Masks:
    """Files in the original picture's frame."""

    foreground: Path | None = None
    paint_a: Path | None = None
    paint_b: Path | None = None


@dataclass(frozen=True)
class Job:
    picture: Path
    seed: int
    name: str  # of its folder, if that is free


def plan_jobs(pictures: Sequence[Path], seeds: Sequence[int]) -> list[Job]:
    seeds = list(dict.fromkeys(seeds))
    return [Job(p, seed, f"{p.stem}_seed{seed}" if len(seeds) > 1 else p.stem) for p in pictures for seed in seeds]


class _DoneMeanwhileError(Exception):
    """Another process published the same work, in the folder given, while this one was at it."""


class Batch:
    def __init__(
        self,
        pipeline: Pipeline,
        recipe: Recipe,
        finishing: Finishing,
        extras: Extras,
        namer: Namer | None,
        masks: Masks,
        out: Path,
    ) -> None:
        self.extras, self.namer = extras, namer
        self.pipeline, self.recipe, self.finishing, self.masks, self.out = pipeline, recipe, finishing, masks, out
        self.keys, self.stored = Keys.for_weights(pipeline.weights["digest"], pipeline.files), folders_by_key(out)
        self._conditioning = lru_cache(maxsize=1)(self._encode)  # a picture's seeds come one after another

    def run(self, job: Job, progress: StageProgress | None = None) -> tuple[Path, Scene | None]:
        """The scene's folder, and the scene unless another run has finished it."""
        recipe = self.recipe.changed(seed=job.seed)
        keys = self._keys(job, recipe, self.finishing)
        if (earlier := as_first_release(self.finishing)) != self.finishing:
            keys += self._keys(job, recipe, earlier)[1:]
        stored = [folder for key in keys for folder in self.stored.get(key, ())]
        for folder in (*stored, *takewhile(Path.exists, self._folders(job))):
            if is_done(folder, keys):
                return folder, None

        def free_folders() -> Iterator[Path]:
            for folder in self._folders(job):
                yield folder
                if is_done(folder, keys):  # reached only if that name was taken
                    raise _DoneMeanwhileError(folder)

        conditioning = self._conditioning(job.picture)
        scene, sheet = self.pipeline.chosen(conditioning, recipe, self.extras, progress)
        scene = self.finishing.applied(
            scene.noting(picture=job.picture.name), partial(self._dress, conditioning.picture)
        )
        pictures = {PREPARED_PICTURE: to_bytes(conditioning.picture.pixels.numpy()), CONTACT_SHEET: sheet}
        attachments = {name: Bitmap.of(pixels).data for name, pixels in pictures.items() if pixels is not None}
        try:
            formats, hulls = self.finishing.formats, progress and partial(progress, "hulls")
            return export_scene(scene, free_folders(), formats, keys[0], None, attachments, hulls), scene
        except _DoneMeanwhileError as done:
            return done.args[0], None

    def _keys(self, job: Job, recipe: Recipe, finishing: Finishing) -> list[str]:
        files, chosen = [job.picture, *vars(self.masks).values()], (recipe, finishing, self.extras)
        words = [self.namer.words] if self.namer else []
        return self.keys.of(files, chosen, self.pipeline.filled_in(recipe), list(counted(finishing).values()), *words)

    def _dress(self, picture: Picture, scene: Scene) -> Scene:
        scene = coloured(scene, picture, self.extras.colouring) if self.extras.colouring else scene
        return self.namer(scene) if self.namer else scene

    def _folders(self, job: Job) -> Iterator[Path]:
        return (self.out / name for name in numbered(job.name))

    def _encode(self, path: Path) -> Conditioning:
        foreground = None if self.masks.foreground is None else read_mask(self.masks.foreground)
        conditioning = self.pipeline.condition(path, foreground, self.recipe.framing)

        def aligned(paint: Path | None) -> Tensor | None:
            return None if paint is None else conditioning.picture.frame.align(torch.tensor(read_mask(paint)) / 255)

        return replace(conditioning, paint_a=aligned(self.masks.paint_a), paint_b=aligned(self.masks.paint_b))
