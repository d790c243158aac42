"""Cutting overlaps away, so that each point of the scene belongs to one part."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from ..threads import each
from .crumbs import sweep_crumbs
from .cutting import rests_of, shared_extents
from .meshes import outward, with_distinct_vertices
from .part import Dropped, Part, face_count
from .shells import label_shells
from .solids import absorbed, to_solid

# Two solids that share this much of their union are one object, made twice.
DUPLICATE_IOU = 0.6
# A part with less than this share of itself left lay inside the others.
SWALLOWED = 2e-3
# A cut that removes less than this share of the smaller part is not made.
NEGLIGIBLE = 1e-4


def separate(parts: Sequence[Part], ground: str) -> tuple[list[Part], list[Dropped]]:
    """Of two parts, one keeps its shape: the one named `ground`, or else the one with the longer diagonal."""
    ranked = each(outward, parts, face_count)
    ranked.sort(key=lambda part: (part.name != ground, -np.linalg.norm(part.size)))
    ranked, duplicates = _merge_duplicates(ranked)
    whole = {part.name: part for part in ranked}
    cut, swallowed = _cut(ranked)
    by_name = {part.name: part for part in cut}
    were_cut = [part for part in cut if part is not whole[part.name]]
    in_pieces = [part.name for part in compress(were_cut, each(_is_in_pieces, were_cut, face_count))]
    _leave_stubs_to_ground(by_name, ground, in_pieces)
    crumbs = sweep_crumbs(by_name, {name: whole[name] for name in in_pieces})
    return [by_name[part.name] for part in parts if part.name in by_name], duplicates + swallowed + crumbs


def _is_in_pieces(part: Part) -> bool:
    return bool(label_shells(part.faces, len(part.vertices)).any())


def _merge_duplicates(ranked: Sequence[Part]) -> tuple[list[Part], list[Dropped]]:
    """The copy is merged into the original, not discarded, so that the scene's union stays the same."""
    boxes = np.array([part.bounds for part in ranked])
    box_volumes, volumes = (boxes[:, 1] - boxes[:, 0]).prod(axis=1), np.array([part.volume for part in ranked])
    kept, dropped = dict(enumerate(ranked)), []
    for index, part in enumerate(ranked):
        shared = shared_extents(boxes[:index], boxes[index]).clip(min=0).prod(axis=1)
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


def after_cut(part: Part, rest: Part, smallest: float) -> Part:
    """The part itself, if the cut took next to nothing of the smallest volume involved."""
    return part if part.volume - rest.volume <= NEGLIGIBLE * smallest else with_distinct_vertices(rest)


def _cut(ranked: Sequence[Part]) -> tuple[list[Part], list[Dropped]]:
    rests = rests_of(ranked)

    def left_of(part: Part) -> Part | Dropped:
        if part not in rests:
            return part
        rest, smallest = rests[part]
        if not len(rest.faces) or rest.volume < SWALLOWED * part.volume:
            return Dropped.of(part, "inside other parts")
        return after_cut(part, rest, smallest)

    left = each(left_of, ranked, face_count)
    return [part for part in left if isinstance(part, Part)], [gone for gone in left if isinstance(gone, Dropped)]


def _leave_stubs_to_ground(parts: dict[str, Part], ground_name: str, in_pieces: Sequence[str]) -> None:
    """A prop that went right through a thin ground is cut in two. The piece underneath would anchor it there."""
    ground, stubs = parts.get(ground_name), []
    if ground is None:
        return
    for name in in_pieces:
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
