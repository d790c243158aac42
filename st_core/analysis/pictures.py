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
TINT, HEAT_TINT = 0.5, 0.7
RESIDUALS = {
    "change in the volumes' prices (f)": (40, 110, 255),
    "change in the patches' prices (g)": (230, 130, 0),
    "change in the plan": (20, 160, 70),
    "error in the budgets (marginals)": (220, 40, 60),
}
INK, GRID_LINE = (40, 40, 40), (228, 228, 228)
TILES, TILE = 8, 256


def assignment(plan: Tensor) -> Rgb:
    """plan [N, L] -> [L]: the volume that gets most of each patch, or LEFT_OUT."""
    return plan.argmax(dim=0).masked_fill(plan.sum(dim=0) == 0, LEFT_OUT).byte().cpu().numpy()


def attention_levels(attention: Tensor) -> Rgb:
    """attention [N, L] -> uint8 [N, L]. The root keeps one dominant patch from blacking out the rest."""
    return (255 * (attention / attention.amax(dim=-1, keepdim=True).clamp(min=1e-30)).sqrt()).byte().numpy()


def attention_peaks(attention: Tensor) -> Tensor:
    """attention [N, L] -> [N]: what the brightest level stands for, in even shares of a volume's attention."""
    return attention.amax(dim=-1) * attention.shape[-1]


def heat_colours() -> Rgb:
    """[256, 3]"""
    return np.asarray(
        cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_INFERNO)[0, :, ::-1], np.uint8
    )


def _enlarged(patches: NDArray[np.generic], size: int) -> Rgb:
    side = isqrt(len(patches))
    grid = patches.reshape(side, side, 3).astype(np.uint8)
    return np.asarray(cv2.resize(grid, (size, size), interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)


def attention_picture(attention: Tensor, volume: int, pixels: Tensor | None = None) -> Rgb:
    """Over the picture if there is one, with a scale in its bottom margin."""
    heat = _enlarged(heat_colours()[attention_levels(attention)[volume]], SIZE)
    picture = _over(heat, pixels, HEAT_TINT)
    picture[-24:-2, 40:-40] = 255
    picture[-20:-6, 64:224] = heat_colours()[np.linspace(0, 255, 160).astype(int)]
    write(picture, "0", 48, SIZE - 8)
    write(picture, f"{attention_peaks(attention)[volume]:.1f} times an even share", 232, SIZE - 8)
    return picture


def _over(colours: Rgb, pixels: Tensor | None, tint: float) -> Rgb:
    if pixels is None:
        return colours
    return np.asarray(cv2.addWeighted(colours, tint, faded(pixels, len(colours)), 1 - tint, 0), np.uint8)


def faded(pixels: Tensor, size: int = SIZE) -> Rgb:
    """A picture [H, W, 3] in grey, so that the volumes' colours are the only ones on it."""
    grey = cv2.cvtColor((255 * pixels).byte().cpu().numpy(), cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.merge([cv2.resize(grey, (size, size), interpolation=cv2.INTER_AREA)] * 3), np.uint8)


def assignment_picture(plan: Tensor, pixels: Tensor | None, size: int = SIZE) -> Rgb:
    """Blue for volume A and red for B, over the picture if there is one."""
    return _over(_enlarged(VOLUME_COLOURS[assignment(plan)], size), pixels, TINT)


def progress_picture(plans: Sequence[Tensor], sigmas: Sequence[float], pixels: Tensor | None) -> Rgb:
    """The assignment at up to eight steps, from first to last."""
    tiles = []
    for step in np.unique(np.linspace(0, len(plans) - 1, TILES).round().astype(int)).tolist():
        tile = np.pad(assignment_picture(plans[step], pixels, TILE), ((28, 4), (4, 4), (0, 0)), constant_values=255)
        write(tile, f"step {step}, sigma {sigmas[step]:.2f}", 6, 19)
        tiles.append(tile)
    if len(tiles) <= TILES // 2:
        return np.hstack(tiles)
    tiles += [np.full_like(tiles[0], 255)] * (TILES - len(tiles))
    return np.vstack([np.hstack(tiles[: TILES // 2]), np.hstack(tiles[TILES // 2 :])])


def residuals_picture(residuals: Tensor) -> Rgb:
    """residuals [iterations, 4] on a logarithmic axis."""
    width, height, left, top, right, bottom, decades = 720, 440, 64, 64, 700, 390, 10
    chart = np.full((height, width, 3), 255, np.uint8)
    for decade in range(0, decades + 1, 2):
        y = round(top + (bottom - top) * decade / decades)
        cv2.line(chart, (left, y), (right, y), GRID_LINE)
        write(chart, f"1e-{decade}" if decade else "1", 10, y + 5)
    xs = np.linspace(left, right, len(residuals))
    for index in np.unique(np.linspace(0, len(xs) - 1, 6).round().astype(int)).tolist():
        write(chart, str(index + 1), round(xs[index]) - 8, bottom + 20)
    write(chart, "Sinkhorn iteration. The plan has converged where all four are low.", left + 50, height - 8)
    depths = (-residuals.clamp(min=10.0**-decades).log10()).clamp(min=-0.5).numpy() / decades
    for column, (name, colour) in enumerate(RESIDUALS.items()):
        points = np.stack([xs, top + (bottom - top) * depths[:, column]], axis=1).round().astype(np.int32)
        cv2.polylines(chart, [np.vstack([points[:1], points])], False, colour, 2, cv2.LINE_AA)
        write(chart, name, left + 320 * (column % 2), 20 + 20 * (column // 2), colour)
    return chart


def write(picture: Rgb, text: str, x: int, y: int, colour: tuple[int, int, int] = INK) -> None:
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
