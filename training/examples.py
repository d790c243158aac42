"""Writes pictures of scenes that the mini model never saw, each with its true scene beside it as a GLB.

python -m training.examples FOLDER [--count 200]

Every other scene is crowded: 7 to 10 objects that may touch.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from st_core.decoding import extract_scene
from st_core.scene import Scene

from .pictures import render, visible_primitives
from .scenes import TEST_SEEDS, Primitive, distance, random_scene

PICTURE_SIZE = 512


def true_scene(primitives: list[Primitive]) -> Scene:
    """A field for each primitive, so that touching ones stay apart."""
    fields = [partial(distance, [primitive]) for primitive in primitives]
    return extract_scene(fields, resolution=64)


def object_masks(primitives: list[Primitive]) -> NDArray[np.bool_]:
    """[len(primitives), 512, 512]: what a perfect segmenter would find. The ground's comes first."""
    return np.asarray(visible_primitives(primitives, PICTURE_SIZE) == np.arange(len(primitives))[:, None, None])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=TEST_SEEDS)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for seed in range(args.first_seed, args.first_seed + args.count):
        primitives = random_scene(seed, crowded=seed % 2 == 1)
        Image.fromarray(render(primitives, seed, PICTURE_SIZE, backdrop=True)).save(args.folder / f"{seed}.png")
        if not (truth := args.folder / f"{seed}.glb").exists():
            true_scene(primitives).save(truth)


if __name__ == "__main__":
    main()
