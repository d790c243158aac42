"""From a latent to scenes."""

from concurrent.futures import Future
from typing import Any

from comfy_api.latest import io

from .. import st_core as st
from ..st_core.crew import Crew
from ..st_core.record import Record
from ..st_core.settings import Decoding
from .adapter import Managed, check_latent, comfy_attention
from .progress import progress_bar
from .provenance import RECORDS, Provenance, with_weights
from .schema import DecoderType, checked, report, scene_output, schema, settings_from, widgets


@checked(Decoding)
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
            outputs=[
                scene_output("One for each picture. Its parts may overlap until Separate Parts.", is_output_list=True)
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def execute(cls, decoder: Managed, latent: dict[str, Any], **decoding: Any) -> io.NodeOutput:
        from ..st_core.decoding import begin_decoding
        from ..st_core.surface.extraction import CHUNK

        settings, made = settings_from(Decoding, decoding), Provenance.of(latent)
        check_latent(made.samples)
        network, update = decoder.loaded(CHUNK), progress_bar()
        jobs: list[Future[st.Scene]] = []

        def progress(done: int, total: int) -> None:
            update(len(jobs) * total + done, len(made.samples) * total)

        with Crew() as mesher:  # one scene is meshed while the next is searched
            for index, sample in enumerate(made.samples):
                tokens = sample.T.to(decoder.patcher.load_device, decoder.dtype)
                groups = None if made.groups is None else made.groups[index]
                decoded = begin_decoding(network, tokens, settings, groups, comfy_attention(), progress)
                if jobs:
                    mesher.result(jobs[-1])
                jobs.append(mesher.submit(decoded))
        records = (with_weights(RECORDS.about(sample) or Record(), "vae", decoder.weights) for sample in made.samples)
        scenes = [
            job.result().noting(**record.values(), **made.settings) for job, record in zip(jobs, records, strict=True)
        ]
        return io.NodeOutput(scenes, ui=report(*(scene.summary() for scene in scenes)))


NODES = [DecodeParts]
