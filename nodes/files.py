"""Saving scenes under ComfyUI's output folder, and loading them again."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import folder_paths
from comfy.cli_args import args
from comfy_api.latest import io

from .. import st_core as st
from ..st_core.settings import Exporting
from ..st_core.weights import EXAMPLE_SCENE
from .outputs import in_output, inside, output_paths, saves
from .progress import progress_bar
from .schema import report, scene_input, scene_output, schema, widgets

if TYPE_CHECKING:
    from ..st_core.scene import Scene

EXAMPLE = "example"
IN_OUTPUT = " [output]"
MODELS = (".glb", ".gltf", ".obj", ".ply", ".stl")  # web/load_scene.js has them too


def prefix_input(default: str, tooltip: str) -> io.Input:
    """web/prefixes.js knows it by its name."""
    return io.String.Input("filename_prefix", default=default, tooltip=f"{tooltip} %date:yyyy-MM-dd% works.")


def _workflow_metadata(hidden: Any) -> dict[str, str]:
    """What core's save nodes embed, so that the file brings its workflow back when it is dropped on ComfyUI."""
    stored = {} if args.disable_metadata else {"prompt": hidden.prompt, **(hidden.extra_pnginfo or {})}
    return {name: json.dumps(value) for name, value in stored.items()}


class SaveScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        formats = widgets(Exporting, "glb", "obj", "ply", "stl", "usd", "mjcf", "preview")
        options = ("parenting", "z_up", "visual_faces", "hull_tolerance", "default_density", "default_friction")
        return schema(
            "SaveScene",
            "Save Scene",
            "Writes a new folder with scene.glb, manifest.json and the formats that are on, and shows the scene.",
            inputs=[
                scene_input(),
                prefix_input("3d/scene", "The folder's name, under output."),
                *formats,
                *widgets(Exporting, "urdf", optional=True),
                *widgets(Exporting, *options, hidden=True, optional=True),
            ],
            outputs=[io.String.Output(display_name="glb_path", tooltip="Relative to output, as Preview 3D takes it.")],
            hidden=[io.Hidden.unique_id, io.Hidden.prompt, io.Hidden.extra_pnginfo],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> int:
        return saves.losses()

    @classmethod
    def execute(cls, scene: "Scene", filename_prefix: str, **formats: Any) -> io.NodeOutput:
        from ..st_core.formats.files import export_scene
        from ..st_core.formats.manifest import WHOLE_GLB, physics_report

        def write() -> Path:
            paths, metadata = output_paths(filename_prefix), _workflow_metadata(cls.hidden)
            return export_scene(scene, paths, Exporting(**formats), metadata=metadata, progress=progress_bar())

        path = saves.once(scene, (cls.hidden.unique_id, filename_prefix, formats), write)
        folder = in_output(path)
        file = {"filename": WHOLE_GLB, "subfolder": folder, "type": "output", "display_name": f"{path.name}.glb"}
        shown = report(f"output/{folder}: {scene.summary()}", *physics_report(path))
        return io.NodeOutput(f"{folder}/{WHOLE_GLB}", ui={"3d": [file]} | shown)


def _saved_scenes() -> list[str]:
    def under(root: str, *patterns: str) -> list[str]:
        found = (path for pattern in patterns for path in Path(root).glob(pattern) if path.suffix.lower() in MODELS)
        return sorted(path.relative_to(root).as_posix() for path in found if not path.parent.name.startswith("."))

    saved = under(folder_paths.get_output_directory(), *(f"{'*/' * depth}scene.glb" for depth in (1, 2, 3)))
    return [EXAMPLE, *under(folder_paths.get_input_directory(), "*", "*/*", "3d/*/*"), *(p + IN_OUTPUT for p in saved)]


def _scene_file(name: str) -> Path:
    if name == EXAMPLE:
        return EXAMPLE_SCENE
    root = folder_paths.get_output_directory() if name.endswith(IN_OUTPUT) else folder_paths.get_input_directory()
    return inside(root, name.removesuffix(IN_OUTPUT))


class LoadScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "A scene that Save Scene wrote, or a GLB, glTF, OBJ, PLY or STL in the input folder. R refreshes."
        return schema(
            "LoadScene",
            "Load Scene",
            "Opens a saved scene or another tool's model for editing, with no new sampling.",
            inputs=[io.Combo.Input("file", options=_saved_scenes(), tooltip=tooltip)],
            outputs=[scene_output()],
            has_intermediate_output=True,
        )

    @classmethod
    def validate_inputs(cls, file: str) -> bool:
        """The list only goes a few folders deep, so other names are left for `execute` to judge."""
        return True

    @classmethod
    def fingerprint_inputs(cls, file: str) -> Any:
        """A latent that is put beside the file later counts too."""
        from ..st_core.formats.latent import LATENT_FILE

        paths = (model := _scene_file(file), model.with_name(LATENT_FILE))
        return [path.exists() and (path.stat().st_mtime_ns, path.stat().st_size) for path in paths]

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        scene = st.load_scene(_scene_file(file))
        return io.NodeOutput(scene, ui=report(scene.summary()))


NODES = [SaveScene, LoadScene]
