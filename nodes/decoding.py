"""From a latent to scenes."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from .. import st_core as st
from ..st_core.settings import Decoding
from .adapter import Managed, check_latent, comfy_attention
from .progress import progress_bar
from .provenance import Provenance, settings_upstream
from .schema import DecoderType, report, scene_output, schema, settings_from, widgets


class DecodeParts(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "DecodeParts",
            "Decode Parts",
            "Meshes the latent into closed, named parts: one scene for each picture.",
            inputs=[
                DecoderType.Input("decoder", tooltip="From Load PartPacker."),
                io.Latent.Input("latent", tooltip="From any sampler, or from Clustering Probe."),
                *widgets(Decoding, "preset", "resolution", "split", "min_size"),
            ],
            outputs=[scene_output(is_output_list=True)],
            hidden=[io.Hidden.prompt, io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, decoder: Managed, latent: dict[str, Any], **decoding: Any) -> io.NodeOutput:
        from ..st_core.decoding import decode_scene
        from ..st_core.surface.extraction import CHUNK

        settings, made = settings_from(Decoding, decoding), Provenance.of(latent)
        check_latent(made.samples)
        record = settings_upstream(cls.hidden.prompt, cls.hidden.unique_id) | made.settings
        network, update = decoder.loaded(CHUNK), progress_bar()
        scenes: list[st.Scene] = []

        def progress(done: int, total: int) -> None:
            update(len(scenes) * total + done, len(made.samples) * total)

        for index, sample in enumerate(made.samples):
            tokens = sample.T.to(decoder.patcher.load_device, decoder.dtype)
            groups = None if made.groups is None else made.groups[index]
            scene = decode_scene(network, tokens, settings, groups, comfy_attention(), progress)
            scenes.append(replace(scene, settings={**record, "batch_index": index, **scene.settings}))
        return io.NodeOutput(scenes, ui=report(*(scene.summary() for scene in scenes)))


NODES = [DecodeParts]
