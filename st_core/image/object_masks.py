"""Objects' masks as segmenters and people save them, to one boolean map for each object."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..errors import SceneError
from ..limits import MAX_LABELS
from .backdrop import border_values
from .framing import SIZE, PictureSource
from .reading import check_picture_size, read_levels

MaskSources = PictureSource | Iterable[PictureSource]
Levels = NDArray[Any]  # [h, w], or RGB or RGBA [h, w, c]

# Of a mask that is black on white, this much of the border is white.
SURROUNDS = 0.7
# Labels are flat inside, unlike the levels of a soft outline, and leave little of the map to other levels.
FLAT_SHARE, LABELLED_SHARE = 0.25, 0.9


class ObjectMask(NamedTuple):
    region: NDArray[np.bool_]  # [h, w]
    name: str  # its file's or its label's, if it has one


def read_object_masks(sources: MaskSources) -> tuple[list[ObjectMask], bool]:
    """The masks, and whether they came black on white. One image alone may be a map of labels."""
    images = _images(sources)
    if (first := next(images, None)) is None:
        return [], False
    if (second := next(images, None)) is None:
        return _each_label(first[0]) or [_marked(*first)], False
    masks = [_marked(*first), _marked(*second), *(_marked(*image) for image in images)]
    # By a vote, since the backdrop's own mask surrounds the rest too.
    borders = [border_values(region).mean() for region, _ in masks if region.any() and not region.all()]
    if sum(border > SURROUNDS for border in borders) > len(borders) / 2:
        return [ObjectMask(~region if region.any() else region, name) for region, name in masks], True
    return masks, False


def _images(sources: MaskSources) -> Iterator[tuple[Levels, str]]:
    for source in [sources] if isinstance(sources, str | os.PathLike | Tensor | np.ndarray) else sources:
        if isinstance(source, str | os.PathLike):
            yield read_levels(source), Path(source).name
            continue
        if isinstance(source, Tensor):
            source = (source.float() if source.is_floating_point() else source).detach().cpu().numpy()
        batch = np.asarray(source)
        axes = 3 if batch.ndim > 2 and batch.shape[-1] in (1, 3, 4) else 2
        if batch.dtype.kind not in "buif":
            raise SceneError(f"An object's mask is a {type(source).__name__}; expected a file, an array or a tensor.")
        if batch.ndim < 2 or min(batch.shape[-axes:][:2]) <= 4:
            raise SceneError(f"An object's mask has shape {list(batch.shape)}; expected [height, width], or a batch.")
        height, width = batch.shape[-axes:][:2]
        check_picture_size(height, width, "An object's mask")
        for image in batch.reshape(-1, *batch.shape[-axes:]):
            if image.dtype.kind == "f" and not np.isfinite(image).all():
                raise SceneError("An object's mask holds NaN or infinite values.")
            yield image[..., 0] if image.shape[2:] == (1,) else image, ""


def _white(levels: Levels) -> int:
    peak = levels.max()
    return 1 if peak < 2 else 255 if peak < 512 else 65535  # resampling overshoots


def _marked(image: Levels, name: str) -> ObjectMask:
    levels = image if image.ndim == 2 else _cut_out_or_bright(image, name)
    lowest, peak = float(levels.min()), float(levels.max())
    if lowest < -peak / 4:  # logits
        return ObjectMask(levels > 0, name)
    is_flat = np.count_nonzero(levels == peak) > np.count_nonzero(levels) / 2  # in whatever shade
    return ObjectMask(levels > (peak if is_flat else _white(levels)) / 2, name)


def _cut_out_or_bright(image: Levels, name: str) -> Levels:
    if image.shape[2] == 4 and image[..., 3].min() < _white(image) / 2:
        return image[..., 3]
    colours = _sampled(image)[..., :3].reshape(-1, 3).astype(np.float32)
    channel = np.ptp(colours, axis=0).argmax()  # the one that tells red from white as well as from black
    brightness = colours[:, channel]
    lowest, span = brightness.min(), np.ptp(brightness)
    dark, bright = brightness <= lowest + span / 5, brightness >= lowest + 4 * span / 5
    between = colours[~dark & ~bright]
    if len(between) > min(dark.sum(), bright.sum()) and np.ptp(between, axis=1).mean() > span / 20:
        raise SceneError(
            f"{name or 'One of the images'} is a picture in many colours, not one object's mask. Give masks in black "
            "and white or as transparent cut-outs, or else one map of labels alone, saved as PNG."
        )
    return np.ascontiguousarray(image[..., channel])


def _sampled(image: Levels) -> Levels:
    """At about the prepared picture's size."""
    step = max(1, min(image.shape[:2]) // SIZE)
    return image[::step, ::step]


def _each_label(image: Levels) -> list[ObjectMask]:
    """Empty unless it is a map of two labels or more. Black is no label, or else what is negative."""
    labels = image if image.ndim == 2 else _colour_codes(image)
    sample = _sampled(labels).astype(np.float64)
    is_flat = cv2.morphologyEx(sample, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
    marked = sample >= 0 if sample.min() < 0 else sample > 0
    levels, places, areas = np.unique(sample[marked], return_inverse=True, return_counts=True)
    insides = np.bincount(places, is_flat[marked], len(levels))
    is_solid, is_label = insides >= FLAT_SHARE * areas, insides > 0
    if is_solid.sum() < 2 or areas[is_solid].sum() < LABELLED_SHARE * areas.sum():
        return []
    if is_label.sum() > MAX_LABELS:
        raise SceneError(f"The map holds {is_label.sum()} labels; the limit is {MAX_LABELS}. Give one for each object.")
    return [
        ObjectMask(labels == level, f"label {level:g}" if image.ndim == 2 else f"#{int(level):06x}")
        for level in levels[is_label].tolist()
    ]


def _colour_codes(image: Levels) -> NDArray[np.int32]:
    """0xRRGGBB [h, w], and 0 where it is transparent."""
    channels = (image if image.dtype == np.uint8 else (image * (255 / _white(image))).round()).astype(np.int32)
    codes = channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2]
    return np.asarray(codes * (channels[..., 3] > 127) if image.shape[2] == 4 else codes)
