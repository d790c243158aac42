"""Handing a scene or its parts to other nodes, and taking parts back."""

from io import BytesIO
from typing import TYPE_CHECKING, Any

from comfy_api.latest import Types, io

from ..st_core.errors import SceneError
from ..st_core.settings import Replacing
from .picks import PARTS_HELP
from .schema import report, scene_input, scene_output, schema, widgets

if TYPE_CHECKING:
    from ..st_core.scene import Scene

GlbType = io.Custom("FILE_3D_GLB")
# Load 3D gives the first. Those that cannot be read connect all the same, so that the refusal can name the format.
FILE_TYPES = [io.Custom(f"FILE_3D{kind}") for kind in ("", "_GLB", "_GLTF", "_OBJ", "_PLY", "_STL", "_FBX", "_USDZ")]
TrimeshType = io.Custom("TRIMESH")


class SceneToFile(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "SceneToFile",
            "Scene to 3D File",
            "The whole scene as a GLB with its part names, for Preview 3D, Save 3D Model and other packs.",
            category="bridges",
            inputs=[scene_input()],
            outputs=[GlbType.Output(display_name="glb", tooltip="As Save Scene's scene.glb, in memory.")],
        )

    @classmethod
    def execute(cls, scene: "Scene") -> io.NodeOutput:
        from ..st_core.formats.gltf.writer import to_glb

        return io.NodeOutput(Types.File3D(BytesIO(to_glb(scene)), "glb"))


class FileToScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FileToScene",
            "3D File to Scene",
            "Opens a 3D file from Load 3D or another pack as a scene, with a part for each mesh in it.",
            category="bridges",
            inputs=[io.MultiType.Input("file", FILE_TYPES, tooltip="GLB, glTF, OBJ, PLY or STL.")],
            outputs=[scene_output()],
            has_intermediate_output=True,
        )

    @classmethod
    def execute(cls, file: Any) -> io.NodeOutput:
        from ..st_core.scene import Scene
        from .meshes import model_file

        scene = Scene.read(model_file(file))
        return io.NodeOutput(scene, ui=report(scene.summary()))


class SceneToMeshes(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "SceneToMeshes",
            "Scene to Meshes",
            "Copies of the parts, in scene coordinates. They are lists, so the next node runs once for each.",
            category="bridges",
            inputs=[scene_input(), io.String.Input("parts", default="", tooltip=f"{PARTS_HELP} Empty gives all.")],
            outputs=[
                io.Mesh.Output(
                    display_name="mesh", is_output_list=True, tooltip="Each part, for ComfyUI's own mesh nodes."
                ),
                TrimeshType.Output(
                    display_name="trimesh", is_output_list=True, tooltip="Each part, for packs that take trimesh."
                ),
                io.String.Output(display_name="name", is_output_list=True, tooltip="For Replace Part."),
            ],
        )

    @classmethod
    def execute(cls, scene: "Scene", parts: str) -> io.NodeOutput:
        from ..st_core.selection import selected
        from .meshes import to_core_mesh

        chosen = selected(scene, parts) or scene.parts
        meshes = [part.mesh for part in chosen]
        return io.NodeOutput([to_core_mesh(mesh) for mesh in meshes], meshes, [part.name for part in chosen])


class ReplacePart(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "ReplacePart",
            "Replace Part",
            "Puts meshes in the place of parts, turned and sized to match. One mesh can replace several parts.",
            category="bridges",
            inputs=[
                scene_input(),
                io.MultiType.Input(
                    "mesh", [io.Mesh, TrimeshType, *FILE_TYPES], tooltip="One mesh or 3D file, or a list of them."
                ),
                io.String.Input("part", default="", tooltip=f"{PARTS_HELP} Or a list, one for each mesh."),
                *widgets(Replacing, "placement"),
            ],
            outputs=[scene_output()],
            is_input_list=True,
        )

    @classmethod
    def execute(cls, scene: list["Scene"], mesh: list[Any], part: list[str], placement: list[str]) -> io.NodeOutput:
        from ..st_core.selection import selected
        from .meshes import replacements

        meshes = [each for item in mesh for each in replacements(item)]
        if len(scene) != 1 or len(meshes) not in (1, len(part)):
            raise SceneError(
                f"Replace Part takes one scene and a part for each mesh, but got {len(scene)} scenes, "
                f"{len(meshes)} meshes and {len(part)} parts."
            )
        (result,) = scene
        known = {each.name for each in result.parts}  # which Scene to Meshes gives as they are, commas and all
        chosen = [[text] if text in known else [each.name for each in selected(result, text)] for text in part]
        if len(meshes) == 1:
            chosen = [[name for names in chosen for name in names]]
        for names, replacement in zip(chosen, meshes, strict=True):
            result = result.with_mesh(names, replacement, placement[0])
        return io.NodeOutput(result)


NODES = [SceneToFile, FileToScene, SceneToMeshes, ReplacePart]
