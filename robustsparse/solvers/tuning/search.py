"""The search over alpha and gamma, by cross-validation or by a criterion."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.progress import Progress
from robustsparse.solvers.losses.quantile import CheckLoss
from robustsparse.solvers.losses.smooth import SmoothLoss
from robustsparse.solvers.path import Tracer
from robustsparse.solvers.problem import Problem, Trace
from robustsparse.solvers.tuning import rules
from robustsparse.solvers.tuning.choice import Tuning
from robustsparse.solvers.tuning.judges import Judge, take_folds

# Alphas added each time that the best one is the grid's last.
EXTENSION = 33
# On a wide matrix of this many entries, the overfitted end of the grid would take most
# of the time and memory. Its alphas are then scored a few at a time, to stop before it.
HUGE = 2**27
# Likewise from so many rows and columns for the simplex, and for SCAD and MCP by
# reweighting. Their cost is in the large fits, so legs shorten once models have grown.
SIMPLEX_SIDE, REWEIGHTING_SIDE = 150, 300
LEG, SHORT_LEG = 9, 3
GROWN = 30  # Selected columns.
OVERFITTED = (
    "on a design this large, tuning stops once much larger models clearly score worse; "
    "give alphas to go further"
)


class Search(NamedTuple):
    """A finished search. The full data's problems come first, one for each gamma."""

    tuning: Tuning
    tracer: Tracer
    traces: list[Trace]


def search(
    wholes: Sequence[Problem],
    start: Callable[[list[Problem]], Tracer],
    judge: Judge,
    select: str,
    alphas: Floats | None,
    floor: float,
    progress: bool | None,
) -> Search:
    """Trace `wholes`, which differ in gamma, with their folds, and choose a fit.

    The default grid grows while its last alpha is the best, down to `floor` times
    `alpha_max`. Where its end is costly, it is left once every gamma overfits.
    """
    parts = [wholes[0].on_rows(split.train) for split in judge.splits]
    problems = [*wholes]
    problems += [replace(part, penalty=w.penalty) for part in parts for w in wholes]
    tracer, width = start(problems), len(wholes)
    fresh = tracer.grid() if alphas is None else alphas
    planned, curves = fresh.size, [np.empty((2, 0))] * width
    label = "Cross-validating" if parts else "Following the path"
    traces: list[Trace] = []
    while fresh.size:
        with Progress(label, fresh.size * len(problems), progress) as bar:
            done = 0
            while done < fresh.size:
                length = _leg(wholes[0], traces) if alphas is None else None
                leg = fresh[done:][:length]
                tracer.advance(leg, bar.tick)
                done += leg.size
                traces = tracer.traces()
                curves = [
                    _extended(curve, judge, problems[g::width], traces[g::width])
                    for g, curve in enumerate(curves)
                ]
                if done < fresh.size and all(
                    rules.overfits(judge.sign * mean, se, trace)
                    for (mean, se), trace in zip(curves, traces, strict=False)
                ):
                    traces = [replace(t, stop=t.stop or OVERFITTED) for t in traces]
                    break
        which, best = rules.best_pair([judge.sign * curve[0] for curve in curves])
        tried = traces[which].alphas
        at_end = best > 0 and tried[best] == fresh[-1] > 0
        if alphas is not None or tried[-1] != fresh[-1]:
            break
        scores, last = curves[which][0], (wholes[which], traces[which])
        if not (
            at_end
            or (rules.ends_level(scores, tried, best) and rules.hides_effects(*last))
        ):
            break
        fresh = tried[-1] * (tried[1] / tried[0]) ** np.arange(1, EXTENSION + 1)
        fresh = fresh[fresh >= floor * tracer.alpha_max]

    mean, se = curves[which]
    index = best
    if select == "cv1se":
        index = int(np.argmax(judge.sign * (mean - mean[best]) <= se[best]))
    sizes = [curve.shape[1] for curve in curves]
    scored = list(zip(traces[:width], sizes, strict=True))
    gammas = [whole.penalty.gamma or np.nan for whole in wholes]
    edge = "grid" if at_end else rules.at_size_limit(mean, traces[which], best)
    # Within a hundred tolerances of zero, the solver's slack blurs the curve.
    blurred = tried.size > planned and tried[best] < 100 * floor * tracer.alpha_max
    if (blurred or not fresh.size) and rules.hides_effects(
        wholes[which], traces[which]
    ):
        edge = "floor"
    if best == mean.size - 1 and any(trace.stop for trace in traces[which::width]):
        edge = edge or "stop"
    tuning = Tuning(
        select=select,
        label=judge.label,
        alphas=np.concatenate([trace.alphas[:size] for trace, size in scored]),
        gammas=np.repeat(np.array(gammas, dtype=float), sizes),
        mean=np.concatenate([curve[0] for curve in curves]),
        se=np.concatenate([curve[1] for curve in curves]),
        n_selected=np.concatenate([trace.n_selected[:size] for trace, size in scored]),
        chosen=sum(sizes[:which]) + index,
        which=which,
        index=index,
        at_edge=edge,
        n_folds=len(parts),
        fold_paths=[
            take_folds(
                problems[g::width], traces[g::width], judge.splits, slice(0, size)
            )
            for g, size in enumerate(sizes)
        ],
    )
    return Search(tuning, tracer, traces)


def _leg(problem: Problem, traces: Sequence[Trace]) -> int | None:
    """Return how many alphas of the default grid to solve next, or None for all."""
    nobs, size = problem.matrix.shape
    if size > nobs and nobs * size >= HUGE:
        return LEG
    grown = any(trace.n_selected.max(initial=0) >= GROWN for trace in traces)
    side, concave = min(nobs, size), problem.penalty.shape.concavity > 0
    if isinstance(problem.loss, CheckLoss) and side >= SIMPLEX_SIDE:
        return 1 if grown and concave else SHORT_LEG
    if isinstance(problem.loss, SmoothLoss) and concave and side >= REWEIGHTING_SIDE:
        return SHORT_LEG if grown else LEG
    return None


def _extended(
    curve: Floats, judge: Judge, problems: Sequence[Problem], traces: Sequence[Trace]
) -> Floats:
    """Return one gamma's scores and errors, with those of its new solutions added."""
    # A path that ends early ends the curve: its fold has no later score.
    shortest = min(traces, key=lambda trace: trace.alphas.size)
    steps = slice(curve.shape[1], shortest.alphas.size)
    if steps.stop == 0:
        raise ValueError(f"tuning has no fit to score: {shortest.stop}")
    if steps.start == steps.stop:
        return curve
    return np.hstack([curve, judge.curve(problems, traces, steps)])
