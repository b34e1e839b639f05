"""The first-order method: annealed subgradient descent from many starts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from scipy.linalg import lapack

from robustsparse.arrays import Floats, Ints
from robustsparse.proofs.bounds import Bounds, Fit
from robustsparse.proofs.goal import Goal
from robustsparse.robust.lqs.annealing import descend_in_bands
from robustsparse.robust.lqs.polish import minimax_fit, polish
from robustsparse.robust.lqs.problem import QuantileProblem
from robustsparse.robust.starts import find_basins
from robustsparse.runtime.parallel import thread_map

Item = TypeVar("Item")
Value = TypeVar("Value")

MOST_STARTS = 500
# The multiplications for all random starts. With hundreds of columns none is clean.
STARTS_WORK = 4e9
N_BASINS = 5
# A basin is worth annealing while its objective is within this factor of the best.
PROMISING = 1.5
# Bandwidths, as shares of the objective: the first, and each over the one before.
WIDEST = 0.5
COOLING = 0.7
# The rounds of perturbing the best fit, and the perturbations in each.
ROUNDS = 2
PERTURBATIONS = 2
# The first bandwidth after a perturbation, over its size. A wider one would undo it.
PERTURBED_BAND = 0.3
# In cells of the design: what is worth a thread, and what a thread may pass over
# before the main one looks at the clock and at Ctrl-C.
THREAD_CELLS = 2e4
CELLS_PER_TURN = 1e7


class Descent:
    """One run of the annealing, which remembers the best point that it has passed."""

    def __init__(self, problem: QuantileProblem, start: Fit, root: Floats) -> None:
        self.problem, self.metric, self.best = problem, root.T @ root, start
        self._coef = start.coef.copy()
        self._motion = np.zeros((3, problem.width))

    def advance(self, bandwidths: Floats) -> None:
        """Descend at each bandwidth in turn. One of zero only evaluates."""
        problem, best = self.problem, self.best.coef.copy()
        least = descend_in_bands(
            problem.columns, problem.keep, self.metric, bandwidths,
            self.best.objective, best, self._coef, self._motion,
        )  # fmt: skip
        self.best = Fit(least, best)


def run_heuristic(
    bounds: Bounds[QuantileProblem], rng: np.random.Generator, n_jobs: int | None
) -> None:
    """Offer `bounds` the best fit from fresh starts, and from perturbing the best."""
    problem = bounds.problem
    basins = find_basins(
        problem.columns,
        problem.keep,
        summed=False,
        n_starts=_count_starts(problem),
        count=N_BASINS,
        rng=rng,
        n_jobs=n_jobs,
    )
    starts = [
        Fit(float(objective), coef)
        for objective, coef in zip(basins.objectives, basins.coefs, strict=True)
        if objective <= PROMISING * basins.objectives[0]
    ]
    bounds.offer(starts[0])
    found = _anneal(bounds, _descents(problem, starts), WIDEST, n_jobs)
    for _ in range(ROUNDS):
        found += _perturb(bounds, rng, n_jobs)
    # Polishing is the slowest part, so threads get all of it at once.
    _finish(bounds, found, n_jobs)


def restart(
    bounds: Bounds[QuantileProblem], rng: np.random.Generator, n_jobs: int | None
) -> None:
    """Run the heuristic on its own, and then perturb the best fit of all runs."""
    own = Bounds(bounds.problem, bounds.seconds_left)
    run_heuristic(own, rng, n_jobs)
    bounds.offer_run(own.best)
    if bounds.may_continue():
        _finish(bounds, _perturb(bounds, rng, n_jobs), n_jobs)


def accept_rows(goal: Goal[QuantileProblem], rows: Ints) -> None:
    """Refit the rows that an exact search has found, and descend from there."""
    problem, origin = goal.bounds.problem, goal.origin
    change = minimax_fit(problem.around(origin)[:, rows])
    found = problem.evaluate(origin.coef + origin.objective * change)
    if goal.accept(polish(problem, found)):
        descend(goal.bounds, [goal.bounds.best])


def heuristic_steps(problem: QuantileProblem) -> int:
    """Estimate the work of `run_heuristic`, in the steps of the exact searches."""
    return 400 * problem.columns.size + 4000 * (problem.width + 2) ** 3 + 2_000_000


def descend(bounds: Bounds[QuantileProblem], starts: Sequence[Fit]) -> None:
    """Anneal from each start, and offer `bounds` the polished results."""
    _finish(bounds, _anneal(bounds, _descents(bounds.problem, starts), WIDEST, 1), 1)


def _descents(problem: QuantileProblem, starts: Sequence[Fit]) -> list[Descent]:
    return [Descent(problem, start, _metric_root(problem, start)) for start in starts]


def _perturb(
    bounds: Bounds[QuantileProblem], rng: np.random.Generator, n_jobs: int | None
) -> list[Fit]:
    """Anneal again from random points near the best fit.

    The objective is rough at the scale of the estimator's own error, the cube root
    of p / n, so that is where other local minima lie.
    """
    problem, best = bounds.problem, bounds.best
    root = _metric_root(problem, best)
    size = (problem.width / problem.nobs) ** (1 / 3) * rng.uniform(0.3, 1.5)
    directions = rng.standard_normal((PERTURBATIONS, problem.width))
    moves = directions @ root / problem.width**0.5
    descents = [
        Descent(problem, Fit(np.inf, best.coef + size * best.objective * move), root)
        for move in moves
    ]
    return _anneal(bounds, descents, PERTURBED_BAND * size, n_jobs)


def _count_starts(problem: QuantileProblem) -> int:
    """Return more starts where clean ones are rarer, or the rest costs more."""
    by_width = 12 * 2 ** min(problem.width / 2, 10)
    affordable = max(STARTS_WORK / problem.width**3, 1)
    return int(min(max(by_width, problem.nobs / 4, 40), MOST_STARTS, affordable))


def _anneal(
    bounds: Bounds[QuantileProblem],
    descents: list[Descent],
    widest: float,
    n_jobs: int | None,
) -> list[Fit]:
    """Narrow the band until it holds about p rows; offer and return the best points."""
    problem = bounds.problem
    bandwidths = [widest]
    while bandwidths[-1] * COOLING > problem.width / (2 * problem.nobs):
        bandwidths.append(bandwidths[-1] * COOLING)
    bandwidths.append(0.0)

    turn = max(1, int(CELLS_PER_TURN / problem.columns.size))
    for first in range(0, len(bandwidths), turn):
        if not bounds.may_continue():
            return []
        widths = np.array(bandwidths[first : first + turn])
        advance = partial(Descent.advance, bandwidths=widths)
        _map(problem, advance, descents, n_jobs)
        for descent in descents:
            bounds.offer(descent.best)
    return [descent.best for descent in descents]


def _finish(
    bounds: Bounds[QuantileProblem], fits: list[Fit], n_jobs: int | None
) -> None:
    """Polish the fits that could become the best, and offer the results."""
    problem = bounds.problem
    if not bounds.may_continue():
        return
    # Polishing gains about the space that a few times p rows take up at the edge.
    cutoff = bounds.best.objective * (1 + 4 * problem.width / problem.nobs)
    hopeful = [fit for fit in fits if fit.objective <= cutoff]
    # The worst have furthest to go, and threads finish together if those begin first.
    hopeful.sort(key=lambda fit: -fit.objective)
    for fit in _map(problem, partial(polish, problem), hopeful, n_jobs):
        bounds.offer(fit)


def _metric_root(problem: QuantileProblem, fit: Fit) -> Floats:
    """Return R, such that R'R turns a subgradient into a step for `fit`'s inliers."""
    factor = lapack.dpotrf(problem.inlier_moments(fit), lower=True)[0]
    return lapack.dtrtri(factor, lower=True)[0]


def _map(
    problem: QuantileProblem,
    function: Callable[[Item], Value],
    items: list[Item],
    n_jobs: int | None,
) -> list[Value]:
    worthwhile = problem.columns.size >= THREAD_CELLS
    return thread_map(function, items, n_jobs if worthwhile else 1)
