"""Which part the camera shows where, on a grid of a few hundred cells over the picture's foreground."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import SceneError
from ..geometry.area import points_on
from ..geometry.arrays import Bytes, Flags, Floats, Ints, face_normals
from ..geometry.camera import Camera
from ..geometry.part import Part
from ..geometry.sight import NEAR, Sight, Window, look
from ..threads import cached

CELLS = 640  # along the foreground's longer side, at most
SAMPLES = 1500
AROUND = np.ones((3, 3), np.uint8)

Box = tuple[slice, slice]  # rows and columns


def at(grid: NDArray[Any], cells: Floats, outside: float = 0) -> NDArray[Any]:
    """A grid's values at columns and rows [..., 2]."""
    (rows, columns), x, y = grid.shape, cells[..., 0], cells[..., 1]
    inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
    index = y.clip(0.0, rows - 1.0).astype(np.intp) * columns + x.clip(0.0, columns - 1.0).astype(np.intp)
    return np.where(inside, grid.ravel().take(index), grid.dtype.type(outside))


def centres(chosen: Flags) -> Floats:
    """[N, 2]: the column and the row of each chosen cell's centre."""
    return np.array(np.divmod(np.flatnonzero(chosen), chosen.shape[1])[::-1]).T + 0.5


def grown(chosen: Flags, cells: int = 1) -> Flags:
    return cv2.dilate(chosen.astype(np.uint8), AROUND, iterations=cells) > 0


