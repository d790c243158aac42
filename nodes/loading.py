"""Load PartPacker. Whatever is wrong with the weights stops a run before its other nodes cost time or money."""

from typing import Any

import comfy.model_management as memory
from comfy_api.latest import io
from comfy_execution.graph_utils import is_link
from server import PromptServer

from ..st_core.digests import weights_record
from ..st_core.errors import SceneError
from ..st_core.partpacker.checkpoint import read_dit, read_encoder, read_vae
from .adapter import Managed, load_model
from .encoding import ShapeEncoderType, ShapeEncoding
from .provenance import recorded
from .schema import DecoderType, EncoderType, schema
from .weight_files import SHELVES, checked_files, fetched_files, readable_errors


class LoadPartPacker(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def file_input(role: str, tooltip: str) -> io.Input:
            shelf = SHELVES[role]
            return io.Combo.Input(role, options=shelf.choices(), tooltip=f"From models/{shelf.folder}. {tooltip}")

        return schema(
            "LoadPartPacker",
            "Load PartPacker",
            "Loads the three networks. NVIDIA's weights are for non-commercial use only.",
            inputs=[
                file_input("flow", "mini is the bundled toy model."),
                file_input("vae", "mini goes with the mini flow model."),
                file_input("encoder", "dinov2-giant for flow.pt, dinov2-small for mini."),
                io.Boolean.Input(
                    "download_missing",
                    default=False,
                    tooltip="Fetch missing files from Hugging Face: 7.7 GB for the released weights, 88 MB for mini.",
                ),
            ],
            outputs=[
                io.Model.Output(tooltip="The flow model, for OT Gating and any sampler."),
                EncoderType.Output(display_name="encoder", tooltip="The image encoder, for Encode Image."),
                DecoderType.Output(display_name="decoder", tooltip="The shape decoder, for Decode Parts."),
                ShapeEncoderType.Output(
                    display_name="shape_encoder", tooltip="For Encode Scene. It is loaded only if used; mini has none."
                ),
            ],
        )

    @classmethod
    def validate_inputs(
        cls, flow: Any = None, vae: Any = None, encoder: Any = None, download_missing: Any = None
    ) -> bool | str:
        """An input that comes from another node is None here, and is checked when the node runs."""
        names = {"flow": flow, "vae": vae, "encoder": encoder}
        try:
            with readable_errors():
                if None not in names.values():
                    checked_files(names, may_download=download_missing is None or download_missing)
        except SceneError as error:
            return str(error)
        return True

    @classmethod
    async def execute(cls, download_missing: bool, **names: str) -> io.NodeOutput:
        """Async only because ComfyUI starts such nodes first. It never yields, so nothing else starts meanwhile."""
        with readable_errors():
            paths = fetched_files(names, download_missing)
            dit, vae = read_dit(paths["flow"]), read_vae(paths["vae"])
            encoder = read_encoder(paths["encoder"], for_dit=dit)
            record = weights_record(**paths)
            text_devices = memory.text_encoder_device(), memory.text_encoder_offload_device()
            return io.NodeOutput(
                recorded(load_model(dit, record)),
                Managed.of(encoder, dit.config, record, *text_devices),
                decoder := Managed.of(vae, dit.config, record, memory.vae_device(), memory.vae_offload_device()),
                ShapeEncoding(vae.path, decoder),
            )


def _refuse_whole_run(request: dict[str, Any]) -> dict[str, Any]:
    """ComfyUI drops only the outputs that need a refused node, so a preview of an image editor's picture would still
    run the editor. Asking for the dropped outputs alone makes it refuse the run, with the loader's message."""
    prompt = request.get("prompt") or {}
    refused = {node_id for node_id, node in prompt.items() if _is_refused_loader(node)}
    if not refused:
        return request
    while more := {
        node_id
        for node_id, node in prompt.items()
        if node_id not in refused and any(is_link(value) and value[0] in refused for value in node["inputs"].values())
    }:
        refused |= more
    asked = request.get("partial_execution_targets") or prompt
    dropped = [node_id for node_id in asked if node_id in refused and _is_output(prompt[node_id])]
    return request | {"partial_execution_targets": dropped} if dropped else request


def _is_refused_loader(node: dict[str, Any]) -> bool:
    if node.get("class_type") != "SceneTransporterLoadPartPacker":
        return False
    constants = {name: value for name, value in node["inputs"].items() if not is_link(value)}
    return LoadPartPacker.validate_inputs(*map(constants.get, [*SHELVES, "download_missing"])) is not True


def _is_output(node: dict[str, Any]) -> bool:
    from nodes import NODE_CLASS_MAPPINGS  # type: ignore[attr-defined]  # ComfyUI's

    return bool(getattr(NODE_CLASS_MAPPINGS.get(node["class_type"]), "OUTPUT_NODE", False))


PromptServer.instance.add_on_prompt_handler(_refuse_whole_run)

NODES = [LoadPartPacker]
