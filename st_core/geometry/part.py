"""One object of a scene: a shape, in a pose, under a name."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import SceneError
from ..threads import cached
from .arrays import Floats, Ints, bottom_centre, box_of, frozen
from .colours import Colour, part_colour
from .labels import Labels
from .paint import Paint
from .shape import Shape
from .turns import UNTURNED, carried, found_axes, is_levelling

if TYPE_CHECKING:
    import trimesh

LONGEST_NAME = 200
IDENTITY: Floats = frozen(np.eye(4), np.float64)


@dataclass(frozen=True, eq=False, init=False)
class Part:
    """All but `shape` is in scene coordinates, with glTF's axes: y is up. The arrays are read-only."""

    name: str
    shape: Shape
    pose: Floats  # [4, 4], affine: from the shape's coordinates to the scene's
    source_volume: int | None
    colour: Colour  # what it looks like where it has no material, and what stands for it in a list
    labels: Labels
    turn: Floats | None  # [3, 3]: its `axes`, where a file or an edit has stated them

    def __init__(
        self,
        name: str,
        vertices: Floats,
        faces: Ints,
        source_volume: int | None = None,
        colour: Colour = part_colour(0),
        paint: Paint | None = None,
    ) -> None:
        self._fill(
            name, Shape(vertices, faces, paint), IDENTITY, source_volume=source_volume, colour=colour, labels=Labels()
        )

    @classmethod
    def of(
        cls,
        name: str,
        shape: Shape,
        pose: Floats = IDENTITY,
        source_volume: int | None = None,
        colour: Colour = part_colour(0),
        labels: Labels = Labels(),
        turn: Floats | None = None,
    ) -> "Part":
        """A part that shares its shape."""
        part = cls.__new__(cls)
        part._fill(name, shape, pose, turn, source_volume=source_volume, colour=colour, labels=labels)
        return part

    def _fill(self, name: str, shape: Shape, pose: Floats, turn: Floats | None = None, **others: Any) -> None:
        if not all(map(is_printable, name)) or not name.strip() or len(name) > LONGEST_NAME:
            raise SceneError(f"A part's name must be one line of 1 to {LONGEST_NAME} characters, not {name!r}.")
        turn = None if turn is None else frozen(turn, np.float64)
        vars(self).update(name=name, shape=shape, pose=frozen(pose, np.float64), turn=turn, **others)

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        """The first part, holding all their meshes side by side, each looking as it did."""
        if len(parts) == 1:
            return parts[0]
        shapes = [part.posed for part in parts]
        if any(part.shape.paint is not None or part.colour != parts[0].colour for part in parts):
            shapes = [replace(part.posed, paint=part.look) for part in parts]
        return parts[0].with_shape(Shape.joined(shapes))

    def changed(self, **changes: Any) -> "Part":
        """With other values for some of its fields."""
        part = self.of(**{field.name: getattr(self, field.name) for field in fields(self)} | changes)
        if not changes.keys() & {"shape", "pose"}:
            kept = ("posed",) if "turn" in changes else ("posed", "axes", "own_bounds", "own")
            vars(part).update({key: vars(self)[key] for key in kept if key in vars(self)})
        return part

    def with_shape(self, shape: Shape) -> "Part":
        """With another shape, which is in scene coordinates."""
        turn = self.turn if self.pose is IDENTITY or is_levelling(self.pose[:3, :3]) else self.axes
        return self.changed(shape=shape, pose=IDENTITY, turn=turn)

    def reshaped(self, vertices: Floats, faces: Ints) -> "Part":
        """With other faces, in scene coordinates, and so without its paint."""
        return self.with_shape(Shape(vertices, faces, faceted=self.shape.faceted))

    def painted(self, paint: Paint | None) -> "Part":
        """With other paint, whose corners are those of `faces`."""
        return self.with_shape(replace(self.posed, paint=paint))

    def transformed(self, matrix: Floats) -> "Part":
        return self.changed(
            pose=matrix @ self.pose, turn=None if self.turn is None else carried(self.turn, matrix[:3, :3])
        )

    def moved(self, offset: Floats, scale: float = 1.0) -> "Part":
        return self.transformed(translation(offset) @ np.diag([scale, scale, scale, 1]))

    def at_origin(self) -> "Part":
        """As its own files hold it: square to the axes, with its pivot at the origin."""
        return self.changed(shape=self.own, pose=IDENTITY, turn=UNTURNED)

    @cached
    def posed(self) -> Shape:
        """Its shape in scene coordinates."""
        return self.shape if self.pose is IDENTITY else self.shape.transformed(self.pose)

    @property
    def vertices(self) -> Floats:
        return self.posed.vertices

    @property
    def faces(self) -> Ints:
        return self.posed.faces

    @property
    def paint(self) -> Paint | None:
        return self.posed.paint

    @property
    def look(self) -> Paint:
        """Its paint or else its colour, always with materials."""
        return self.posed.paint_or(self.colour)

    @property
    def is_painted(self) -> bool:
        """Whether there is more to its looks than its colour. Bare UVs and normals do not count."""
        return self.shape.paint is not None and bool(self.shape.paint.materials)

    @property
    def is_double_sided(self) -> bool:
        return self.shape.paint is not None and any(material.double_sided for material in self.shape.paint.materials)

    @property
    def mesh(self) -> "trimesh.Trimesh":
        """A new copy each time, which the caller may edit. It is split along the seams of its paint."""
        from .trimeshes import to_trimesh  # trimesh is slow to import

        return to_trimesh(self.posed, self.name)

    @property
    def bounds(self) -> Floats:
        """[2, 3]: the lowest and the highest corner."""
        return self.posed.bounds

    @property
    def size(self) -> Floats:
        return self.bounds[1] - self.bounds[0]

    @property
    def volume(self) -> float:
        return abs(self.shape.volume * float(np.linalg.det(self.pose)))

    @property
    def is_closed(self) -> bool:
        return self.shape.is_closed

    @cached
    def axes(self) -> Floats:
        """[3, 3]: its own x, y and z as columns. Unless they are stated, they are found from its shape."""
        if self.turn is not None:
            return self.turn
        if self.pose is IDENTITY or is_levelling(linear := self.pose[:3, :3]):
            return found_axes(self.posed)
        return carried(found_axes(self.shape), linear)

    @cached
    def own_bounds(self) -> Floats:
        """[2, 3]: as `bounds`, along its own axes."""
        return self.bounds if self.axes is UNTURNED else box_of(self.vertices @ self.axes)

    @property
    def own_size(self) -> Floats:
        """Its width, height and depth, however it is turned."""
        return self.own_bounds[1] - self.own_bounds[0]

    @property
    def pivot(self) -> Floats:
        """The centre of the bottom of its own box."""
        return self.axes @ bottom_centre(self.own_bounds)

    @property
    def transform(self) -> Floats:
        """[4, 4], rigid: from the coordinates of `own`, and so of the part's own files, to the scene's."""
        return affine(self.axes, self.pivot)

    @cached
    def own(self) -> Shape:
        """Its shape along its own axes, with the pivot at the origin."""
        return self.posed.transformed(affine(self.axes.T, -bottom_centre(self.own_bounds)))


