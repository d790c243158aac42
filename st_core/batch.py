"""Many pictures and seeds, resumably: a scene's folder appears whole, and its manifest says which work it is."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .errors import SceneError
from .formats.atomic import STAGING
from .formats.files import export_scene
from .formats.manifest import MANIFEST, WHOLE_GLB
from .formats.naming import numbered
from .image.framing import prepare_image
from .image.reading import read_mask
from .pipeline import Conditioning, Pipeline, StageProgress
from .recipe import Finishing, Recipe
from .scene import Scene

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
        _check_is_file(pictures[0])
    return list({picture.resolve(): picture for picture in pictures}.values())


def _check_is_file(path: Path) -> None:
    if not path.is_file():
        raise SceneError(f"{path} holds no pictures." if path.is_dir() else f"{path} does not exist.")


def _identity(file: Path) -> tuple[str, str]:
    _check_is_file(file)
    return str(file.resolve()), hashlib.sha256(file.read_bytes()).hexdigest()


def work_key(files: Iterable[Path | None], settings: Any) -> str:
    """Changes with any setting, and with the place or the contents of any input file."""
    inputs = [file and _identity(file) for file in files]
    return hashlib.sha256(json.dumps([inputs, settings], sort_keys=True).encode()).hexdigest()[:20]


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


class Batch:
    def __init__(self, pipeline: Pipeline, recipe: Recipe, finishing: Finishing, masks: Masks, out: Path) -> None:
        self.pipeline, self.recipe, self.finishing, self.masks, self.out = pipeline, recipe, finishing, masks, out
        self.finished = finished_work(out)
        self._conditioning = lru_cache(maxsize=1)(self._encode)  # a picture's seeds come one after another

    def run(self, job: Job, progress: StageProgress | None = None) -> tuple[Path, Scene | None]:
        """The scene's folder, and the scene unless an earlier run had finished it."""
        recipe = self.recipe.changed(seed=job.seed)
        finishing = [step and step.values() for step in vars(self.finishing).values()]
        key = work_key([job.picture, *vars(self.masks).values()], [self.pipeline.record(recipe), finishing])
        if key in self.finished:
            return self.finished[key], None
        scene = self.pipeline.scene(self._conditioning(job.picture), recipe, progress).noting(picture=job.picture.name)
        scene = self.finishing.applied(scene)
        return export_scene(scene, (self.out / name for name in numbered(job.name)), self.finishing.formats, key), scene

    def _encode(self, path: Path) -> Conditioning:
        foreground = None if self.masks.foreground is None else read_mask(self.masks.foreground)
        conditioning = self.pipeline.encode(prepare_image(path, foreground, self.recipe.framing))

        def aligned(paint: Path | None) -> Tensor | None:
            return None if paint is None else conditioning.picture.frame.align(torch.tensor(read_mask(paint)) / 255)

        return replace(conditioning, paint_a=aligned(self.masks.paint_a), paint_b=aligned(self.masks.paint_b))


def finished_work(out: Path) -> dict[str, Path]:
    finished = {}
    for manifest in out.glob(f"*/{MANIFEST}"):
        try:
            key = json.loads(manifest.read_bytes())["job"]
        except (ValueError, KeyError, TypeError):  # not ours, so not finished work
            continue
        if manifest.with_name(WHOLE_GLB).exists() and not manifest.parent.name.startswith(STAGING):
            finished[key] = manifest.parent
    return finished
