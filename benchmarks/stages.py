"""Each stage from a picture to a GLB, in upstream's code and in ours."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor

import st_core as st
from st_core.geometry.arrays import Floats
from st_core.partpacker.checkpoint import read_dit, read_encoder, read_vae
from st_core.settings import RESOLUTION

from .bench import Bench
from .measure import Stopwatch, timed
from .stand_in import VOLUMES, StandIn, Tape

STAGES = ("prepare", "encode", "sample", "latent to parts", "separate", "tidy", "write GLB")
UPSTREAM_STEPS, GATE_STEPS = 50, 10


class Timing(NamedTuple):
    stages: Stopwatch
    host_decoding: float  # the seconds from latent to parts that are not the decoder's
    peak: float | None  # GB allocated on the GPU

    @property
    def total(self) -> float:
        return sum(self.stages.values())


def _measured(bench: Bench, whole: Callable[[int | None], tuple[Stopwatch, float]]) -> Timing:
    """After a short pass that warms the kernels up, makes the choices of a first use, and records the tapes."""
    whole(bench.warm_up_steps if bench.is_gpu else 0)
    if not bench.is_gpu:
        return Timing(*whole(bench.args.steps), None)
    torch.cuda.reset_peak_memory_stats(bench.device)
    return Timing(*whole(bench.args.steps), torch.cuda.max_memory_allocated(bench.device) / 1e9)


@torch.no_grad()
def time_upstream(bench: Bench) -> tuple[Timing, Floats]:
    """And one forward's velocity."""
    from .upstream import Upstream  # transformers is slow to import

    upstream, tapes = Upstream(bench.args.upstream), [Tape(volume, bench.device) for volume in VOLUMES]
    flow, vae, encoder = bench.files
    checkpoints = read_dit(flow), read_vae(vae), read_encoder(encoder)
    model = upstream.model(checkpoints, bench.args.tokens, bench.device, bench.dtype)

    def query(tape: Tape, points: Tensor, state: Tensor) -> Tensor:
        if tape.position % bench.args.decoder_every == 0:
            model.vae.query(points, state)
        return tape(points[0])[None, :, None]

    def whole(steps: int | None) -> tuple[Stopwatch, float]:
        watch, host, parts, picture = Stopwatch(), Stopwatch(), [], bench.picture()
        with watch.stage("prepare"):
            pixels = upstream.prepare(picture).to(bench.device)
        with watch.stage("sample"), patch.object(model, "get_cond", watch.stage("encode")(model.get_cond)):
            steps = UPSTREAM_STEPS if steps is None else steps
            latent = model({"cond_images": pixels}, num_steps=steps, verbose=False)["latent"]
        watch["sample"] -= watch["encode"]
        for tape, tokens in zip(tapes, latent.chunk(2, dim=1), strict=True):
            with watch.stage("latent to parts"):
                values = upstream.field_values(partial(query, tape.rewound()), RESOLUTION, tokens, model.vae.decode)
                with host.stage("parts"):
                    parts += upstream.parts(values)
        with watch.stage("write GLB"):
            upstream.save(parts, bench.new_path(".glb"))
        return watch, host["parts"]

    x, timestep, context = bench.forward_inputs()
    return _measured(bench, whole), model.dit(x, context, timestep).float().cpu().numpy()


def time_preset(bench: Bench, pipeline: st.Pipeline, stand_in: StandIn, preset: str) -> Timing:
    def whole(steps: int | None) -> tuple[Stopwatch, float]:
        watch, path = Stopwatch(), bench.picture()
        recipe = st.Recipe.of(preset=preset, steps=steps or None, tokens=bench.args.tokens, separate=False)
        with watch.stage("prepare"):
            picture = st.prepare_image(path)
        with watch.stage("encode"):
            conditioning = pipeline.encode(picture)
        with watch.stage("sample"):
            latent = bench.forward_inputs()[0][0] if steps == 0 else pipeline.sample(conditioning, recipe)
        with watch.stage("latent to parts"):
            scene = pipeline.scene_from_latent(latent, recipe)
        with watch.stage("separate"):
            scene = scene.separated()
        with watch.stage("tidy"):
            scene = scene.tidied()
        with watch.stage("write GLB"):
            scene.save(bench.new_path(".glb"))
        # Our search runs beside the decoder, so the host's share is a second pass without it.
        with patch.object(stand_in, "every", 0):
            return watch, timed(partial(pipeline.scene_from_latent, latent, recipe))[0]

    return _measured(bench, whole)


def gate_share(bench: Bench, pipeline: st.Pipeline | None = None) -> float:
    """Of sampling's time."""
    (noise, _, context), dit = bench.forward_inputs(), (pipeline or bench.pipeline()[0]).dit
    sample = partial(st.sample, dit, context, noise, min(bench.args.steps or GATE_STEPS, GATE_STEPS))
    repeats = 3 if bench.is_gpu else 2  # the first also warms up
    plain, gated = (timed(partial(sample, gate=gate), repeats)[0] for gate in (None, st.Gate(edges=torch.rand(37, 37))))
    return 1 - plain / gated


def time_colouring(bench: Bench, pipeline: st.Pipeline) -> float:
    """Camera, score and texture, for a scene of the full resolution and a picture that is new to the matcher."""
    recipe = st.Recipe.of(tokens=bench.args.tokens)

    def coloured(scene: st.Scene, picture: st.Picture) -> None:
        scene = pipeline.matcher.matched(scene, picture)
        # Random weights may call it a poor match, and that would get no texture.
        scene = scene.noting(matching=scene.settings["matching"] | {"poor": False})
        pipeline.matcher.coloured(scene, picture, paint="texture")

    def seconds() -> float:
        scene = pipeline.scene_from_latent(bench.forward_inputs()[0][0], recipe)
        return timed(partial(coloured, scene, st.prepare_image(bench.picture())))[0]

    return [seconds() for _ in range(1 + bench.is_gpu)][-1]
