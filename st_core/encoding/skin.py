"""The outside of several parts taken as one. The encoder expects a watertight surface, with nothing within it."""

from collections.abc import Sequence

import numpy as np
from manifold3d import Manifold, OpType
from scipy import ndimage

from ..errors import SceneError
from ..geometry.arrays import Flags, Floats, Ints, distinct_rows
from ..geometry.meshes import welded
from ..geometry.part import Part
from ..geometry.raster import cast_in_bands
from ..geometry.shape import Shape
from ..geometry.shells import label_shells, split_by_label
from ..geometry.solids import closed, solid_arrays, solid_from

CELL = 2 / 320  # of the voxels through which the air is followed. A narrower crack counts as shut.
MARGIN = 5
ROOMY = 0.3  # the share of its box that a room fills, and the inside of two walls that meet does not


def shells_of(shape: Shape) -> list[Shape]:
    if not len(shape.faces):
        return []
    labels = label_shells(shape.faces, len(shape.vertices))
    meshes = split_by_label(shape.vertices, shape.faces, labels, int(labels.max()) + 1)
    return [Shape(vertices, faces) for vertices, faces in meshes if len(faces)]


def is_room(box: Floats, boxes: Floats) -> bool:
    """Whether a hollow's box [2, 3] holds one of the scene's parts' [P, 2, 3]. Any other hollow is filled."""
    centres, sizes = boxes.mean(axis=1), np.ptp(boxes, axis=1)
    is_inside = (centres > box[0] + CELL) & (centres < box[1] - CELL) & (sizes < 0.9 * (box[1] - box[0]))
    return bool(is_inside.all(axis=1).any())


def fuse(parts: Sequence[Part], boxes: Floats) -> tuple[Shape | None, Shape | None]:
    """The union of the closed parts; and the open ones, side by side. `boxes` are as `is_room` takes them."""

    def outside_of(shape: Shape) -> list[Shape]:
        return [shell for shell in shells_of(shape) if shell.volume > 0 or is_room(shell.bounds, boxes)]

    def solids_of(part: Part) -> list[Manifold]:
        """Shell by shell, because those of one mesh may run through each other."""
        if part.is_closed and part.shape.volume < 0 and is_room(part.bounds, boxes):  # walls that face inward
            return []
        try:
            shells = outside_of(closed(part).posed)
        except SceneError:
            return []
        is_hollow = any(shell.volume <= 0 for shell in shells)
        return [solid_from(shell) for shell in ([Shape.joined(shells)] if is_hollow else shells)]

    solids, sheets = [], []
    for part in parts:
        shape = Shape(part.vertices, part.faces)
        if not shape.is_closed:
            shape = welded(shape)
            shape = shape.of_faces(distinct_rows(np.sort(shape.faces, axis=1))[0])  # two-sided faces, once
        if not len(shape.faces):  # too small for its coordinates to tell its corners apart
            continue
        solids += (own := solids_of(part.with_shape(shape)))
        sheets += [] if own else [shape]
    shells = outside_of(Shape(*solid_arrays(Manifold.batch_boolean(solids, OpType.Add))))
    return Shape.joined(shells) if shells else None, Shape.joined(sheets) if sheets else None


class Air:
    """What can be reached from far away, or from a room. Only that tells an open mesh's outside from its inside."""

    def __init__(self, shape: Shape, boxes: Floats) -> None:
        # The odd margin keeps rays off the round coordinates where modelled edges lie.
        self.origin = shape.bounds[0] - (MARGIN + 0.37) * CELL
        vertices = (shape.vertices - self.origin) / CELL
        is_free = np.ones(vertices.max(axis=0).astype(int) + MARGIN + 1, bool)
        for axes in ([0, 1, 2], [1, 2, 0], [2, 0, 1]):
            for hits in cast_in_bands(vertices[:, axes], shape.faces, side := max(is_free.shape)):
                rows, columns = np.divmod(hits.pixel, side)
                is_free.transpose(axes)[columns, rows, hits.depth.astype(int)] = False
        labels, count = ndimage.label(is_free)
        is_air = np.arange(count + 1) == labels[0, 0, 0]
        for label, spans in enumerate(ndimage.find_objects(labels), start=1):
            box = self.origin + CELL * np.array([(span.start, span.stop) for span in spans]).T
            is_air[label] |= is_room(box, boxes) and (labels[spans] == label).mean() > ROOMY
        self.cells = is_air[labels]

    def holds(self, points: Floats) -> Flags:
        return self._at(((points - self.origin) / CELL).astype(int))

    def is_near(self, points: Floats) -> Flags:
        """Whether it is in one of the 27 voxels around each point [P, 3]."""
        cells = ((points - self.origin) / CELL).astype(int)
        return np.asarray(np.any([self._at(cells + step - 1) for step in np.ndindex(3, 3, 3)], axis=0))

    def _at(self, cells: Ints) -> Flags:
        return np.asarray(self.cells[tuple(cells.T)])
