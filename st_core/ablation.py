"""The paper's Table 4, and the choices that are ours, over pictures and seeds."""

import json
import sys
import time
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import stats

from .analysis.objects import count_faults
from .errors import SceneError
from .formats.atomic import staging_folder
from .formats.points import save_point_cloud
from .measuring import objects_iou, overlap, white_point_cloud
from .partpacker.checkpoint import placement
from .pipeline import Pipeline
from .recipe import Recipe
from .resuming import Keys
from .scene import load_scene
from .settings import ADDED_RESIDUAL, Scoring

# Rows a to e are the paper's; its starred ones all equal a.3. Rows f are ours.
ROWS: dict[str, dict[str, Any]] = {
    "a.1": {"gate": False},
    "a.2": {"edges": False},
    "a.3": {},
    "b.1": {"epsilon": 0.08},
    "b.3": {"epsilon": 0.12},
    "b.4": {"epsilon": 0.14},
    "c.1": {"edge_sensitivity": 6.0},
    "c.3": {"edge_sensitivity": 10.0},
    "c.4": {"edge_sensitivity": 12.0},
    "d.1": {"edge_weight": 0.6},
    "d.3": {"edge_weight": 1.0},
    "e.1": {"layers_to": 0.333},
    "e.3": {"layers_to": 1.0},
    "f.1": {"contrast": "zscore"},
    "f.2": {"weighting": "peak"},
    "f.3": {"weighting": "literal"},
    "f.4": {"residual": ADDED_RESIDUAL},
    "f.5": {"anneal": 1.0},
    "f.6": {"foreground_only": True},
}
UNGATED = "a.1"
AGAINST_TRUTH = {"IoU with truth": "truth_iou", "Made twice": "doubles", "Lost": "lost"}

Result = dict[str, Any]


def chosen_rows(names: Sequence[str] | None) -> list[str]:
    if unknown := set(names or ()) - ROWS.keys():
        raise SceneError(f"There is no row {min(unknown)!r}; choose from {', '.join(ROWS)}.")
    return [row for row in ROWS if not names or row in names]


class Ablation:
    """Keeps each run's figures in a file of its own, named after everything that decides them."""

    def __init__(
        self, pipeline: Pipeline, recipe: Recipe, out: Path, clouds: bool = False, scoring: Scoring = Scoring()
    ) -> None:
        self.scoring = scoring
        self.pipeline, self.recipe, self.out, self.clouds = pipeline, recipe, out, clouds
        self.device = placement(pipeline.dit)[0]
        self._conditioning = lru_cache(maxsize=1)(lambda path: pipeline.condition(path, None, recipe.framing))
        self.keys = Keys.for_weights(pipeline.weights["digest"], pipeline.files)

    def result(self, picture: Path, seed: int, row: str) -> Result:
        """A GLB with the picture's stem, beside it, is taken for the true scene."""
        recipe = self.recipe.changed(**ROWS[row], seed=seed, separate=False)
        truth = next(filter(Path.exists, [picture.with_suffix(".glb")]), None)
        filled_in = self.pipeline.filled_in(recipe)
        keys = self.keys.of([picture, truth], [recipe], filled_in, row, self.clouds, self.device.type)
        paths = [self.out / row / f"{picture.stem}_seed{seed}_{key}.json" for key in keys]
        if stored := next(filter(None, map(self._stored, paths)), None):
            return stored | {"picture": str(picture)}
        with staging_folder(self.out / row, keys[0]) as folder:
            path = folder / paths[0].name
            figures = self._measure(picture, recipe, truth, path.with_suffix(".npy"))
            result = {"row": row, "picture": str(picture), "seed": seed, **figures}
            path.write_text(json.dumps(result))
            # The figures go last. What they replace is damaged, or another process's run of the same work.
            for file in (*folder.glob("*.npy"), path):
                file.replace(self.out / row / file.name)
        return result

    def _stored(self, path: Path) -> Result | None:
        """An earlier run's result, if all of it is there. Those of 0.1.0 have no key for a score, and are kept."""
        try:
            result = dict(json.loads(path.read_bytes()))
            if self.clouds and "error" not in result:
                np.load(path.with_suffix(".npy"))
        except (OSError, ValueError, EOFError):
            return None
        return None if self.scoring.score and result.get("score", 0) is None else result

    def _measure(self, picture: Path, recipe: Recipe, truth: Path | None, cloud: Path) -> Result:
        try:
            conditioning = self._conditioning(picture)
            if self.device.type == "cuda":
                torch.cuda.reset_peak_memory_stats(self.device)
            start = time.perf_counter()
            scene = self.pipeline.scene(conditioning, recipe)
        except SceneError as error:
            return {"error": str(error)}
        figures = {"seconds": time.perf_counter() - start, "megabytes": peak_megabytes(self.device)}
        figures["score"] = (
            self.pipeline.matcher.matched(scene, conditioning.picture).score if self.scoring.score else None
        )
        if truth is not None:
            true = load_scene(truth)
            figures["truth_iou"] = objects_iou(scene, true)
            figures |= count_faults(scene.parts, [part for part in true.parts if part is not true.ground])
        if self.clouds:
            save_point_cloud(white_point_cloud(scene), cloud)
        return {**figures, **overlap(scene), "parts": len(scene.parts)}


