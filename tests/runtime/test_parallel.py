"""Maps on threads, and the limits that joblib and BLAS set on them."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import robustsparse as rs
from robustsparse.runtime import parallel
from robustsparse.runtime.parallel import (
    checkpoint,
    count_workers,
    distributed_map,
    own_threads,
    serial_blas,
    thread_map,
    threads_for_passes,
)


def test_tasks_share_out_the_threads_of_their_map():
    together = threading.Barrier(2, timeout=10)

    def task(_):
        inner = thread_map(lambda _: threading.get_ident(), range(50), 8)
        share = threads_for_passes()
        together.wait()
        return share, len(set(inner))

    for share, used in thread_map(task, range(2), 4):
        assert share == 2
        assert used <= 2


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failure_leaves_no_task_running(error):
    together, running = threading.Barrier(3, timeout=10), set()
    caller = threading.get_ident()

    def task(place):
        running.add(place)
        try:
            together.wait()
            # Only the caller's thread hears Ctrl-C.
            if place == 0 if error is ValueError else threading.get_ident() == caller:
                raise error
            while True:
                checkpoint()
                time.sleep(0.001)
        finally:
            running.remove(place)

    with pytest.raises(error):
        thread_map(task, range(9), 3)

    assert not running
    checkpoint()


def test_the_first_items_error_is_raised_though_another_comes_sooner():
    failed = threading.Event()

    def task(place):
        if place == 0:
            failed.wait(10)
            time.sleep(0.01)
            checkpoint()
        failed.set()
        raise ValueError(f"item {place}")

    with pytest.raises(ValueError, match="item 0"):
        thread_map(task, range(2), 2)


def count_threads_that_meet():
    together = threading.Barrier(2, timeout=10)
    return len(set(thread_map(lambda _: together.wait(), range(2), 2)))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_has_threads_of_its_own():
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    count_threads_that_meet()

    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_threads_that_meet).get(timeout=60) == 2


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblibs_n_jobs_holds_unless_the_call_has_its_own(backend):
    def whereabouts(_):
        return os.getpid(), threading.get_ident()

    with joblib.parallel_config(backend, n_jobs=1):
        assert set(distributed_map(whereabouts, range(20), None)) == {whereabouts(0)}
        assert (count_workers(None), count_workers(3)) == (1, 3)


@pytest.mark.parametrize(
    "model", [rs.PenalizedOLS, rs.PenalizedLTS, rs.LeastTrimmedSquares]
)
def test_a_fit_under_joblibs_n_jobs_of_one_starts_no_worker(model, monkeypatch):
    y, *X = np.random.default_rng(0).normal(size=(13, 700))
    monkeypatch.setattr(joblib, "Parallel", None)
    monkeypatch.setattr(parallel, "_pool", None)

    with joblib.parallel_config("loky", n_jobs=1):
        assert model(y, np.transpose(X)).fit().converged


class FakeBlas:
    """A library of four threads, whose limit is an attribute of `scope`."""

    user_api, prefix, filepath = "blas", "libfake", "libfake.so"

    def __init__(self, scope):
        self.scope = scope

    @property
    def num_threads(self):
        return getattr(self.scope, "limit", 4)

    def set_num_threads(self, limit):
        self.scope.limit = limit

    def info(self, **options):
        return vars(FakeBlas) | {"num_threads": self.num_threads}


def use_libraries(monkeypatch, *libraries):
    controller = ThreadpoolController()
    controller.lib_controllers = list(libraries)
    monkeypatch.setattr(parallel, "_blas", lambda: controller)


@pytest.mark.parametrize("scope", [threading.local, SimpleNamespace, None])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_overlapping_fits_leave_each_thread_its_blas_threads(scope, order, monkeypatch):
    if scope:  # Otherwise the real libraries serve.
        use_libraries(monkeypatch, FakeBlas(scope()))
    fits = [serial_blas(), serial_blas()]
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        threads = [first, second]

        def limits():
            return [thread.submit(threads_for_passes).result() for thread in threads]

        before = limits()
        for thread, fit in zip(threads, fits, strict=True):
            thread.submit(fit.__enter__).result()
        during = limits()
        for k in order:
            threads[k].submit(fits[k].__exit__, None, None, None).result()

        assert limits() == before
        assert during == [1, 1] or not parallel._blas().lib_controllers


def test_a_limit_per_thread_reaches_every_thread_of_a_map(monkeypatch):
    library, together = FakeBlas(threading.local()), threading.Barrier(3, timeout=10)
    use_libraries(monkeypatch, library)

    def task(_):
        together.wait()
        return library.num_threads

    assert thread_map(task, range(3), 3) == [1, 1, 1]
    assert library.num_threads == 4


def test_passes_get_the_cores_where_no_blas_is_seen(monkeypatch):
    use_libraries(monkeypatch)
    monkeypatch.setattr(parallel, "_cores", lambda: 8)

    for n_jobs, expected in [(None, 8), (3, 3)]:
        with own_threads(n_jobs):
            assert threads_for_passes() == expected
