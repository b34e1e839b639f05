"""The four methods, and the status that each can end in."""

from functools import partial
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.robust.lqs.heuristic import descend, heuristic_steps, run_heuristic
from robustsparse.robust.lqs.milp import SOLVER_GAP, solve_milp
from robustsparse.robust.lqs.polish import polish
from robustsparse.robust.lqs.problem import Bounds, QuantileProblem
from robustsparse.robust.lqs.proof import RESTART_SHARE, interleave, schedule_searches
from robustsparse.runtime.progress import Progress

METHODS = ("auto", "subgradient", "exact", "milp")
# The steps that "auto" may spend on a proof: three to five seconds.
AUTO_STEPS = 3e9
# More steps than any machine takes in a second.
STEPS_PER_SECOND = 1e10
# Ctrl-C cannot reach HiGHS, so it always has a time limit.
MILP_SECONDS = 60.0
# The widest gap that counts as closed. Rounding can leave more than `PROOF_GAP`.
OPTIMAL_GAP = 1e-6
SETTLING_ROUNDS = 5


class MethodOptions(NamedTuple):
    """The user's choices, as `LeastQuantile.fit` describes them."""

    method: str
    time_limit: float | None
    gap: float
    warm_start: bool
    start: Floats | None
    seed: int | None
    n_jobs: int | None


class Solution(NamedTuple):
    """A fit and what is known of it, in whitened units."""

    coef: Floats
    lower: float
    status: str
    converged: bool
    history: Floats  # seconds, objective and lower bound, a row for each change
    big_m: float  # NaN unless the bound depends on one


def solve(
    problem: QuantileProblem, options: MethodOptions, progress: Progress
) -> Solution:
    """Minimise the objective by the chosen method."""
    time_limit, big_m = options.time_limit, np.nan
    if time_limit is None and options.method == "milp":
        time_limit = MILP_SECONDS
    bounds = Bounds(problem, time_limit, progress)
    rng = np.random.default_rng(options.seed)
    _start(bounds, options, rng)

    if options.method == "subgradient":
        status = "heuristic"
    elif options.method == "milp":
        big_m = solve_milp(bounds, options.gap)
        status = _milp_status(bounds, options.gap)
    else:
        status = _prove(bounds, options, rng)
    if bounds.is_exact:
        status, big_m = "optimal", np.nan
    elif bounds.seconds_left <= 0 and status in ("heuristic", "stalled", "work_limit"):
        status = "time_limit"

    converged = status == "optimal" or _settle(bounds)
    bounds.record()
    history = np.array(bounds.history)
    return Solution(bounds.best.coef, bounds.lower, status, converged, history, big_m)


def _start(bounds: Bounds, options: MethodOptions, rng: np.random.Generator) -> None:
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
        if options.warm_start or options.method == "subgradient":
            descend(bounds, [first])
    if options.warm_start:
        run_heuristic(bounds, rng, options.n_jobs)


def _prove(bounds: Bounds, options: MethodOptions, rng: np.random.Generator) -> str:
    """Run the exact searches within the user's limits, and return the status."""
    if options.time_limit is not None:
        budget, reach = np.inf, STEPS_PER_SECOND * max(options.time_limit, 1.0)
    elif options.method == "auto":
        budget, reach = AUTO_STEPS, AUTO_STEPS / 1.2
    else:
        budget, reach = np.inf, np.inf
    searches = schedule_searches(bounds, options.gap, reach)
    restart = partial(run_heuristic, bounds, rng, options.n_jobs)
    alive = interleave(
        bounds, options.gap, searches, budget, restart if options.warm_start else None
    )

    if bounds.within(OPTIMAL_GAP):
        return "optimal"
    if bounds.within(options.gap):
        return "gap_reached"
    if alive:
        return "work_limit"

    # With no proof in sight, look for a better fit: briefly, or for the time given.
    restarts = RESTART_SHARE * AUTO_STEPS // heuristic_steps(bounds.problem)
    if options.time_limit is not None and options.time_limit < np.inf:
        restarts = np.inf
    while restarts > 0 and bounds.may_continue():
        restart()
        restarts -= 1
    return "stalled" if searches else "heuristic"


def _settle(bounds: Bounds) -> bool:
    """Refit the best fit's rows by minimax, and tell whether that comes to an end."""
    for _ in range(SETTLING_ROUNDS if bounds.seconds_left > 0 else 0):
        before = bounds.best
        bounds.offer(polish(bounds.problem, before, exchanges=False))
        if bounds.best is before:
            return True
    return False


def _milp_status(bounds: Bounds, gap: float) -> str:
    if bounds.within(SOLVER_GAP):
        return "optimal_within_big_m"
    return "gap_reached_within_big_m" if bounds.within(gap + SOLVER_GAP) else "stalled"
