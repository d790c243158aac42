"""Textures as files."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import SceneError
from ..geometry.materials import Bitmap
from ..limits import MAX_TEXTURE_PIXELS

KINDS = {"PNG": "png", "JPEG": "jpeg", "MPO": "jpeg", "WEBP": "webp"}


def checked_bitmap(data: bytes, name: str) -> Bitmap:
    """Only the header is read, unless the picture is of a kind that glTF cannot hold."""
    too_large = SceneError(f"{name} is a texture of more than {MAX_TEXTURE_PIXELS:,} pixels, which is the limit.")
    try:
        image = Image.open(BytesIO(data), formats=["PNG", "JPEG", "WEBP", "BMP", "TIFF", "TGA"])
        if image.width * image.height > MAX_TEXTURE_PIXELS:
            raise too_large
        return (
            Bitmap(data, KINDS[image.format]) if image.format in KINDS else Bitmap.of(np.array(image.convert("RGBA")))
        )
    except Image.DecompressionBombError as error:
        raise too_large from error
    except OSError as error:
        raise SceneError(f"{name} is damaged, or is not a PNG, JPEG or WebP.") from error


class TextureFiles:
    """Writes each bitmap once, as `<prefix>texture<number>` under the folder."""

    def __init__(self, folder: Path, prefix: str = "") -> None:
        self.folder, self.prefix = folder, prefix
        self._names: dict[Bitmap, str] = {}

    def name(self, bitmap: Bitmap) -> str:
        if bitmap not in self._names:
            name = self._names[bitmap] = f"{self.prefix}texture{len(self._names)}.{bitmap.kind.replace('jpeg', 'jpg')}"
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_bytes(bitmap.data)
        return self._names[bitmap]
