"""Scoring the alphas of a path by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.tuning.folds import Split
from robustsparse.tuning.held_out import Fold
from robustsparse.tuning.predictable_rows import (
    predictable_rows,
    rows_with_known_levels,
)
from robustsparse.tuning.scoring import RowScoring, Scoring

# Products lose the digits of a held-out error below this share of the largest.
CANCELLATION = 1e-7
# A blend goes this share of the way from one fit to the last.
BLEND = 0.25


@dataclass(frozen=True)
class CrossValidation:
    """Scores the folds' predictions for rows that they did not see.

    The engine may know the folds' held-out deviance without reading their rows. Unless
    the rule `needs_errors`, that saves a pass and leaves the standard errors NaN.
    `scored` marks the test rows of each fold that count, if some do not. `term_of`
    gives each column's term, by which the levels of a factor are known.
    """

    scoring: Scoring
    splits: Sequence[Split]
    n_jobs: int | None
    needs_errors: bool = True
    scored: Sequence[Bools] | None = None
    term_of: Ints | None = None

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

    def on_predictable_rows(
        self, problems: Sequence[Problem], starts: Sequence[Solutions]
    ) -> Self:
        """Return the cross-validation of those rows that their folds can predict."""
        scored = predictable_rows(problems, starts, self.splits)
        if self.term_of is not None:
            known = rows_with_known_levels(problems, self.splits, self.term_of)
            scored = list(map(np.logical_and, scored, known))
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

    def shrunk_gain(
        self, problems: Sequence[Problem], paths: Sequence[Solutions], step: int
    ) -> tuple[float, float]:
        """Return what the fit at `step` gains by moving a little towards the last.

        The standard error of its score comes second.
        """
        everything = slice(0, paths[0].alphas.size)
        whole = take_folds(problems, paths, self._scored_splits(), everything)
        blends = [fold.blend(step, BLEND) for fold in whole]
        (plain, blended), (se, _) = self.scoring.curve(problems[0], blends, self.n_jobs)
        return self.sign * (float(plain) - float(blended)), float(se)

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
        Fold(problem.loss, split.test, path.intercepts, path.coefs).take(steps)
        for problem, path, split in zip(problems[1:], paths[1:], splits, strict=True)
        if path.alphas.size and split.test.size
    ]
