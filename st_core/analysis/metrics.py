"""The paper's overlap figures and point clouds (section 4.1)."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ..geometry.area import points_on
from ..geometry.arrays import Floats, Ints, face_normals, ragged_range
from ..geometry.part import Part, bare_mesh, face_count
from ..geometry.raster import cast_rays
from ..threads import each

GRID = 64
TOP_PAIRS = 20


def filled_voxels(part: Part) -> Ints:
    """Flat indices of the voxels, of 64^3 over [-1, 1]^3, whose centres lie in the part."""
    hits = cast_rays((part.vertices + 1) * (GRID / 2), part.faces, GRID)
    order = np.lexsort((hits.depth, hits.pixel))
    # Along each ray, hits alternate between entering and leaving.
    enter, leave = np.ceil(hits.depth[order] - 0.5).clip(0, GRID).astype(int).reshape(-1, 2).T
    run, nth = ragged_range(leave - enter)
    return (hits.pixel[order][::2] * GRID + enter)[run] + nth


def measure_overlap(parts: Sequence[Part]) -> dict[str, float]:
    """The largest IoU of any two parts, and the mean of the 20 largest (of all pairs, if there are fewer)."""
    voxels = each(filled_voxels, parts, face_count)
    sizes = np.array([len(indices) for indices in voxels])
    rows = (np.ones(sizes.sum()), np.concatenate(voxels), np.append(0, sizes.cumsum()))
    occupancy = csr_array(rows, shape=(len(parts), GRID**3))
    shared = (occupancy @ occupancy.T).tocoo()
    first, second, common = (column[shared.row < shared.col] for column in (shared.row, shared.col, shared.data))
    largest = np.sort(common / (sizes[first] + sizes[second] - common))[-TOP_PAIRS:]
    pairs = min(TOP_PAIRS, len(parts) * (len(parts) - 1) // 2)
    return {"iou_max": float(largest.max(initial=0)), "iou_mean": float(largest.sum() / max(pairs, 1))}


def surface_points(parts: Sequence[Part], count: int, seed: int = 0) -> Floats:
    """[count, 3], evenly over the area."""
    whole = bare_mesh(parts)[0]
    areas = np.linalg.norm(face_normals(whole.vertices, whole.faces), axis=0)
    return points_on(whole.vertices, whole.faces, areas, count, shuffled=True, seed=seed)[0]
