"""How well cameras are fitted, what the score is worth, and how well parts are coloured and named.

python -m benchmarks.matching pairs FOLDER     NAME.glb with NAME.png or .jpg, and NAME.json if the camera is known
python -m benchmarks.matching wrong FOLDER     each picture with other pictures' meshes, which should score as poor
python -m benchmarks.matching render FOLDER    writes such pairs, of furnished scenes
python -m benchmarks.matching best-of          choosing among the mini model's seeds by the score
python -m benchmarks.matching hidden           colours of what the camera does not see, on rendered scenes
python -m benchmarks.matching nouns            names for the parts of coloured rendered scenes
python -m benchmarks.matching million          the time for the camera, the score and the textures of a million faces
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import st_core as st
from st_core.ablation import interval
from st_core.geometry.camera import Camera
from st_core.geometry.part import Part
from st_core.matching.colouring import colour_parts
from st_core.matching.figure import Figure
from st_core.matching.fitting import match_picture
from st_core.matching.reference import Encode, Reference, shrunk
from st_core.matching.score import Match
from st_core.measuring import objects_iou
from st_core.partpacker.checkpoint import placement
from st_core.settings import Colouring

from . import colours
from .measure import hardware, print_table
from .rendered_pairs import write_pairs

TILE = 256


@dataclass(frozen=True)
class Pair:
    name: str
    picture: Path
    mesh: Path
    camera: Camera | None


@dataclass(frozen=True)
class Result:
    pair: Pair
    match: Match
    fills_frame: bool
    seconds: float  # of all cores together
    colour_error: float  # as a share of what one flat colour gives

    @property
    def error(self) -> float | None:
        return self.pair.camera.angle_to(self.match.camera) if self.pair.camera else None


def pairs_in(folder: Path) -> Iterator[Pair]:
    for picture in sorted(folder.iterdir()):
        mesh, truth = picture.with_suffix(".glb"), picture.with_suffix(".json")
        if picture.suffix.lower() in (".png", ".jpg", ".jpeg", ".webp") and mesh.exists():
            camera = Camera.from_json(json.loads(truth.read_bytes())) if truth.exists() else None
            yield Pair(picture.stem, picture, mesh, camera)


def _tile(parts: Sequence[Part], reference: Reference, camera: Camera) -> np.ndarray:
    """The picture under the scene's lines, beside the scene."""
    drawing = Figure.of(parts).drawn(camera, reference.window.resized(TILE))
    picture = shrunk(reference.pixels, TILE) * (1 - 0.5 * drawing.ink[..., None])
    return (np.hstack([picture, np.dstack([drawing.grey()] * 3)]).clip(0, 1) * 255).astype(np.uint8)


def measured(pair: Pair, encode: Encode, views: Path | None = None) -> Result:
    parts, original = st.load_scene(pair.mesh).parts, st.prepare_image(pair.picture).original
    start = time.process_time()
    reference = Reference.of(original, encode)
    match = match_picture(parts, reference)
    seconds = time.process_time() - start
    if views:
        views.mkdir(parents=True, exist_ok=True)
        Image.fromarray(_tile(parts, reference, match.camera)).save(views / f"{pair.name}.png")
    coloured = colour_parts(parts, match.camera, original, Colouring("flat" if match.is_poor else "texture")).parts
    return Result(pair, match, reference.fills_frame, seconds, colours.colour_error(coloured, match.camera, original))


def print_results(results: Sequence[Result]) -> None:
    def row(result: Result) -> list[object]:
        match, camera = result.match, result.match.camera
        angles = (round(angle) for angle in (camera.azimuth, camera.elevation, camera.field_of_view))
        error = "" if result.error is None else result.error
        return [result.pair.name, *angles, error, match.outline, match.edges, match.features, match.score]

    header = ["Pair", "Azimuth", "Elevation", "Field of view", "Error", "Outline IoU", "Edges", "Features", "Score"]
    print_table(header, [row(result) for result in results])
    rows: list[list[object]] = []
    if outlines := [result.match.outline for result in results if not result.fills_frame]:
        rows.append([f"Mean outline IoU of {len(outlines)} cut-outs", f"{np.mean(outlines):.3f}"])
    for kind, fills in (("all", (False, True)), ("cut-outs", (False,)), ("filling the frame", (True,))):
        if errors := [one.error for one in results if one.error is not None and one.fills_frame in fills]:
            within = f"{sum(error <= 10 for error in errors)} of {len(errors)} within 10"
            rows.append([f"Camera error, {kind}", f"median {np.median(errors):.1f} degrees; {within}"])
    rows.append(["Poor matches", f"{sum(result.match.is_poor for result in results)} of {len(results)}"])
    shares = [result.colour_error for result in results]
    rows.append(
        ["Colour error, as a share of one flat colour's", f"mean {np.mean(shares):.2f}; at most {max(shares):.2f}"]
    )
    seconds = [result.seconds for result in results]
    rows.append(["Camera and score, core-seconds", f"median {np.median(seconds):.1f}; at most {max(seconds):.1f}"])
    print_table(["Measure", "Result"], rows)


