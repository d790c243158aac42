"""How close furnished scenes stay to themselves at small budgets, and how long that takes.

python -m benchmarks.simplifying [GLB ...]
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import trimesh

import st_core as st
from st_core.geometry.nearest import Nearest

from .measure import hardware, print_table

BUDGETS = (3000, 5000, 20_000)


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
    return float(Nearest(target.posed).distances(points, enough=0.002 * source.size.max()).max())


def changes(before: st.Scene, after: st.Scene, count: int = 2000) -> list[Change]:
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


def scenes(paths: list[str]) -> Iterator[tuple[str, st.Scene]]:
    """The files; or else the tests' room, kitchen and diorama, decoded at 256 and separated."""
    yield from ((Path(path).stem, st.load_scene(path)) for path in paths)
    if not paths:
        sys.path.append(str(Path(__file__).parents[1] / "tests"))
        import furnished

        for name, layout in furnished.LAYOUTS.items():
            yield name, st.extract_scene(furnished.fields(layout()), 256).separated()


def main() -> None:
    print(hardware(torch.device("cpu")), "\n")
    rows = []
    for name, scene in scenes(sys.argv[1:]):
        for budget in BUDGETS:
            start = time.process_time()
            simple = scene.simplified(budget)
            seconds, each = time.process_time() - start, changes(scene, simple)
            rows.append(
                [
                    f"{name}: {len(scene.parts)} parts, {scene.face_count:,} faces",
                    f"{simple.face_count:,} of {budget:,}",
                    f"{max(change.distance for change in each):.1%}",
                    f"{max(abs(change.volume - 1) for change in each):.1%}",
                    str(sum(change.new_shells > 0 for change in each)),
                    f"{seconds:.1f}",
                ]
            )
    print_table(["Scene", "Faces", "Farthest", "Volume", "Parts broken", "CPU seconds"], rows)


if __name__ == "__main__":
    main()
