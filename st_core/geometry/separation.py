"""Cutting overlaps away, so that each point of the scene belongs to one part."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from .arrays import Floats, Ints
from .crumbs import sweep_crumbs
from .meshes import outward, with_distinct_vertices
from .part import Dropped, Part, bare_mesh
from .shape import Shape
from .shells import label_shells, split_by_label
from .solids import absorbed, closed, face_ids, solid_faces, solid_from, to_solid
from .transfer import after_cutting

# Two solids that share this much of their union are one object, made twice.
DUPLICATE_IOU = 0.6
# A part with less than this share of itself left lay inside the others.
SWALLOWED = 2e-3
# A cut that removes less than this share of the smaller part is not made.
NEGLIGIBLE = 1e-4


def separate(parts: Sequence[Part], ground: str) -> tuple[list[Part], list[Dropped]]:
    """Of two parts, one keeps its shape: the one named `ground`, or else the one with the longer diagonal."""
    ranked = sorted(map(outward, parts), key=lambda part: (part.name != ground, -np.linalg.norm(part.size)))
    ranked, duplicates = _merge_duplicates(ranked)
    whole = {part.name: part for part in ranked}
    cut, swallowed = _cut(ranked)
    by_name = {part.name: part for part in cut}
    were_cut = [part.name for part in cut if part is not whole[part.name]]
    _leave_stubs_to_ground(by_name, ground, were_cut)
    crumbs = sweep_crumbs(by_name, {name: whole[name] for name in were_cut})
    return [by_name[part.name] for part in parts if part.name in by_name], duplicates + swallowed + crumbs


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
                kept[other] = absorbed(kept[other], [kept.pop(index)])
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

    involved = {index: closed(ranked[index]) for members in tiers.values() for index in members}
    ids = dict(zip(involved, face_ids(list(involved.values())), strict=True)) if involved else {}
    has_paint = any(part.paint is not None for part in involved.values())
    solids, rests = {}, {}
    for tier, members in tiers.items():
        own_ids = np.concatenate([ids[index] for index in members]) if has_paint else None
        solids[tier] = solid_from(bare_mesh([involved[index] for index in members])[0], own_ids)
    for tier in range(1, len(tiers)):
        solid, members = solids[tier], tiers[tier]
        for earlier in sorted({tier_of[winner] for index in members for winner in winners[index]}):
            solid = solid - solids[earlier]
            solid.num_tri()  # evaluates now; left lazy, manifold3d would first unite all that is subtracted
        vertices, faces, sources = solid_faces(solid)
        owners = _box_owners(vertices, faces, boxes[members])
        face_owners, pieces = owners[faces[:, 0]], split_by_label(vertices, faces, owners, len(members))
        for place, (index, piece) in enumerate(zip(members, pieces, strict=True)):
            part = involved[index]
            rest = Shape(*piece, faceted=part.shape.faceted)
            if part.paint is not None:
                origins = sources[face_owners == place] - ids[index][0]
                rest = after_cutting(
                    part.posed, rest, np.where((origins >= 0) & (origins < len(part.faces)), origins, -1)
                )
            rests[ranked[index]] = part.with_shape(rest), min(ranked[i].volume for i in (index, *winners[index]))
    return rests


def _leave_stubs_to_ground(parts: dict[str, Part], ground_name: str, were_cut: Sequence[str]) -> None:
    """A prop that went right through a thin ground is cut in two. The piece underneath would anchor it there."""
    ground, stubs = parts.get(ground_name), []
    if ground is None:
        return
    for name in were_cut:
        part = parts[name]
        if part.bounds[0, 1] < ground.bounds[0, 1]:
            shells = label_shells(part.faces, len(part.vertices))
            is_stub = np.isin(shells, shells[part.vertices[:, 1] < ground.bounds[0, 1]])
            if not is_stub[part.vertices[:, 1].argmax()]:
                in_stub = is_stub[part.faces[:, 0]]
                parts[name] = part.with_shape(part.posed.of_faces(~in_stub))
                stubs.append(part.with_shape(part.posed.of_faces(in_stub)))
    if stubs:
        parts[ground_name] = absorbed(ground, stubs)


def _box_owners(vertices: Floats, faces: Ints, boxes: Floats) -> Ints:
    """[V]: the box that each vertex's shell lies in."""
    if len(boxes) == 1:
        return np.zeros(len(vertices), int)
    shells = label_shells(faces, len(vertices))
    samples = vertices[np.unique(shells, return_index=True)[1]]
    owners = np.array([_shared_extents(boxes, np.stack([point, point])).min(axis=1).argmax() for point in samples], int)
    return owners[shells]
