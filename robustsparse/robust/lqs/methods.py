"""The four methods, and the status that each can end in."""

from functools import partial
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.proofs.bounds import Bounds
from robustsparse.proofs.goal import TURN
from robustsparse.proofs.schedule import Limits, Restart, ScheduledSearch, prove
from robustsparse.robust.lqs.box_search import box_search, least_box_steps
from robustsparse.robust.lqs.heuristic import (
    descend,
    heuristic_steps,
    restart,
    run_heuristic,
)
from robustsparse.robust.lqs.milp import SOLVER_GAP, solve_milp
from robustsparse.robust.lqs.polish import polish
from robustsparse.robust.lqs.problem import QuantileProblem
from robustsparse.robust.lqs.subset_search import (
    least_subset_steps,
    staged_subset_search,
    subset_search,
)
from robustsparse.runtime.progress import Progress

METHODS = ("auto", "subgradient", "exact", "milp")
# Ctrl-C cannot reach HiGHS, so it always has a time limit.
MILP_SECONDS = 60.0
SETTLING_ROUNDS = 5


class MethodOptions(NamedTuple):
    """The user's choices, as `LeastQuantile.fit` describes them."""

    limits: Limits
    warm_start: bool
    start: Floats | None
    seed: int | None
    n_jobs: int | None


class Solution(NamedTuple):
    """A fit and what is known of it, in whitened units."""

    bounds: Bounds[QuantileProblem]
    status: str
    converged: bool
    big_m: float  # NaN unless the bound depends on one


def solve(
    problem: QuantileProblem, options: MethodOptions, progress: Progress
) -> Solution:
    """Minimise the objective by the chosen method."""
    (method, time_limit, gap), big_m = options.limits, np.nan
    if time_limit is None and method == "milp":
        time_limit = MILP_SECONDS
    bounds = Bounds(problem, time_limit, progress)
    rng = np.random.default_rng(options.seed)
    _start(bounds, options, rng)

    if method == "subgradient":
        status = "heuristic"
    elif method == "milp":
        big_m = solve_milp(bounds, gap)
        status = _milp_status(bounds, gap)
    else:
        status = _prove(bounds, options, rng)
    if bounds.is_exact:
        status, big_m = "optimal", np.nan
    elif bounds.seconds_left <= 0 and status in ("heuristic", "stalled"):
        status = "time_limit"

    converged = status == "optimal" or _settle(bounds)
    return Solution(bounds, status, converged, big_m)


def _start(
    bounds: Bounds[QuantileProblem], options: MethodOptions, rng: np.random.Generator
) -> None:
    """Give `bounds` its first fit: the user's, the heuristic's, or least squares."""
    problem = bounds.problem
    if options.start is not None:
        first = problem.evaluate(options.start)
    elif options.warm_start:
        first = None
    else:
        columns = problem.columns
        first = problem.evaluate(np.linalg.lstsq(columns[:-1].T, columns[-1])[0])

    if first is not None:
        bounds.offer(first)
        if options.warm_start or options.limits.method == "subgradient":
            descend(bounds, [first])
    if options.warm_start:
        run_heuristic(bounds, rng, options.n_jobs)
        if first is None:
            bounds.offer_run(bounds.best)


def _prove(
    bounds: Bounds[QuantileProblem], options: MethodOptions, rng: np.random.Generator
) -> str:
    """Run the exact searches within the user's limits, and return the status."""
    problem, gap, n_jobs = bounds.problem, options.limits.gap, options.n_jobs
    subsets, boxes = least_subset_steps(problem), least_box_steps(problem)
    deepening = 1 + (problem.nobs / 100) ** 3
    # The subset search slows with the rows far more than the box search does.
    share = 1 / deepening if 30 * boxes < subsets * deepening else 1.0
    searches = [
        ScheduledSearch(
            subset_search(bounds, gap), subsets, subsets * deepening, share
        ),
        ScheduledSearch(
            staged_subset_search(bounds, gap), subsets, 3 * subsets + TURN, share / 4
        ),
        ScheduledSearch(box_search(bounds, gap, n_jobs), boxes, 30 * boxes + TURN / 8),
    ]
    again = Restart(partial(restart, bounds, rng, n_jobs), heuristic_steps(problem))
    return prove(
        bounds, options.limits, searches, again if options.warm_start else None
    )


def _settle(bounds: Bounds[QuantileProblem]) -> bool:
    """Refit the best fit's rows by minimax, and tell whether that comes to an end."""
    for _ in range(SETTLING_ROUNDS if bounds.seconds_left > 0 else 1):
        before = bounds.best
        bounds.offer(polish(bounds.problem, before, exchanges=False))
        if bounds.best is before:
            return True
    return False


def _milp_status(bounds: Bounds[QuantileProblem], gap: float) -> str:
    if bounds.within(SOLVER_GAP):
        return "optimal_within_big_m"
    return "gap_reached_within_big_m" if bounds.within(gap + SOLVER_GAP) else "stalled"
