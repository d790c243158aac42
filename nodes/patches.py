"""The two MODEL patches. Each keeps the other's part, so their order does not matter."""

import logging
from dataclasses import replace
from typing import Any

from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrapperExecutor, WrappersMP
from comfy_api.latest import io
from torch import Tensor

from ..st_core.settings import ADDED_RESIDUAL, Gating
from ..st_core.transport.gate import Gate
from ..st_core.transport.terms import calibrate_edges
from .adapter import GATE, dit_config
from .pictures import as_maps, map_input
from .provenance import DETECTIONS, EDGE_DETECTIONS
from .schema import schema, widgets

RESIDUAL = "scenetransporter_residual"
NO_EFFECT = "Residual Cross-Attention has no effect without OT Gating on the same MODEL."


def gate_of(model: ModelPatcher) -> Gate | None:
    gate: Gate | None = model.model_options["transformer_options"].get(GATE)
    return gate


def with_gate(model: ModelPatcher, gate: Gate | None, residual: float | None = None) -> ModelPatcher:
    patched = model.clone()
    options = patched.model_options["transformer_options"]
    if residual is not None:
        options[RESIDUAL] = residual
    if gate is not None:
        settings = replace(gate.settings, residual=options.get(RESIDUAL, Gating.residual))
        options[GATE] = replace(gate, settings=settings)
    return patched


def _warn_if_ungated(executor: WrapperExecutor, *args: Any, **kwargs: Any) -> Any:
    if gate_of(executor.class_obj.model_patcher) is None:
        logging.warning(NO_EFFECT)
    return executor(*args, **kwargs)


class OTGating(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "OTGating",
            "OT Gating",
            "Shares the picture's patches between the two volumes, so that each object is made once and whole.",
            inputs=[
                io.Model.Input("model", tooltip="From Load PartPacker."),
                map_input("edges", "Any detector's edges of the prepared picture, white on black."),
                map_input("foreground", "Prepare Image's mask. If given, the backdrop uses none of a volume's budget."),
                map_input("paint_a", "What only volume A may make: from Align to Picture or Assign Volumes."),
                map_input("paint_b", "What only volume B may make, apart from what is painted for A."),
                *widgets(Gating, "strength", "epsilon", "edge_weight", "edge_sensitivity", "budget_a"),
                *widgets(Gating, "paint_strength", "floor", "iterations", "layers_from", "layers_to", hidden=True),
                *widgets(Gating, "sigma_max", "sigma_min", "anneal", "contrast", "weighting", hidden=True),
            ],
            outputs=[io.Model.Output(tooltip="The gated model, for any sampler.")],
        )

    @classmethod
    def execute(cls, model: ModelPatcher, **inputs: Any) -> io.NodeOutput:
        side = dit_config(model).patches_a_side
        inputs = {name: as_maps(value) if isinstance(value, Tensor) else value for name, value in inputs.items()}
        detections = []
        if (edges := inputs.get("edges")) is not None:
            inputs["edges"], detections = calibrate_edges(edges, side), [EDGE_DETECTIONS.about(own) for own in edges]
        patched = with_gate(model, Gate(**inputs))
        patched.model_options["transformer_options"][DETECTIONS] = detections
        return io.NodeOutput(patched)


class ResidualCrossAttention(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        (share,) = widgets(Gating, "residual")
        share.default = ADDED_RESIDUAL
        return schema(
            "ResidualCrossAttention",
            "Residual Cross-Attention",
            f"Mixes some ungated attention back in, which recovers tiny, crowded objects. {NO_EFFECT}",
            inputs=[io.Model.Input("model", tooltip=f"Before or after OT Gating. {NO_EFFECT}"), share],
            outputs=[io.Model.Output(tooltip="For OT Gating, or for a sampler if it is gated already.")],
        )

    @classmethod
    def execute(cls, model: ModelPatcher, residual: float) -> io.NodeOutput:
        dit_config(model)
        patched = with_gate(model, gate_of(model), Gating(residual=residual).residual)
        patched.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, RESIDUAL, _warn_if_ungated)
        return io.NodeOutput(patched)


NODES = [OTGating, ResidualCrossAttention]
