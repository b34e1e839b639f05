"""Maps on threads."""

import multiprocessing
import threading
import time

import pytest

from robustsparse.parallel import checkpoint, thread_map, threads_for_passes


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
