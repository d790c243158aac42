"""Taking from each part all those that outrank it.

A boolean costs as much as both its meshes, so cutting each prop with the ground in turn would be quadratic. Parts are
put in tiers instead, each one tier after all that outrank and touch it. The boxes in a tier lie apart, so the tier is
one solid and is cut in one go.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
from manifold3d import Manifold, ManifoldError

from ..threads import each
from .arrays import Flags, Floats, Ints
from .part import Part, face_count
from .proxies import GRIDS, Patch, SeamError, proxies_of, sewn, without_clusters
from .shape import Shape
from .shells import label_shells, split_by_label
from .solids import closed, face_ids, solid_faces, solid_from
from .transfer import after_cutting

FEW_FACES = 20_000  # these are cut sooner than their proxies are made


def shared_extents(boxes: Floats, box: Floats) -> Floats:
    """[P, 3]: the sides of what boxes [P, 2, 3] share with one box; negative where they are apart."""
    return np.minimum(boxes[:, 1], box[1]) - np.maximum(boxes[:, 0], box[0])


def rests_of(ranked: Sequence[Part]) -> dict[Part, tuple[Part, float]]:
    """For each part whose box touches one that outranks it: what is left of it, and the smallest volume involved."""
    boxes = np.array([part.bounds for part in ranked])
    boxes += 1e-5 * np.abs(boxes).max() * np.array([[-1], [1]])
    touching = (np.flatnonzero((shared_extents(boxes[:i], box) > 0).all(axis=1)) for i, box in enumerate(boxes))
    winners = {index: own.tolist() for index, own in enumerate(touching) if len(own)}
    if not winners:
        return {}
    involved = sorted({*winners, *(winner for own in winners.values() for winner in own)})
    solids = each(closed, [ranked[index] for index in involved], face_count)  # the others need not even be closed
    tiers = _Tiers(dict(zip(involved, solids, strict=True)), boxes, winners)
    return {
        ranked[index]: (rest, min(ranked[i].volume for i in (index, *winners[index])))
        for index, rest in tiers.rests().items()
    }


class _Tiers:
    """Parts go by their rank. `winners` has, for each part that is cut, those that cut it."""

    def __init__(self, parts: dict[int, Part], boxes: Floats, winners: dict[int, list[int]]) -> None:
        self.parts, self.boxes, self.winners = parts, boxes, winners
        self.ids = dict(zip(parts, face_ids(list(parts.values())), strict=True))
        self.has_paint = any(part.paint is not None for part in parts.values())
        self.tier_of: dict[int, int] = {}
        self.members = defaultdict(list)
        for index in parts:
            self.tier_of[index] = 1 + max((self.tier_of[winner] for winner in winners.get(index, ())), default=-1)
            self.members[self.tier_of[index]].append(index)

    def rests(self) -> dict[int, Part]:
        if sum(map(face_count, self.parts.values())) > FEW_FACES:
            with suppress(SeamError, ManifoldError):
                return self._rests(GRIDS)
        return self._rests(())

    def _rests(self, grids: Sequence[int]) -> dict[int, Part]:
        shapes = [part.posed for part in self.parts.values()]
        proxies = dict(zip(self.parts, proxies_of(shapes, list(self.ids.values()), grids), strict=True))
        # Faces with no ids are merged where they lie in one plane, which would take vertices out of the seams.
        needs_ids = self.has_paint or any(len(proxy.centres) for proxy in proxies.values())
        solids: dict[int, Manifold] = {}
        near: dict[int, Patch] = {}
        for tier, members in self.members.items():
            lights = [proxies[index].light for index in members]
            ids = np.concatenate([light.ids for light in lights]) if needs_ids else None
            solid = solids[tier] = solid_from(Shape.joined([Shape(*light[:2]) for light in lights]), ids)
            if tier:
                for earlier in sorted({self.tier_of[winner] for index in members for winner in self.winners[index]}):
                    solid = solid - solids[earlier]
                    solid.num_tri()  # evaluates now; left lazy, manifold3d would first unite all that is subtracted
                cut = without_clusters(Patch(*solid_faces(solid)), list(proxies.values()))
                near.update(zip(members, _by_box(cut, self.boxes[members]), strict=True))

        @cache
        def is_inside(index: int, tier: int) -> Flags:
            """For each cluster of a part."""
            centres = proxies[index].centres
            windings = np.array(solids[tier].winding_number(centres.astype(float)) if len(centres) else [], int)
            if ((windings != 0) & (windings != 1)).any():
                raise SeamError
            return np.asarray(windings == 1)

        def shown(index: int, source: int) -> Flags:
            """Which clusters of the part itself, or of one that cuts it, are on what is left of it."""
            centres, (low, high) = proxies[source].centres, self.boxes[index]
            chosen = np.ones(len(centres), bool)
            if source != index:
                chosen = ((centres > low) & (centres < high)).all(axis=1)
                chosen &= chosen.any() and is_inside(source, self.tier_of[index])
            for tier in {self.tier_of[winner] for winner in self.winners[index]} - {self.tier_of[source]}:
                chosen &= chosen.any() and ~is_inside(source, tier)
            return chosen

        far = {index: {source: shown(index, source) for source in (index, *self.winners[index])} for index in near}

        def rest_of(index: int) -> Part:
            patches = [proxies[i].put_back(chosen, i != index) for i, chosen in far[index].items() if chosen.any()]
            return self._repainted(index, *sewn(near[index], patches))

        return dict(zip(near, each(rest_of, near, lambda index: face_count(self.parts[index])), strict=True))

    def _repainted(self, index: int, rest: Shape, ids: Ints) -> Part:
        part = self.parts[index]
        rest = replace(rest, faceted=True) if part.shape.faceted else rest
        if part.paint is not None:
            origins = ids - self.ids[index][0]
            rest = after_cutting(part.posed, rest, np.where((origins >= 0) & (origins < len(part.faces)), origins, -1))
        return part.with_shape(rest)


def _by_box(cut: Patch, boxes: Floats) -> list[Patch]:
    """The shells that lie in each box."""
    if len(boxes) == 1:
        return [cut]
    shells = label_shells(cut.faces, len(cut.vertices))
    samples = cut.vertices[np.unique(shells, return_index=True)[1]]
    nearest = [shared_extents(boxes, np.stack([point, point])).min(axis=1).argmax() for point in samples]
    owners = np.array(nearest, int)[shells]
    face_owners, pieces = owners[cut.faces[:, 0]], split_by_label(cut.vertices, cut.faces, owners, len(boxes))
    return [Patch(*piece, cut.ids[face_owners == place]) for place, piece in enumerate(pieces)]
