"""Finding a plain backdrop without a network."""

import cv2
import numpy as np
from numpy.typing import NDArray

WORKING_SIZE = 1024
# Colour change per pixel, in 8-bit levels at the working size, under which a region counts as smooth.
SMOOTH_SLOPE = 1.2
BORDER_SHARE = 0.7
FRINGE = 4


def border_values(image: NDArray[np.generic]) -> NDArray[np.generic]:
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
    backdrop = _smooth_region_at_border(colours)
    if backdrop is None:
        return None
    foreground = _without_specks(~_with_fringe(backdrop, colours))
    return np.asarray(cv2.resize(foreground.astype(np.uint8) * 255, (width, height)), np.uint8)


def _smooth_region_at_border(colours: NDArray[np.float32]) -> NDArray[np.bool_] | None:
    blurred = cv2.GaussianBlur(colours, (5, 5), 1.0)
    across, down = (cv2.Sobel(blurred, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    slope = np.maximum.reduce(cv2.split(cv2.magnitude(across, down)))
    count, regions = cv2.connectedComponents((slope < SMOOTH_SLOPE).astype(np.uint8), connectivity=4)
    border = border_values(regions).astype(np.intp)
    shares = np.bincount(border, minlength=count) / len(border)
    shares[0] = 0  # label 0 is everything that is not smooth
    # A subject that touches the frame on two sides cuts the backdrop into pieces of one colour.
    largest = shares.argmax()
    border_colours = border_values(colours)
    pieces = [
        label
        for label in np.flatnonzero(shares > 0.02)
        if np.abs(border_colours[border == label].mean(0) - border_colours[border == largest].mean(0)).max() < 12
    ]
    return np.isin(regions, pieces) if shares[pieces].sum() >= BORDER_SHARE else None


def _with_fringe(backdrop: NDArray[np.bool_], colours: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Takes in the few pixels next to the subject that have the backdrop's colour but were not smooth."""
    window = (2 * FRINGE + 1, 2 * FRINGE + 1)
    weights = backdrop.astype(np.float32)
    nearby = cv2.blur(weights, window)
    fringe = np.nonzero((nearby > 1e-3) & ~backdrop)
    local_colour = cv2.blur(colours * weights[..., None], window)[fringe] / nearby[fringe][:, None]
    grown = backdrop.copy()
    grown[fringe] = np.abs(colours[fringe] - local_colour).max(axis=-1) < 10
    return grown


def _without_specks(foreground: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Drops islands of compression noise, which would otherwise move the crop."""
    _, islands, stats, _ = cv2.connectedComponentsWithStats(foreground.astype(np.uint8))
    return foreground & (stats[:, cv2.CC_STAT_AREA] >= 1e-4 * foreground.size)[islands]
