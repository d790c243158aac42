"""Pictures of parts in their colours, with no OpenGL."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..settings import Rendering
from .arrays import Bytes, Flags, Floats, Ints, barycentric, face_normals
from .colours import to_linear, to_srgb
from .materials import GLOW
from .part import Part, bare_mesh
from .raster import Hits, cast_in_bands

FILL = 0.92
SUPERSAMPLED_UP_TO = 768
# In the camera's axes, which are right, down and away.
TO_LIGHT = np.array([-0.35, -0.75, -0.56])
OUTLINE_SHADE = 0.45
# Glass is drawn as if it let this much through.
GLASS = 0.7


class View(NamedTuple):
    pixels: Bytes  # [S, S, 3], on white
    parts: Ints  # [S, S]: the index of the part that is seen, or -1


def render_parts(parts: Sequence[Part], settings: Rendering) -> View:
    """An orthographic view that fits the parts."""
    factor = 2 if settings.image_size <= SUPERSAMPLED_UP_TO else 1
    size = factor * settings.image_size
    canvas = _Canvas(parts, settings, size)
    for hits in cast_in_bands(canvas.vertices, canvas.faces.take(canvas.drawn, axis=0), size):
        canvas.draw(hits._replace(face=canvas.drawn[hits.face]))
    pixels, seen = canvas.pixels.reshape(size, size, 3), canvas.seen.reshape(size, size)
    outline = (np.diff(seen, axis=0, prepend=seen[:1]) != 0) | (np.diff(seen, axis=1, prepend=seen[:, :1]) != 0)
    pixels[outline] = pixels[outline] * OUTLINE_SHADE
    shrunk = cv2.resize(pixels, (settings.image_size,) * 2, interpolation=cv2.INTER_AREA)
    return View(np.asarray(shrunk, np.uint8), seen[::factor, ::factor])


def exploded(parts: Sequence[Part], origin: Floats, amount: float) -> list[Part]:
    return [part.moved(amount * (part.bounds.mean(axis=0) - origin)) for part in parts]


class _Canvas:
    def __init__(self, parts: Sequence[Part], settings: Rendering, size: int) -> None:
        whole, self.owners = bare_mesh(parts)
        self.parts, self.size, self.faces = parts, size, whole.faces
        self.vertices = _fitted(whole.vertices @ _camera(settings).T, size)
        self.first_faces = np.cumsum([0, *(len(part.faces) for part in parts)])
        self.is_painted = np.array([part.is_painted for part in parts])
        self.part_colours = np.array([part.colour for part in parts], np.float32)

        normals = face_normals(self.vertices, self.faces)
        two_sided, self.see_through = np.hstack([_face_flags(part) for part in parts])
        self.drawn = np.flatnonzero((normals[2] < 0) | (two_sided & (normals[2] > 0)))
        lit = -np.sign(normals[2]) * (TO_LIGHT @ normals) / np.linalg.norm(normals, axis=0).clip(min=1e-300)
        self.shades = (0.64 + 0.4 * lit).clip(max=1).astype(np.float32)
        self.pixels, self.seen = np.full((size * size, 3), 255, np.uint8), np.full(size * size, -1, np.int32)
        self.depths = np.full(size * size, np.inf)

    def draw(self, hits: Hits) -> None:
        """`hits` holds every hit of its pixels."""
        is_clear = self.see_through.take(hits.face)
        solid = hits.only(~is_clear) if is_clear.any() else hits
        pixel, face = self._nearest(solid)
        self.pixels[pixel] = self._colours(pixel, face)[0]
        if is_clear.any():
            self._blend(hits.only(is_clear & (hits.depth < self.depths[hits.pixel])))

    def _nearest(self, hits: Hits) -> tuple[Ints, Ints]:
        """The pixels and the faces of those hits that are in front, whose parts are then seen."""
        np.minimum.at(self.depths, hits.pixel, hits.depth)
        visible = hits.depth == self.depths.take(hits.pixel)
        pixel, face = hits.pixel[visible], hits.face[visible]
        self.seen[pixel] = self.owners.take(face)
        return pixel, face

    def _blend(self, hits: Hits) -> None:
        """Lays hits over what is drawn, from the back."""
        hits = hits.only(np.lexsort((-hits.depth, hits.pixel)))
        colours, alphas = self._colours(hits.pixel, hits.face)
        layers = np.arange(len(alphas)) - np.searchsorted(hits.pixel, hits.pixel)
        for layer in range(layers.max(initial=-1) + 1):
            pixel, colour, alpha = (column[layers == layer] for column in (hits.pixel, colours, alphas[:, None]))
            self.pixels[pixel] = np.rint(alpha * colour + (1 - alpha) * self.pixels[pixel])
        self._nearest(hits.only(alphas > 0))

    def _colours(self, pixel: Ints, face: Ints) -> tuple[Floats, Floats]:
        """Shaded sRGB [H, 3] up to 255, and opacity [H]."""
        owners, shades = self.owners.take(face), self.shades.take(face)[:, None]
        colours, alphas = self.part_colours.take(owners, axis=0) * shades, np.ones(len(face))
        for index in np.unique(owners[self.is_painted[owners]]):
            own, paint = np.flatnonzero(owners == index), self.parts[index].look
            centres = np.column_stack(np.divmod(pixel[own], self.size)[::-1]) + 0.5
            weights = barycentric(self.vertices[self.faces[face[own]], :2], centres)
            faces = face[own] - self.first_faces[index]
            base = to_srgb(paint.base_colours(faces, weights))
            base[:, :3] *= shades[own]
            for material, at in paint.by_material(faces):
                base[at, 3] *= 1 - GLASS * material.transmission
                if any(material.glow):
                    texture = material.textures.get(GLOW)
                    glow = to_linear(paint.sample(texture, faces[at], weights[at]))[:, :3] if texture else np.ones(3)
                    base[at, :3] = to_srgb(to_linear(base[at, :3]) + glow * material.glow)
            colours[own], alphas[own] = 255 * base[:, :3], base[:, 3]
        return colours, alphas


def _face_flags(part: Part) -> Flags:
    """[2, F]: whether each face shows from behind, and whether something may show through it."""
    if not part.is_painted:
        return np.zeros((2, len(part.faces)), bool)
    flags = [(m.double_sided, m.alpha_mode != "OPAQUE" or m.transmission > 0) for m in part.look.materials]
    return np.array(flags)[part.look.face_materials].T


def _camera(settings: Rendering) -> Floats:
    azimuth, elevation = np.radians([settings.azimuth, settings.elevation])
    right = np.array([np.cos(azimuth), 0, -np.sin(azimuth)])
    away = -np.array([np.sin(azimuth) * np.cos(elevation), np.sin(elevation), np.cos(azimuth) * np.cos(elevation)])
    return np.stack([right, np.cross(away, right), away])


def _fitted(vertices: Floats, size: int) -> Floats:
    low, high = (np.array([reduce(column) for column in vertices.T]) for reduce in (np.min, np.max))
    return (vertices - (low + high) / 2) * (FILL * size / (high - low)[:2].max()) + size / 2
