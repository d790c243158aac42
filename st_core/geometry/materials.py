"""Materials and their textures, with glTF's meanings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from ..errors import SceneError
from ..threads import cached
from .arrays import Bytes, Floats, Ints
from .colours import Colour, to_linear

REPEAT, CLAMP, MIRROR, NEAREST = 10497, 33071, 33648, 9728
BASE, METAL_ROUGH, NORMAL, OCCLUSION, GLOW = SLOTS = (
    "baseColorTexture",
    "metallicRoughnessTexture",
    "normalTexture",
    "occlusionTexture",
    "emissiveTexture",
)


@dataclass(frozen=True)
class Bitmap:
    """A picture as its file's bytes, which are saved again untouched, and decoded only when something looks."""

    data: bytes = field(repr=False)
    kind: str = "png"  # or "jpeg" or "webp"

    @classmethod
    def of(cls, pixels: Bytes) -> "Bitmap":
        """From RGB or RGBA [H, W, 3 or 4]."""
        file = BytesIO()
        Image.fromarray(pixels[..., :3] if (pixels[..., 3:] == 255).all() else pixels).save(
            file, "PNG", compress_level=3
        )
        return cls(file.getvalue())

    @cached
    def pixels(self) -> Bytes:
        """RGBA [H, W, 4]."""
        try:
            image: Image.Image = Image.open(BytesIO(self.data))
            if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return np.asarray(image.convert("RGBA"))
        except OSError as error:
            raise SceneError(f"A texture is damaged ({error}). Export the model again.") from error

    def as_kind(self, *kinds: str) -> "Bitmap":
        """Itself if it is of one of these kinds, or else a PNG."""
        return self if self.kind in kinds else Bitmap.of(self.pixels)


@dataclass(frozen=True)
class Texture:
    """A bitmap, and how UVs lead into it. V counts from the top."""

    bitmap: Bitmap
    uv_set: int = 0
    offset: tuple[float, ...] = (0.0, 0.0)
    rotation: float = 0.0
    scale: tuple[float, ...] = (1.0, 1.0)
    wrap: tuple[int, int] = (REPEAT, REPEAT)
    filters: tuple[int | None, int | None] = (None, None)  # when magnified, and when minified
    strength: float = 1.0  # of a normal map, or of occlusion

    def coordinates(self, uv: Floats) -> Floats:
        """UVs [..., 2] of its set -> places in the bitmap."""
        cos, sin = np.cos(self.rotation), np.sin(self.rotation)
        return np.asarray((uv * self.scale) @ np.array([[cos, -sin], [sin, cos]]) + self.offset)

    def texels(self, column: Ints, row: Ints) -> Bytes:
        """RGBA [..., 4] of the bitmap, as it goes on beyond its sides."""
        height, width = (pixels := self.bitmap.pixels).shape[:2]
        index = _wrapped(row, height, self.wrap[1]) * width + _wrapped(column, width, self.wrap[0])
        return pixels.reshape(-1, 4).take(index, axis=0)

    def sample(self, places: Floats) -> Floats:
        """RGBA [P, 4] in [0, 1], as stored, at places [P, 2] in the bitmap."""
        spots = np.multiply(places.T, np.array(self.bitmap.pixels.shape[1::-1])[:, None], order="C")
        if self.filters[0] == NEAREST:
            return self.texels(*np.floor(spots).astype(int)) / 255
        whole = np.floor(spots - 0.5)
        (column, row), (right, down) = whole.astype(int), (spots - 0.5 - whole)[..., None].astype(np.float32)
        upper, lower = (
            self.texels(column, r) * (1 - right) + self.texels(column + 1, r) * right for r in (row, row + 1)
        )
        return np.asarray((upper * (1 - down) + lower * down) / 255)


def _wrapped(index: Ints, size: int, mode: int) -> Ints:
    if mode == MIRROR:
        return np.minimum(index % (2 * size), (-1 - index) % (2 * size))
    return index.clip(0, size - 1) if mode == CLAMP else index % size


@dataclass(frozen=True, eq=False)
class Material:
    """Matte and white by default. Parts share one by holding the same object."""

    name: str | None = None
    colour: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)  # linear RGBA
    metallic: float = 0.0
    roughness: float = 0.8
    glow: tuple[float, ...] = (0.0, 0.0, 0.0)
    alpha_mode: str = "OPAQUE"  # or "MASK" or "BLEND"
    alpha_cutoff: float = 0.5
    double_sided: bool = False
    # By slot: one of SLOTS, or "<extension>/<its key>".
    textures: Mapping[str, Texture] = field(default_factory=dict)
    # The numbers of glass, sheen and the like, by extension. Only glTF can hold them.
    extensions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def plain(cls, colour: Colour) -> "Material":
        return cls(colour=(*to_linear(np.array(colour) / 255).tolist(), 1.0))

    @property
    def is_plain(self) -> bool:
        """Whether its colour is all there is to it."""
        return vars(self) | {"colour": Material.colour} == vars(Material())

    @property
    def transmission(self) -> float:
        """1 for clear glass."""
        return float(self.extensions.get("KHR_materials_transmission", {}).get("transmissionFactor", 0))

    def base_colour(self, sample: Callable[[Texture], Floats]) -> Floats:
        """Linear RGBA, given a way to sample a texture."""
        return np.array(self.colour) * (to_linear(sample(self.textures[BASE])) if BASE in self.textures else 1)

    def scaled(self, factor: float) -> "Material":
        """For a mesh that many times as large: glass gives its thickness in the mesh's units."""
        name = "KHR_materials_volume"
        if name not in self.extensions:
            return self
        volume = {**self.extensions[name], "thicknessFactor": factor * self.extensions[name].get("thicknessFactor", 0)}
        return replace(self, extensions={**self.extensions, name: volume})
