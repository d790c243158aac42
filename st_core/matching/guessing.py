"""Colours for the surface that the picture does not show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ..geometry.arrays import Bytes, Floats
from ..geometry.colours import Colour
from .ownership import Claim, colour_bins, histogram
from .visibility import Grid, Layer, at, centres, corner_of, some

WITNESSES = 384
PALETTE = 6
ALIKE = 36.0  # colours within this distance, in bytes, count as one
# What makes two spots alike, with lengths in the part's size: things are banded by height, and tops differ from sides.
HEIGHT, ACROSS, RADIUS, SLOPE, BEARING = 2.5, 0.5, 0.7, 0.45, 0.1
DOUBT = 20.0
MIRROR_SLACK = 0.02  # of the part's size
TWIN = 0.25  # how far the logarithms of two parts' measures may differ


def commonest(colours: Bytes) -> Floats:
    """[3] for colours [N, 3]. Their mean or median would be a colour that nothing has."""
    bins = colour_bins(colours)
    colour = colours[histogram(bins)[bins].argmax()].astype(float)
    for _ in range(3):
        weights = np.exp(-((colours - colour) ** 2).sum(axis=1) / (2 * ALIKE**2))
        colour = weights @ colours / weights.sum()
    return np.asarray(colour)


@dataclass(frozen=True, eq=False)
class Guess:
    """Seen spots of a part vote on the colour of any other, the more the more alike they lie."""

    main: Floats  # [3]: the part's commonest colour
    centre: Floats  # [3]
    size: float
    traits: Floats  # [N, 7], of the spots
    ballots: Floats  # [N, PALETTE, 4]: each spot's colour and a 1, under the kinds of colour that it is of

    @classmethod
    def flat(cls, colour: Floats) -> "Guess":
        return cls(colour, np.zeros(3), 1.0, np.zeros((0, 7)), np.zeros((0, PALETTE, 4)))

    @classmethod
    def of(cls, claim: Claim, grid: Grid) -> "Guess":
        layer = claim.layer
        guess = cls.flat(commonest(_some_of(grid.colours[claim.box][claim.trusted])))
        points, normals, colours = witnesses(claim, grid)
        if not len(points):
            return guess
        guess = replace(guess, centre=layer.part.bounds.mean(axis=0), size=float(layer.part.size.max()))
        ballots = _kinds(colours, guess.main)[..., None] * np.column_stack([colours, np.ones(len(colours))])[:, None]
        return replace(guess, traits=guess._traits(points, normals), ballots=ballots.astype(np.float32))

    @property
    def colour(self) -> Colour:
        red, green, blue = np.rint(self.main).astype(int).tolist()
        return red, green, blue

    def _traits(self, points: Floats, normals: Floats) -> Floats:
        offsets = (points - self.centre) / self.size
        radii = RADIUS * np.hypot(offsets[:, 0], offsets[:, 2])
        traits = [offsets * (ACROSS, HEIGHT, ACROSS), radii, normals * (BEARING, SLOPE, BEARING)]
        return np.column_stack(traits).astype(np.float32)

    def __call__(self, points: Floats, normals: Floats) -> Floats:
        """sRGB [P, 3] up to 255."""
        if not len(self.traits):
            return np.tile(self.main, (len(points), 1))
        traits = self._traits(points, normals)
        weights = traits @ (-2 * self.traits.T)
        weights += (traits**2).sum(axis=1, keepdims=True) + np.float32(0.06**2)
        weights += (self.traits**2).sum(axis=1)
        weights *= weights
        np.reciprocal(weights, out=weights)
        tallies = (weights @ self.ballots.reshape(len(self.traits), -1)).reshape(len(points), -1, 4)
        # Far from all that was seen, no spot outvotes the rest, and the commonest kind has the benefit of the doubt.
        tallies[:, 0] *= 1 + np.minimum(DOUBT * weights.max(axis=1, keepdims=True) ** -0.5, 3)
        # The leading kind takes nearly all, so that red and white do not make pink.
        lead = (tallies[..., 3] / tallies[..., 3].max(axis=1, keepdims=True)) ** 3
        totals = np.einsum("pk,pkc->pc", lead, tallies)
        return np.asarray(totals[:, :3] / totals[:, 3:])


def _some_of(colours: Bytes) -> Bytes:
    return colours[some(len(colours), 4000)]


def witnesses(claim: Claim, grid: Grid) -> tuple[Floats, Floats, Bytes]:
    """The points, the normals and the colours of some trusted spots: [N, 3] each."""
    layer, cells = claim.layer, centres(claim.visible)
    cells = cells[some(len(cells), 8 * WITNESSES)]
    places = claim.place(cells + corner_of(layer.box))
    kept = np.flatnonzero(at(claim.trusted, places))
    kept = kept[some(len(kept), WITNESSES)]
    (columns, rows), (x, y) = cells[kept].astype(int).T, places[kept].astype(int).T
    points, normals = layer.sight.points(rows, columns), layer.normals[:, layer.sight.face[rows, columns]].T
    normals = np.where(layer.facing(points, normals)[:, None] < 0, -normals, normals)
    return points, normals, grid.colours[claim.box][y, x]


def _kinds(colours: Bytes, main: Floats) -> Floats:
    """[N, PALETTE]: how far each colour is of each kind. Every kind is the commonest of what the earlier ones left."""
    kinds, left = [main], colours
    while len(kinds) < PALETTE and len(left := left[np.linalg.norm(left - kinds[-1], axis=1) > 1.8 * ALIKE]):
        kinds.append(commonest(left))
    return np.eye(PALETTE)[np.linalg.norm(colours[:, None] - np.array(kinds), axis=2).argmin(axis=1)]


def guesses(claims: Sequence[Claim], own: Sequence[Guess | None], grid: Grid) -> list[Guess]:
    """A part that is not seen at all borrows from its seen twin, or takes the colour of the part most like it."""
    lenders = [(claim.layer, guess) for claim, guess in zip(claims, own, strict=True) if guess]
    if not lenders:
        colours = (
            grid.colours[grid.foreground] if grid.foreground.any() else grid.original[grid.original[..., 3] > 0, :3]
        )
        return [Guess.flat(commonest(_some_of(colours)))] * len(claims)
    measures = np.array([_measures(layer) for layer, _ in lenders])
    middles = np.array([layer.part.bounds.mean(axis=0) for layer, _ in lenders])
    extent = max(
        float(np.linalg.norm(np.ptp(middles, axis=0))), *(float(layer.part.size.max()) for layer, _ in lenders)
    )

    def borrowed(layer: Layer) -> Guess:
        unlike, middle = np.abs(measures - _measures(layer)).max(axis=1), layer.part.bounds.mean(axis=0)
        best = int((unlike + np.linalg.norm(middles - middle, axis=1) / extent * TWIN).argmin())
        guess = lenders[best][1]
        return replace(guess, centre=middle) if unlike[best] < TWIN else Guess.flat(guess.main)

    return [guess or borrowed(claim.layer) for claim, guess in zip(claims, own, strict=True)]


def _measures(layer: Layer) -> Floats:
    """Logarithms of lengths that stay the same when a part is turned."""
    spreads = np.linalg.eigvalsh(np.cov(layer.samples.T))
    return np.asarray(np.log(np.append(spreads.clip(min=1e-3 * spreads[-1]), layer.area).clip(min=1e-300)) / 2)


@dataclass(frozen=True, eq=False)
class Mirror:
    """A plane, square to an axis, that a part is symmetric about."""

    signs: Floats  # [3]: -1 along that axis
    centre: Floats  # [3]
    slack: float

    def __call__(self, points: Floats) -> Floats:
        return (points - self.centre) * self.signs + self.centre

    @classmethod
    def of(cls, claim: Claim, grid: Grid) -> "Mirror | None":
        """Left and right, as glTF has them. Front and back, which could repeat a face, only if it lies sideways."""
        layer = claim.layer
        tree, slack = KDTree(layer.samples), MIRROR_SLACK * float(layer.part.size.max())
        normals, spacing = layer.normals[:, layer.sample_faces].T, np.sqrt(layer.area / len(layer.samples))
        for signs in ([-1, 1, 1], [1, 1, -1]):
            mirror = cls(np.array(signs), layer.part.bounds.mean(axis=0), slack)
            images = mirror(layer.samples[::4])
            distances, nearest = tree.query(images)
            off = np.abs(np.einsum("px,px->p", images - layer.samples[nearest], normals[nearest]))
            if ((off < slack) & (distances < slack + 1.5 * spacing)).mean() > 0.8:
                return mirror if mirror._agrees(claim, grid) else None
        return None

    def _agrees(self, claim: Claim, grid: Grid) -> bool:
        """Where both halves are seen, they must look more alike than spots taken by chance."""
        points, _, colours = witnesses(claim, grid)
        cells, is_on = claim.layer.locate(self(points), self.slack)
        places = claim.place(cells)
        both = is_on & at(claim.trusted, places)
        if np.count_nonzero(both) < 20:
            return True
        x, y = places[both].astype(int).T
        here, there = colours[both].astype(float), grid.colours[claim.box][y, x]
        return bool(np.abs(here - there).mean() <= np.abs(here[:, None] - there).mean())
