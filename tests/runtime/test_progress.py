"""Bars and notices reach an interactive user, and nobody else."""

import io
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import robustsparse as rs
from robustsparse.runtime import progress
from robustsparse.runtime.parallel import checkpoint, thread_map
from robustsparse.runtime.progress import Progress


@pytest.fixture
def at_prompt(monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)


def shown(capsys, **options):
    with Progress("Working", 10, **options) as bar:
        bar.tick(3)
    return "Working" in capsys.readouterr().err


def test_bar_appears_only_on_long_interactive_work(capsys, monkeypatch, request):
    monkeypatch.setattr(progress, "DELAY", 0.0)
    assert not shown(capsys)
    request.getfixturevalue("at_prompt")
    assert shown(capsys)
    assert not shown(capsys, show=False)
    monkeypatch.setattr(progress, "DELAY", 1e9)
    assert not shown(capsys)


@pytest.mark.parametrize("kind", ["absent", "write-only", "closed"])
@pytest.mark.usefixtures("at_prompt")
def test_a_fit_needs_no_working_stderr(kind, monkeypatch):
    closed = io.StringIO()
    closed.close()
    streams = {"write-only": SimpleNamespace(write=len), "closed": closed}
    monkeypatch.setattr(progress, "DELAY", 0.0)
    monkeypatch.setattr(sys, "stderr", streams.get(kind))
    y, x = np.random.default_rng(0).normal(size=(2, 30))

    assert rs.PenalizedOLS(y, x).fit().converged
    assert rs.LeastTrimmedSquares(y, x).fit().converged


def test_bar_can_be_demanded_and_counts_ticks_from_threads(capsys):
    with Progress("Working", 400, show=True) as bar, ThreadPoolExecutor(4) as pool:
        list(pool.map(bar.tick, [1] * 200))
        bar._bar.refresh()

    assert "Working:  50%" in capsys.readouterr().err


def test_ticks_beyond_the_total_are_harmless(capsys):
    with Progress("Working", 2, show=True) as bar:
        bar.tick(5)
        bar._bar.refresh()

    assert "100%" in capsys.readouterr().err


def test_bar_sent_to_another_process_is_silent(capsys):
    pickle.loads(pickle.dumps(Progress("Working", 10, show=True))).tick()

    assert not capsys.readouterr().err


def test_progress_option_is_checked():
    with pytest.raises(TypeError, match="progress must be"):
        Progress("Working", show="yes")


def compile_in(module):
    def function():
        return 1

    function.__module__ = module
    numba.njit(function)()


def test_compiling_our_kernels_is_announced_once(at_prompt, capsys, monkeypatch):
    monkeypatch.setattr(progress._NOTICE, "told", False)

    compile_in(__name__)
    assert not capsys.readouterr().err
    compile_in("robustsparse.linalg.vectors")
    compile_in("robustsparse.linalg.vectors")
    assert capsys.readouterr().err.count("compiling") == 1


def test_an_interrupt_ends_the_tasks_that_are_running():
    started, finished = threading.Event(), []

    def long_task(_):
        for _ in range(3000):
            started.set()
            checkpoint()
            time.sleep(0.01)
        finished.append(True)

    def task(interrupts):
        if not interrupts:
            return thread_map(long_task, range(2), 2)
        started.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        thread_map(task, [True, False], 2)

    assert not finished
    assert thread_map(lambda _: checkpoint(), range(2), 2) == [None, None]