def nearest_of(chosen: Flags) -> tuple[Floats, Ints]:
    """For every cell: how far the nearest chosen one is, and its flat index. Some cell must be chosen."""
    distance, label = cv2.distanceTransformWithLabels(
        (~chosen).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.asarray(distance, np.float32), np.flatnonzero(chosen).take(label.astype(np.int32) - 1)


def some(count: int, most: int) -> Ints:
    """Up to `most` of that many indices, without the pattern that a stride would make on a grid."""
    return np.arange(count) if count <= most else (np.arange(most) * 0.6180339887 % 1 * count).astype(int)


def cut_out(original: Bytes, left: int, top: int, width: int, height: int) -> Bytes:
    """That box of an RGBA picture. It is all zero outside the picture, and wherever the alpha is."""
    box = np.zeros((height, width, 4), np.uint8)
    inner = original[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    if inner.size:
        inner = np.ascontiguousarray(inner)
        row, column = max(-top, 0), max(-left, 0)
        shown = cv2.copyTo(inner, np.ascontiguousarray(inner[..., 3]))
        box[row : row + inner.shape[0], column : column + inner.shape[1]] = shown
    return box


@dataclass(frozen=True, eq=False)
class Grid:
    """The picture in cells, each a whole number of its pixels wide."""

    original: Bytes  # RGBA [H, W, 4]
    window: Window
    colours: Bytes  # [rows, columns, 3]: black outside the foreground
    foreground: Flags  # cells that hold nothing else
    side: float  # the foreground's longer one, in cells

    @classmethod
    def of(cls, original: Bytes) -> "Grid":
        alpha = np.ascontiguousarray(original[..., 3])
        threshold = alpha.max() // 2
        left, top, width, height = cv2.boundingRect((alpha > threshold).view(np.uint8))
        if not width:
            raise SceneError("The picture has no foreground: its mask or alpha is empty.")
        side = max(width, height)
        step, margin = math.ceil(side / CELLS), side // 16
        right, bottom = min(left + width + margin, alpha.shape[1]), min(top + height + margin, alpha.shape[0])
        left, top = max(left - margin, 0), max(top - margin, 0)
        size = max((right - left) // step, 1), max((bottom - top) // step, 1)
        pixels = cut_out(original, left, top, size[0] * step, size[1] * step)
        solid = cv2.resize((pixels[..., 3] > threshold) * np.uint8(255), size, interpolation=cv2.INTER_AREA) == 255
        colours = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)[..., :3] * solid[..., None]
        return cls(original, Window(*size, step, left, top), np.asarray(colours, np.uint8), solid, side / step)

    def box_around(self, cells: Floats, margin: float = 0) -> Box:
        """The cells around columns and rows [N, 2]. It is within the grid, and never empty."""
        size = np.array([self.window.columns, self.window.rows])
        low = np.floor(np.array([axis.min() for axis in cells.T]) - margin).clip(0, size - 1)
        high = np.ceil(np.array([axis.max() for axis in cells.T]) + margin).clip(low + 1, size)
        return slice(int(low[1]), int(high[1])), slice(int(low[0]), int(high[0]))

    def window_of(self, box: Box) -> Window:
        rows, columns = box
        left, top = self.window.to_pixels(corner_of(box))
        return Window(columns.stop - columns.start, rows.stop - rows.start, self.window.step, left, top)


def corner_of(box: Box) -> Floats:
    return np.array([box[1].start, box[0].start], float)


@dataclass(frozen=True, eq=False)
class Layer:
    """One part as the camera would see it if it were alone."""

    part: Part
    box: Box  # in the grid
    sight: Sight
    normals: Floats  # [3, F], of unit length
    samples: Floats  # [SAMPLES, 3], spread evenly over the surface
    sample_faces: Ints
    area: float

    @classmethod
    def of(cls, part: Part, camera: Camera, grid: Grid) -> "Layer":
        projected = camera.project(part.vertices)
        reaches_camera = projected[:, 2].min() < NEAR * camera.distance
        box = grid.box_around(grid.window.to_cells(projected[:, :2]), math.inf if reaches_camera else 1)
        normals = face_normals(part.vertices, part.faces)
        doubled = np.sqrt(np.einsum("xf,xf->f", normals, normals))
        samples, faces = points_on(part.vertices, part.faces, doubled, SAMPLES)
        sight = look(camera, part.vertices, part.faces, grid.window_of(box))
        normals = (normals / doubled.clip(min=1e-300)).astype(np.float32)
        return cls(part, box, sight, normals, samples, faces, float(doubled.sum() / 2))

    def cell_length(self, depth: Floats | float) -> Floats | float:
        """What a cell's side covers at that depth."""
        camera = self.sight.camera
        at_target = self.sight.window.step * camera.view_height / camera.height
        return at_target if camera.orthographic else at_target * depth / camera.distance

    def facing(self, points: Floats, normals: Floats) -> Floats:
        """[...]: the cosine between normals [..., 3] and the way to the camera."""
        camera = self.sight.camera
        if camera.orthographic:
            return np.asarray(normals @ -camera.axes[2])
        way = camera.position - points
        lengths = np.sqrt(np.einsum("...x,...x->...", way, way)).clip(min=1e-300)
        return np.asarray(np.einsum("...x,...x->...", way, normals) / lengths)

    @cached
    def is_two_sided(self) -> bool:
        """Whether the camera sees backs of faces, as on a sheet or a mesh that is wound any way."""
        rows, columns = np.nonzero(self.sight.covered)
        rows, columns = (axis[some(len(axis), SAMPLES)] for axis in (rows, columns))
        cosines = self.facing(self.sight.points(rows, columns), self.normals[:, self.sight.face[rows, columns]].T)
        return bool(np.count_nonzero(cosines < -0.1) > 0.03 * len(cosines))

    @cached
    def _depths_around(self) -> tuple[Floats, Floats]:
        depth = self.sight.depth
        return cv2.erode(depth, AROUND), cv2.dilate(np.where(self.sight.covered, depth, -np.inf), AROUND)  # type: ignore[return-value]

    def locate(self, points: Floats, slack: float = 0.0) -> tuple[Floats, Flags]:
        """Points [..., 3] -> the grid's cells [..., 2], and whether they lie on the surface that is seen there."""
        projected = self.sight.camera.project(points)
        cells, depth = self.sight.window.to_cells(projected[..., :2]), projected[..., 2]
        (nearest, furthest), slack = self._depths_around, slack + 1.5 * self.cell_length(depth)  # type: ignore[assignment]
        is_on = (depth > at(nearest, cells, np.inf) - slack) & (depth < at(furthest, cells, -np.inf) + slack)
        return cells + corner_of(self.box), is_on


def front_most(grid: Grid, boxes: Sequence[Box], depths: Sequence[Floats]) -> tuple[Ints, Floats]:
    """For each of the grid's cells: the index of the nearest of these depth maps, or -1; and its depth."""
    owners, nearest = np.full(grid.foreground.shape, -1, np.int32), np.full(grid.foreground.shape, np.inf)
    for index, (box, depth) in enumerate(zip(boxes, depths, strict=True)):
        is_nearer = depth < nearest[box]
        owners[box][is_nearer], nearest[box][is_nearer] = index, depth[is_nearer]
    return owners, nearest
