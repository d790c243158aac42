"""Lining a drawing's outline and lines up with the picture's, and measuring how well they agree."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from ..geometry.arrays import Flags, Floats, Ints
from .figure import Drawing
from .pose import AZIMUTH, ELEVATION, NEARNESS, Pose, Pull, Rig
from .reference import Reference, edge_field, shrunk

AZIMUTHS, ELEVATIONS = range(0, 360, 15), (-12, 4, 20, 36, 55)
SAMPLES, SEARCH_SIZE = 6000, 56
MOST_POINTS = 700
REACH = np.arange(-6, 7)  # in cells: how far across a line the picture is searched for it
NEARER = np.exp(-((REACH / 3.2) ** 2))  # how much an edge counts at each of those steps
VARIATIONS = (-16, -8, 0, 8, 16), (-7, 0, 7), (35, 60)  # degrees of azimuth, of elevation, and of field of view
UPRIGHT = 0.004


def overlap(a: Floats | Flags, b: Floats | Flags) -> float:
    """The IoU of two masks."""
    return float(np.minimum(a, b).sum() / max(np.maximum(a, b).sum(), 1e-9))


def outline_starts(rig: Rig) -> list[Pose]:
    """Views from all round, each framed like the foreground, with the best outline first."""
    points, goal = np.asfortranarray(rig.figure.samples(SAMPLES)), shrunk(rig.reference.mask, SEARCH_SIZE) > 0.3
    left, top, *extent = np.array(cv2.boundingRect((rig.reference.mask > 0.5).view(np.uint8))) / len(rig.reference.mask)
    found = []
    for azimuth in AZIMUTHS:
        for elevation in ELEVATIONS:
            pose = np.zeros(7)
            # Less perspective for a small subject, which a camera sees within a narrow angle.
            pose[[AZIMUTH, ELEVATION]] = np.radians([azimuth, elevation])
            pose[NEARNESS] = 0.25 * min(1, rig.reference.side / max(rig.reference.width, rig.reference.height))
            spots = np.ascontiguousarray(rig.spots(pose, points).T)
            low, high = _second_least(spots), -_second_least(-spots)  # a speck has at most one sample
            scale = float(np.sum(extent) / (high - low).sum())
            shift = np.array([left, top]) + np.divide(extent, 2) - scale * (low + high) / 2
            columns, rows = ((scale * spots + shift[:, None]) * SEARCH_SIZE).clip(0.0, SEARCH_SIZE - 1.0).astype(int)
            splats = np.zeros((SEARCH_SIZE, SEARCH_SIZE), np.uint8)
            splats.ravel()[rows * SEARCH_SIZE + columns] = 1
            filled = cv2.morphologyEx(splats, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
            found.append((overlap(filled > 0, goal), rig.reframed(pose, scale, shift)))
    return [pose for _, pose in sorted(found, key=lambda entry: -entry[0])]


def _second_least(values: Floats) -> Floats:
    """[R], of rows [R, N]."""
    values = values.copy()
    values[np.arange(len(values)), values.argmin(axis=1)] = np.inf
    return np.asarray(values.min(axis=1))


class _Marks(NamedTuple):
    """Places on lines."""

    spots: Floats  # [N, 2]
    normals: Floats  # [N, 2], across the line
    points: Floats  # [N, 3] on the figure; none for the picture's


def _marks(lines: tuple[Flags, Flags], normals: Floats, drawing: Drawing | None) -> _Marks:
    """`lines` as `Drawing.lines`, and `normals` [rows, columns, 2] of any length."""
    marked = np.flatnonzero(lines)
    thinned = marked[np.linspace(0, len(marked) - 1, min(len(marked), MOST_POINTS)).astype(int)]
    right, rows, columns = np.unravel_index(thinned, (2, *lines[0].shape))
    here, beside = (rows, columns), (rows + 1 - right, columns + right)
    cells, across = (np.add(here, beside).T[:, ::-1] + 1) / 2, normals[here] + normals[beside]
    across = across / np.linalg.norm(across, axis=1, keepdims=True).clip(min=1e-12)
    points: Floats = np.empty((0, 3))
    if drawing:
        sight = drawing.sight
        depth = np.minimum(sight.depth[here], sight.depth[beside])
        points = sight.camera.unproject(np.column_stack([sight.window.to_pixels(cells), depth]))
    return _Marks(cells / len(normals), across, points)


def _outline(mask: Flags, inside: Flags, drawing: Drawing | None = None) -> _Marks:
    """Where the frame cuts the subject off is no outline."""
    below, right = np.zeros((2, *mask.shape), bool)
    below[:-1] = (mask[:-1] != mask[1:]) & inside[:-1] & inside[1:]
    right[:, :-1] = (mask[:, :-1] != mask[:, 1:]) & inside[:, :-1] & inside[:, 1:]
    soft = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1.0)
    return _marks((below, right), np.dstack(np.gradient(soft)[::-1]), drawing)


def _line_field(drawing: Drawing) -> Floats:
    """[rows, columns, 2], like `Reference.edges`."""
    field = edge_field(np.asarray(cv2.GaussianBlur(drawing.ink, (0, 0), 0.7)), 1.2)
    scale = drawing.ink / (cv2.magnitude(*cv2.split(field)) + 0.01)
    return np.asarray(field * cv2.merge([scale, scale]))


def _lines(drawing: Drawing) -> _Marks:
    spots, doubled, points = _marks(drawing.lines, _line_field(drawing), drawing)
    angles = np.arctan2(doubled[:, 1], doubled[:, 0]) / 2
    return _Marks(spots, np.column_stack([np.cos(angles), np.sin(angles)]), points)


def _edges_across(lines: _Marks, spots: Floats, edges: Floats) -> Floats:
    """[..., len(REACH), N]: how strong an edge that runs its way is, at each step across each mark [..., N, 2]."""
    (x, y), steps = lines.normals.T.astype(np.float32), REACH[:, None].astype(np.float32)
    columns, rows = (
        (spots[..., None, :, axis] * len(edges) - 0.5).astype(np.float32) + steps * normal
        for axis, normal in enumerate((x, y))
    )
    found = cv2.remap(edges, columns.reshape(-1, len(x)), rows.reshape(-1, len(x)), cv2.INTER_LINEAR)
    return np.maximum(found[..., 0] * (x * x - y * y) + found[..., 1] * (2 * x * y), 0).reshape(columns.shape)


def _pull_to_edges(lines: _Marks, spots: Floats, edges: Floats) -> Pull:
    strengths = _edges_across(lines, spots, edges)
    votes = strengths * strengths * strengths
    total, moment = (np.array([NEARER, NEARER * REACH], np.float32) @ votes).swapaxes(0, -2)
    goals = spots + lines.normals * (moment / (total + 1e-9) / len(edges))[..., None]
    return Pull(lines.points, goals, lines.normals, total / (total + 0.1) / len(lines.spots))


def _nearest(points: Floats, others: Floats) -> Ints:
    """For points [N, D], the nearest of the others [M, D]. So few are compared sooner than a tree is built."""
    terms = np.vstack([-2 * others.T, np.einsum("md,md->m", others, others)]).astype(np.float32)
    return np.asarray((np.column_stack([points, np.ones(len(points))]).astype(np.float32) @ terms).argmin(axis=1))


def _pull_to_outline(own: _Marks, spots: Floats, goal: _Marks, size: int) -> Pull:
    """Each outline's marks are paired with the nearest of the other's that face their way.

    Weighted by the inverse gap, the squares add up to the area between the outlines, which is what IoU counts.
    """
    ours, theirs = np.hstack([spots, 0.04 * own.normals]), np.hstack([goal.spots, 0.04 * goal.normals])
    mine = np.concatenate([np.arange(len(ours)), _nearest(theirs, ours)])
    yours = np.concatenate([_nearest(ours, theirs), np.arange(len(theirs))])
    steps = ours.take(mine, axis=0) - theirs.take(yours, axis=0)
    gaps = np.sqrt(np.einsum("nd,nd->n", steps, steps))
    weights = 1 / np.maximum(gaps * size / 2, 1) / (1 + (gaps * size / 10) ** 2)
    directions = (own.normals.take(mine, axis=0) + goal.normals.take(yours, axis=0)) / 2
    return Pull(own.points.take(mine, axis=0), goal.spots.take(yours, axis=0), directions, 2 * weights / len(mine))


def aligned(rig: Rig, pose: Pose, sizes: tuple[int, ...], steps: int = 6) -> Pose:
    """The nearby pose whose outline and lines fit best. The figure is drawn once at each of the sizes."""
    for size in sizes:
        drawing = rig.drawn(pose, size)
        lines, own = _lines(drawing), _outline(drawing.mask, drawing.inside, drawing)
        goal = _outline(rig.reference.mask_at(size), rig.reference.inside_at(size))
        for _ in range(steps if len(lines.spots) else 0):
            pulls = [_pull_to_edges(lines, rig.spots(pose, lines.points), rig.reference.edges(size))]
            if len(own.spots) and len(goal.spots):
                pulls.append(_pull_to_outline(own, rig.spots(pose, own.points), goal, size))
            pose = rig.stepped(pose, Pull(*map(np.concatenate, zip(*pulls, strict=True))), UPRIGHT)
    return pose


def explored(rig: Rig, pose: Pose) -> list[Pose]:
    """Poses around this one whose lines lie on edges, best first. The figure is drawn only once."""
    lines = _lines(rig.drawn(pose, 128))
    lines = _Marks(*(array[::2] for array in lines))
    if not len(lines.spots):
        return [pose]

    poses = np.vstack([pose, rig.varied(pose, lines.points[::4], np.array(list(product(*VARIATIONS))))])
    for size, kept in ((64, 10), (96, 5), (128, 5)):
        for _ in range(5):
            pull = _pull_to_edges(lines, rig.spots(poses, lines.points), rig.reference.edges(size))
            poses = rig.stepped(poses, pull, 5 * UPRIGHT)
        strengths = _edges_across(lines, rig.spots(poses, lines.points), rig.reference.edges(96))
        # Set against the edges further off, so that a busy pattern does not attract.
        on_edges = (strengths[:, np.abs(REACH) <= 1].max(axis=1) - strengths.mean(axis=1)).mean(axis=1)
        poses = poses[np.argsort(-on_edges, kind="stable")[:kept]]
    return list(poses)


def outline_iou(reference: Reference, drawing: Drawing) -> float:
    return overlap(reference.mask_at(len(drawing.mask)), drawing.mask)


def edge_agreement(reference: Reference, drawing: Drawing) -> float:
    """The cosine between the drawing's lines and the picture's edges. Lines that cross count against it."""
    fields = _line_field(drawing), reference.edges(len(drawing.mask))
    a, b = (cv2.GaussianBlur(field, (0, 0), 1.0).ravel() for field in fields)
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))
