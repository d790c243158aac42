"""What a surface looks like. Values belong to faces' corners, so a seam never opens the mesh."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .arrays import Flags, Floats, Ints, blend, frozen, unit
from .colours import Colour, nearest_colour
from .materials import Material, Texture

# What a mesh gets from a file that says nothing of its looks.
UNSTATED = Material()


@dataclass(frozen=True, eq=False)
class Paint:
    """A face's base colour is its material's colour, times its base texture, times its vertex colours."""

    materials: tuple[Material, ...]  # with none, the part's own colour shows
    face_materials: Ints  # [F]
    uvs: tuple[Floats, ...] = ()  # [F, 3, 2] for each set
    colours: Floats | None = None  # [F, 3, 4], linear RGBA
    normals: Floats | None = None  # [F, 3, 3], where an artist set them
    tangents: Floats | None = None  # [F, 3, 4]; zero on faces that have none

    def __post_init__(self) -> None:
        vars(self).update(self._channels(lambda values: frozen(values, np.float32)))
        vars(self).update(materials=tuple(self.materials), face_materials=frozen(self.face_materials, np.int32))

    @classmethod
    def of(cls, material: Material, face_count: int, **channels: Floats | tuple[Floats, ...] | None) -> "Paint":
        """One material on every face."""
        return cls((material,), np.zeros(face_count, np.int32), **channels)  # type: ignore[arg-type]

    @classmethod
    def joined(cls, paints: Sequence["Paint"]) -> "Paint":
        """Their faces in turn. All must have materials, and normals if any has."""

        def channel(each: Sequence[Floats | None], fill: float) -> Floats | None:
            width = next((values.shape[2] for values in each if values is not None), None)
            if width is None:
                return None
            blanks = (np.broadcast_to(np.float32(fill), (len(paint.face_materials), 3, width)) for paint in paints)
            return np.concatenate([blank if own is None else own for own, blank in zip(each, blanks, strict=True)])

        places = {m: i for i, m in enumerate(dict.fromkeys(m for paint in paints for m in paint.materials))}
        sets = range(max(len(paint.uvs) for paint in paints))
        uvs = (channel([paint.uvs[i] if i < len(paint.uvs) else None for paint in paints], 0) for i in sets)
        return cls(
            tuple(places),
            np.concatenate([np.array([places[m] for m in paint.materials])[paint.face_materials] for paint in paints]),
            tuple(uv for uv in uvs if uv is not None),
            channel([paint.colours for paint in paints], 1),
            channel([paint.normals for paint in paints], 0),
            channel([paint.tangents for paint in paints], 0),
        )

    def _channels(self, change: Callable[[Floats], Floats]) -> dict[str, Floats | tuple[Floats, ...]]:
        named = {"colours": self.colours, "normals": self.normals, "tangents": self.tangents}
        changed = {name: change(values) for name, values in named.items() if values is not None}
        return {**changed, "uvs": tuple(map(change, self.uvs))}

    def mapped(self, faces: Ints | Flags | slice, change: Callable[[Floats], Floats]) -> "Paint":
        """For new faces, with the materials of `faces`, and `change` applied to every channel."""
        return replace(self, face_materials=self.face_materials[faces], **self._channels(change))  # type: ignore[arg-type]

    def of_faces(self, faces: Ints | Flags) -> "Paint":
        return self.mapped(faces, lambda values: values[faces])

    def by_material(self, faces: Ints | None = None) -> Iterator[tuple[Material, Ints]]:
        """Each material in use, with the places in `faces` (by default all, in order) that have it."""
        indices = self.face_materials if faces is None else self.face_materials[faces]
        for index in np.flatnonzero(np.bincount(indices)):
            yield self.materials[index], np.flatnonzero(indices == index)

    def transformed(self, linear: Floats) -> "Paint":
        """For the mesh after a linear map [3, 3]. Its corners stay in their order."""
        determinant = np.linalg.det(linear)
        normals, tangents = self.normals, self.tangents
        if normals is not None:
            normals = unit(normals @ normal_matrix(linear).T)
        if tangents is not None:
            hand = tangents[..., 3:] * (-1 if determinant < 0 else 1)
            tangents = np.concatenate([unit(tangents[..., :3] @ linear.T), hand], axis=-1)
        materials = tuple(material.scaled(float(abs(determinant) ** (1 / 3))) for material in self.materials)
        return replace(self, materials=materials, normals=normals, tangents=tangents)

    def places(self, texture: Texture, faces: Ints) -> Floats:
        """[P, 3, 2]: where those faces' corners lie in the texture's bitmap."""
        return texture.coordinates(self.uvs[texture.uv_set][faces])

    def sample(self, texture: Texture, faces: Ints, weights: Floats) -> Floats:
        """[P, 4] as stored, at points given as faces [P] and their corners' weights [P, 3]."""
        uv = blend(self.uvs[texture.uv_set].take(faces, axis=0), weights.astype(np.float32))  # mixed types are slow
        return texture.sample(texture.coordinates(uv))

    def base_colours(self, faces: Ints, weights: Floats) -> Floats:
        """Linear RGBA [P, 4] at such points. Alpha is 1 where the material is opaque."""
        result = np.ones((len(faces), 4)) if self.colours is None else blend(self.colours.take(faces, axis=0), weights)
        for material, own in self.by_material(faces):
            result[own] *= material.base_colour(lambda texture: self.sample(texture, faces[own], weights[own]))  # noqa: B023
            if material.alpha_mode != "BLEND":
                result[own, 3] = material.alpha_mode == "OPAQUE" or result[own, 3] >= material.alpha_cutoff
        return result

    def settled(self) -> tuple["Paint | None", Colour | None]:
        """What is left once a flat colour has become the part's own; and that colour, if there is one."""
        if len(self.materials) != 1 or self.materials[0].textures:
            return self, None
        paint, (material,) = self, self.materials
        if self.colours is not None:
            if (self.colours != self.colours[0, 0]).any():
                return self, None
            material = replace(material, colour=tuple((self.colours[0, 0] * material.colour).tolist()))
            paint = replace(self, materials=(material,), colours=None)
        colour = None if material is UNSTATED else nearest_colour(material.colour)
        if not material.is_plain:
            return paint, colour
        return replace(paint, materials=()) if paint.uvs or paint.normals is not None else None, colour


def normal_matrix(linear: Floats) -> Floats:
    """What a linear map [3, 3] does to outward normals, up to their length. It need not be invertible."""
    cofactors = np.cross(linear[[1, 2, 0]], linear[[2, 0, 1]])
    return cofactors * (-1 if np.linalg.det(linear) < 0 else 1)
