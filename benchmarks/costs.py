"""What work costs: by the clock, and in the time of all cores together, which other programs disturb less."""

import os
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from .measure import print_table


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float

    def since(self, start: "Cost") -> "Cost":
        return Cost(self.seconds - start.seconds, self.cpu_seconds - start.cpu_seconds)


def _so_far() -> Cost:
    """With the child processes that have ended, which Windows does not count."""
    times = os.times()
    return Cost(time.perf_counter(), time.process_time() + times.children_user + times.children_system)


def cost_of(work: Callable[[], object]) -> Cost:
    start = _so_far()
    work()
    return _so_far().since(start)


def print_costs(columns: Mapping[str, Mapping[str, Cost]]) -> None:
    def cell(cost: Cost | None) -> str:
        return "-" if cost is None else f"{cost.cpu_seconds:.1f} ({cost.seconds:.1f})"

    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = [[name, *(cell(column.get(name)) for column in columns.values())] for name in names]
    print_table(["CPU seconds (by the clock)", *columns], rows)
