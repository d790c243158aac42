"""Nodes that make paint from a segmenter's masks, and show paint."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from comfy_api.latest import io
from torch import Tensor

from ..st_core.errors import SceneError
from ..st_core.settings.segments import Segmenting
from ..st_core.transport.terms import check_map, per_patch
from .panels import as_image, shown_pictures
from .pictures import as_maps, map_input, one_each
from .schema import FrameType, report, schema, widgets

if TYPE_CHECKING:
    from ..st_core.image.framing import Picture

SHOWN = "The paint over the picture, with a key: blue for volume A and red for B."


class AssignVolumes(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "AssignVolumes",
            "Assign Volumes",
            "Turns a segmenter's masks into paint that gives touching objects different volumes, to keep them apart.",
            category="picture",
            inputs=[
                FrameType.Input("frame", tooltip="From Prepare Image, for one picture."),
                map_input("masks", "One for each object, or one map of labels; of either picture.", optional=False),
                *widgets(Segmenting, "masks_from"),
            ],
            outputs=[
                io.Mask.Output(display_name="paint_a", tooltip="For OT Gating."),
                io.Mask.Output(display_name="paint_b", tooltip="For OT Gating."),
                io.Image.Output(display_name="assignment", tooltip=SHOWN),
            ],
            is_input_list=True,
            has_intermediate_output=True,
        )

    @classmethod
    def execute(cls, frame: list[Sequence["Picture"]], masks: list[Tensor], masks_from: list[str]) -> io.NodeOutput:
        from ..st_core.analysis.paint_pictures import masks_picture
        from ..st_core.image.assignment import assign_volumes

        picture, *others = (picture for batch in frame for picture in batch)
        if others:
            raise SceneError(
                f"The frame holds {1 + len(others)} pictures, and masks do not say which they belong to. "
                "Prepare and segment one picture at a time."
            )
        assignment = assign_volumes(picture, masks, masks_from[0])
        shown = [masks_picture(picture.pixels, assignment)]
        ui = shown_pictures(shown) | report(*assignment.report())
        return io.NodeOutput(assignment.paint_a[None], assignment.paint_b[None], as_image(shown), ui=ui)


class PreviewPaint(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "PreviewPaint",
            "Preview Paint",
            "Shows paint as OT Gating gets it: aligned, over the prepared picture, and with a key.",
            category="picture",
            inputs=[
                FrameType.Input("frame", tooltip="From Prepare Image."),
                map_input("paint_a", "What goes into OT Gating's paint_a."),
                map_input("paint_b", "What goes into OT Gating's paint_b."),
            ],
            outputs=[io.Image.Output(tooltip=SHOWN)],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls, frame: Sequence["Picture"], paint_a: Tensor | None = None, paint_b: Tensor | None = None
    ) -> io.NodeOutput:
        from ..st_core.analysis.paint_pictures import paint_picture
        from ..st_core.image.framing import SIZE

        paints = []
        for name, given in (("paint_a", paint_a), ("paint_b", paint_b)):
            maps = torch.zeros(1, 1, 1) if given is None else as_maps(given)
            check_map(name, maps)
            paints.append(one_each("maps", per_patch(maps, SIZE), len(frame)))
        lines = []
        for volume, own, other in zip("AB", paints, reversed(paints), strict=True):
            share, why = (own - other).clamp(min=0).mean(), "its paint cancels out." if own.any() else "no paint."
            lines.append(f"Volume {volume}: " + (f"{share:.1%} of the picture." if share else why))
        shown = [paint_picture(picture.pixels, *own) for picture, *own in zip(frame, *paints, strict=True)]
        return io.NodeOutput(as_image(shown), ui=shown_pictures(shown) | report(*lines))


NODES = [AssignVolumes, PreviewPaint]
