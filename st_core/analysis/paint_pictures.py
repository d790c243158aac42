"""Pictures of paint over the prepared picture, with a key, as uint8 RGB [518 + 30, 518, 3]."""

import cv2
import numpy as np
from torch import Tensor

from ..geometry.lettering import with_numbers
from ..image.assignment import Assignment
from ..image.framing import SIZE, resize
from ..image.segments import NO_MASK
from .pictures import INK, VOLUME_COLOURS, Rgb, faded, write

TINT = 0.6
KEY_HEIGHT = 30
KEY = ("volume A", "volume B", "not painted: either")
CLASH = (255, 215, 0)


def paint_picture(pixels: Tensor, paint_a: Tensor, paint_b: Tensor) -> Rgb:
    """For the prepared picture's pixels, and two square maps of it. Paint of both colours cancels, as in the gate."""
    return _with_key(_tinted(pixels, paint_a, paint_b))


def masks_picture(pixels: Tensor, assignment: Assignment) -> Rgb:
    """Each mask outlined and numbered; an ignored one's number is grey, at the top. Clashes are yellow."""
    picture, labels = _tinted(pixels, assignment.paint_a, assignment.paint_b), assignment.labels
    picture[(np.diff(labels, axis=0, prepend=NO_MASK) != 0) | (np.diff(labels, axis=1, prepend=NO_MASK) != 0)] = INK
    for pair in assignment.clashes:
        first, second = (cv2.dilate((labels == index).view(np.uint8), np.ones((9, 9), np.uint8)) for index in pair)
        picture[(first > 0) & (second > 0)] = CLASH
    if assignment.volumes:
        spare = np.zeros((len(assignment.volumes), 2))
        spare[list(assignment.ignored), 0] = np.linspace(0, SIZE, len(assignment.ignored), endpoint=False)
        picture = with_numbers(picture, labels, spare)
    return _with_key(picture)


def _tinted(pixels: Tensor, paint_a: Tensor, paint_b: Tensor) -> Rgb:
    for_a, for_b = (resize(paint.float().cpu().numpy(), SIZE, SIZE) for paint in (paint_a, paint_b))
    colours, share = VOLUME_COLOURS[(for_b > for_a).astype(int)], TINT * np.abs(for_a - for_b)[..., None]
    return np.asarray((share * colours + (1 - share) * faded(pixels)).round(), np.uint8)


def _with_key(picture: Rgb) -> Rgb:
    key = np.full((KEY_HEIGHT, SIZE, 3), 255, np.uint8)
    for place, (words, colour) in enumerate(zip(KEY, VOLUME_COLOURS, strict=True)):
        left = 30 + 140 * place
        key[6:24, left : left + 24] = colour
        write(key, words, left + 32, 20)
    return np.vstack([picture, key])
