"""Ray-cast pictures of toy scenes, from one fixed orthographic camera."""

import colorsys

import numpy as np
from numpy.typing import NDArray

from .scenes import BALL, CYLINDER, Primitive

Floats = NDArray[np.float32]

AZIMUTH, ELEVATION = np.radians(35), np.radians(38)
TO_CAMERA = np.array(
    [np.cos(AZIMUTH) * np.cos(ELEVATION), np.sin(AZIMUTH) * np.cos(ELEVATION), np.sin(ELEVATION)], np.float32
)
RIGHT = np.array([-np.sin(AZIMUTH), np.cos(AZIMUTH), 0], np.float32)
UP = np.cross(TO_CAMERA, RIGHT)
TO_LIGHT = (np.array([0.55, -0.15, 0.82]) / np.linalg.norm([0.55, -0.15, 0.82])).astype(np.float32)
HALF_VIEW = 1.42


def _camera_rays(scene: list[Primitive], size: int) -> tuple[Floats, Floats]:
    """Each pixel's origin [3, P], and its distance to each primitive [len(scene), P]."""
    ticks = np.linspace(-HALF_VIEW, HALF_VIEW, size, dtype=np.float32)
    origins = (RIGHT[:, None, None] * ticks - UP[:, None, None] * (ticks[:, None] + 0.033)).reshape(3, -1)
    origins += 4 * TO_CAMERA[:, None]
    depths = np.stack([_hit(primitive, origins, -TO_CAMERA) for primitive in scene])
    return origins, depths


def visible_primitives(scene: list[Primitive], size: int) -> NDArray[np.intp]:
    """[size, size]: the index of the primitive that each pixel shows, or -1."""
    depths = _camera_rays(scene, size)[1]
    return np.where(np.isfinite(depths.min(axis=0)), depths.argmin(axis=0), -1).reshape(size, size)


def render(scene: list[Primitive], seed: int, size: int, backdrop: bool) -> NDArray[np.uint8]:
    """RGB [size, size, 3] on a plain backdrop, or else RGBA."""
    rng = np.random.default_rng([seed, 1])
    origins, depths = _camera_rays(scene, size)
    seen = np.isfinite(depths.min(axis=0))
    nearest = depths[:, seen].argmin(axis=0)
    points = origins[:, seen] - TO_CAMERA[:, None] * depths[:, seen].min(axis=0)

    normals = np.empty_like(points)
    for index, primitive in enumerate(scene):
        normals[:, nearest == index] = _normal(primitive, points[:, nearest == index])
    lifted = points + 2e-3 * normals
    lit = np.all([np.isinf(_hit(primitive, lifted, TO_LIGHT)) for primitive in scene[1:]], axis=0)
    shade = 0.38 + 0.14 * normals[2] + 0.52 * np.maximum(TO_LIGHT @ normals, 0) * np.where(lit, 1, 0.45)

    colours = [_colour(rng, (0.1, 0.35), (0.55, 0.75))] + [_colour(rng, (0.5, 0.9), (0.8, 1)) for _ in scene[1:]]
    picture = np.zeros((size * size, 4), np.float32)
    picture[:, :3] = _colour(rng, (0, 0.12), (0.92, 1))
    picture[seen, :3] = np.array(colours)[nearest] * shade[:, None]
    picture[seen, 3] = 1
    return (picture.clip(0, 1) * 255).round().astype(np.uint8).reshape(size, size, 4)[..., : 3 if backdrop else 4]


def _colour(rng: np.random.Generator, saturation: tuple[float, float], value: tuple[float, float]) -> tuple[float, ...]:
    return colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(*value))


def _round_axes(primitive: Primitive) -> int:
    """How many leading axes the primitive is round in; it is flat-sided in the others."""
    return {BALL: 3, CYLINDER: 2}.get(primitive.kind, 0)


def _hit(primitive: Primitive, origins: Floats, direction: Floats) -> Floats:
    """Distance [P] along rays from origins [3, P] to the primitive, infinite on a miss."""
    start, axes = origins - np.array(primitive.centre, np.float32)[:, None], _round_axes(primitive)
    spans = [(-start[i] / direction[i], primitive.half_size[i] / abs(direction[i])) for i in range(axes, 3)]
    if axes:
        speed = direction[:axes] @ direction[:axes]
        middle = -(direction[:axes] @ start[:axes]) / speed
        reach = middle**2 - ((start[:axes] ** 2).sum(axis=0) - primitive.half_size[0] ** 2) / speed
        spans.append((middle, np.sign(reach) * np.sqrt(np.abs(reach))))
    enter = np.max([middle - half for middle, half in spans], axis=0)
    leave = np.min([middle + half for middle, half in spans], axis=0)
    return np.where((enter < leave) & (enter > 0), enter, np.float32(np.inf))


def _normal(primitive: Primitive, points: Floats) -> Floats:
    local = (points - np.array(primitive.centre)[:, None]) / np.array(primitive.half_size)[:, None]
    axes = _round_axes(primitive)
    flat = np.sign(local) * (np.abs(local) > 0.9999) * (np.arange(3) >= axes)[:, None]
    curved = local * (np.arange(3) < axes)[:, None]
    return np.asarray(np.where(flat.any(axis=0), flat, curved), np.float32)
