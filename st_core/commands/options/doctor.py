"""The options of `doctor`."""

from pathlib import Path

from ...recipe import Recipe
from ...settings import Spec
from ..arguments import AddCommand, add_device, add_settings
from .generation import add_model


def trial_specs() -> dict[str, Spec]:
    return {name: Recipe.specs()[name] for name in ("seed", "preset", "steps", "tokens", "resolution")}


def declare(command: AddCommand) -> None:
    doctor = command("doctor.doctor", "Check the device, the kernels and the weights, for a bug report.")
    doctor.add_argument("folders", type=Path, nargs="*", metavar="FOLDER", help="more places to look for weights")
    add_device(doctor)
    text = "also compare the networks with float32 on the CPU, and run a bundled picture gated and ungated"
    doctor.add_argument("--weights", action="store_true", help=text)
    add_model(doctor)
    doctor.add_argument("--download", action="store_true", help="fetch missing weights: 7.7 GB for partpacker")
    add_settings(doctor.add_argument_group("with --weights"), trial_specs())
