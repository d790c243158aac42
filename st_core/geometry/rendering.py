"""Pictures of parts in their colours, with no OpenGL."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ..settings import Rendering
from ..threads import each, in_blocks
from .arrays import Bytes, Flags, Floats, Ints, barycentric, blend, dot, face_normals
from .camera import Camera, view_axes
from .colours import to_linear, to_srgb
from .lettering import with_numbers
from .materials import GLOW
from .part import Part, bare_mesh, face_count
from .raster import Hits, cast_in_bands
from .sight import NEAR, clipped

FILL = 0.92
CAMERA_DISTANCE = 3  # of a view that fits the parts, in their sizes
SUPERSAMPLED_UP_TO = 768
# In the camera's axes, which are right, down and away.
TO_LIGHT = np.array([-0.35, -0.75, -0.56])
OUTLINE_SHADE = 0.45
EVEN = 1 / 255  # shades that differ by less are not blended across their face
# Glass is drawn as if it let this much through.
GLASS = 0.7


class View(NamedTuple):
    pixels: Bytes  # [H, W, 3], on white
    parts: Ints  # [H, W]: the index of the part that is seen, or -1
    camera: Camera


def render_parts(parts: Sequence[Part], settings: Rendering, camera: Camera | None = None) -> View:
    """Through the camera, in its picture's shape; or else in a square orthographic view that fits the parts."""
    camera = camera or _fitting(parts, settings)
    scale = settings.image_size / max(camera.width, camera.height)
    camera = replace(camera, width=max(1, round(camera.width * scale)), height=max(1, round(camera.height * scale)))
    factor = 2 if settings.image_size <= SUPERSAMPLED_UP_TO else 1
    canvas = _Canvas(parts, replace(camera, width=factor * camera.width, height=factor * camera.height))
    for hits in canvas.hits():
        canvas.draw(hits)
    size, frame = canvas.size, np.s_[: canvas.camera.height, : canvas.camera.width]
    pixels, seen = canvas.pixels.reshape(size, size, 3)[frame], canvas.seen.reshape(size, size)[frame]
    outline = (np.diff(seen, axis=0, prepend=seen[:1]) != 0) | (np.diff(seen, axis=1, prepend=seen[:, :1]) != 0)
    pixels[outline] = pixels[outline] * OUTLINE_SHADE
    shrunk = np.asarray(cv2.resize(pixels, (camera.width, camera.height), interpolation=cv2.INTER_AREA), np.uint8)
    seen = seen[::factor, ::factor]
    if settings.numbered:
        shrunk = with_numbers(
            shrunk, seen, camera.project(np.array([part.bounds.mean(axis=0) for part in parts]))[:, :2]
        )
    return View(shrunk, seen, camera)


def exploded(parts: Sequence[Part], origin: Floats, amount: float) -> list[Part]:
    return [part.moved(amount * (part.bounds.mean(axis=0) - origin)) for part in parts]


