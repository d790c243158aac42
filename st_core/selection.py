"""Edits as people type them, in a node's widgets or on the command line."""

import re
from collections.abc import Iterable, Sequence

from .errors import SceneError
from .geometry.part import Part
from .scene import Scene
from .settings import Editing

# web/picker.js has the same two.
FIELD = re.compile(r'"((?:[^"]|"")*)"|([^,\s][^,\r\n]*)')
NEEDS_QUOTES = re.compile(r'[",]|^\s|\s$')


def split_names(text: str) -> list[str]:
    """Between commas or on lines of their own. A name with a comma, or a space at an end, goes in double quotes."""
    names = (quoted.replace('""', '"') or bare.strip() for quoted, bare in FIELD.findall(text))
    return [name for name in names if name]


def join_names(names: Iterable[str]) -> str:
    """As `split_names` reads them."""
    return ", ".join('"' + name.replace('"', '""') + '"' if NEEDS_QUOTES.search(name) else name for name in names)


def selected(scene: Scene, text: str) -> list[Part]:
    """Empty only if the text is, so that a kind with no parts never passes for no selection."""
    return _found(scene, split_names(text))


def _found(scene: Scene, keys: Sequence[str]) -> list[Part]:
    if not (parts := scene.select(*keys)) and keys:
        raise SceneError(f"The scene has no part of {' or '.join(keys)}.")
    return parts


def apply_edit(scene: Scene, action: str, keys: Sequence[str], new_names: str = "") -> Scene:
    if Editing(action).action == "drop":
        return scene.drop(*keys)
    keys = [part.name for part in _found(scene, keys)]
    if action == "keep":
        return scene.keep(*keys)
    if action == "merge":
        return scene.merge(*keys, name=new_names.strip() or None)
    names = split_names(new_names) if len(keys) > 1 else [new_names.strip()]
    if len(names) == 1 < len(keys):
        names = [f"{names[0]}_{number}" for number in range(1, len(keys) + 1)]
    if len(names) != len(keys):
        raise SceneError(f"There are {len(names)} new names for {len(keys)} parts. Give one, or one for each.")
    return scene.rename(dict(zip(keys, names, strict=True)))
