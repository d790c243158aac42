"""Which parts are ground, walls, props and fixtures. docs/simulators.md gives the rules."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.arrays import Floats, face_normals
from ..geometry.labels import FIXTURE, GROUND, PROP, WALL
from ..geometry.nearest import Nearest
from ..geometry.part import Part, bounds_of
from .columns import Grid
from .convex import margin_within
from .ground import ground_pieces
from .masses import Solid
from .supports import find_contacts, widest_gap

# A wall's height and its face, as shares of the scene's width and of its square; and its thickness, of its length.
WALL_HEIGHT, WALL_FACE, WALL_THICKNESS = 0.2, 0.12, 0.1
# Parts touch if they are closer than this share of the widest gap.
TOUCHING = 0.25


@dataclass(frozen=True)
class Survey:
    kinds: dict[str, str]  # by name
    rests_on: dict[str, list[str]]
    ground: tuple[Part, ...]  # largest first
    plane: float | None  # the height of the plane that stands in, where there is no ground
    gap: float  # the widest that a prop may have under it


def survey(parts: Sequence[Part]) -> Survey:
    ground, width = ground_pieces(parts), float(np.ptp(bounds_of(parts), axis=0)[::2].max())
    contacts, gap = find_contacts(parts, ground), widest_gap(parts, ground)
    plane = None if ground else float(bounds_of(parts)[0, 1])
    walls = [
        part
        for part in parts
        if part.labels.kind == WALL or (part.labels.kind is None and part not in ground and _is_wall(part, width))
    ]

    def is_prop(index: int, part: Part) -> bool:
        own = contacts.upper == index
        spots, gaps = contacts.spot[own], contacts.gap[own]
        if plane is not None:
            feet = part.vertices[part.vertices[:, 1] < plane + gap]
            spots, gaps = np.vstack([spots, feet[:, ::2]]), np.concatenate([gaps, feet[:, 1] - plane])
        if not len(spots) or margin_within(spots, Solid.of(part.posed).centre[::2]) < -2 * contacts.cell:
            return False
        return gaps.min() < TOUCHING * gap or not any(_touches(part, wall, TOUCHING * gap) for wall in walls)

    def kind_of(index: int, part: Part) -> str:
        return GROUND if part in ground else WALL if part in walls else PROP if is_prop(index, part) else FIXTURE

    kinds = {part.name: part.labels.kind or kind_of(index, part) for index, part in enumerate(parts)}
    return Survey(kinds, contacts.supports(parts), tuple(ground), plane, gap)


def find_kinds(parts: Sequence[Part]) -> dict[str, str]:
    """For each part's name: ground, wall, prop or fixture."""
    return survey(parts).kinds


def _is_wall(part: Part, width: float) -> bool:
    """Tall, long, mostly upright faces, and thin in plan. A ceiling that is part of it does not count."""
    length, height = float(np.hypot(part.size[0], part.size[2])), float(part.size[1])
    if height < WALL_HEIGHT * width or length * height < WALL_FACE * width**2:
        return False
    normals = face_normals(part.vertices, part.faces)
    upright = np.hypot(normals[0], normals[2]).sum() / 2 / (2 if part.is_closed else 1)
    grid = Grid.over(part.bounds, 128)
    below = part.bounds[0, 1] + 0.75 * height
    plan = sum(len(np.unique(band.column[band.height < below])) for band in grid.crossings([part])) * grid.cell**2
    return bool(upright > 0.5 * length * height and plan < WALL_THICKNESS * length**2)


def _touches(part: Part, other: Part, distance: float) -> bool:
    low, high = part.bounds[0] - distance, part.bounds[1] + distance
    # A face is clear of the box if all its corners are beyond one side. Each side has a bit.
    beyond = np.packbits(np.hstack([other.vertices < low, other.vertices > high]), axis=1)[:, 0].take(other.faces)
    near = beyond[:, 0] & beyond[:, 1] & beyond[:, 2] == 0
    if not near.any():
        return False
    nearest, points = Nearest(other.posed.of_faces(near)), part.vertices[:: 1 + len(part.vertices) // 1000]
    faces, weights = nearest(points)
    closest: Floats = np.einsum("pkx,pk->px", nearest.triangles[faces], weights)
    return bool(np.linalg.norm(closest - points, axis=1).min() < distance)
