"""Stability selection on complementary halves (Shah and Samworth, 2013)."""

from collections.abc import Callable

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.path.engine import PathSolver
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions

# Half-samples that advance together, sharing their passes over the matrix.
WAVE = 20


def follow_halves(
    problem: Problem,
    halves: list[Bools | Floats],
    alphas: Floats,
    make_solver: Callable[[list[Problem]], PathSolver],
    tick: Callable[[int], object],
) -> list[Solutions]:
    """Return each half's path along `alphas`; `tick` hears of the halves done."""
    paths = []
    for first in range(0, len(halves), WAVE):
        wave = [problem.on_rows(half) for half in halves[first : first + WAVE]]
        # The whole problem leads, so that every wave approaches the grid alike.
        solver = make_solver([problem, *wave])
        solver.advance(alphas)
        paths += solver.paths()[1:]
        tick(len(wave))
    return paths


def last_selection(solutions: Solutions, max_selected: int | None) -> Ints:
    """Return the columns at a path's end, or just before it first has too many."""
    allowed = solutions.n_selected <= (np.inf if max_selected is None else max_selected)
    count = int(np.append(allowed, False).argmin())
    bounds = solutions.sizes.indptr
    return solutions.sizes.indices[bounds[max(count - 1, 0)] : bounds[count]].astype(
        int
    )


def false_selection_bound(mean_size: float, n_choices: int, threshold: float) -> float:
    """Bound the expected number of noise columns whose frequency reaches `threshold`.

    This is Theorem 1 of Meinshausen and Bühlmann (2010).
    """
    return mean_size**2 / ((2 * threshold - 1) * max(n_choices, 1))
