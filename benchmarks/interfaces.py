"""Times every node and command on a small input and a large one, and the pack's share of ComfyUI's start.

COMFYUI_ROOT=CHECKOUT python -m benchmarks.interfaces

Small is a 256-pixel picture and a scene of 2 parts; large is 50 megapixels and 300 parts.
The networks are the mini model's.
"""

import re
import subprocess
import sys
import time
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from PIL import Image

import st_core as st
from st_core.weights import EXAMPLE_PICTURES

from .measure import hardware, print_table, timed
from .operations import heap

SIZES = {"small": (256, 2, 10_000), "large": (7072, 300, 1_000_000)}


def every_node(graph: Any, name: str) -> None:
    picture = graph.LoadImage(image=f"{name}.jpg")
    loader, prepared, inputs = graph.mini(picture)
    paint = graph.AlignToPicture(frame=prepared.at(2), map=picture)
    gate = graph.OTGating(model=loader, edges=graph.EdgeMap(image=prepared), foreground=paint)
    sampler = graph.SceneSampler(**inputs | {"model": graph.ResidualCrossAttention(model=gate)}, record_trace=True)
    graph.RoutingInspector(trace=sampler.at(1))
    graph.SceneMetrics(scene=graph.DecodeParts(decoder=loader.at(2), latent=graph.ClusteringProbe(latent=sampler)))

    scene = graph.SeparateParts(scene=graph.LoadScene(file=f"{name}.glb"))
    meshes = graph.SceneToMeshes(scene=scene)
    graph.EditParts(scene=graph.ReplacePart(scene=scene, mesh=meshes, part=meshes.at(2)), parts="1")
    graph.PreviewImage(images=graph.RenderScene(scene=graph.Simplify(scene=scene)))
    graph.SaveScene(scene=graph.Place(scene=scene))
    if graph.server.is_new:
        graph.SaveGLB(mesh=graph.SceneToFile(scene=scene))


def time_nodes(server: Any, graph: Any) -> dict[str, float]:
    starts: list[tuple[str | None, float]] = []

    def note(message: Any) -> None:
        if not isinstance(message, bytes) and message["type"] == "executing":
            starts.append((message["data"]["node"], time.perf_counter()))

    server.run(graph.nodes, note)
    seconds: dict[str, float] = {}
    for (node, start), (_, end) in zip(starts, starts[1:], strict=False):  # noqa: RUF007
        title = server.definitions[graph.nodes[node]["class_type"]]["display_name"]
        seconds[title] = seconds.get(title, 0) + end - start
    return seconds


def time_calls(folder: Path, name: str, pipeline: st.Pipeline) -> dict[str, float]:
    picture, scene, out = folder / f"{name}.jpg", folder / f"{name}.glb", folder / name
    commands: dict[str, list[object]] = {
        "generate": [picture, "--model", "mini", "--out", out / "generate"],
        "probe": [picture, "--model", "mini", "--out", out / "probe"],
        "ablate": [picture, "--model", "mini", "--out", out / "ablate", "--rows", "a.3"],
        "edit": [scene, "--drop", 1, "--separate", "--size", 4, "--out", out / "edit"],
        "render": [scene, "--out", out / "render.png"],
        "metrics": [scene],
        "doctor": [],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    seconds = {
        f"`{command}`": timed(partial(run, [sys.executable, "-m", "st_core", command, *map(str, options)]))[0]
        for command, options in commands.items()
    }
    return seconds | {"`Pipeline.generate`": timed(partial(pipeline.generate, picture, colour=True))[0]}


def main() -> None:
    tests = Path(__file__).parent.parent / "tests"
    sys.path += [str(tests), str(tests / "comfy")]
    harness, columns = import_module("server"), []
    with TemporaryDirectory() as base:
        server = harness.Server(Path(base))
        try:
            for name, (side, parts, faces) in ({"warm-up": (300, 3, 5000)} | SIZES).items():
                Image.open(EXAMPLE_PICTURES["pillars"]).resize((side, side)).save(
                    server.input / f"{name}.jpg", quality=92
                )
                heap(parts, faces).save(server.input / f"{name}.glb")
                every_node(graph := harness.Graph(server), name)
                columns.append(time_nodes(server, graph))
        finally:
            server.stop()
        pipeline = st.Pipeline.load("mini", "cpu")
        for column, name in zip(columns[1:], SIZES, strict=True):
            column |= time_calls(server.input, name, pipeline)
        start_up = re.findall(r"([\d.]+) seconds: .*Transporter", server.log)[0]
    print(f"{hardware(torch.device('cpu'))}. The pack adds {start_up} s to ComfyUI's start, by ComfyUI's own log.\n")
    print_table(["Seconds", *SIZES], [[name, columns[1][name], columns[2][name]] for name in columns[2]])


if __name__ == "__main__":
    main()
