"""Edits as people type them, in a node's widgets or on the command line."""

import csv
from collections.abc import Iterable

from .errors import SceneError
from .geometry.part import Part
from .scene import Scene
from .settings import Editing


def split_names(text: str) -> list[str]:
    """Between commas or on lines of their own; a name that holds a comma goes in double quotes."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def join_names(names: Iterable[str]) -> str:
    """As `split_names` reads them."""
    return ", ".join('"' + name.replace('"', '""') + '"' if {",", '"'} & set(name) else name for name in names)


def selected(scene: Scene, text: str) -> list[Part]:
    """Empty only if the text is, so that a kind with no parts never passes for no selection."""
    keys = split_names(text)
    if not (parts := scene.select(*keys)) and keys:
        raise SceneError(f"The scene has no part of {' or '.join(keys)}.")
    return parts


def apply_edit(scene: Scene, action: str, parts: str, new_names: str = "") -> Scene:
    if Editing(action).action == "drop":
        return scene.drop(*split_names(parts))
    keys = [part.name for part in selected(scene, parts)]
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
