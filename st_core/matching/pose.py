"""A camera as seven numbers that vary smoothly, and the step that fits them to points in the picture."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..geometry.arrays import Floats
from ..geometry.camera import Camera, view_axes
from .figure import Drawing, Figure
from .reference import Reference

# Angles are in radians and lengths in the figure's radii. ZOOM is the logarithm of the view's height, and
# NEARNESS the inverse of the distance, so that an orthographic camera is no special case.
Pose = Floats  # [7]
AZIMUTH, ELEVATION, ROLL, RIGHT, DOWN, ZOOM, NEARNESS = range(7)

ORTHOGRAPHIC_UNDER = 0.02
ORTHOGRAPHIC_DISTANCE = 3.0
WIDEST = np.tan(np.radians(55))  # of half the field of view along the picture's longer side
USUAL_LENS = 0.9  # a field of view of 48 degrees
DAMPING = np.array([3, 3, 3, 1, 1, 1, 1]) * 1e-4
LONGEST_STEP = 0.25


def axes_of(pose: Pose) -> Floats:
    return view_axes(*np.degrees(pose[:3]))


def lens_of(pose: Pose) -> float:
    """The view's height over its distance."""
    return float(pose[NEARNESS] * np.exp(pose[ZOOM]))


def gap_between(a: Pose, b: Pose) -> float:
    """The degrees between their axes, with some four degrees of field of view counting as one more."""
    turn = np.arccos(np.clip(((axes_of(a) * axes_of(b)).sum() - 1) / 2, -1, 1))
    return float(np.degrees(turn + abs(lens_of(a) - lens_of(b)) / 4))


class Pull(NamedTuple):
    """Where points on the figure should be seen. Only the miss along each direction counts."""

    points: Floats  # [N, 3]
    goals: Floats  # [N, 2]
    directions: Floats  # [N, 2]
    weights: Floats  # [N]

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

    @property
    def _middle(self) -> Floats:
        """The spot of the picture's centre."""
        window = self.reference.window
        return window.to_cells(np.array([self.reference.width, self.reference.height]) / 2) / window.columns

    def _projection(self, pose: Pose, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Each point's place in the camera's axes, magnification, scale, and offset from the picture's centre."""
        view = (points - self.figure.centre) @ (axes_of(pose).T / self.figure.radius)
        magnification = 1 / np.maximum(1 + pose[NEARNESS] * view[:, 2:], 0.05)
        scale = magnification * self.reference.height / self.reference.side / np.exp(pose[ZOOM])
        return view, magnification, scale, (view[:, :2] - pose[[RIGHT, DOWN]]) * scale

    def spots(self, pose: Pose, points: Floats) -> Floats:
        """Points [N, 3] -> [N, 2]."""
        return self._projection(pose, points)[3] + self._middle

    def reframed(self, pose: Pose, scale: float, shift: Floats) -> Pose:
        """The pose whose spots, at the depth of the figure's centre, are scale * spots + shift."""
        moved = pose.copy()
        moved[ZOOM] -= np.log(scale)
        per_radius = self.reference.height / self.reference.side / np.exp(moved[ZOOM])
        moved[[RIGHT, DOWN]] -= (shift + (scale - 1) * self._middle) / per_radius
        return self._bounded(moved)

    def varied(self, pose: Pose, points: Floats, azimuth: float, elevation: float, field_of_view: float) -> Pose:
        """Turned by these degrees and given another lens, but framed to keep the points where they were."""
        goals, other = self.spots(pose, points), pose.copy()
        other[[AZIMUTH, ELEVATION]] += np.radians([azimuth, elevation])
        pull = Pull.onto(points, goals, np.ones(len(points)))
        for _ in range(3):
            other[NEARNESS] = 2 * np.tan(np.radians(field_of_view) / 2) / np.exp(other[ZOOM])
            other = self.stepped(other, pull, held=(AZIMUTH, ELEVATION, ROLL, NEARNESS))
        return other

    def stepped(self, pose: Pose, pull: Pull, upright: float = 0, usual: float = 0, held: tuple[int, ...] = ()) -> Pose:
        """A Gauss-Newton step on the mean squared miss + upright roll^2 + usual (lens - USUAL_LENS)^2."""
        points, goals, directions, weights = pull
        if not weights.sum() > 0:
            return pose
        view, magnification, scale, offsets = self._projection(pose, points)
        along = (directions * offsets).sum(axis=1, keepdims=True)
        by_view = np.column_stack([directions * scale, -along * magnification * pose[NEARNESS]])
        back = axes_of(pose).T
        turns = [(axes_of(pose + 1e-5 * nudge) @ back - np.eye(3)) / 1e-5 for nudge in np.eye(7)[:3]]
        by_angle = [(by_view * (view @ turn.T)).sum(axis=1) for turn in turns]
        jacobian = np.column_stack([*by_angle, -by_view[:, :2], -along, -along * magnification * view[:, 2:]])
        weighted = jacobian.T * (weights / weights.sum())
        curvature = weighted @ jacobian + np.diag(DAMPING)
        slope = weighted @ (directions * (offsets + self._middle - goals)).sum(axis=1)
        lens, unit = lens_of(pose), np.eye(7)
        by_lens = lens * unit[ZOOM] + np.exp(pose[ZOOM]) * unit[NEARNESS]
        for weight, miss, gradient in ((upright, pose[ROLL], unit[ROLL]), (usual, lens - USUAL_LENS, by_lens)):
            curvature += weight * np.outer(gradient, gradient)
            slope += weight * miss * gradient
        curvature[held, held] += 1e6
        step = -np.linalg.solve(curvature, slope)
        if not 0 <= pose[NEARNESS] + step[NEARNESS] <= self._nearest(pose):  # the others must not count on it
            step = np.append(-np.linalg.solve(curvature[:-1, :-1], slope[:-1]), step[NEARNESS])
        return self._bounded(pose + step * LONGEST_STEP / max(LONGEST_STEP, np.abs(step).max()))

    def _nearest(self, pose: Pose) -> float:
        return float(2 * WIDEST / np.exp(pose[ZOOM]) / max(1, self.reference.width / self.reference.height))

    def _bounded(self, pose: Pose) -> Pose:
        pose[ELEVATION] = np.clip(pose[ELEVATION], -np.pi / 2, np.pi / 2)
        pose[NEARNESS] = np.clip(pose[NEARNESS], 0, self._nearest(pose))
        return pose
