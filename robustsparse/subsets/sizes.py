"""From a design to its candidates, and the choice of a subset's size."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.path.problem import Problem
from robustsparse.subsets.problem import Subset, SubsetData, SubsetProblem
from robustsparse.subsets.swaps import grow
from robustsparse.tuning.criteria import largest_size, log_choose
from robustsparse.tuning.folds import Split

RULES = ("cv", "cv1se", "aic", "bic", "ebic")
# The sizes end once this many have failed to beat the best score.
PATIENCE = 10


class Scores(NamedTuple):
    """A score and its standard error for each size from 0, and the size chosen."""

    mean: Floats
    se: Floats
    size: int


def read_candidates(problem: Problem, ridge: float) -> tuple[SubsetData, Ints, Ints]:
    """Return the candidates, and the positions of the free columns and the others."""
    matrix, loss = problem.matrix, problem.loss
    is_free = problem.penalty_weights == 0
    free = np.flatnonzero(is_free & ~matrix.constant)
    others = np.flatnonzero(~is_free & ~matrix.constant)
    labels = others if problem.groups is None else problem.groups[others]
    others, labels = others[labels.argsort(kind="stable")], np.sort(labels)
    edges = np.append(np.flatnonzero(np.diff(labels, prepend=-1)), others.size)

    def read(index: Ints) -> Floats:
        if not index.size:
            return np.zeros((0, matrix.shape[0]))
        if problem.intercept:
            return matrix.columns(index)
        return matrix.raw_columns(index) / matrix.scale[index, None]

    ones = np.ones((int(problem.intercept), matrix.shape[0]))
    target = loss.response - loss.offset
    target = target - problem.intercept * target[0]  # An offset would cost digits.
    data = SubsetData(
        np.vstack([ones, read(free)]),
        read(others),
        edges,
        target,
        ridge,
        problem.intercept,
    )
    return data, free, others


def _fold_errors(problem: Problem, data: SubsetData, split: Split) -> Iterator[Floats]:
    """Yield the errors on a fold's test rows, for each size from 0."""
    fold = SubsetProblem(data, problem.loss.on_rows(split.train).weights)
    return (fold.residuals(subset, split.test) for subset in grow(fold))


def _test_share(split: Split) -> Floats:
    return 1.0 - split.train[split.test].astype(float)


def held_out_errors(
    problem: Problem, ridge: float, size: int, splits: Sequence[Split]
) -> tuple[Floats, Floats]:
    """Return the heuristic's errors on each fold's test rows, and their counts."""
    data = read_candidates(problem, ridge)[0]
    errors = [next(islice(_fold_errors(problem, data, s), size, None)) for s in splits]
    counts = [problem.loss.counts[split.test] * _test_share(split) for split in splits]
    return np.concatenate(errors), np.concatenate(counts)


def cross_validate(
    problem: Problem,
    whole: SubsetProblem,
    splits: Sequence[Split],
    rule: str,
    most: int,
) -> Scores:
    """Score each size by the heuristic's mean squared error on held-out rows."""
    folds = [_fold_errors(problem, whole.data, split) for split in splits]
    rows = np.concatenate([split.test for split in splits])
    shares = np.concatenate([_test_share(split) for split in splits])
    weights = problem.loss.weights[rows] * shares
    weights /= weights.sum()
    means, errors = [], []
    for size, parts in enumerate(zip(*folds, strict=True)):
        squares = (np.concatenate(parts) / (whole.unit or 1.0)) ** 2
        means.append(weights @ squares)
        errors.append(np.sqrt(weights @ (squares - means[-1]) ** 2 / problem.loss.nobs))
        if size >= min(most, _first_least(means) + PATIENCE):
            break
    mean, se, best = np.array(means), np.array(errors), _first_least(means)
    if rule == "cv1se":
        best = int(np.argmax(mean <= mean[best] + se[best]))
    return Scores(mean * whole.unit**2, se * whole.unit**2, best)


def by_criterion(
    problem: Problem, whole: SubsetProblem, rule: str, most: int
) -> Scores:
    """Score each size by an information criterion of the heuristic's fit."""
    nobs, scores, rows = problem.loss.nobs, list[float](), np.arange(whole.target.size)
    for size, subset in enumerate(grow(whole)):
        if size and subset.used.size + len(whole.data.free) > largest_size(problem) + 1:
            break
        linear = (
            problem.loss.response - problem.loss.offset - whole.residuals(subset, rows)
        )
        count = subset.used.size + len(whole.data.free)
        charge = (2 if rule == "aic" else np.log(nobs)) * count
        if rule == "ebic":
            charge += 2 * log_choose(whole.n_groups, np.array(size))
        scores.append(float(charge - 2 * problem.loss.llf(linear)))
        if size >= min(most, int(np.argmin(scores)) + PATIENCE) or _is_perfect(subset):
            break
    return Scores(
        np.array(scores), np.full(len(scores), np.nan), int(np.argmin(scores))
    )


def _is_perfect(subset: Subset) -> bool:
    return subset.objective < 1e-13


def _first_least(scores: list[float]) -> int:
    """Return the first size whose score is the least, up to rounding."""
    return int(np.argmax(np.array(scores) <= min(scores) + 1e-13))
