"""Spreading array work over the cores. NumPy and OpenCV let go of the interpreter's lock while they compute."""

import os
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar, overload

MOST_THREADS = 8
# Rows at a time: few enough to stay in a core's cache, and enough to make taking turns at the lock a small matter.
BLOCK = 1 << 15

T = TypeVar("T")
Item = TypeVar("Item")


class Pool(Executor):
    """`ThreadPoolExecutor` refuses work once the main thread has ended, even from a thread that is still running."""

    def __init__(self, size: int, name: str) -> None:
        self._waiting: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads = [threading.Thread(target=self._serve, name=name, daemon=True) for _ in range(size)]
        for thread in self._threads:
            thread.start()

    def submit(self, work: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        job: Future[T] = Future()
        self._waiting.put(partial(_settle, job, partial(work, *arguments, **options)))
        return job

    def shutdown(self, *_: object, **__: object) -> None:
        """Waits for every job that has not been cancelled."""
        for _thread in self._threads:
            self._waiting.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        while run := self._waiting.get():
            run()
            del run  # or an idle thread would keep its last result alive


def _settle(job: Future[T], work: Callable[[], T]) -> None:
    if job.set_running_or_notify_cancel():
        try:
            job.set_result(work())
        except BaseException as error:
            job.set_exception(error)


@cache
def _helpers() -> Pool:
    return Pool(max(1, min(MOST_THREADS, os.cpu_count() or 1) - 1), "scenetransporter")


@cache
def _openblas() -> Any:
    from threadpoolctl import ThreadpoolController  # here, to keep it out of ComfyUI's start

    return ThreadpoolController().select(internal_api="openblas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Before NumPy 2.3.5, OpenBLAS's own threads can mix up products that several of ours ask for at once.

    The limit is the whole process's, so whichever thread hands the work out has to hold it until the last is done.
    """
    with _openblas().limit(limits=1):
        yield


@one_blas_thread()
def each(work: Callable[[Item], T], items: Iterable[Item], rows: Callable[[Item], int] | None = None) -> list[T]:
    """`map` on several cores. The caller takes whatever no helper has begun, so calls may nest.

    `rows` gives the length of an item's arrays. Short ones stay with the caller: threads would only slow them.
    """
    items = list(items)
    shared = [index for index, item in enumerate(items) if index and (rows is None or rows(item) >= BLOCK // 2)]
    calls: dict[int, Callable[[], T]] = {index: partial(work, items[index]) for index in shared}
    jobs = {index: _helpers().submit(copy_context().run, _call, calls, index) for index in shared}
    try:
        for index, item in enumerate(items):
            if index not in jobs or jobs[index].cancel():
                jobs[index] = outcome(work, item)
                if jobs[index].exception():
                    break
        return [jobs[index].result() for index in range(len(items))]  # so the error is the first item's that has one
    finally:
        wait([job for job in jobs.values() if not job.cancel()])
        calls.clear()  # a cancelled job stays in the queue until a helper is free, and would keep its arrays alive


def _call(calls: dict[int, Callable[[], T]], index: int) -> T:
    return calls[index]()


def together(*works: Callable[[], Any]) -> list[Any]:
    return each(lambda work: work(), works)


def in_blocks(work: Callable[[slice], T], rows: int) -> list[T]:
    """For each block of the rows, of which there is at least one."""
    return each(work, (slice(start, start + BLOCK) for start in range(0, max(rows, 1), BLOCK)))


def outcome(work: Callable[..., T], *arguments: Any) -> Future[T]:
    """Works now, and keeps the result or the error for later."""
    future: Future[T] = Future()
    try:
        future.set_result(work(*arguments))
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # or their arrays would live as long as it does
        future.set_exception(error)
    return future


class cached(Generic[T]):
    """`cached_property`, which before Python 3.12 lets only one thread at a time work on any of a class's objects."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> "cached[T]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> T: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else vars(instance).setdefault(self.compute.__name__, self.compute(instance))
