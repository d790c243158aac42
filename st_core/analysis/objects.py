"""Which of a true scene's objects were made, and in which volumes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..geometry.part import Part
from .metrics import GRID, filled_voxels

# A volume has made an object if it fills more than this share of it.
MADE = 0.5


def makers(parts: Sequence[Part], objects: Sequence[Part]) -> list[set[int | None]]:
    """For each of the true `objects`, the source volumes whose `parts` made it."""
    filled: dict[int | None, np.ndarray] = defaultdict(lambda: np.zeros(GRID**3, bool))
    for part in parts:
        filled[part.source_volume][filled_voxels(part)] = True
    insides = map(filled_voxels, objects)
    return [{volume for volume, grid in filled.items() if grid[own].sum() > MADE * len(own)} for own in insides]


def main_parts(parts: Sequence[Part], objects: Sequence[Part]) -> list[int | None]:
    """For each of the true `objects`, the index of the part that fills most of it, if that has made it."""
    filled = [filled_voxels(part) for part in parts]
    shares = (np.array([np.isin(own, other).mean() for other in filled]) for own in map(filled_voxels, objects))
    return [int(own.argmax()) if own.max() > MADE else None for own in shares]


def count_faults(parts: Sequence[Part], objects: Sequence[Part]) -> dict[str, float]:
    """The shares of the true `objects` that were made twice, and that were not made."""
    counts = np.array([len(volumes) for volumes in makers(parts, objects)])
    return {"doubles": float((counts > 1).mean()), "lost": float((counts == 0).mean())} if len(counts) else {}
