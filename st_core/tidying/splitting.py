"""Cutting a fused part into closed pieces that keep their paint."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from manifold3d import Manifold
from scipy import ndimage

from ..errors import SceneError
from ..geometry.arrays import Flags, Floats, unit
from ..geometry.camera import Camera
from ..geometry.meshes import with_distinct_vertices
from ..geometry.part import Part, bare_mesh
from ..geometry.shape import Shape
from ..geometry.sight import Window, look
from ..geometry.solids import closed, solid_arrays, solid_faces, solid_from
from ..geometry.transfer import after_cutting
from ..geometry.turns import about_y
from ..settings import Plane
from .voxels import Voxels

# A neck's section is under this share of the sections beside it, or this share of those farther off.
NARROW, THIN = 0.7, 0.35
ENDS = 4  # how many of the part's extremities are tried
# Shares of the volume: around an extremity, which stays in one piece; and farthest from it, which stays in the other.
SHARES = (0.01, 0.2), (0.1, 0.2), (0.28, 0.3)
NOTHING = 1e-6  # of the part's volume
SIGHT = 512  # the most cells along the picture's side
SLACK = 0.008  # of that side: neither a painted outline nor a fitted camera is exact


def by_plane(part: Part, plane: Plane) -> list[Part]:
    turn = about_y(plane.turn)
    axis = "xyz".index(plane.axis)
    points, reach = part.vertices @ turn, float(part.size.max())
    low, high = points.min(axis=0) - reach, points.max(axis=0) + reach
    high[axis] = points[:, axis].min() + plane.position * np.ptp(points[:, axis])
    half = Manifold.cube(tuple(high - low)).translate(tuple(low)).rotate((0, plane.turn, 0))
    return _cut(closed(part), half, "The plane leaves nothing on one side. Move its position inwards.")


def at_neck(part: Part) -> list[Part]:
    """Pieces that do not touch at all have the narrowest neck."""
    part = closed(part)
    voxels, advice = Voxels(part), f"{part.name!r} has no neck. Split it by a plane or by masks."
    if (loose := ~voxels.bulk()).mean() > SHARES[0][0]:
        return _cut(part, voxels.wrapper(loose), advice)
    best, least, steps = None, np.inf, voxels.steps_from(int(loose.argmin()))
    for attempt in range(ENDS):
        own = voxels.steps_from(int(steps.argmax()))
        steps = np.minimum(steps, own) if attempt else own
        for near, far in SHARES:
            inner, outer = own <= np.quantile(own, near), own > np.quantile(own, 1 - far)
            if (side := _free_cut(voxels, inner, outer)) is not None:
                cost = voxels.section(side)[0] / side.sum() ** (2 / 3)  # the most cut off for the least
                if cost < least and _is_neck(voxels, side):
                    best, least = side, cost
    if best is None:
        raise SceneError(advice)
    return _cut(part, voxels.wrapper(best), advice)


def _free_cut(voxels: Voxels, inner: Flags, outer: Flags) -> Flags | None:
    """The smaller side of the smallest cut between two ends, unless it would go on shrinking, as around a corner."""
    for _ in range(2):
        if not (inner.any() and outer.any()):
            break
        side = voxels.smallest_cut(inner, outer)
        border = voxels.border(side)
        if not (border & (voxels.border(inner) | voxels.border(outer))).any():
            return _smaller(side)
        # It presses against an end, so the ends draw back to the far half of each side.
        steps = voxels.steps_from(voxels.starts[border])
        inner, outer = (half & (steps > np.median(steps[half])) for half in (side, ~side))
    return None


def _smaller(side: Flags) -> Flags:
    return side if side.mean() <= 0.5 else ~side


def _is_neck(voxels: Voxels, side: Flags) -> bool:
    """Whether the solid widens on both sides of the cut: right beside it, or greatly, as at the ends of a dumbbell."""
    area, normal = voxels.section(side)
    if np.linalg.norm(normal) < area / 2:  # two cuts that face each other, around the middle of something
        return False
    heights = voxels.places @ unit(normal)
    slices = ((heights - heights.min() + 0.5) / 3).astype(int)  # of three voxels, which evens out the grid
    is_beside = np.abs(heights - heights[voxels.starts[voxels.border(side)]].mean()) < 3 + np.sqrt(area)

    def widens(half: Flags) -> bool:
        beside, along = np.bincount(slices[half & is_beside], minlength=1), np.bincount(slices[half])
        # For a quarter of its length, so that a table's top is no neck between its legs.
        return bool(3 * area < max(NARROW * beside.max(), THIN * np.quantile(along[along > 0], 0.75)))

    return widens(side) and widens(~side)


def by_masks(part: Part, parts: Sequence[Part], camera: Camera, masks: Sequence[Floats]) -> list[Part]:
    """A piece for each mask [H, W] on the picture, and what is left. Behind what is seen, the cut is the smallest.

    `parts` is the whole scene, since what hides the part does not belong to it.
    """
    longest = max(camera.width, camera.height)
    window = Window(camera.width, camera.height).resized(max(1, round(camera.width * SIGHT / longest)))
    whole, owners = bare_mesh(parts)
    sight = look(camera, whole.vertices, whole.faces, window)
    unclaimed, rest = sight.covered & (owners[sight.face] == parts.index(part)), closed(part)
    pieces: list[Part] = []
    for number, mask in enumerate(masks, start=1):
        marked, voxels = _on_window(mask, camera, window), Voxels(rest)
        sure = [ndimage.binary_erosion(m, iterations=round(SLACK * SIGHT), border_value=1) for m in (marked, ~marked)]
        # A mask that follows a thin thing closely has no inside to spare.
        regions = (sure[0] if (sure[0] & unclaimed).any() else marked), sure[1]
        inner, outer, likely, unlikely = (
            voxels.at(sight.points(*np.nonzero(region & unclaimed))) for region in (*regions, marked, ~marked)
        )
        inner, outer = inner & ~outer, outer & ~inner
        if not inner.any():
            raise SceneError(
                f"Mask {number} covers nothing that the picture shows of {part.name!r}. White marks a piece."
            )
        if not outer.any():
            if pieces and number == len(masks):
                break
            raise SceneError(f"Mask {number} covers all that the picture shows of {part.name!r}, so nothing is left.")
        side = voxels.smallest_cut(inner, outer, likely.astype(int) - unlikely)
        halves = _cut(rest, voxels.wrapper(_smaller(side)), f"Mask {number} cuts nothing off {part.name!r}.")
        piece, rest = halves if side.mean() <= 0.5 else halves[::-1]
        pieces.append(piece)
        unclaimed &= ~marked
    return [*pieces, rest]


def _on_window(mask: Floats, camera: Camera, window: Window) -> Flags:
    if not mask.any():  # of any size, as Load Image gives where nothing was painted
        return np.zeros((window.rows, window.columns), bool)
    if mask.ndim != 2 or abs(mask.shape[1] * camera.height / (mask.shape[0] * camera.width) - 1) > 0.02:
        raise SceneError(
            f"A mask must have the shape of the original picture, {camera.width} x {camera.height}, "
            f"not {' x '.join(map(str, mask.shape[::-1]))}."
        )
    is_white = (mask > mask.max() / 2).astype(np.float32)
    return np.asarray(cv2.resize(is_white, (window.columns, window.rows), interpolation=cv2.INTER_AREA) > 0.5)


def _cut(part: Part, cutter: Manifold, advice: str) -> list[Part]:
    """What is inside the cutter, and what is outside."""
    count, blade = len(part.faces), Shape(*solid_arrays(cutter))
    solid = solid_from(part.posed, np.arange(count))
    halves = solid.split(solid_from(blade, count + np.arange(len(blade.faces))))
    if min(half.volume() for half in halves) < NOTHING * part.volume:
        raise SceneError(advice)
    pieces = []
    for vertices, faces, origins in map(solid_faces, halves):
        bare = replace(part.posed, vertices=vertices, faces=faces, paint=None)
        shape = after_cutting(part.posed, bare, np.where(origins < count, origins, -1))
        pieces.append(with_distinct_vertices(part.with_shape(shape)))
    return pieces
