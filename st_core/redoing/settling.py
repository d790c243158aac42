"""Putting new solids into a scene, as the parts that they replace were: placed, simplified, cut and coloured."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..errors import SceneError
from ..formats.latent import Latent
from ..formats.naming import numbered
from ..geometry.crumbs import CRUMB, sweep_crumbs
from ..geometry.part import Dropped, Part
from ..geometry.shells import label_shells
from ..geometry.simplification import simplify
from ..geometry.solids import to_solid, union
from ..image.framing import Picture
from ..matcher import coloured
from ..scene import Scene
from ..settings import Colouring, Simplifying
from ..tidying.pieces import as_pieces
from .successors import clear_of, nothing_for


def settled(
    scene: Scene,
    latent: Latent,
    successors: Mapping[Part, Sequence[Part]],
    picture: Picture | None,
    absent: Sequence[Part],
) -> Scene:
    """`successors` has each old part's new solids. They and `absent` are in the box. No other part is touched."""
    parts = {part.name: part for part in scene.parts}
    taken = set(parts)
    held, origins = [part for part in scene.parts if part not in successors], {name: name for name in parts}
    new: dict[str, Part] = {}
    uncut: dict[str, Part] = {}
    dropped = []
    for old, solids in successors.items():
        if not solids:
            dropped.append(Dropped.of(parts.pop(old.name), "redone as one with another part"))
            continue
        objects = [each.transformed(latent.place(old.name)) for each in _objects(solids, old)]
        pieces: dict[Part, Part] = {}  # each with what it was before any cut
        for each in (_as_light(each, old, objects) if "simplifying" in scene.settings else each for each in objects):
            if rest := clear_of(each, [*held, *new.values(), *pieces], CRUMB):
                pieces[rest] = each
        if not pieces:
            raise nothing_for(old.name)
        ranked = sorted(pieces, key=lambda piece: -piece.volume)
        for piece, named in zip(ranked, _named(old, ranked, taken), strict=True):
            new[named.name], origins[named.name] = named, old.name
            uncut |= {named.name: pieces[piece]} if piece is not pieces[piece] else {}
        taken |= set(new)
    parts |= new  # further pieces go last, so that the other parts keep their indices
    dropped += sweep_crumbs(parts, uncut)
    latent = latent.inherited({name: [old] for name, old in origins.items()})
    seen = {name: share for name, share in scene.seen.items() if name not in new}
    result = replace(scene, latent=latent, seen=seen).with_parts(parts.values(), dropped)
    names = [name for name in new if picture and scene.part(origins[name]).is_painted]
    return _coloured(result, latent, names, picture, absent) if names and picture else result


def _objects(solids: Sequence[Part], old: Part) -> list[Part]:
    """Solids that meet are one object. So are all of them, if the old part was several solids too."""
    objects: list[Part] = []
    is_gathering = label_shells(old.faces, len(old.vertices)).any()
    for solid in sorted(solids, key=lambda solid: -solid.volume):
        met = [each for each in objects if is_gathering or not (to_solid(each) ^ to_solid(solid)).is_empty()]
        objects = [each for each in objects if each not in met] + [union([*met, solid]) if met else solid]
    largest = max(each.volume for each in objects)
    return [each for each in objects if each.volume >= CRUMB * largest]


def _as_light(new: Part, old: Part, siblings: Sequence[Part]) -> Part:
    """Within its share of the old part's faces, unless it needs more to keep its shape."""
    faces = max(Simplifying.min_faces, len(old.faces) * len(new.faces) // sum(len(each.faces) for each in siblings))
    while faces < len(new.faces):
        with suppress(SceneError):
            return simplify([new], Simplifying(faces), None)[0][0]
        faces *= 2
    return new


def _named(old: Part, pieces: Sequence[Part], taken: set[str]) -> list[Part]:
    heirs = [piece.changed(name=old.name, colour=old.colour, labels=old.labels) for piece in pieces]
    return heirs if len(heirs) == 1 else as_pieces(old, heirs, taken, tell_apart=False)


def _coloured(scene: Scene, latent: Latent, names: Sequence[str], picture: Picture, absent: Sequence[Part]) -> Scene:
    """A part that was moved takes its colours from where the picture shows it, and what is `absent` hides it there."""
    at_home = (
        part.transformed(latent.frame @ np.linalg.inv(latent.place(part.name))) if part.name in latent.moves else part
        for part in scene.parts
    )
    spare = (name for name in numbered("absent") if all(name != part.name for part in scene.parts))
    hiding = (part.changed(name=name).transformed(latent.frame) for part, name in zip(absent, spare, strict=False))
    painted = coloured(scene.with_parts([*at_home, *hiding]), picture, Colouring(**scene.settings["colouring"]))
    new = {n: scene.part(n).painted(painted.part(n).paint).changed(colour=painted.part(n).colour) for n in names}
    seen = {**scene.seen, **{name: painted.seen[name] for name in names}}
    return replace(scene, seen=seen).with_parts(new.get(part.name, part) for part in scene.parts)
