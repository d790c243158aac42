"""Scores the mini model on scenes that it never saw, through the product's own pipeline.

python -m training.evaluate fidelity    the objects' IoU with the truth, and the part count
python -m training.evaluate painting    whether paint moves an object to the volume that it names
python -m training.evaluate masks       whether a mask for each object keeps touching ones apart
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from tqdm import tqdm

from st_core.ablation import interval
from st_core.analysis.objects import main_parts, makers
from st_core.image.assignment import assign_volumes
from st_core.image.framing import prepare_image
from st_core.measuring import objects_iou
from st_core.pipeline import Conditioning, Pipeline
from st_core.recipe import Recipe

from .examples import PICTURE_SIZE, object_masks, true_scene
from .packing import Packer
from .pictures import render
from .scenes import TEST_SEEDS, Primitive, random_scene

Scores = Iterator[tuple[str, float]]
OUTCOMES: dict[str, set[int]] = {"only in A": {0}, "only in B": {1}, "in both": {0, 1}, "lost": set()}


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
        seen, plain = object_masks(primitives)[1:], _encoded(pipeline, primitives, seed)
        chosen, objects = int(seen.sum(axis=(1, 2)).argmax()), [true_scene([p]).parts[0] for p in primitives[1:]]
        paint = plain.picture.align(torch.from_numpy(seen[chosen]).float())
        painted = {"unpainted": plain, "for A": replace(plain, paint_a=paint), "for B": replace(plain, paint_b=paint)}
        for label, conditioning in painted.items():
            made = makers(pipeline.scene(conditioning, recipe.changed(seed=seed)).parts, objects)
            volumes = made.pop(chosen)
            yield from ((f"{label}: {outcome}", volumes == wanted) for outcome, wanted in OUTCOMES.items())
            if made:
                yield f"{label}: other objects lost", made.count(set()) / len(made)


def masks(pipeline: Pipeline, recipe: Recipe, seeds: range) -> Scores:
    """With the true masks, the ground's too. Every other scene is crowded; one with no contact is skipped."""
    for seed in tqdm(seeds, disable=None):
        primitives = random_scene(seed, crowded=seed % 2 == 1)
        pairs = [(i - 1, j - 1) for i, others in Packer(primitives).touching.items() for j in others if i < j]
        if not pairs:
            continue
        plain, objects = _encoded(pipeline, primitives, seed), [true_scene([p]).parts[0] for p in primitives[1:]]
        assignment = assign_volumes(plain.picture, object_masks(primitives))
        masked = replace(plain, paint_a=assignment.paint_a, paint_b=assignment.paint_b)
        wanted = assignment.volumes[1:]
        yield "pairs painted apart", float(np.mean([{wanted[i], wanted[j]} == {0, 1} for i, j in pairs]))
        for label, own in (("no plan", recipe.changed(strength=0)), ("the defaults", recipe)):
            scenes = (pipeline.scene(conditioning, own.changed(seed=seed)) for conditioning in (plain, masked))
            without, with_masks = (separateness(main_parts(scene.parts, objects), pairs) for scene in scenes)
            for name in without:
                yield f"{label}: {name}", without[name]
                yield f"{label}: {name}, with masks", with_masks[name]
                yield f"{label}: {name}, paired change", with_masks[name] - without[name]


def separateness(parts: list[int | None], pairs: list[tuple[int, int]]) -> dict[str, float]:
    """From each object's part, if it has one, and the pairs of objects that touch."""
    made = [(parts[i], parts[j]) for i, j in pairs if None not in (parts[i], parts[j])]
    fused = sum(first == second for first, second in made)
    return {
        "pairs separate": (len(made) - fused) / len(pairs),
        "pairs fused": fused / len(pairs),
        "objects lost": parts.count(None) / len(parts),
    }


MEASURES = {"fidelity": fidelity, "painting": painting, "masks": masks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=list(MEASURES))
    parser.add_argument("--model", default="mini")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=TEST_SEEDS)
    parser.add_argument("--resolution", type=int, default=48)
    parser.add_argument("--cfg", type=float)
    args = parser.parse_args()
    recipe = Recipe.of(resolution=args.resolution, cfg=args.cfg, separate=False)
    scores, seeds = defaultdict(list), range(args.first_seed, args.first_seed + args.count)
    for name, score in MEASURES[args.measure](Pipeline.load(args.model), recipe, seeds):
        scores[name].append(float(score))
    for name, values in scores.items():
        print(f"{name}: {interval(values, 3)} ({len(values)} scenes)")


if __name__ == "__main__":
    main()
