"""Name Parts. SigLIP is downloaded only if the user says so."""

from typing import TYPE_CHECKING, Any

import comfy.model_management as memory
from comfy_api.latest import io

from ..st_core.errors import SceneError, optional_module
from ..st_core.matching.siglip import FILES, NAME, find_siglip, siglip_folder
from ..st_core.settings import Naming, Rendering
from .panels import shown_pictures
from .progress import progress_bar
from .schema import report, scene_input, scene_output, schema, widgets
from .weight_files import SHELVES, readable_errors

if TYPE_CHECKING:
    from ..st_core.scene import Scene

SHELF = SHELVES["encoder"]
WORKING_MEMORY = 0.8e9  # bytes: one tower in float32, and a batch


def _check(may_download: bool) -> None:
    optional_module("transformers", "transformers", "Naming parts")
    if not (may_download or find_siglip(SHELF.paths)):
        files = " ;\n".join(f"{file.address} ({file.size})" for file in FILES)
        raise SceneError(
            "SigLIP is missing. Switch on download_missing, or save these in ComfyUI's folder "
            f"models/{SHELF.folder}/{NAME} yourself:\n{files}"
        )


class NameParts(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "NameParts",
            "Name Parts",
            "Gives parts nouns for names, such as chair_2, or leaves a name when unsure. Colour the scene first.",
            category="match",
            inputs=[
                scene_input(),
                io.String.Input(
                    "words", default="", multiline=True, tooltip="Your nouns, between commas or lines. Empty uses ours."
                ),
                *widgets(Naming, "certainty"),
                io.Boolean.Input(
                    "download_missing",
                    default=False,
                    tooltip="Fetch SigLIP from Hugging Face if it is missing: 813 MB.",
                ),
            ],
            outputs=[scene_output()],
            has_intermediate_output=True,
        )

    @classmethod
    def validate_inputs(cls, download_missing: Any = None) -> bool | str:
        """So that nothing is sampled first. An input that comes from another node is None here."""
        try:
            _check(download_missing is None or download_missing)
        except SceneError as error:
            return str(error)
        return True

    @classmethod
    def execute(cls, scene: "Scene", words: str, certainty: float, download_missing: bool) -> io.NodeOutput:
        from ..st_core.scene import render

        with readable_errors():
            _check(download_missing)
            folder, device = siglip_folder(SHELF.paths, SHELF.home, progress_bar()), memory.text_encoder_device()
            if device.type != "cpu":
                memory.free_memory(WORKING_MEMORY, device)
            named = scene.named([words], certainty, folder, str(device))
        lines = [
            f"{index} {new.name}" + (" (left as it was)" if new.name == old.name else f" (was {old.name})")
            for index, (old, new) in enumerate(zip(scene.parts, named.parts, strict=True))
        ]
        view = render(named, Rendering(448, view="camera" if named.camera else "angles", numbered=True))
        return io.NodeOutput(named, ui=report(*lines) | shown_pictures([view.pixels]))


NODES = [NameParts]
