"""Textures as files beside a model."""

from pathlib import Path

from ..geometry.materials import Bitmap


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
