"""Pictures of the routing (Figures 6, 7 and 9), as uint8 RGB [H, W, 3]."""

from collections.abc import Sequence
from math import isqrt

import cv2
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Rgb = NDArray[np.uint8]

SIZE = 518
VOLUME_COLOURS = np.array([(40, 110, 255), (255, 70, 50), (170, 170, 170)])  # A, B, left out
LEFT_OUT = 2
TINT = 0.5
RESIDUALS = {"f": (40, 110, 255), "g": (255, 150, 0), "plan": (20, 160, 70), "marginals": (220, 40, 60)}
INK, GRID_LINE = (40, 40, 40), (228, 228, 228)
TILES, TILE = 8, 256


def assignment(plan: Tensor) -> Rgb:
    """plan [N, L] -> [L]: the volume that gets most of each patch, or LEFT_OUT."""
    return plan.argmax(dim=0).masked_fill(plan.sum(dim=0) == 0, LEFT_OUT).byte().cpu().numpy()


def attention_levels(attention: Tensor) -> Rgb:
    """attention [N, L] -> uint8 [N, L]. The root keeps one dominant patch from blacking out the rest."""
    return (255 * (attention / attention.amax(dim=-1, keepdim=True).clamp(min=1e-30)).sqrt()).byte().numpy()


def heat_colours() -> Rgb:
    """[256, 3]"""
    return np.asarray(
        cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_INFERNO)[0, :, ::-1], np.uint8
    )


def _enlarged(patches: NDArray[np.generic], size: int) -> Rgb:
    side = isqrt(len(patches))
    grid = patches.reshape(side, side, 3).astype(np.uint8)
    return np.asarray(cv2.resize(grid, (size, size), interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)


def attention_picture(attention: Tensor, volume: int) -> Rgb:
    return _enlarged(heat_colours()[attention_levels(attention)[volume]], SIZE)


def faded(pixels: Tensor, size: int = SIZE) -> Rgb:
    """A picture [H, W, 3] in grey, so that the volumes' colours are the only ones on it."""
    grey = cv2.cvtColor((255 * pixels).byte().cpu().numpy(), cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.merge([cv2.resize(grey, (size, size), interpolation=cv2.INTER_AREA)] * 3), np.uint8)


def assignment_picture(plan: Tensor, pixels: Tensor | None, size: int = SIZE) -> Rgb:
    """Blue for volume A and red for B, over the picture if there is one."""
    colours = _enlarged(VOLUME_COLOURS[assignment(plan)], size)
    if pixels is None:
        return colours
    return np.asarray(cv2.addWeighted(colours, TINT, faded(pixels, size), 1 - TINT, 0), np.uint8)


def progress_picture(plans: Sequence[Tensor], sigmas: Sequence[float], pixels: Tensor | None) -> Rgb:
    """The assignment at up to eight steps, from first to last."""
    tiles = []
    for step in np.unique(np.linspace(0, len(plans) - 1, TILES).round().astype(int)).tolist():
        tile = np.pad(assignment_picture(plans[step], pixels, TILE), ((28, 4), (4, 4), (0, 0)), constant_values=255)
        _write(tile, f"step {step}, sigma {sigmas[step]:.2f}", 6, 19)
        tiles.append(tile)
    if len(tiles) <= TILES // 2:
        return np.hstack(tiles)
    tiles += [np.full_like(tiles[0], 255)] * (TILES - len(tiles))
    return np.vstack([np.hstack(tiles[: TILES // 2]), np.hstack(tiles[TILES // 2 :])])


def residuals_picture(residuals: Tensor) -> Rgb:
    """residuals [iterations, 4] on a logarithmic axis."""
    width, height, left, top, right, bottom, decades = 720, 440, 64, 44, 700, 390, 10
    chart = np.full((height, width, 3), 255, np.uint8)
    for decade in range(0, decades + 1, 2):
        y = round(top + (bottom - top) * decade / decades)
        cv2.line(chart, (left, y), (right, y), GRID_LINE)
        _write(chart, f"1e-{decade}" if decade else "1", 10, y + 5)
    xs = np.linspace(left, right, len(residuals))
    for index in np.unique(np.linspace(0, len(xs) - 1, 6).round().astype(int)).tolist():
        _write(chart, str(index + 1), round(xs[index]) - 8, bottom + 20)
    _write(chart, "Sinkhorn iteration", (left + right) // 2 - 70, height - 8)
    depths = (-residuals.clamp(min=10.0**-decades).log10()).clamp(min=-0.5).numpy() / decades
    for column, (name, colour) in enumerate(RESIDUALS.items()):
        points = np.stack([xs, top + (bottom - top) * depths[:, column]], axis=1).round().astype(np.int32)
        cv2.polylines(chart, [np.vstack([points[:1], points])], False, colour, 2, cv2.LINE_AA)
        _write(chart, f"r {name}", left + 130 * column, 22, colour)
    return chart


def _write(picture: Rgb, text: str, x: int, y: int, colour: tuple[int, int, int] = INK) -> None:
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
