"""The best of several scenes of one picture, and a contact sheet of them all."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from .geometry.arrays import Bytes
from .geometry.lettering import write
from .image.framing import Picture
from .recipe import Recipe
from .scene import Scene, render
from .settings import Choosing, Rendering, Sampling

# So that neighbouring seeds share no candidates.
SEED_STEP = 1000
TILE, CAPTION, BORDER = 288, 44, 3
BEST = (20, 140, 60)


class Choice(NamedTuple):
    scene: Scene  # the best, with its camera and score
    sheet: Bytes  # [H, W, 3]: the picture, and each candidate through its camera
    lines: list[str]  # one for each candidate


def candidate_recipes(recipe: Recipe, settings: Choosing) -> Iterator[Recipe]:
    """The first is the recipe itself."""
    for number in range(settings.best_of):
        seed = (recipe.sampling.seed + SEED_STEP * number) % (int(Sampling.specs()["seed"].high) + 1)
        is_switched = settings.candidates == "mixed" and number % 2 == 1
        yield recipe.changed(seed=seed, gate=recipe.stages.gate != is_switched)


class Contest:
    """Among scenes that were matched with the picture. Only the best so far is held; the first wins a tie."""

    def __init__(self, picture: Picture) -> None:
        self.picture, self.winner = picture, 0
        self.entries: list[dict[str, Any]] = []
        self.views: list[Bytes] = []

    def enter(self, scene: Scene) -> None:
        entry, view = _entry(scene), render(scene, Rendering(TILE, view="camera")).pixels
        if not self.entries or entry["score"] > self.entries[self.winner]["score"]:
            self.best, self.winner = scene, len(self.entries)
        self.entries.append(entry)
        self.views.append(view)

    def choice(self) -> Choice:
        """Once at least one has entered."""
        captions = [_caption(entry, number == self.winner) for number, entry in enumerate(self.entries)]
        tiles = [_tile(*own, n == self.winner) for n, own in enumerate(zip(self.views, captions, strict=True))]
        sheet = _grid([_tile(_thumbnail(self.picture), ["picture"], False), *tiles])
        return Choice(self.best.noting(candidates=self.entries), sheet, [": ".join(caption) for caption in captions])


def pick_best(scenes: Iterable[Scene], picture: Picture) -> Choice:
    """Of one or more scenes that were matched with the picture."""
    contest = Contest(picture)
    for scene in scenes:
        contest.enter(scene)
    return contest.choice()


def _entry(scene: Scene) -> dict[str, Any]:
    made = scene.settings
    origin = {
        "seed": made.get("sampling", {}).get("seed"),
        "batch_index": made.get("batch_index"),
        "gate": made.get("stages", {}).get("gate"),
    }
    return {name: value for name, value in origin.items() if value is not None} | {"score": scene.score}


def _caption(entry: dict[str, Any], is_best: bool) -> list[str]:
    origin = [f"seed {entry.get('seed', 'unknown')}"]
    origin += [f"draw {entry['batch_index']}"] if entry.get("batch_index") else []
    origin += ["gated" if entry["gate"] else "ungated"] if "gate" in entry else []
    return [", ".join(origin), f"score {entry['score']:.3f}" + ", best" * is_best]


def _thumbnail(picture: Picture) -> Bytes:
    """Its foreground on white, in the whole frame, as the candidates' cameras see it."""
    height, width = picture.original.shape[:2]
    size = [max(1, round(side * TILE / max(height, width))) for side in (width, height)]
    small = cv2.resize(cv2.cvtColor(picture.original, cv2.COLOR_RGBA2mRGBA), size, interpolation=cv2.INTER_AREA)
    return np.asarray(small[..., :3] + (255 - small[..., 3:]).astype(int)).clip(max=255).astype(np.uint8)


def _tile(view: Bytes, caption: Sequence[str], is_best: bool) -> Bytes:
    tile = np.full((TILE + CAPTION, TILE, 3), 255, np.uint8)
    top, left = ((TILE - side) // 2 for side in view.shape[:2])
    tile[top : top + view.shape[0], left : left + view.shape[1]] = view
    for row, line in enumerate(caption):
        write(tile, line, (TILE / 2, TILE + 10 + 20 * row), 12, BEST if is_best else (40, 40, 40))
    colour = BEST if is_best else (235, 235, 235)
    return np.asarray(cv2.copyMakeBorder(tile, BORDER, BORDER, BORDER, BORDER, cv2.BORDER_CONSTANT, value=colour))


def _grid(tiles: list[Bytes]) -> Bytes:
    columns = math.ceil(math.sqrt(len(tiles)))
    tiles = tiles + [np.full_like(tiles[0], 255)] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])
