"""Our socket types, and widgets made from the library's settings."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from typing import Any, TypeVar

from comfy_api.latest import io

from ..st_core.errors import SceneError
from ..st_core.settings import Settings, Spec

EncoderType = io.Custom("SCENETRANSPORTER_ENCODER")
DecoderType = io.Custom("SCENETRANSPORTER_DECODER")
FrameType = io.Custom("SCENETRANSPORTER_FRAME")
SceneType = io.Custom("SCENETRANSPORTER_SCENE")
TraceType = io.Custom("SCENETRANSPORTER_TRACE")

Group = TypeVar("Group", bound=Settings)
Node = TypeVar("Node", bound=type[io.ComfyNode])


def schema(name: str, title: str, description: str, *, category: str = "", **fields: Any) -> io.Schema:
    return io.Schema(
        node_id=f"SceneTransporter{name}",
        display_name=title,
        description=description,
        category=f"SceneTransporter/{category}".rstrip("/"),
        **fields,
    )


def scene_input() -> io.Input:
    return SceneType.Input("scene", tooltip="From Decode Parts, Load Scene or an edit.")


def scene_output(tooltip: str = "Named parts, for an edit or for Save Scene.", **options: Any) -> io.Output:
    return SceneType.Output(display_name="scene", tooltip=tooltip, **options)


def widgets(group: type[Settings], *names: str, hidden: bool = False, optional: bool = False) -> list[io.Input]:
    """The names are spelt out by each node, because saved workflows depend on their order.

    Widgets that a released node gains go last and are optional, since saved prompts lack them.
    """
    return [_widget(name, group.specs()[name], {"advanced": hidden, "optional": optional}) for name in names]


def _widget(name: str, spec: Spec, options: dict[str, Any]) -> io.Input:
    if spec.choices:
        return io.Combo.Input(name, options=list(spec.choices), default=spec.default, tooltip=spec.help, **options)
    if spec.kind is bool:
        return io.Boolean.Input(name, default=spec.default, tooltip=spec.help, **options)
    # A widget cannot be empty, so 0 stands for unset.
    default, low = (0, 0) if spec.default is None else (spec.default, spec.low)
    if spec.default is None:
        options = {**options, "display_name": f"{name} (0: auto)"}
    options = {
        **options,
        "default": default,
        "min": low,
        "max": spec.high,
        "tooltip": spec.help.replace("Unset", "At 0"),
    }
    if spec.kind is int:
        return io.Int.Input(name, control_after_generate=name == "seed", **options)
    return io.Float.Input(name, step=0.1 if abs(spec.default or spec.high) > 1 else 0.01, round=0.001, **options)


def settings_from(group: type[Group], values: Mapping[str, Any]) -> Group:
    specs = group.specs()
    return group(
        **{name: None if specs[name].default is None and value == 0 else value for name, value in values.items()}
    )


def checked(group: type[Settings]) -> Callable[[Node], Node]:
    """Has a node refuse, before anything runs, what lies between 0 (unset) and a setting's lowest value.

    ComfyUI leaves the whole range check to us for the inputs that the function names, so it names only those.
    """
    specs = {name: spec for name, spec in group.specs().items() if spec.default is None}
    names = [name for name, spec in specs.items() if spec.low > (1 if spec.kind is int else 0)]

    def validate_inputs(cls: type, **values: Any) -> bool | str:
        try:
            for name, value in values.items():
                specs[name].check(name, value or None)  # a linked input is None until the graph runs
        except SceneError as error:
            return f"{error} 0 means automatic."
        return True

    parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("cls", *names)]
    validate_inputs.__signature__ = Signature(parameters)  # type: ignore[attr-defined]

    def decorate(node: Node) -> Node:
        node.validate_inputs = classmethod(validate_inputs)
        return node

    return decorate


def report(*lines: str) -> dict[str, list[str]]:
    """Text that web/report.js shows on the node."""
    return {"scenetransporter_report": ["\n".join(lines)]}
