"""Fields to parts: search, mesh, and split into solids."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ..errors import SceneError
from ..geometry.arrays import Flags, Floats, Ints
from ..geometry.colours import part_colour
from ..geometry.part import Dropped, Part
from ..geometry.shells import label_shells, split_by_label
from ..settings import Decoding
from .cubes import Surface, march
from .lattice import Field, FieldEvaluator
from .search import Crossings, coarse_ticks, find_crossings

SEARCH_RESOLUTION = {"exact": 96, "fast": 64}
CHUNK = 32768  # enough points to fill a GPU
GLTF_AXES = [1, 2, 0]  # glTF's x, y, z are the model's y, z, x
PROGRESS_STEPS = 100


def extract_parts(
    fields: Sequence[Field],
    resolution: int,
    settings: Decoding,
    chunk: int,
    progress: Callable[[int, int], None] | None,
) -> tuple[tuple[Part, ...], tuple[Dropped, ...]]:
    """The fields' solids, largest first, and those that were too small to keep."""
    search_resolution = SEARCH_RESOLUTION[settings.preset]
    meter = _Meter(len(fields), len(coarse_ticks(resolution, search_resolution)) ** 3, progress)
    meshing = []
    with ThreadPoolExecutor(max_workers=1) as mesher:  # one volume is meshed while the next is queried
        for volume, field in enumerate(fields):
            meter.start(volume)
            crossings = find_crossings(FieldEvaluator(field, resolution, chunk, meter.add), search_resolution)
            if crossings is not None:
                meshing.append(mesher.submit(_parts, crossings, volume, settings))
    meter.start(len(fields))
    results = [job.result() for job in meshing]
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
    vertices = surface.vertices.take(GLTF_AXES, axis=1) * (2 / crossings.resolution) - 1
    labels = _label_solids(surface)
    parts, dropped = [], []
    for points, faces in split_by_label(vertices, surface.faces, labels, labels.max() + 1):
        if not len(faces):
            continue
        part = Part("part", points, faces, source_volume=volume)
        if part.shape.volume > 0 and part.size.max() >= settings.min_size:
            parts.append(part)
        else:
            reason = "smaller than min_size" if part.shape.volume > 0 else "a cavity whose wall is thinner than a cell"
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
        self.volumes, self.coarse_points, self.progress = volumes, coarse_points, progress
        self.volume = self.points = 0

    def start(self, volume: int) -> None:
        self.volume, self.points = volume, 0
        self.add(0)

    def add(self, points: int) -> None:
        self.points += points
        if self.progress is not None:
            share = np.tanh(0.8 * self.points / self.coarse_points)
            self.progress(int(PROGRESS_STEPS * (self.volume + share)), PROGRESS_STEPS * self.volumes)
