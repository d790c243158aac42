"""Many pictures and seeds, resumably: a scene's folder appears whole, and its manifest says which work it is."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from .analysis.paint_pictures import masks_picture
from .crew import Crew
from .dressing import Extras, Namer
from .formats.files import export_scene
from .formats.latent import PREPARED_PICTURE
from .formats.manifest import physics_report
from .formats.naming import numbered
from .geometry.arrays import Bytes
from .geometry.colours import to_bytes
from .geometry.materials import Bitmap
from .image.assignment import Assignment, assign_volumes
from .image.framing import Picture, prepare_image
from .image.reading import read_mask
from .listing import tears_report
from .matcher import coloured
from .pipeline import Conditioning, Pipeline, StageProgress
from .recipe import Finishing, Recipe
from .resuming import Keys, as_first_release, check_is_file, counted, folders_by_key, is_done
from .scene import Scene
from .settings.segments import Segmenting
from .threads import outcome, together

T = TypeVar("T")

CONTACT_SHEET, ASSIGNMENT = "candidates.png", "volumes.png"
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
class ObjectMasks:
    """A segmenter's files, one for each object. They take the place of paint."""

    files: Sequence[Path] = ()
    masks_from: str = Segmenting.masks_from


@dataclass(frozen=True)
class Job:
    picture: Path
    seed: int
    name: str  # of its folder, if that is free


def plan_jobs(pictures: Sequence[Path], seeds: Sequence[int]) -> list[Job]:
    seeds = list(dict.fromkeys(seeds))
    return [Job(p, seed, f"{p.stem}_seed{seed}" if len(seeds) > 1 else p.stem) for p in pictures for seed in seeds]


class Result(NamedTuple):
    folder: Path
    scene: Scene | None  # None if another run had finished it
    notes: Sequence[str] = ()  # where the objects' masks went, what an edit could mend, and what a simulator will meet


class _Inputs(NamedTuple):
    picture: Picture
    paint_a: Tensor | None
    paint_b: Tensor | None
    assignment: Assignment | None = None


class _Task(NamedTuple):
    """A job that is still to be done, with all that is read from disk for it."""

    job: Job
    keys: list[str]
    inputs: _Inputs


class _DoneMeanwhileError(Exception):
    """Another process published the same work, in the folder given, while this one was at it."""


class _Reports:
    """Of each job's result or error, in the jobs' order."""

    def __init__(self, report: Callable[[Job, Future[Result]], None]) -> None:
        self._report = report
        self.waiting: deque[tuple[Job, Future[Result]]] = deque()
        self.error: Exception | None = None  # what `report` raised

    def send_known(self) -> None:
        try:
            while self.waiting and self.waiting[0][1].done():
                self._report(*self.waiting.popleft())
        except Exception as error:
            self.error = error
            raise


