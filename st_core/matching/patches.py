"""Pairing the encoder's patches of a grey drawing with the picture's, which finds a pose with no outline to go by."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from ..geometry.arrays import Floats
from ..geometry.camera import Camera
from ..geometry.sight import Window
from .figure import Drawing
from .pose import AZIMUTH, ELEVATION, NEARNESS, Pose, Pull, Rig
from .reference import Reference, patch_features, patch_middles, stretched

SHARPNESS = 20  # how much likelier a pairing is for each unit of cosine, as an exponent
GUESSES = 60
UPRIGHT, USUAL = 0.05, 0.001  # patches are coarse, so roll and lens lean on what is common


class Survey(NamedTuple):
    """A ring of views. A stance is an elevation, then a distance and a span in the figure's radii."""

    azimuths: range
    stance: tuple[float, float, float]
    behind_walls: tuple[float, float, float] | None = None  # taken where it shows far more


WHOLE = Survey(range(0, 360, 45), (30, 1.2, 1.0), behind_walls=(15, 0.5, 0.7))
CLOSE_UP = Survey(range(20, 360, 60), (42, 0.65, 0.58))


@dataclass(frozen=True, eq=False)
class Patches:
    drawing: Drawing
    features: Floats  # [n, n, C]

    @classmethod
    def of(cls, reference: Reference, drawings: Sequence[Drawing], size: int) -> list["Patches"]:
        """One call of the encoder, for all the drawings."""
        pictures = [np.dstack([stretched(drawing.grey(), drawing.inside, size)] * 3) for drawing in drawings]
        return [cls(*pair) for pair in zip(drawings, patch_features(reference.encode, pictures, size), strict=True)]

    def anchors(self) -> tuple[Floats, Floats]:
        """For the patches that show the figure: the point [N, 3] at each one's middle, and its features [N, C]."""
        drawing, count = self.drawing, len(self.features)
        rows, columns = np.nonzero(stretched(drawing.mask, drawing.inside, count) > 0.25)
        if not len(rows):
            return np.empty((0, 3)), self.features[rows, columns]
        nearest = distance_transform_edt(~drawing.mask, return_distances=False, return_indices=True)
        across, down = patch_middles(drawing.inside, count, rows, columns).astype(int).T
        return drawing.sight.points(*nearest[:, down, across]), self.features[rows, columns]


def _centred(features: Floats, weights: Floats | None = None) -> Floats:
    """[N, C] without what all the patches share, such as being grey."""
    rest = features - (features.mean(axis=0) if weights is None else weights @ features / weights.sum())
    return np.asarray(rest / np.sqrt(np.einsum("nc,nc->n", rest, rest))[:, None].clip(min=1e-6))


def likeness(reference: Reference, patches: Patches) -> float:
    """The mean cosine of centred patches in the same place, over what either shows."""
    count = len(reference.features)
    weights = np.maximum(reference.patch_shares, stretched(patches.drawing.mask, patches.drawing.inside, count)).ravel()
    stretch = cv2.resize(np.eye(len(patches.features), dtype=np.float32), (len(patches.features), count))
    own = stretch @ np.tensordot(stretch, patches.features, 1)
    a, b = (_centred(grid.reshape(count**2, -1), weights) for grid in (reference.features, own))
    return float(np.average(np.einsum("nc,nc->n", a, b), weights=weights))


