"""Nodes that hold scenes against their pictures. They take whole lists, so as to pair the two themselves."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import comfy.model_management as memory
import torch
from comfy_api.latest import io
from torch import Tensor

from ..st_core.crew import two_at_a_time
from ..st_core.errors import SceneError
from ..st_core.settings import Colouring, Cropping, Rendering
from .adapter import Managed
from .operations import comfy_attention
from .pairing import paired
from .panels import as_image, shown_pictures
from .picks import PARTS_HELP
from .progress import progress_bar
from .schema import EncoderType, FrameType, SceneType, report, scene_input, scene_output, schema, widgets

if TYPE_CHECKING:
    from ..st_core.image.framing import Picture
    from ..st_core.matcher import Matcher
    from ..st_core.scene import Scene

Frames = Sequence[Sequence["Picture"]]
PREVIEW = Rendering(image_size=320, view="camera")
TOKENS_AT_ONCE = 4096  # the most that matching gives the encoder in one batch


def _list_schema(name: str, title: str, description: str, **fields: Any) -> io.Schema:
    return schema(
        name, title, description, category="match", is_input_list=True, has_intermediate_output=True, **fields
    )


def _encoder_input() -> io.Input:
    return EncoderType.Input("encoder", tooltip="From Load PartPacker. It finds the side that the picture shows.")


def _frame_input() -> io.Input:
    return FrameType.Input("frame", tooltip="From Prepare Image: the picture at its own size, and its foreground.")


def _score_output() -> io.Output:
    tooltip = "How well each scene matches its picture, from 0 to 1."
    return io.Float.Output(display_name="score", is_output_list=True, tooltip=tooltip)


def _single(widgets: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    if several := [name for name, values in widgets.items() if len(values) != 1]:
        raise SceneError(f"{several[0]} takes one value for all scenes, not a list.")
    return {name: values[0] for name, values in widgets.items()}


def _matcher(encoder: Managed) -> "Matcher":
    from ..st_core.matcher import Matcher

    def encode(pixels: Tensor, size: int) -> Tensor:
        memory.throw_exception_if_processing_interrupted()
        return network(pixels.to(encoder.patcher.load_device), size, encoder.dtype, comfy_attention())

    network = encoder.loaded(TOKENS_AT_ONCE)
    return Matcher(encode)


class ColourFromPicture(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _list_schema(
            "ColourFromPicture",
            "Colour from Picture",
            "Fits a camera to the picture, and gives each part its colours. Simplify first, for the sharpest result.",
            inputs=[scene_input(), _encoder_input(), _frame_input(), *widgets(Colouring, "paint", "texture_size")],
            outputs=[scene_output("In the picture's colours, with its camera.", is_output_list=True), _score_output()],
        )

    @classmethod
    def execute(cls, scene: list["Scene"], encoder: list[Managed], frame: Frames, **colouring: Any) -> io.NodeOutput:
        from ..st_core.listing import seen_lines
        from ..st_core.scene import render

        settings, (pictures, notes) = _single(colouring), paired(scene, frame)
        colour = partial(_matcher(encoder[0]).coloured, **settings)
        scenes = two_at_a_time((partial(colour, *pair) for pair in zip(scene, pictures, strict=True)), progress_bar())
        lines = [line for each in scenes for line in (each.summary(), *seen_lines(each))]
        shown = report(*notes, *lines) | shown_pictures(render(each, PREVIEW).pixels for each in scenes)
        return io.NodeOutput(scenes, [each.score for each in scenes], ui=shown)


class PickBestScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _list_schema(
            "PickBestScene",
            "Pick Best Scene",
            "Scores candidates against their picture, and keeps the best one for each picture.",
            inputs=[
                SceneType.Input(
                    "scene", tooltip="The candidates. Repeat Latent Batch before the sampler makes several."
                ),
                _encoder_input(),
                _frame_input(),
                SceneType.Input("more_scenes", optional=True, tooltip="More candidates, such as ungated ones."),
            ],
            outputs=[
                scene_output("The best for each picture, with its camera.", is_output_list=True),
                io.Image.Output(
                    display_name="contact_sheet", is_output_list=True, tooltip="Each picture beside its candidates."
                ),
                _score_output(),
            ],
        )

    @classmethod
    def execute(
        cls, scene: list["Scene"], encoder: list[Managed], frame: Frames, more_scenes: Sequence["Scene"] = ()
    ) -> io.NodeOutput:
        from ..st_core.choosing import pick_best

        scenes = [*scene, *more_scenes]
        pictures, notes = paired(scenes, frame)
        match = _matcher(encoder[0]).matched
        matched = two_at_a_time((partial(match, *pair) for pair in zip(scenes, pictures, strict=True)), progress_bar())
        choices = [
            pick_best((each for each, own in zip(matched, pictures, strict=True) if own is picture), picture)
            for picture in {id(p): p for p in pictures}.values()
        ]
        best, sheets = [choice.scene for choice in choices], [choice.sheet for choice in choices]
        lines = [line for choice in choices for line in (choice.scene.summary(), *choice.lines)]
        shown = report(*notes, *lines) | shown_pictures(sheets)
        return io.NodeOutput(best, [as_image([sheet]) for sheet in sheets], [each.score for each in best], ui=shown)


class PartToPicture(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return _list_schema(
            "PartToPicture",
            "Part to Picture",
            "Cuts each part out of the picture. The outputs are lists, so the next node runs once for each part.",
            inputs=[
                SceneType.Input("scene", tooltip="With a camera: from Colour from Picture or Pick Best Scene."),
                _frame_input(),
                io.String.Input("parts", default="", tooltip=f"{PARTS_HELP} Empty gives all that the picture shows."),
                *widgets(Cropping, "padding", "background"),
            ],
            outputs=[
                io.Image.Output(is_output_list=True, tooltip="A square around each part, at the picture's own scale."),
                io.Mask.Output(is_output_list=True, tooltip="1 on the part."),
                io.String.Output(display_name="name", is_output_list=True, tooltip="For Replace Part."),
            ],
        )

    @classmethod
    def execute(cls, scene: list["Scene"], frame: Frames, parts: list[str], **cropping: Any) -> io.NodeOutput:
        from ..st_core.listing import crop_lines
        from ..st_core.matcher import cropped
        from ..st_core.selection import selected

        settings, (pictures, lines) = Cropping(**_single(cropping)), paired(scene, frame)
        shown = []
        for each, picture in zip(scene, pictures, strict=True):
            crops = cropped(each, picture, [part.name for part in selected(each, "\n".join(parts))], settings)
            lines += crop_lines(each, crops)
            shown += [(name, crop) for name, crop in crops.items() if crop.mask.any()]
        if not shown:
            raise SceneError("The picture shows nothing of those parts. Choose others.")
        return io.NodeOutput(
            [as_image([crop.pixels]) for _, crop in shown],
            [torch.from_numpy(crop.mask)[None] / 255 for _, crop in shown],
            [name for name, _ in shown],
            ui=report(*lines),
        )


NODES = [ColourFromPicture, PickBestScene, PartToPicture]
