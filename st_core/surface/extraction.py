"""Fields to parts: search, mesh, and split into solids."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..crew import two_at_a_time
from ..errors import SceneError
from ..geometry.arrays import Flags, Floats, Ints
from ..geometry.colours import part_colour
from ..geometry.part import Dropped, Part
from ..geometry.shape import Shape
from ..geometry.shells import label_shells, split_by_label
from ..settings import Decoding
from ..threads import each
from .cubes import Surface, march
from .lattice import Field, FieldEvaluator
from .search import Crossings, coarse_ticks, find_crossings

SEARCH_RESOLUTION = {"exact": 96, "fast": 64}
CHUNK = 32768  # enough points to fill a GPU
GLTF_AXES = [1, 2, 0]  # glTF's x, y, z are the model's y, z, x
PROGRESS_STEPS = 100

Meshing = Callable[[], tuple[tuple[Part, ...], tuple[Dropped, ...]]]


def search_fields(
    fields: Sequence[Field],
    resolution: int,
    settings: Decoding,
    chunk: int,
    progress: Callable[[int, int], None] | None,
) -> Meshing:
    """Asks the fields all that it needs, on this thread. What it returns needs no device, and may run on any.

    That gives the fields' solids, largest first, and those that were too small to keep.
    """
    search_resolution = SEARCH_RESOLUTION[settings.preset]
    meter = _Meter(len(fields), len(coarse_ticks(resolution, search_resolution)) ** 3, progress)
    meter.report()
    evaluators = (FieldEvaluator(field, resolution, chunk, partial(meter.add, n)) for n, field in enumerate(fields))
    searched = two_at_a_time(partial(find_crossings, evaluator, search_resolution) for evaluator in evaluators)
    found = {volume: crossings for volume, crossings in enumerate(searched) if crossings}
    meter.finish()
    return partial(_meshed, found, settings)


def _meshed(found: Mapping[int, Crossings], settings: Decoding) -> tuple[tuple[Part, ...], tuple[Dropped, ...]]:
    results = each(lambda volume: _parts(found[volume], volume, settings), found)
    parts = [part for kept, _ in results for part in kept]
    dropped = tuple(entry for _, entries in results for entry in entries)
    if not parts:
        specks = f" but {len(dropped)} specks under min_size" if dropped else ""
        raise SceneError(
            f"The volumes hold nothing{specks}. Try another seed, more steps or a lower cfg, "
            "and check that the prepared picture shows the scene."
        )
    return _named(parts), dropped


def _named(parts: Iterable[Part]) -> tuple[Part, ...]:
    ordered = sorted(parts, key=lambda part: -part.volume)
    return tuple(part.changed(name=f"part_{i:03}", colour=part_colour(i)) for i, part in enumerate(ordered))


def _parts(crossings: Crossings, volume: int, settings: Decoding) -> tuple[list[Part], list[Dropped]]:
    surface = march(crossings)
    vertices = np.stack([surface.vertices[:, axis] * (2 / crossings.resolution) - 1 for axis in GLTF_AXES], axis=1)
    labels = _label_solids(surface)
    meshes = [mesh for mesh in split_by_label(vertices, surface.faces, labels, labels.max() + 1) if len(mesh[1])]

    def measured(mesh: tuple[Floats, Ints]) -> tuple[Part, float]:
        shape = Shape.closed(*mesh)
        return Part.of("part", shape, source_volume=volume), shape.volume

    parts, dropped = [], []
    for part, signed_volume in each(measured, meshes, lambda mesh: len(mesh[1])):
        if signed_volume > 0 and part.size.max() >= settings.min_size:
            parts.append(part)
        else:
            reason = "smaller than min_size" if signed_volume > 0 else "a cavity whose wall is thinner than a cell"
            dropped.append(replace(Dropped.of(part, reason), name=None))
    if parts and not settings.split:
        parts = [Part.joined(parts)]
    return parts, dropped


def _label_solids(surface: Surface) -> Ints:
    """Each vertex's shell, with a cavity counted to the shell around it."""
    labels = label_shells(surface.faces, len(surface.vertices))
    upright = slice(len(labels) - len(surface.enters), None)
    points, shells = surface.vertices[upright], labels[upright]
    # Summed along the lattice's columns, these are the shells' volumes: negative for a cavity.
    volumes = np.bincount(shells, np.where(surface.enters, -points[:, 2], points[:, 2]))
    if (volumes < 0).any():
        labels = _cavity_owners(points, shells, surface.enters, volumes < 0)[labels]
    return labels


def _cavity_owners(points: Floats, shells: Ints, enters: Flags, is_cavity: Flags) -> Ints:
    """Straight above a cavity's top is its solid, so the next crossing there is on another shell of that solid."""
    order = np.lexsort(points.T[::-1])
    points, shells, enters = points[order], shells[order], enters[order]
    ceilings = np.flatnonzero(is_cavity[shells] & enters)
    ceilings = ceilings[np.argsort(-points[ceilings, 2])]
    tops = ceilings[np.sort(np.unique(shells[ceilings], return_index=True)[1])]
    owners = np.arange(len(is_cavity))
    for top in tops[tops < len(points) - 1]:  # highest first, so a cavity above is already settled
        if (points[top + 1, :2] == points[top, :2]).all() and not enters[top + 1]:
            owners[shells[top]] = owners[shells[top + 1]]
    return owners


class _Meter:
    """How many points a surface needs is not known beforehand, so a volume's share is approached, never passed."""

    def __init__(self, volumes: int, coarse_points: int, progress: Callable[[int, int], None] | None) -> None:
        self.shares, self.points = np.zeros(volumes), np.zeros(volumes)
        self.coarse_points, self.progress = coarse_points, progress

    def add(self, volume: int, points: int) -> None:
        self.points[volume] += points
        self.shares = np.tanh(0.8 * self.points / self.coarse_points)
        self.report()

    def finish(self) -> None:
        self.shares[:] = 1
        self.report()

    def report(self) -> None:
        if self.progress is not None:
            self.progress(int(PROGRESS_STEPS * self.shares.sum()), PROGRESS_STEPS * len(self.shares))