@dataclass(frozen=True, eq=False)
class Pairing:
    """How likely each patch of the picture is to show each of some points on the figure."""

    spots: Floats  # [P, 2]
    points: Floats  # [N, 3]
    odds: Floats  # [P, N]

    @classmethod
    def of(cls, reference: Reference, patches: Patches) -> "Pairing | None":
        rows, columns = np.nonzero(reference.patch_shares > 0.25)
        points, features = patches.anchors()
        if min(len(points), len(rows)) < 6:
            return None
        votes = np.exp(SHARPNESS * (_centred(reference.features[rows, columns]) @ _centred(features).T - 1))
        # A pairing counts when each is the other's choice, so that a plain wall, which is like any other, does not.
        odds = votes / np.sqrt(votes.sum(axis=0) * votes.sum(axis=1, keepdims=True))
        spots = patch_middles(reference.inside, len(reference.features), rows, columns) / len(reference.mask)
        return cls(spots.astype(np.float32), points, odds)

    def _near(self, rig: Rig, pose: Pose, reach: float) -> Floats:
        spots = rig.spots(pose, self.points).astype(np.float32)
        across, down = (self.spots[:, axis, None] - spots[:, axis] for axis in (0, 1))
        return self.odds * np.exp(-np.minimum((across**2 + down**2) / (2 * reach**2), 30))

    def support(self, rig: Rig, pose: Pose) -> float:
        return float(self._near(rig, pose, 0.05).sum())

    def followed(
        self, rig: Rig, pose: Pose, reaches: Sequence[float] = (0.1, 0.1, 0.07, 0.07, 0.05, 0.05, 0.04, 0.04)
    ) -> Pose:
        """The pose that brings the points to their patches, heeding at each step only those within reach."""
        for reach in reaches:
            near = self._near(rig, pose, reach)
            weights = near.sum(axis=0)
            goals = near.T @ self.spots / weights[:, None].clip(min=1e-30)
            pose = rig.stepped(pose, Pull.onto(self.points, goals, weights), UPRIGHT, USUAL * rig.reference.fills_frame)
        return pose

    def guessed(self, rig: Rig, azimuth: float) -> Pose:
        """The view from near that azimuth that the most pairings agree with: two of them fix its scale and shift."""
        points, weights = self.points[self.odds.argmax(axis=1)], self.odds.max(axis=1)
        first, second = np.random.default_rng(0).choice(len(weights), (2, GUESSES), p=weights / weights.sum())
        goals, found = self.spots @ [1, 1j], []
        for turn, elevation, nearness in product((-20, 0, 20), (5, 25, 45), (0.5, 1.1)):
            pose = np.zeros(7)
            pose[[AZIMUTH, ELEVATION, NEARNESS]] = *np.radians([azimuth + turn, elevation]), nearness
            spots = rig.spots(pose, points) @ [1, 1j]
            span = spots[first] - spots[second]
            scales = ((goals[first] - goals[second]) * span.conj()).real / (np.abs(span) ** 2 + 1e-9)
            scales = scales.clip(0.2, 3)
            shifts = (goals[first] + goals[second] - scales * (spots[first] + spots[second])) / 2
            misses = np.abs(scales[:, None] * spots + shifts[:, None] - goals)
            agreement = (1 - (misses / 0.12) ** 2).clip(min=0) @ weights
            best = agreement.argmax()
            found.append(
                (agreement[best], rig.reframed(pose, scales[best], np.array([shifts[best].real, shifts[best].imag])))
            )
        return max(found, key=lambda entry: entry[0])[1]


def _views(rig: Rig, survey: Survey, size: int) -> list[Drawing]:
    """The figure from all round, in the picture's shape."""
    figure, width, height = rig.figure, rig.reference.width, rig.reference.height
    window = Window(size, size, max(width, height) / size)
    # Faces crowd where the furniture is, and that is what pictures show.
    heart = tuple(np.median(figure.vertices[figure.faces[:, 0]], axis=0))

    def view(azimuth: float, elevation: float, distance: float, span: float) -> Drawing:
        lengths = distance * figure.radius, span * figure.radius * np.sqrt(height / width)
        return figure.drawn(Camera(width, height, heart, *lengths, azimuth, elevation), window)

    def better_view(azimuth: float) -> Drawing:
        usual = view(azimuth, *survey.stance)
        inside = view(azimuth, *survey.behind_walls) if survey.behind_walls else usual
        return inside if inside.ink.sum() > 1.5 * usual.ink.sum() else usual

    return [better_view(azimuth) for azimuth in survey.azimuths]


def patch_starts(rig: Rig, survey: Survey, size: int) -> list[Pose]:
    """A pose from each view of the survey, with the best supported first; the front if no view shows enough."""
    found = []
    for patches in Patches.of(rig.reference, _views(rig, survey, size), size):
        if pairing := Pairing.of(rig.reference, patches):
            pose = pairing.followed(rig, pairing.guessed(rig, patches.drawing.sight.camera.azimuth))
            found.append((pairing.support(rig, pose), pose))
    return [pose for _, pose in sorted(found, key=lambda entry: -entry[0])] or [np.zeros(7)]
