"""What the other parts stand on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.arrays import Floats, Ints, face_normals
from ..geometry.labels import GROUND
from ..geometry.part import Part, bounds_of
from .columns import Grid
from .convex import outline_area

SIDE = 96
# A slab's height, as a share of the root of its area: under the first it is flat, and under the second it is low.
FLAT, LOW = 0.1, 0.35
TALLEST = 2  # with its walls, in the same measure
# A top whose underside is higher than this share of its own height stands on legs.
ON_LEGS = 0.8
# The ground covers at least this share of the scene's outline. What is not low must cover more, and carry more.
LEAST_COVER, TALL_COVER, TALL_LOAD = 0.35, 0.7, 3
# Pieces of one ground are no farther apart in height than this share of the scene's size.
STEP = 0.03


def find_ground(parts: Sequence[Part]) -> Part:
    """The part that keeps its shape in a cut: the one with the most underside in the scene's lower half.

    There always is one, even where `ground_pieces` finds none.
    Boxes would not do: two walls that meet span as much as their floor.
    """
    parts = (
        [part for part in parts if part.labels.kind == GROUND]
        or [part for part in parts if part.labels.kind is None]
        or parts
    )
    middle, best, most = bounds_of(parts)[:, 1].mean(), parts[0], 0.0
    for part in sorted(parts, key=lambda part: -part.size[0] * part.size[2]):
        if part.size[0] * part.size[2] > most and (area := _underside_area(part, middle)) > most:
            best, most = part, area
    return best


def _underside_area(part: Part, below: float) -> float:
    """The area, as seen from beneath, of the faces under that height. An open sheet is its own underside."""
    low = part.faces.compress((part.vertices[:, 1] <= below).take(part.faces[:, 0]), axis=0)
    upward = face_normals(part.vertices, low)[1]
    up, down = float(upward.clip(min=0).sum() / 2), float(-upward.clip(max=0).sum() / 2)
    if not part.is_closed:
        return max(up, down)
    return up if part.posed.volume < 0 else down


@dataclass(frozen=True)
class _Layer:
    """A part's lowest layer, in each column that has one."""

    columns: Ints
    under: Floats
    top: Floats


def _lowest_layers(parts: Sequence[Part], grid: Grid) -> dict[Part, _Layer]:
    """Of the parts that any ray meets."""
    bands = []
    for band in grid.crossings(parts):
        column, height, upwardness, owner = band.only(np.argsort(band.owner, kind="stable"))
        _, first, counts = np.unique(owner * grid.side**2 + column, return_index=True, return_counts=True)
        is_solid = (counts > 1) & (upwardness[first] < 0)
        bands.append((owner[first], column[first], height[first], height[first + is_solid]))
    owner, *values = map(np.concatenate, zip(*bands, strict=True))
    return {parts[index]: _Layer(*(each[owner == index] for each in values)) for index in np.unique(owner).tolist()}


def ground_pieces(parts: Sequence[Part]) -> list[Part]:
    """The slabs at the bottom of the scene, largest first, if together they lie under enough of it."""
    bounds = bounds_of(parts)
    grid, step = Grid.over(bounds, SIDE), STEP * float(np.ptp(bounds, axis=0).max())
    layers = _lowest_layers(parts, grid)
    stated = [part for part in parts if part.labels.kind == GROUND]
    if not layers:
        return stated
    lowest = np.full(SIDE**2, np.inf)
    for layer in layers.values():
        lowest[layer.columns] = np.minimum(lowest[layer.columns], layer.under)
    outline = max(outline_area(grid.centres(np.flatnonzero(lowest < np.inf))) / grid.cell**2, 1)

    def is_slab(part: Part) -> bool:
        layer, width = layers[part], grid.cell * len(layers[part].columns) ** 0.5
        under, top = layer.under.mean() - part.bounds[0, 1], layer.top.mean() - part.bounds[0, 1]
        is_island = len(layer.columns) > TALL_COVER * outline and len(parts) > TALL_LOAD
        is_low = top < FLAT * width or (under < ON_LEGS * top and (top < LOW * width or is_island))
        return bool(is_low and part.size[1] < TALLEST * width)

    def is_at_bottom(part: Part) -> bool:
        return bool(np.mean(layers[part].under <= lowest[layers[part].columns]) > 0.5)

    by_area = sorted(layers, key=lambda part: -len(layers[part].columns))
    slabs = [part for part in by_area if part in stated or (part.labels.kind is None and is_slab(part))]
    main = next((part for part in slabs if part in stated or is_at_bottom(part)), None)
    if main is None:
        return stated
    # Beside the largest piece, or a second copy that lies on it.
    pieces = [
        part
        for part in slabs
        if part in stated
        or (
            part.bounds[0, 1] < np.median(layers[main].top) + step
            and (is_at_bottom(part) or 2 * len(layers[part].columns) > len(layers[main].columns))
        )
    ]
    cover = len(np.unique(np.concatenate([layers[part].columns for part in pieces]))) / outline
    return list(dict.fromkeys(pieces + stated)) if cover > LEAST_COVER else stated
