"""Nodes that mend a scene, or change the parts that were clicked."""

from typing import TYPE_CHECKING, Any

from comfy_api.latest import io
from torch import Tensor

from ..st_core.errors import SceneError
from ..st_core.settings import Moving, Plane, Splitting, Tidying
from .editing import edit_schema
from .picks import chosen_for_input, parts_input, picking
from .schema import report, widgets

if TYPE_CHECKING:
    from ..st_core.scene import Scene


class Tidy(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return edit_schema(
            "Tidy",
            "Tidy Scene",
            "Levels a tilted scene, drops specks that hang in the air, and finds objects that were torn in two.",
            *widgets(Tidying, "level", "max_tilt", "drop_floaters", "floater_size", "merge_torn"),
        )

    @classmethod
    def execute(cls, scene: "Scene", **tidying: Any) -> io.NodeOutput:
        from ..st_core.listing import tidying_report

        tidy = scene.tidied(**tidying)
        return io.NodeOutput(tidy, ui=report(*tidying_report(tidy, "Switch on merge_torn, or use Edit Parts.")))


class SplitPart(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        masks = "For the method masks: one for each piece, white on the original picture."
        return edit_schema(
            "SplitPart",
            "Split Part",
            "Cuts the fused part that you click into closed pieces. Run once to see the parts.",
            *widgets(Splitting, "method"),
            parts_input("changes nothing"),
            *widgets(Plane, "axis", "position", "turn"),
            chosen_for_input(),
            io.Mask.Input("masks", optional=True, tooltip=masks),
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls, scene: "Scene", method: str, parts: str, chosen_for: str, masks: Tensor | None = None, **plane: Any
    ) -> io.NodeOutput:
        with picking(scene, parts, chosen_for) as (keys, shown):
            names = [part.name for part in scene.select(*keys)]
            how: dict[str, Any] = {"plane": Plane(**plane)} if Splitting(method).method == "plane" else {}
            if method == "masks" and names:
                if masks is None:
                    raise SceneError("Connect masks, or choose another method.")
                how["masks"] = masks.reshape(-1, *masks.shape[-2:]).float().cpu().numpy()
            lines = []
            for name in names:
                count, scene = len(scene.parts), scene.split(name, **how)
                lines.append(f"Cut off {name}: {', '.join(part.name for part in scene.parts[count:])}")
            return io.NodeOutput(scene, ui=shown | report(*lines or ["Nothing is selected."]))


class MoveParts(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return edit_schema(
            "MoveParts",
            "Move Parts",
            "Moves, turns and scales the parts that you click, as one. Run once to see them.",
            parts_input("changes nothing"),
            *widgets(Moving, "x", "y", "z", "turn", "pitch", "roll", "scale"),
            chosen_for_input(),
            is_output_node=True,
        )

    @classmethod
    def execute(cls, scene: "Scene", parts: str, chosen_for: str, **movement: float) -> io.NodeOutput:
        with picking(scene, parts, chosen_for) as (keys, shown):
            return io.NodeOutput(scene.moved(*keys, **movement), ui=shown)


class RecolourParts(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return edit_schema(
            "RecolourParts",
            "Recolour Parts",
            "Gives the parts that you click one flat colour. Run once to see them.",
            parts_input("changes nothing"),
            io.String.Input("colour", default="#c8c8c8", tooltip="As in CSS: #b5651d, teal or rgb(181, 101, 29)."),
            chosen_for_input(),
            is_output_node=True,
        )

    @classmethod
    def execute(cls, scene: "Scene", parts: str, colour: str, chosen_for: str) -> io.NodeOutput:
        with picking(scene, parts, chosen_for) as (keys, shown):
            return io.NodeOutput(scene.recoloured(*keys, colour=colour), ui=shown)


NODES = [Tidy, SplitPart, MoveParts, RecolourParts]
