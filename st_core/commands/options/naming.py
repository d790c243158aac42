"""The options that name parts."""

import argparse
from pathlib import Path
from typing import Any

from ...settings import Naming
from ..arguments import add_settings


def add_naming(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("naming", "Any of these names the parts. SigLIP (813 MB) is fetched if need be.")
    group.add_argument("--name-parts", action="store_true", help="give parts nouns for names, such as chair_2")
    group.add_argument("--words", type=Path, metavar="FILE", help="your own nouns, between commas or lines [ours]")
    group.add_argument("--siglip", type=Path, metavar="DIR", help="SigLIP's folder [the Hugging Face cache]")
    add_settings(group, Naming.specs())
    return group
