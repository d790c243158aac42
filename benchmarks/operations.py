"""Times each scene operation on a million faces, in 50 parts (plain), in 500 (many), and in 50 with textures.

python -m benchmarks.operations
"""

import argparse
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from manifold3d import Manifold
from scipy.spatial import KDTree

import st_core as st
from st_core.analysis.metrics import measure_overlap
from st_core.geometry.colours import part_colour
from st_core.geometry.materials import BASE
from st_core.geometry.part import Part
from st_core.geometry.solids import solid_arrays
from st_core.settings import Rendering

from .costs import Cost, cost_of, print_costs
from .measure import hardware


def heap(parts: int, faces: int) -> st.Scene:
    """A rolling ground with a third of the faces, and lumpy props sunk into it, a fifth of them into each other too."""
    rng, side = np.random.default_rng(0), int(np.ceil((0.8 * parts) ** 0.5))
    vertices, triangles = solid_arrays(
        Manifold.cube((1.9, 0.1, 1.9), True).refine_to_length((18.5 / (faces / 3)) ** 0.5)
    )
    vertices[:, 1] += 0.004 * np.sin(9 * vertices[:, 0]) * np.cos(7 * vertices[:, 2])
    meshes = [(vertices, triangles)]
    sphere, triangles = solid_arrays(Manifold.sphere(1, 4 * round(((faces - len(triangles)) / (parts - 1) / 8) ** 0.5)))
    for index in range(parts - 1):
        storey, place = divmod(index, side * side)
        radius = rng.uniform(0.6, 0.7) / side
        x, z = (np.array(divmod(place, side)) + 0.5) * 1.8 / side - 0.9
        lumps = 1 + 0.03 * np.sin(sphere @ rng.normal(0, 3, 3))
        meshes.append((sphere * (radius * lumps)[:, None] + [x, 0.05 + radius * (0.8 + 1.6 * storey), z], triangles))
    return st.Scene(tuple(Part(f"part_{i:03}", *mesh, i % 2, part_colour(i)) for i, mesh in enumerate(meshes)))


def textured(scene: st.Scene, charts: int = 50) -> st.Scene:
    """Each part in a noisy texture of its own, cut into charts of neighbouring faces."""
    rng, parts = np.random.default_rng(0), []
    for part in scene.parts:
        triangles = (part.vertices[part.faces] - part.bounds[0]) / part.size.max()
        centres = triangles.mean(axis=1)
        chart = KDTree(centres[rng.choice(len(centres), charts)]).query(centres)[1]
        uv = triangles[..., ::2] / 2 + rng.random((charts, 1, 2))[chart] / 2
        bitmap = st.Bitmap.of(rng.integers(0, 256, (256, 256, 3), dtype=np.uint8))
        parts.append(part.painted(st.Paint.of(st.Material(textures={BASE: st.Texture(bitmap)}), len(uv), uvs=(uv,))))
    return scene.with_parts(parts)


def operations(folder: Path) -> dict[str, Callable[[st.Scene], object]]:
    """For a scene of at least ten parts."""
    folders = (folder / str(number) for number in count())

    def exported(*formats: str) -> Callable[[st.Scene], object]:
        return lambda scene: scene.export(next(folders), formats)

    return {
        "separate": st.Scene.separated,
        "simplify to a fifth": lambda scene: scene.simplified(scene.face_count // 5),
        "drop, keep and rename": lambda scene: scene.drop(1).keep(*range(9)).rename({3: "mine"}),
        "move, recolour and label": lambda scene: scene.moved(1, x=1).recoloured(2, colour="red").labelled(3, mass=1),
        "merge ten": lambda scene: scene.merge(*range(10)),
        "split by a plane": lambda scene: scene.split(0, st.Plane("x")),
        "replace a part": lambda scene: scene.with_mesh(2, scene.parts[2].mesh),
        "tidy": st.Scene.tidied,
        "find tears": lambda scene: scene.torn,
        "find kinds": lambda scene: scene.kinds,
        "place": st.Scene.placed,
        "render": lambda scene: st.render(scene, Rendering(explode=0.5)),
        "overlap": lambda scene: measure_overlap(scene.parts),
        "parts as meshes": lambda scene: [part.mesh for part in scene.parts],
        "export scene.glb and the manifest": exported(),
        "load": lambda _: st.load_scene(folder / "0" / "scene.glb"),
        **{f"export with {name}": exported(name) for name in ("glb", "obj", "ply", "stl", "usd", "mjcf")},
    }


def time_on(scene: st.Scene, works: Mapping[str, Callable[[st.Scene], object]]) -> dict[str, Cost]:
    """Each gets a copy, of which nothing has been measured yet."""
    return {
        name: cost_of(partial(work, scene.with_parts(part.painted(part.paint) for part in scene.parts)))
        for name, work in works.items()
    }


SCENES: dict[str, Callable[[], st.Scene]] = {
    "plain": lambda: heap(50, 1_000_000),
    "many": lambda: heap(500, 1_000_000),
    "textured": lambda: textured(heap(50, 1_000_000)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=[*SCENES])
    print(hardware(torch.device("cpu")), "\n")
    columns = {}
    for name in parser.parse_args().scenes:
        with TemporaryDirectory() as folder:
            columns[name] = time_on(SCENES[name](), operations(Path(folder)))
    print_costs(columns)


if __name__ == "__main__":
    main()
