"""Each part's own piece of the picture, for an image editor or a generator of single objects."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..geometry.arrays import Bytes, Flags, Floats
from ..geometry.camera import Camera
from ..geometry.part import Part
from ..settings.colouring import Cropping
from .ownership import HALO_CELLS, STRAY, Claim, claims_on
from .visibility import Grid, cut_out, grown, nearest_of

BYTES_A_CELL = 12  # the difference in colour that counts as much as a cell of distance
BLANK_SIDE = 72  # not 64: ComfyUI takes an empty mask of that size for no mask at all


class Crop(NamedTuple):
    """A square of the picture, pixel for pixel. It may reach past the picture's sides, where it is white."""

    pixels: Bytes  # [S, S, 3]
    mask: Bytes  # [S, S]: 255 on the part
    left: int
    top: int
    seen: float  # the share of the part's surface that the picture shows


def part_crops(
    parts: Sequence[Part],
    camera: Camera,
    original: Bytes,
    chosen: Sequence[int] | None = None,
    settings: Cropping = Cropping(),
) -> list[Crop]:
    """For the chosen of the scene's parts, or all. One that is hidden gives a white square and an empty mask."""
    grid, claims = claims_on(parts, camera, original)
    return [_crop(claims, index, grid, settings) for index in (range(len(parts)) if chosen is None else chosen)]


def _cells(claims: Sequence[Claim], index: int, grid: Grid) -> Flags:
    """A part's cells, out to its outline in the picture: a doubtful one goes to the trusted one most like it."""
    own, taken = np.zeros((2, *grid.foreground.shape), bool)
    for other, claim in enumerate(claims):
        (own if other == index else taken)[claim.box] |= claim.trusted
    if not own.any():
        return own

    def costs(cells: Flags) -> tuple[Floats, Floats]:
        distances, nearest = nearest_of(cells)
        unlike = cv2.absdiff(grid.colours, grid.colours.reshape(-1, 3).take(nearest, axis=0)).max(axis=2)
        return distances, BYTES_A_CELL * distances + unlike * grid.foreground

    distances, cost = costs(own)
    is_near = (distances <= max(HALO_CELLS + 2, STRAY * grid.side)) & grown(grid.foreground)
    return np.asarray(is_near & (cost < costs(taken)[1]) if taken.any() else is_near)


def _crop(claims: Sequence[Claim], index: int, grid: Grid, settings: Cropping) -> Crop:
    cells, step = _cells(claims, index, grid).astype(np.uint8), int(grid.window.step)
    if not cells.any():
        return Crop(
            np.full((BLANK_SIDE, BLANK_SIDE, 3), 255, np.uint8), np.zeros((BLANK_SIDE,) * 2, np.uint8), 0, 0, 0.0
        )
    x, y, width, height = cv2.boundingRect(cells)
    side = math.ceil(max(width, height) * (1 + 2 * settings.padding))
    x, y = x - (side - width) // 2, y - (side - height) // 2
    left, top = int(grid.window.left) + x * step, int(grid.window.top) + y * step
    rgba = cut_out(grid.original, left, top, side * step, side * step)
    shift = np.array([[1.0, 0, -x], [0, 1, -y]])
    square = cv2.warpAffine(255 * cells, shift, (side, side), flags=cv2.INTER_NEAREST)
    mask = np.minimum(cv2.resize(square, rgba.shape[:2], interpolation=cv2.INTER_LINEAR), rgba[..., 3])
    opacity = cv2.merge([mask if settings.background == "white" else rgba[..., 3]] * 3)
    pixels = 255 - cv2.multiply(255 - rgba[..., :3], opacity, scale=1 / 255)
    return Crop(np.asarray(pixels, np.uint8), mask, left, top, claims[index].seen)
