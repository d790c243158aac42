"""Where a scene lies in the model's box, and which volume each part goes to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..alternating import alternate
from ..errors import SceneError
from ..geometry.area import area_of
from ..geometry.arrays import Floats
from ..geometry.labels import GROUND, WALL
from ..geometry.meshes import outward, welded
from ..geometry.part import Part, affine
from ..geometry.shape import Shape
from ..physics.kinds import find_kinds
from ..tidying.samples import Samples
from .skin import shells_of

FILL = 0.95  # PartPacker's shapes are centred, and reach this far along their longest side
NEARLY_FITTED = 0.1
# In the model's box, which is 2 wide. Parts this near would fuse in one volume, unless they came out of it apart.
TOUCHING, TOUCHING_AS_DECODED = 0.008, 0.001
SPACING, MOST_SAMPLES = 0.006, 500_000
MOST_PIECES = 10_000


class Packing(NamedTuple):
    volumes: tuple[list[Part], list[Part]]
    fused: list[tuple[str, str]]  # the names of parts that touch, and yet share a volume


def fitting(bounds: Floats, fit: bool) -> Floats:
    """[4, 4], into the model's box. What fills it already, as the model's own scenes do, stays where it is."""
    size, is_inside = float(np.ptp(bounds, axis=0).max()), np.abs(bounds).max() <= 1 + 1e-6
    if not size:
        raise SceneError("The scene has no surface to encode.")
    if not fit and not is_inside:
        raise SceneError(f"The scene reaches to {np.abs(bounds).max():.3g}, and the model's box to 1. Switch fit on.")
    scale, centre = 2 * FILL / size, bounds.mean(axis=0)
    stays = not fit or (is_inside and np.abs(scale * (bounds - centre) - bounds).max() < NEARLY_FITTED)
    return np.eye(4) if stays else affine(scale * np.eye(3), -scale * centre)


def pack(parts: Sequence[Part]) -> Packing:
    """For parts in the model's box. Each keeps its source volume, unless that would fuse it with another."""
    parts = _pieces(parts[0]) if len(parts) == 1 else parts
    if len(parts) == 1:
        return Packing((list(parts), []), [])
    wishes = [part.source_volume if part.source_volume in (0, 1) else None for part in parts]
    if set(wishes) in ({0}, {1}):  # it would leave a volume empty
        wishes = [None] * len(parts)
    areas = [area_of(part) for part in parts]
    contacts, kinds = _contacts(parts, sum(areas), wishes), find_kinds(parts)

    def importance(pair: tuple[int, int]) -> tuple[int, int, int]:
        """Better that a wall fuses with the floor, or a chair with its table, than a chair with the floor."""
        structural = sum(kinds[parts[index].name] in (GROUND, WALL) for index in pair)
        wished = [wishes[index] for index in pair]
        return 0 if None in wished else 1 if wished[0] != wished[1] else -1, (0, 1, -1)[structural], contacts[pair]

    sides = alternate(areas, sorted(contacts, key=importance, reverse=True), wishes)
    first, second = ([part for part, own in zip(parts, sides, strict=True) if own == side] for side in (0, 1))
    return Packing((first, second), [(parts[i].name, parts[j].name) for i, j in contacts if sides[i] == sides[j]])


def _pieces(part: Part) -> list[Part]:
    """The pieces of a scene that is all one mesh, as in an STL. Cavities and loose triangles keep it whole."""
    shells = shells_of(outward(part.with_shape(welded(Shape(part.vertices, part.faces)))).posed)
    is_hollow = any(shell.is_closed and shell.volume < 0 for shell in shells)
    if is_hollow or not 1 < len(shells) <= min(MOST_PIECES, len(part.faces) // 2):
        return [part]
    pieces = (Part.of(f"piece {number}", shell) for number, shell in enumerate(shells))
    return [piece for piece in pieces if area_of(piece) > 0]


def _contacts(parts: Sequence[Part], area: float, wishes: Sequence[int | None]) -> dict[tuple[int, int], int]:
    """For each two parts that touch or cross, in how many places."""
    spacing = max(SPACING, (area / MOST_SAMPLES) ** 0.5)
    samples = [Samples.of(part, spacing) for part in parts]
    owners = np.repeat(np.arange(len(parts)), [len(own) for own in samples])
    points, normals = np.concatenate([own.points for own in samples]), np.concatenate([own.normals for own in samples])
    near = KDTree(points, balanced_tree=False).query_pairs(np.hypot(TOUCHING, spacing), output_type="ndarray")
    i, j = near[owners[near[:, 0]] != owners[near[:, 1]]].T
    # Along the normals, a gap is measured more finely than the samples lie.
    gaps = np.maximum(*(np.abs(np.einsum("px,px->p", points[i] - points[j], normals[end])) for end in (i, j)))
    sources = np.array(wishes, float)[owners]
    touches = gaps < np.where(sources[i] == sources[j], TOUCHING_AS_DECODED, TOUCHING)
    pairs, counts = np.unique(np.column_stack([owners[i], owners[j]])[touches], axis=0, return_counts=True)
    return {(first, second): count for (first, second), count in zip(pairs.tolist(), counts.tolist(), strict=True)}
