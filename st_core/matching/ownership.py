"""Which of the picture's pixels are whose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from ..geometry.arrays import Bytes, Flags, Floats, Ints
from ..geometry.camera import Camera
from ..geometry.part import Part, face_count
from ..threads import each, together
from .nudging import Nudge, edge_strengths, nudge_of
from .visibility import Box, Grid, Layer, at, corner_of, front_most, grown, nearest_of

LEVELS = 16  # of each channel, in a histogram of colours
# As shares of the foreground's side: how far a neighbour's colours may stray, and how far they usually do.
STRAY, USUAL_STRAY = 0.04, 0.008
# A colour is the neighbour's if it is this many times commoner there.
ODDS = 5.0
# A patch of it goes on up to this far, and past other neighbours, while the odds are this high.
FAR_STRAY, FAR_ODDS = 0.06, 10.0
MOST_FOREIGN = 0.7
FEWEST_CELLS = 4
# How many cells deep a cut-out may keep a fringe of its backdrop, and by how many bytes that differs from the inside.
HALO_CELLS, HALO_CONTRAST = 3, 24


@dataclass(frozen=True, eq=False)
class Claim:
    """A part's share of the picture."""

    layer: Layer
    visible: Flags  # over the layer's box: where no other part is in front
    nudge: Nudge
    box: Box  # where it lies in the picture; the two maps below cover this box
    region: Flags  # the foreground that it covers
    trusted: Flags  # the cells of that region that surely show nothing else

    @property
    def has_colours(self) -> bool:
        return int(np.count_nonzero(self.trusted)) >= FEWEST_CELLS

    def place(self, cells: Floats) -> Floats:
        """Where the camera puts a point in the grid -> where the picture shows it in `box`."""
        return self.nudge(cells) - corner_of(self.box)

    @property
    def seen(self) -> float:
        """The share of the part's surface that the picture shows."""
        layer = self.layer
        cells, is_on = layer.locate(layer.samples)
        if not layer.is_two_sided:
            is_on &= layer.facing(layer.samples, layer.normals[:, layer.sample_faces].T) > 0
        return float((is_on & at(grown(self.region), self.place(cells))).mean())


def claims_on(parts: Sequence[Part], camera: Camera, original: Bytes) -> tuple[Grid, list[Claim]]:
    """`original` is RGBA [H, W, 4]. It may be the camera's picture at another size."""
    camera, grid = replace(camera, width=original.shape[1], height=original.shape[0]), Grid.of(original)
    layers, edges, clear = together(
        lambda: each(lambda part: Layer.of(part, camera, grid), parts, face_count),
        lambda: edge_strengths(grid),
        lambda: ~grown(~grid.foreground) & ~_halo(grid),
    )
    owners, depth = front_most(grid, [layer.box for layer in layers], [layer.sight.depth for layer in layers])
    visible, places = [owners[layer.box] == index for index, layer in enumerate(layers)], range(len(parts))

    def nudged(index: int) -> tuple[Nudge, Box, Floats]:
        layer, own = layers[index], visible[index]
        nudge = nudge_of(layer, own, depth[layer.box], grid, edges)
        return nudge, *nudge.moved(np.where(own, layer.sight.depth, np.inf), layer.box, grid, np.inf, 2)

    nudges, boxes, depths = zip(*each(nudged, places), strict=True)
    judge = _Judge(grid, np.where(grid.foreground, front_most(grid, boxes, depths)[0], -1), len(parts), clear)
    maps = each(lambda index: judge.maps(index, boxes[index]), places, lambda index: depths[index].size)
    return grid, list(map(Claim, layers, visible, nudges, boxes, *zip(*maps, strict=True)))


def colour_bins(colours: Bytes) -> Ints:
    red, green, blue = np.moveaxis(colours // (256 // LEVELS), -1, 0).astype(np.int32)
    return np.asarray((red * LEVELS + green) * LEVELS + blue)


def histogram(bins: Ints) -> Floats:
    """[LEVELS^3]: each colour's share, spread a little to the colours next to it."""
    counts = np.bincount(bins, minlength=LEVELS**3).reshape((LEVELS,) * 3).astype(np.float32)
    return np.asarray(gaussian_filter(counts, 0.7, truncate=3).ravel() / max(len(bins), 1))


def _halo(grid: Grid) -> Flags:
    """Cells along the cut that are unlike the foreground just inside them."""
    inside, halo = ~grown(~grid.foreground, HALO_CELLS), np.zeros_like(grid.foreground)
    if inside.any():
        distances, nearest = nearest_of(inside)
        rim = grid.foreground & ~inside & (distances < 2 * HALO_CELLS)
        deeper = grid.colours.reshape(-1, 3)[nearest[rim]].astype(int)
        halo[rim] = np.abs(grid.colours[rim] - deeper).max(axis=1) > HALO_CONTRAST
    return halo


class _Judge:
    """Near an outline, tells by its colour whether a cell shows the part that covers it, or the neighbour."""

    def __init__(self, grid: Grid, owners: Ints, count: int, clear_of_backdrop: Flags) -> None:
        self.grid, self.owners, self.bins = grid, owners, colour_bins(grid.colours)
        order = np.argsort(owners, axis=None, kind="stable")
        ends = np.searchsorted(owners.ravel()[order], np.arange(count + 1))
        self.shares = np.stack([histogram(own) for own in np.split(self.bins.ravel()[order], ends)[1:-1]])
        self.clear_of_backdrop = clear_of_backdrop

    def maps(self, index: int, box: Box) -> tuple[Flags, Flags]:
        """The part's region, and what is trusted of it."""
        owners = self.owners[box]
        region, others = owners == index, (owners != index) & (owners >= 0)
        own = region & ~self._foreign(index, box, region, others) if region.any() and others.any() else region
        # A cell on an outline mixes both sides. A part too thin to have any others makes do with them.
        inner = own & self.clear_of_backdrop[box]
        choices = inner & ~grown(~own), inner, own
        enough = max(FEWEST_CELLS, int(np.count_nonzero(own)) // 10)
        return region, next((cells for cells in choices if np.count_nonzero(cells) >= enough), region)

    def _foreign(self, index: int, box: Box, region: Flags, others: Flags) -> Flags:
        distances, nearest = nearest_of(self.grid.foreground[box] & ~region)[0], nearest_of(others)[1]
        neighbours, bins = self.owners[box].ravel()[nearest[region]], self.bins[box][region]
        distances = distances[region] / self.grid.side
        # A thin part's own histogram is largely its neighbours', which is taken out first.
        exposed = np.bincount(neighbours[distances < USUAL_STRAY], minlength=len(self.shares)) / len(bins)
        clean = self.shares[index] - MOST_FOREIGN * (exposed @ self.shares)
        mine = clean[bins].clip(min=0.05 * self.shares[index, bins])
        of_nearest, of_any = np.zeros((2, *region.shape), bool)
        of_nearest[region] = self.shares[neighbours, bins] * (1 - distances / STRAY).clip(min=0) > ODDS * mine
        anyones = self.shares[np.unique(neighbours)].max(axis=0)[bins]
        of_any[region] = (anyones > FAR_ODDS * mine) & (distances < FAR_STRAY)
        # What strays from a neighbour hangs together with it; a patch further in is the part's own pattern.
        pieces = np.asarray(cv2.connectedComponents((of_nearest | of_any).view(np.uint8))[1], np.int32)
        touching = np.zeros(pieces.max() + 1, bool)
        touching[pieces[of_nearest & grown(~region, 2)]] = True
        return np.asarray(touching[pieces])
