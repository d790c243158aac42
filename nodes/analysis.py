"""Nodes that look inside: the routing, the latent's clusters and the scene's overlap."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from comfy_api.latest import io
from torch import Tensor

from .. import st_core as st
from ..st_core.settings import Measuring, Probing
from ..st_core.settings.varying import Fusing
from .adapter import check_latent, comfy_attention
from .encoding import ShapeEncoderType, ShapeEncoding, once_it_can_encode
from .files import prefix_input
from .outputs import in_output, output_paths, saves
from .panels import as_image, temporary_png
from .progress import progress_bar
from .provenance import KEY, RECORDS, Provenance
from .schema import TraceType, checked, report, scene_input, schema, settings_from, widgets

if TYPE_CHECKING:
    from ..st_core.scene import Scene
    from ..st_core.transport.trace import Trace


class RoutingInspector(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def place(name: str) -> io.Input:
            tooltip = f"Which gated {name} the outputs show, from 0. -1, or any past the end, is the last."
            return io.Int.Input(name, default=-1, min=-1, max=1000, tooltip=tooltip)

        outputs = {
            "attention_a": "Where volume A looked, over the picture.",
            "attention_b": "Where volume B looked, over the picture.",
            "assignment": "Which volume got each patch: A blue, B red, left out grey.",
            "progress": "The assignment from the first step to the last.",
            "residuals": "How the Sinkhorn iterations converged.",
        }
        return schema(
            "RoutingInspector",
            "Routing Inspector",
            "Shows where each volume looked and which patches it was given, step by step and layer by layer.",
            category="analysis",
            inputs=[
                TraceType.Input("trace", tooltip="From Scene Sampler, with record_trace on."),
                place("step"),
                place("layer"),
            ],
            outputs=[io.Image.Output(name, display_name=name, tooltip=text) for name, text in outputs.items()],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, trace: tuple["Trace | None", Tensor | None], step: int, layer: int) -> io.NodeOutput:
        from ..st_core.analysis import pictures as draw

        record, images = trace
        if record is None:
            raise st.SceneError("Nothing was recorded. Switch on record_trace in Scene Sampler.")
        # The sliders may have been set on a longer trace.
        step, layer = min(step, len(record.sigmas) - 1), min(layer, len(record.layers) - 1)
        moment, sigmas = record.at(step, layer), record.sigmas
        batch = range(len(moment.plan))
        pixels = [None if images is None else images[index % len(images)] for index in batch]
        plans = torch.stack([record.at(each, layer).plan for each in range(len(sigmas))], dim=1)
        return io.NodeOutput(
            *(
                as_image(draw.attention_picture(moment.attention[i], volume, pixels[i]) for i in batch)
                for volume in (0, 1)
            ),
            as_image(draw.assignment_picture(moment.plan[i], pixels[i]) for i in batch),
            as_image(draw.progress_picture(plans[i].unbind(), sigmas, pixels[i]) for i in batch),
            as_image(draw.residuals_picture(residuals) for residuals in moment.residuals()),
            ui={"scenetransporter_routing": [_scrubber(record, i, pixels[i]) for i in batch]},
        )


def _scrubber(trace: "Trace", index: int, pixels: Tensor | None) -> dict[str, Any]:
    """What web/routing_inspector.js shows for one picture.

    The atlas has a row for each step and layer, and a pixel for each patch: red and green are the
    two volumes' attention, and blue is the assignment.
    """
    from ..st_core.analysis import pictures as draw

    moments = [trace.moments[sigma][layer] for sigma in trace.sigmas for layer in trace.layers]
    rows = [np.vstack([draw.attention_levels(m.attention[index]), draw.assignment(m.plan[index])]).T for m in moments]
    return {
        "atlas": temporary_png(np.stack(rows)),
        "picture": None if pixels is None else temporary_png(draw.faded(pixels)),
        "sigmas": trace.sigmas,
        "layers": trace.layers,
        "peaks": [draw.attention_peaks(moment.attention[index]).tolist() for moment in moments],
        "heat": draw.heat_colours().tolist(),
        "volumes": draw.VOLUME_COLOURS.tolist(),
        "tint": draw.TINT,
        "heat_tint": draw.HEAT_TINT,
    }


@checked(Probing)
class ClusteringProbe(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "ClusteringProbe",
            "Clustering Probe",
            "Regroups a latent's tokens. Decode Parts then decodes the groups instead of the two volumes.",
            category="analysis",
            inputs=[
                io.Latent.Input("latent", lazy=True, tooltip="From a sampler."),
                *widgets(Probing, "groups", "debias", "pairing", "tau", "delta"),
                ShapeEncoderType.Input(
                    "shape_encoder",
                    optional=True,
                    tooltip="From Load PartPacker. With it, the scene is fused and encoded again, and that is grouped.",
                ),
            ],
            outputs=[
                io.Latent.Output(tooltip="The tokens with their groups, for Decode Parts."),
                io.String.Output(display_name="report", tooltip="The groups' sizes, and what was projected out."),
            ],
            is_output_node=True,
        )

    @classmethod
    def check_lazy_status(cls, latent: Any = None, shape_encoder: ShapeEncoding | None = None, **_: Any) -> list[str]:
        return once_it_can_encode(shape_encoder, "latent", latent)

    @classmethod
    def execute(
        cls, latent: dict[str, Any], shape_encoder: ShapeEncoding | None = None, **probing: Any
    ) -> io.NodeOutput:
        fusing = Fusing(shape_encoder is not None)
        settings = fusing.applied_to(settings_from(Probing, probing))
        check_latent(latent["samples"])
        if shape_encoder is not None:
            latent = {"samples": torch.stack([_fused(sample, shape_encoder) for sample in latent["samples"]])}
        made = Provenance.of(latent)
        groupings = [st.regroup(sample.T, settings) for sample in made.samples]
        groups = torch.stack([grouping.labels for grouping in groupings])
        probed = replace(made, groups=groups, settings=made.settings | {"probing": settings.values() | fusing.noted()})
        text = "\n".join(grouping.report() for grouping in groupings)
        return io.NodeOutput({**latent, KEY: probed}, text, ui=report(text))


def _fused(sample: Tensor, vae: ShapeEncoding) -> Tensor:
    """[64, 2K] -> [64, K], rounded up to the even length that a LATENT has. It keeps the sample's record."""
    from ..st_core.decoding import decode_scene
    from ..st_core.surface.extraction import CHUNK

    decoder, tokens = vae.decoder, sample.shape[1] // 2
    network, latent = decoder.loaded(CHUNK), sample.T.to(decoder.patcher.load_device, decoder.dtype)
    scene = decode_scene(network, latent, attention=comfy_attention(), progress=progress_bar())
    fused = vae.loaded().fused(scene, tokens + tokens % 2, fit=False).T
    if record := RECORDS.about(sample):
        RECORDS.note(fused, record)
    return fused