def peak_megabytes(device: torch.device) -> float | None:
    """On CUDA, of tensors since the last reset. Elsewhere of the whole process, which Windows does not tell."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e6
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def interval(values: Sequence[float], digits: int) -> str:
    """The mean, with half the width of its 95% confidence interval."""
    if len(values) < 2:
        return f"{values[0]:.{digits}f}" if values else "-"
    half_width = stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / len(values) ** 0.5
    return f"{np.mean(values):.{digits}f} ± {half_width:.{digits}f}"


def table(results: Sequence[Result]) -> str:
    """Markdown. A picture's seeds are not independent, so they are averaged first, unless there is only one picture."""
    unit = "picture" if len({result["picture"] for result in results}) > 1 else "seed"
    ungated = {(r["picture"], r["seed"]): r for r in results if r["row"] == UNGATED}

    def change(name: str, result: Result) -> float | None:
        other = ungated.get((result["picture"], result["seed"]), {})
        return None if other is result or None in (result.get(name), other.get(name)) else result[name] - other[name]

    columns: dict[str, tuple[Callable[[Result], float | None], int]] = {
        "IoU max": (lambda r: r["iou_max"], 4),
        f"change from {UNGATED}": (partial(change, "iou_max"), 4),
        "IoU mean": (lambda r: r["iou_mean"], 4),
        "Parts": (lambda r: r["parts"], 1),
        "Score": (lambda r: r.get("score"), 3),
        f"score's change from {UNGATED}": (partial(change, "score"), 3),
    }
    for title, name in AGAINST_TRUTH.items():
        if any(name in result for result in results):
            columns[title] = (methodcaller("get", name), 3)
            columns[f"{title}: change"] = (partial(change, name), 3)
    columns["Seconds"] = (lambda r: r["seconds"], 2)
    lines = []
    for row in dict.fromkeys(result["row"] for result in results):
        runs = [result for result in results if result["row"] == row]
        good = [result for result in runs if "error" not in result]
        setting = ", ".join(f"{name} {value}" for name, value in ROWS[row].items()) or "defaults"
        figures = [interval(_unit_means(good, unit, figure), digits) for figure, digits in columns.values()]
        peak = max((result["megabytes"] or 0 for result in good), default=0)
        lines.append([row, setting, *figures, f"{peak:.0f}" if peak else "-", f"{len(runs) - len(good)}/{len(runs)}"])
    causes = dict.fromkeys(f"- {result['picture']}: {result['error']}" for result in results if "error" in result)
    rows = markdown(["Row", "Setting", *columns, "Peak MB", "Failed"], lines)
    return "\n".join([rows, *([""] if causes else []), *causes])


def markdown(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = ([cell.replace("|", "\\|") for cell in row] for row in (heading, ["---"] * len(heading), *rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _unit_means(results: Sequence[Result], unit: str, figure: Callable[[Result], float | None]) -> list[float]:
    values: dict[Any, list[float]] = {}
    for result in results:
        if (value := figure(result)) is not None:
            values.setdefault(result[unit], []).append(value)
    return [float(np.mean(own)) for own in values.values()]
