"""The command itself, and what each further scene adds to a batch or a best-of-N."""

from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from unittest.mock import patch

import st_core as st
from st_core.cli import main

from .bench import Bench
from .measure import timed


def time_command(bench: Bench, pipeline: st.Pipeline, steps: int | None, pictures: int = 1, best_of: int = 1) -> float:
    """`generate --no-colour`, from loaded weights to the last scene's folder."""
    options = ["--no-colour", "--device", bench.device, "--tokens", bench.args.tokens, "--best-of", best_of]
    options += ["--steps", steps] if steps else []
    command = [
        "--traceback",
        "generate",
        *(bench.picture() for _ in range(pictures)),
        "--out",
        bench.new_path(),
        *options,
    ]
    with patch.object(st.Pipeline, "load", lambda *_: pipeline), redirect_stdout(StringIO()):
        seconds, code = timed(partial(main, list(map(str, command))))
    if code:
        raise SystemExit(code)
    return seconds


def time_batches(bench: Bench, pipeline: st.Pipeline) -> tuple[float, float, float]:
    """One scene; and each further picture of a batch, and each further candidate, by the difference that they make."""
    command, further = partial(time_command, bench, pipeline, bench.args.steps), bench.args.further
    if bench.is_gpu:
        time_command(bench, pipeline, bench.warm_up_steps, best_of=2)
    one, batch, two, several = command(), command(1 + further), command(best_of=2), command(best_of=2 + further)
    return one, (batch - one) / further, (several - two) / further


def time_fresh_command(bench: Bench) -> float:
    """With weights that are placed by the memory that is free now."""
    pipeline, _ = bench.pipeline()
    time_command(bench, pipeline, bench.warm_up_steps)
    return time_command(bench, pipeline, bench.args.steps)
