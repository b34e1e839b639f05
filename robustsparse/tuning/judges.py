"""What scores the alphas of a search: cross-validation, or a criterion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.tuning.criteria import criterion
from robustsparse.tuning.folds import Split
from robustsparse.tuning.held_out import Fold
from robustsparse.tuning.runaways import predictable_rows
from robustsparse.tuning.scoring import RowScoring, Scoring

# Products lose the digits of a held-out error below this share of the largest.
CANCELLATION = 1e-7
# A blend goes this share of the way from one fit to the last.
BLEND = 0.25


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

    @property
    def n_unscored(self) -> int:
        """The number of held-out rows that the scores leave out."""

    def vetted(
        self, problems: Sequence[Problem], starts: Sequence[Solutions]
    ) -> "Judge":
        """Return the judge to use, given each problem's first fit."""

    def curve(
        self, problems: Sequence[Problem], paths: Sequence[Solutions], steps: slice
    ) -> tuple[Floats, Floats]:
        """Return scores and their errors, from the full data's path and the folds'."""

    def blend_gain(
        self, problems: Sequence[Problem], paths: Sequence[Solutions], step: int
    ) -> float:
        """Return the standard errors that a fit gains by a little of the last one."""


@dataclass(frozen=True)
class Criterion:
    """Judges by an information criterion."""

    name: str
    sign: int = 1
    splits: Sequence[Split] = ()
    n_unscored: int = 0

    @property
    def label(self) -> str:
        """The name of the score."""
        return self.name.upper()

    def vetted(self, problems: Sequence[Problem], starts: Sequence[Solutions]) -> Self:
        """Return the criterion itself."""
        return self

    def curve(
        self, problems: Sequence[Problem], paths: Sequence[Solutions], steps: slice
    ) -> tuple[Floats, Floats]:
        """Return the criterion, which has no standard error."""
        values = criterion(self.name, problems[0], paths[0].take(steps))
        return values, np.full(values.size, np.nan)

    def blend_gain(
        self, problems: Sequence[Problem], paths: Sequence[Solutions], step: int
    ) -> float:
        """Return zero, since a criterion charges for a column however it is shrunk."""
        return 0.0


@dataclass(frozen=True)
class CrossValidation:
    """Judges by the folds' predictions for rows that they did not see.

    The engine may know the folds' held-out deviance without reading their rows. Unless
    the rule `needs_errors`, that saves a pass and leaves the standard errors NaN.
    `scored` marks the test rows of each fold that count, if some do not.
    """

    scoring: Scoring
    splits: Sequence[Split]
    n_jobs: int | None
    needs_errors: bool = True
    scored: Sequence[Bools] | None = None

    @property
    def label(self) -> str:
        """The name of the score."""
        return self.scoring.label

    @property
    def sign(self) -> int:
        """1 if lower scores are better, and otherwise -1."""
        return -1 if self.scoring.greater_is_better else 1

    @property
    def n_unscored(self) -> int:
        """The number of held-out rows that the scores leave out."""
        if self.scored is None:
            return 0
        pairs = zip(self.splits, self.scored, strict=True)
        return len({row for split, marks in pairs for row in split.test[~marks]})

    def vetted(self, problems: Sequence[Problem], starts: Sequence[Solutions]) -> Self:
        """Return the judge of those rows that their folds can predict."""
        scored = predictable_rows(problems, starts, self.splits)
        marks = np.concatenate(scored)
        return self if marks.all() or not marks.any() else replace(self, scored=scored)

    def curve(
        self, problems: Sequence[Problem], paths: Sequence[Solutions], steps: slice
    ) -> tuple[Floats, Floats]:
        """Return the mean score and its standard error."""
        if (known := self._known_mean(problems[0], paths[1:], steps)) is not None:
            return known, np.full(known.size, np.nan)
        folds = take_folds(problems, paths, self._scored_splits(), steps)
        mean, se = self.scoring.curve(problems[0], folds, self.n_jobs)
        return np.where(np.isnan(mean), self.sign * np.inf, mean), se

    def blend_gain(
        self, problems: Sequence[Problem], paths: Sequence[Solutions], step: int
    ) -> float:
        """Return the standard errors that a fit gains by a little of the last one."""
        everything = slice(0, paths[0].alphas.size)
        whole = take_folds(problems, paths, self._scored_splits(), everything)
        blends = [fold.blend(step, BLEND) for fold in whole]
        (plain, blended), (se, _) = self.scoring.curve(problems[0], blends, self.n_jobs)
        return float(self.sign * (plain - blended) / se) if se > 0 else 0.0

    def _scored_splits(self) -> Sequence[Split]:
        if self.scored is None:
            return self.splits
        pairs = zip(self.splits, self.scored, strict=True)
        return [Split(train, test[marks]) for (train, test), marks in pairs]

    def _known_mean(
        self, problem: Problem, paths: Sequence[Solutions], steps: slice
    ) -> Floats | None:
        sums = [t.held_out[: steps.stop] for t in paths if t.held_out is not None]
        if (
            self.needs_errors
            or self.scored is not None
            or len(sums) < len(paths)
            or self.scoring != RowScoring(self.label)
            or any(np.sum(train == 0) != test.size for train, test in self.splits)
        ):
            return None
        weight = sum(problem.loss.weights[test].sum() for _, test in self.splits)
        mean = np.sum(sums, axis=0) / weight
        return mean[steps] if mean.min() > CANCELLATION * mean.max() else None


def take_folds(
    problems: Sequence[Problem],
    paths: Sequence[Solutions],
    splits: Sequence[Split],
    steps: slice,
) -> list[Fold]:
    """Return a run of each fold's solutions, if it has any, and rows to test them on.

    The full data's problem and solutions come first.
    """
    return [
        Fold(problem.loss, split.test, solutions.intercepts, solutions.coefs).take(
            steps
        )
        for problem, solutions, split in zip(
            problems[1:], paths[1:], splits, strict=True
        )
        if solutions.alphas.size and split.test.size
    ]
