"""Finding a plain backdrop without a network."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

WORKING_SIZE = 1024
# Colour change per pixel, in 8-bit levels at the working size, under which a region counts as smooth.
SMOOTH_SLOPE = 1.8
BORDER_SHARE = 0.7
FRINGE = 4
# In 8-bit levels. A pocket must match closely, since a wall of nearly that colour has to stay.
SAME_COLOUR, POCKET_COLOUR = 11, 5

Flags = NDArray[np.bool_]
Floats = NDArray[np.float32]
Labels = NDArray[np.int32]


def border_values(image: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([image[0], image[-1], image[1:-1, 0], image[1:-1, -1]])


def key_out_backdrop(rgb: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
    """The foreground's alpha [H, W] for a picture [H, W, 3], or None when the scene fills the frame.

    The backdrop is the smooth region that holds most of the border. Smoothness, unlike a colour
    tolerance, follows a shaded backdrop and still stops at a wall of nearly the same colour.
    """
    height, width = rgb.shape[:2]
    shrink = min(1.0, WORKING_SIZE / max(height, width))
    size = (max(1, round(width * shrink)), max(1, round(height * shrink)))
    colours = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    regions = _smooth_regions(colours)
    backdrop = _region_at_border(regions, colours)
    if backdrop is None:
        return None
    foreground = _without_specks(~_with_fringe(_with_pockets(backdrop, regions, colours), colours))
    return np.asarray(cv2.resize(foreground.astype(np.uint8) * 255, (width, height)), np.uint8)


def _smooth_regions(colours: Floats) -> Labels:
    """Label 0 is everything that is not smooth."""
    blurred = cv2.GaussianBlur(colours, (5, 5), 1.0)
    across, down = (cv2.Sobel(blurred, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    slope = np.maximum.reduce(cv2.split(cv2.magnitude(across, down)))
    return np.asarray(cv2.connectedComponents((slope < SMOOTH_SLOPE).astype(np.uint8), connectivity=4)[1], np.int32)


def _region_at_border(regions: Labels, colours: Floats) -> Flags | None:
    border, border_colours = border_values(regions), border_values(colours)
    shares = np.bincount(border) / len(border)
    shares[0] = 0
    if not shares.any():
        return None
    # A subject that touches the frame on two sides cuts the backdrop into pieces of one colour.
    main_colour = border_colours[border == shares.argmax()].mean(axis=0)
    pieces = [
        label
        for label in np.flatnonzero(shares > 0.02)
        if np.abs(border_colours[border == label].mean(axis=0) - main_colour).max() < SAME_COLOUR
    ]
    return np.isin(regions, pieces) if shares[pieces].sum() >= BORDER_SHARE else None


def _colour_distance(backdrop: Flags, colours: Floats, where: Flags, reach: int) -> Floats:
    """For the pixels `where`, how far each is from the backdrop's colour within `reach`; infinite if there is none."""
    window, weights = (2 * reach + 1,) * 2, backdrop.astype(np.float32)
    nearby = cv2.blur(weights, window)[where][:, None]
    local_colour = cv2.blur(colours * weights[..., None], window)[where] / nearby.clip(min=1e-3)
    return np.where(nearby > 1e-3, np.abs(colours[where] - local_colour), np.inf).max(axis=-1)


def _with_pockets(backdrop: Flags, regions: Labels, colours: Floats) -> Flags:
    """Takes in backdrop that is seen through the subject, between branches or in a window."""
    enclosed = (regions > 0) & ~backdrop
    labels, count = regions[enclosed], regions.max() + 1
    distances = _colour_distance(backdrop, colours, enclosed, reach=max(regions.shape) // 4)
    is_pocket = np.bincount(labels, distances, count) < POCKET_COLOUR * np.bincount(labels, minlength=count)
    return backdrop | is_pocket[regions]


def _with_fringe(backdrop: Flags, colours: Floats) -> Flags:
    """Takes in the few pixels next to the subject that have the backdrop's colour but were not smooth."""
    beside = cv2.dilate(backdrop.astype(np.uint8), np.ones((2 * FRINGE + 1,) * 2, np.uint8)).astype(bool) & ~backdrop
    grown = backdrop.copy()
    grown[beside] = _colour_distance(backdrop, colours, beside, FRINGE) < SAME_COLOUR
    return grown


def _without_specks(foreground: Flags) -> Flags:
    """Drops islands of compression noise, which would otherwise move the crop."""
    _, islands, stats, _ = cv2.connectedComponentsWithStats(foreground.astype(np.uint8))
    return foreground & (stats[:, cv2.CC_STAT_AREA] >= 1e-4 * foreground.size).take(np.asarray(islands, np.int32))
