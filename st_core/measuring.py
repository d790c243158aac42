"""A whole scene's figures. analysis/metrics.py has the arithmetic."""

from collections.abc import Mapping

import numpy as np

from .analysis.metrics import filled_voxels, measure_overlap, surface_points
from .errors import SceneError
from .geometry.arrays import Floats, Ints
from .geometry.part import Part
from .geometry.solids import closed
from .scene import Scene
from .settings import Measuring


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


def white_point_cloud(scene: Scene, points: int = Measuring.points) -> Floats:
    """float32 [points, 6] as ULIP and Uni3D take it: xyz centred in the unit ball, y up, and then white."""
    xyz = surface_points(scene.parts, Measuring(points).points)
    xyz -= xyz.mean(axis=0)
    xyz /= max(np.linalg.norm(xyz, axis=1).max(), 1e-12)
    return np.hstack([xyz, np.ones_like(xyz)]).astype(np.float32)
