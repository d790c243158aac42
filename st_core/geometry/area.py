"""How much surface a mesh has, and points on it."""

import numpy as np

from .arrays import Floats, Ints, blend, face_normals
from .part import Part
from .shape import Shape


def area_of(mesh: Part | Shape) -> float:
    return float(np.linalg.norm(face_normals(mesh.vertices, mesh.faces), axis=0).sum() / 2)


def points_on(
    vertices: Floats, faces: Ints, areas: Floats, count: int, shuffled: bool = False, seed: int = 0
) -> tuple[Floats, Ints]:
    """Points [count, 3] and their faces, by `areas` [F] in any unit.

    Each face gets just its share, unless they are `shuffled`, which makes any run of them a fair sample too.
    """
    rng, running = np.random.default_rng(seed), np.cumsum(areas)
    shares = rng.random(count) if shuffled else (np.arange(count) + 0.5) / count
    chosen = np.searchsorted(running, shares * running[-1])
    return blend(vertices.take(faces.take(chosen, axis=0), axis=0), rng.dirichlet([1, 1, 1], count)), chosen
