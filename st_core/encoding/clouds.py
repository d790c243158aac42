"""The two clouds that the encoder reads: points evenly over a surface, and along its creases."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..geometry.area import area_of
from ..geometry.arrays import Floats, dot, face_normals, unit
from ..geometry.part import Part
from ..geometry.shape import Shape
from ..tidying.samples import Samples
from .farthest import farthest_first
from .packing import FILL
from .skin import CELL, Air, fuse

CREASE_DEGREES = 15
# So many times the points that are wanted are drawn, and thinned out.
SURFACE_SURPLUS, CREASE_SURPLUS = 6, 2
SHEET_THICKNESS = 0.01  # two cells of the released decoder's lattice
SPECK_RADIUS = 0.003  # small enough for decoding to drop it


class Clouds(NamedTuple):
    """Each is in farthest-first order, so that its first points are an even sample too."""

    surface: Floats  # [N, 3]
    creases: Floats  # [M, 3]

    def anchors(self, tokens: int) -> Floats:
        """[K, 3]: where the tokens are, half of them on creases."""
        counts = tokens - tokens // 2, tokens // 2
        return np.concatenate([np.resize(cloud, (count, 3)) for cloud, count in zip(self, counts, strict=True)])


def clouds_of(parts: Sequence[Part], scene: Sequence[Part], surface_points: int, crease_points: int) -> Clouds:
    """Of one volume's parts. The encoder cannot take no points, so no parts are a speck in a corner of the box."""
    boxes = np.array([part.bounds for part in scene])
    solid, sheets = fuse(parts, boxes)
    shapes = [shape for shape in (solid, sheets) if shape is not None]
    if not shapes:
        speck = FILL + SPECK_RADIUS * unit(np.random.default_rng(0).normal(size=(surface_points, 3)))
        return Clouds(speck, speck[:crease_points])
    air = sheets and Air(Shape.joined(shapes), boxes)

    def exposed(draw: Callable[[Shape, float], Samples], spacing: float) -> Floats:
        drawn = [(draw(shape, spacing), shape is sheets) for shape in shapes]
        return np.concatenate([_in_air(own, air, is_open) if air else own.points for own, is_open in drawn])

    area = sum(area_of(shape) for shape in shapes)
    surface = exposed(_on_surface, (area / (SURFACE_SURPLUS * surface_points)) ** 0.5)
    surface = surface[farthest_first(surface, surface_points)]
    found = {shape: _Creases.of(shape) for shape in shapes}
    length = sum(float(own.lengths.sum()) for own in found.values())
    creases = exposed(lambda shape, spacing: found[shape].sampled(spacing), length / (CREASE_SURPLUS * crease_points))
    creases = creases if len(creases) else surface  # a ball has none
    return Clouds(surface, creases[farthest_first(creases, crease_points)])


def _on_surface(shape: Shape, spacing: float) -> Samples:
    return Samples.of(Part("skin", shape.vertices, shape.faces), spacing)


def _in_air(samples: Samples, air: Air, is_open: bool) -> Floats:
    """Without what is buried. An open mesh that has air on both sides is a sheet, and is given a thickness."""
    points, normals = samples.points, samples.normals
    is_sheet = is_open & air.holds(points + 1.5 * CELL * normals) & air.holds(points - 1.5 * CELL * normals)
    sides = [(points + side * SHEET_THICKNESS * normals)[is_sheet] for side in (-0.5, 0.5)]
    return np.concatenate([points[~is_sheet & air.is_near(points)], *sides])


class _Creases(NamedTuple):
    """The edges where the surface bends sharply, or ends."""

    starts: Floats  # [E, 3]
    steps: Floats  # [E, 3]
    lengths: Floats  # [E]
    normals: Floats  # [E, 3]

    @classmethod
    def of(cls, shape: Shape) -> "_Creases":
        normals = face_normals(shape.vertices, shape.faces)
        is_flat = dot(normals, normals) < 1e-20  # such a face has no direction to tell
        start, end = shape.faces.ravel().astype(np.int64), shape.faces[:, [1, 2, 0]].ravel().astype(np.int64)
        keys = np.minimum(start, end) << 32 | np.maximum(start, end)
        order = np.argsort(keys)
        _, places, counts = np.unique(keys[order], return_index=True, return_counts=True)
        one, other = order[places], order[places + counts - 1]  # of each edge's uses, as 3 * face + corner
        first, second = unit(normals.T[one // 3]), unit(normals.T[other // 3])
        second[(start[one] == start[other]) & (one != other)] *= -1  # its face is wound the other way
        bends = dot(first.T, second.T) < np.cos(np.radians(CREASE_DEGREES))
        sharp = (bends | (counts != 2)) & ~is_flat[one // 3] & ~is_flat[other // 3]
        starts = shape.vertices[start[one[sharp]]]
        steps = shape.vertices[end[one[sharp]]] - starts
        return cls(starts, steps, np.linalg.norm(steps, axis=1), unit((first + second)[sharp]))

    def sampled(self, spacing: float) -> Samples:
        """Evenly along their length."""
        ends = np.cumsum(self.lengths)
        along = np.arange(0, ends[-1], spacing) if len(ends) else ends
        edges = np.searchsorted(ends, along).clip(max=len(ends) - 1)
        shares = 1 - (ends[edges] - along) / self.lengths[edges]
        return Samples(self.starts[edges] + shares[:, None] * self.steps[edges], self.normals[edges])
