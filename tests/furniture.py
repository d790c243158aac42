"""Furniture as signed distances, in metres, with z up. `furnished.py` makes scenes of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

SINK = 0.008  # how far a thing is sunk into what it stands on

Distance = Callable[[np.ndarray], np.ndarray]  # points [P, 3] -> metres [P], negative inside


@dataclass(frozen=True)
class Shape:
    distance: Distance
    low: np.ndarray
    high: np.ndarray
    thinnest: float  # how fine a grid must be to keep it whole

    def near(self, points: np.ndarray, reach: float = 0.06) -> np.ndarray:
        """The distance, evaluated only close to the shape's box, and `reach` elsewhere."""
        close = np.ones(len(points), bool)
        for axis in range(3):
            close &= (points[:, axis] > self.low[axis] - reach) & (points[:, axis] < self.high[axis] + reach)
        result = np.full(len(points), reach)
        if close.any():
            result[close] = self.distance(points[close]).clip(max=reach)
        return result

    def __sub__(self, other: "Shape") -> "Shape":
        return replace(self, distance=lambda p: np.maximum(self.distance(p), -other.distance(p)))

    def __and__(self, other: "Shape") -> "Shape":
        return replace(self, distance=lambda p: np.maximum(self.distance(p), other.distance(p)))

    def at(self, x: float, y: float, z: float = -SINK, yaw: float = 0) -> "Shape":
        turn, offset = rotation(2, yaw), np.array([x, y, z])
        corners = (
            np.stack(np.meshgrid(*zip(self.low, self.high, strict=True)), axis=-1).reshape(-1, 3) @ turn.T + offset
        )
        low, high = corners.min(axis=0), corners.max(axis=0)
        return Shape(lambda p: self.distance((p - offset) @ turn), low, high, self.thinnest)


def rotation(axis: int, degrees: float) -> np.ndarray:
    cos, sin, i, j = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[[i, i, j, j], [i, j, i, j]] = cos, -sin, sin, cos
    return matrix


def box(width: float, depth: float, z0: float, z1: float, x: float = 0, y: float = 0, edge: float = 0.006) -> Shape:
    centre, half = np.array([x, y, (z0 + z1) / 2]), np.array([width, depth, z1 - z0]) / 2

    def distance(points: np.ndarray) -> np.ndarray:
        beyond = np.abs(points - centre) - half + edge
        return np.linalg.norm(beyond.clip(min=0), axis=1) + beyond.max(axis=1).clip(max=0) - edge

    return Shape(distance, centre - half, centre + half, 2 * half.min())


def cone(r0: float, r1: float, z0: float, z1: float, x: float = 0, y: float = 0) -> Shape:
    def distance(points: np.ndarray) -> np.ndarray:
        radius = r0 + (r1 - r0) * (points[:, 2] - z0) / (z1 - z0)
        side = (np.hypot(points[:, 0] - x, points[:, 1] - y) - radius) / np.hypot(1, (r1 - r0) / (z1 - z0))
        return np.maximum(side, np.abs(points[:, 2] - (z0 + z1) / 2) - (z1 - z0) / 2)

    r = max(r0, r1)
    return Shape(distance, np.array([x - r, y - r, z0]), np.array([x + r, y + r, z1]), min(1.6 * r, z1 - z0))


def rod(radius: float, z0: float, z1: float, x: float = 0, y: float = 0) -> Shape:
    return cone(radius, radius, z0, z1, x, y)


def ball(radius: float, x: float = 0, y: float = 0, z: float = 0) -> Shape:
    centre = np.array([x, y, z])
    return Shape(lambda p: np.linalg.norm(p - centre, axis=1) - radius, centre - radius, centre + radius, radius)


def union(*shapes: Shape) -> Shape:
    low, high = np.min([s.low for s in shapes], axis=0), np.max([s.high for s in shapes], axis=0)
    return Shape(
        lambda p: np.min([shape.near(p) for shape in shapes], axis=0), low, high, min(s.thinnest for s in shapes)
    )


