"""`doctor --weights`: the model at work on a bundled picture."""

import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from .. import weights
from ..ablation import markdown, peak_megabytes
from ..agreement import agreements
from ..analysis.metrics import filled_voxels
from ..encoding.encoder import SceneEncoder
from ..errors import SceneError, one_line
from ..hub import HubFile
from ..measuring import overlap
from ..partpacker.checkpoint import NoShapeEncoderError, read_dit
from ..pipeline import Conditioning, Pipeline
from ..recipe import Recipe
from ..scene import Scene
from .kernel_report import FAULT
from .progress import stage_bar

PICTURE = "blocks"
COLUMNS = ("Gate", "Score", "IoU max", "IoU mean", "Parts", "Seconds", "Peak MB")


def located(model: str, folders: Sequence[Path], may_download: bool) -> str | Path:
    """The model as `Pipeline.load` takes it. For `partpacker`, that is the first of the folders to hold it, if any."""
    if model == "partpacker":
        model = next((str(f) for f in folders if weights.FLOW.find_in([f]) and weights.VAE.find_in([f])), model)
    if (missing := _missing(model)) and not may_download:
        files = ", ".join(f"{file.name} ({file.size})" for file in missing)
        raise SceneError(f"Not found: {files}. Name the one folder that holds the weights, or add --download.")
    return model


def _missing(model: str) -> list[HubFile]:
    if model == "partpacker":
        return [file for file in (weights.FLOW, weights.VAE, weights.GIANT_ENCODER) if not file.cached()]
    encoder = weights.ENCODERS.get(read_dit(weights.network_files(model)[0]).config.context_width)
    return [encoder] if encoder and not encoder.find([] if model == "mini" else [Path(model)]) else []


def trial_lines(model: str | Path, device: torch.device, recipe: Recipe) -> Iterator[str]:
    """Each as soon as it is known. A failure is a line too, since it belongs in the report."""
    if device.type == "cpu" and model != "mini":
        print("On a CPU, a full-size model takes hours for each of the two runs.", file=sys.stderr, flush=True)
    try:
        pipeline = Pipeline.load(model, device)
        used = pipeline.filled_in(recipe)
        yield "Trial of " + ", ".join(f"{role} {name}" for role, name in pipeline.weights.items())
        conditioning = pipeline.condition(weights.EXAMPLE_PICTURES[PICTURE], None, recipe.framing)
        yield "Against float32 on the CPU:"
        for found in agreements(pipeline, conditioning):
            verdict = "agrees" if found.holds else f"{FAULT}: differs"
            yield f"  {found.subject}: {verdict} (relative error {found.error:.1e}, limit {found.limit})"
        pipeline.sample(conditioning, recipe.changed(steps=1))  # compiles and tunes, which is not to be timed
    except Exception as error:
        yield f"{FAULT}: {one_line(error)}"
        return
    settings = used.sampling.values() | used.encoding.values() | {"resolution": used.decoding.resolution}
    yield f"Picture {PICTURE}, " + ", ".join(f"{name} {value}" for name, value in settings.items() if value is not None)
    recipe, scenes, rows, faults = recipe.changed(separate=False), [], [], []
    for title, gate in (("on", True), ("off", False)):
        try:
            scene, figures = _measured(pipeline, conditioning, recipe.changed(gate=gate), device)
            scenes.append(scene)
            rows.append([title, *figures])
        except Exception as error:
            faults.append(f"{FAULT} with the gate {title}: {one_line(error)}")
    if scenes:
        yield from ("", markdown(COLUMNS, rows), "")
        yield "Arithmetic: " + ", ".join(f"{name} {value}" for name, value in scenes[0].settings["arithmetic"].items())
        yield f"Shape encoder: {round_trip(model, pipeline, scenes[0], recipe, device)}"
    yield from faults


def round_trip(model: str | Path, pipeline: Pipeline, scene: Scene, recipe: Recipe, device: torch.device) -> str:
    try:
        latent = SceneEncoder.load(model, device).encode(scene, recipe.encoding.tokens, fit=False).latent
        again = pipeline.scene_from_latent(latent, recipe)
    except NoShapeEncoderError:
        return "this model has none"
    except Exception as error:
        return f"{FAULT}: {one_line(error)}"
    before, after = (np.concatenate([filled_voxels(part) for part in each.parts]) for each in (scene, again))
    iou = len(np.intersect1d(before, after)) / max(1, len(np.union1d(before, after)))
    return f"the first scene, encoded and decoded, has IoU {iou:.3f} with itself, in {len(again.parts)} parts"


def _measured(
    pipeline: Pipeline, conditioning: Conditioning, recipe: Recipe, device: torch.device
) -> tuple[Scene, list[str]]:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    start = time.perf_counter()
    with stage_bar() as progress:
        scene = pipeline.scene(conditioning, recipe, progress)
    seconds, megabytes = time.perf_counter() - start, peak_megabytes(device)
    scene, ious = pipeline.matcher.matched(scene, conditioning.picture), overlap(scene)
    return scene, [
        f"{scene.score:.3f}" + " (poor)" * scene.is_poor_match,
        *(f"{ious[name]:.4f}" for name in ("iou_max", "iou_mean")),
        str(len(scene.parts)),
        f"{seconds:.1f}",
        f"{megabytes:.0f}" if megabytes else "-",
    ]
