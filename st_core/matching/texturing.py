"""One part's texture: the picture where it shows the part, then its mirror image, then a guess."""

import math

import cv2
import numpy as np

from ..geometry.arrays import Bytes, Floats
from ..geometry.flattening import shelved
from ..threads import cached, each
from .charts import FINE, Chart, Layout
from .guessing import Guess, Mirror
from .ownership import Claim
from .visibility import Grid, at, cut_out, nearest_of

FADE = 0.015  # of the foreground's side: how far colours run on from trusted cells before the guess takes over
GRAZING = 0.03, 0.15  # cosines between which the picture, ever less stretched, fades in
COARSE_ZOOM = 2


class Texturing:
    """`detail` is how many texels a side of one of the grid's cells gets."""

    def __init__(self, claim: Claim, grid: Grid, guess: Guess, detail: float) -> None:
        self.claim, self.layer, self.grid, self.guess, self.detail = claim, claim.layer, grid, guess, detail
        self.mirror = Mirror.of(claim, grid) if claim.has_colours else None
        self.layout = Layout(claim)

    def baked(self, longest_side: int) -> tuple[Bytes, Floats]:
        """The texture [H, W, 3], and the UVs [F, 3, 2]."""
        part = self.layer.part
        charts = self.layout.charts((lambda *spots: self._mirrored(*spots)[1]) if self.mirror else None)
        cells = np.array([chart.face.shape[::-1] for chart in charts])
        zooms, shrink = np.array([[FINE * self.detail if chart.is_sharp else COARSE_ZOOM] for chart in charts]), 1.0
        while True:
            sizes = np.ceil(cells * zooms * shrink).astype(int)
            corners, (width, height) = shelved(sizes)
            if max(width, height) <= longest_side:
                break
            shrink *= min(0.97, math.sqrt(longest_side / max(width, height)))
        self.detail *= shrink
        atlas, uv = np.empty((height, width, 3), np.uint8), np.empty((len(part.faces), 3), np.complex64)
        atlas[:] = np.tile(np.array(self.guess.colour, np.uint8), (width, 1))
        swatch = self._swatch() if self.claim.has_colours else None

        def fill(index: int) -> None:
            chart, (x, y), size = charts[index], corners[index].tolist(), sizes[index].tolist()
            atlas[y : y + size[1], x : x + size[0]] = self._drawn(chart, size, swatch)
            places, (across, down) = chart.spots.copy(), (size / cells[index]).tolist()
            places.real, places.imag = (places.real * across + x) / width, (places.imag * down + y) / height
            uv.view("V24")[chart.faces, 0] = places.view("V24")[
                :, 0
            ]  # whole faces, which is quicker than their corners

        each(fill, range(len(charts)), lambda index: max(len(charts[index].faces), charts[index].face.size))
        return atlas, uv.view(np.float32).reshape(-1, 3, 2)

    def _normals(self, chart: Chart, cells: np.ndarray) -> Floats:
        normals = np.moveaxis(self.layer.normals.take(chart.face.take(chart.nearest[1].take(cells)), axis=1), 0, -1)
        if self.layer.is_two_sided:
            return normals * np.where(normals @ chart.axes[2] > 0, -1, 1)[..., None]
        return normals

    def _drawn(self, chart: Chart, size: list[int], swatch: tuple[Bytes, Floats] | None) -> Bytes:
        texels = cv2.resize(self._guessed(chart), size, interpolation=cv2.INTER_LINEAR)
        if swatch is None:
            return np.asarray(texels, np.uint8)
        cells = np.arange(chart.face.size).reshape(chart.face.shape)
        spots, (distance, nearest) = (chart.points(cells), self._normals(chart, cells)), chart.nearest
        direct = self._pictured(*spots)
        for places, weights in [self._mirrored(*spots), direct] if self.mirror and chart.is_sharp else [direct]:
            weights = weights.take(nearest) * (4 - distance).clip(0, 1)
            if weights.any():
                pixels, zoom = swatch
                sources = cv2.resize((places * zoom - 0.5).astype(np.float32), size)
                share = cv2.resize(cv2.blur(weights.astype(np.float32), (3, 3)).clip(0, 1), size)
                shown = cv2.remap(pixels, sources, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
                texels = cv2.blendLinear(shown, texels, share, 1 - share)
        return np.asarray(texels, np.uint8)

    def _guessed(self, chart: Chart) -> Bytes:
        stride = max(1.0, self.layout.coarse / chart.cell)
        counts = np.ceil(np.array(chart.face.shape) / stride).astype(int)
        rows, columns = (
            ((np.arange(n) + 0.5) * side / n).astype(int) for n, side in zip(counts, chart.face.shape, strict=True)
        )
        cells, (distance, nearest) = rows[:, None] * chart.face.shape[1] + columns, chart.nearest
        needed = distance.take(cells) < 2.5 * stride
        cells, colours = nearest.take(cells[needed]), np.tile(self.guess.main, (*counts, 1))
        if len(cells):
            colours[needed] = self.guess(chart.points(cells), self._normals(chart, cells))
        return np.rint(cv2.GaussianBlur(colours, (3, 3), 0.7)).astype(np.uint8)

    def _pictured(self, points: Floats, normals: Floats, slack: float = 0.0) -> tuple[Floats, Floats]:
        """Where in the claim's box the picture shows points [..., 3], and how far it is to be believed."""
        cells, is_on = self.layer.locate(points, slack)
        places, facing = self.claim.place(cells), self.layer.facing(points, normals)
        facing = np.abs(facing) if self.layer.is_two_sided else facing
        return places, is_on * at(self._belief, places) * ((facing - GRAZING[0]) / np.ptp(GRAZING)).clip(0, 1)

    def _mirrored(self, points: Floats, normals: Floats) -> tuple[Floats, Floats]:
        assert self.mirror
        return self._pictured(self.mirror(points), normals * self.mirror.signs, self.mirror.slack)

    @cached
    def _nearest_trusted(self) -> tuple[Floats, np.ndarray]:
        return nearest_of(self.claim.trusted)

    @cached
    def _belief(self) -> Floats:
        return (1.3 - self._nearest_trusted[0] / max(FADE * self.grid.side, 2)).clip(0, 1)

    def _swatch(self) -> tuple[Bytes, Floats]:
        """The claim's box of the picture with nothing in it but trusted pixels and their spread; its pixels a cell."""
        trusted, window = self.claim.trusted, self.grid.window_of(self.claim.box)
        step, cells = int(window.step), np.array([window.columns, window.rows])
        pixels = cut_out(self.grid.original, int(window.left), int(window.top), *(cells * step).tolist())
        # Whole pixels a cell, so that no pixel is part trusted.
        zoom = min(step, math.ceil(self.detail))
        size = (cells * zoom).tolist()
        rgb = cv2.cvtColor(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGBA2RGB)
        weights = trusted.astype(np.float32)
        near = cv2.blur(self.grid.colours[self.claim.box] * weights[..., None], (3, 3))
        near = (near / cv2.blur(weights, (3, 3)).clip(min=1e-3)[..., None]).round().astype(np.uint8)
        spread = cv2.resize(cv2.blur(near.reshape(-1, 3).take(self._nearest_trusted[1], axis=0), (3, 3)), size)
        own = cv2.resize(trusted.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        return np.asarray(cv2.copyTo(rgb, own, spread), np.uint8), np.full(2, float(zoom))
