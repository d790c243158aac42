"""The command line's parser, put together from each family's options."""

import argparse
from typing import NoReturn

from ..version import VERSION
from .options import analysis, doctor, editing, generation, matching, redoing, varying


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="scenetransporter", description="One picture to a 3D scene of separate objects.")
    parser.add_argument("--version", action="version", version=VERSION)
    parser.add_argument("--traceback", action="store_true", help="show where an error came from, for a bug report")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(handler: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(handler.split(".")[1], help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(handler=handler)
        return sub

    for family in (generation, redoing, varying, matching, editing, analysis, doctor):
        family.declare(command)
    return parser
