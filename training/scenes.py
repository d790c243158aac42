"""Toy scenes: a ground and a few primitives, as signed distances and as the mini model's tokens."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

GROUND, BOX, BALL, CYLINDER = range(4)
FEATURES = 10  # centre, size and kind; the other channels of a token carry nothing
FLOOR = -0.51
# Seeds from here on are never trained on. The bundled pictures are seeds from 3,000,000 on.
VALIDATION_SEEDS, TEST_SEEDS = 1_000_000, 2_000_000

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Primitive:
    """In model space, which is z-up."""

    kind: int
    centre: Vector
    half_size: Vector

    def distance(self, points: Tensor) -> Tensor:
        """Signed distance [P] of points [P, 3], positive inside."""
        offset, half = (points - points.new_tensor(self.centre)).abs(), points.new_tensor(self.half_size)
        if self.kind == BALL:
            return half[0] - offset.norm(dim=-1)
        beyond = offset - half
        if self.kind == CYLINDER:
            beyond = torch.stack([offset[:, :2].norm(dim=-1) - half[0], beyond[:, 2]], dim=-1)
        return -beyond.clamp(min=0).norm(dim=-1) - beyond.amax(dim=-1).clamp(max=0)

    def token(self) -> list[float]:
        """Scaled so that objects part from one another in the middle of the noise schedule."""
        size = [0.0] * 3 if self.kind == GROUND else [4 * float(np.log(half / 0.2)) for half in self.half_size]
        return [4 * x for x in self.centre] + size + [2.0 * (self.kind == kind) for kind in range(4)]


SLAB = Primitive(GROUND, (0.0, 0.0, FLOOR - 0.06), (0.9, 0.9, 0.06))


def random_scene(seed: int, crowded: bool = False) -> list[Primitive]:
    """The ground, then 1 to 6 objects that stand apart or are stacked; if crowded, 7 to 10 that may touch."""
    rng = np.random.default_rng(seed)
    count, gap = (rng.integers(7, 11), -0.02) if crowded else (rng.integers(1, 7), 0.1)
    standing: list[Primitive] = []
    stacked: list[Primitive] = []
    free_tops: list[Primitive] = []
    for _ in range(500):
        if len(standing) + len(stacked) == count:
            break
        base = free_tops[0] if free_tops and len(stacked) < 2 and rng.random() < 0.25 else None
        new = _random_object(rng, base, largest=0.22 if crowded else 0.29)
        if any(_gap_between(new, other) < gap for other in (stacked if base else standing)):
            continue
        if base:
            stacked.append(new)
            free_tops.remove(base)
        else:
            standing.append(new)
            free_tops += [new] * (new.kind != BALL)
    return [SLAB, *standing, *stacked]


def _random_object(rng: np.random.Generator, base: Primitive | None, largest: float) -> Primitive:
    kind = int(rng.integers(BOX, CYLINDER + 1))
    x, y, z = rng.uniform(0.15, 0.21 if base else largest, 3).tolist()
    half = {BOX: (x, y, z), BALL: (x, x, x), CYLINDER: (x, x, z)}[kind]
    if base:
        across, floor = np.array(base.centre[:2]) + rng.uniform(-0.04, 0.04, 2), base.centre[2] + base.half_size[2]
    else:
        across, floor = rng.uniform(-1, 1, 2) * (0.86 - np.array(half[:2])), FLOOR
    return Primitive(kind, (float(across[0]), float(across[1]), floor + half[2]), half)


def _gap_between(a: Primitive, b: Primitive) -> float:
    return max(abs(a.centre[axis] - b.centre[axis]) - a.half_size[axis] - b.half_size[axis] for axis in (0, 1))


def distance(primitives: list[Primitive], points: Tensor) -> Tensor:
    return torch.stack([primitive.distance(points) for primitive in primitives]).amax(dim=0)
