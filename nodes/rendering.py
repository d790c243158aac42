"""Render Scene."""

from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from .. import st_core as st
from ..st_core.settings import Rendering
from .panels import as_image
from .schema import scene_input, schema, widgets

if TYPE_CHECKING:
    from ..st_core.scene import Scene


class RenderScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "RenderScene",
            "Render Scene",
            "Draws the scene in its colours, assembled or exploded, from any angle or through a camera.",
            category="edit",
            inputs=[
                scene_input(),
                *widgets(Rendering, "image_size", "azimuth", "elevation", "explode"),
                *widgets(Rendering, "view", "numbered", optional=True),
                io.Load3DCamera.Input(
                    "camera_info", optional=True, tooltip="From Load 3D or a 3D preview. It overrides the view."
                ),
                io.Custom("LOAD3D_MODEL_INFO").Input(
                    "model_3d_info", optional=True, tooltip="From the same viewer, if you fitted or moved the model."
                ),
            ],
            outputs=[
                io.Image.Output(tooltip="The scene, on white."),
                io.Load3DCamera.Output(display_name="camera_info", tooltip="This picture's camera, for Preview 3D."),
            ],
        )

    @classmethod
    def execute(
        cls, scene: "Scene", camera_info: Any = None, model_3d_info: Any = None, **rendering: Any
    ) -> io.NodeOutput:
        from .cameras import as_matrix, from_camera_info, to_camera_info

        if camera_info and model_3d_info:
            scene = scene.with_parts(part.transformed(as_matrix(model_3d_info[0])) for part in scene.parts)
        view = st.render(scene, Rendering(**rendering), from_camera_info(camera_info) if camera_info else None)
        return io.NodeOutput(as_image([view.pixels]), camera_info or to_camera_info(view.camera))


NODES = [RenderScene]
