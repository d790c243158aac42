"""The options of `colour` and `crops`."""

import argparse
from pathlib import Path

from ...settings import MATCHING_MODEL, Colouring, Cropping, Framing
from ..arguments import AddCommand, add_device, add_settings
from .editing import add_output
from .naming import add_naming


def declare(command: AddCommand) -> None:
    colour = command("matching.colour", "Fit a camera to a picture, and give any scene the picture's colours.")
    crops = command("matching.crops", "Cut each part's own piece, and its mask, out of the scene's picture.")
    for sub in (colour, crops):
        sub.add_argument("scene", type=Path, metavar="GLB")
        sub.add_argument("picture", type=Path, metavar="PICTURE")
        sub.add_argument("--mask", type=Path, metavar="FILE", help="the foreground, in either polarity")
        add_matching(sub)
    add_settings(colour, Colouring.specs())
    add_output(colour, "the new scene's folder")
    add_naming(colour)
    crops.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the pictures")
    crops.add_argument("--parts", default="", metavar="PARTS", help="names or indices, between commas [all]")
    add_settings(crops, Cropping.specs())


def add_matching(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("matching")
    text = f"whose image encoder to use, and nothing else of it: mini, partpacker or a folder [{MATCHING_MODEL}]"
    group.add_argument("--model", default=MATCHING_MODEL, help=text)
    add_device(group)
    add_settings(group, Framing.specs())
