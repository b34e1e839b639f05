"""Turning held-out predictions into a score, with its error, at each alpha."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.losses.base import Loss
from robustsparse.losses.huber import HuberLoss
from robustsparse.losses.quantile import QuantileLoss
from robustsparse.path.problem import Problem
from robustsparse.runtime.parallel import thread_map
from robustsparse.tuning.held_out import Fold, map_held_out


@dataclass(frozen=True)
class Scoring(ABC):
    """A measure of held-out fit; `label` names it in summaries and plots."""

    label: str
    greater_is_better: bool = False

    @abstractmethod
    def curve(
        self, problem: Problem, folds: Sequence[Fold], n_jobs: int | None
    ) -> tuple[Floats, Floats]:
        """Return the mean score and its standard error at each of the folds' alphas."""


def deviance(loss: Loss, linear: Floats) -> Floats:
    """Return each row's loss."""
    return loss.deviance(linear)


def absolute_errors(loss: Loss, linear: Floats) -> Floats:
    """Return each row's absolute residual."""
    return np.abs(loss.response - loss.offset - linear)


@dataclass(frozen=True, kw_only=True)
class RowScoring(Scoring):
    """The weighted mean of an error per row; the standard error is over rows.

    `errors(loss, linear)` gets the loss of some test rows alone and their linear
    predictors, a row per alpha, and returns a new array of the same shape.
    """

    errors: Callable[[Loss, Floats], Floats] = deviance

    def curve(
        self, problem: Problem, folds: Sequence[Fold], n_jobs: int | None
    ) -> tuple[Floats, Floats]:
        """Return the mean score and its standard error at each of the folds' alphas."""
        loss, unit_weights = problem.loss, problem.loss.unit_weights

        def add_up(fold: Fold, rows: Ints, linear: Floats) -> tuple[Any, ...]:
            part = loss.take(rows)
            errors = np.asarray(self.errors(part, linear), dtype=float)
            # A unit keeps the squares of extreme errors within range. The first
            # alpha's errors give it cheaply, unless they are all zero.
            unit = max(float(np.abs(errors[0]).max() or np.abs(errors).max()), 1e-300)
            errors *= unit_weights[rows] / unit
            counts = part.counts * fold.tested(loss, rows)
            totals, weight = errors @ counts, counts @ unit_weights[rows]
            squares = np.square(errors, out=errors) @ counts
            return unit, totals, squares, counts.sum(), weight

        pieces = map_held_out(add_up, problem.matrix, folds, n_jobs)
        units, totals, squares, sizes, weights = map(
            np.array, zip(*pieces, strict=True)
        )
        unit, size = units.max(), sizes.sum()
        mean = (units / unit) @ totals / size
        variance = (units / unit) ** 2 @ squares / size - mean**2
        # Testing a row again adds no new row, so repeats do not shrink the error.
        distinct = size / _times_tested(loss, folds)
        se = np.sqrt(np.maximum(variance, 0) / max(distinct - 1, 1))
        unit *= size / weights.sum()
        return unit * mean, unit * se


@dataclass(frozen=True, kw_only=True)
class FoldScoring(Scoring):
    """The weighted mean of a score per fold; the standard error is over folds.

    `score(loss, fold, linear)` gets the loss and the linear predictors of all rows,
    and returns the fold's score at each alpha and the fold's weight. A fold that
    cannot be scored has weight zero.
    """

    score: Callable[[Loss, Fold, Floats], tuple[Floats, float]]

    def curve(
        self, problem: Problem, folds: Sequence[Fold], n_jobs: int | None
    ) -> tuple[Floats, Floats]:
        """Return the mean score and its standard error at each of the folds' alphas."""

        def score(fold: Fold) -> tuple[Floats, float]:
            return self.score(problem.loss, fold, fold.predict(problem.matrix))

        answers = [a for a in thread_map(score, folds, n_jobs) if a[1] > 0]
        if not answers:
            raise ValueError(
                f"no fold has the rows that the {self.label} needs; use fewer folds"
            )
        scores, weights = map(np.array, zip(*answers, strict=True))
        shares = weights / weights.sum()
        mean = shares @ scores
        spread = np.hypot.reduce(np.sqrt(shares)[:, None] * (scores - mean), initial=0)
        per_repeat = len(answers) / _times_tested(problem.loss, folds)
        return mean, spread / np.sqrt(max(per_repeat - 1, 1))


def _times_tested(loss: Loss, folds: Sequence[Fold]) -> float:
    """Return how often an observation is tested, of those that ever are."""
    rows = np.concatenate([fold.test for fold in folds])
    shares = np.concatenate([fold.tested(loss, fold.test) for fold in folds])
    times = np.bincount(rows, shares, loss.weights.size)
    return float(loss.counts @ times / (loss.counts @ np.minimum(times, 1)))


def from_callable(
    error: Callable[[Floats, Floats], float], mean: Callable[[Floats], Floats]
) -> FoldScoring:
    """Score each fold by the user's `error(observed, predicted)`."""

    def score(loss: Loss, fold: Fold, linear: Floats) -> tuple[Floats, float]:
        # The function takes no weights, so it gets every observation.
        counts = (loss.counts - fold.training.counts)[fold.test]
        rows = fold.test.repeat(counts.astype(np.int64))
        predicted = (mean(row[..., rows] + loss.offset[rows]).T for row in linear)
        scores = [float(error(loss.response[rows], row)) for row in predicted]
        return np.array(scores), fold.test_weights(loss).sum()

    return FoldScoring(getattr(error, "__name__", "error"), score=score)


def require_less_is_better(
    error: Callable[[Floats, Floats], float], loss: Loss
) -> None:
    """Refuse a score such as R-squared, whose minimum would pick the worst fit."""
    observed = exact = np.sort(loss.response)
    if loss.predictor_shape:
        exact = np.eye(loss.predictor_shape[0])[observed.astype(np.int64)]
    close = (exact + exact.mean(axis=0)) / 2
    if error(observed, close) > error(observed, close[::-1]):
        raise ValueError(
            "scoring must be an error, of which less is better, but it is higher for "
            "good predictions than for bad ones; negate it"
        )


# In scales, beyond the predictions of an alpha and of the first alpha.
MARGIN = 5.0


@dataclass(frozen=True, kw_only=True)
class TailScoring(RowScoring):
    """A mean error whose standard error is not inflated by wild responses.

    A response beyond two alphas' predictions adds the same to both scores however far
    out it lies, so that distance says nothing of how well they are told apart. Left
    in, it would make the one-standard-error rule select nothing.
    """

    def curve(
        self, problem: Problem, folds: Sequence[Fold], n_jobs: int | None
    ) -> tuple[Floats, Floats]:
        """Return the mean score, and its error with the wild responses pulled in."""

        def winsorized(loss: Loss, linear: Floats) -> Floats:
            assert isinstance(loss, HuberLoss | QuantileLoss)
            low = loss.offset + np.minimum(linear, linear[0]) - MARGIN * loss.scale
            high = loss.offset + np.maximum(linear, linear[0]) + MARGIN * loss.scale
            pulled_in = replace(loss, response=np.clip(loss.response, low, high))
            return self.errors(pulled_in, linear)

        mean, _ = super().curve(problem, folds, n_jobs)
        _, se = RowScoring(self.label, errors=winsorized).curve(problem, folds, n_jobs)
        return mean, se
