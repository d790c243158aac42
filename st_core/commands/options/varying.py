"""The options of `vary`."""

from dataclasses import replace
from pathlib import Path

from ...settings import Dressing
from ...settings.redoing import Denoising
from ...settings.varying import VARYING_DENOISE, Fitting
from ..arguments import AddCommand, add_settings
from .editing import add_output
from .generation import add_model, add_recipe


def declare(command: AddCommand) -> None:
    vary = command("varying.vary", "Make variations of any scene, at its own size. It needs the released weights.")
    vary.add_argument("scene", type=Path, metavar="SCENE", help="a GLB, glTF, OBJ, PLY or STL file, with y up")
    vary.add_argument("--picture", type=Path, metavar="FILE", help="what guides them [a rendering of the scene]")
    add_settings(vary, {"denoise": replace(Denoising.specs()["denoise"], default=VARYING_DENOISE)} | Fitting.specs())
    add_settings(vary, Dressing.specs())
    vary.set_defaults(denoise=VARYING_DENOISE)
    add_model(vary)
    add_output(vary, "gets a folder for each seed")
    add_recipe(vary, seeds=True)
