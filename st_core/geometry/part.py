"""One object of a scene."""

import colorsys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import SceneError
from .arrays import Floats, Ints, face_normals

if TYPE_CHECKING:
    import trimesh

Colour = tuple[int, int, int]  # sRGB
LONGEST_NAME = 200


def part_colour(index: int) -> Colour:
    """Hues a golden angle apart, so that neighbours in the list never look alike."""
    rgb = colorsys.hsv_to_rgb((0.58 + 0.381966 * index) % 1, (0.45, 0.62, 0.55)[index % 3], (0.85, 0.95)[index % 2])
    red, green, blue = (round(255 * channel) for channel in rgb)
    return red, green, blue


def linear_colour(colour: Sequence[int]) -> tuple[float, ...]:
    """As glTF and USD want it."""
    return tuple(c / 255 / 12.92 if c <= 10 else ((c / 255 + 0.055) / 1.055) ** 2.4 for c in colour)


@dataclass(frozen=True, eq=False)
class Part:
    """In scene coordinates, with glTF's axes: y is up. The arrays are read-only."""

    name: str
    vertices: Floats  # [V, 3]
    faces: Ints  # [F, 3], anticlockwise from outside
    source_volume: int | None = None
    colour: Colour = part_colour(0)
    visual: Any = None  # trimesh's UVs and material, or vertex colours, where another tool has painted the part

    def __post_init__(self) -> None:
        unprintable = any(unicodedata.category(c) in ("Cc", "Cs", "Cn", "Zl", "Zp") for c in self.name)
        if unprintable or not self.name.strip() or len(self.name) > LONGEST_NAME:
            raise SceneError(f"A part's name must be one line of 1 to {LONGEST_NAME} characters, not {self.name!r}.")
        for name, dtype in (("vertices", np.float64), ("faces", np.int32)):
            array = np.ascontiguousarray(getattr(self, name), dtype).view(np.ndarray)
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        """The first part, holding all their meshes side by side."""
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
        faces = np.concatenate([part.faces + offset for part, offset in zip(parts, offsets, strict=True)])
        return parts[0].reshaped(np.concatenate([part.vertices for part in parts]), faces)

    def reshaped(self, vertices: Floats, faces: Ints) -> "Part":
        return replace(self, vertices=vertices, faces=faces, visual=None)

    def changed(self, **labels: Any) -> "Part":
        """With another name or colour, keeping what has been measured."""
        part = replace(self, **labels)
        vars(part).update({key: vars(self)[key] for key in ("bounds", "volume", "is_closed") if key in vars(self)})
        return part

    @property
    def mesh(self) -> "trimesh.Trimesh":
        """A new copy each time, which the caller may edit."""
        import trimesh

        visual = None if self.visual is None else copied_visual(self.visual)
        return trimesh.Trimesh(
            self.vertices.copy(), self.faces, visual=visual, process=False, metadata={"name": self.name}
        )

    @cached_property
    def bounds(self) -> Floats:
        """[2, 3]: the lowest and the highest corner."""
        columns = np.ascontiguousarray(self.vertices.T)
        bounds = np.stack([columns.min(axis=1), columns.max(axis=1)])
        bounds.flags.writeable = False
        return bounds

    @property
    def is_painted(self) -> bool:
        """Whether it has a texture or vertex colours, which reshaping would lose. Bare UVs do not count."""
        return self.visual is not None and (self.visual.kind != "texture" or has_image(self.visual.material))

    @property
    def size(self) -> Floats:
        return self.bounds[1] - self.bounds[0]

    @cached_property
    def volume(self) -> float:
        return float(face_normals(self.vertices, self.faces)[1] @ self._face_heights() / 2)

    def underside_area(self, below: float) -> float:
        """The area, as seen from beneath, of the faces that look down from under that height."""
        low = self.faces[self.vertices[:, 1].take(self.faces[:, 0]) <= below]
        return float(-face_normals(self.vertices, low)[1].clip(max=0).sum() / 2)

    def _face_heights(self) -> Floats:
        heights = (self.vertices[:, 1] - self.bounds[0, 1]).take(self.faces)
        return (heights[:, 0] + heights[:, 1] + heights[:, 2]) / 3

    @cached_property
    def is_closed(self) -> bool:
        """Whether every edge is used exactly once in each direction."""
        start, end = self.faces.ravel().astype(np.int64), self.faces[:, [1, 2, 0]].ravel().astype(np.int64)
        forward, backward = np.sort(start << 32 | end), np.sort(end << 32 | start)
        return bool(len(start) and (start != end).all() and np.diff(forward).all() and (forward == backward).all())

    @property
    def pivot(self) -> Floats:
        """The centre of the bounding box's bottom."""
        return bottom_centre(self.bounds)

    @property
    def transform(self) -> Floats:
        """[4, 4]: from the part's own coordinates, whose origin is the pivot, to the scene's."""
        matrix = np.eye(4)
        matrix[:3, 3] = self.pivot
        return matrix

    def moved(self, offset: Floats, scale: float = 1.0) -> "Part":
        return replace(self, vertices=self.vertices * scale + offset)

    def at_origin(self) -> "Part":
        part = self.moved(-self.pivot)
        vars(part)["vertex_normals"] = self.vertex_normals
        return part

    @cached_property
    def vertex_normals(self) -> Floats:
        """[V, 3], of unit length; larger faces count for more."""
        corners = self.faces.ravel()
        normals = face_normals(self.vertices, self.faces)
        sums = np.stack([np.bincount(corners, np.repeat(axis, 3), len(self.vertices)) for axis in normals], axis=1)
        if self.visual is not None:  # a seam in the UVs must not show in the shading
            spots = np.unique(self.vertices, axis=0, return_inverse=True)[1].ravel()
            sums = np.stack([np.bincount(spots, axis)[spots] for axis in sums.T], axis=1)
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        return np.divide(sums, lengths, out=np.broadcast_to([0.0, 1.0, 0.0], sums.shape).copy(), where=lengths > 0)


def has_image(material: Any) -> bool:
    maps = ("image", "baseColorTexture", "metallicRoughnessTexture", "normalTexture", "emissiveTexture")
    return any(getattr(material, name, None) is not None for name in maps)


def copied_visual(visual: Any) -> Any:
    """trimesh's own copy of colours needs the mesh that they came from."""
    return visual.copy() if visual.kind == "texture" else type(visual)(vertex_colors=visual.vertex_colors.copy())


def bottom_centre(bounds: Floats) -> Floats:
    centre = bounds.mean(axis=0)
    return np.array([centre[0], bounds[0, 1], centre[2]])
