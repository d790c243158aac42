"""A shift and a stretch for each part, since a generated shape lies only roughly where its picture has it."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.arrays import Flags, Floats, Ints
from .visibility import AROUND, Box, Grid, Layer, at, centres, corner_of, grown, some

DIRECTIONS = 8
OUTLINE_POINTS = 160
# How far a side of a part may move: as a share of the foreground's side, and of the part's own.
REACH, OWN_REACH = 0.06, 0.8
MOST_STRETCH = 0.25
# Edges score 0 to 1. A move must gain this much, and this much more at its full reach.
LEAST_GAIN, RESTRAINT = 0.06, 0.15
# And this much more for a part as large as the foreground: the camera is fitted to it already.
LARGE_GAIN = 0.25


@dataclass(frozen=True, eq=False)
class Nudge:
    """From the cell where the camera puts a point to the cell where the picture shows it."""

    scale: Floats  # [2]
    shift: Floats  # [2]

    def __call__(self, cells: Floats) -> Floats:
        return cells * self.scale + self.shift

    def moved(self, values: Floats, box: Box, grid: Grid, outside: float, margin: float = 0) -> tuple[Box, Floats]:
        """A map over a box of the grid -> the box where it lands, and the map there."""
        landing = grid.box_around(self(corner_of(box) + np.array([(0, 0), values.shape[::-1]])), margin)
        rows, columns = np.mgrid[landing]
        sources = (np.dstack([columns, rows]) + 0.5 - self.shift) / self.scale
        return landing, at(values, sources - corner_of(box), outside)


STILL = Nudge(np.ones(2), np.zeros(2))


def edge_strengths(grid: Grid) -> Floats:
    """[DIRECTIONS, rows, columns] in [0, 1]: how much the picture changes along each direction."""
    lab = cv2.cvtColor(grid.colours, cv2.COLOR_RGB2Lab).astype(np.float32) * np.array([0.6, 1.5, 1.5], np.float32)
    within = ~grown(~grid.foreground)[..., None]
    x, y = (
        np.dstack(
            [cv2.Sobel(lab, -1, dx, 1 - dx) * within, cv2.Sobel(grid.foreground * np.float32(150), -1, dx, 1 - dx)]
        )
        for dx in (1, 0)
    )
    xx, yy, xy = (np.einsum("hwc,hwc->hw", a, b) for a, b in ((x, x), (y, y), (x, y)))
    strengths = []
    for angle in np.arange(DIRECTIONS, dtype=np.float32) * np.float32(2 * np.pi / DIRECTIONS):
        along = ((xx - yy) * np.cos(angle) + 2 * xy * np.sin(angle)).clip(min=0)
        strengths.append(cv2.GaussianBlur(along / (xx + yy + 70**2), (0, 0), 1.2))
    return np.stack(strengths)


def nudge_of(layer: Layer, visible: Flags, scene_depth: Floats, grid: Grid, edges: Floats) -> Nudge:
    """What lays the outline of a part's visible cells on the picture's edges, if it is clearly better so."""
    cells, directions = _outline(layer, visible, scene_depth)
    if len(cells) < 12:
        return STILL
    inner = centres(visible)
    low, size = inner.min(axis=0) + corner_of(layer.box), np.ptp(inner, axis=0) + 1
    inner = inner[some(len(inner), OUTLINE_POINTS // 2)] + corner_of(layer.box)
    reach = min(REACH * grid.side, OWN_REACH * size.max())
    spots = np.ascontiguousarray(np.vstack([cells, inner]).T[:, None], np.float32)
    last = np.array(edges.shape[:0:-1], np.float32)[:, None, None] - 1

    def scores(moves: Floats) -> Floats:
        """Moves [M, 2, 2] say how far the low and the high side go along each axis."""
        stretch = (moves[:, 1] - moves[:, 0]) / size
        scales, shifts = (each.T[..., None].astype(np.float32) for each in (1 + stretch, moves[:, 0] - low * stretch))
        columns, rows = np.minimum(np.maximum(spots * scales + shifts, 0), last).astype(np.int32)  # [M, N] each
        places = rows * edges.shape[2] + columns
        on_edges = edges.take(places[:, : len(cells)] + directions * edges[0].size).mean(axis=1)
        cost = RESTRAINT * np.sqrt((moves**2).mean(axis=1).sum(axis=1)) / reach
        cost += (np.abs(stretch) > MOST_STRETCH).any(axis=1)
        return np.asarray(on_edges + grid.foreground.take(places[:, len(cells) :]).mean(axis=1) / 2 - cost)

    def pairs(radius: float, count: int) -> Floats:
        return np.stack(np.meshgrid(*[np.linspace(-radius, radius, count)] * 2), axis=-1).reshape(-1, 2)

    steps = [pairs(reach, 17)[:, None].repeat(2, axis=1)]
    steps += [pairs(radius, 9)[..., None] * axis for radius in (reach / 2, reach / 6) for axis in np.eye(2)]
    best = np.zeros((2, 2))
    for step in steps:
        best = best + step[scores(best + step).argmax()]
    before, after = scores(np.stack([0 * best, best]))
    stretch = (best[1] - best[0]) / size
    is_better = after - before > LEAST_GAIN + LARGE_GAIN * size.prod() / grid.side**2
    return Nudge(1 + stretch, best[0] - low * stretch) if is_better else STILL


def _outline(layer: Layer, visible: Flags, scene_depth: Floats) -> tuple[Floats, Ints]:
    """Points [N, 2] of the grid, and the direction across the outline at each. What a nearer part draws is left out."""
    chosen = visible & grown(~visible)
    depth = layer.sight.depth[chosen]
    chosen[chosen] = cv2.erode(np.where(visible, np.inf, scene_depth), AROUND)[chosen] > depth - 6 * layer.cell_length(
        depth
    )
    soft = cv2.GaussianBlur(visible.astype(np.float32), (0, 0), 1.0)
    inward = np.column_stack([cv2.Sobel(soft, -1, dx, 1 - dx)[chosen] for dx in (1, 0)])
    angles, kept = np.arctan2(inward[:, 1], inward[:, 0]), some(len(inward), OUTLINE_POINTS)
    cells = centres(chosen) + corner_of(layer.box) - np.column_stack([np.cos(angles), np.sin(angles)]) / 2
    return cells[kept], np.rint(angles[kept] / np.pi * DIRECTIONS).astype(int) % DIRECTIONS