def _one_ahead(items: Iterable[T]) -> Iterator[T]:
    """Takes the next before it gives one."""
    return (item for item, _ in pairwise(chain(items, [None])) if item is not None)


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
        objects: ObjectMasks = ObjectMasks(),
    ) -> None:
        self.extras, self.namer, self.objects = extras, namer, objects
        self.pipeline, self.recipe, self.finishing, self.masks, self.out = pipeline, recipe, finishing, masks, out
        self.keys, self.stored = Keys.for_weights(pipeline.weights["digest"], pipeline.files), folders_by_key(out)
        # A picture's seeds come one after another.
        self._inputs = lru_cache(maxsize=1)(self._read)
        self._encoded: tuple[_Inputs, Conditioning] | None = None

    def run(
        self,
        jobs: Sequence[Job],
        report: Callable[[Job, Future[Result]], None],
        progress: StageProgress = lambda stage, done, total: None,
    ) -> None:
        """While one scene is sampled, the next picture is read and the last scene is finished and written.

        Each job's result or error is reported as soon as it is known, in the jobs' order and on this thread.
        """
        reports = _Reports(report)

        def between_steps(stage: str, done: int, total: int) -> None:
            progress(stage, done, total)
            reports.send_known()

        def hulls(done: int, total: int) -> None:
            if finisher.is_awaited:  # or else the bar is the sampler's
                progress("hulls", done, total)

        def begin(reading: Future[_Task | Result]) -> Future[Result]:
            """Samples the scene, and hands it to the finisher."""
            task = reader.result(reading)
            if isinstance(task, Result):
                return outcome(lambda: task)
            if stored := self._stored(task.job, task.keys):  # by another run, since it was read
                return outcome(lambda: stored)
            conditioning, recipe = self._conditioning(task.inputs), self.recipe.changed(seed=task.job.seed)
            chosen = self.pipeline.begin_choosing(conditioning, recipe, self.extras, finisher, between_steps)
            return finisher.in_turn(lambda: self._finish(task, *chosen(), hulls))

        with Crew() as reader, Crew() as finisher:
            readings = _one_ahead(reader.submit(partial(self._task, job)) for job in jobs)
            for job, reading in zip(jobs, readings, strict=True):
                begun: Future[Any] = outcome(begin, reading)
                if reports.error:  # it cut the sampling short, but is no fault of this scene
                    raise reports.error
                reports.waiting.append((job, begun if begun.exception() else begun.result()))
                reports.send_known()
        reports.send_known()

    def _task(self, job: Job) -> _Task | Result:
        recipe = self.recipe.changed(seed=job.seed)
        keys = self._keys(job, recipe, self.finishing)
        if (earlier := as_first_release(self.finishing)) != self.finishing:
            keys += self._keys(job, recipe, earlier)[1:]
        return self._stored(job, keys) or _Task(job, keys, self._inputs(job.picture))

    def _stored(self, job: Job, keys: list[str]) -> Result | None:
        stored = [folder for key in keys for folder in self.stored.get(key, ())]
        folders = (*stored, *takewhile(Path.exists, self._folders(job)))
        return next((Result(folder, None) for folder in folders if is_done(folder, keys)), None)

    def _finish(self, task: _Task, scene: Scene, sheet: Bytes | None, progress: Callable[[int, int], None]) -> Result:
        job, keys, picture = task.job, task.keys, task.inputs.picture

        def free_folders() -> Iterator[Path]:
            for folder in self._folders(job):
                yield folder
                if is_done(folder, keys):  # reached only if that name was taken
                    raise _DoneMeanwhileError(folder)

        scene = self.finishing.applied(scene.noting(picture=job.picture.name), partial(self._dress, picture))
        pictures = {PREPARED_PICTURE: to_bytes(picture.pixels.numpy()), CONTACT_SHEET: sheet}
        notes = []
        if assignment := task.inputs.assignment:
            pictures[ASSIGNMENT] = masks_picture(picture.pixels, assignment)
            notes = assignment.report()
        attachments = {name: Bitmap.of(pixels).data for name, pixels in pictures.items() if pixels is not None}
        formats = self.finishing.formats
        try:
            folder, tears = together(
                lambda: export_scene(scene, free_folders(), formats, keys[0], None, attachments, progress),
                lambda: tears_report(scene, "edit --merge-torn merges it.") if self.extras.tidying else (),
            )
        except _DoneMeanwhileError as done:
            return Result(done.args[0], None)
        return Result(folder, scene, [*notes, *tears, *physics_report(folder)])

    def _keys(self, job: Job, recipe: Recipe, finishing: Finishing) -> list[str]:
        files, chosen = [job.picture, *vars(self.masks).values()], (recipe, finishing, self.extras)
        words: list[Any] = [self.namer.words] if self.namer else []
        if self.objects.files:
            files, words = [*files, *self.objects.files], [*words, self.objects.masks_from]
        return self.keys.of(files, chosen, self.pipeline.filled_in(recipe), list(counted(finishing).values()), *words)

    def _dress(self, picture: Picture, scene: Scene) -> Scene:
        scene = coloured(scene, picture, self.extras.colouring) if self.extras.colouring else scene
        return self.namer(scene) if self.namer else scene

    def _folders(self, job: Job) -> Iterator[Path]:
        return (self.out / name for name in numbered(job.name))

    def _read(self, path: Path) -> _Inputs:
        foreground = None if self.masks.foreground is None else read_mask(self.masks.foreground)
        picture = prepare_image(path, foreground, self.recipe.framing)
        if self.objects.files:
            assignment = assign_volumes(picture, self.objects.files, self.objects.masks_from)
            return _Inputs(picture, assignment.paint_a, assignment.paint_b, assignment)

        def aligned(paint: Path | None) -> Tensor | None:
            return None if paint is None else picture.frame.align(torch.tensor(read_mask(paint)) / 255)

        return _Inputs(picture, aligned(self.masks.paint_a), aligned(self.masks.paint_b))

    def _conditioning(self, inputs: _Inputs) -> Conditioning:
        if self._encoded is None or self._encoded[0] is not inputs:
            encoded = self.pipeline.encode(inputs.picture, self.recipe.framing)
            self._encoded = inputs, replace(encoded, paint_a=inputs.paint_a, paint_b=inputs.paint_b)
        return self._encoded[1]
