"""Which mesh each part's node shows, where, and under which parent."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...geometry.arrays import Floats, bottom_centre
from ...geometry.part import Part, affine, face_count, translation
from ...geometry.shape import Shape
from ...geometry.turns import rotation_in
from ...physics.supports import find_supports
from ...threads import each
from ..contents import Contents
from .nodes import as_node


class Placed(NamedTuple):
    shape: Shape  # with its pivot at the origin
    matrix: Floats  # [4, 4]: from there to the scene


def placements(parts: Sequence[Part]) -> list[Placed]:
    """A shape that several parts share stays one, and their nodes turn and scale it."""
    users, firsts = Counter(part.shape for part in parts), {part.shape: part for part in reversed(parts)}

    def square(shape: Shape) -> Placed:
        """Square to its first user's axes; and the way back to the shape's own coordinates."""
        turn = rotation_in(rotation_in(firsts[shape].pose[:3, :3]).T @ firsts[shape].axes)
        squared = shape.transformed(affine(turn.T))
        pivot = bottom_centre(squared.bounds)
        return Placed(squared.transformed(translation(-pivot)), affine(turn, turn @ pivot))

    shared = {shape: square(shape) for shape, count in users.items() if count > 1}

    def placed(part: Part) -> Placed:
        if part.shape in shared and as_node(matrix := part.pose @ shared[part.shape].matrix):
            return Placed(shared[part.shape].shape, matrix)
        return Placed(part.own, part.transform)

    return each(placed, parts, face_count)


def parents_by_support(scene: Contents, placed: Sequence[Placed]) -> dict[int, int]:
    """For each part that rests on others, by its index: the highest of those."""
    supports, indices = find_supports(scene.parts, scene.ground), {p.name: i for i, p in enumerate(scene.parts)}
    parents: dict[int, int] = {}

    def is_below(index: int | None, ancestor: int) -> bool:
        while index is not None and index != ancestor:
            index = parents.get(index)
        return index is not None

    for child, part in enumerate(scene.parts):
        for parent in sorted((indices[name] for name in supports[part.name]), key=lambda i: -scene.parts[i].pivot[1]):
            # A stretched parent would shear a child that is turned, which a node cannot undo.
            if not is_below(parent, child) and as_node(np.linalg.solve(placed[parent].matrix, placed[child].matrix)):
                parents[child] = parent
                break
    return parents
