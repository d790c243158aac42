"""Options made from the library's settings, and the settings read back from what was typed."""

import argparse
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import SceneError
from ..settings import Spec

# Adds a command, given its handler as "module.function" and its summary.
AddCommand = Callable[[str, str], argparse.ArgumentParser]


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


def add_settings(parser: Any, specs: Mapping[str, Spec], show_defaults: bool = True) -> None:
    for name, spec in specs.items():
        default = f" [{spec.default}]" if show_defaults and spec.default is not None else ""
        options: dict[str, Any] = (
            {"choices": spec.choices} if spec.choices else {"type": _checked(name, spec), "metavar": "N"}
        )
        if spec.kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        parser.add_argument(f"--{name.replace('_', '-')}", help=(spec.help + default).replace("%", "%%"), **options)


def add_device(parser: Any) -> None:
    parser.add_argument("--device", help="cuda, cuda:1, mps or cpu [the best there is]")
