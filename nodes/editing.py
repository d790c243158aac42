"""Nodes that take a scene to a scene, or to a picture."""

from typing import TYPE_CHECKING, Any

import numpy as np
from comfy_api.latest import io

from .. import st_core as st
from ..st_core.settings import Editing, Placing, Rendering, Simplifying
from .previews import as_image, temporary_png
from .schema import report, scene_input, scene_output, schema, widgets

if TYPE_CHECKING:
    from ..st_core.scene import Scene

# (azimuth, elevation)
VIEWPOINTS = {"Front": (35, 30), "Left": (-55, 30), "Back": (215, 30), "Top": (0, 90)}
PICKER_SIZE = 448
PARTS_HELP = 'Names or indices, between commas: 0, part_003, "a name, with a comma".'
STALE = (
    "Edit Parts: the selection was made for a different scene, so it was not applied. "
    "Pick the parts again, or press Use anyway."
)


def _edit_schema(name: str, title: str, description: str, *inputs: io.Input, **fields: Any) -> io.Schema:
    fields = {"inputs": [scene_input(), *inputs], "outputs": [scene_output()], **fields}
    return schema(name, title, description, category="edit", **fields)


class SeparateParts(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _edit_schema("SeparateParts", "Separate Parts", "Cuts overlaps away, and keeps a duplicate only once.")

    @classmethod
    def execute(cls, scene: "Scene") -> io.NodeOutput:
        separated = scene.separated()
        return io.NodeOutput(separated, ui=report(separated.summary()))


class EditParts(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _edit_schema(
            "EditParts",
            "Edit Parts",
            "Drops, keeps, merges or renames the parts that you click. Run once to see them.",
            *widgets(Editing, "action"),
            io.String.Input(
                "parts", default="", tooltip=f"{PARTS_HELP} Clicking fills this in. Empty changes nothing."
            ),
            io.String.Input("new_names", default="", tooltip="For rename and merge: one name, or one for each part."),
            io.String.Input(
                "chosen_for",
                default="",
                tooltip="The scene that the parts were clicked in. Empty applies the selection to any scene.",
                advanced=True,
            ),
            is_output_node=True,
        )

    @classmethod
    def execute(cls, scene: "Scene", action: str, parts: str, new_names: str, chosen_for: str) -> io.NodeOutput:
        from ..st_core.selection import apply_edit

        shown = {"scenetransporter_parts": [_picker(scene)]}
        if parts.strip() and chosen_for.strip() not in ("", scene.fingerprint):
            # Blocking, unlike raising, still shows the new scene to pick from.
            return io.NodeOutput(scene, ui=shown, block_execution=STALE)
        return io.NodeOutput(apply_edit(scene, action, parts, new_names) if parts.strip() else scene, ui=shown)


def _picker(scene: "Scene") -> dict[str, Any]:
    """What web/edit_parts.js shows. In the `owners` pictures, a pixel's colour is 1 + its part's index."""
    views = []
    for title, (azimuth, elevation) in VIEWPOINTS.items():
        view = st.render(scene, Rendering(PICKER_SIZE, azimuth, elevation))
        owners = (view.parts[..., None] + 1 >> np.array([16, 8, 0])).astype(np.uint8)
        views.append({"title": title, "picture": temporary_png(view.pixels), "owners": temporary_png(owners)})
    parts = [{"name": part.name, "colour": part.colour, "faces": len(part.faces)} for part in scene.parts]
    return {"fingerprint": scene.fingerprint, "parts": parts, "views": views}


class Simplify(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        description = "Brings the scene down to a face budget. Every part survives and stays closed."
        return _edit_schema("Simplify", "Simplify Scene", description, *widgets(Simplifying, "faces", "min_faces"))

    @classmethod
    def execute(cls, scene: "Scene", faces: int, min_faces: int) -> io.NodeOutput:
        simplified = scene.simplified(faces, min_faces)
        return io.NodeOutput(simplified, ui=report(simplified.summary()))


class Place(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        description = "Gives the scene a size in metres, and centres it with its floor at height 0."
        return _edit_schema("Place", "Place Scene", description, *widgets(Placing, "size", "measure"))

    @classmethod
    def execute(cls, scene: "Scene", size: float, measure: str) -> io.NodeOutput:
        return io.NodeOutput(scene.placed(size, measure))


class RenderScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _edit_schema(
            "RenderScene",
            "Render Scene",
            "Draws the scene in part colours, assembled or exploded.",
            *widgets(Rendering, "image_size", "azimuth", "elevation", "explode"),
            outputs=[io.Image.Output()],
        )

    @classmethod
    def execute(cls, scene: "Scene", **rendering: Any) -> io.NodeOutput:
        return io.NodeOutput(as_image([st.render(scene, Rendering(**rendering)).pixels]))


NODES = [SeparateParts, EditParts, Simplify, Place, RenderScene]
