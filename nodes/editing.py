"""Nodes that take a scene to a scene."""

from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from ..st_core.settings import Editing, Placing, Simplifying
from .picks import chosen_for_input, parts_input, picking
from .schema import report, scene_input, scene_output, schema, widgets

if TYPE_CHECKING:
    from ..st_core.scene import Scene


def edit_schema(name: str, title: str, description: str, *inputs: io.Input, **fields: Any) -> io.Schema:
    fields = {
        "inputs": [scene_input(), *inputs],
        "outputs": [scene_output()],
        "has_intermediate_output": True,
        **fields,
    }
    return schema(name, title, description, category="edit", **fields)


class SeparateParts(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return edit_schema("SeparateParts", "Separate Parts", "Cuts overlaps away, and keeps a duplicate only once.")

    @classmethod
    def execute(cls, scene: "Scene") -> io.NodeOutput:
        separated = scene.separated()
        return io.NodeOutput(separated, ui=report(separated.summary()))


class EditParts(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return edit_schema(
            "EditParts",
            "Edit Parts",
            "Drops, keeps, merges or renames the parts that you click. Run once to see them.",
            *widgets(Editing, "action"),
            parts_input("changes nothing"),
            io.String.Input("new_names", default="", tooltip="For rename and merge: one name, or one for each part."),
            chosen_for_input(),
            is_output_node=True,
        )

    @classmethod
    def execute(cls, scene: "Scene", action: str, parts: str, new_names: str, chosen_for: str) -> io.NodeOutput:
        from ..st_core.selection import apply_edit

        with picking(scene, parts, chosen_for) as (keys, shown):
            return io.NodeOutput(apply_edit(scene, action, keys, new_names) if keys else scene, ui=shown)


class Simplify(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        description = "Brings the scene down to a face budget. Every part survives and stays closed."
        return edit_schema("Simplify", "Simplify Scene", description, *widgets(Simplifying, "faces", "min_faces"))

    @classmethod
    def execute(cls, scene: "Scene", faces: int, min_faces: int) -> io.NodeOutput:
        simplified = scene.simplified(faces, min_faces)
        return io.NodeOutput(simplified, ui=report(simplified.summary()))


class Place(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        size_of = "A part whose size you know, by name or index: size and measure are then its. Empty is the scene."
        return edit_schema(
            "Place",
            "Place Scene",
            "Gives the scene a size in metres, and centres it with its walkable surface at height 0.",
            *widgets(Placing, "size", "measure"),
            *widgets(Placing, "zero", optional=True),
            io.String.Input("size_of", default="", optional=True, tooltip=size_of),
        )

    @classmethod
    def execute(cls, scene: "Scene", size_of: str = "", **placing: Any) -> io.NodeOutput:
        placed = scene.placed(**placing, size_of=size_of.strip() or None)
        width, height, depth = placed.bounds[1] - placed.bounds[0]
        return io.NodeOutput(placed, ui=report(f"{width:.3g} m wide, {height:.3g} m high, {depth:.3g} m deep"))


NODES = [SeparateParts, EditParts, Simplify, Place]
