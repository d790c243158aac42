"""A quick decimation, which takes a mesh only as far as is sure to be harmless."""

import threading
from collections.abc import Callable, Sequence

import fast_simplification
import numpy as np

from .arrays import Ints, distinct_rows
from .deviation import Surface
from .shape import Shape

_ONE_AT_A_TIME = threading.Lock()  # fast_simplification keeps its mesh in globals
HARMLESS, VOLUME_CHANGE = 0.005, 0.01  # of the shape's size, and of its volume
RETREAT = 2
WORTHWHILE = 0.3, 1000  # what a draft must save: this share of its faces, or this many
SHARE_EXPONENT = 0.6  # a draft's share grows more slowly than its part does, since large parts are mostly flat
LEAST_SHARE = 0.4  # of its share: with less, a large shape would only fail time after time


def drafts_of(
    shapes: Sequence[Shape], copies: Ints, least: Ints, budget: float, is_firm: bool, report: Callable[[float], None]
) -> list[Surface]:
    """Each gets a share of the faces, or more if it needs them. The large make up for that if the budget is firm.

    `report` is told the share of the work that is done.
    """
    counts = np.array([len(shape.faces) for shape in shapes])
    weights, waiting, drafts = counts**SHARE_EXPONENT, np.ones(len(shapes), bool), {}
    least = np.maximum(least, ((LEAST_SHARE if is_firm else 1) * budget * weights / (weights @ copies)).astype(int))
    for index in np.argsort(counts, kind="stable").tolist():
        report(float(counts @ ~waiting / counts.sum()))
        share = budget * weights[index] / (weights @ (copies * waiting))
        drafts[index] = _draft(shapes[index], int(max(share, least[index])))
        budget, waiting[index] = budget - copies[index] * len(drafts[index].shape.faces), False
    return [drafts[index] for index in range(len(shapes))]


def _draft(shape: Shape, target: int) -> Surface:
    """With about `target` faces; or more, until the library neither pinches the shape nor strays from it."""
    original = Surface(shape)
    while len(shape.faces) - target > min(WORTHWHILE[0] * target, WORTHWHILE[1]):
        scale = 10 / original.size  # the library's error thresholds are absolute, so every shape goes in at one size
        with _ONE_AT_A_TIME:
            vertices, faces = fast_simplification.simplify(
                (shape.vertices - shape.bounds[0]) * scale, shape.faces.copy(), target_count=target
            )
        light = Shape(vertices / scale + shape.bounds[0], faces)
        light = _without_fins(light) if shape.is_closed and not light.is_closed else light
        if len(light.faces) and _stands_for(drafted := Surface(light), original):
            return drafted
        target = int(RETREAT * target)
    return original


def _without_fins(shape: Shape) -> Shape:
    """The library now and then folds two faces back to back. In a large shape it is almost sure to."""
    kinds = distinct_rows(np.sort(shape.faces, axis=1))[1]
    return shape.of_faces(np.bincount(kinds)[kinds] == 1)


def _stands_for(drafted: Surface, original: Surface) -> bool:
    new, old, allowed = drafted.shape, original.shape, HARMLESS * original.size
    # The library only ever pinches, which leaves an edge with four faces or changes Euler's number.
    if old.is_closed and not (new.is_closed and _euler_number(new) == _euler_number(old)):
        return False
    return bool(
        np.abs(new.bounds - old.bounds).max() <= allowed
        and (not old.is_closed or abs(new.volume - old.volume) <= VOLUME_CHANGE * abs(old.volume))
        and drafted.shell_count == original.shell_count
        and drafted.nearest.distances(original.points, allowed).max() <= allowed
    )


def _euler_number(closed: Shape) -> int:
    return len(closed.vertices) - len(closed.faces) // 2
