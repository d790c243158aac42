"""Random weights decode to noise, so the decoder runs for its cost and an analytic scene supplies its values.

ComfyUI's server imports this too, so it does not import the library.
"""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from .fields import Field, scenes

VOLUMES = next(iter(scenes().values()))


class Tape:
    """An analytic field's values, recorded on the first pass and replayed on later ones, so that they cost nothing.

    A search asks for the same points in the same order each time.
    """

    def __init__(self, field: Field, device: torch.device | str = "cpu") -> None:
        self.field, self.device = field, device
        self.answers: list[Tensor] = []
        self.position = 0

    def rewound(self) -> "Tape":
        self.position = 0
        return self

    def __call__(self, points: Tensor) -> Tensor:
        if self.position == len(self.answers) or len(self.answers[self.position]) != len(points):
            self.answers[self.position :] = [self.field(points.to(self.device))]  # chunks shrink when memory is short
        self.position += 1
        return self.answers[self.position - 1]

    @property
    def queries(self) -> int:
        return sum(map(len, self.answers))


class StandIn:
    """Takes the place of `field` in a decoder. The real one answers every Nth chunk too, or none if N is 0."""

    def __init__(self, decoder: Any, every: int) -> None:
        self.real, self.every, self.volumes = decoder.field, every, cycle(VOLUMES)
        self.tapes: dict[tuple[Field, float], Tape] = {}
        decoder.field = self.field

    def field(self, tokens: Tensor, attention: Any) -> Callable[[Tensor], Tensor]:
        volume, real = next(self.volumes), self.real(tokens, attention) if self.every else None
        tape: Tape | None = None

        def values(points: Tensor) -> Tensor:
            nonlocal tape
            if tape is None:  # a search's second point tells which lattice it is on
                tape = self.tapes.setdefault((volume, float(points[1, 2])), Tape(volume, tokens.device)).rewound()
            if real is not None and tape.position % self.every == 0:
                real(points)
            return tape(points)

        return values
