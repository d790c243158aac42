"""Scores the mini model on scenes that it never saw, through the product's own pipeline.

python -m training.evaluate fidelity    the objects' IoU with the truth, and the part count
python -m training.evaluate painting    whether paint moves an object to the volume that it names
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import torch
from tqdm import tqdm

from st_core.ablation import interval
from st_core.analysis.objects import makers
from st_core.image.framing import prepare_image
from st_core.measuring import objects_iou
from st_core.pipeline import Conditioning, Pipeline
from st_core.recipe import Recipe

from .examples import PICTURE_SIZE, true_scene
from .pictures import render, visible_primitives
from .scenes import TEST_SEEDS, Primitive, random_scene

Scores = Iterator[tuple[str, float]]


def _encoded(pipeline: Pipeline, primitives: list[Primitive], seed: int) -> Conditioning:
    return pipeline.encode(prepare_image(render(primitives, seed, PICTURE_SIZE, backdrop=True)))


def fidelity(pipeline: Pipeline, recipe: Recipe, seeds: range) -> Scores:
    truths = [true_scene(random_scene(seed)) for seed in seeds]
    for index, seed in enumerate(tqdm(seeds, disable=None)):
        conditioning = _encoded(pipeline, random_scene(seed), seed)
        for label, gate in (("gate on", True), ("gate off", False)):
            scene = pipeline.scene(conditioning, recipe.changed(seed=seed, gate=gate))
            yield f"IoU, {label}", objects_iou(scene, truths[index])
            yield f"IoU with the wrong picture's truth, {label}", objects_iou(scene, truths[index - 1])
            yield f"part count right, {label}", len(scene.parts) == len(truths[index].parts)


def painting(pipeline: Pipeline, recipe: Recipe, seeds: range) -> Scores:
    """The most visible object is painted for each volume in turn. Every other scene is crowded."""
    for seed in tqdm(seeds, disable=None):
        primitives = random_scene(seed, crowded=seed % 2 == 1)
        seen = visible_primitives(primitives, PICTURE_SIZE)
        chosen = max(range(1, len(primitives)), key=lambda index: int((seen == index).sum()))
        target, plain = true_scene([primitives[chosen]]).parts, _encoded(pipeline, primitives, seed)
        paint = plain.picture.align(torch.from_numpy(seen == chosen).float())
        painted = {"unpainted": plain, "for A": replace(plain, paint_a=paint), "for B": replace(plain, paint_b=paint)}
        for label, conditioning in painted.items():
            (volumes,) = makers(pipeline.scene(conditioning, recipe.changed(seed=seed)).parts, target)
            for outcome, wanted in {"only in A": {0}, "only in B": {1}, "in both": {0, 1}, "lost": set()}.items():
                yield f"{label}: {outcome}", volumes == wanted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["fidelity", "painting"])
    parser.add_argument("--model", default="mini")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=TEST_SEEDS)
    parser.add_argument("--resolution", type=int, default=48)
    parser.add_argument("--cfg", type=float)
    args = parser.parse_args()
    recipe = Recipe.of(resolution=args.resolution, cfg=args.cfg, separate=False)
    measure = fidelity if args.measure == "fidelity" else painting
    scores = defaultdict(list)
    for name, score in measure(Pipeline.load(args.model), recipe, range(args.first_seed, args.first_seed + args.count)):
        scores[name].append(float(score))
    for name, values in scores.items():
        print(f"{name}: {interval(values, 3)}")


if __name__ == "__main__":
    main()
