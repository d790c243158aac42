"""The surface that things stand on: its height, and whether it is the whole scene that is tilted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.arrays import Floats, Ints, face_normals, unit
from ..geometry.part import Part, bounds_of
from ..geometry.raster import cast_rays
from .samples import Samples, longest_side

GRID = 128
WALKABLE = 0.8  # the least upward share of a normal: a slope of 37 degrees
# As shares of the scene's footprint: a whole floor, and a piece of a torn one.
COVER, PIECE = 0.5, 0.1
# As shares of the scene's size: how far a thing that stands may hover and sink, and how tall it is at least.
HOVER, SUNK, TALL = 0.02, 0.1, 0.02
BENEATH = 0.03  # and how far anything may reach below the floor's underside
SLAB = 0.1  # a surface this low, as a share of its width, is a floor even if all else hovers
FLAT = 0.01  # of the scene's size: how far a piece of a torn floor may lie off the plane of the largest
# Faces this near to upright or to level, as a sine, tell which way is up.
ALIGNED = 0.3
# As shares of the floor's tilt: how far things may miss it and still lean with it, or lean and still be upright.
MISS, UPRIGHT = 0.25, 0.4


@dataclass(frozen=True, eq=False)
class Floor:
    parts: tuple[Part, ...]
    centre: Floats  # [3], on the surface
    normal: Floats  # [3], of the plane that fits most of it

    @property
    def tilt(self) -> float:
        """In degrees."""
        return float(np.degrees(np.arctan2(np.hypot(*self.normal[::2]), self.normal[1])))


def find_floor(parts: Sequence[Part]) -> Floor | None:
    """A wide, low surface that another part stands on. A lone object has none, however flat its top is."""
    bounds = bounds_of(parts)
    size, cell = longest_side(parts), float(np.ptp(bounds, axis=0)[::2].max()) / GRID
    if len(parts) < 2 or not cell:
        return None
    footprint, tops = np.zeros(GRID * GRID, bool), {}
    for part in parts:
        covered, heights = _from_above(part, bounds[0], cell)
        footprint[covered] = True
        if np.isfinite(heights).sum() >= max(3, PIECE * footprint.sum()):
            tops[part] = heights
    covers = {part: np.isfinite(heights).sum() / footprint.sum() for part, heights in tops.items()}
    wide = [part for part, cover in covers.items() if cover >= max(PIECE, 0.6 * max(covers.values()))]
    if not wide:
        return None
    # A roof or a ceiling is as wide as the floor under it.
    main = min(wide, key=lambda part: np.nanmedian(tops[part]))
    centre, normal = _plane(_points(tops[main], bounds[0], cell))
    pieces = [
        part
        for part, heights in tops.items()
        if part is main
        or (
            covers[part] >= PIECE
            and np.median(np.abs((_points(heights, bounds[0], cell) - centre) @ normal)) < FLAT * size
            and np.isnan(tops[main][np.isfinite(heights)]).mean() > 0.5  # beside it, not a rug on it
        )
    ]
    heights = np.fmax.reduce([tops[part] for part in pieces])
    floor = Floor(tuple(pieces), *_plane(_points(heights, bounds[0], cell)))
    is_wide = np.isfinite(heights).sum() >= COVER * footprint.sum()
    height = (floor.centre[1] - bounds[0, 1]) / np.ptp(bounds_of(pieces), axis=0)[::2].max()
    hover = size if height < SLAB else HOVER * size

    def stands(part: Part) -> bool:
        foot = part.vertices[part.vertices[:, 1].argmin()]
        column, row = ((foot - bounds[0])[::2] / cell).astype(int).clip(0, GRID - 1)
        under = heights[row * GRID + column]
        return bool(-SUNK * size < foot[1] - under < hover and part.bounds[1, 1] - under > TALL * size)

    def lowest(of: Sequence[Part]) -> float:
        return min(float((part.vertices @ floor.normal).min()) for part in of)

    is_carried = lowest(parts) < lowest(pieces) - BENEATH * size  # as a car's floor is by its wheels
    is_used = any(stands(part) for part in parts if part not in pieces)
    return floor if is_wide and height < 1 and is_used and not is_carried else None


def _from_above(part: Part, origin: Floats, cell: float) -> tuple[Ints, Floats]:
    """The cells that the part covers; and [GRID * GRID], its highest walkable surface in each, or NaN."""
    on_grid = np.column_stack([(part.vertices - origin)[:, ::2] / cell, part.vertices[:, 1]])
    hits = cast_rays(on_grid, part.faces, GRID)
    # Either way up, since a lone quad may be wound either way. The highest face of a solid looks up.
    walkable = hits.only(np.abs(unit(face_normals(part.vertices, part.faces[hits.face]).T)[:, 1]) > WALKABLE)
    heights = np.full(GRID * GRID, np.nan)
    np.fmax.at(heights, walkable.pixel, walkable.depth)
    return hits.pixel, heights


def _points(heights: Floats, origin: Floats, cell: float) -> Floats:
    known = np.flatnonzero(np.isfinite(heights))
    rows, columns = np.divmod(known, GRID)
    return np.column_stack([origin[0] + (columns + 0.5) * cell, heights[known], origin[2] + (rows + 0.5) * cell])


def _plane(points: Floats) -> tuple[Floats, Floats]:
    """A point and the normal. The best of many trial planes is refined, so steps and fused furniture do not count."""
    rng, middle = np.random.default_rng(0), points.mean(axis=0)
    terms, heights = np.column_stack([(points - middle)[:, ::2], np.ones(len(points))]), points[:, 1]
    trios, some = rng.integers(len(points), size=(200, 3)), rng.integers(len(points), size=1000)
    trials = (np.linalg.pinv(terms[trios]) @ heights[trios, None])[..., 0]
    plane = trials[np.quantile(np.abs(trials @ terms[some].T - heights[some]), 0.4, axis=1).argmin()]
    for _ in range(8):
        misses = np.abs(terms @ plane - heights)
        fits = misses <= 6 * np.quantile(misses, 0.4)  # three deviations, if it is all noise
        plane = np.linalg.lstsq(terms[fits], heights[fits], rcond=None)[0]
    centre = points[fits].mean(axis=0)
    return centre, unit(np.array([-plane[0], 1, -plane[1]]))


def leans_with(floor: Floor, parts: Sequence[Part]) -> bool:
    """Whether the scene is tilted as a whole. On a slope, trees and houses stand upright all the same."""
    spacing, tilt = longest_side(parts) / 200, floor.normal[::2] / floor.normal[1]
    things = np.concatenate([Samples.of(part, spacing).normals for part in parts if part not in floor.parts])
    lean = _lean(things, tilt / 2)
    if min(np.linalg.norm(lean - tilt) / MISS, np.linalg.norm(lean) / UPRIGHT) > np.linalg.norm(tilt):
        # Rocks and plants are square to neither, so the floor's own sides and underside decide.
        own = np.concatenate([Samples.of(part, spacing).normals for part in floor.parts])
        lean = _lean(own[own[:, 1] < ALIGNED], tilt / 2)
    return bool(np.linalg.norm(lean - tilt) < MISS * np.linalg.norm(tilt))


def _lean(normals: Floats, lean: Floats) -> Floats:
    """From a first guess, the x and z of the direction (x, 1, z) that these faces [N, 3] are most nearly square to."""
    for _ in range(5):
        up = unit(np.array([lean[0], 1, lean[1]]))
        cosines = normals @ up
        upright = (1 - (cosines / ALIGNED) ** 2).clip(min=0) ** 2
        level = (1 - (1 - cosines**2) / ALIGNED**2).clip(min=0) ** 2
        # A level face pulls `up` towards its normal, and an upright one pushes it away.
        pull = (level * np.sign(cosines) - upright * cosines) @ (normals - cosines[:, None] * up)[:, ::2]
        lean = lean + pull / max(level.sum() + upright.sum() / 2, 1)
    return lean