@dataclass(frozen=True)
class Dropped:
    """Something that the model made or a file held, and the scene does not."""

    name: str | None  # None for what never was a part of its own
    reason: str
    source_volume: int | None = None
    volume: float = 0.0
    position: tuple[float, ...] = (0.0, 0.0, 0.0)

    @classmethod
    def of(cls, part: Part, reason: str) -> "Dropped":
        return cls(part.name, reason, part.source_volume, part.volume, tuple(part.pivot.tolist()))


def is_printable(character: str) -> bool:
    """Unassigned characters are, since this Python may be older than an emoji. XML forbids the last two."""
    return unicodedata.category(character) not in ("Cc", "Cs", "Zl", "Zp") and character not in "\ufffe\uffff"


def affine(linear: Floats, offset: Floats | float = 0) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, offset
    return matrix


def translation(offset: Floats) -> Floats:
    return affine(UNTURNED, offset)


def face_count(part: Part) -> int:
    return len(part.shape.faces)


def bounds_of(parts: Sequence[Part]) -> Floats:
    corners = np.concatenate([part.bounds for part in parts])
    return np.stack([corners.min(axis=0), corners.max(axis=0)])


def bare_mesh(parts: Sequence[Part]) -> tuple[Shape, Ints]:
    """All parts as one mesh without paint, and for each of its faces the index of its part."""
    owners = np.repeat(np.arange(len(parts)), [len(part.faces) for part in parts])
    return Shape.joined([Shape(part.vertices, part.faces) for part in parts]), owners