class _Canvas:
    def __init__(self, parts: Sequence[Part], camera: Camera) -> None:
        whole, self.owners = bare_mesh(parts)
        self.parts, self.camera, self.vertices, self.faces = parts, camera, whole.vertices, whole.faces
        self.size = size = max(camera.width, camera.height)
        self.view = camera.to_view(whole.vertices)
        self.first_faces = np.cumsum([0, *(len(part.faces) for part in parts)])
        self.is_painted = np.array([part.is_painted for part in parts])
        self.part_colours = np.array([part.colour for part in parts], np.float32)

        normals = face_normals(self.view, self.faces)
        away = normals[2] if camera.orthographic else dot(normals, self.view.T.take(self.faces[:, 0], axis=1))
        two_sided, self.see_through = np.hstack([_face_flags(part) for part in parts])
        self.drawn = np.flatnonzero((away < 0) | (two_sided & (away > 0)))
        to_light = (TO_LIGHT @ (camera.to_view(np.eye(3)) - camera.to_view(np.zeros((1, 3)))).T).astype(np.float32)
        lit = each(lambda part: part.posed.corner_normals.reshape(-1, 3) @ to_light, parts, face_count)
        self.lit = np.concatenate(lit, dtype=np.float32).reshape(-1, 3)  # [F, 3], by the normals that files hold
        self.sides = np.where(away > 0, np.int8(-1), np.int8(1))
        self.pixels, self.seen = np.full((size * size, 3), 255, np.uint8), np.full(size * size, -1, np.int32)
        self.depths = np.full(size * size, np.inf)

    def hits(self) -> Iterator[Hits]:
        """Their depths are minus the inverse of the true ones through a pinhole, where that is what is linear."""
        view, faces, sources = self.view, self.faces.take(self.drawn, axis=0), self.drawn
        if view[:, 2].min() < (near := NEAR * self.camera.distance):
            view, faces, kept = clipped(view, faces, near)
            sources = sources[kept]
        corners = self.camera.to_pixels(view)
        if not self.camera.orthographic:
            corners[:, 2] = -1 / np.maximum(corners[:, 2], near / 2)
        for hits in cast_in_bands(corners, faces, self.size):
            yield hits._replace(face=sources[hits.face])

    def draw(self, hits: Hits) -> None:
        """`hits` holds every hit of its pixels."""
        is_clear = self.see_through.take(hits.face)
        solid = hits.only(~is_clear) if is_clear.any() else hits
        pixel, face = self._nearest(solid)

        def fill(block: slice) -> None:
            own = pixel[block]
            self.pixels[own] = self._colours(Hits(own, face[block], self.depths.take(own)))[0]

        in_blocks(fill, len(pixel))
        if is_clear.any():
            self._blend(hits.only(is_clear & (hits.depth < self.depths[hits.pixel])))

    def _nearest(self, hits: Hits) -> tuple[Ints, Ints]:
        """The pixels and the faces of those hits that are in front, whose parts are then seen."""
        np.minimum.at(self.depths, hits.pixel, hits.depth)
        visible = np.flatnonzero(hits.depth == self.depths.take(hits.pixel))
        # Of faces that are equally near, the last is drawn, whichever thread comes first.
        self.seen[hits.pixel.take(visible)] = visible
        visible = visible[self.seen.take(hits.pixel.take(visible)) == visible]
        pixel, face = hits.pixel.take(visible), hits.face.take(visible)
        self.seen[pixel] = self.owners.take(face)
        return pixel, face

    def _blend(self, hits: Hits) -> None:
        """Lays hits over what is drawn, from the back."""
        hits = hits.only(np.lexsort((-hits.depth, hits.pixel)))
        colours, alphas = self._colours(hits)
        layers = np.arange(len(alphas)) - np.searchsorted(hits.pixel, hits.pixel)
        for layer in range(layers.max(initial=-1) + 1):
            pixel, colour, alpha = (column[layers == layer] for column in (hits.pixel, colours, alphas[:, None]))
            self.pixels[pixel] = np.rint(alpha * colour + (1 - alpha) * self.pixels[pixel])
        self._nearest(hits.only(alphas > 0))

    def _colours(self, hits: Hits) -> tuple[Floats, Floats]:
        """Shaded sRGB [H, 3] up to 255, and opacity [H]."""
        face, owners = hits.face, self.owners.take(hits.face)
        corners = np.minimum(0.64 + 0.4 * self.lit.take(face, axis=0) * self.sides.take(face)[:, None], 1)
        first, second, third = corners.T
        # Most of a plain scene is flat, and needs no weights.
        needed = np.flatnonzero((np.abs(first - second) + np.abs(first - third) > EVEN) | self.is_painted.take(owners))
        all_weights = np.full((len(face), 3), 1 / 3, np.float32)
        all_weights[needed] = self._weights(hits.only(needed))
        shades = blend(corners[..., None], all_weights.clip(0, 1))
        colours, alphas = self.part_colours.take(owners, axis=0) * shades, np.ones(len(face))
        for index in np.flatnonzero(np.bincount(owners, minlength=len(self.parts)) * self.is_painted).tolist():
            own, paint = np.flatnonzero(owners == index), self.parts[index].look
            faces, weights = face[own] - self.first_faces[index], all_weights.take(own, axis=0)
            base = to_srgb(paint.base_colours(faces, weights))
            base[:, :3] *= shades[own]
            for material, at in paint.by_material(faces):
                base[at, 3] *= 1 - GLASS * material.transmission
                if any(material.glow):
                    texture = material.textures.get(GLOW)
                    glow = to_linear(paint.sample(texture, faces[at], weights[at]))[:, :3] if texture else np.ones(3)
                    base[at, :3] = to_srgb(to_linear(base[at, :3]) + glow * material.glow)
            colours[own], alphas[own] = 255 * base[:, :3], base[:, 3]
        return colours.clip(max=255), alphas

    def _weights(self, hits: Hits) -> Floats:
        """[H, 3], of their faces' corners."""
        rows, columns = np.divmod(hits.pixel, self.size)
        depths = hits.depth if self.camera.orthographic else -1 / hits.depth
        points = self.camera.unproject(np.array([columns + 0.5, rows + 0.5, depths]).T)
        return barycentric(self.vertices.take(self.faces.take(hits.face, axis=0), axis=0), points)


def _face_flags(part: Part) -> Flags:
    """[2, F]: whether each face shows from behind, and whether something may show through it."""
    if not part.is_painted:
        return np.zeros((2, len(part.faces)), bool)
    flags = [(m.double_sided, m.alpha_mode != "OPAQUE" or m.transmission > 0) for m in part.look.materials]
    return np.array(flags).T.take(part.look.face_materials, axis=1)


def _fitting(parts: Sequence[Part], settings: Rendering) -> Camera:
    axes = view_axes(settings.azimuth, settings.elevation)
    turned = np.hstack([axes @ part.vertices.T for part in parts])
    low, high = turned.min(axis=1), turned.max(axis=1)
    lengths = CAMERA_DISTANCE * (high - low).max(), (high - low)[:2].max() / FILL
    return Camera(
        1, 1, tuple((low + high) / 2 @ axes), *lengths, settings.azimuth, settings.elevation, orthographic=True
    )
