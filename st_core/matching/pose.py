"""A camera as seven numbers that vary smoothly, and the step that fits them to points in the picture."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..geometry.arrays import Floats
from ..geometry.camera import Camera, view_axes
from .figure import Drawing, Figure
from .reference import Reference

# Angles are in radians and lengths in the figure's radii. ZOOM is the logarithm of the view's height, and
# NEARNESS the inverse of the distance, so that an orthographic camera is no special case.
Pose = Floats  # [7]; or [B, 7], where several are worked on at once
AZIMUTH, ELEVATION, ROLL, RIGHT, DOWN, ZOOM, NEARNESS = range(7)

ORTHOGRAPHIC_UNDER = 0.02
ORTHOGRAPHIC_DISTANCE = 3.0
WIDEST = np.tan(np.radians(55))  # of half the field of view along the picture's longer side
USUAL_LENS = 0.9  # a field of view of 48 degrees
DAMPING = np.array([3, 3, 3, 1, 1, 1, 1]) * 1e-4
LONGEST_STEP = 0.25


def axes_of(pose: Pose) -> Floats:
    """[..., 3, 3]"""
    each = [view_axes(*angles) for angles in np.degrees(pose[..., :3]).reshape(-1, 3).tolist()]
    return np.reshape(each, (*pose.shape[:-1], 3, 3))


def lens_of(pose: Pose) -> Floats:
    """The view's height over its distance."""
    return pose[..., NEARNESS] * np.exp(pose[..., ZOOM])


def gap_between(a: Pose, b: Pose) -> float:
    """The degrees between their axes, with some four degrees of field of view counting as one more."""
    turn = np.arccos(np.clip(((axes_of(a) * axes_of(b)).sum() - 1) / 2, -1, 1))
    return float(np.degrees(turn + abs(lens_of(a) - lens_of(b)) / 4))


class Pull(NamedTuple):
    """Where points on the figure should be seen. Only the miss along each direction counts."""

    points: Floats  # [N, 3]
    goals: Floats  # [..., N, 2]
    directions: Floats  # [N, 2]
    weights: Floats  # [..., N]

    @classmethod
    def onto(cls, points: Floats, goals: Floats, weights: Floats) -> "Pull":
        """With the miss counting in both directions."""
        directions = np.tile(np.eye(2), (len(points), 1))
        return cls(points.repeat(2, axis=0), goals.repeat(2, axis=0), directions, weights.repeat(2))


