"""Times every node, command and Python call on a small input and a large one, and the pack's share of ComfyUI's start.

COMFYUI_ROOT=CHECKOUT python -m benchmarks.interfaces

Each input is a furnished room and its picture. What samples does so with the mini model, from one of its own pictures.
Encode Scene and `vary` need the released weights, and are left out.
"""

import argparse
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import torch
import trimesh
from PIL import Image

import st_core as st
from st_core.geometry.solids import union
from st_core.matching.siglip import NAME, siglip_folder
from st_core.weights import EXAMPLE_PICTURES

from .costs import Cost, cost_of, print_costs
from .measure import hardware
from .operations import operations, time_on
from .rendered_pairs import photograph, random_camera

# The resolution that the room is decoded at, and the longer side of the pictures.
SIZES = {"small": (128, 512), "large": (384, 4096)}
DUMBBELL = "dumbbell"


@dataclass(frozen=True)
class Inputs:
    scene: Path
    picture: Path
    mask: Path  # the picture, from the middle of the floor to its right side
    blocks: Path  # what the mini model can make a scene of

    @classmethod
    def made(cls, folder: Path, name: str, seed: int) -> "Inputs":
        import furnished

        made = cls(*(folder / f"{name}{ending}" for ending in (".glb", ".png", "_mask.png", "_blocks.jpg")))
        (resolution, side), layout = SIZES[name], furnished.generated(seed)
        scene = furnished.named(st.extract_scene(furnished.fields(layout, seed), resolution), layout)
        scene = scene.with_parts([*scene.parts, _dumbbell()])
        scene.save(made.scene)
        camera = random_camera(scene.parts, seed, False)
        picture = Image.fromarray(photograph(scene.parts, camera, seed))
        size = [round(length * side / max(picture.size)) for length in picture.size]
        picture.resize(size).save(made.picture, compress_level=1)
        Image.fromarray(np.tile(np.arange(size[0]) > size[0] / 2, (size[1], 1))).convert("L").save(made.mask)
        Image.open(EXAMPLE_PICTURES["pillars"]).resize((side, side)).save(made.blocks, quality=92)
        print(f"{name}: {scene.summary()}, and a picture of {size[0]} x {size[1]}", flush=True)
        return made


def _dumbbell() -> st.Part:
    """Something with a neck, which a room need not have."""
    ball = trimesh.creation.icosphere(4, 0.08)
    ends = [st.Part(DUMBBELL, ball.vertices + np.array([x, 0.3, 0.5]), ball.faces) for x in (0, 0.15)]
    return union(ends)


def every_node(graph: Any, inputs: Inputs) -> None:
    picture = graph.LoadImage(image=inputs.blocks.name)
    loader, prepared, sampling = graph.mini(picture)
    paint = graph.AlignToPicture(frame=prepared.at(2), map=picture)
    gate = graph.OTGating(model=loader, edges=graph.EdgeMap(image=prepared), foreground=paint)
    sampler = graph.SceneSampler(**sampling | {"model": graph.ResidualCrossAttention(model=gate)}, record_trace=True)
    generated = graph.DecodeParts(decoder=loader.at(2), latent=sampler)
    conditioning = {name: sampling[name] for name in ("positive", "negative")}
    graph.RedoParts(scene=generated, model=gate, decoder=loader.at(2), parts="1", **conditioning)
    graph.RoutingInspector(trace=sampler.at(1))
    graph.SceneMetrics(scene=graph.DecodeParts(decoder=loader.at(2), latent=graph.ClusteringProbe(latent=sampler)))

    photo = graph.LoadImage(image=inputs.picture.name)
    frame = graph.PrepareImage(image=photo, mask=photo.at(1)).at(2)
    masks = graph.ImageToMask(image=graph.LoadImage(image=inputs.mask.name), channel="red")
    graph.PreviewPaint(frame=frame, paint_a=graph.AssignVolumes(frame=frame, masks=masks))
    tidy = graph.Tidy(scene=graph.SeparateParts(scene=graph.LoadScene(file=inputs.scene.name)))
    graph.PreviewImage(images=graph.RenderScene(scene=graph.Simplify(scene=tidy)))
    graph.PreviewImage(images=graph.PickBestScene(scene=tidy, encoder=loader.at(1), frame=frame).at(1))
    scene = graph.NameParts(scene=graph.ColourFromPicture(scene=tidy, encoder=loader.at(1), frame=frame))
    graph.PreviewAny(source=graph.PartToPicture(scene=scene, frame=frame).at(2))
    meshes = graph.SceneToMeshes(scene=scene, parts="2, 3, 4")
    edited = graph.EditParts(scene=graph.ReplacePart(scene=scene, mesh=meshes, part=meshes.at(2)), parts="5")
    edited = graph.RecolourParts(scene=graph.MoveParts(scene=edited, parts="6", turn=30), parts="6")
    graph.SplitPart(scene=graph.SetPhysics(scene=edited, parts="6", mass=1), parts="0", method="plane")
    graph.SaveScene(scene=graph.Place(scene=scene))
    if graph.server.is_new:
        graph.PreviewImage(images=graph.RenderScene(scene=graph.FileToScene(file=graph.SceneToFile(scene=scene))))


