"""Finding the camera that a picture shows its scene from.

Geometry is cheap and the encoder is not, so outlines and edges propose and polish, and the encoder steers and judges.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..geometry.part import Part
from ..threads import together
from .contours import aligned, edge_agreement, explored, outline_iou, outline_starts
from .figure import Figure
from .patches import CLOSE_UP, WHOLE, Pairing, Patches, patch_starts
from .pose import AZIMUTH, Pose, Rig, gap_between
from .reference import FEATURE_SIZE, Reference
from .score import Match

GLANCE = 168  # the encoder's size for views that may be thrown away
CLOSE_CALL = 0.06  # of merit: a runner-up within this is followed up too
FRONT = 0.02  # of merit: generated scenes mostly face +z, which settles a tie between two like sides
LOST = 0.22  # features under which no view of the whole scene has found what the picture shows


class _Candidate(NamedTuple):
    pose: Pose
    patches: Patches
    match: Match
    merit: float


def match_picture(parts: Sequence[Part], reference: Reference) -> Match:
    """The camera and the score. Only the parts' shapes count, and the same input gives the same match."""
    # The first stays on this thread, which may be the only one that can use the encoder.
    rig = Rig(together(lambda: reference.features, lambda: Figure.of(parts))[1], reference)
    poses = _by_patches(rig) if reference.fills_frame else _by_outline(rig)
    return _judged(rig, _distinct((aligned(rig, pose, (168, 224)) for pose in poses), 2), FEATURE_SIZE)[0].match


def _by_outline(rig: Rig) -> list[Pose]:
    rough = _best_fitting(rig, (aligned(rig, pose, (96,)) for pose in _distinct(outline_starts(rig), 25, 14)), 96)
    leaders = _judged(rig, [aligned(rig, pose, (128,)) for pose in _distinct(rough, 15, 6)], GLANCE)
    # The patches may lead out of a fit that suits the outline alone.
    options = ([aligned(rig, pose, (96, 128)) for pose in (one.pose, _followed(rig, one))] for one in leaders)
    return [_best_fitting(rig, poses, 168)[0] for poses in options]


def _by_patches(rig: Rig) -> list[Pose]:
    leaders = _judged(rig, _distinct(patch_starts(rig, WHOLE, GLANCE), 10, 2), GLANCE)
    if leaders[0].match.features < LOST:
        closer = _judged(rig, _distinct(patch_starts(rig, CLOSE_UP, GLANCE), 10, 2), GLANCE)
        leaders = [max(leaders + closer, key=lambda candidate: candidate.merit)]
    # A view that is nearer the truth pairs more patches and shows more of the right lines, so go round again.
    return _improved(rig, _judged(rig, _improved(rig, leaders), GLANCE)[:1])


def _improved(rig: Rig, leaders: Iterable[_Candidate]) -> list[Pose]:
    around = []
    for leader in leaders:
        followed = _followed(rig, leader)
        around += [leader.pose, followed, *_distinct(explored(rig, followed), 3, 2)]
    return _distinct(_best_fitting(rig, (aligned(rig, pose, (128,)) for pose in around), 128), 5, 2)


def _followed(rig: Rig, candidate: _Candidate) -> Pose:
    pairing = Pairing.of(rig.reference, candidate.patches)
    return pairing.followed(rig, candidate.pose) if pairing else candidate.pose


def _distinct(poses: Iterable[Pose], degrees: float, most: int | None = None) -> list[Pose]:
    """The first poses that are this far apart."""
    kept: list[Pose] = []
    for pose in poses:
        if all(gap_between(pose, other) > degrees for other in kept):
            kept.append(pose)
        if len(kept) == most:
            break
    return kept


def _best_fitting(rig: Rig, poses: Iterable[Pose], size: int) -> list[Pose]:
    """Best first, without the encoder."""

    def fit(pose: Pose) -> float:
        drawing = rig.drawn(pose, size)
        outline = 0 if rig.reference.fills_frame else outline_iou(rig.reference, drawing)
        return outline + edge_agreement(rig.reference, drawing)

    return sorted(poses, key=fit, reverse=True)


def _judged(rig: Rig, poses: Sequence[Pose], size: int) -> list[_Candidate]:
    """The best by the encoder's eye, and the runner-up if it is a close call."""
    candidates, seen = [], Patches.of(rig.reference, [rig.drawn(pose, size) for pose in poses], size)
    for pose, patches in zip(poses, seen, strict=True):
        match = Match.of(rig.reference, patches)
        # Lines cannot tell front from back, nor near from far, as well as features can.
        merit = match.features + (match.edges + match.outline * (not rig.reference.fills_frame)) / 2
        candidates.append(_Candidate(pose, patches, match, merit + FRONT * np.cos(pose[AZIMUTH])))
    candidates.sort(key=lambda candidate: -candidate.merit)
    return [candidate for candidate in candidates[:2] if candidate.merit >= candidates[0].merit - CLOSE_CALL]
