"""A quick first decimation, which takes a mesh only as far as is sure to be harmless."""

import threading

import fast_simplification
import numpy as np

from .deviation import Surface
from .shape import Shape

_ONE_AT_A_TIME = threading.Lock()  # fast_simplification keeps its mesh in globals
HARMLESS = 0.005  # of the shape's size
RETREAT = 2.5


def draft(shape: Shape, target: int) -> Surface:
    """With about `target` faces; or more, until the library neither pinches the shape nor strays from it."""
    original = Surface(shape)
    while 1.3 * target < len(shape.faces):
        scale = 10 / original.size  # the library's error thresholds are absolute, so every shape goes in at one size
        with _ONE_AT_A_TIME:
            vertices, faces = fast_simplification.simplify(
                (shape.vertices - shape.bounds[0]) * scale, shape.faces.copy(), target_count=target
            )
        if len(faces) and _stands_for(drafted := Surface(Shape(vertices / scale + shape.bounds[0], faces)), original):
            return drafted
        target = int(RETREAT * target)
    return original


def _stands_for(drafted: Surface, original: Surface) -> bool:
    new, old, allowed = drafted.shape, original.shape, HARMLESS * original.size
    # The library only ever pinches, which leaves an edge with four faces or changes Euler's number.
    if old.is_closed and not (new.is_closed and _euler_number(new) == _euler_number(old)):
        return False
    return bool(
        np.abs(new.bounds - old.bounds).max() <= allowed
        and (old.is_closed or drafted.shell_count == original.shell_count)
        and drafted.nearest.distances(original.points, allowed).max() <= allowed
    )


def _euler_number(closed: Shape) -> int:
    return len(closed.vertices) - len(closed.faces) // 2
