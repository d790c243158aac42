"""The `scenetransporter` command. A command's code is imported only when it runs, so that help is instant."""

import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

from PIL import Image

from .commands.parser import build_parser
from .errors import one_line

INTERRUPTED = 130
RESUMING = ("generate", "demo", "ablate")


def main(argv: Sequence[str] | None = None) -> int:
    # A redirected Windows console cannot print every file name.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = build_parser().parse_args(argv)
    Image.MAX_IMAGE_PIXELS = None  # our own limit is checked instead; Pillow's refuses 200-megapixel phone photos
    module, function = args.handler.split(".")
    try:
        return int(getattr(import_module(f".commands.{module}", __package__), function)(args) or 0)
    except KeyboardInterrupt:
        print("scenetransporter: interrupted." + " The same command resumes." * (function in RESUMING), file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if args.traceback:
            raise
        print(f"scenetransporter: {one_line(error)}", file=sys.stderr)
        return 1
