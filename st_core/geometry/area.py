"""How much surface a mesh has."""

import numpy as np

from .arrays import face_normals
from .part import Part
from .shape import Shape


def area_of(mesh: Part | Shape) -> float:
    return float(np.linalg.norm(face_normals(mesh.vertices, mesh.faces), axis=0).sum() / 2)
