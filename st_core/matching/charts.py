"""A part's UV layout: a few parallel projections.

UVs that are linear in position still fit after faces are merged, and the main seam runs round the outline
that the camera sees, so simplifying leaves the pictured side as it was.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from ..geometry.arrays import Flags, Floats, Ints, by_corner, compacted, face_normals
from ..geometry.camera import view_axes
from ..geometry.raster import cast_rays
from ..threads import cached, each
from .ownership import Claim
from .visibility import AROUND, at, centres, corner_of, nearest_of, some

SIDES = np.array([view_axes(*angles) for angles in ((90, 0), (0, 90), (0, 0), (-90, 0), (0, -90), (180, 0))])
PADDING = 2  # cells around a chart
# A cell's side, in the grid's cells: where the picture shows a chart, and where it shows the mirror image.
FINE, MIRRORED = 1.5, 2.0
MOST_CELLS = 640
COARSE_CELLS = 12, 48  # along a part, where colours are only guessed
LEAST_FACING = 0.15
LAYERS = 3
MOST_SMOOTHED = 150_000  # faces; beyond that it would take most of the time
# Fewer of a part's trusted cells than this do not earn a chart of their own.
LEAST_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Chart:
    """Some of a part's faces, seen from one side on a grid of its own."""

    faces: Ints  # [N], of the part's
    spots: NDArray[np.complex64]  # [N, 3]: their corners' columns and rows, which as one number move in one step
    axes: Floats  # [3, 3]: right, down and away
    origin: Floats  # [3]: the grid's top left corner
    cell: float
    face: Ints  # [rows, columns]: the outermost, or -1
    depth: Floats  # [rows, columns], from the origin, in cells
    is_sharp: bool  # whether it is worth the picture's resolution

    @cached
    def nearest(self) -> tuple[Floats, Ints]:
        """For each cell: how far the nearest covered one is, and its flat index."""
        return nearest_of(self.face >= 0)

    def points(self, cells: Ints) -> Floats:
        """[..., 3] for flat indices. Beside the faces, the surface goes on at the depth of its rim."""
        rows, columns = np.divmod(cells, self.face.shape[1])
        depth = self.depth.take(self.nearest[1].take(cells))
        return np.asarray(np.stack([columns + 0.5, rows + 0.5, depth], axis=-1) @ (self.axes * self.cell) + self.origin)


