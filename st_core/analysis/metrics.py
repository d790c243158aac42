"""The paper's overlap figures and point clouds (section 4.1), and the IoU with a true scene."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from ..errors import SceneError
from ..geometry.arrays import Floats, Ints, face_normals, ragged_range
from ..geometry.meshes import closed
from ..geometry.part import Part
from ..geometry.raster import cast_rays
from ..scene import Scene
from ..settings import Measuring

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
    voxels = [filled_voxels(part) for part in parts]
    sizes = np.array([len(indices) for indices in voxels])
    rows = (np.ones(sizes.sum()), np.concatenate(voxels), np.append(0, sizes.cumsum()))
    occupancy = csr_array(rows, shape=(len(parts), GRID**3))
    shared = (occupancy @ occupancy.T).tocoo()
    first, second, common = (column[shared.row < shared.col] for column in (shared.row, shared.col, shared.data))
    largest = np.sort(common / (sizes[first] + sizes[second] - common))[-TOP_PAIRS:]
    pairs = min(TOP_PAIRS, len(parts) * (len(parts) - 1) // 2)
    return {"iou_max": float(largest.max(initial=0)), "iou_mean": float(largest.sum() / max(pairs, 1))}


def overlap(scene: Scene) -> Mapping[str, float]:
    """The overlap before any separation: as recorded at decoding, or else as the scene stands."""
    if scene.overlap is not None:
        return scene.overlap
    if scene.is_separated:
        raise SceneError("This scene was separated before its overlap was measured. Measure it before Separate Parts.")
    parts = scene.parts if np.abs(scene.bounds).max() <= 1 else _in_unit_box(scene)
    return measure_overlap([closed(part) for part in parts])


def _in_unit_box(scene: Scene) -> list[Part]:
    scale = 2 / scene.size
    return [part.moved(-scale * scene.bounds.mean(axis=0), scale) for part in scene.parts]


def objects_iou(scene: Scene, truth: Scene) -> float:
    """The IoU of everything but the ground, with the truth's ground masked out of both."""

    def objects(of: Scene) -> Ints:
        voxels = [filled_voxels(part) for part in of.parts if part is not of.ground]
        return np.setdiff1d(np.concatenate([np.empty(0, int), *voxels]), filled_voxels(truth.ground))

    made, true = objects(scene), objects(truth)
    return len(np.intersect1d(made, true)) / max(1, len(np.union1d(made, true)))


def surface_points(scene: Scene, count: int, seed: int = 0) -> Floats:
    """[count, 3], evenly over the area."""
    whole, rng = Part.joined(scene.parts), np.random.default_rng(seed)
    areas = np.linalg.norm(face_normals(whole.vertices, whole.faces), axis=0)
    triangles = whole.vertices[whole.faces[rng.choice(len(areas), count, p=areas / areas.sum())]]
    return np.asarray(np.einsum("pc,pcx->px", rng.dirichlet([1, 1, 1], count), triangles))


def white_point_cloud(scene: Scene, points: int = Measuring.points) -> Floats:
    """float32 [points, 6] as ULIP and Uni3D take it: xyz centred in the unit ball, y up, and then white."""
    xyz = surface_points(scene, Measuring(points).points)
    xyz -= xyz.mean(axis=0)
    xyz /= max(np.linalg.norm(xyz, axis=1).max(), 1e-12)
    return np.hstack([xyz, np.ones_like(xyz)]).astype(np.float32)
