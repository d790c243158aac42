"""What a camera sees of a mesh: each pixel's nearest face, and its depth."""

from dataclasses import dataclass

import numpy as np

from .arrays import Flags, Floats, Ints
from .camera import Camera
from .raster import cast_in_bands

NEAR = 0.01  # as a share of the camera's distance from its target


@dataclass(frozen=True)
class Window:
    """A grid of square cells laid over a picture. It may reach past the picture's sides."""

    columns: int
    rows: int
    step: float = 1.0  # a cell's side, in the picture's pixels
    left: float = 0.0
    top: float = 0.0

    def to_cells(self, pixels: Floats) -> Floats:
        """The picture's column and row [..., 2] -> the window's."""
        return (pixels - (self.left, self.top)) / self.step

    def to_pixels(self, cells: Floats) -> Floats:
        return cells * self.step + (self.left, self.top)

    def resized(self, columns: int) -> "Window":
        """The same part of the picture, in finer or coarser cells."""
        ratio = columns / self.columns
        return Window(columns, max(1, round(self.rows * ratio)), self.step / ratio, self.left, self.top)


@dataclass(frozen=True, eq=False)
class Sight:
    camera: Camera
    window: Window
    face: Ints  # [rows, columns]: -1 where nothing is seen
    depth: Floats  # [rows, columns], along the camera's axis: infinite where nothing is seen

    @property
    def covered(self) -> Flags:
        return self.face >= 0

    def points(self, rows: Ints, columns: Ints) -> Floats:
        """[N, 3]: the surface that these covered cells show."""
        pixels = self.window.to_pixels(np.stack([columns, rows]).T + 0.5)
        return self.camera.unproject(np.vstack([pixels.T, self.depth[rows, columns]]).T)


def look(camera: Camera, vertices: Floats, faces: Ints, window: Window | None = None) -> Sight:
    """Both sides of every face are seen. Without a window, the cells are the picture's pixels."""
    window = window or Window(camera.width, camera.height)
    view, near = camera.to_view(vertices), NEAR * camera.distance
    sources: Ints = np.arange(len(faces), dtype=np.int32)
    if len(view) and view[:, 2].min() < near:
        view, faces, sources = clipped(view, faces, near)
    projected = camera.to_pixels(view)
    # Through a pinhole it is the depth's inverse that is linear across a face.
    order = projected[:, 2] if camera.orthographic else -1 / np.maximum(projected[:, 2], near / 2)
    corners = np.vstack([window.to_cells(projected[:, :2]).T, order]).T

    size = max(window.columns, window.rows)
    nearest, seen = np.full(size * size, np.inf), np.full(size * size, -1, np.int32)
    for hits in cast_in_bands(corners, faces, size):
        np.minimum.at(nearest, hits.pixel, hits.depth)
        visible = np.flatnonzero(hits.depth == nearest.take(hits.pixel))
        seen[hits.pixel.take(visible)] = sources.take(hits.face.take(visible))
    face, depth = (grid.reshape(size, size)[: window.rows, : window.columns] for grid in (seen, nearest))
    depth = depth if camera.orthographic else np.where(face >= 0, -1 / depth, np.inf)
    return Sight(camera, window, np.asarray(face, np.int32), np.asarray(depth, float))


def clipped(view: Floats, faces: Ints, near: float) -> tuple[Floats, Ints, Ints]:
    """The mesh without what is nearer than `near`, and the face that each of its faces came from."""
    beyond = (view[:, 2] >= near).take(faces)
    count = beyond[:, 0].astype(np.int8) + beyond[:, 1] + beyond[:, 2]
    whole, cut = np.flatnonzero(count == 3), np.flatnonzero((count == 1) | (count == 2))
    tip = count[cut] == 1
    # Corner a is alone on its side of the plane, which crosses the edges ab and ac.
    alone = (beyond[cut] == tip[:, None]).argmax(axis=1)
    a, b, c = (faces[cut, (alone + turn) % 3] for turn in range(3))
    crossings = [
        view[a] + (view[end] - view[a]) * ((near - view[a, 2]) / (view[end, 2] - view[a, 2]))[:, None] for end in (b, c)
    ]
    ab, ac = len(view) + np.arange(2 * len(cut)).reshape(2, -1)
    pieces = [
        np.stack(piece, axis=1)[kept] for piece, kept in (((a, ab, ac), tip), ((ab, b, c), ~tip), ((ab, c, ac), ~tip))
    ]
    sources = np.concatenate([whole, cut[tip], cut[~tip], cut[~tip]])
    return np.concatenate([view, *crossings]), np.concatenate([faces.take(whole, axis=0), *pieces]), sources
