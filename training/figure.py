"""Draws the README's picture of one scene without the gate and with it.

python -m training.figure docs/images/gate.png

The picture and the seed are chosen to show a double. How often one comes is in docs/mini-model.md.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from st_core.geometry.arrays import Bytes
from st_core.geometry.lettering import SEEN, write
from st_core.image.framing import prepare_image
from st_core.pipeline import Pipeline
from st_core.recipe import Recipe
from st_core.scene import Scene, render
from st_core.settings import Rendering
from st_core.weights import EXAMPLE_PICTURES

# Template 03 opens on the same.
PICTURE, SEED = "pillars", 119
SIDE, CAPTION = 230, 20
VIEW = Rendering(SIDE, elevation=35)


def _captioned(pixels: Bytes, caption: str) -> Bytes:
    """The scene is wider than it is tall, so the caption fits under it."""
    tile = np.pad(pixels[CAPTION:], ((0, 0), (6, 6), (0, 0)), constant_values=255)
    write(tile, caption, (tile.shape[1] / 2, len(tile) - CAPTION / 2), 13, SEEN)
    return tile


def _row(scene: Scene, title: str) -> list[Bytes]:
    whole = render(scene, VIEW)
    volumes = (scene.with_parts(part for part in scene.parts if part.source_volume == volume) for volume in (0, 1))
    views = [whole, *(render(volume, VIEW, whole.camera) for volume in volumes)]
    captions = (title, "its volume A", "its volume B")
    return [_captioned(view.pixels, caption) for view, caption in zip(views, captions, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    file, pipeline = parser.parse_args().file, Pipeline.load("mini", "cpu")
    conditioning = pipeline.encode(prepare_image(EXAMPLE_PICTURES[PICTURE]))
    pixels = (255 * conditioning.picture.pixels).round().byte().numpy()
    picture = _captioned(np.asarray(cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA)), "A toy picture")
    plain, gated = (pipeline.scene(conditioning, Recipe.of(seed=SEED, gate=on, separate=False)) for on in (False, True))
    rows = [[picture, *_row(plain, "Without the gate")], [np.full_like(picture, 255), *_row(gated, "With the gate")]]
    Image.fromarray(np.vstack([np.hstack(row) for row in rows])).save(file, optimize=True)


if __name__ == "__main__":
    main()