@dataclass(frozen=True, eq=False)
class Rig:
    """A figure before a picture. A spot is a place in the reference's window, from (0, 0) to (1, 1)."""

    figure: Figure
    reference: Reference

    def camera(self, pose: Pose) -> Camera:
        radius, orthographic = self.figure.radius, pose[NEARNESS] < ORTHOGRAPHIC_UNDER
        azimuth, elevation, roll = (np.degrees(pose[:3]) + 180) % 360 - 180
        return Camera(
            self.reference.width,
            self.reference.height,
            target=tuple(self.figure.centre + radius * pose[[RIGHT, DOWN]] @ axes_of(pose)[:2]),
            distance=radius * (ORTHOGRAPHIC_DISTANCE if orthographic else 1 / pose[NEARNESS]),
            view_height=radius * np.exp(pose[ZOOM]),
            azimuth=azimuth,
            elevation=elevation,
            roll=roll,
            orthographic=orthographic,
        )

    def drawn(self, pose: Pose, size: int) -> Drawing:
        return self.figure.drawn(self.camera(pose), self.reference.window.resized(size))

    @cached_property
    def _middle(self) -> Floats:
        """The spot of the picture's centre."""
        window = self.reference.window
        return window.to_cells(np.array([self.reference.width, self.reference.height]) / 2) / window.columns

    def _projection(self, pose: Pose, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Each point's place in the camera's axes, magnification, scale, and offset from the picture's centre.

        They are [3, ..., N], [..., N], [..., N] and [2, ..., N].
        """
        own, centred = pose.T[..., None], np.subtract(points.T, self.figure.centre[:, None], order="C")
        view = (axes_of(pose) / self.figure.radius @ centred).swapaxes(0, -2)
        magnification = 1 / np.maximum(1 + own[NEARNESS] * view[2], 0.05)
        scale = magnification * (self.reference.height / self.reference.side / np.exp(own[ZOOM]))
        return view, magnification, scale, (view[:2] - own[RIGHT : DOWN + 1]) * scale

    def spots(self, pose: Pose, points: Floats) -> Floats:
        """Points [N, 3] -> [..., N, 2]."""
        return self._projection(pose, points)[3].transpose(*range(1, pose.ndim + 1), 0) + self._middle

    def reframed(self, pose: Pose, scale: float, shift: Floats) -> Pose:
        """The pose whose spots, at the depth of the figure's centre, are scale * spots + shift."""
        moved = pose.copy()
        moved[ZOOM] -= np.log(scale)
        per_radius = self.reference.height / self.reference.side / np.exp(moved[ZOOM])
        moved[[RIGHT, DOWN]] -= (shift + (scale - 1) * self._middle) / per_radius
        return self._bounded(moved)

    def varied(self, pose: Pose, points: Floats, changes: Floats) -> Pose:
        """[B, 7]: turned and given another lens, but framed to keep the points where they were.

        `changes` [B, 3] are degrees: of azimuth and of elevation to add, and of the field of view.
        """
        others, changes = np.tile(pose, (len(changes), 1)), np.radians(changes)
        others[:, [AZIMUTH, ELEVATION]] += changes[:, :2]
        pull = Pull.onto(points, self.spots(pose, points), np.ones(len(points)))
        for _ in range(3):
            others[:, NEARNESS] = 2 * np.tan(changes[:, 2] / 2) / np.exp(others[:, ZOOM])
            others = self.stepped(others, pull, held=(AZIMUTH, ELEVATION, ROLL, NEARNESS))
        return others

    def stepped(self, pose: Pose, pull: Pull, upright: float = 0, usual: float = 0, held: tuple[int, ...] = ()) -> Pose:
        """A Gauss-Newton step on the mean squared miss + upright roll^2 + usual (lens - USUAL_LENS)^2."""
        jacobian, misses = self._linearised(pose, pull)
        total = pull.weights.sum(axis=-1, keepdims=True)
        weighted = jacobian * (pull.weights / np.where(total > 0, total, 1))[..., None, :]
        curvature, slope = weighted @ jacobian.swapaxes(-1, -2) + np.diag(DAMPING), weighted @ misses[..., None]
        curvature[..., ROLL, ROLL] += upright
        slope[..., ROLL, 0] += upright * pose[..., ROLL]
        if usual:
            lens, by_lens = lens_of(pose), np.zeros_like(slope)
            by_lens[..., ZOOM, 0], by_lens[..., NEARNESS, 0] = lens, np.exp(pose[..., ZOOM])
            curvature += usual * by_lens * by_lens.swapaxes(-1, -2)
            slope += usual * (lens - USUAL_LENS)[..., None, None] * by_lens
        for index in held:
            curvature[..., index, index] += 1e6
        step = -np.linalg.solve(curvature, slope)[..., 0]
        nearness = pose[..., NEARNESS] + step[..., NEARNESS]
        if (is_out := (nearness < 0) | (nearness > self._nearest(pose))).any():  # the others must not count on it
            others = -np.linalg.solve(curvature[..., :-1, :-1], slope[..., :-1, :])[..., 0]
            step[..., :-1] = np.where(is_out[..., None], others, step[..., :-1])
        step *= (total > 0) * LONGEST_STEP / np.abs(step).max(axis=-1, keepdims=True, initial=LONGEST_STEP)
        return self._bounded(pose + step)

    def _linearised(self, pose: Pose, pull: Pull) -> tuple[Floats, Floats]:
        """How each point's miss changes with the pose [..., 7, N], and those misses [..., N]."""
        (x, y, z), magnification, scale, (right, down) = self._projection(pose, pull.points)
        (across, below), goals = pull.directions.T, pull.goals
        along = across * right + below * down
        misses = along + across * (self._middle[0] - goals[..., 0]) + below * (self._middle[1] - goals[..., 1])
        by_x, by_y, by_depth = across * scale, below * scale, -along * magnification
        by_z = by_depth * pose[..., NEARNESS, None]
        # Each angle turns the view about an axis: the scene's vertical, the level right, and the way ahead.
        about_x, about_y, about_z = y * by_z - z * by_y, z * by_x - x * by_z, x * by_y - y * by_x
        up, roll = axes_of(pose)[..., 1].T[..., None], pose[..., ROLL, None]
        by_azimuth = -(up[0] * about_x + up[1] * about_y + up[2] * about_z)
        by_elevation = np.cos(roll) * about_x + np.sin(roll) * about_y
        jacobian = np.array([by_azimuth, by_elevation, about_z, -by_x, -by_y, -along, by_depth * z])
        return jacobian.swapaxes(0, -2), misses

    def _nearest(self, pose: Pose) -> Floats:
        return 2 * WIDEST / np.exp(pose[..., ZOOM]) / max(1, self.reference.width / self.reference.height)

    def _bounded(self, pose: Pose) -> Pose:
        pose[..., ELEVATION] = np.minimum(np.maximum(pose[..., ELEVATION], -np.pi / 2), np.pi / 2)
        pose[..., NEARNESS] = np.minimum(np.maximum(pose[..., NEARNESS], 0), self._nearest(pose))
        return pose
