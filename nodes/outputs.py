"""New files under ComfyUI's output folder, and noticing when they have gone."""

import re
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import folder_paths

from ..st_core.errors import SceneError

UNNAMED = "scene"
REMEMBERED = 256


def output_paths(prefix: str, suffix: str = "") -> Iterator[Path]:
    """`prefix_00001` and so on, from the next free number. ComfyUI refuses a prefix that leaves the output folder."""
    if re.search(r'[<>:"|?*\x00-\x1f]', prefix):
        raise SceneError(f'filename_prefix {prefix!r} holds one of < > : " | ? *, which file names cannot.')
    *folders, name = (step.strip() for step in re.split(r"[/\\]", prefix))
    prefix = "/".join([*folders, name if name not in ("", ".") else UNNAMED])
    folder, stem, first, *_ = folder_paths.get_save_image_path(prefix, folder_paths.get_output_directory())
    paths = (Path(folder, f"{stem.lstrip('.') or UNNAMED}_{number:05}{suffix}") for number in count(first))
    return (path for path in paths if not path.exists())


def in_output(path: Path) -> str:
    """With forward slashes, as the browser needs it on Windows too."""
    return path.relative_to(folder_paths.get_output_directory()).as_posix()


def inside(root: str, name: str) -> Path:
    """The path that a browser or a workflow names."""
    relative = Path(name)
    if relative.anchor or ".." in relative.parts:
        raise SceneError(f"{name} is outside ComfyUI's input and output folders.")
    return root / relative


@dataclass(frozen=True)
class _Save:
    source: weakref.ref[object]
    options: object
    path: Path
    files: list[Path]


class Saves:
    """ComfyUI skips a save node whose inputs are unchanged, even if what it wrote has been deleted since.

    `losses` is such a node's fingerprint. It makes them all run again, and `once` spares those that lost nothing.
    """

    def __init__(self) -> None:
        self._saves: list[_Save] = []
        self._losses = 0

    def losses(self) -> int:
        whole = [save for save in self._saves[-REMEMBERED:] if all(map(Path.exists, save.files))]
        self._losses += len(self._saves) - len(whole)
        self._saves = whole
        return self._losses

    def once(self, source: object, options: object, write: Callable[[], Path]) -> Path:
        """The file or folder that `write` makes of this very `source`, unless it is there already."""
        for save in self._saves:
            if save.source() is source and save.options == options and all(map(Path.exists, save.files)):
                return save.path
        path = write()
        self._saves.append(_Save(weakref.ref(source), options, path, [path, *path.rglob("*")]))
        return path


saves = Saves()
