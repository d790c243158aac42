"""Stand-ins for what a latent still holds, though it has since been dropped or replaced. All of this is in the box.

Without them its tokens would pass for a neighbour's, and the picture's colours for it would land on what is behind.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ..geometry.arrays import Floats
from ..geometry.part import Part, bare_mesh
from ..tidying.samples import Samples
from .successors import clear_of
from .volumes import Volume, solids_where

SKIN = 0.5  # in units of the slack: how far a stand-in keeps from the surfaces that are there
LEAST_APART = 0.1  # the share of its surface that is over the slack from those


def _surfaces(parts: Sequence[Part], slack: float) -> Samples:
    return Samples.of(Part.of("all", bare_mesh(parts)[0]), slack / 4)


def absent_solids(volumes: Sequence[Volume], present: Sequence[Part], slack: float) -> Iterator[Part]:
    """Less a skin around the present surfaces, a volume falls into the cores of those parts and what is absent."""
    surfaces = _surfaces(present, slack)

    def field(volume: Volume, points: Floats) -> Floats:
        return np.minimum(volume.values(points), np.minimum(surfaces.distances(points, slack) / slack, 1) - SKIN)

    for index, volume in enumerate(volumes):
        for solid in solids_where(partial(field, volume), slack):
            is_apart = np.isinf(surfaces.distances(Samples.of(solid, slack / 2).points, slack)).mean() >= LEAST_APART
            if is_apart and clear_of(solid, present, 0.5):
                yield solid.changed(source_volume=index)


def split_from(olds: Sequence[Part], absent: Sequence[Part], slack: float) -> list[Part]:
    """Those that the latent has grown together with an old part, and that a try would so bring back."""

    def adjoins(solid: Part) -> bool:
        own = [old for old in olds if old.source_volume == solid.source_volume]
        return bool(own) and bool(np.isfinite(_surfaces(own, slack).distances(solid.vertices, slack)).any())

    return list(filter(adjoins, absent))
