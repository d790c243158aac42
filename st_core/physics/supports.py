"""What each part rests on."""

import numpy as np

from ..geometry.arrays import face_normals
from ..geometry.raster import cast_rays
from ..scene import Scene

GRID = 512
# As a share of the scene's size. Generated parts rarely touch exactly.
GAP = 0.015
# A face bears weight if its normal is within 60 degrees of up.
LEVEL = 0.5


def find_supports(scene: Scene) -> dict[str, list[str]]:
    """For each part's name, the parts that it stands on or is sunk into. The ground rests on nothing."""
    whole, owners = scene.joined()
    hits = cast_rays(((whole.vertices - scene.bounds[0]) * (GRID / scene.size))[:, [0, 2, 1]], whole.faces, GRID)
    order = np.argsort(hits.pixel * (2.0 * GRID) + hits.depth)
    pixel, face, height = hits.pixel[order], hits.face[order], hits.depth[order]
    normals = face_normals(whole.vertices, whole.faces)
    owner, upwardness = owners[face], (normals[1] / np.linalg.norm(normals, axis=0).clip(min=1e-30))[face]

    # Going up a column: one part's top and soon another's underside, or an underside and then the top that buries it.
    adjacent = (pixel[:-1] == pixel[1:]) & (owner[:-1] != owner[1:])
    standing = adjacent & (upwardness[:-1] > LEVEL) & (upwardness[1:] < 0) & (np.diff(height) < GAP * GRID)
    sunk = adjacent & (upwardness[:-1] < 0) & (upwardness[1:] > LEVEL)
    above = np.concatenate([owner[1:][standing], owner[:-1][sunk]])
    below = np.concatenate([owner[:-1][standing], owner[1:][sunk]])

    ground = scene.ground
    supports: dict[str, list[str]] = {part.name: [] for part in scene.parts}
    for pair in np.unique(above * len(scene.parts) + below).tolist():
        part, support = (scene.parts[index] for index in divmod(pair, len(scene.parts)))
        if part is not ground and (support is ground or support.bounds[0, 1] < part.bounds[0, 1]):
            supports[part.name].append(support.name)
    return supports
