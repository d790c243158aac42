"""Queries, objects found, and the time and memory from field values to parts, against upstream, on the CPU.

python -m benchmarks.surfaces --upstream CHECKOUT
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree

from st_core.ablation import peak_megabytes
from st_core.decoding import extract_scene
from st_core.geometry.shells import label_shells

from .fields import Field, scenes
from .measure import hardware, print_table, timed
from .processes import apart
from .stand_in import Tape

RESOLUTION = 384
CELL = 2 / RESOLUTION


def compare(checkout: Path, fields: tuple[Field, Field]) -> list[object]:
    from .upstream import Upstream

    upstream, our_tapes, their_tapes = Upstream(checkout), list(map(Tape, fields)), list(map(Tape, fields))
    our_seconds, scene = timed(lambda: extract_scene([tape.rewound() for tape in our_tapes], RESOLUTION), repeats=4)

    def search(tape: Tape) -> torch.Tensor:
        return upstream.field_values(lambda points, _: tape(points[0])[None, :, None], RESOLUTION, torch.zeros(1), id)

    lattices = [search(tape) for tape in their_tapes]
    their_seconds, their_parts = timed(
        lambda: [part for values in lattices for part in upstream.parts(values)], repeats=2
    )

    # Before its clean-up, which discards small objects that its search did find.
    ours, found, matched, farthest = KDTree(np.concatenate([part.vertices for part in scene.parts])), 0, 0, 0.0
    for mesh in map(upstream.raw_mesh, lattices):
        shells, distances = label_shells(mesh.faces, len(mesh.vertices)), ours.query(mesh.vertices)[0]
        worst = np.array([distances[shells == shell].max() for shell in np.unique(shells[mesh.faces])])
        found, matched, farthest = (
            found + len(worst),
            matched + int((worst < CELL / 100).sum()),
            max(farthest, worst.max()),
        )
    our_queries, their_queries = (sum(tape.queries for tape in tapes) for tapes in (our_tapes, their_tapes))
    return [
        f"{our_queries / 1e6:.2f} of {their_queries / 1e6:.2f}: {our_queries / their_queries:.0%}",
        f"{matched} of {found}",
        f"{len(scene.parts)}, {len(their_parts)}",
        f"{farthest / CELL:.3f}",
        f"{our_seconds:.2f}, {their_seconds:.2f}: {their_seconds / our_seconds:.1f}x",
    ]


def memory(resolution: int) -> list[object]:
    """Meant for a fresh process, whose peak is its own."""
    cpu = torch.device("cpu")
    before = peak_megabytes(cpu) or 0
    scene = extract_scene(next(iter(scenes().values())), resolution)
    return [resolution, f"{scene.face_count:,}", round((peak_megabytes(cpu) or 0) - before)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, required=True, help="a checkout of NVlabs/PartPacker")
    args = parser.parse_args()
    print(hardware(torch.device("cpu")), "\n")
    rows = [apart(memory, resolution) for resolution in (384, 768)]
    print_table(["Resolution", "Faces", "Peak MB added"], rows)
    header = ["Scene", "Million queries", "Upstream's shells matched", "Parts: ours, upstream", "Largest gap, cells"]
    compared = [[name, *compare(args.upstream, fields)] for name, fields in scenes().items()]
    print_table([*header, "Seconds to parts: ours, upstream"], compared)


if __name__ == "__main__":
    main()
