"""Cutting overlaps away, so that each point of the scene belongs to one part."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..scene import Dropped, Scene
from .arrays import Floats, Ints
from .meshes import with_distinct_vertices
from .part import Part
from .shells import label_shells, split_by_label
from .solids import check_unpainted, solid_arrays, to_solid, union

# Two solids that share this much of their union are one object, made twice.
DUPLICATE_IOU = 0.6
# A part with less than this share of itself left lay inside the others.
SWALLOWED = 2e-3
# A cut that removes less than this share of the smaller part is not made.
NEGLIGIBLE = 1e-4


def separate(scene: Scene) -> Scene:
    """Of two parts, one keeps its shape: a painted one, else the ground, else the one with the longer diagonal."""
    ground = scene.ground
    ranked = sorted(scene.parts, key=lambda part: (not part.is_painted, part is not ground, -np.linalg.norm(part.size)))
    ranked, duplicates = _merge_duplicates(ranked)
    cut, swallowed = _cut(ranked)
    by_name = {part.name: part for part in cut}
    _leave_stubs_to_ground(by_name, ground.name, were_cut={part.name for part in set(cut) - set(ranked)})
    parts = (by_name[part.name] for part in scene.parts if part.name in by_name)
    return replace(scene.with_parts(parts, duplicates + swallowed), is_separated=True)


def _shared_extents(boxes: Floats, box: Floats) -> Floats:
    """[P, 3]: the sides of what boxes [P, 2, 3] share with one box; negative where they are apart."""
    return np.minimum(boxes[:, 1], box[1]) - np.maximum(boxes[:, 0], box[0])


def _merge_duplicates(ranked: Sequence[Part]) -> tuple[list[Part], list[Dropped]]:
    """The copy is merged into the original, not discarded, so that the scene's union stays the same."""
    boxes = np.array([part.bounds for part in ranked])
    box_volumes, volumes = (boxes[:, 1] - boxes[:, 0]).prod(axis=1), np.array([part.volume for part in ranked])
    kept, dropped = dict(enumerate(ranked)), []
    for index, part in enumerate(ranked):
        shared = _shared_extents(boxes[:index], boxes[index]).clip(min=0).prod(axis=1)
        alike = (shared > 0.3 * np.maximum(box_volumes[:index], box_volumes[index])) & (
            np.minimum(volumes[:index], part.volume) >= DUPLICATE_IOU * np.maximum(volumes[:index], part.volume)
        )
        for other in (other for other in np.flatnonzero(alike).tolist() if other in kept):
            common = (to_solid(kept[other]) ^ to_solid(part)).volume()
            if common >= DUPLICATE_IOU * (kept[other].volume + part.volume - common):
                kept[other] = union([kept[other], kept.pop(index)])
                dropped.append(Dropped.of(part, f"a duplicate of {kept[other].name}, and merged into it"))
                break
    return list(kept.values()), dropped


def _cut(ranked: Sequence[Part]) -> tuple[list[Part], list[Dropped]]:
    parts, dropped, rests = [], [], _rests(ranked)
    for part in ranked:
        rest, smallest = rests.get(part, (part, part.volume))
        if rest is not part and (not len(rest.faces) or rest.volume < SWALLOWED * part.volume):
            dropped.append(Dropped.of(part, "inside other parts"))
        elif rest is part or part.volume - rest.volume <= NEGLIGIBLE * smallest:
            parts.append(part)
        else:
            check_unpainted(part, "Separating")
            parts.append(with_distinct_vertices(rest))
    return parts, dropped


def _rests(ranked: Sequence[Part]) -> dict[Part, tuple[Part, float]]:
    """For each part whose box touches one that outranks it: what is left of it, and the smallest volume involved.

    A boolean costs as much as both its meshes, so cutting each prop with the ground in turn would be
    quadratic. Parts are put in tiers instead, each one tier after all that outrank and touch it. The
    boxes in a tier lie apart, so the tier is one solid and is cut in one go.
    """
    boxes = np.array([part.bounds for part in ranked])
    boxes += 1e-5 * np.abs(boxes).max() * np.array([[-1], [1]])
    winners = [
        np.flatnonzero((_shared_extents(boxes[:i], box) > 0).all(axis=1)).tolist() for i, box in enumerate(boxes)
    ]
    cutters = {index for own in winners for index in own}
    tier_of: list[int] = []
    tiers = defaultdict(list)
    for index, own in enumerate(winners):
        tier_of.append(1 + max((tier_of[winner] for winner in own), default=-1))
        if own or index in cutters:  # a part that touches nothing need not even be closed
            tiers[tier_of[index]].append(index)

    solids, rests = {tier: to_solid(*(ranked[i] for i in members)) for tier, members in tiers.items()}, {}
    for tier in range(1, len(tiers)):
        solid, members = solids[tier], tiers[tier]
        for earlier in sorted({tier_of[winner] for index in members for winner in winners[index]}):
            solid = solid - solids[earlier]
            solid.num_tri()  # evaluates now; left lazy, manifold3d would first unite all that is subtracted
        for index, piece in zip(members, _split_by_box(*solid_arrays(solid), boxes[members]), strict=True):
            smallest = min(ranked[involved].volume for involved in (index, *winners[index]))
            rests[ranked[index]] = ranked[index].reshaped(*piece), smallest
    return rests


def _leave_stubs_to_ground(parts: dict[str, Part], ground_name: str, were_cut: set[str]) -> None:
    """A prop that went right through a thin ground is cut in two. The piece underneath would anchor it there."""
    ground, stubs = parts.get(ground_name), []
    if ground is None or ground.is_painted:
        return
    for name in sorted(were_cut - {ground_name}):
        part = parts[name]
        if part.bounds[0, 1] < ground.bounds[0, 1]:
            shells = label_shells(part.faces, len(part.vertices))
            is_stub = np.isin(shells, shells[part.vertices[:, 1] < ground.bounds[0, 1]])
            if not is_stub[part.vertices[:, 1].argmax()]:
                rest, stub = split_by_label(part.vertices, part.faces, is_stub.astype(int), 2)
                parts[name] = part.reshaped(*rest)
                stubs.append(part.reshaped(*stub))
    if stubs:
        parts[ground_name] = union([ground, *stubs])


def _split_by_box(vertices: Floats, faces: Ints, boxes: Floats) -> list[tuple[Floats, Ints]]:
    shells = label_shells(faces, len(vertices))
    samples = vertices[np.unique(shells, return_index=True)[1]]
    owners = np.array([_shared_extents(boxes, np.stack([point, point])).min(axis=1).argmax() for point in samples], int)
    return split_by_label(vertices, faces, owners[shells], len(boxes))
