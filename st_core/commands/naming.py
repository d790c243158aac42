"""The naming options, for every command that has them."""

from argparse import Namespace

from ..dressing import Namer
from ..errors import SceneError, optional_module
from ..settings import Naming
from .arguments import given


def namer_of(args: Namespace) -> Namer | None:
    """Finds or fetches SigLIP now, so that a long batch is refused at its start."""
    settings = given(args, Naming.specs())
    if not (args.name_parts or args.words or args.siglip or settings):
        return None
    from ..devices import pick_device
    from ..matching.siglip import siglip_folder
    from ..matching.words import read_words

    words, device = read_words(args.words) if args.words else None, str(pick_device(args.device))
    if args.siglip and not args.siglip.is_dir():
        raise SceneError(f"--siglip names a folder, and there is no folder {args.siglip}.")
    optional_module("transformers", "transformers", "Naming parts")
    return Namer(Naming(**settings), words, args.siglip or siglip_folder(), device)
