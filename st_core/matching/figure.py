"""A light stand-in for the parts, and grey drawings of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..errors import SceneError
from ..geometry.area import points_on
from ..geometry.arrays import Flags, Floats, Ints, by_corner, dot, face_normals
from ..geometry.camera import Camera
from ..geometry.part import Part, face_count
from ..geometry.sight import Sight, Window, look
from ..threads import each

FACES = 24_000
CREASE = np.cos(np.radians(40))
STEP = 2.0  # how many cells a neighbour must lie off a face's plane to be another surface
TO_LIGHT = np.array([-0.35, -0.75, -0.56])  # right, down and away


@dataclass(frozen=True, eq=False)
class Figure:
    """All the parts as one mesh of about `FACES` faces, whatever their own count."""

    vertices: Floats  # [V, 3]
    faces: Ints  # [F, 3]
    normals: Floats  # [F, 3], of unit length
    owners: Ints  # [F]: the index of each face's part
    centre: Floats  # [3]
    radius: float

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Figure":
        normals = each(lambda part: face_normals(part.vertices, part.faces), parts, face_count)
        areas = np.array([np.sqrt(np.einsum("xf,xf->f", own, own)).sum() / 2 for own in normals])
        if not areas.sum() > 0:
            raise SceneError("The scene has no surface to match with the picture.")
        # By the root of the area, since a chair needs nearly as many faces as the floor under it.
        budgets = FACES * np.sqrt(areas) / np.sqrt(areas).sum()
        jobs = zip(parts, normals, areas, budgets, strict=True)
        meshes = each(lambda job: _lightened(*job), jobs, lambda job: face_count(job[0]))
        offsets = np.cumsum([0, *(len(vertices) for vertices, *_ in meshes)])
        vertices, faces, directions = (np.concatenate(arrays) for arrays in zip(*meshes, strict=True))
        owners = np.repeat(np.arange(len(parts)), [len(own) for _, own, _ in meshes])
        # A speck far away must not set the frame.
        boxes = np.concatenate(
            [part.bounds for part, area in zip(parts, areas, strict=True) if area > areas.max() / 1e3]
        )
        low, high = boxes.min(axis=0), boxes.max(axis=0)
        radius = float(np.linalg.norm(high - low) / 2)
        return cls(vertices, faces + offsets[owners, None], _unit(directions), owners, (low + high) / 2, radius)

    def samples(self, count: int) -> Floats:
        """[count, 3], spread evenly over the surface."""
        areas = np.linalg.norm(face_normals(self.vertices, self.faces), axis=0)
        return points_on(self.vertices, self.faces, areas, count, shuffled=True)[0]

    def drawn(self, camera: Camera, window: Window) -> "Drawing":
        return Drawing(self, look(camera, self.vertices, self.faces, window))


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-30)


def _lightened(part: Part, normals: Floats, area: float, budget: float) -> tuple[Floats, Ints, Floats]:
    """Vertices, faces and their normals, after joining the vertices that share a cell and face the same way.

    Keeping the directions apart keeps creases sharp, and keeps legs and boards that are thinner than a cell.
    """
    if len(part.faces) <= budget or area == 0:
        return part.vertices, part.faces, normals.T
    cell = np.sqrt(3 * area / budget)
    corners = by_corner(part.faces)
    facing = np.array([sum(np.bincount(at, axis, len(part.vertices)) for at in corners) for axis in normals])
    axis = np.abs(facing).argmax(axis=0)
    side = 2 * axis + (np.choose(axis, facing) > 0)
    x, y, z = (np.subtract(part.vertices.T, part.bounds[0, :, None], order="C") / cell).astype(np.int64)
    clusters = np.unique((x << 43) + (y << 23) + (z << 3) + side, return_inverse=True)[1]
    vertices = (
        np.stack([np.bincount(clusters, axis) for axis in part.vertices.T], axis=1) / np.bincount(clusters)[:, None]
    )
    smooth = _unit(np.stack([np.bincount(clusters, axis) for axis in facing], axis=1))
    a, b, c = clusters.take(corners)
    kept = np.flatnonzero((a != b) & (b != c) & (c != a))
    faces = np.stack([a[kept], b[kept], c[kept]], axis=1)
    # A face larger than a cell keeps its own normal; a small one takes its clusters'.
    return vertices, faces, normals.T[kept] + cell**2 * smooth[faces].mean(axis=1)


@dataclass(frozen=True, eq=False)
class Drawing:
    figure: Figure
    sight: Sight

    @property
    def _centres(self) -> tuple[Floats, Floats]:
        """Of the columns and of the rows, in the picture's pixels."""
        window = self.sight.window
        return (
            window.left + (np.arange(window.columns) + 0.5) * window.step,
            window.top + (np.arange(window.rows) + 0.5) * window.step,
        )

    @cached_property
    def inside(self) -> Flags:
        """The cells that are within the picture."""
        camera, (x, y) = self.sight.camera, self._centres
        return ((y > 0) & (y < camera.height))[:, None] & (x > 0) & (x < camera.width)

    @cached_property
    def mask(self) -> Flags:
        return self.sight.covered & self.inside

    @cached_property
    def _surface(self) -> tuple[Floats, Floats]:
        """Points, in cells at the target's depth, and normals: each [3, rows, columns] in the camera's axes."""
        camera, mask = self.sight.camera, self.mask
        cell = self.sight.window.step * camera.view_height / camera.height
        x, y = self._centres
        view = camera.from_pixels(x, y[:, None], np.where(mask, self.sight.depth, camera.distance))
        points = (np.moveaxis(view, -1, 0) * (mask / cell)).astype(np.float32)
        normals = (camera.axes @ self.figure.normals.T).astype(np.float32).take(self.sight.face, axis=1)
        away = normals[2] if camera.orthographic else dot(normals, points)
        return points, normals * (np.copysign(np.float32(1), -away) * mask)

    @cached_property
    def lines(self) -> tuple[Flags, Flags]:
        """Whether a contour, a crease or a part's border runs below each cell, and whether one runs to its right."""
        points, normals = self._surface
        owners = np.where(self.mask, self.figure.owners.take(self.sight.face), -1)
        found = []
        for here, beside in ((np.s_[..., :-1, :], np.s_[..., 1:, :]), (np.s_[..., :-1], np.s_[..., 1:])):
            gap = points[beside] - points[here]
            off_plane = np.maximum(*(np.abs(dot(gap, normals[cells])) for cells in (here, beside)))
            bent = dot(normals[here], normals[beside]) < CREASE
            line = np.zeros_like(self.mask)
            line[here] = (owners[here] != owners[beside]) | (self.mask[here] & (bent | (off_plane > STEP)))
            line[here] &= self.inside[here] & self.inside[beside]
            found.append(line)
        return found[0], found[1]

    @cached_property
    def ink(self) -> Floats:
        """[rows, columns] in [0, 1]: the lines, centred between the cells that they part."""
        below, right = (line.astype(np.float32) for line in self.lines)
        return np.maximum(np.maximum(below, np.roll(below, 1, axis=0)), np.maximum(right, np.roll(right, 1, axis=1)))

    def grey(self) -> Floats:
        """[rows, columns] in [0, 1], on white: lit from the upper left, with hollows and lines darkened."""
        points, normals = self._surface
        mask, blur = self.mask.astype(np.float32), len(self.mask) / 40
        around = cv2.GaussianBlur(points[2], (0, 0), blur) / cv2.GaussianBlur(mask, (0, 0), blur).clip(min=1e-3)
        hollow = ((points[2] - around) / (3 * blur)).clip(0, 1)
        shade = (0.55 + 0.35 * np.tensordot(TO_LIGHT, normals, 1)) * (1 - 0.35 * hollow) * (1 - 0.25 * self.ink)
        return np.where(self.mask, shade, 1).astype(np.float32)
