"""A part as convex pieces, since simulators collide with a mesh as its hull.

A piece is convex enough if no chord between two of its points passes through air. If some do, it is cut by the plane
that parts the most of those chords and the fewest of the others. That is the underside of a table's top, the inner
face of a wall, or a bowl's axis. Pieces that are convex together are then joined again.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, pairwise, product

import numpy as np

from ..geometry.arrays import Flags, Floats, box_of, unit
from ..geometry.meshes import outward, welded
from ..geometry.part import Part
from .air import Air, Samples, Triangles
from .convex import CUBE, MOST_VERTICES, UP, Hull, Plane, boxes_meet, principal_axes

CHORDS, STOPS = 512, 3  # tried in each piece, and the points tried on each
SAMPLES = 256
PLANE_PLACES = 16
# A flat face has this many samples, this much area in square tolerances, and at most this depth in tolerances.
FACE_SAMPLES, SMALLEST_FACE, FACE_DEPTH = 8, 100, 1.5
# A cut along a face leaves no stubs, which would each take more cuts. So its gains count more, and its losses too.
FACE_GAIN, FACE_LOSS = 3, 1.5
# As shares of the tolerance: how far beside a face a cut passes, the bumps that it shaves, and what corners may lose.
CLEAR, SKIN, BEVEL = 0.1, 0.6, 0.2
FLAT_DIRECTIONS = 5
STAR = unit(np.array([each for each in product((-1.0, 0.0, 1.0), repeat=3) if any(each)]))


@dataclass(frozen=True)
class Limits:
    """In metres, but for the count."""

    tolerance: float
    most_hulls: int
    thinnest: float
    depth: float  # the least under a level face


@dataclass(frozen=True, eq=False)
class _Piece:
    points: Floats  # [P, 3], which span it
    samples: Samples


@dataclass(frozen=True, eq=False)
class _Cell:
    """What is left of the part between some cuts."""

    triangles: Triangles
    space: Hull | None
    corners: Floats  # [C, 3]: where cuts meet inside the solid, which no triangle reaches
    samples: Samples
    ends: tuple[Samples, Samples]  # of its chords
    through_air: Flags  # [CHORDS]


def convex_pieces(part: Part, limits: Limits, is_ground: bool, tick: Callable[[], None]) -> tuple[list[Hull], bool]:
    """The hulls, and whether they keep the tolerance. `tick` is called often, and may raise to cancel."""
    if not part.is_closed and len((sound := welded(part.posed)).faces):
        part = part.with_shape(sound)
    cutter = _Cutter(outward(part.with_shape(part.posed)), limits.tolerance, is_ground)
    pieces, is_fine = cutter.pieces(limits.most_hulls, tick)
    return [_finished(piece, limits) for piece in cutter.rejoined(pieces, tick)], is_fine


class _Cutter:
    def __init__(self, part: Part, tolerance: float, is_ground: bool) -> None:
        self.tolerance, self.rng = tolerance, np.random.default_rng(0)
        self.whole = Triangles.of(part, tolerance)
        self.air = Air(part, self.whole, tolerance, is_ground, self.rng)
        self.box = Hull(part.bounds.mean(axis=0) + CUBE * (part.size / 2 + 2 * tolerance))
        self.directions = _flat_directions(self.air.samples.drawn(6000, self.rng).normals)

    def pieces(self, most: int, tick: Callable[[], None]) -> tuple[list[_Piece], bool]:
        """The worst is cut first, so that running out of pieces does the least harm."""
        serial = count()
        waiting: list[tuple[float, int, _Cell]] = []
        done: list[_Cell] = []

        def add(triangles: Triangles, space: Hull | None) -> None:
            cell = self._cell(triangles, space)
            if harm := cell.through_air.mean() * np.linalg.norm(np.ptp(cell.samples.points, axis=0)):
                heapq.heappush(waiting, (-float(harm), next(serial), cell))
            else:
                done.append(cell)

        add(self.whole, self.box)
        for _ in range(2 * most):  # a cut may take off nothing but a corner or a skin
            if not waiting or len(waiting) + len(done) >= most:
                break
            tick()
            cell = heapq.heappop(waiting)[2]
            plane, skin = self._best_plane(cell)
            sides = [(cell.triangles.beyond(side, own), side) for side, own in ((plane.flipped(), 0), (plane, skin))]
            sides = [(half, side) for half, side in sides if len(half.corners)]
            for half, side in sides:
                add(half, cell.space and cell.space.beyond(side))
            if not sides:
                add(cell.triangles, None)
        cells = done + [cell for *_, cell in waiting]
        spans = (np.vstack([cell.triangles.points, cell.corners]) for cell in cells)
        pieces = [_Piece(_outermost(span), cell.samples) for span, cell in zip(spans, cells, strict=True)]
        return pieces, not waiting

    def _cell(self, triangles: Triangles, space: Hull | None) -> _Cell:
        corners = self.air.buried(space.vertices) if space else np.empty((0, 3))
        samples = triangles.sampled(SAMPLES, self.rng)
        # Chance seldom hits a knob or a foot, so a third of the ends are outermost points.
        stride = 1 + len(triangles.corners) // 3000
        points = triangles.corners[::stride].reshape(-1, 3)
        tips = (STAR @ points.T).argmax(axis=1)
        outermost = Samples(points[tips], triangles.normals[::stride][tips // 3])
        outermost = Samples.joined(outermost, Samples(corners, 0 * corners))
        pool = Samples.joined(samples, outermost.drawn(SAMPLES // 2, self.rng))
        ends = pool.drawn(CHORDS, self.rng), pool.drawn(CHORDS, self.rng)
        return _Cell(triangles, space, corners, samples, ends, self._through_air(ends[0].points, ends[1].points))

    def _through_air(self, starts: Floats, ends: Floats) -> Flags:
        shares = (np.arange(STOPS)[:, None] + 0.5 + self.rng.random((STOPS, len(starts)))) / (STOPS + 1)
        stops = starts + shares[..., None] * (ends - starts)
        return np.asarray(self.air.holds(stops.reshape(-1, 3)).reshape(STOPS, -1).any(axis=0))

    def _best_plane(self, cell: _Cell) -> tuple[Plane, float]:
        """Also the skin that the cut takes off."""
        (first, second), bad = cell.ends, cell.through_air
        chosen = self.rng.choice(np.flatnonzero(bad), PLANE_PLACES)
        chords = unit((first.points - second.points)[chosen[:3]])
        others = np.vstack([principal_axes(cell.samples.points).T, first.normals[chosen[:2]], chords])
        is_new = others.any(axis=1) & (np.abs(others @ self.directions.T).max(axis=1) < 0.95)
        normals = np.vstack([self.directions, others[is_new]])
        through = normals @ (first.points + second.points)[chosen].T / 2  # [N, P]
        middles = np.column_stack([normals.repeat(PLANE_PLACES, axis=0), through.ravel()])
        faces = self._faces(cell.triangles, normals)
        planes = np.vstack([faces, middles]).astype(np.float32)  # [C, 4]
        skins = np.where(np.arange(len(planes)) < len(faces), SKIN * self.tolerance, 0).astype(np.float32)
        one, other = (
            planes[:, :3] @ end.points.T.astype(np.float32) > planes[:, 3:] + skins[:, None] for end in cell.ends
        )
        is_parted = (one != other).astype(np.float32)  # [C, CHORDS]
        gains = is_parted @ bad.astype(np.float32) / bad.sum()
        losses = is_parted @ (~bad).astype(np.float32) / max((~bad).sum(), CHORDS / 16)
        gains[: len(faces)] *= FACE_GAIN
        losses[: len(faces)] *= FACE_LOSS
        best = np.where(gains > 0, gains - losses, -np.inf).argmax()
        return Plane(planes[best, :3].astype(float), float(planes[best, 3])), float(skins[best])

    def _faces(self, triangles: Triangles, normals: Floats) -> Floats:
        """[C, 4]: normals and offsets of the planes that just clear a flat face, which looks along one of `normals`."""
        # The side of a window is a small share of its wall.
        wanted = FACE_SAMPLES * triangles.weights.sum() / (SMALLEST_FACE * self.tolerance**2)
        samples, planes = triangles.sampled(int(np.clip(wanted, SAMPLES, 32 * SAMPLES)), self.rng), []
        for normal in np.vstack([normals, -normals]):
            levels = np.sort(samples.points[samples.normals @ normal > 0.9] @ normal)
            starts = np.flatnonzero(np.diff(levels, prepend=-np.inf) > self.tolerance / 2).tolist()
            for start, end in pairwise([*starts, len(levels)]):
                if end - start >= FACE_SAMPLES and levels[end - 1] - levels[start] < FACE_DEPTH * self.tolerance:
                    planes.append([*normal, levels[(start + 3 * end) // 4] + CLEAR * self.tolerance])
        return np.reshape(planes, (-1, 4))

    def rejoined(self, pieces: list[_Piece], tick: Callable[[], None]) -> list[_Piece]:
        """Each piece in turn, from the largest, takes in the neighbours with which it is still convex."""
        waiting, joined = sorted(pieces, key=lambda piece: np.linalg.norm(np.ptp(piece.points, axis=0))), []
        while waiting:
            tick()
            piece, refused = waiting.pop(), set[_Piece]()
            while others := [other for other in waiting if other not in refused]:
                boxes = np.array([box_of(other.points) for other in others])
                near = [others[index] for index in boxes_meet(boxes, box_of(piece.points), self.tolerance)]
                before = piece
                for other in reversed(near):
                    if self._are_convex(piece, other):
                        waiting.remove(other)
                        points = _outermost(np.vstack([piece.points, other.points]))
                        piece = _Piece(points, Samples.joined(piece.samples, other.samples))
                    else:
                        refused.add(other)
                if piece is before:
                    break
            joined.append(piece)
        return joined

    def _are_convex(self, one: _Piece, other: _Piece) -> bool:
        def ends(piece: _Piece, number: int) -> Floats:
            tips = piece.points[self.rng.integers(len(piece.points), size=number // 2)]
            return self.rng.permutation(np.vstack([tips, piece.samples.drawn(number // 2, self.rng).points]))

        # Most pairs fail on a few chords.
        return not any(self._through_air(ends(one, number), ends(other, number)).any() for number in (32, CHORDS))


def _outermost(points: Floats) -> Floats:
    hull = Hull.unless_flat(points)
    return hull.vertices if hull else np.unique(points, axis=0)


def _flat_directions(normals: Floats) -> Floats:
    """Where much of the surface faces, one way or the other. Averaging takes the roughness out."""
    found: list[Floats] = []
    least = len(normals) / 25
    for _ in range(FLAT_DIRECTIONS):
        if len(normals) < least:
            break
        direction = normals[(np.abs(normals[:48] @ normals.T) > 0.97).sum(axis=1).argmax()]
        for _ in range(4):
            agreement = normals @ direction
            direction = unit((np.sign(agreement) * (np.abs(agreement) > 0.93)) @ normals)
        if (np.abs(normals @ direction) > 0.97).sum() > least:
            found.append(direction)
        normals = normals[np.abs(normals @ direction) < 0.85]
    return np.array(found if any(abs(each[1]) > 0.99 for each in found) else [UP, *found])


def _finished(piece: _Piece, limits: Limits) -> Hull:
    points = _with_flat_top(piece, limits.tolerance)
    for axis in principal_axes(points).T:
        is_level = abs(axis[1]) > 0.5
        if (lack := (limits.depth if is_level else limits.thinnest) - np.ptp(points @ axis)) > 0:
            # A sheet grows downwards or backwards, so that the side that things meet stays where it is.
            outwards = axis[1] if is_level else piece.samples.normals.sum(axis=0) @ axis
            points = np.vstack([points, points - np.copysign(lack, outwards) * axis])
    hull = Hull(points)
    return hull.lightened(MOST_VERTICES, min(BEVEL * limits.tolerance, 0.3 * hull.volume / hull.area))


def _with_flat_top(piece: _Piece, tolerance: float) -> Floats:
    """The hull of a rough table top is a low dome with facets, on which things rock. One plane takes its place."""
    top = piece.samples.points[piece.samples.normals[:, 1] > 0.9]
    if len(top) < 12:
        return piece.points
    normal, _, along = principal_axes(top).T
    normal, centre = np.copysign(1, normal[1]) * normal, top.mean(axis=0)
    roughness = float(np.std(top @ normal))
    heights = (piece.points - centre) @ normal - roughness
    is_flat = roughness < min(tolerance / 3, 0.07 * np.std(top @ along))
    if normal[1] < 0.9 or not is_flat or heights.max() > 1.5 * tolerance:
        return piece.points
    lowered = piece.points - np.outer(np.where(heights > -2 * roughness, heights, 0), normal)
    return np.vstack([lowered, top - np.outer((top - centre) @ normal - roughness, normal)])
