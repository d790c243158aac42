"""The main graph in a real ComfyUI server, which the tests' harness starts."""

import os
import sys
import time
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from .bench import Bench

SHELVES = {"flow": "diffusion_models", "vae": "vae", "encoder": "clip_vision"}


class GraphTiming(NamedTuple):
    nodes: dict[str, float]  # by title
    total: float  # from Run to the saved scene
    further: float | None  # what each further latent of a batch adds


def _graph(graph: Any, bench: Bench, steps: int | None, batch: int) -> Any:
    """The template for the released weights, without Colour from Picture."""
    loader = graph.LoadPartPacker(**{role: file.name for role, file in zip(SHELVES, bench.files, strict=True)})
    image = graph.LoadImage(image=bench.picture(graph.server.input).name)
    prepared = graph.PrepareImage(image=image, mask=image.at(1))
    encoded = graph.EncodeImage(encoder=loader.at(1), image=prepared, tokens=bench.args.tokens)
    sampled = graph.SceneSampler(
        model=graph.OTGating(model=loader, edges=graph.EdgeMap(image=prepared)),
        positive=encoded,
        negative=encoded.at(1),
        latent=graph.RepeatLatentBatch(samples=encoded.at(2), amount=batch) if batch > 1 else encoded.at(2),
        steps=steps or 0,
    )
    decoder = graph.AnalyticValues(decoder=loader.at(2), every=bench.args.decoder_every)
    scene = graph.SeparateParts(scene=graph.DecodeParts(decoder=decoder, latent=sampled))
    graph.SaveScene(scene=graph.Tidy(scene=scene))
    return graph


def _run(graph: Any) -> tuple[float, dict[str, float]]:
    """The seconds from Run to the end, and each node's."""
    starts, server = [("", time.perf_counter())], graph.server

    def note(message: Any) -> None:
        if isinstance(message, dict) and message["type"] == "executing":
            starts.append((message["data"]["node"], time.perf_counter()))

    server.run(graph.nodes, note)
    nodes: dict[str, float] = {}
    for (node, start), (_, end) in pairwise(starts):
        title = server.definitions[graph.nodes[node]["class_type"]]["display_name"] if node else "queueing"
        nodes[title] = nodes.get(title, 0) + end - start
    return starts[-1][1] - starts[0][1], nodes


def time_graph(bench: Bench, further: int) -> GraphTiming:
    """With ComfyUI's default flags, after a short run that loads the weights and warms up."""
    here, base = Path(__file__).resolve().parent, bench.new_path()
    links = {f"models/{shelf}/{file.name}": file for shelf, file in zip(SHELVES.values(), bench.files, strict=True)}
    for link, target in (links | {"custom_nodes/benchmark_pack": here / "comfy_pack"}).items():
        (base / link).parent.mkdir(parents=True)
        (base / link).symlink_to(target.resolve())
    sys.path += [str(here.parent / "tests"), str(here.parent / "tests" / "comfy")]
    os.environ["COMFYUI_ROOT"], harness = str(bench.args.comfyui), import_module("server")
    flags = ["--cpu"] if bench.device.type == "cpu" else []
    flags += ["--cuda-device", str(bench.device.index)] if bench.device.index else []
    server = harness.Server(base, flags)

    def run(steps: int | None, batch: int = 1) -> tuple[float, dict[str, float]]:
        return _run(_graph(harness.Graph(server), bench, steps, batch))

    try:
        run(bench.warm_up_steps)
        total, nodes = run(bench.args.steps)
        if not further:
            return GraphTiming(nodes, total, None)
        if bench.is_gpu:
            run(bench.warm_up_steps, 1 + further)  # a batch has other shapes
        return GraphTiming(nodes, total, (run(bench.args.steps, 1 + further)[0] - total) / further)
    except harness.Failed as error:
        raise RuntimeError(str(error)) from None
    finally:
        server.stop()
