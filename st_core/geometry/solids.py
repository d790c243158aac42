"""Parts as manifold3d solids, for booleans."""

from collections.abc import Sequence
from contextlib import suppress

import manifold3d
import numpy as np
from manifold3d import Manifold

from ..errors import SceneError
from .arrays import Floats, Ints
from .meshes import outward, welded, with_distinct_vertices
from .part import Part
from .shape import Shape
from .transfer import after_cutting


def closed(part: Part) -> Part:
    """Welded and facing outward, for whatever needs an inside."""
    if not part.is_closed:
        part = part.with_shape(welded(part.posed))
    if not part.is_closed:  # solids that touch along an edge are pinched there, which manifold3d undoes
        with suppress(manifold3d.ManifoldError):
            part = traced(part, solid_from(part.posed, np.arange(len(part.faces))))
    if not part.is_closed:
        raise SceneError(f"{part.name!r} is not a closed surface, so it has no inside. Close its holes, or drop it.")
    return outward(part)


def to_solid(part: Part) -> Manifold:
    return solid_from(closed(part).posed)


def solid_from(shape: Shape, face_ids: Ints | None = None) -> Manifold:
    """Built from float32, as files will hold it, so that manifold3d leaves no finer detail than they can.

    With `face_ids`, every face that comes of it names the face that it is a piece of.
    """
    ids = None if face_ids is None else face_ids.astype(np.uint32)
    return Manifold(manifold3d.Mesh(shape.vertices.astype(np.float32), shape.faces.astype(np.uint32), face_id=ids))


def solid_arrays(solid: Manifold) -> tuple[Floats, Ints]:
    return solid_faces(solid)[:2]


def solid_faces(solid: Manifold) -> tuple[Floats, Ints, Ints]:
    """The vertices, the faces and the faces' ids, which are 0 if none were given."""
    mesh = solid.to_mesh()
    return (
        np.array(mesh.vert_properties[:, :3], np.float64),
        np.array(mesh.tri_verts, np.int32),
        np.array(mesh.face_id, int) if len(mesh.face_id) else np.zeros(len(mesh.tri_verts), int),
    )


def traced(part: Part, solid: Manifold) -> Part:
    """The part with the shape of a solid whose faces are all pieces of its own, which they name."""
    vertices, faces, origins = solid_faces(solid)
    shape = after_cutting(part.posed, part.reshaped(vertices, faces).shape, origins)
    return with_distinct_vertices(part.with_shape(shape)) if len(faces) else part.with_shape(shape)


def face_ids(parts: Sequence[Part]) -> list[Ints]:
    """A number for each face of each part, counting on through them all."""
    counts = [len(part.faces) for part in parts]
    return np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])


def union(parts: Sequence[Part]) -> Part:
    """The first part, grown by the others. Every face keeps its looks."""
    parts = [closed(part) for part in parts]
    whole = Part.joined(parts)
    solids = [
        solid_from(part.posed, ids if whole.paint else None) for part, ids in zip(parts, face_ids(parts), strict=True)
    ]
    return traced(whole, Manifold.batch_boolean(solids, manifold3d.OpType.Add))


def absorbed(host: Part, others: Sequence[Part]) -> Part:
    """Their union, in which those without paint take the host's colour."""
    return union([host, *(part.changed(colour=host.colour) for part in others)])