def waves(seed: int, wavelength: float) -> Distance:
    """Smooth noise, mostly within -1 and 1."""
    rng = np.random.default_rng(seed)
    directions, phases = rng.normal(size=(3, 6)) * 2 * np.pi / wavelength / 3**0.5, rng.uniform(0, 2 * np.pi, 6)
    return lambda p: np.sin((p @ directions + phases).astype(np.float32)).sum(axis=1) / 3


def bumpy(shape: Shape, height: float, wavelength: float) -> Shape:
    noise = waves(7, wavelength)
    return replace(shape, distance=lambda p: shape.distance(p) + height * noise(p))


def legs(width: float, depth: float, height: float, radius: float) -> list[Shape]:
    return [rod(radius, 0, height, x * width / 2, y * depth / 2) for x in (-1, 1) for y in (-1, 1)]


def table(width: float = 1.3, depth: float = 0.8, height: float = 0.75) -> Shape:
    return union(box(width, depth, height - 0.04, height), *legs(width - 0.12, depth - 0.12, height - 0.02, 0.026))


def chair() -> Shape:
    posts = [rod(0.018, 0.44, 0.9, x, 0.18) for x in (-0.18, 0, 0.18)]
    seat, rail = box(0.43, 0.43, 0.43, 0.47), box(0.43, 0.04, 0.8, 0.92, y=0.18)
    return union(seat, rail, *posts, *legs(0.36, 0.36, 0.45, 0.019))


def sofa() -> Shape:
    arms = [box(0.18, 0.8, 0.1, 0.62, x, edge=0.06) for x in (-0.8, 0.8)]
    back = box(1.7, 0.2, 0.1, 0.85, y=0.3, edge=0.06)
    return union(box(1.7, 0.8, 0.1, 0.44, edge=0.05), back, *arms, *legs(1.5, 0.6, 0.14, 0.03))


def shelves() -> Shape:
    boards = [box(0.9, 0.32, z, z + 0.035) for z in (0, 0.45, 0.9, 1.35, 1.765)]
    return union(*boards, *(box(0.035, 0.32, 0, 1.8, x) for x in (-0.435, 0.435)), box(0.9, 0.03, 0, 1.8, y=0.145))


def shade(z: float) -> Shape:
    return replace(cone(0.24, 0.14, z, z + 0.28) - cone(0.215, 0.125, z - 0.02, z + 0.245), thinnest=0.018)


def floor_lamp() -> Shape:
    return union(rod(0.16, 0, 0.04), rod(0.016, 0, 1.57), shade(1.3))


def vessel(r0: float, r1: float, height: float, wall: float) -> Shape:
    return replace(cone(r0, r1, 0, height) - cone(r0 - wall, r1 - wall, wall, height + 0.01), thinnest=0.7 * wall)


def tree(height: float) -> Shape:
    crown = [ball(0.26 * height, x * height, 0, z * height) for x, z in ((0, 0.74), (0.13, 0.58), (-0.13, 0.6))]
    return union(rod(0.045 * height, 0, 0.6 * height), bumpy(union(*crown), 0.015, 0.2))


def open_crate(width: float, height: float) -> Shape:
    return replace(box(width, width, 0, height) - box(width - 0.07, width - 0.07, 0.04, height + 0.1), thinnest=0.035)


def cabinet(width: float, height: float) -> Shape:
    """Open at the front, with its floor at 0.06."""
    return replace(box(width, 0.45, 0, height) - box(width - 0.08, 0.5, 0.06, height - 0.04, y=-0.065), thinnest=0.04)


def stool(height: float) -> Shape:
    return union(rod(0.2, height - 0.04, height), *legs(0.24, 0.24, height - 0.02, 0.019))


def bottle() -> Shape:
    return union(rod(0.045, 0, 0.2), rod(0.02, 0, 0.3))


def pendant(ceiling: float) -> Shape:
    return union(shade(ceiling - 0.75), rod(0.015, ceiling - 0.5, ceiling))
