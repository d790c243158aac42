"""The options of `edit`, `render` and `parts`, and those of every command that writes a scene's folder."""

import argparse
from pathlib import Path
from typing import Any

from ...settings import Exporting, Moving, Placing, Rendering, Replacing, Simplifying, Tidying
from ...settings.exporting import FORMATS
from ..arguments import AddCommand, add_device, add_settings
from .naming import add_naming


def declare(command: AddCommand) -> None:
    edit = command("editing.edit", "Edit a saved scene, or a folder of them, in the order listed here, and export it.")
    edit.add_argument("scene", type=Path, metavar="SCENE", help="a GLB, a scene's folder, or a folder of either")

    def step(option: str, values: str, text: str, **options: Any) -> None:
        """An edit that may be given several times."""
        names = tuple(values.split())
        shape: dict[str, Any] = {"metavar": names, "nargs": len(names)} if len(names) > 1 else {"metavar": values}
        edit.add_argument(option, action="append", default=[], help=text, **shape | options)

    step("--replace", "PARTS FILE", "put a mesh in the place of a part, or of each of several")
    add_settings(edit, Replacing.specs())
    edit.add_argument("--tidy", action="store_true", help="level and drop floaters; each of the next five implies it")
    add_settings(edit, Tidying.specs())
    step("--keep", "PARTS", "names, indices or kinds, between commas: table,3,kind:wall")
    step("--drop", "PARTS", "indices count in the saved scene")
    step("--merge", "PARTS", "like the other edits, it may be given several times")
    step("--split", "PARTS", "cut each at its neck; the smaller piece is called NAME_2")
    step("--split-plane", "PART AXIS POSITION TURN", "across x, y or z; from 0 to 1; turned by these degrees")
    step("--split-masks", "PART MASK", "a piece for each mask on the scene's picture, white on black", nargs="+")
    step("--scale", "PARTS FACTOR", "about the centre of their bottom")
    for angle in ("roll", "pitch", "turn"):
        step(f"--{angle}", "PARTS DEGREES", Moving.specs()[angle].help)
    step("--move", "PARTS X Y Z", "right, up and to the front, in the saved scene's units")
    step("--recolour", "PARTS COLOUR", "such as '#b5651d' or teal")
    step("--kind", "PARTS KIND", "ground, wall, prop or fixture")
    step("--density", "PARTS N", "in kg per cubic metre")
    step("--mass", "PARTS N", "in kg, for each of them")
    step("--friction", "PARTS N", "the coefficient of sliding friction")
    step("--static", "PARTS", "simulators hold them in place")
    step("--free", "PARTS", "simulators let them move, even if they will fall")
    step("--automatic", "PARTS", "forget all that was set for them, before any of these six")
    step("--rename", "PART NAME", "the other edits take the old name")
    edit.add_argument("--separate", action="store_true", help="cut overlaps away")
    add_device(add_naming(edit))
    edit.add_argument("--size-of", metavar="PART", help="--size and --measure are this part's, not the scene's")
    add_output(edit, "the new scene's folder; for a folder of scenes, it gets a folder for each")

    render = command("editing.render", "Draw a saved scene in its colours.")
    render.add_argument("scene", type=Path, metavar="GLB")
    render.add_argument("--out", type=Path, required=True, metavar="PNG")
    add_settings(render, Rendering.specs())

    parts = command("editing.parts", "List a saved scene's parts: their numbers, names, kinds, sizes and supports.")
    parts.add_argument("scene", type=Path, metavar="GLB")


def add_output(parser: argparse.ArgumentParser, out: str) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=out)
    group = parser.add_argument_group("finishing", "--faces simplifies the scene, and --size places it.")
    add_settings(group, Simplifying.specs() | Placing.specs(), show_defaults=False)
    text = "what to write beside scene.glb and manifest.json; glb, obj, ply and stl are per part [glb preview]"
    group.add_argument("--formats", nargs="*", choices=FORMATS, help=text)
    add_settings(parser.add_argument_group("exporting"), Exporting.options())
