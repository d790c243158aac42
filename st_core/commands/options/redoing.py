"""The options of `redo`."""

from pathlib import Path

from ...settings import Sampling
from ...settings.redoing import Redoing
from ..arguments import AddCommand, add_device, add_settings
from .editing import add_output


def declare(command: AddCommand) -> None:
    redo = command("redoing.redo", "Sample some parts of a saved scene again. The others stay exactly as they are.")
    redo.add_argument("scene", type=Path, metavar="SCENE", help="a scene's folder, or the scene.glb in it")
    redo.add_argument("parts", metavar="PARTS", help="names, indices or kinds, between commas: chair,3")
    redo.add_argument("--picture", type=Path, metavar="FILE", help="what it was made from [the folder's picture.png]")
    redo.add_argument("--mask", type=Path, metavar="FILE", help="the foreground, if --picture was used with one")
    redo.add_argument("--model", help="partpacker, mini, or a folder of weights [whichever of the first two made it]")
    add_device(redo)
    add_settings(redo, Redoing.specs())
    group = redo.add_argument_group("sampling", "The seed is 0 unless given. Preset, steps and cfg are the scene's.")
    add_settings(group, Sampling.specs(), show_defaults=False)
    add_output(redo, "the new scene's folder")
