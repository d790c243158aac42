"""Scores Redo Parts on scenes that the mini model never saw, on meshes and through the product's own call.

python -m training.redoing [--count 200]

Each scene gets one try, at one of its parts but the ground, drawn at random. Every other scene is crowded.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from scipy import stats
from tqdm import tqdm

from st_core.ablation import interval
from st_core.analysis.metrics import filled_voxels
from st_core.analysis.objects import makers
from st_core.errors import SceneError
from st_core.geometry.part import Part
from st_core.geometry.shells import label_shells
from st_core.image.framing import prepare_image
from st_core.pipeline import Pipeline
from st_core.recipe import Recipe
from st_core.redoing.running import redo
from st_core.scene import Scene
from st_core.settings.redoing import Redoing

from .examples import PICTURE_SIZE, true_scene
from .pictures import render
from .scenes import TEST_SEEDS, random_scene

Scores = Iterator[tuple[str, bool | float]]


def iou(a: Part, b: Part) -> float:
    first, second = filled_voxels(a), filled_voxels(b)
    return len(np.intersect1d(first, second)) / max(1, len(np.union1d(first, second)))


def making(scene: Scene, true: Part) -> list[Part]:
    """The parts that each fill over half of a true object."""
    return [part for part in scene.parts if makers([part], [true])[0]]


def scores_of(scene: Scene, truths: list[Part], old: Part, redone: Scene) -> Scores:
    """A part stands for the true objects that it made, or else, if it is a poor one, for that which it is most like."""
    made, likest = [true for true in truths if old in making(scene, true)], max(truths, key=partial(iou, old))
    yield "the part was a phantom, and is left out below", iou(old, likest) == 0
    if iou(old, likest) == 0:
        return
    targets, group = made or [likest], {0: "poor", 1: "one object"}.get(len(made), "several objects")
    new = [part for part in redone.parts if part not in scene.parts]
    solids = sum(1 + int(label_shells(part.faces, len(part.vertices)).max()) for part in new)
    makers_now = [making(redone, true) for true in targets]
    is_there_once = solids <= len(targets) and all(len(own) == 1 and own[0] in new for own in makers_now)
    yield "there, once", is_there_once
    yield f"there, once, if the part was {group}", is_there_once
    yield "in the old part's place, and no solid too many", 0 < solids <= len(targets)
    yield "refused", not new
    if new:
        now, true = Part.joined(new), Part.joined(targets)
        yield "IoU of the new with the old", iou(now, old)
        yield "that IoU is under 0.95", iou(now, old) < 0.95
        yield "IoU with the truth, after less before", iou(now, true) - iou(old, true)
        yield f"the same, if the part was {group}", iou(now, true) - iou(old, true)


def one_try(pipeline: Pipeline, recipe: Recipe, seed: int, denoise: float) -> Scores:
    primitives = random_scene(seed, crowded=seed % 2 == 1)
    picture = prepare_image(render(primitives, seed, PICTURE_SIZE, backdrop=True))
    scene = redone = pipeline.scene(pipeline.encode(picture), recipe.changed(seed=seed))
    if objects := [part for part in scene.parts if part is not scene.ground]:
        old = objects[np.random.default_rng(seed).integers(len(objects))]
        with suppress(SceneError):
            redone = redo(pipeline, scene, old.name, picture=picture, denoise=denoise)
        yield from scores_of(scene, list(true_scene(primitives[1:]).parts), old, redone)


def summary(values: list[bool | float]) -> str:
    """With a 95% interval, which for a share is Wilson's."""
    if not isinstance(values[0], bool):
        return f"{interval(values, 3)} over {len(values)}"
    low, high = stats.binomtest(sum(map(int, values)), len(values)).proportion_ci(method="wilson")
    return f"{np.mean(values):.1%} ({low:.1%} to {high:.1%}) of {len(values)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="mini")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=TEST_SEEDS)
    parser.add_argument("--resolution", type=int, default=32)
    parser.add_argument("--denoise", type=float, default=Redoing.denoise)
    args = parser.parse_args()
    pipeline, recipe, scores = Pipeline.load(args.model), Recipe.of(resolution=args.resolution), defaultdict(list)
    for seed in tqdm(range(args.first_seed, args.first_seed + args.count), disable=None):
        for name, score in one_try(pipeline, recipe, seed, args.denoise):
            scores[name].append(score)
    for name, values in sorted(scores.items()):
        print(f"{name}: {summary(values)}")


if __name__ == "__main__":
    main()