class Layout:
    def __init__(self, claim: Claim) -> None:
        self.claim, self.layer, self.part = claim, claim.layer, claim.layer.part
        self.free = np.ones(len(self.part.faces), bool)
        self.size = max(float(self.part.size.max()), 1e-30)
        cells = centres(claim.visible)
        trusted = at(claim.trusted, claim.place(cells + corner_of(self.layer.box))) & claim.has_colours
        columns, rows = cells[trusted].astype(int).T
        self.pictured = self.layer.sight.face[rows, columns]  # a face for each trusted cell
        self.fine = self.size
        if len(rows):
            few = some(len(rows), 1000)
            self.middle = self.layer.sight.points(rows[few], columns[few]).mean(axis=0)
            self.fine = float(self.layer.cell_length(np.percentile(self.layer.sight.depth[rows, columns][few], 20)))
        self.coarse = self.size / float(np.clip(self.size / self.fine / 6, *COARSE_CELLS))

    def charts(self, is_mirrored: Callable[[Floats, Floats], Floats] | None) -> list[Chart]:
        """Every face is in one. `is_mirrored` tells how far points with normals have a mirror image that is seen."""
        charts, sides = list[Chart](), self._sides()
        if len(self.pictured):
            in_frame, shown = self._in_picture()
            axes = self._towards_part()
            facing = -axes[2].astype(np.float32) @ self.layer.normals
            facing = np.abs(facing) if self.layer.is_two_sided else facing
            charts += self._peeled(in_frame & (facing > LEAST_FACING), shown, axes)
            # Through a wide lens the camera also sees what is edge-on from there.
            for side, axes in enumerate(SIDES):
                charts += self._peeled(self.free & shown & (sides == side), shown, axes)

        def side_chart(side: int) -> Chart:
            faces = rest[side]
            few = faces[some(len(faces), 200)]
            spots = self.part.vertices[self.part.faces[few]].mean(axis=1), self.layer.normals[:, few].T
            is_sharp = is_mirrored is not None and bool(is_mirrored(*spots).mean() > 0.08)
            return self._drawn(faces, SIDES[side], MIRRORED * self.fine if is_sharp else self.coarse, is_sharp)[0]

        rest = {side: faces for side in range(len(SIDES)) if len(faces := np.flatnonzero(self.free & (sides == side)))}
        return charts + each(side_chart, rest, lambda side: len(rest[side]))

    def _sides(self) -> Ints:
        """[F]: which of SIDES each face looks at. The uneven weights keep a 45 degree plane whole."""
        x, y, z = self._smooth_normals()
        along_x, along_y, along_z = np.abs(x), 1.25 * np.abs(y), 0.8 * np.abs(z)
        upright = np.where(along_x > along_z, np.int8(3) * (x < 0), 2 + np.int8(3) * (z < 0))
        return np.where(along_y > np.maximum(along_x, along_z), 1 + np.int8(3) * (y < 0), upright)

    def _smooth_normals(self) -> Floats:
        """[3, F]. A groove or a tile's edge that is finer than a cell goes with the surface around it."""
        normals = self.layer.normals
        if len(self.free) > MOST_SMOOTHED:
            return normals
        smooth, corners = face_normals(self.part.vertices, self.part.faces), by_corner(self.part.faces)
        is_small = np.einsum("xf,xf->f", smooth, smooth) < self.coarse**4
        for _ in range(2):
            sums = np.stack([np.bincount(corners.ravel(), np.tile(axis, 3)) for axis in smooth])
            smooth = sums.take(corners[0], axis=1) + sums.take(corners[1], axis=1) + sums.take(corners[2], axis=1)
        return np.where(is_small & (not self.layer.is_two_sided), smooth, normals)

    def _in_picture(self) -> tuple[Flags, Flags]:
        """[F] each: the faces within the picture's frame, and those that show in trusted cells."""
        cells, is_on = self.layer.locate(self.part.vertices)
        within = at(self.layer.sight.covered | True, cells - corner_of(self.layer.box))
        flags = within + np.uint8(2) * (is_on & at(self.claim.trusted, self.claim.place(cells)))
        a, b, c = flags.take(self.part.faces.T)
        in_frame, shown = (a | b | c) > 0, (a & b & c) > 1
        in_frame[self.layer.sight.face[self.layer.sight.covered]] = shown[self.pictured] = True
        return in_frame, shown

    def _towards_part(self) -> Floats:
        camera = self.layer.sight.camera
        x, y, z = -camera.axes[2] if camera.orthographic else camera.position - self.middle
        return view_axes(np.degrees(np.arctan2(x, z)), np.degrees(np.arctan2(y, np.hypot(x, z))), camera.roll)

    def _peeled(self, chosen: Flags, shown: Flags, axes: Floats) -> Iterator[Chart]:
        """Charts of the chosen faces that nothing covers, then of the shown ones behind those, and so on."""
        for layer in range(LAYERS):
            if np.count_nonzero(chosen[self.pictured]) <= LEAST_SHARE * len(self.pictured):
                return
            faces = np.flatnonzero(chosen)
            chart, covered = self._drawn(faces, axes, FINE * self.fine, True)
            if layer < LAYERS - 1:
                kept = np.flatnonzero(~covered())
                chart = replace(chart, faces=faces.take(kept), spots=chart.spots.take(kept, axis=0))
            self.free[chart.faces] = False
            if len(chart.faces):
                yield chart
            chosen = chosen & self.free & shown

    def _own_mesh(self, faces: Ints) -> tuple[Floats, Ints]:
        """The vertices and corners of those faces alone, so that a small chart of a large part is little work."""
        used, corners = compacted(self.part.faces.take(faces, axis=0), len(self.part.vertices))
        return self.part.vertices.take(used, axis=0), corners.astype(np.intp)

    def _drawn(self, faces: Ints, axes: Floats, cell: float, is_sharp: bool) -> tuple[Chart, Callable[[], Flags]]:
        """The chart, and a way to ask which of its faces another one covers."""
        (vertices, corners), start = self._own_mesh(faces), self.part.bounds[0]
        view = axes @ vertices.T - (axes @ start)[:, None]
        low, extent = view.min(axis=1), np.ptp(view[:2], axis=1)
        cell = max(cell, float(extent.max()) / MOST_CELLS)
        low -= PADDING * cell
        view -= low[:, None]
        view /= cell
        columns, rows = (np.ceil(extent / cell).astype(int) + 2 * PADDING).tolist()
        size = max(columns, rows)
        hits = cast_rays(view.T, corners, size)
        hit_rows, hit_columns = np.divmod(hits.pixel, size)
        pixel = hit_rows * columns + hit_columns
        depth, face = np.full((rows, columns), np.inf), np.full((rows, columns), -1, np.int32)
        # A rod that is thinner than a cell may slip between the rays, so some faces also mark their own cell.
        few = some(len(faces), 4000)
        x, y, z = view.take(corners.take(few, axis=0).T, axis=1).mean(axis=1)
        marked = y.astype(int) * columns + x.astype(int)
        np.minimum.at(depth.ravel(), pixel, hits.depth)
        missed = np.isinf(depth.take(marked))
        np.minimum.at(depth.ravel(), marked[missed], z[missed])
        for where, which, how_deep in ((marked, few, z), (pixel, hits.face, hits.depth)):
            outermost = how_deep == depth.take(where)
            face.ravel()[where[outermost]] = faces[which[outermost]]

        def covered() -> Flags:
            furthest = cv2.dilate(np.where(face >= 0, depth, -np.inf), AROUND) + 1
            is_behind = view[2] > at(furthest, view[:2].T)
            a, b, c = is_behind.take(corners.T)
            behind = a | b | c
            behind[hits.face[hits.depth > furthest.take(pixel)]] = True
            return np.asarray(behind)

        spots = (view[0] + 1j * view[1]).astype(np.complex64).take(corners)
        return Chart(faces, spots, axes, start + low @ axes, cell, face, depth, is_sharp), covered
