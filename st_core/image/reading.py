"""Picture files to pixels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ..errors import SceneError
from ..limits import MAX_PICTURE_PIXELS
from ..weights import ASSETS, EXAMPLE_PICTURES

# For each bundled picture, a folder with a mask for the ground and for each object.
EXAMPLE_MASKS = {name: ASSETS / "masks" / name for name in EXAMPLE_PICTURES}


def check_picture_size(height: int, width: int, name: object = "The picture") -> None:
    if not 0 < height * width <= MAX_PICTURE_PIXELS:
        raise SceneError(
            f"{name} is {width} x {height} pixels; the limit is {MAX_PICTURE_PIXELS // 10**6} megapixels. "
            "Scale it down: only 518 x 518 pixels reach the model."
        )


@contextmanager
def _upright(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            check_picture_size(image.height, image.width, path)
            ImageOps.exif_transpose(image, in_place=True)
            yield image
    except Image.UnidentifiedImageError as error:
        raise SceneError(f"{path} is not a picture in a format that can be read. Save it as PNG or JPEG.") from error
    except (
        OSError,
        SyntaxError,
        Image.DecompressionBombError,
    ) as error:  # Pillow's word for a broken PNG is SyntaxError
        raise SceneError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from error


def read_picture(path: str | os.PathLike[str]) -> NDArray[np.uint8]:
    """The upright picture as RGBA [H, W, 4]."""
    with _upright(path) as image:
        if image.mode.startswith("I"):  # Pillow clips 16-bit grey to white instead of scaling it
            levels = np.asarray(image)
            alpha = 255 * (levels != image.info.get("transparency", -1))
            return np.dstack([*[levels >> 8] * 3, alpha]).astype(np.uint8)
        return np.asarray(image.convert("RGBA"))


def read_levels(path: str | os.PathLike[str]) -> NDArray[Any]:
    """A grey file's own numbers [H, W], however many bits they have; any other file as RGBA [H, W, 4]."""
    with _upright(path) as image:
        return np.asarray(image if image.mode != "P" and len(image.getbands()) == 1 else image.convert("RGBA"))


def read_mask(path: str | os.PathLike[str]) -> NDArray[np.uint8]:
    """[H, W]: the alpha of a cut-out or of strokes on a clear layer, and otherwise the brightness."""
    pixels = read_picture(path)
    return pixels[..., 3].copy() if pixels[..., 3].min() < 128 else np.asarray(pixels[..., :3].max(axis=-1))
