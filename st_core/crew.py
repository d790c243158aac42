"""Host work beside the device's. Workers never touch the device: they hand such errands to the thread that has it.

So kernels are launched from one thread, in one order and with its own torch modes, and the device needs no more memory.
"""

import ctypes
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import partial, wraps
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

from .threads import Pool, one_blas_thread, outcome

# Seconds. On Windows, Ctrl-C does not get through to a thread that waits without end.
PATIENCE = 0.05

T = TypeVar("T")
P = ParamSpec("P")
_Asked = tuple[Callable[[], Any], Future[Any]]  # an errand, and its answer

_employer: ContextVar["Crew | None"] = ContextVar("employer", default=None)


def errand(work: Callable[P, T]) -> Callable[P, T]:
    """Called by a crew's worker, it runs on the thread that made the crew. Anywhere else it simply runs."""

    @wraps(work)
    def handed_over(*arguments: P.args, **options: P.kwargs) -> T:
        crew = _employer.get()
        return work(*arguments, **options) if crew is None else crew.ask(partial(work, *arguments, **options))

    return handed_over


class Crew:
    """Leaving the `with` waits for all work; after an error, only until each worker has stopped.

    An errand's error goes to the worker that asked, unless they all `fail_together`.
    """

    def __init__(self, workers: int = 1, fail_together: bool = False) -> None:
        self._pool = Pool(workers, "scenetransporter-crew")
        self._fail_together = fail_together
        self._errands: SimpleQueue[_Asked | None] = SimpleQueue()
        self._jobs: list[Future[Any]] = []
        self._turn: list[Future[Any]] = []
        self._busy: set[int] = set()  # the threads
        self._lock = threading.Lock()
        self._limits = ExitStack()
        self._is_dismissed = False
        self.is_awaited = False  # whether the crew's own thread has nothing else to do

    def __enter__(self) -> "Crew":
        self._limits.enter_context(one_blas_thread())
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if error is None:
                self.wait(*self._jobs)
        except BaseException as interruption:
            error = interruption
            raise
        finally:
            with self._limits:
                self._dismiss(isinstance(error, KeyboardInterrupt))

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Jobs begin in the order in which they came."""
        job = self._pool.submit(self._work, work)
        job.add_done_callback(lambda _: self._errands.put(None))  # wakes whoever waits
        self._jobs = [*(other for other in self._jobs if not other.done()), job]
        return job

    def in_turn(self, work: Callable[[], T]) -> Future[T]:
        """Submits it once the last such job is done, so that work which holds much memory does not pile up."""
        self.wait(*self._turn)
        self._turn = [job := self.submit(work)]
        return job

    def wait(self, *jobs: Future[Any]) -> None:
        """Runs errands until these are done."""
        self.is_awaited = True
        try:
            while not all(job.done() for job in jobs):
                with suppress(Empty):
                    self._run(self._errands.get(timeout=PATIENCE))
        finally:
            self.is_awaited = False

    def result(self, job: Future[T]) -> T:
        self.wait(job)
        return job.result()

    def serving(self, progress: Callable[P, None] | None) -> Callable[P, None]:
        """A progress callback for the device's own work, which also runs the errands that are waiting."""

        def between_steps(*arguments: P.args, **options: P.kwargs) -> None:
            if progress is not None:
                progress(*arguments, **options)
            for _ in range(self._errands.qsize()):
                self._run(self._errands.get())

        return between_steps

    def ask(self, work: Callable[[], T]) -> T:
        """A worker's side of an errand."""
        answer: Future[T] = Future()
        self._errands.put((work, answer))
        while not wait([answer], PATIENCE).done:
            if self._is_dismissed:
                raise CancelledError
        return answer.result()

    def _run(self, asked: _Asked | None) -> None:
        if asked is None:
            return
        work, answer = asked
        try:
            answer.set_result(work())
        except Exception as error:
            if self._fail_together:
                raise
            answer.set_exception(error)

    def _work(self, work: Callable[[], T]) -> T:
        _employer.set(self)
        with self._lock:
            if self._is_dismissed:
                raise CancelledError
            self._busy.add(threading.get_ident())
        try:
            return outcome(work).result()
        finally:
            with self._lock:
                self._busy.discard(threading.get_ident())

    def _dismiss(self, is_interrupted: bool) -> None:
        for job in self._jobs:
            job.cancel()
        with self._lock:
            self._is_dismissed = True
            for thread in self._busy if is_interrupted else ():  # Python gives Ctrl-C to the main thread alone
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt))
        self._pool.shutdown()


def two_at_a_time(works: Iterable[Callable[[], T]], progress: Callable[[int, int], None] | None = None) -> list[T]:
    """Their results, in order. The device runs an errand of one while the host works on the other."""
    with Crew(2, fail_together=True) as crew:
        jobs = [crew.submit(work) for work in works]
        for done, job in enumerate(jobs, start=1):
            crew.result(job)
            if progress is not None:
                progress(done, len(jobs))
    return [job.result() for job in jobs]
