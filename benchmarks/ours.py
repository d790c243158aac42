"""All that is measured on one loaded pipeline."""

from typing import NamedTuple

import torch

from st_core.geometry.arrays import Floats

from .batches import time_batches
from .bench import Bench
from .stages import Timing, gate_share, time_colouring, time_preset


class Ours(NamedTuple):
    exact: Timing
    fast: Timing
    gate_share: float
    colouring: float
    command: float
    further_picture: float
    further_candidate: float
    velocity: Floats  # of one ungated forward


@torch.no_grad()
def time_ours(bench: Bench) -> Ours:
    pipeline, stand_in = bench.pipeline()
    exact, fast = (time_preset(bench, pipeline, stand_in, preset) for preset in ("exact", "fast"))
    share, colouring = gate_share(bench, pipeline), time_colouring(bench, pipeline)
    velocity = pipeline.dit(*bench.forward_inputs()).float().cpu().numpy()
    return Ours(exact, fast, share, colouring, *time_batches(bench, pipeline), velocity)
