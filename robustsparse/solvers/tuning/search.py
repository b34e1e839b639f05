"""The search over alpha and gamma, by cross-validation or by a criterion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.progress import Progress
from robustsparse.solvers.path import Tracer
from robustsparse.solvers.problem import Problem, Trace
from robustsparse.solvers.tuning import rules
from robustsparse.solvers.tuning.choice import Tuning
from robustsparse.solvers.tuning.criteria import criterion
from robustsparse.solvers.tuning.folds import Split
from robustsparse.solvers.tuning.held_out import Fold
from robustsparse.solvers.tuning.scoring import RowScoring, Scoring

# Alphas added each time that the best one is the grid's last.
EXTENSION = 33
# Products lose the digits of a held-out error below this share of the largest.
CANCELLATION = 1e-7
# On a wide matrix of this many entries, the overfitted end of the grid would take most
# of the time and memory. Its alphas are then scored a few at a time, to stop before it.
HUGE = 2**27
LEG = 9
OVERFITTED = (
    "on a design this large, tuning stops once much larger models clearly score worse; "
    "give alphas to go further"
)


class Judge(Protocol):
    """Scores the alphas of one gamma."""

    @property
    def label(self) -> str:
        """The name of the score."""

    @property
    def sign(self) -> int:
        """1 if lower scores are better, and otherwise -1."""

    @property
    def splits(self) -> Sequence[Split]:
        """The folds whose paths the judge needs."""

    def curve(
        self, problems: Sequence[Problem], traces: Sequence[Trace], steps: slice
    ) -> tuple[Floats, Floats]:
        """Return scores and their errors, from the full data's path and the folds'."""


@dataclass(frozen=True)
class Criterion:
    """Judges by an information criterion."""

    name: str
    sign: int = 1
    splits: Sequence[Split] = ()

    @property
    def label(self) -> str:
        """The name of the score."""
        return self.name.upper()

    def curve(
        self, problems: Sequence[Problem], traces: Sequence[Trace], steps: slice
    ) -> tuple[Floats, Floats]:
        """Return the criterion, which has no standard error."""
        values = criterion(self.name, problems[0], traces[0].take(steps))
        return values, np.full(values.size, np.nan)


@dataclass(frozen=True)
class CrossValidation:
    """Judges by the folds' predictions for rows that they did not see.

    The engine may know the folds' held-out deviance without reading their rows. Unless
    the rule `needs_errors`, that saves a pass and leaves the standard errors NaN.
    """

    scoring: Scoring
    splits: Sequence[Split]
    n_jobs: int | None
    needs_errors: bool = True

    @property
    def label(self) -> str:
        """The name of the score."""
        return self.scoring.label

    @property
    def sign(self) -> int:
        """1 if lower scores are better, and otherwise -1."""
        return -1 if self.scoring.greater_is_better else 1

    def curve(
        self, problems: Sequence[Problem], traces: Sequence[Trace], steps: slice
    ) -> tuple[Floats, Floats]:
        """Return the mean score and its standard error."""
        if (known := self._known_mean(problems[0], traces[1:], steps)) is not None:
            return known, np.full(known.size, np.nan)
        folds = _folds(problems, traces, self.splits, steps)
        mean, se = self.scoring.curve(problems[0], folds, self.n_jobs)
        return np.where(np.isnan(mean), self.sign * np.inf, mean), se

    def _known_mean(
        self, problem: Problem, traces: Sequence[Trace], steps: slice
    ) -> Floats | None:
        sums = [t.held_out[: steps.stop] for t in traces if t.held_out is not None]
        if (
            self.needs_errors
            or len(sums) < len(traces)
            or self.scoring != RowScoring(self.label)
            or any(np.count_nonzero(~train) != test.size for train, test in self.splits)
        ):
            return None
        weight = sum(problem.loss.weights[test].sum() for _, test in self.splits)
        mean = np.sum(sums, axis=0) / weight
        return mean[steps] if mean.min() > CANCELLATION * mean.max() else None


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
    `alpha_max`. On a huge matrix it is left once every gamma overfits.
    """
    parts = [wholes[0].on_rows(split.train) for split in judge.splits]
    problems = [*wholes]
    problems += [replace(part, penalty=w.penalty) for part in parts for w in wholes]
    tracer, width = start(problems), len(wholes)
    fresh = tracer.grid() if alphas is None else alphas
    planned, curves = fresh.size, [np.empty((2, 0))] * width
    label = "Cross-validating" if parts else "Following the path"
    nobs, size = wholes[0].matrix.shape
    in_legs = alphas is None and size > nobs and nobs * size >= HUGE
    while fresh.size:
        with Progress(label, fresh.size * len(problems), progress) as bar:
            step = LEG if in_legs else fresh.size
            for first in range(0, fresh.size, step):
                tracer.advance(fresh[first : first + step], bar.tick)
                traces = tracer.traces()
                curves = [
                    _extended(curve, judge, problems[g::width], traces[g::width])
                    for g, curve in enumerate(curves)
                ]
                if first + step < fresh.size and all(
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
            _folds(problems[g::width], traces[g::width], judge.splits, slice(0, size))
            for g, size in enumerate(sizes)
        ],
    )
    return Search(tuning, tracer, traces)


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


def _folds(
    problems: Sequence[Problem],
    traces: Sequence[Trace],
    splits: Sequence[Split],
    steps: slice,
) -> list[Fold]:
    return [
        Fold(problem.loss, split.test, trace.intercepts, trace.coefs).take(steps)
        for problem, trace, split in zip(problems[1:], traces[1:], splits, strict=True)
    ]
