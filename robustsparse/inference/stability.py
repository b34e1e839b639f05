"""Stability selection on complementary halves (Shah and Samworth, 2013)."""

from collections.abc import Callable

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.path.engine import Tracer
from robustsparse.path.problem import Problem, Trace

# Half-samples that advance together, sharing their passes over the matrix.
WAVE = 20


def follow_halves(
    problem: Problem,
    halves: list[Bools | Floats],
    alphas: Floats,
    make_tracer: Callable[[list[Problem]], Tracer],
    tick: Callable[[int], object],
) -> list[Trace]:
    """Return each half's path along `alphas`; `tick` hears of the halves done."""
    traces = []
    for first in range(0, len(halves), WAVE):
        wave = [problem.on_rows(half) for half in halves[first : first + WAVE]]
        # The whole problem leads, so that every wave approaches the grid alike.
        tracer = make_tracer([problem, *wave])
        tracer.advance(alphas)
        traces += tracer.traces()[1:]
        tick(len(wave))
    return traces


def last_selection(trace: Trace, max_selected: int | None) -> Ints:
    """Return the columns at a path's end, or just before it first has too many."""
    allowed = trace.n_selected <= (np.inf if max_selected is None else max_selected)
    count = int(np.append(allowed, False).argmin())
    bounds = trace.coefs.indptr
    return trace.coefs.indices[bounds[max(count - 1, 0)] : bounds[count]].astype(int)


def false_selection_bound(mean_size: float, n_choices: int, threshold: float) -> float:
    """Bound the expected number of noise columns whose frequency reaches `threshold`.

    This is Theorem 1 of Meinshausen and Bühlmann (2010).
    """
    return mean_size**2 / ((2 * threshold - 1) * max(n_choices, 1))
