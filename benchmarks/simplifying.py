"""How close a furnished room stays to itself at small budgets, and how long that takes.

python -m benchmarks.simplifying [GLB ...]
"""

import sys
import time
from typing import NamedTuple

import numpy as np
import trimesh

import st_core as st
from st_core.geometry.arrays import blend
from st_core.geometry.nearest import Nearest


class Change(NamedTuple):
    name: str
    distance: float  # the largest either way, over the longest side of the part's box
    volume: float  # after over before
    new_shells: int


def farthest(source: st.Part, target: st.Part, count: int) -> float:
    """From vertices, and from random points on the faces. These are not the points that simplifying looks at."""
    rng = np.random.default_rng(0)
    on_faces = trimesh.sample.sample_surface(
        trimesh.Trimesh(source.vertices, source.faces, process=False), count, seed=0
    )
    points = np.vstack([on_faces[0], rng.permutation(source.vertices)[:count]])
    faces, weights = Nearest(target.posed)(points)
    return float(np.linalg.norm(blend(target.vertices[target.faces[faces]], weights) - points, axis=1).max())


def changes(before: st.Scene, after: st.Scene, count: int = 5000) -> list[Change]:
    def shells(part: st.Part) -> int:
        return int(trimesh.Trimesh(part.vertices, part.faces, process=False).body_count)

    return [
        Change(
            old.name,
            max(farthest(old, new, count), farthest(new, old, count)) / old.size.max(),
            new.volume / old.volume,
            shells(new) - shells(old),
        )
        for old, new in ((old, after.part(old.name)) for old in before.parts)
    ]
