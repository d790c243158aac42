"""Parts in the colours of their picture."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..geometry.arrays import Bytes, Floats
from ..geometry.camera import Camera
from ..geometry.colours import to_linear, to_rgba
from ..geometry.materials import BASE, CLAMP, Bitmap, Material, Texture
from ..geometry.paint import Paint
from ..geometry.part import Part
from ..geometry.recolouring import in_flat_colours
from ..settings.colouring import Colouring
from ..threads import each
from .guessing import Guess, guesses
from .ownership import Claim, claims_on
from .texturing import Texturing
from .visibility import Grid

# A small picture is resampled twice on its way to the screen, and stays sharper with more texels than pixels.
LEAST_DETAIL = 1.5
# For the boxes around all parts together, which may cover the picture many times over.
MOST_TEXELS = 40_000_000
# For the parts that are baked at one time.
TEXELS_AT_ONCE = 16_000_000
JPEG_QUALITY = 92


class Coloured(NamedTuple):
    parts: list[Part]
    seen: list[float]  # the share of each part's surface that the picture shows


def colour_parts(parts: Sequence[Part], camera: Camera, original: Bytes, settings: Colouring = Colouring()) -> Coloured:
    """`original` is RGBA [H, W, 4], as `Picture.original`.

    New paint replaces old, except on a part of which the picture shows nothing.
    """
    grid, claims = claims_on(parts, camera, original)
    guessed = guesses(claims, [Guess.of(claim, grid) if claim.has_colours else None for claim in claims], grid)
    seen = [claim.seen for claim in claims]
    if settings.paint == "flat":
        colours, double_sided = [guess.colour for guess in guessed], [_is_double_sided(claim) for claim in claims]
        return Coloured(in_flat_colours(parts, colours, double_sided), seen)
    boxes = [claim.trusted.size for claim in claims if claim.has_colours] or [1]
    wanted = max(grid.window.step, LEAST_DETAIL) if settings.paint == "texture" else 1.0
    detail = min(wanted, math.sqrt(MOST_TEXELS / sum(boxes)))
    room = threading.Semaphore(max(int(TEXELS_AT_ONCE / (max(boxes) * detail**2)), 1))

    def coloured(claim: Claim, guess: Guess) -> Part:
        part = claim.layer.part
        if part.is_painted and not claim.has_colours:
            return part
        with room:
            return _painted(claim, grid, guess, detail, settings).changed(colour=guess.colour)

    return Coloured(each(lambda pair: coloured(*pair), zip(claims, guessed, strict=True)), seen)


def _is_double_sided(claim: Claim) -> bool:
    return claim.layer.is_two_sided or claim.layer.part.is_double_sided


def _painted(claim: Claim, grid: Grid, guess: Guess, detail: float, settings: Colouring) -> Part:
    part, material = claim.layer.part, Material(double_sided=_is_double_sided(claim))
    atlas, uv = Texturing(claim, grid, guess, detail).baked(settings.texture_size)
    normals = None if part.paint is None else part.paint.normals
    if settings.paint == "vertex colours":
        return part.painted(Paint.of(material, len(uv), colours=_at_vertices(part, atlas, uv), normals=normals))
    material = replace(material, textures={BASE: Texture(_jpeg(atlas), wrap=(CLAMP, CLAMP))})
    return part.painted(Paint.of(material, len(uv), uvs=(uv,), normals=normals))


def _jpeg(pixels: Bytes) -> Bitmap:
    file = BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return Bitmap(file.getvalue(), "jpeg")


def _at_vertices(part: Part, atlas: Bytes, uv: Floats) -> Floats:
    """Linear RGBA [F, 3, 4], the same for all corners at a vertex."""
    columns, rows = (uv.reshape(-1, 2) * np.array(atlas.shape[1::-1], np.float32)).astype(np.int32).T
    texels, vertex = atlas.reshape(-1, 3).take(rows * atlas.shape[1] + columns, axis=0), part.faces.ravel()
    means = (
        np.column_stack([np.bincount(vertex, channel) for channel in texels.T]) / np.bincount(vertex).clip(1)[:, None]
    )
    return to_rgba(to_linear(means / 255)).astype(np.float32).take(part.faces, axis=0)
