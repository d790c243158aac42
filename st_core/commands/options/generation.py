"""The options of `generate` and `demo`."""

import argparse
from pathlib import Path

from ...recipe import Recipe
from ...settings import Choosing, Colouring, Dressing, TidyingStage
from ...settings.segments import Segmenting
from ...weights import EXAMPLE_PICTURES
from ..arguments import AddCommand, add_device, add_settings
from .editing import add_output
from .naming import add_naming


def declare(command: AddCommand) -> None:
    generate = command("generation.generate", "Turn pictures into scenes. Run it again to resume.")
    generate.add_argument("pictures", type=Path, nargs="+", metavar="PICTURE", help="files, or folders of pictures")
    add_model(generate)
    demo = command("generation.demo", "Turn a bundled picture into a scene with the mini model.")
    demo.add_argument("--picture", choices=list(EXAMPLE_PICTURES), default=next(iter(EXAMPLE_PICTURES), None))
    for sub in (generate, demo):
        add_output(sub, "gets a folder for each scene")
        sub.add_argument("--mask", type=Path, metavar="FILE", help="the foreground, in either polarity")
        sub.add_argument("--paint-a", type=Path, metavar="FILE", help="white where the picture should go to volume A")
        sub.add_argument("--paint-b", type=Path, metavar="FILE", help="white where it should go to volume B")
        text = "a mask for each object (files or a folder), or a map of labels: touching ones get different volumes"
        sub.add_argument("--object-masks", type=Path, nargs="+", action="extend", metavar="FILE", help=text)
        add_settings(sub, Segmenting.specs())
        add_settings(sub.add_argument_group("tidying"), TidyingStage.specs())
        add_settings(sub.add_argument_group("colouring"), Dressing.specs() | Colouring.specs())
        add_settings(sub.add_argument_group("choosing"), Choosing.specs())
        add_naming(sub)
        add_recipe(sub, seeds=True)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="partpacker", help="partpacker, mini, or a folder of weights [partpacker]")


def add_recipe(parser: argparse.ArgumentParser, seeds: bool) -> None:
    add_device(parser)
    specs = Recipe.specs()
    if seeds:
        text = "one seed or several; each gives a scene [0]"
        parser.add_argument("--seed", dest="seeds", type=int, nargs="+", action="extend", metavar="N", help=text)
        del specs["seed"]
    for title, group in vars(Recipe()).items():
        own = {name: specs.pop(name) for name in group.specs() if name in specs}
        add_settings(parser.add_argument_group(title.replace("_", " ")), own)
