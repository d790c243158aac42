"""Times SceneTransporter side by side with upstream PartPacker, and prints each figure beside its target.

python -m benchmarks --upstream CHECKOUT --comfyui CHECKOUT                   full size, on a GPU
... --layers 2 --steps 1 --tokens 128 --decoder-every 100 --further 1         what a CPU can finish

The decoder runs for its cost, and an analytic scene supplies its values. Loading the weights is never counted.
"""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
import torch

from st_core.errors import one_line
from st_core.partpacker.dit import DiTConfig

from .batches import time_fresh_command
from .bench import Bench
from .graphs import GraphTiming, time_graph
from .ours import time_ours
from .processes import apart, card_filled
from .stages import gate_share, time_upstream
from .targets import FAILED, SPARE_GIB, Figures, print_stages, print_targets

T = TypeVar("T")


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--upstream", type=Path, required=True, help="a checkout of NVlabs/PartPacker")
    parser.add_argument("--comfyui", type=Path, default=os.environ.get("COMFYUI_ROOT"), help="[COMFYUI_ROOT]")
    parser.add_argument("--model", help="a folder of full-size weights [the released ones if cached, or random ones]")
    parser.add_argument("--device")
    parser.add_argument("--layers", type=int, help="of each network, with random weights [all]")
    parser.add_argument("--steps", type=int, help="[each preset's own]")
    parser.add_argument("--tokens", type=int, default=DiTConfig.tokens, help="in each volume [%(default)s]")
    parser.add_argument("--decoder-every", type=int, default=1, metavar="N", help="run it on every Nth chunk only")
    parser.add_argument("--further", type=int, default=3, metavar="N", help="scenes that a batch adds [%(default)s]")
    args = parser.parse_args()
    if min(args.decoder_every, args.further) < 1:
        parser.error("--decoder-every and --further must be at least 1")
    return args


def attempt(title: str, work: Callable[..., T], *arguments: Any, without: tuple[str, ...] = ()) -> T | str:
    """A failure, such as running out of memory, is a result too."""
    print(f"Timing {title}", file=sys.stderr, flush=True)
    try:
        return apart(work, *arguments, without=without)
    except Exception as error:
        return f"{FAILED}: {one_line(error)[-200:]}"


def measure(bench: Bench) -> None:
    def graph(title: str, further: int) -> GraphTiming | str:
        return attempt(title, time_graph, bench, further) if bench.args.comfyui else "needs --comfyui"

    print("Timing upstream, then ours", file=sys.stderr, flush=True)
    (theirs, their_velocity), ours = apart(time_upstream, bench), apart(time_ours, bench)
    share = attempt("the gate without Triton", gate_share, bench, without=("triton",))
    figures = Figures(theirs, ours, share, graph("the graph", bench.args.further), "needs a GPU", "needs a GPU")
    if bench.is_gpu:
        with card_filled(str(bench.device), SPARE_GIB << 30):
            figures.tight_command = attempt("the command with little memory", time_fresh_command, bench)
            figures.tight_graph = graph("the graph with little memory", 0)

    print(f"\n{bench.hardware}, {bench.dtype}. {vars(bench.args)}")
    print("Upstream's background remover is not run: the picture has alpha.\n")
    print_stages(figures)
    print_targets(figures, bench.is_gpu and bench.is_full_size)
    error = np.linalg.norm(ours.velocity - their_velocity) / np.linalg.norm(their_velocity)
    print(f"One ungated forward differs from upstream's by {error:.1e} (epsilon {torch.finfo(bench.dtype).eps:.1e})")


if __name__ == "__main__":
    args = options()
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        measure(apart(Bench.prepared, args, Path(scratch)))