class SceneMetrics(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "Under output: where to save the white point cloud that ULIP and Uni3D score. Empty saves none."
        return schema(
            "SceneMetrics",
            "Scene Metrics",
            "The paper's overlap figures, for the parts as they were decoded, before any separation.",
            category="analysis",
            inputs=[
                scene_input(),
                prefix_input("", tooltip),
                *widgets(Measuring, "points"),
            ],
            outputs=[
                io.Float.Output("iou_max", display_name="iou_max", tooltip="The largest IoU of any two parts."),
                io.Float.Output("iou_mean", display_name="iou_mean", tooltip="The mean of the 20 largest."),
            ],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> int:
        return saves.losses()

    @classmethod
    def execute(cls, scene: "Scene", filename_prefix: str, points: int) -> io.NodeOutput:
        from ..st_core.formats.points import save_point_cloud

        def write() -> Path:
            return save_point_cloud(st.white_point_cloud(scene, points), next(output_paths(filename_prefix, ".npy")))

        figures = st.overlap(scene)
        lines = [f"{name}: {value:.4f}" for name, value in figures.items()]
        if filename_prefix.strip():
            lines.append(f"output/{in_output(saves.once(scene, (filename_prefix, points), write))}")
        return io.NodeOutput(figures["iou_max"], figures["iou_mean"], ui=report(*lines))


NODES = [RoutingInspector, ClusteringProbe, SceneMetrics]
