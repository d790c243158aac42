"""The options of `edit`, `render` and `parts`, and those of every command that writes a scene's folder."""

import argparse
from pathlib import Path
from typing import Any

from ...settings import Placing, Rendering, Replacing, Simplifying
from ...settings.exporting import FORMATS
from ..arguments import AddCommand, add_settings


def declare(command: AddCommand) -> None:
    edit = command("editing.edit", "Edit a saved scene, in the order listed here, and export it.")
    edit.add_argument("scene", type=Path, metavar="GLB")
    pair: dict[str, Any] = {"nargs": 2, "action": "append", "default": []}
    edit.add_argument("--replace", metavar=("PART", "GLB"), help="put a changed mesh in a part's place", **pair)
    add_settings(edit, Replacing.specs())
    edit.add_argument("--keep", action="append", default=[], metavar="PARTS", help="names or indices, between commas")
    edit.add_argument("--drop", action="append", default=[], metavar="PARTS", help="indices count in the saved scene")
    edit.add_argument("--merge", action="append", default=[], metavar="PARTS", help="may be given several times")
    edit.add_argument("--rename", metavar=("PART", "NAME"), help="may be given several times", **pair)
    edit.add_argument("--separate", action="store_true", help="cut overlaps away")
    add_output(edit, "the new scene's folder")

    render = command("editing.render", "Draw a saved scene in its colours.")
    render.add_argument("scene", type=Path, metavar="GLB")
    render.add_argument("--out", type=Path, required=True, metavar="PNG")
    add_settings(render, Rendering.specs())

    parts = command("editing.parts", "List a saved scene's parts: their numbers, names, sizes and supports.")
    parts.add_argument("scene", type=Path, metavar="GLB")


def add_output(parser: argparse.ArgumentParser, out: str) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=out)
    group = parser.add_argument_group("finishing", "--faces simplifies the scene, and --size places it.")
    add_settings(group, Simplifying.specs() | Placing.specs(), show_defaults=False)
    text = "what to write beside scene.glb and manifest.json; glb, obj, ply and stl are per part [glb preview]"
    group.add_argument("--formats", nargs="*", choices=FORMATS, help=text)
