"""Measures the fast preset, and other ways to spend its budget, against the exact result.

python -m benchmarks.approximations PICTURE... [--model partpacker] [--cfg N]
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import log
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from tqdm import tqdm

import st_core as st
from st_core.ablation import interval
from st_core.analysis.metrics import surface_points
from st_core.batch import find_pictures
from st_core.decoding import FAST_RESOLUTION
from st_core.kernels.formats import FP8_BY_ROW, INT8, Format
from st_core.kernels.products import Reduced
from st_core.partpacker.checkpoint import placement
from st_core.partpacker.dit import AttentionGate, DiT
from st_core.partpacker.guidance import Guidance
from st_core.partpacker.precision import Arithmetic, trial
from st_core.pipeline import Conditioning
from st_core.sampling import STEPS, sigmas
from st_core.settings import Sampling

from .measure import print_table

FAST = STEPS["fast"]
# Each takes as many forwards as the fast preset: (steps, how many of them are guided, whether it is DPM-Solver++ 2M).
RIVALS = {"multistep solver": (FAST, FAST, True), "guidance in part": (FAST + 2, FAST - 2, False)}
PLAIN = "fast sampling"
FORMATS = [FP8_BY_ROW, INT8]


@torch.no_grad()
def rival_sample(
    rival: tuple[int, int, bool], dit: DiT, context: Tensor, x: Tensor, cfg: float | None, gate: AttentionGate, **_: Any
) -> Tensor:
    (steps, guided, multistep), (device, dtype) = rival, placement(dit)
    x, context, last_sigma, last_clean = x.to(device), context.to(device, dtype), 1.0, x
    for step, (sigma, next_sigma) in enumerate(pairwise(sigmas(Sampling(steps=steps), dit.config))):
        scale = (cfg or dit.config.cfg) if step < guided else 1
        target = clean = x - sigma * Guidance(dit, context, scale, gate)(x, sigma)
        if multistep and last_sigma < 1 and next_sigma > 0:
            before, here, after = (log((1 - s) / s) for s in (last_sigma, sigma, next_sigma))
            target = clean + (clean - last_clean) * (after - here) / (2 * (here - before))
        x, last_sigma, last_clean = target.lerp(x, next_sigma / sigma), sigma, clean
    return x


def in_fewer_bits(pipeline: st.Pipeline, conditioning: Conditioning, recipe: st.Recipe, format: Format) -> Tensor:
    """With every layer in the format, unguarded, so that the guard's limits can be held against the outcome."""
    products = Reduced(format, set(pipeline.dit.reducible_layers().values()), placement(pipeline.dit)[1])
    with patch("st_core.sampling.arithmetic", lambda *_: Arithmetic(products, {})):
        return pipeline.sample(conditioning, recipe)


def print_findings(pipeline: st.Pipeline, conditioning: Conditioning, cfg: float | None) -> None:
    dit, context = pipeline.dit, conditioning.context.to(*placement(pipeline.dit))
    with patch.object(dit, "config", replace(dit.config, cfg=cfg or dit.config.cfg)):
        print("The guard:", *trial(dit, context, dit.config.tokens, FORMATS).findings, sep="\n  ")


def surface_distance(scene: st.Scene, exact: st.Scene) -> float:
    """The mean distance between samples of the two surfaces, less what sampling alone gives."""
    dense, exact_dense = (KDTree(surface_points(each.parts, 100_000, seed=1)) for each in (scene, exact))
    few, exact_few = surface_points(scene.parts, 3000), surface_points(exact.parts, 3000)
    there, back, floor = exact_dense.query(few)[0], dense.query(exact_few)[0], exact_dense.query(exact_few)[0]
    return float((there.mean() + back.mean()) / 2 - floor.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--model", default="partpacker")
    parser.add_argument("--cfg", type=float)
    parser.add_argument("--resolution", type=int, help="of the exact result [the checkpoint's]")
    args = parser.parse_args()
    pipeline, figures = st.Pipeline.load(args.model), defaultdict(list)
    resolution = args.resolution or pipeline.decoder.config.resolution

    for seed, path in enumerate(tqdm(find_pictures(args.pictures), disable=None)):
        recipe = st.Recipe.of(seed=seed, cfg=args.cfg, resolution=resolution, separate=False, precision="full")
        fast = recipe.changed(preset="fast", resolution=round(resolution * FAST_RESOLUTION))
        conditioning = pipeline.encode(st.prepare_image(path))
        exact_latent, latents = pipeline.sample(conditioning, recipe), {PLAIN: pipeline.sample(conditioning, fast)}
        for name, rival in RIVALS.items():
            with patch("st_core.pipeline.sample", partial(rival_sample, rival)):
                latents[name] = pipeline.sample(conditioning, recipe)
        latents |= {f"{PLAIN} in {f.name}": in_fewer_bits(pipeline, conditioning, fast, f) for f in FORMATS}
        exact = pipeline.scene_from_latent(exact_latent, recipe)
        results = {name: pipeline.scene_from_latent(latent, recipe) for name, latent in latents.items()}
        results["fast decoding"] = pipeline.scene_from_latent(exact_latent, fast)
        results["the fast preset: both"] = pipeline.scene_from_latent(latents[PLAIN], fast)
        for name, scene in results.items():
            overlap = st.overlap(scene)["iou_max"] - st.overlap(exact)["iou_max"]
            figures[name].append((1000 * surface_distance(scene, exact), len(scene.parts) == len(exact.parts), overlap))

    plain, rows = np.array(figures[PLAIN])[:, 0], []
    for name, values in figures.items():
        distances, same_count, overlaps = np.array(values).T
        against_plain = interval((distances - plain).tolist(), 1) if name != PLAIN and name in latents else ""
        rows.append([name, interval(distances.tolist(), 1), against_plain, f"{same_count.mean():.0%}"])
        rows[-1].append(interval(overlaps.tolist(), 4))
    print_table(["", "Surface distance x 1000", f"Less that of {PLAIN}", "Same part count", "Change in IoU max"], rows)
    print_findings(pipeline, conditioning, args.cfg)


if __name__ == "__main__":
    main()
