"""Overriding what simulators are told of parts."""

from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from ..st_core.settings.physics import Labelling
from .editing import edit_schema
from .picks import chosen_for_input, parts_input, picking
from .schema import checked, report, settings_from, widgets

if TYPE_CHECKING:
    from ..st_core.scene import Scene


@checked(Labelling)
class SetPhysics(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return edit_schema(
            "SetPhysics",
            "Set Physics",
            "Sets static or free, kind, mass and friction for the parts that you click. Run once to see them.",
            parts_input("changes nothing"),
            *widgets(Labelling, "motion", "kind", "density", "mass", "friction", "reset"),
            chosen_for_input(),
            is_output_node=True,
        )

    @classmethod
    def execute(cls, scene: "Scene", parts: str, chosen_for: str, **labels: Any) -> io.NodeOutput:
        with picking(scene, parts, chosen_for) as (keys, shown):
            scene = scene.labelled(*keys, **settings_from(Labelling, labels).changes())
            return io.NodeOutput(scene, ui=shown | report(*_kinds(scene)))


def _kinds(scene: "Scene") -> list[str]:
    """A line for each kind: its parts, with what has been set for them."""
    by_kind: dict[str, list[str]] = {}
    for part in scene.parts:
        stated = ", ".join(f"{name} {value}".lower() for name, value in part.labels.stated().items())
        by_kind.setdefault(scene.kinds[part.name], []).append(f"{part.name} ({stated})" if stated else part.name)
    return [f"{kind}: {', '.join(names)}" for kind, names in by_kind.items()]


NODES = [SetPhysics]
