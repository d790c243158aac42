"""Measures the fast preset, and each of its ingredients, against the exact result and against plain steps.

python -m benchmarks.approximations PICTURE... [--model partpacker]
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.spatial import KDTree
from tqdm import tqdm

import st_core as st
from st_core.ablation import interval
from st_core.analysis.metrics import surface_points
from st_core.batch import find_pictures
from st_core.decoding import FAST_RESOLUTION
from st_core.partpacker.dit import DiTConfig
from st_core.sampling import PRESETS, Schedule
from st_core.settings import Sampling

from .measure import print_table


def forwards(schedule: Schedule) -> int:
    return sum(1 if schedule.cfg_at(sigma) == 1 else 2 for sigma in schedule.sigmas()[:-1])


def candidates(model: DiTConfig) -> dict[str, Schedule]:
    """All at about the fast preset's cost."""
    fast = Schedule.of(Sampling(preset="fast"), model)
    always_guided = replace(fast, steps=round(forwards(fast) / 2), guided_down_to=0)
    return {
        "plain Euler": replace(always_guided, multistep=False),
        "multistep": always_guided,
        "Euler, guided in part": replace(fast, multistep=False),
        "fast sampling": fast,
    }


def surface_distance(scene: st.Scene, exact: st.Scene) -> float:
    """The mean distance between samples of the two surfaces, less what sampling alone gives."""

    def one_way(source: st.Scene, target: st.Scene) -> float:
        return float(KDTree(surface_points(target, 200_000, seed=1)).query(surface_points(source, 5000))[0].mean())

    return (one_way(scene, exact) + one_way(exact, scene)) / 2 - one_way(exact, exact)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--model", default="partpacker")
    parser.add_argument("--resolution", type=int, help="of the exact result [the checkpoint's]")
    args = parser.parse_args()
    pipeline = st.Pipeline.load(args.model)
    resolution = args.resolution or pipeline.decoder.config.resolution
    schedules, figures = candidates(pipeline.dit.config), defaultdict(list)

    for seed, path in enumerate(tqdm(find_pictures(args.pictures), disable=None)):
        recipe = st.Recipe.of(seed=seed, resolution=resolution, separate=False)
        conditioning = pipeline.encode(st.prepare_image(path))
        exact_latent = pipeline.sample(conditioning, recipe)
        exact, latents = pipeline.finish(exact_latent, recipe), {}
        for name, schedule in schedules.items():
            with patch.object(Schedule, "of", lambda *_, schedule=schedule: schedule):
                latents[name] = pipeline.sample(conditioning, recipe)
        results = {name: pipeline.finish(latent, recipe) for name, latent in latents.items()}
        coarser = recipe.changed(preset="fast", resolution=round(resolution * FAST_RESOLUTION))
        results["fast decoding"] = pipeline.finish(exact_latent, coarser)
        results["the fast preset"] = pipeline.finish(latents["fast sampling"], coarser)
        for name, scene in results.items():
            overlap = st.overlap(scene)["iou_max"] - st.overlap(exact)["iou_max"]
            figures[name].append((1000 * surface_distance(scene, exact), len(scene.parts) == len(exact.parts), overlap))

    costs = {name: forwards(schedule) for name, schedule in schedules.items()}
    costs |= {"fast decoding": forwards(PRESETS["exact"]), "the fast preset": costs["fast sampling"]}
    plain, rows = np.array(figures["plain Euler"])[:, 0], []
    for name, values in figures.items():
        distances, same_count, overlaps = np.array(values).T
        spreads = interval(distances.tolist(), 2), interval((distances - plain).tolist(), 2)
        rows.append([name, costs[name], *spreads, f"{same_count.mean():.0%}", interval(overlaps.tolist(), 4)])
    header = ["", "Forwards", "Surface distance x 1000", "Less plain Euler's", "Same part count", "Change in IoU max"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
