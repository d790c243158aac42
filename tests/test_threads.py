import subprocess
import sys
import threading
import weakref
from concurrent.futures import CancelledError

import numpy as np
import pytest
from checks import BLOCKS
from threadpoolctl import threadpool_info, threadpool_limits

from st_core import threads
from st_core.crew import Crew, errand
from st_core.threads import BLOCK, Pool, cached, each, in_blocks

LONG = 30  # seconds: only a failing test waits this long


def test_nested_work_comes_back_in_order():
    assert each(lambda n: each(lambda m: n * m, range(20)), range(20)) == [
        [n * m for m in range(20)] for n in range(20)
    ]
    rows = range(2 * BLOCK + 5)
    assert [row for block in in_blocks(rows.__getitem__, len(rows)) for row in block] == list(rows)


def test_the_error_is_the_first_items_even_if_a_later_one_fails_sooner():
    begun, failed = threading.Event(), threading.Event()

    def work(number):
        if number == 0:
            assert begun.wait(LONG)
            return
        if number == 1:
            begun.set()
            assert failed.wait(LONG)
        failed.set()
        raise ValueError(number)

    with pytest.raises(ValueError, match="1"):
        each(work, range(3))


def test_work_that_the_caller_took_back_keeps_no_array_alive(monkeypatch):
    done, array = threading.Event(), np.zeros(3)
    alive = weakref.ref(array)
    with Pool(1, "busy") as helpers:
        monkeypatch.setattr(threads, "_helpers", lambda: helpers)
        helpers.submit(done.wait, LONG)
        assert each(len, [array, array]) == [3, 3]
        del array
        is_freed = alive() is None
        done.set()
    assert is_freed


def test_openblas_has_one_thread_only_while_ours_work():
    def counts(*_):
        return {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]}

    with threadpool_limits(2, "blas"):
        assert each(lambda _: each(counts, range(2))[1], range(2)) == [{1}, {1}]
        with Crew() as crew:
            assert crew.result(crew.submit(counts)) == {1}
        assert counts() == {2}


def test_two_objects_work_out_a_cached_value_at_once():
    both = threading.Barrier(2, timeout=LONG)

    class Thing:
        @cached
        def value(self):
            return both.wait()

    things = [Thing(), Thing()]
    assert sorted(each(lambda thing: thing.value, things)) == sorted(thing.value for thing in things) == [0, 1]


def test_errands_run_on_the_crews_own_thread_even_from_a_workers_helpers():
    thread = errand(lambda _: threading.get_ident())
    with Crew() as crew:
        assert crew.result(crew.submit(threading.get_ident)) != threading.get_ident()
        assert crew.result(crew.submit(lambda: each(thread, range(8)))) == [thread(0)] * 8


def test_an_errands_error_is_its_workers_alone():
    with Crew() as crew:
        failing, sound = crew.submit(errand(lambda: 1 / 0)), crew.submit(errand(lambda: 1))
    assert (type(failing.exception()), sound.result()) == (ZeroDivisionError, 1)


@pytest.mark.parametrize(("error", "expected"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, CancelledError)])
def test_workers_have_stopped_when_an_error_leaves_the_crew(error, expected):
    begun, jobs = threading.Event(), []

    def endless():
        begun.set()
        while True:
            if error is OSError:  # only Ctrl-C stops a worker that asks for nothing
                errand(print)()

    def fail():
        with Crew() as crew:
            jobs.extend([crew.submit(endless), crew.submit(print)])
            assert begun.wait(LONG)
            raise error

    with pytest.raises(error):
        fail()
    assert (type(jobs[0].exception(0)), jobs[1].cancelled()) == (expected, True)


def test_a_thread_that_outlives_the_main_one_generates_and_saves(tmp_path):
    program = """
import sys, threading
import st_core as st

def work():
    threading.main_thread().join()
    st.Pipeline.load("mini", "cpu").generate(sys.argv[1], steps=4, resolution=16).export(sys.argv[2])

threading.Thread(target=work).start()
"""
    command = [sys.executable, "-c", program, BLOCKS, tmp_path / "late"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=4 * LONG, check=True)
    assert (tmp_path / "late/scene.glb").exists(), ended.stderr
