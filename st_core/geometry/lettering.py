"""Text and part numbers on pictures."""

import cv2
import numpy as np
from scipy import ndimage

from .arrays import Bytes, Floats, Ints
from .colours import WHITE, Colour

FONT = cv2.FONT_HERSHEY_SIMPLEX
SEEN, HIDDEN = (20, 20, 20), (140, 140, 140)


def write(pixels: Bytes, text: str, centre: tuple[float, float], height: int, colour: Colour) -> None:
    """ASCII, in place."""
    weight = max(1, height // 9)
    scale = cv2.getFontScaleFromHeight(FONT, height, weight)
    (across, up), _ = cv2.getTextSize(text, FONT, scale, weight)
    corner = round(centre[0] - across / 2), round(centre[1] + up / 2)
    cv2.putText(pixels, text, corner, FONT, scale, colour, weight, cv2.LINE_AA)


def with_numbers(pixels: Bytes, owners: Ints, centres: Floats) -> Bytes:
    """Each part's index on a disc, where most of it is seen. A hidden part's is grey, and at its centre.

    `owners` [H, W] is each pixel's part or -1, and `centres` [P, 2] each part's column and row.
    """
    pixels, height = pixels.copy(), max(9, round(max(owners.shape) / 55))
    radius = round(height * (0.6 + 0.25 * max(2, len(str(len(centres) - 1)))))
    boxes = ndimage.find_objects(owners + 1, len(centres))
    anchors = [_deepest(owners[box] == i, box) if box else centres[i] for i, box in enumerate(boxes)]
    limits = np.array(owners.shape[::-1]) - radius
    places = np.empty((0, 2))
    for anchor, box in zip(anchors, boxes, strict=True):
        options = np.minimum(np.maximum(anchor + radius * _AROUND, radius), limits)
        is_free = (np.linalg.norm(options[:, None] - places, axis=2) >= 2 * radius).all(axis=1)
        places = np.vstack([places, options[is_free.argmax()]])
        start, end = (
            np.rint(point).astype(int).tolist() for point in (np.clip(anchor, 0, limits + radius), places[-1])
        )
        cv2.line(pixels, start, end, SEEN if box else HIDDEN, 1, cv2.LINE_AA)
    for index, (place, box) in enumerate(zip(np.rint(places).astype(int).tolist(), boxes, strict=True)):
        cv2.circle(pixels, place, radius, SEEN if box else HIDDEN, cv2.FILLED, cv2.LINE_AA)
        write(pixels, str(index), place, height, WHITE)
    return pixels


# Where a disc may go if its own place is taken, nearest first, in radii.
_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_AROUND = np.vstack([[[0, 0]], *(far * np.column_stack([np.sin(_ANGLES), -np.cos(_ANGLES)]) for far in (2.2, 3.5, 5))])


def _deepest(cells: Ints, box: tuple[slice, slice]) -> Floats:
    """The column and row that lie farthest inside a region."""
    depths = cv2.distanceTransform(np.pad(cells, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    row, column = np.unravel_index(depths.argmax(), depths.shape)
    return np.array([box[1].start + column, box[0].start + row], float)
