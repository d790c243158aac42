"""Host work beside the device's. Workers never touch the device: they hand such errands to the thread that has it.

So kernels are launched from one thread, in one order and with its own torch modes, and the device needs no more memory.
"""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar
from functools import partial, wraps
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

from .threads import outcome

# Seconds. On Windows, Ctrl-C does not get through to a thread that waits without end.
PATIENCE = 0.05

T = TypeVar("T")
P = ParamSpec("P")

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
        self._pool = ThreadPoolExecutor(workers, "scenetransporter-crew", _employer.set, (self,))
        self._fail_together = fail_together
        self._errands: SimpleQueue[tuple[Callable[[], Any], Future[Future[Any]]] | None] = SimpleQueue()
        self._jobs: list[Future[Any]] = []
        self._busy: set[int] = set()  # the threads
        self._lock = threading.Lock()
        self._is_dismissed = False
        self.is_awaited = False  # whether the crew's own thread has nothing else to do

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if error is None:
                self.wait(*self._jobs)
        except BaseException as interruption:
            error = interruption
            raise
        finally:
            self._dismiss(isinstance(error, KeyboardInterrupt))

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Jobs begin in the order in which they came."""
        job = self._pool.submit(self._work, work)
        job.add_done_callback(lambda _: self._errands.put(None))  # wakes whoever waits
        self._jobs = [*(other for other in self._jobs if not other.done()), job]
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

    def serve(self) -> None:
        """Runs the errands that are waiting. Call it between steps of other work."""
        for _ in range(self._errands.qsize()):
            self._run(self._errands.get())

    def ask(self, work: Callable[[], T]) -> T:
        """A worker's side of an errand."""
        answer: Future[Future[T]] = Future()
        self._errands.put((work, answer))
        while not wait([answer], PATIENCE).done:
            if self._is_dismissed:
                raise CancelledError
        return answer.result().result()

    def _run(self, asked: tuple[Callable[[], Any], Future[Future[Any]]] | None) -> None:
        if asked is not None:
            work, answer = asked
            done = outcome(work)
            if self._fail_together:
                done.result()
            answer.set_result(done)

    def _work(self, work: Callable[[], T]) -> T:
        with self._lock:
            if self._is_dismissed:
                raise CancelledError
            self._busy.add(threading.get_ident())
        try:
            return work()
        finally:
            with self._lock:
                self._busy.discard(threading.get_ident())

    def _dismiss(self, is_interrupted: bool) -> None:
        with self._lock:
            self._is_dismissed = True
            for thread in self._busy if is_interrupted else ():  # Python gives Ctrl-C to the main thread alone
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt))
        self._pool.shutdown(cancel_futures=True)
