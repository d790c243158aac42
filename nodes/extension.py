"""The list of nodes that ComfyUI registers."""

from comfy_api.latest import ComfyExtension, io

from . import (
    analysis,
    bridges,
    decoding,
    editing,
    encoding,
    files,
    loading,
    matching,
    naming,
    painting,
    patches,
    physics,
    pictures,
    redoing,
    rendering,
    sampling,
    tidying,
)
from .downloads import serve_saved_scenes
from .static_files import serve_under_any_name


class SceneTransporterExtension(ComfyExtension):
    async def on_load(self) -> None:
        serve_under_any_name()
        serve_saved_scenes()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        stages = (
            loading,
            pictures,
            painting,
            patches,
            sampling,
            decoding,
            encoding,
            matching,
            naming,
            editing,
            redoing,
            tidying,
            physics,
            rendering,
            files,
            bridges,
            analysis,
        )
        return [node for stage in stages for node in stage.NODES]
