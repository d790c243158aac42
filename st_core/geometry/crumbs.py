"""The scraps that cutting and decimating leave beside a part."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .arrays import Floats, Ints
from .nearest import Nearest
from .part import Dropped, Part
from .shells import label_shells

# A piece is a crumb if it has less than this share of the largest piece of the solid that it came from.
CRUMB = 0.05
# All crumbs together may take this share of the scene's volume. The smallest go first.
MOST_SWEPT = 0.003


def sweep_crumbs(parts: dict[str, Part], uncut: Mapping[str, Part], share: float = CRUMB) -> list[Dropped]:
    """Removes the crumbs of those `parts` that were cut from `uncut`, and reports them."""
    found, face_shells = [], {}
    for name, whole in uncut.items():
        part = parts[name]
        shells = label_shells(part.faces, len(part.vertices))
        if shells.any():
            face_shells[name] = shells[part.faces[:, 0]]
            volumes = np.abs(np.bincount(face_shells[name], part.posed.face_volumes()))
            crumbs = np.flatnonzero(volumes < share * _largest_siblings(part, shells, volumes, whole))
            found += [(volumes[shell], name, shell) for shell in crumbs.tolist()]
    found.sort()
    allowed = MOST_SWEPT * sum(part.volume for part in parts.values())
    swept = found[: np.searchsorted(np.cumsum([volume for volume, *_ in found]), allowed)]
    dropped = []
    for name, shells in face_shells.items():
        part, own = parts[name], [shell for _, owner, shell in swept if owner == name]
        for shell in own:
            crumb = part.with_shape(part.posed.of_faces(shells == shell))
            dropped.append(replace(Dropped.of(crumb, "a crumb that an edit cut off"), name=None))
        if own:
            parts[name] = part.with_shape(part.posed.of_faces(~np.isin(shells, own)))
    return dropped


def _largest_siblings(part: Part, shells: Ints, volumes: Floats, whole: Part) -> Floats:
    """For each shell, the largest volume of those that were one with it. What always stood apart is no crumb."""
    before, parents = label_shells(whole.faces, len(whole.vertices)), np.zeros(len(volumes), int)
    if before.any():
        samples = part.vertices[np.unique(shells, return_index=True)[1]]
        parents = before[whole.faces[Nearest(whole.posed)(samples)[0], 0]]
    largest = np.zeros(parents.max() + 1)
    np.maximum.at(largest, parents, volumes)
    return largest[parents]
