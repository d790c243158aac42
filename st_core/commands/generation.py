"""`generate` and `demo`."""

import os
import sys
from argparse import Namespace
from concurrent.futures import Future
from datetime import timedelta
from itertools import count

import torch.distributed as distributed
from tqdm import tqdm

from ..batch import Batch, Job, Masks, ObjectMasks, Result, find_pictures, plan_jobs
from ..devices import pick_device
from ..dressing import Extras, Namer
from ..errors import SceneError, one_line
from ..image.object_masks import read_object_masks
from ..image.reading import read_mask
from ..pipeline import Pipeline
from ..recipe import Recipe
from ..settings import Choosing, Colouring, Dressing, Tidying, TidyingStage
from ..settings.segments import Segmenting
from ..weights import EXAMPLE_PICTURES
from .arguments import given
from .editing import finishing_of
from .naming import namer_of
from .progress import stage_bar


def recipe_and_seeds(args: Namespace) -> tuple[Recipe, list[int]]:
    recipe = Recipe.of(**given(args, Recipe.specs()))
    return recipe, [recipe.changed(seed=seed).sampling.seed for seed in args.seeds or [recipe.sampling.seed]]


def extras_of(args: Namespace, namer: Namer | None) -> Extras:
    is_coloured, colouring = Dressing(**given(args, Dressing.specs())).colour, given(args, Colouring.specs())
    choosing = Choosing(**given(args, Choosing.specs()))
    if colouring and not is_coloured:
        raise SceneError(f"--{min(colouring).replace('_', '-')} does nothing with --no-colour. Leave one of them out.")
    if choosing.candidates == "mixed" and choosing.best_of == 1:
        raise SceneError("--candidates mixed needs --best-of 2 or more.")
    tidying = Tidying() if TidyingStage(**given(args, TidyingStage.specs())).tidy else None
    return Extras(choosing, Colouring(**colouring) if is_coloured else None, namer.settings if namer else None, tidying)


def object_masks_of(args: Namespace, recipe: Recipe) -> ObjectMasks:
    if not args.object_masks:
        if args.masks_from:
            raise SceneError("--masks-from needs --object-masks.")
        return ObjectMasks()
    if args.paint_a or args.paint_b:
        raise SceneError("--object-masks makes the paint, so it cannot go with --paint-a or --paint-b.")
    if not recipe.stages.gate:
        raise SceneError("--object-masks does nothing with --no-gate. For the masks alone, use --strength 0.")
    return ObjectMasks(find_pictures(args.object_masks), **given(args, Segmenting.specs()))


def generate(args: Namespace) -> int:
    # Everything that can be refused is, before gigabytes are loaded.
    (recipe, seeds), finishing = recipe_and_seeds(args), finishing_of(args)
    jobs, masks = plan_jobs(find_pictures(args.pictures), seeds), Masks(args.mask, args.paint_a, args.paint_b)
    objects = object_masks_of(args, recipe)
    for mask in filter(None, vars(masks).values()):
        read_mask(mask)
    read_object_masks(objects.files)
    namer = namer_of(args)
    extras = extras_of(args, namer)
    args.out.mkdir(parents=True, exist_ok=True)
    rank, workers = _join_workers()
    device = pick_device(args.device)
    if device.type == "cpu" and args.model != "mini" and not args.device:
        print("torch sees no GPU, so a full-size model takes hours a scene. See docs/troubleshooting.md.", flush=True)
    batch = Batch(Pipeline.load(args.model, device), recipe, finishing, extras, namer, masks, args.out, objects)

    own, numbers = jobs[rank::workers], count(1)
    failures: list[str] = []

    def report(job: Job, result: Future[Result]) -> None:
        place = f"[{next(numbers)}/{len(own)}]"
        scenes_bar.update()
        try:
            folder, scene, notes = result.result()
        except Exception as error:  # one bad picture must not cost the rest
            if args.traceback:
                raise
            cause = one_line(error)
            where = "" if str(job.picture) in cause else f"{job.picture}, seed {job.seed}: "
            failures.append(where + cause)
        else:
            tqdm.write(f"{place} {job.picture} -> {folder}: {scene.summary() if scene else 'done before'}")
            for note in notes:
                tqdm.write(f"  {note}")
            sys.stdout.flush()

    with tqdm(total=len(own), unit="scene", disable=len(own) < 2 or None) as scenes_bar, stage_bar() as progress:
        batch.run(own, report, progress)

    failures = _from_all_workers(failures, workers)
    if failures and rank == 0:
        heading = [f"{len(failures)} of {len(jobs)} scenes failed:"] * (len(jobs) > 1)
        print("scenetransporter:", "\n  ".join([*heading, *dict.fromkeys(failures)]), file=sys.stderr, flush=True)
    return 1 if failures and rank == 0 else 0


def demo(args: Namespace) -> int:
    return generate(Namespace(**vars(args), pictures=[EXAMPLE_PICTURES[args.picture]], model="mini"))


def _join_workers() -> tuple[int, int]:
    """This process's rank, and how many torchrun started."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0, 1
    distributed.init_process_group("gloo", timeout=timedelta(days=30))
    return distributed.get_rank(), distributed.get_world_size()


def _from_all_workers(failures: list[str], workers: int) -> list[str]:
    """Also makes each worker wait for the rest: torchrun kills them all as soon as one exits with an error."""
    if not distributed.is_available() or not distributed.is_initialized():
        return failures
    gathered: list[list[str]] = [[] for _ in range(workers)]
    distributed.all_gather_object(gathered, failures)
    distributed.destroy_process_group()
    return [failure for own in gathered for failure in own]
