"""A segmenter's masks, one for each object, as one map of the prepared picture."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..errors import SceneError
from .edges import edge_map
from .framing import SIZE, Picture, is_placeholder, resize, same_aspect

Region = NDArray[np.bool_]  # [518, 518]
Labels = NDArray[np.int32]  # [518, 518]: each pixel's mask, or NO_MASK

NO_MASK = -1
FRAMES = ("original", "prepared")
SMALLEST = 16  # pixels of the prepared picture
# Segmenters and the cut-out disagree by a few pixels, so a mask of the backdrop holds this much of the subject.
RIM, RIM_SHARE = np.ones((7, 7), np.uint8), 0.02
# A mask with less than this left to itself is a second find of one object, or a group whose members have their own.
OWN_SHARE = 0.25
# Masks this many pixels from a common line touch: a segmenter leaves seams between them.
REACH, SHORTEST_CONTACT = 3, 4


class Framed(NamedTuple):
    regions: list[Region]
    areas: list[float]  # in the prepared picture's pixels, with what the crop took off
    made_from: str  # one of FRAMES


def framed(picture: Picture, masks: list[NDArray[np.bool_]], made_from: str) -> Framed:
    """The masks in the prepared picture's frame."""
    shapes = {tuple(mask.shape) for mask in masks if not is_placeholder(mask)}
    sizes = dict(zip(FRAMES, (picture.original.shape[:2], (SIZE, SIZE)), strict=True))
    asked = FRAMES if made_from == "auto" else (made_from,)
    fit = {name: all(same_aspect(shape, size) for shape in shapes) for name, size in sizes.items()}
    # Square masks may be of either picture: some segmenters stretch the original to a square of their own.
    fitting = [name for name in asked if fit[name] or fit["prepared"]]
    if not fitting:
        given = ", ".join(f"{width} x {height}" for height, width in sorted(shapes))
        wanted = " or ".join(f"the {sizes[name][1]} x {sizes[name][0]} {name}" for name in asked)
        raise SceneError(f"The objects' masks are {given}, which is not the shape of {wanted} picture.")

    def taken_as(name: str) -> Framed:
        frame, values = picture.frame, (mask.astype(np.float32) for mask in masks)
        if name == "original":
            whole = frame.height * frame.width * frame.scale**2
            maps = (frame.framed(each) for each in values)
        else:
            whole, maps = SIZE**2, (resize(each, SIZE, SIZE) for each in values)
        areas = [whole * int(np.count_nonzero(mask)) / mask.size for mask in masks]
        return Framed([each > 0.5 for each in maps], areas, name)

    readings = [taken_as(name) for name in [name for name in fitting if shapes == {sizes[name]}] or fitting]
    return max(readings, key=lambda reading: _on_edges(picture, reading.regions)) if readings[1:] else readings[0]


def _on_edges(picture: Picture, regions: list[Region]) -> float:
    """The share of the outlines that follows the picture's edges."""
    outlines = np.zeros((SIZE, SIZE), bool)
    for region in regions:
        outlines |= region & ~_eroded(region, RIM[:3, :3])
    near_edges = cv2.dilate(edge_map(picture.pixels).numpy(), RIM) > 0
    return float((outlines & near_edges).sum() / max(outlines.sum(), 1))


def _eroded(region: Region, kernel: NDArray[np.uint8]) -> Region:
    return np.asarray(cv2.erode(region.view(np.uint8), kernel) > 0)


def labelled(masks: Framed, foreground: Region) -> tuple[Labels, dict[int, str]]:
    """Where masks overlap the smaller wins, as a cushion does on its sofa. Also says why any mask is left out."""
    labels, core, ignored = np.full(foreground.shape, NO_MASK, np.int32), _eroded(foreground, RIM), {}
    regions, areas, _ = masks
    for index in np.argsort(areas, kind="stable").tolist():
        inside = regions[index] & foreground
        own = inside & (labels == NO_MASK)
        is_rim = (inside & core).sum() < RIM_SHARE * areas[index] and inside.sum() < areas[index] / 2
        if areas[index] < SMALLEST:
            ignored[index] = "empty"
        elif is_rim:
            ignored[index] = "outside the foreground"
        elif own.sum() < OWN_SHARE * inside.sum():
            ignored[index] = "covered by other masks"
        else:
            labels[own] = index
    return labels, dict(sorted(ignored.items()))


def contacts(labels: Labels) -> list[tuple[int, int]]:
    """The pairs that touch in the picture, the longest contact first."""
    distances, nearest = ndimage.distance_transform_edt(labels == NO_MASK, return_indices=True)
    grown = np.where(distances <= REACH, labels[tuple(nearest)], NO_MASK)
    sides = np.hstack([np.reshape([grid[:-1], grid[1:]], (2, -1)) for grid in (grown, grown.T)])
    across = np.sort(sides[:, (sides[0] != sides[1]) & (sides != NO_MASK).all(axis=0)], axis=0)
    pairs, lengths = np.unique(across.T, axis=0, return_counts=True)
    longest = np.argsort(-lengths, kind="stable")[: (lengths >= SHORTEST_CONTACT).sum()]
    return [(first, second) for first, second in pairs[longest].tolist()]
