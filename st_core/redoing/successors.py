"""Which solids of a latent that was partly sampled again take the old parts' places. All of this is in the box."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from manifold3d import Manifold, OpType

from ..errors import SceneError
from ..geometry.area import area_of
from ..geometry.arrays import Flags, Floats, blend
from ..geometry.cutting import rests_of, shared_extents
from ..geometry.meshes import with_distinct_vertices
from ..geometry.nearest import Nearest
from ..geometry.part import Part, bare_mesh, bounds_of
from ..geometry.separation import after_cut
from ..geometry.solids import closed, solid_arrays, to_solid
from ..tidying.samples import Samples, boxes_near
from .volumes import Volume, solids_where

POINTS = 300  # on as much surface as an old part has
REACH = 0.5  # of an old part's size: how far beyond it a new object is looked at
# A solid is new if the first share of its surface is. It may hold a new object if the second share of an old one's is.
MOSTLY_FRESH, SOME_FRESH = 0.6, 0.2
SMALLEST = 1 / 3  # of the old part's size
DRIFT = 1.5  # in units of the slack: how far a held surface may move when other tokens change


def touching(part: Part, others: Sequence[Part]) -> Iterator[Part]:
    """Those whose boxes meet its own, as closed surfaces. An open one has no inside to keep out of."""
    for other in others:
        if boxes_near(other.bounds[None], part.bounds, 0)[0]:
            with suppress(SceneError):
                yield closed(other)


def without(part: Part, other: Part) -> Part:
    """It may have no faces left. Both are closed."""
    rest, smallest = rests_of([other, part]).get(part, (part, 0))
    if not len(rest.faces):
        return rest
    return after_cut(part, rest, smallest)


def is_left(rest: Part, whole: Part, share: float) -> bool:
    return len(rest.faces) > 0 and rest.volume >= share * whole.volume


def clear_of(part: Part, others: Sequence[Part], share: float) -> Part | None:
    """It gives way to all. None if less than that share of it is left."""
    rest = part
    for other in touching(part, others):
        if not is_left(rest := without(rest, other), part, share):
            return None
    return rest


def _holds_centre(box: Floats, of: Floats, slack: float) -> bool:
    return bool(boxes_near(box[None], of.mean(axis=0)[None].repeat(2, axis=0), slack)[0])


def _box_iou(a: Floats, b: Floats) -> float:
    shared = shared_extents(a[None], b).clip(min=0).prod()
    return float(shared / max(np.ptp(a, axis=0).prod() + np.ptp(b, axis=0).prod() - shared, 1e-30))


class Succession:
    """`before` is the old latent, which also holds what has since been dropped or replaced."""

    def __init__(self, olds: Sequence[Part], others: Sequence[Part], before: Sequence[Volume], slack: float) -> None:
        self.olds, self.others, self.before, self.slack = olds, others, before, slack
        self._nearest = Nearest(bare_mesh(olds)[0])
        areas = [area_of(old) for old in olds]
        self._area, self._spacing = min(areas), (sum(areas) / len(olds) / POINTS) ** 0.5
        self._reach = bounds_of(olds) + REACH * max(old.size.max() for old in olds) * np.array([[-1], [1]])

    def successors(self, solids: Sequence[Part]) -> list[list[Part]]:
        """For each old part, its new solids. A solid that stands for several goes to the one that it is most like."""
        pieces = [piece for solid in solids for piece in self._new_in(solid)]
        found: list[list[Part]] = [[] for _ in self.olds]
        answered = set()
        for piece in pieces:
            places = [index for index, old in enumerate(self.olds) if self._is_in_place(piece, old)]
            if places:
                found[max(places, key=lambda index: _box_iou(piece.bounds, self.olds[index].bounds))].append(piece)
                answered |= set(places)
        for index, (old, own) in enumerate(zip(self.olds, found, strict=True)):
            is_scrap = own and np.ptp(bounds_of(own), axis=0).max() < SMALLEST * old.size.max()
            if is_scrap or index not in answered:
                raise nothing_for(old.name)
        return found

    def _is_in_place(self, piece: Part, old: Part) -> bool:
        return _holds_centre(old.bounds, piece.bounds, self.slack) or _holds_centre(piece.bounds, old.bounds, 0)

    def _new_in(self, solid: Part) -> list[Part]:
        """The solid, or what is left of it without the held parts that it has grown together with."""
        if not boxes_near(np.array([old.bounds for old in self.olds]), solid.bounds, self.slack).any():
            return []
        fresh = self._fresh(solid)
        if not fresh.any() or (
            fresh.mean() < MOSTLY_FRESH and fresh.sum() * self._spacing**2 < SOME_FRESH * self._area
        ):
            return []
        small = [other for other in self.others if other.volume < 2 * solid.volume]
        engulfed = [each for each in touching(solid, small) if not is_left(without(each, solid), each, 0.5)]
        if not engulfed:
            return [solid] if fresh.mean() >= MOSTLY_FRESH else []
        rest = to_solid(solid)
        for claimed in (*map(to_solid, engulfed), *self._margins(engulfed)):
            rest -= claimed
        whole = (piece for piece in rest.decompose() if piece.volume() > 0)
        pieces = (with_distinct_vertices(solid.reshaped(*solid_arrays(piece))) for piece in whole)
        return [piece for piece in pieces if self._fresh(piece).mean() >= MOSTLY_FRESH]

    def _margins(self, held: Sequence[Part]) -> list[Manifold]:
        """The space around held parts in which they may have drifted. It narrows to nothing at the old parts."""
        width = DRIFT * self.slack
        theirs, own = (Samples.of(Part.joined(parts), self.slack / 4) for parts in (held, self.olds))

        def field(points: Floats) -> Floats:
            excess = np.minimum(2 * own.distances(points, width), width) - theirs.distances(points, 2 * width)
            return np.maximum(excess / width, -1)

        olds = Manifold.batch_boolean([to_solid(old) for old in self.olds], OpType.Add)
        return [to_solid(margin) - olds for margin in solids_where(field, self.slack)]

    def _fresh(self, solid: Part) -> Flags:
        """For points on it near the old parts: whether the old latent had nothing there but, at most, those parts."""
        samples = Samples.of(solid, min(self._spacing, (area_of(solid) / 30) ** 0.5))
        samples = samples.only(((samples.points > self._reach[0]) & (samples.points < self._reach[1])).all(axis=1))
        if not len(samples):
            return np.zeros(1, bool)
        faces, weights = self._nearest(samples.points, samples.normals)
        distances = np.linalg.norm(blend(self._nearest.triangles[faces], weights) - samples.points, axis=1)
        was_there = np.isfinite([volume.misfits(samples, self.slack) for volume in self.before]).any(axis=0)
        return np.asarray(~was_there | (distances < self.slack))


def nothing_for(name: str) -> SceneError:
    return SceneError(
        f"This try made nothing in the place of {name!r}, so the scene stays as it was. Try another seed or a lower "
        "denoise. If the picture shows nothing there, drop the part."
    )
