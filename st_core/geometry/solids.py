"""Parts as manifold3d solids, for booleans."""

from collections.abc import Sequence

import manifold3d
import numpy as np
from manifold3d import Manifold

from ..errors import SceneError
from .arrays import Floats, Ints
from .meshes import closed, with_distinct_vertices
from .part import Part


def to_solid(*parts: Part) -> Manifold:
    """One solid from parts that do not overlap."""
    return solid_from(Part.joined([closed(part) for part in parts]))


def solid_from(part: Part) -> Manifold:
    """Built from float32, as files will hold it, so that manifold3d leaves no finer detail than they can."""
    return Manifold(manifold3d.Mesh(part.vertices.astype(np.float32), part.faces.astype(np.uint32)))


def solid_arrays(solid: Manifold) -> tuple[Floats, Ints]:
    mesh = solid.to_mesh()
    return np.array(mesh.vert_properties[:, :3], np.float64), np.array(mesh.tri_verts, np.int32)


def check_unpainted(part: Part, edit: str) -> None:
    if part.is_painted:
        raise SceneError(
            f"{edit} would cost {part.name!r} its texture or colours. Do that first, and paint afterwards."
        )


def union(parts: Sequence[Part]) -> Part:
    """The first part, grown by the others."""
    for part in parts:
        check_unpainted(part, "Merging")
    solid = Manifold.batch_boolean([to_solid(part) for part in parts], manifold3d.OpType.Add)
    return with_distinct_vertices(parts[0].reshaped(*solid_arrays(solid)))