def mismatched(pairs: Sequence[Pair], others: int) -> Iterator[Pair]:
    for index, pair in enumerate(pairs):
        for other in [*pairs[index + 1 :], *pairs[:index]][:others]:
            yield Pair(f"{pair.name} with {other.name}", pair.picture, other.mesh, None)


def candidates(pipeline: st.Pipeline, seed: int, crowded: bool) -> list[tuple[float, Match]]:
    """For an unseen scene, two gated and two ungated results: each one's IoU with the truth, and its match."""
    from training.examples import PICTURE_SIZE, true_scene
    from training.pictures import render
    from training.scenes import random_scene

    primitives = random_scene(seed, crowded)
    picture, truth = st.prepare_image(render(primitives, seed, PICTURE_SIZE, backdrop=True)), true_scene(primitives)
    conditioning, reference = pipeline.encode(picture), Reference.of(picture.original, pipeline.matcher.encode)
    recipes = (st.Recipe.of(resolution=48, separate=False, seed=4 * seed + i, gate=i < 2) for i in range(4))
    scenes = (pipeline.scene(conditioning, recipe) for recipe in recipes)
    return [(objects_iou(scene, truth), match_picture(scene.parts, reference)) for scene in scenes]


def print_choices(scenes: Sequence[Sequence[tuple[float, Match]]]) -> None:
    ious = np.array([[iou for iou, _ in scene] for scene in scenes])
    measures = ("outline", "edges", "features", "score")
    judges = {name: np.array([[getattr(match, name) for _, match in scene] for scene in scenes]) for name in measures}
    rows = [["chance", f"{ious.mean():.3f}", ""]]
    for name, values in (judges | {"the truth": ious}).items():
        chosen = ious[np.arange(len(ious)), values.argmax(axis=1)]
        rows.append([name, f"{chosen.mean():.3f}", interval((chosen - ious.mean(axis=1)).tolist(), 3)])
    print_table(["Chosen by", "IoU with the truth", "Gain, with its 95% interval"], rows)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["pairs", "wrong", "render", "best-of", "hidden", "nouns", "million"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--model", default="mini", help="whose encoder to use")
    parser.add_argument("--views", type=Path, help="a folder for each picture beside its fitted view")
    parser.add_argument("--others", type=int, default=2, help="wrong: how many meshes for each picture")
    parser.add_argument("--count", type=int, default=100, help="how many scenes to make")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--crowded", action="store_true", help="best-of: 7 to 10 objects that may touch")
    args = parser.parse_args(arguments)
    if args.measure in ("pairs", "wrong", "render") and not args.folder:
        parser.error(f"{args.measure} needs a folder")
    seeds = range(args.first_seed, args.first_seed + args.count)
    sys.path.append(str(Path(__file__).parents[1] / "tests"))  # the furnished scenes
    if args.measure == "render":
        write_pairs(args.folder, seeds)
        return
    if args.measure in ("hidden", "nouns"):
        (colours.print_hidden if args.measure == "hidden" else colours.print_nouns)(seeds)
        return

    pipeline = st.Pipeline.load(args.model)
    print(hardware(torch.device(placement(pipeline.dit)[0])), end="\n\n")
    if args.measure == "million":
        colours.print_million(pipeline.matcher.encode)
        return
    if args.measure == "best-of":
        from training.scenes import TEST_SEEDS

        print_choices([candidates(pipeline, TEST_SEEDS + seed, args.crowded) for seed in seeds])
        return
    pairs = list(pairs_in(args.folder))
    pairs = list(mismatched(pairs, args.others)) if args.measure == "wrong" else pairs
    if not pairs:
        parser.error(f"{args.folder} has too few pictures with a GLB of the same name")
    print_results([measured(pair, pipeline.matcher.encode, args.views) for pair in pairs])


if __name__ == "__main__":
    main()
