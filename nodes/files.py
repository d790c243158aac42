"""Saving scenes under ComfyUI's output folder, and loading them again."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import folder_paths
from comfy_api.latest import io

from .. import st_core as st
from ..st_core.settings import Exporting
from ..st_core.weights import EXAMPLE_SCENE
from .schema import report, scene_input, scene_output, schema, widgets

if TYPE_CHECKING:
    from ..st_core.scene import Scene

EXAMPLE = "example"
IN_OUTPUT = " [output]"


def output_paths(prefix: str, suffix: str = "") -> Iterator[Path]:
    """`prefix_00001` and so on, from the next free number. ComfyUI refuses a prefix that leaves the output folder."""
    if re.search(r'[<>:"|?*\x00-\x1f]', prefix):
        raise st.SceneError(f'filename_prefix {prefix!r} holds one of < > : " | ? *, which file names cannot.')
    folder, stem, first, *_ = folder_paths.get_save_image_path(prefix, folder_paths.get_output_directory())
    return (Path(folder, f"{stem}_{number:05}{suffix}") for number in count(first))


def in_output(path: Path) -> str:
    """With forward slashes, as the browser needs it on Windows too."""
    return path.relative_to(folder_paths.get_output_directory()).as_posix()


class SaveScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        formats = widgets(Exporting, "glb", "obj", "ply", "stl", "usd", "mjcf", "preview")
        return schema(
            "SaveScene",
            "Save Scene",
            "Writes a new folder with scene.glb, manifest.json and the formats that are on, and shows the scene.",
            inputs=[
                scene_input(),
                io.String.Input("filename_prefix", default="3d/scene", tooltip="The folder's name, under output."),
                *formats,
            ],
            outputs=[io.String.Output(display_name="glb_path", tooltip="Relative to output, as Preview 3D takes it.")],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, scene: "Scene", filename_prefix: str, **formats: bool) -> io.NodeOutput:
        from ..st_core.formats.files import WHOLE_GLB, export_scene

        folder = in_output(export_scene(scene, output_paths(filename_prefix), Exporting(**formats)))
        shown = {"3d": [{"filename": WHOLE_GLB, "subfolder": folder, "type": "output"}]}
        return io.NodeOutput(f"{folder}/{WHOLE_GLB}", ui=shown | report(f"output/{folder}"))


def _saved_scenes() -> list[str]:
    def under(root: str, *patterns: str) -> list[str]:
        found = (path for pattern in patterns for path in Path(root).glob(pattern))
        return sorted(path.relative_to(root).as_posix() for path in found if not path.parent.name.startswith("."))

    saved = under(folder_paths.get_output_directory(), *(f"{'*/' * depth}scene.glb" for depth in (1, 2, 3)))
    return [EXAMPLE, *under(folder_paths.get_input_directory(), "*.glb", "*/*.glb"), *(p + IN_OUTPUT for p in saved)]


def _scene_file(name: str) -> Path:
    if name == EXAMPLE:
        return EXAMPLE_SCENE
    root = folder_paths.get_output_directory() if name.endswith(IN_OUTPUT) else folder_paths.get_input_directory()
    relative = Path(name.removesuffix(IN_OUTPUT))
    if relative.anchor or ".." in relative.parts:
        raise st.SceneError(f"{name} is outside ComfyUI's input and output folders.")
    return root / relative


class LoadScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "A scene that Save Scene wrote, or any GLB in the input folder. Press R to refresh the list."
        return schema(
            "LoadScene",
            "Load Scene",
            "Opens a saved GLB for editing, with no new sampling.",
            inputs=[io.Combo.Input("file", options=_saved_scenes(), tooltip=tooltip)],
            outputs=[scene_output()],
        )

    @classmethod
    def validate_inputs(cls, file: str) -> bool:
        """The list only goes a few folders deep, so other names are left for `execute` to judge."""
        return True

    @classmethod
    def fingerprint_inputs(cls, file: str) -> Any:
        path = _scene_file(file)
        return path.exists() and (path.stat().st_mtime_ns, path.stat().st_size)

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        scene = st.load_scene(_scene_file(file))
        return io.NodeOutput(scene, ui=report(scene.summary()))


NODES = [SaveScene, LoadScene]
