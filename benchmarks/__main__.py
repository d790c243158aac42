"""Times each stage and the whole, from picture to GLB, side by side with upstream PartPacker.

python -m benchmarks --upstream CHECKOUT                                          full size, on a GPU
python -m benchmarks --upstream CHECKOUT --layers 2 --steps 1 --decoder-every 100    what a CPU can finish

The decoder runs for its cost, and an analytic scene supplies its values.
"""

import argparse
import gc
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torch import Tensor

import st_core as st
from st_core import weights
from st_core.devices import pick_device, pick_dtype
from st_core.partpacker.checkpoint import read_dit, read_encoder, read_vae
from st_core.transport.routing import route
from training.pictures import render
from training.scenes import random_scene

from .fields import scenes
from .measure import Stopwatch, Tape, hardware, print_table, timed
from .random_weights import write_random_weights
from .upstream import NOT_RUN, Upstream

STAGES = ("prepare", "encode", "sample", "latent to field values", "field values to parts", "separate", "write GLB")


class Run:
    """What both sides share."""

    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch, self.device = args, scratch, pick_device(args.device)
        self.dtype, self.picture = pick_dtype(self.device), scratch / "picture.png"
        Image.fromarray(render(random_scene(0), 0, 1024, backdrop=False)).save(self.picture)
        released = all(file.cached() for file in (weights.FLOW, weights.VAE, weights.GIANT_ENCODER))
        self.model = args.model or ("partpacker" if released and not args.layers else scratch)
        if self.model is scratch:
            write_random_weights(scratch, args.layers)
        generator = torch.Generator().manual_seed(0)
        x, context = (torch.randn(1, *shape, generator=generator) for shape in ((8192, 64), (1370, 1536)))
        self.x, self.context = x.to(self.device, self.dtype), context.to(self.device, self.dtype)
        self.timestep = torch.tensor([700.0], device=self.device)

    def tapes(self) -> list[Tape]:
        return [Tape(field, self.device) for field in next(iter(scenes().values()))]

    def measured(self, whole: Callable[[int | None], Stopwatch]) -> tuple[Stopwatch, float | None]:
        """After a short pass that warms the kernels up and records the tapes. Also the GPU's peak, in GB."""
        whole(2 if self.device.type == "cuda" else 0)
        if self.device.type != "cuda":
            return whole(self.args.steps), None
        torch.cuda.reset_peak_memory_stats(self.device)
        return whole(self.args.steps), torch.cuda.max_memory_allocated(self.device) / 1e9

    def runs_decoder(self, tape: Tape) -> bool:
        return tape.position % self.args.decoder_every == 0


def time_upstream(run: Run) -> tuple[Stopwatch, float | None, Tensor]:
    upstream, tapes, (flow_file, vae_file) = Upstream(run.args.upstream), run.tapes(), weights.network_files(run.model)
    checkpoints = read_dit(flow_file), read_vae(vae_file), read_encoder(weights.encoder_file(run.model, 1536))
    model = upstream.model(checkpoints, run.device, run.dtype)

    def query(tape: Tape, points: Tensor, state: Tensor) -> Tensor:
        if run.runs_decoder(tape):
            model.vae.query(points, state)
        return tape(points[0])[None, :, None]

    def whole(steps: int | None) -> Stopwatch:
        watch, parts = Stopwatch(), []
        with watch.stage("prepare"):
            pixels = upstream.prepare(run.picture).to(run.device)
        with watch.stage("sample"), patch.object(model, "get_cond", watch.stage("encode")(model.get_cond)):
            latent = model({"cond_images": pixels}, num_steps=50 if steps is None else steps, verbose=False)["latent"]
        watch["sample"] -= watch["encode"]
        for tape, tokens in zip(tapes, latent.chunk(2, dim=1), strict=True):
            with watch.stage("latent to field values"):
                values = upstream.field_values(partial(query, tape.rewound()), 384, tokens, model.vae.decode)
            with watch.stage("field values to parts"):
                parts += upstream.parts(values)
        with watch.stage("write GLB"):
            upstream.save(parts, run.scratch / "upstream.glb")
        return watch

    return *run.measured(whole), model.dit(run.x, run.context, run.timestep).float().cpu()


