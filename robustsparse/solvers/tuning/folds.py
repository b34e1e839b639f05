"""Which rows each fold trains on, and which it tests."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Ints
from robustsparse.design import Design

N_FOLDS = 10


class Split(NamedTuple):
    """A mask of the training rows, and the sorted positions of the test rows."""

    train: Bools
    test: Ints


def make_splits(
    cv: Any, repeats: int, design: Design, strata: Ints | None, seed: int | None
) -> list[Split]:
    """Return the folds that `cv` asks for; random ones share out each stratum."""
    if isinstance(cv, Integral):
        count, rng = _check_count(int(cv), design), np.random.default_rng(seed)
        labelings = [deal(count, design.nobs, strata, rng) for _ in range(repeats)]
        return [split for labels in labelings for split in _by_label(labels)]
    if repeats != 1:
        raise ValueError(
            f"repeats={repeats} needs cv to be a number of folds; given folds would "
            "be the same each time"
        )
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(
            "cv must be a number of folds, a fold label per row, a splitter or "
            f"(train, test) pairs, not {cv!r}"
        )
    if hasattr(cv, "split"):
        cv = cv.split(design.matrix.source, design.endog)
    if not hasattr(cv, "shape"):
        cv = list(cv)
        if cv and isinstance(cv[0], tuple | list):
            return [_from_positions(train, test, design.nobs) for train, test in cv]
    labels, distinct = pd.factorize(design.align(cv, "cv"), sort=True)
    if len(distinct) < 2:
        raise ValueError("cv puts every row in one fold; it needs at least 2 folds")
    return _by_label(labels)


def restrict_splits(splits: Sequence[Split], rows: Bools) -> list[Split]:
    """Return the folds of the marked rows alone, less any that this empties."""
    place = rows.cumsum() - 1
    parts = [Split(train[rows], place[test[rows[test]]]) for train, test in splits]
    return [part for part in parts if part.test.size and part.train.any()]


def _check_count(count: int, design: Design) -> int:
    nobs = design.nobs
    if nobs < 3:
        raise ValueError(
            f"cross-validation needs at least 3 rows, but n = {nobs} (p = "
            f"{design.layout.n_columns:,}); pass alpha to fit without tuning"
        )
    if count != N_FOLDS and not 2 <= count <= nobs:
        raise ValueError(
            f"cv must be from 2 to {nobs:,} folds, the number of rows, not {count}"
        )
    return min(count, nobs)


def deal(count: int, nobs: int, strata: Ints | None, rng: np.random.Generator) -> Ints:
    """Deal shuffled rows to the folds in turn, one stratum after another."""
    order = rng.permutation(nobs)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    labels = np.empty(nobs, np.int64)
    labels[order] = np.arange(nobs) % count
    return labels


def _by_label(labels: Ints) -> list[Split]:
    masks = (labels == label for label in range(labels.max() + 1))
    return [Split(~mask, mask.nonzero()[0]) for mask in masks]


def _from_positions(train: Any, test: Any, nobs: int) -> Split:
    train, test = np.asarray(train), np.asarray(test)
    both = np.concatenate([train, test])
    if not (train.size and test.size):
        raise ValueError("cv gave a fold with no training rows or no test rows")
    if both.dtype.kind not in "iu" or both.min() < 0 or both.max() >= nobs:
        raise ValueError(
            f"cv must give positions from 0 to {nobs - 1:,}, among the fitted rows"
        )
    if np.bincount(both).max() > 1:
        raise ValueError("cv gave a fold that trains on a test row, or repeats a row")
    mask = np.zeros(nobs, bool)
    mask[train] = True
    return Split(mask, np.sort(test))
