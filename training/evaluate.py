"""Scores the mini model on scenes that it never saw, through the product's own pipeline.

python -m training.evaluate fidelity    the objects' IoU with the truth, and the part count
python -m training.evaluate painting    whether paint moves an object to the other volume, in crowded scenes
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from tqdm import tqdm

from st_core.ablation import interval
from st_core.analysis.metrics import filled_voxels
from st_core.geometry.part import Part
from st_core.image.framing import prepare_image
from st_core.measuring import objects_iou
from st_core.pipeline import Conditioning, Pipeline
from st_core.recipe import Recipe
from st_core.scene import Scene
from st_core.transport.terms import per_patch
from st_core.transport.trace import Trace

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


def _share_in_volume(scene: Scene, volume: int, target: Part) -> float:
    made = [filled_voxels(part) for part in scene.parts if part.source_volume == volume]
    return float(np.isin(filled_voxels(target), np.concatenate([np.empty(0, int), *made])).mean())


def painting(pipeline: Pipeline, recipe: Recipe, seeds: range) -> Scores:
    """The most visible object that stands on the ground, which the model puts in volume B, is painted for A."""
    for seed in tqdm(seeds, disable=None):
        primitives = random_scene(seed, crowded=True)
        seen = visible_primitives(primitives, PICTURE_SIZE)
        chosen = max((i for i, p in enumerate(primitives) if p.volume == 1), key=lambda i: int((seen == i).sum()))
        target, plain = true_scene([primitives[chosen]]).parts[0], _encoded(pipeline, primitives, seed)
        paint = plain.picture.frame.align(torch.from_numpy(seen == chosen))
        for label, conditioning in (("unpainted", plain), ("painted for A", replace(plain, paint_a=paint))):
            trace = Trace(pipeline.dit.config.heads)
            scene = pipeline.scene_from_latent(
                pipeline.sample(conditioning, recipe.changed(seed=seed), observer=trace), recipe
            )
            to_a = trace.at(-1, -1).plan[0].argmax(dim=0) == 0
            patches = per_patch(paint, int(len(to_a) ** 0.5)).flatten()
            yield (
                f"share of its patches that the plan gives to A, {label}",
                float(patches @ to_a.float() / patches.sum()),
            )
            for volume, name in enumerate("AB"):
                yield f"made in {name}, {label}", _share_in_volume(scene, volume, target) > 0.5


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