def time_ours(run: Run, pipeline: st.Pipeline, preset: str) -> tuple[Stopwatch, float | None]:
    tapes, real_field = run.tapes(), pipeline.decoder.field

    def whole(steps: int | None) -> Stopwatch:
        watch, unused = Stopwatch(), iter(tapes)
        recipe = st.Recipe.of(preset=preset, steps=steps or None, separate=False)

        def field(tokens: Tensor, attention: Any) -> Callable[[Tensor], Tensor]:
            tape, decoder = next(unused).rewound(), real_field(tokens, attention)
            return lambda points: (run.runs_decoder(tape) and decoder(points), tape(points))[1]

        with watch.stage("prepare"):
            picture = st.prepare_image(run.picture)
        with watch.stage("encode"):
            conditioning = pipeline.encode(picture)
        with watch.stage("sample"):
            latent = run.x[0] if steps == 0 else pipeline.sample(conditioning, recipe)
        with watch.stage("latent to field values"), patch.object(pipeline.decoder, "field", field):
            scene = pipeline.scene_from_latent(latent, recipe)
        with watch.stage("separate"):
            scene = scene.separated()
        with watch.stage("write GLB"):
            scene.save(run.scratch / f"{uuid.uuid4()}.glb")
        # Our search and meshing are interleaved with the queries, so their part is a second pass with no decoder.
        with (
            watch.stage("field values to parts"),
            patch.object(pipeline.decoder, "field", partial(replay, iter(tapes))),
        ):
            pipeline.scene_from_latent(latent, recipe)
        watch["latent to field values"] -= watch["field values to parts"]
        return watch

    def replay(unused: Any, *_: Any) -> Tape:
        tape: Tape = next(unused)
        return tape.rewound()

    return run.measured(whole)


def print_gate_share(run: Run, pipeline: st.Pipeline) -> None:
    gate = st.Gate(edges=torch.rand(37, 37))
    sample = partial(st.sample, pipeline.dit, run.context, run.x, min(run.args.steps or 10, 10))
    plain, repeats = timed(sample, 2)[0], 2
    seconds = {"with the kernel": timed(partial(sample, gate=gate), repeats)[0]} if run.device.type == "cuda" else {}
    if route.kernel is None:
        seconds = {}
    with patch.object(route, "kernel", None):
        seconds["in plain torch"] = timed(partial(sample, gate=gate), repeats)[0]
    for name, gated in seconds.items():
        print(f"The gate's share of sampling, {name}: {1 - plain / gated:.1%}")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--upstream", type=Path, required=True, help="a checkout of NVlabs/PartPacker")
    parser.add_argument("--model", help="a folder of full-size weights [the released ones if cached, or random ones]")
    parser.add_argument("--device")
    parser.add_argument("--layers", type=int, help="of each network, with random weights [all]")
    parser.add_argument("--steps", type=int, help="[each preset's own]")
    parser.add_argument("--decoder-every", type=int, default=1, metavar="N", help="run it on every Nth chunk only")
    args = parser.parse_args()

    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        run = Run(args, Path(scratch))
        theirs, their_peak, their_velocity = time_upstream(run)
        gc.collect()
        torch.cuda.empty_cache()
        pipeline = st.Pipeline.load(run.model, run.device, run.dtype)
        (exact, peak), (fast, fast_peak) = (time_ours(run, pipeline, preset) for preset in ("exact", "fast"))

        print(f"\n{hardware(run.device)}, {run.dtype}. {vars(args)}\n{NOT_RUN}\n")
        for watch in (theirs, exact, fast):
            watch["picture to GLB"] = sum(watch.values())
        rows: list[list[object]] = []
        for stage in (*STAGES, "picture to GLB"):
            ratios = [f"{theirs[stage] / ours[stage]:.2f}x" if stage in theirs else "-" for ours in (exact, fast)]
            rows.append([stage, theirs.get(stage, "-"), exact[stage], ratios[0], fast[stage], ratios[1]])
        if peak is not None:
            rows.append(["peak GPU memory, GB", their_peak, peak, "", fast_peak, ""])
        print_table(["Seconds", "Upstream, ungated", "Exact, gated", "Speed-up", "Fast, gated", "Speed-up"], rows)
        print_gate_share(run, pipeline)
        velocity = pipeline.dit(run.x, run.timestep, run.context).float().cpu()
        error = np.linalg.norm(velocity - their_velocity) / np.linalg.norm(their_velocity)
        print(f"One ungated forward differs from upstream's by {error:.1e} (epsilon {torch.finfo(run.dtype).eps:.1e})")


if __name__ == "__main__":
    main()
