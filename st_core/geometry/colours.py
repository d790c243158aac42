"""Colours as people pick them, in sRGB bytes, and as glTF and USD hold them, in linear light."""

import colorsys

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Bytes, Floats

Colour = tuple[int, int, int]  # sRGB
WHITE = (255, 255, 255)


def part_colour(index: int) -> Colour:
    """Hues a golden angle apart, so that neighbours in the list never look alike."""
    rgb = colorsys.hsv_to_rgb((0.58 + 0.381966 * index) % 1, (0.45, 0.62, 0.55)[index % 3], (0.85, 0.95)[index % 2])
    red, green, blue = (round(255 * channel) for channel in rgb)
    return red, green, blue


LABEL_COLOURS = frozenset(map(part_colour, range(1000)))  # more than any scene has parts


def to_linear(srgb: ArrayLike) -> Floats:
    """RGB or RGBA [..., 3 or 4] in [0, 1]. Alpha stays as it is."""
    values = np.array(srgb, float)
    rgb = values[..., :3]
    rgb[...] = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return values


def to_srgb(linear: ArrayLike) -> Floats:
    values = np.array(linear, float).clip(0, 1)
    rgb = values[..., :3]
    rgb[...] = np.where(rgb <= 0.0031308, rgb * 12.92, 1.055 * rgb ** (1 / 2.4) - 0.055)
    return values


def to_bytes(values: Floats) -> Bytes:
    return np.rint(255 * values.clip(0, 1)).astype(np.uint8)


def to_rgba(colours: Floats) -> Floats:
    """Opaque, where colours [..., 3 or 4] have no alpha."""
    return colours if colours.shape[-1] == 4 else np.concatenate([colours, np.ones_like(colours[..., :1])], axis=-1)


def nearest_colour(linear: ArrayLike) -> Colour:
    red, green, blue = to_bytes(to_srgb(linear))[:3].tolist()
    return red, green, blue