def time_nodes(server: Any, inputs: Inputs) -> dict[str, Cost]:
    """The costliest run of each kind of node."""
    graph, process = import_module("server").Graph(server), psutil.Process(server.process.pid)
    starts: list[tuple[str | None, Cost]] = []

    def note(message: Any) -> None:
        if not isinstance(message, bytes) and message["type"] == "executing":
            starts.append((message["data"]["node"], Cost(time.perf_counter(), sum(process.cpu_times()[:2]))))

    every_node(graph, inputs)
    server.run(graph.nodes, note)
    costs: dict[str, Cost] = {}
    for (node, start), (_, end) in pairwise(starts):
        title = server.definitions[graph.nodes[node]["class_type"]]["display_name"]
        costs[title] = max(costs.get(title, Cost(0, 0)), end.since(start))
    return dict(sorted(costs.items()))


def time_commands(inputs: Inputs, out: Path) -> dict[str, Cost]:
    scene, mini, coloured = inputs.scene, ("--model", "mini"), out / "colour" / "scene.glb"
    commands: dict[str, list[object]] = {
        "generate": [inputs.blocks, *mini],
        "generate --best-of 2": [inputs.blocks, *mini],
        "redo": [out / "generate" / inputs.blocks.stem, 1],
        "probe": [inputs.blocks, *mini],
        "ablate": [inputs.blocks, *mini, "--rows", "a.3"],
        "colour": [scene, inputs.picture, *mini],
        "crops": [coloured, inputs.picture, *mini],
        "edit --tidy --separate --size 4": [scene],
        "edit --faces 20000": [coloured],
        "edit --name-parts": [coloured],
        "edit --formats mjcf urdf usd --size 4": [coloured],
        "render": [coloured],
        "parts": [scene],
        "metrics": [scene],
        "metrics --model mini": [scene, "--pictures", inputs.picture],
        "doctor": [],
    }
    costs = {}
    for title, options in commands.items():
        command, *flags = title.split()
        if command not in ("parts", "metrics", "doctor"):
            options += ["--out", out / (title + ".png" * (command == "render"))]
        line = [sys.executable, "-m", "st_core", command, *map(str, options), *flags]
        costs[f"`{title}`"] = cost_of(partial(subprocess.run, line, check=True, capture_output=True))
    return costs


def time_calls(inputs: Inputs, out: Path, pipeline: st.Pipeline) -> dict[str, Cost]:
    """`operations` are timed on the coloured room."""
    picture, matcher, mask = st.prepare_image(inputs.picture), pipeline.matcher, np.asarray(Image.open(inputs.mask))
    matched = matcher.matched(st.load_scene(inputs.scene), picture)
    matching: dict[str, Callable[[st.Scene], object]] = {
        "generate": lambda _: pipeline.generate(inputs.blocks, colour=True),
        "prepare the picture": lambda _: st.prepare_image(inputs.picture),
        "camera and score": lambda scene: matcher.matched(scene, replace(picture)),
        "colour": lambda scene: matcher.coloured(scene, picture),
        "crops": lambda scene: matcher.crops(scene, picture),
    }
    editing: dict[str, Callable[[st.Scene], object]] = {
        "name": st.Scene.named,
        "split at a neck": lambda scene: scene.split(DUMBBELL),
        "split by a mask": lambda scene: scene.split("floor", masks=[mask]),
    }
    return time_on(matched, matching) | time_on(matcher.coloured(matched, picture), editing | operations(out))


def _through_nodes(base: Path, sizes: dict[str, Inputs]) -> Iterator[dict[str, Cost]]:
    server = import_module("server").Server(base)
    try:
        (server.elsewhere / NAME).symlink_to(siglip_folder())
        for inputs in sizes.values():
            for file in vars(inputs).values():
                shutil.copy(file, server.input)  # ComfyUI refuses a link that leaves its input folder
            yield time_nodes(server, inputs)
    finally:
        server.stop()
    start_up = re.findall(r"([\d.]+) seconds: .*Transporter", server.log)[0]
    print(f"The pack adds {start_up} s to ComfyUI's start, by ComfyUI's own log.\n")


def main() -> None:
    ways = ["nodes", "commands", "python"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--through", nargs="+", choices=ways, default=ways)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=[*SIZES], help="the first also loads the networks")
    parser.add_argument("--seed", type=int, default=900, help="of the room")
    args, tests = parser.parse_args(), Path(__file__).parent.parent / "tests"
    sys.path += [str(tests), str(tests / "comfy")]
    print(hardware(torch.device("cpu")))
    with TemporaryDirectory() as temporary:
        base = Path(temporary)
        sizes = {name: Inputs.made(base, name, args.seed) for name in args.sizes}
        if "nodes" in args.through:
            (base / "comfy").mkdir()
            print_costs(dict(zip(sizes, _through_nodes(base / "comfy", sizes), strict=True)))
        if "commands" in args.through:
            print_costs({name: time_commands(inputs, base / name) for name, inputs in sizes.items()})
        if "python" in args.through:
            pipeline = st.Pipeline.load("mini", "cpu")
            print_costs({name: time_calls(own, base / f"{name} calls", pipeline) for name, own in sizes.items()})


if __name__ == "__main__":
    main()
