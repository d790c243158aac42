"""Nodes that get a picture, and maps of it, ready."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from comfy_api.latest import io
from torch import Tensor

from .. import st_core as st
from ..st_core.sampling import check_batch_size
from ..st_core.settings import EdgeDetection, Framing
from ..st_core.weights import EXAMPLE_PICTURES
from .masks import at_full_strength, known_polarity, with_colour_brush
from .panels import shown_pictures
from .progress import progress_bar
from .provenance import EDGE_DETECTIONS, FRAMINGS
from .schema import FrameType, report, schema, widgets

if TYPE_CHECKING:
    from ..st_core.image.framing import Picture

RENDER_LOOK = (
    "Redraw this photo as a clean 3D render of the same scene. Keep every object where it is, with its shape, "
    "size and colour, and keep the viewpoint. Use smooth matte materials and soft, even studio light. Show the "
    "scene as a self-contained model standing on its own floor, against a plain white background, with no sky, "
    "haze, blur, grain or added text."
)


def map_input(name: str, tooltip: str, optional: bool = True) -> io.Input:
    return io.MultiType.Input(name, [io.Mask, io.Image], optional=optional, tooltip=tooltip)


def as_maps(image_or_mask: Tensor) -> Tensor:
    """IMAGE [B, H, W, C], white on black, or MASK [B, H, W] or [H, W] -> [B, H, W] in [0, 1]."""
    maps = image_or_mask[..., :3].amax(dim=-1) if image_or_mask.ndim == 4 else image_or_mask
    return maps.reshape(-1, *maps.shape[-2:]).float().cpu().clamp(0, 1)


def one_each(name: str, maps: Tensor, count: int) -> Tensor:
    if len(maps) not in (1, count):
        raise st.SceneError(f"There are {len(maps)} {name} for {count} pictures. Give one, or one for each.")
    return maps.expand(count, -1, -1)


class ExamplePicture(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "ExamplePicture",
            "Example Picture",
            "A toy scene of the kind that the mini model knows, which it never saw in training.",
            category="picture",
            inputs=[io.Combo.Input("picture", options=list(EXAMPLE_PICTURES), tooltip="One of the bundled pictures.")],
            outputs=[
                io.Image.Output(tooltip="For Prepare Image."),
                io.Mask.Output(
                    display_name="masks", tooltip="One for each object, as a segmenter would give: for Assign Volumes."
                ),
            ],
        )

    @classmethod
    def execute(cls, picture: str) -> io.NodeOutput:
        from ..st_core.image.reading import EXAMPLE_MASKS, read_mask, read_picture

        masks = torch.stack([torch.tensor(read_mask(path)) for path in sorted(EXAMPLE_MASKS[picture].glob("*.png"))])
        return io.NodeOutput(torch.tensor(read_picture(EXAMPLE_PICTURES[picture]))[None, ..., :3] / 255, masks / 255)


class RenderLookPrompt(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "RenderLookPrompt",
            "Render Look Prompt",
            "Asks an image editor to make a photo look like a 3D render, which is what PartPacker was trained on.",
            category="picture",
            inputs=[io.String.Input("prompt", default=RENDER_LOOK, multiline=True, tooltip="Edit it freely.")],
            outputs=[io.String.Output(display_name="prompt", tooltip="For the image editor's prompt.")],
        )

    @classmethod
    def execute(cls, prompt: str) -> io.NodeOutput:
        return io.NodeOutput(prompt)


class PrepareImage(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "PrepareImage",
            "Prepare Image",
            "Centres the foreground on a white square. With no mask, a plain backdrop is keyed out.",
            category="picture",
            inputs=[
                io.Image.Input("image", tooltip="One picture, or a batch."),
                io.Mask.Input(
                    "mask", optional=True, tooltip="From Load Image or a background remover; either polarity."
                ),
                *widgets(Framing, "mask_marks", "backdrop"),
            ],
            outputs=[
                io.Image.Output(tooltip="All that the model sees: for Encode Image and Edge Map."),
                io.Mask.Output(tooltip="1 on the foreground."),
                FrameType.Output(
                    display_name="frame", tooltip="The original, and where it was cropped: for Align to Picture."
                ),
            ],
            hidden=[io.Hidden.prompt, io.Hidden.unique_id],
            has_intermediate_output=True,
        )

    @classmethod
    def execute(cls, image: Tensor, mask: Tensor | None = None, **framing: Any) -> io.NodeOutput:
        check_batch_size(len(image))
        if framing["mask_marks"] == "auto":
            framing["mask_marks"] = known_polarity(cls.hidden.prompt, cls.hidden.unique_id)
        if mask is not None:
            mask = at_full_strength(as_maps(mask), cls.hidden.prompt, cls.hidden.unique_id, "mask")
        masks = [None] * len(image) if mask is None else one_each("masks", mask, len(image))
        update, pictures = progress_bar(), []
        for pixels, own_mask in zip(image, masks, strict=True):
            pictures.append(st.prepare_image(pixels, own_mask, Framing(**framing)))
            FRAMINGS.note(pictures[-1].pixels, Framing(**framing))
            update(len(pictures), len(image))
        prepared = torch.stack([picture.pixels for picture in pictures])
        readings = dict.fromkeys(picture.reading for picture in pictures)
        shown = shown_pictures((255 * prepared).round().byte().numpy()) | report(*readings)
        return io.NodeOutput(prepared, torch.stack([picture.mask for picture in pictures]), tuple(pictures), ui=shown)


class EdgeMap(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "EdgeMap",
            "Edge Map",
            "Finds the edges that keep OT Gating from smoothing one object into the next.",
            category="picture",
            inputs=[
                io.Image.Input("image", tooltip="The prepared picture."),
                *widgets(EdgeDetection, "detector", "low_threshold", "high_threshold"),
            ],
            outputs=[io.Mask.Output(display_name="edges", tooltip="For OT Gating.")],
        )

    @classmethod
    def execute(cls, image: Tensor, **detection: Any) -> io.NodeOutput:
        settings = EdgeDetection(**detection)
        maps = [st.edge_map(pixels, settings) for pixels in image]
        for edges in maps:
            EDGE_DETECTIONS.note(edges, settings)
        return io.NodeOutput(torch.stack(maps))


class AlignToPicture(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "AlignToPicture",
            "Align to Picture",
            "Crops and scales a map of the original picture as Prepare Image did the picture.",
            category="picture",
            inputs=[
                FrameType.Input("frame", tooltip="From Prepare Image."),
                map_input(
                    "map", "Edges or a painted mask, made from the original picture at any size.", optional=False
                ),
            ],
            outputs=[io.Mask.Output(tooltip="In the prepared picture's frame, for OT Gating.")],
            hidden=[io.Hidden.prompt, io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, frame: Sequence["Picture"], map: Tensor) -> io.NodeOutput:
        source, is_mask = (cls.hidden.prompt, cls.hidden.unique_id, "map"), map.ndim < 4
        maps = one_each("maps", with_colour_brush(as_maps(map), *source) if is_mask else as_maps(map), len(frame))
        aligned = torch.stack([each.align(own) for each, own in zip(frame, maps, strict=True)])
        # Only now that a cut-out's own transparency is taken off, or its soft parts would be left as paint.
        return io.NodeOutput(at_full_strength(aligned, *source) if is_mask else aligned)


NODES = [ExamplePicture, RenderLookPrompt, PrepareImage, EdgeMap, AlignToPicture]
