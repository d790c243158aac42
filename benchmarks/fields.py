"""Analytic fields, positive inside, that stand in for the decoder's values."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import torch
from torch import Tensor

Field = Callable[[Tensor], Tensor]
Vector = Sequence[float]

HARD = 1 / 128


def ball(centre: Vector, radius: float) -> Field:
    return lambda points: radius - (points - points.new_tensor(centre)).norm(dim=-1)


def box(centre: Vector, half_size: Vector, turn: float = 0.0) -> Field:
    """Turned about the vertical."""
    cos, sin = float(np.cos(turn)), float(np.sin(turn))

    def field(points: Tensor) -> Tensor:
        local = (points - points.new_tensor(centre)) @ points.new_tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        beyond = local.abs() - points.new_tensor(half_size)
        return -beyond.clamp(min=0).norm(dim=-1) - beyond.amax(dim=-1).clamp(max=0)

    return field


def together(*fields: Field) -> Field:
    return lambda points: reduce(torch.maximum, (field(points) for field in fields))


def without(field: Field, hole: Field) -> Field:
    return lambda points: torch.minimum(field(points), -hole(points))


def truncated(field: Field, distance: float = HARD) -> Field:
    return lambda points: (field(points) / distance).clamp(-1, 1)


def _on_grid(side: int, rng: np.random.Generator) -> list[tuple[float, float]]:
    ticks = np.linspace(-0.68, 0.68, side)
    return [(x + rng.uniform(-0.02, 0.02), y + rng.uniform(-0.02, 0.02)) for x in ticks for y in ticks]


def _props(rng: np.random.Generator, floor: float) -> list[Field]:
    sizes = rng.uniform(0.08, 0.14, 16).tolist()
    return [
        ball((x, y, floor + size), size)
        if index % 2
        else box((x, y, floor + size), (size, 0.1, size), rng.uniform(0, 3))
        for index, ((x, y), size) in enumerate(zip(_on_grid(4, rng), sizes, strict=True))
    ]


def scenes(seed: int = 0) -> dict[str, tuple[Field, Field]]:
    """Each scene's two volumes."""
    rng = np.random.default_rng(seed)
    ground = box((0, 0, -0.5), (0.93, 0.93, 0.047))
    walls = [box((-0.9, 0, 0), (0.03, 0.93, 0.5)), box((0, -0.9, 0), (0.93, 0.03, 0.5))]
    pebbles = [ball((x, y, -0.42), rng.uniform(0.012, 0.03)) for x, y in _on_grid(6, rng)]
    sheets = [box((x, y, 0), (0.15, 0.004, 0.3), rng.uniform(0, 3)) for x, y in _on_grid(2, rng)]
    poles = [box((x, y, 0.1), (0.005, 0.005, 0.4)) for x, y in _on_grid(3, rng) if abs(abs(x) - abs(y)) > 0.1]
    distances = {
        "ground and 16 objects": (ground, together(*_props(rng, -0.46)), HARD),
        "the same, soft field": (ground, together(*_props(rng, -0.46)), 4 * HARD),
        "room": (together(ground, *walls), together(*_props(rng, -0.46)), HARD),
        "pebbles, sheets and poles": (together(ground, *pebbles), together(*sheets, *poles), HARD),
    }
    return {name: (truncated(a, cut), truncated(b, cut)) for name, (a, b, cut) in distances.items()}
