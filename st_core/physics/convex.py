"""Convex pieces for simulators, which collide with a mesh as its hull."""

from contextlib import suppress
from types import ModuleType

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from ..errors import optional_module
from ..geometry.arrays import Floats
from ..geometry.meshes import outward, welded
from ..geometry.part import Part
from ..geometry.simplification import decimate

# A part is as good as convex if its surface is nowhere deeper inside its hull than this share of its size.
PROP_CONCAVITY = 0.04
# Everything stands on the ground's hull, so less is allowed there.
GROUND_CONCAVITY = 0.008
HULL_FACES = 600
DECOMPOSED_FACES = 4000


def require_coacd() -> ModuleType:
    return optional_module("coacd", "coacd", "Splitting concave parts for MJCF")


def is_convex(part: Part, concavity: float = PROP_CONCAVITY) -> bool:
    """Judged on a sample of the faces, which has to be larger the stricter the limit."""
    count = min(len(part.faces), round(8 / concavity))
    triangles = part.vertices[part.faces[np.random.default_rng(0).choice(len(part.faces), count, replace=False)]]
    if count < 4:
        return True
    centres = triangles.mean(axis=1)
    corners = triangles.reshape(-1, 3) if count == len(part.faces) else np.vstack([triangles[:, 0], _extremes(part)])
    planes = ConvexHull(corners, qhull_options="QJ").equations
    depths = -(centres @ planes[:, :3].T + planes[:, 3]).max(axis=1)
    return bool(depths.max() <= concavity * part.size.max())


def _extremes(part: Part) -> Floats:
    """The outermost vertices along each axis, which a sample is likely to miss."""
    return part.vertices[[*part.vertices.argmin(axis=0), *part.vertices.argmax(axis=0)]]


def convex_pieces(part: Part, concavity: float) -> list[Floats]:
    """Each piece's hull vertices [V, 3]. Slivers, which stop a simulator's load, are left out."""
    part = outward(part.with_shape(welded(part.posed)))
    if is_convex(part, concavity):
        clouds = [decimate(part, HULL_FACES).vertices]
    else:
        coacd = require_coacd()
        coacd.set_log_level("error")
        light = decimate(part, DECOMPOSED_FACES)
        # CoACD measures in a box 2 wide. The mesh is closed, so its remeshing, which thickens, is not needed.
        pieces = coacd.run_coacd(
            coacd.Mesh(light.vertices.copy(), light.faces.copy()),
            threshold=2 * concavity,
            preprocess_mode="off",
            max_convex_hull=64,
            mcts_nodes=10,
            mcts_iterations=30,
            mcts_max_depth=2,
        )
        clouds = [np.asarray(vertices) for vertices, _ in pieces]
    return [hull for cloud in clouds if (hull := _hull_unless_sliver(cloud, part.size.max())) is not None]


def _hull_unless_sliver(points: Floats, size: float) -> Floats | None:
    try:
        hull = ConvexHull(points)
    except QhullError:  # the points are flat
        return None
    return points[hull.vertices] if hull.volume / hull.area > 1e-5 * max(size, 1) else None


def outline_area(spots: Floats) -> float:
    """Of the convex outline around spots [S, 2]."""
    try:
        return float(ConvexHull(spots).volume)
    except QhullError:  # they lie on a line
        return 0.0


def margin_within(spots: Floats, spot: Floats) -> float:
    """How far a spot [2] is inside the convex outline of spots [S, 2]. Negative outside."""
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    directions = np.stack([np.cos(angles), np.sin(angles)])
    with suppress(QhullError):
        outline = ConvexHull(spots)
        spots, directions = spots[outline.vertices], outline.equations[:, :2].T
    return float(((spots - spot) @ directions).max(axis=0).min())
