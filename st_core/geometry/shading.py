"""Normals that break at creases, so that a box is shaded as a box and a ball as a ball."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from ..threads import in_blocks
from .arrays import Floats, Ints, by_corner, dot, face_normals, frozen, unit

CREASE_ANGLE = 35.0  # degrees
# A face with under this share of a neighbour's area is a chamfer or a sliver. It takes that neighbour's normal
# across a wider angle, which makes the edge look bevelled and leaves the neighbour flat.
SMALL, SMALL_ANGLE = 0.15, 60.0


class Shading(NamedTuple):
    """A vertex on a crease has several normals."""

    normals: Floats  # [N, 3], of unit length
    vertices: Ints  # [N]: the vertex that each belongs to
    faces: Ints  # [F, 3]: each corner's normal


def mean_normals(vectors: Floats, faces: Ints, count: int) -> Floats:
    """[V, 3], of unit length, from a vector for each face [3, F]."""
    starts = np.arange(0, faces.size + 1, 3, dtype=np.int32)
    touching = csc_array((np.ones(faces.size), faces.ravel(), starts), shape=(count, len(faces)))
    return unit(np.stack([touching @ axis for axis in vectors], axis=1))


def creased(vertices: Floats, faces: Ints) -> Shading:
    """Faces count by the square of their area, so that a large one is not bent by the narrow ones around it.

    The first V normals are the vertices' in order, so a file that is welded again has the same vertices.
    """
    weighted, count = face_normals(vertices, faces), len(vertices)
    areas, directions = np.empty(len(faces)), np.empty((3, len(faces)), np.float32)

    def weigh(block: slice) -> None:
        crosses = weighted[:, block]
        areas[block] = np.sqrt(dot(crosses, crosses))
        directions[:, block] = crosses / areas[block].clip(min=1e-300)
        crosses *= areas[block]

    in_blocks(weigh, len(faces))
    normals = mean_normals(weighted, faces, count)

    # Most vertices have no face that leans far from their normal. Only the others are searched for creases.
    columns, is_rough = np.ascontiguousarray(normals.T, np.float32), np.zeros(count, bool)

    def mark_rough(block: slice) -> None:
        for at in by_corner(faces[block]):
            is_rough[at[dot(columns.take(at, axis=1), directions[:, block]) < _cosine(CREASE_ANGLE / 2)]] = True

    in_blocks(mark_rough, len(faces))
    corners = np.flatnonzero(is_rough[faces.ravel()])
    face, vertex = corners // 3, faces.ravel().take(corners)
    groups, added = _groups(vertex, directions.take(face, axis=1), areas.take(face), count)

    sums = np.array([np.bincount(groups, axis.take(face), count + len(added)) for axis in weighted], float)
    normals, split = np.vstack([normals, np.zeros((len(added), 3))], dtype=np.float32), faces.copy()
    changed = np.append(np.flatnonzero(is_rough), count + np.arange(len(added)))
    normals[changed] = unit(sums.take(changed, axis=1).T)
    split.ravel()[corners] = groups
    owners = np.concatenate([np.arange(count), added])
    return Shading(frozen(normals, np.float32), frozen(owners, np.int32), frozen(split, np.int32))


def _groups(vertex: Ints, directions: Floats, areas: Floats, count: int) -> tuple[Ints, Ints]:
    """For corners [C], the number of each one's normal; and the vertices of the normals from `count` on.

    At each vertex the largest face leads a group, then the largest that is not close to a leader, and so on.
    Every corner joins the leader that it is closest to.
    """
    groups, closest = vertex.copy(), np.full(len(vertex), -2, np.float32)
    added: list[Ints] = []
    is_open, active, leader_of = np.ones(len(vertex), bool), np.arange(len(vertex)), np.empty(count, int)
    while len(waiting := np.flatnonzero(is_open)):
        largest = np.full(count, -1.0)
        np.maximum.at(largest, vertex[waiting], areas[waiting])
        leading = waiting[areas[waiting] == largest[vertex[waiting]]]
        leader_of[vertex[leading]] = leading
        numbers = np.arange(count)
        if closest[0] > -2:  # after the first round, leaders need new numbers
            new = np.flatnonzero(largest >= 0)
            numbers[new] = count + sum(map(len, added)) + np.arange(len(new))
            added.append(new)
        active = active[largest[vertex[active]] >= 0]
        leaders = leader_of[vertex[active]]
        cosines = dot(directions.take(active, axis=1), directions.take(leaders, axis=1))
        cosines[active == leaders] = 2
        joining = cosines > closest[active]
        groups[active[joining]], closest[active[joining]] = numbers[vertex[active[joining]]], cosines[joining]
        least = np.where(areas[active] < SMALL * areas[leaders], _cosine(SMALL_ANGLE), _cosine(CREASE_ANGLE))
        is_open[active[(cosines > least) | (areas[active] == 0)]] = False
    return groups, np.concatenate([vertex[:0], *added])


def _cosine(degrees: float) -> float:
    return float(np.cos(np.radians(degrees)))
