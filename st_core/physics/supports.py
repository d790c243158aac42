"""What each part rests on."""

from collections.abc import Sequence

import numpy as np

from ..geometry.arrays import Floats, Ints, face_normals
from ..geometry.part import Part, bare_mesh
from ..geometry.raster import Hits, cast_in_bands

GRID = 512
# As a share of the scene's size. Generated parts rarely touch exactly.
GAP = 0.015
# A face bears weight if its normal is within 60 degrees of up.
LEVEL = 0.5


def find_supports(parts: Sequence[Part], ground: Part) -> dict[str, list[str]]:
    """For each part's name, the parts that it stands on or is sunk into. The ground rests on nothing."""
    whole, owners = bare_mesh(parts)
    on_grid = (whole.vertices - whole.bounds[0]) * (GRID / np.ptp(whole.bounds, axis=0).max())
    normals = face_normals(whole.vertices, whole.faces)
    signs = np.array([-1 if part.shape.volume < 0 and part.is_closed else 1 for part in parts])[owners]
    upwardness = signs * normals[1] / np.linalg.norm(normals, axis=0).clip(min=1e-30)
    bands = cast_in_bands(on_grid[:, [0, 2, 1]], whole.faces, GRID)
    pairs = np.concatenate([_contacts(hits, owners, upwardness, len(parts)) for hits in bands])

    supports: dict[str, list[str]] = {part.name: [] for part in parts}
    for pair in np.unique(pairs).tolist():
        part, support = (parts[index] for index in divmod(pair, len(parts)))
        if part is not ground and (support is ground or support.bounds[0, 1] < part.bounds[0, 1]):
            supports[part.name].append(support.name)
    return supports


def _contacts(hits: Hits, owners: Ints, upwardness: Floats, count: int) -> Ints:
    """Each as the upper part's index times `count`, plus the lower one's."""
    order = np.argsort(hits.pixel * (2.0 * GRID) + hits.depth)
    pixel, face, height = hits.pixel[order], hits.face[order], hits.depth[order]
    owner, upwardness = owners[face], upwardness[face]
    # Going up a column: one part's top and soon another's underside, or an underside and then the top that buries it.
    adjacent = (pixel[:-1] == pixel[1:]) & (owner[:-1] != owner[1:])
    standing = adjacent & (upwardness[:-1] > LEVEL) & (upwardness[1:] < 0) & (np.diff(height) < GAP * GRID)
    sunk = adjacent & (upwardness[:-1] < 0) & (upwardness[1:] > LEVEL)
    above = np.concatenate([owner[1:][standing], owner[:-1][sunk]])
    below = np.concatenate([owner[:-1][standing], owner[1:][sunk]])
    return np.unique(above * count + below)
