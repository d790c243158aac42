"""A painted mesh in coordinates of its own, which any number of parts may share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..threads import cached, in_blocks
from .arrays import (
    Flags,
    Floats,
    Ints,
    are_paired,
    at_corners,
    box_of,
    by_corner,
    compacted,
    face_normals,
    frozen,
    split_at_seams,
    unit,
)
from .colours import Colour
from .materials import Material
from .paint import Paint
from .shading import Shading, creased


@dataclass(frozen=True, eq=False)
class Shape:
    """The arrays are read-only, and never the caller's."""

    vertices: Floats  # [V, 3]
    faces: Ints  # [F, 3], anticlockwise from outside
    paint: Paint | None = None
    faceted: bool = False  # shaded face by face, as a glTF mesh without normals is

    def __post_init__(self) -> None:
        vars(self).update(vertices=frozen(self.vertices, np.float64), faces=frozen(self.faces, np.int32))

    @classmethod
    def closed(cls, vertices: Floats, faces: Ints) -> "Shape":
        """One that is closed by its construction, and so is spared the check."""
        shape = cls(vertices, faces)
        vars(shape)["is_closed"] = bool(len(faces))
        return shape

    @classmethod
    def joined(cls, shapes: Sequence["Shape"]) -> "Shape":
        """Side by side. If any has paint, all must have materials."""
        if len(shapes) == 1:
            return shapes[0]
        offsets = np.cumsum([0, *(len(shape.vertices) for shape in shapes[:-1])]).tolist()
        faces = np.concatenate([shape.faces + offset for shape, offset in zip(shapes, offsets, strict=True)])
        paints = [shape.paint for shape in shapes if shape.paint is not None]
        if any(paint.normals is not None for paint in paints):
            paints = [replace(p, normals=shape.corner_normals) for p, shape in zip(paints, shapes, strict=True)]
        vertices = np.concatenate([shape.vertices for shape in shapes])
        return cls(vertices, faces, Paint.joined(paints) if paints else None, all(shape.faceted for shape in shapes))

    @cached
    def bounds(self) -> Floats:
        return box_of(self.vertices)

    @cached
    def volume(self) -> float:
        """Negative if it is inside out."""
        return float(self.face_volumes().sum())

    def face_volumes(self) -> Floats:
        """[F]: the signed volume under each face."""
        x, y, z = np.ascontiguousarray(self.vertices.T)
        heights = y - self.bounds[0, 1]

        def under(block: slice) -> Floats:
            corners = by_corner(self.faces[block])
            (xa, xb, xc), (ha, hb, hc), (za, zb, zc) = x.take(corners), heights.take(corners), z.take(corners)
            return np.asarray(((zb - za) * (xc - xa) - (xb - xa) * (zc - za)) * (ha + hb + hc) / 6)

        return np.concatenate(in_blocks(under, len(self.faces)))

    @cached
    def is_closed(self) -> bool:
        """Whether every edge is used exactly once in each direction."""
        return len(self.faces) > 0 and are_paired(self.faces, np.roll(self.faces, -1, axis=1))

    @cached
    def shading(self) -> Shading:
        """The normals that it has unless they are authored, or it is faceted."""
        if self._likeness is None:
            return creased(self.vertices, self.faces)
        original, turn = self._likeness
        if np.array_equal(turn, np.eye(3)):
            return original.shading
        return original.shading._replace(normals=frozen(original.shading.normals @ turn.T, np.float32))

    @cached
    def _likeness(self) -> "tuple[Shape, Floats] | None":
        """The shape that it is only a moved, turned and evenly scaled copy of, and the turn [3, 3]."""
        return None

    @property
    def has_authored_normals(self) -> bool:
        return self.paint is not None and self.paint.normals is not None

    def split_normals(self) -> Shading:
        """For formats that store normals by vertex: the authored ones, or else its own."""
        if self.paint is None or self.paint.normals is None:
            return self.shading
        corners, faces = split_at_seams(self.faces, self.paint.normals)
        return Shading(at_corners(self.paint.normals, corners), self.faces.ravel().take(corners), faces)

    @property
    def corner_normals(self) -> Floats:
        """[F, 3, 3], as it is shaded."""
        if self.paint is not None and self.paint.normals is not None:
            return self.paint.normals
        if self.faceted:
            return unit(face_normals(self.vertices, self.faces).T)[:, None].repeat(3, axis=1)
        return self.shading.normals.take(self.shading.faces, axis=0)

    def paint_or(self, colour: Colour) -> Paint:
        """Its paint, with a plain material in that colour if it has none."""
        if self.paint is None:
            return Paint.of(Material.plain(colour), len(self.faces))
        return self.paint if self.paint.materials else replace(self.paint, materials=(Material.plain(colour),))

    def transformed(self, matrix: Floats) -> "Shape":
        """By an affine map [4, 4]. A mirror image still faces outward."""
        linear = matrix[:3, :3]
        keeps_directions = linear[0, 0] > 0 and np.array_equal(linear, linear[0, 0] * np.eye(3))
        paint = self.paint
        if paint is not None and keeps_directions:
            paint = replace(paint, materials=tuple(m.scaled(float(linear[0, 0])) for m in paint.materials))
        elif paint is not None:
            paint = paint.transformed(linear)
        vertices = self.vertices * linear[0, 0] if keeps_directions else self.vertices @ linear.T
        shape = replace(self, vertices=vertices + matrix[:3, 3], paint=paint)
        if "is_closed" in vars(self):
            vars(shape)["is_closed"] = self.is_closed
        turn = np.eye(3) if keeps_directions else linear / max(np.cbrt(np.linalg.det(linear)), 1e-100)
        if keeps_directions or np.abs(turn.T @ turn - np.eye(3)).max() < 1e-9:
            original, earlier = self._likeness or (self, np.eye(3))
            vars(shape)["_likeness"] = original, turn @ earlier
        return shape.rewound(np.ones(len(self.faces), bool)) if np.linalg.det(linear) < 0 else shape

    def rewound(self, chosen: Flags) -> "Shape":
        """With the chosen faces' corners in the opposite order."""
        faces = np.where(chosen[:, None], self.faces[:, ::-1], self.faces)
        paint = self.paint and self.paint.mapped(slice(None), lambda v: np.where(chosen[:, None, None], v[:, ::-1], v))
        return replace(self, faces=faces, paint=paint)

    def of_faces(self, chosen: Flags | Ints) -> "Shape":
        """Those faces, with only the vertices that they use."""
        used, faces = compacted(self.faces[chosen], len(self.vertices))
        paint = self.paint and self.paint.of_faces(chosen)
        return replace(self, vertices=self.vertices.take(used, axis=0), faces=faces, paint=paint)
