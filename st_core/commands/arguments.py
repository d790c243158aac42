"""Every command's options, made from the library's settings."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from ..errors import SceneError
from ..recipe import Recipe
from ..settings import Measuring, Placing, Probing, Rendering, Replacing, Simplifying, Spec
from ..settings.exporting import FORMATS
from ..version import VERSION
from ..weights import EXAMPLE_PICTURES


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def given(args: argparse.Namespace, specs: Mapping[str, Spec]) -> dict[str, Any]:
    """Those of the settings that were typed."""
    return {name: value for name in specs if (value := getattr(args, name, None)) is not None}


def _checked(name: str, spec: Spec) -> Callable[[str], Any]:
    """Refuses a bad value while parsing, before seconds go on importing torch."""

    def number(text: str) -> Any:
        try:
            return spec.check(name, spec.kind(text))
        except SceneError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return number


def _add_settings(parser: Any, specs: Mapping[str, Spec], show_defaults: bool = True) -> None:
    for name, spec in specs.items():
        default = f" [{spec.default}]" if show_defaults and spec.default is not None else ""
        options: dict[str, Any] = (
            {"choices": spec.choices} if spec.choices else {"type": _checked(name, spec), "metavar": "N"}
        )
        if spec.kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        parser.add_argument(f"--{name.replace('_', '-')}", help=(spec.help + default).replace("%", "%%"), **options)


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="partpacker", help="partpacker, mini, or a folder of weights [partpacker]")


def _add_recipe(parser: argparse.ArgumentParser, seeds: bool) -> None:
    parser.add_argument("--device", help="cuda, cuda:1, mps or cpu [the best there is]")
    specs = Recipe.specs()
    if seeds:
        text = "one seed or several; each gives a scene [0]"
        parser.add_argument("--seed", dest="seeds", type=int, nargs="+", action="extend", metavar="N", help=text)
        del specs["seed"]
    for title, group in vars(Recipe()).items():
        own = {name: specs.pop(name) for name in group.specs() if name in specs}
        _add_settings(parser.add_argument_group(title.replace("_", " ")), own)


def _add_output(parser: argparse.ArgumentParser, out: str) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=out)
    group = parser.add_argument_group("finishing", "--faces simplifies the scene, and --size places it.")
    _add_settings(group, Simplifying.specs() | Placing.specs(), show_defaults=False)
    text = "what to write beside scene.glb and manifest.json; glb, obj, ply and stl are per part [glb preview]"
    group.add_argument("--formats", nargs="*", choices=FORMATS, help=text)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="scenetransporter", description="One picture to a 3D scene of separate objects.")
    parser.add_argument("--version", action="version", version=VERSION)
    parser.add_argument("--traceback", action="store_true", help="show where an error came from, for a bug report")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(handler: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(handler.split(".")[1], help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(handler=handler)
        return sub

    generate = command("generation.generate", "Turn pictures into scenes. Run it again to resume.")
    generate.add_argument("pictures", type=Path, nargs="+", metavar="PICTURE", help="files, or folders of pictures")
    _add_model(generate)
    demo = command("generation.demo", "Turn a bundled picture into a scene with the mini model.")
    demo.add_argument("--picture", choices=list(EXAMPLE_PICTURES), default=next(iter(EXAMPLE_PICTURES), None))
    for sub in (generate, demo):
        _add_output(sub, "gets a folder for each scene")
        sub.add_argument("--mask", type=Path, metavar="FILE", help="the foreground, in either polarity")
        sub.add_argument("--paint-a", type=Path, metavar="FILE", help="white where the picture should go to volume A")
        sub.add_argument("--paint-b", type=Path, metavar="FILE", help="white where it should go to volume B")
        _add_recipe(sub, seeds=True)

    edit = command("editing.edit", "Edit a saved scene, in the order listed here, and export it.")
    edit.add_argument("scene", type=Path, metavar="GLB")
    pair: dict[str, Any] = {"nargs": 2, "action": "append", "default": []}
    edit.add_argument("--replace", metavar=("PART", "GLB"), help="put a changed mesh in a part's place", **pair)
    _add_settings(edit, Replacing.specs())
    edit.add_argument("--keep", action="append", default=[], metavar="PARTS", help="names or indices, between commas")
    edit.add_argument("--drop", action="append", default=[], metavar="PARTS", help="indices count in the saved scene")
    edit.add_argument("--merge", action="append", default=[], metavar="PARTS", help="may be given several times")
    edit.add_argument("--rename", metavar=("PART", "NAME"), help="may be given several times", **pair)
    edit.add_argument("--separate", action="store_true", help="cut overlaps away")
    _add_output(edit, "the new scene's folder")

    render = command("editing.render", "Draw a saved scene in part colours.")
    render.add_argument("scene", type=Path, metavar="GLB")
    render.add_argument("--out", type=Path, required=True, metavar="PNG")
    _add_settings(render, Rendering.specs())

    metrics = command("analysis.metrics", "Print each scene's overlap, as it was before any separation.")
    metrics.add_argument("scenes", type=Path, nargs="+", metavar="GLB")
    metrics.add_argument("--cloud", type=Path, metavar="NPY", help="save one scene's white point cloud")
    _add_settings(metrics, Measuring.specs())

    probe = command("analysis.probe", "Sample a picture, regroup the latent's tokens, and decode the groups.")
    probe.add_argument("picture", type=Path, metavar="PICTURE")
    probe.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new scene's folder")
    _add_model(probe)
    _add_settings(probe.add_argument_group("probing"), Probing.specs())
    _add_recipe(probe, seeds=False)

    ablate = command("analysis.ablate", "Compare the gate's settings over pictures and seeds. Run it again to resume.")
    ablate.add_argument("pictures", type=Path, nargs="+", metavar="PICTURE", help="files, or folders of pictures")
    ablate.add_argument("--out", type=Path, required=True, metavar="DIR", help="keeps each run's figures")
    ablate.add_argument("--rows", nargs="+", metavar="ROW", help="only these rows, such as a.1 a.3 [all]")
    ablate.add_argument("--clouds", action="store_true", help="also save each scene's white point cloud")
    _add_model(ablate)
    _add_recipe(ablate, seeds=True)

    doctor = command("doctor.doctor", "Check the device, the kernel and the weights, for a bug report.")
    doctor.add_argument("folders", type=Path, nargs="*", metavar="FOLDER", help="more places to look for weights")
    return parser
