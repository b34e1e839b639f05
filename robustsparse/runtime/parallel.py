"""Independent tasks on threads, or on the user's joblib backend."""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (loads the BLAS that the controller must find)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")

# A pool starts a thread only when none is idle, so this is no more than a cap.
MOST_THREADS = 1024


def count_workers(n_jobs: int | None) -> int:
    """Return the number of workers meant: -1 is all cores, -2 all but one."""
    n_jobs = _or_configured(n_jobs)
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


def _or_configured(n_jobs: int | None) -> int:
    """Replace None by what `joblib.parallel_config` says, or else by all cores."""
    if n_jobs is None:
        n_jobs = joblib.parallel.get_active_backend()[1]
    return -1 if n_jobs is None else n_jobs


def thread_map(
    function: Callable[[Item], Value], items: Iterable[Item], n_jobs: int | None
) -> list[Value]:
    """Apply `function` to each item on this process's threads, keeping the order.

    The caller is one of them. A map within another has only its task's share of the
    outer map's threads. Of several errors, that of the first item is raised.
    """
    items, outer = list(items), _worker.tasks
    threads = count_workers(n_jobs) if len(items) > 1 else 1
    if outer:
        threads = min(threads, outer[-1].map.share)
    if threads == 1:
        return [function(item) for item in items]

    this, helpers = _Map(function, items, threads), list[Future[None]]()
    with serial_blas():
        try:
            for _ in range(min(threads, len(items)) - 1):
                helpers.append(_pool().submit(serial_blas()(this.work), outer))
            this.work(outer)
            _join(helpers)
        except BaseException:
            this.abandoned_from = 0
            _join(helpers)
            raise
    if this.errors:
        raise this.errors[min(this.errors)]
    return this.values


def _join(helpers: list[Future[None]]) -> None:
    """Wait for the helpers that have begun, and call off the others."""
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def checkpoint() -> None:
    """End this thread's task if its `thread_map` has failed or been interrupted.

    Only the main thread hears Ctrl-C, so a long task calls this between its kernels.
    """
    if any(task.place >= task.map.abandoned_from for task in _worker.tasks):
        raise CancelledError


def backend_is_chosen() -> bool:
    """Tell whether the user has asked joblib for a backend, such as Dask's."""
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    return not isinstance(backend, joblib.parallel.ThreadingBackend)


def distributed_map(
    function: Callable[[Item], Value], items: Iterable[Item], n_jobs: int | None
) -> list[Value]:
    """Like `thread_map`, but on the user's joblib backend if one is chosen.

    The function must pickle, and return its whole effect.
    """
    items, n_jobs = list(items), _or_configured(n_jobs)
    if len(items) < 2 or n_jobs == 1 or not backend_is_chosen():
        # joblib's own thread pool polls every 10 ms, which is longer than many fits.
        return thread_map(function, items, n_jobs)
    return joblib.Parallel(n_jobs)(joblib.delayed(function)(i) for i in items)


def threads_for_passes() -> int:
    """Return this thread's share of a `thread_map` or `own_threads`, or else BLAS's."""
    if _worker.tasks:
        return _worker.tasks[-1].map.share
    # threadpoolctl does not see every BLAS, such as Apple's Accelerate.
    threads = (lib.num_threads for lib in _blas().lib_controllers)
    return _worker.threads or min(threads, default=_cores())


@contextmanager
def own_threads(n_jobs: int | None) -> Iterator[None]:
    """Run a fit whose passes get BLAS's threads, up to `n_jobs`, and BLAS only one.

    Its threads keep spinning after each product, on cores that ours need.
    """
    before = _worker.threads
    _worker.threads = min(count_workers(n_jobs), threads_for_passes())
    try:
        with serial_blas():
            yield
    finally:
        _worker.threads = before


class _Map:
    """A running `thread_map`. Nobody waits for the places from `abandoned_from` on."""

    def __init__(
        self, function: Callable[[Any], Any], items: list[Any], threads: int
    ) -> None:
        self.function, self.items, self.threads = function, items, threads
        self.values: list[Any] = [None] * len(items)
        self.errors: dict[int, BaseException] = {}
        self.unfinished = set(range(len(items)))
        self.abandoned_from = len(items)
        self._places, self._lock = itertools.count(), threading.Lock()

    @property
    def share(self) -> int:
        """The threads due to each task, which grow as the others finish."""
        return max(1, self.threads // len(self.unfinished))

    def work(self, outer: tuple["_Task", ...]) -> None:
        """Run the items that no other thread has taken, one by one."""
        before = _worker.tasks
        while (place := next(self._places)) < self.abandoned_from:
            try:
                _worker.tasks = (*outer, _Task(self, place))
                checkpoint()
                self.values[place] = self.function(self.items[place])
                self.unfinished.remove(place)
            except Exception as error:
                with self._lock:
                    self.errors[place] = error
                    self.abandoned_from = min(self.abandoned_from, place)
            finally:
                _worker.tasks = before


class _Task(NamedTuple):
    map: _Map
    place: int


class _Worker(threading.local):
    """The tasks that this thread is within, outermost first, and its `own_threads`."""

    tasks: tuple[_Task, ...] = ()
    threads = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread, so that our own threads have the cores.

    A limit may hold for the process, or for one thread as MKL's does. In either case
    it comes back right if the thread that lowered it, and no other, restores it.
    """
    limits = ExitStack()
    try:
        with _limits_lock:
            blas = _blas()
            if wide := [b.filepath for b in blas.lib_controllers if b.num_threads > 1]:
                limits.enter_context(blas.select(filepath=wide).limit(limits=1))
        yield
    finally:
        with _limits_lock:
            limits.close()


_worker = _Worker()
_cores = cache(joblib.cpu_count)
_blas = cache(lambda: ThreadpoolController().select(user_api="blas"))
_limits_lock = threading.Lock()
# Threads last from map to map, since a new one takes as long to begin as many a task.
_pool = cache(partial(ThreadPoolExecutor, MOST_THREADS, "robustsparse"))
if hasattr(os, "register_at_fork"):  # A forked child has none of them.
    os.register_at_fork(after_in_child=_pool.cache_clear)
