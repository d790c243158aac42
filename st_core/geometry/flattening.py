"""Paint for formats that know less than glTF: one untinted texture that repeats, on one set of UVs."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from .arrays import Bytes, Floats, Ints
from .colours import to_bytes, to_linear, to_srgb
from .materials import BASE, REPEAT, Bitmap, Material
from .paint import Paint

LONGEST_SIDE = 2048  # of a texture whose tiling has to be written out
BORDER = 2


def simple_texture(paint: Paint, material: Material, faces: Ints) -> tuple[Bitmap, Floats]:
    """The base colour of a material that has a base texture, with UVs [P, 3, 2] for its faces."""
    texture = material.textures[BASE]
    places = paint.places(texture, faces)
    if texture.wrap == (REPEAT, REPEAT) or (places.min() >= 0 and places.max() <= 1):
        return _tinted(texture.bitmap, material.colour), places
    pixels, uv = _unrolled(paint, material, faces)
    return Bitmap.of(pixels), uv


def single_texture(paint: Paint) -> tuple[Bitmap, Floats]:
    """The base colours of all materials in one picture, with UVs [F, 3, 2]. Vertex colours are left out."""
    groups = list(paint.by_material())
    if len(groups) == 1 and BASE in groups[0][0].textures:
        return simple_texture(paint, *groups[0])
    tiles = [_unrolled(paint, *group) for group in groups]
    sizes = np.array([pixels.shape[1::-1] for pixels, _ in tiles])
    corners, size = shelved(sizes)
    atlas, uv = np.full((size[1], size[0], 4), 255, np.uint8), np.empty((len(paint.face_materials), 3, 2))
    for (_, faces), (pixels, own), (x, y), (width, height) in zip(groups, tiles, corners, sizes, strict=True):
        atlas[y : y + height, x : x + width], uv[faces] = pixels, (own * (width, height) + (x, y)) / size
    return Bitmap.of(atlas), uv


def corner_texture(paint: Paint) -> tuple[Bitmap, Floats]:
    """The colours at the faces' corners as a texture: four texels a face, which filtering blends."""
    colours = to_srgb(corner_colours(paint))
    count, side = len(colours), int(np.ceil(np.sqrt(len(colours))))
    blocks = np.ones((side * side, 4, 4))
    blocks[:count, :3], blocks[:count, 3] = colours, colours[:, 1] + colours[:, 2] - colours[:, 0]
    pixels = to_bytes(blocks).reshape(side, side, 2, 2, 4).swapaxes(1, 2).reshape(2 * side, 2 * side, 4)
    starts = 2 * np.column_stack(np.divmod(np.arange(count), side)[::-1])
    return Bitmap.of(pixels), (starts[:, None] + np.array([[0.5, 0.5], [1.5, 0.5], [0.5, 1.5]])) / (2 * side)


def corner_colours(paint: Paint) -> Floats:
    """[F, 3, 4]: the whole base colour, linear."""
    count = len(paint.face_materials)
    return paint.base_colours(np.arange(count).repeat(3), np.tile(np.eye(3), (count, 1))).reshape(count, 3, 4)


def from_bottom(uv: Floats) -> Floats:
    """glTF counts V from the top; OBJ, USD and trimesh from the bottom. This converts either way."""
    return np.asarray(uv) * [1, -1] + [0, 1]


def shelved(boxes: Ints) -> tuple[Ints, tuple[int, int]]:
    """Each box's [B, 2] corner, tallest first in rows; and the width and the height of it all."""
    width = max(int(np.sqrt(1.1 * boxes.prod(axis=1).sum())), int(boxes[:, 0].max()))
    corners, x, y, bottom = np.empty_like(boxes), 0, 0, 0
    order = np.argsort(-boxes[:, 1], kind="stable")
    for index, (own_width, own_height) in zip(order.tolist(), boxes[order].tolist(), strict=True):
        if x + own_width > width:
            x, y = 0, bottom
        corners[index] = x, y
        x, bottom = x + own_width, max(bottom, y + own_height)
    return corners, (width, bottom)


@lru_cache(maxsize=4)
def _tinted(bitmap: Bitmap, colour: tuple[float, ...]) -> Bitmap:
    if colour == Material.colour:
        return bitmap
    table = to_bytes(to_srgb(to_linear(np.arange(256).repeat(4).reshape(256, 4) / 255) * colour))
    return Bitmap.of(table[bitmap.pixels, np.arange(4)])


def _unrolled(paint: Paint, material: Material, faces: Ints) -> tuple[Bytes, Floats]:
    """As much of the endless texture as the faces cover, with a border; and their UVs in that."""
    texture = material.textures.get(BASE)
    if texture is None:
        return np.tile(to_bytes(to_srgb(material.colour)), (2 * BORDER, 2 * BORDER, 1)), np.full(
            (len(faces), 3, 2), 0.5
        )
    places, own_size = paint.places(texture, faces), np.array(texture.bitmap.pixels.shape[1::-1])
    low, high = np.floor(places.min(axis=(0, 1)) * own_size), np.floor(places.max(axis=(0, 1)) * own_size) + 1
    counts = np.minimum(high - low, np.maximum(own_size, LONGEST_SIDE)).astype(int)
    step = (high - low) / counts / own_size
    start, counts = low / own_size - BORDER * step, counts + 2 * BORDER
    tinted = replace(texture, bitmap=_tinted(texture.bitmap, material.colour))
    if (counts - 2 * BORDER == high - low).all():  # texel for texel, so nothing is blended
        across, down = (int(low[axis]) - BORDER + np.arange(counts[axis]) for axis in range(2))
        pixels = tinted.texels(across, down[:, None])
    else:
        columns, rows = (start[axis] + (np.arange(counts[axis]) + 0.5) * step[axis] for axis in range(2))
        pixels = np.stack([to_bytes(tinted.sample(np.column_stack([columns, np.full_like(columns, v)]))) for v in rows])
    return pixels, (places - start) / (step * counts)
