"""What scores the alphas of a search: cross-validation, or a criterion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.solvers.problem import Problem, Trace
from robustsparse.solvers.tuning.criteria import criterion
from robustsparse.solvers.tuning.folds import Split
from robustsparse.solvers.tuning.held_out import Fold
from robustsparse.solvers.tuning.scoring import RowScoring, Scoring

# Products lose the digits of a held-out error below this share of the largest.
CANCELLATION = 1e-7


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
        folds = take_folds(problems, traces, self.splits, steps)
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
            or any(np.sum(train == 0) != test.size for train, test in self.splits)
        ):
            return None
        weight = sum(problem.loss.weights[test].sum() for _, test in self.splits)
        mean = np.sum(sums, axis=0) / weight
        return mean[steps] if mean.min() > CANCELLATION * mean.max() else None


def take_folds(
    problems: Sequence[Problem],
    traces: Sequence[Trace],
    splits: Sequence[Split],
    steps: slice,
) -> list[Fold]:
    """Return a run of each fold's solutions; the full data's problem comes first."""
    return [
        Fold(problem.loss, split.test, trace.intercepts, trace.coefs).take(steps)
        for problem, trace, split in zip(problems[1:], traces[1:], splits, strict=True)
    ]
