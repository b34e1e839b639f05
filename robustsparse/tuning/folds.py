"""Which rows each fold trains on, and which it tests."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data import Design, messages
from robustsparse.data.messages import show

N_FOLDS = 10
# A stratum of so few rows is a matched set, which says nothing once it is split.
MATCHED_SET = 20
# Among more observations than this, chance alone makes the folds even enough.
MOST_STRATIFIED = 2**22


class Split(NamedTuple):
    """The share of each row to train on, and the sorted positions of the test rows.

    Only a row that stands for several observations can be in both.
    """

    train: Bools | Floats
    test: Ints


def make_splits(
    cv: Any, repeats: int, design: Design, classes: Ints | None, seed: int | None
) -> list[Split]:
    """Return the folds that `cv` asks for; random ones share out each class."""
    if isinstance(cv, Integral):
        count = _check_count(int(cv), design)
        return random_splits(
            count, repeats, design, classes, np.random.default_rng(seed)
        )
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
        cv = _ask_splitter(cv, design)
    if not hasattr(cv, "shape"):
        cv = list(cv)
        if cv and isinstance(cv[0], tuple | list):
            return [_from_positions(train, test, design) for train, test in cv]
    labels, distinct = pd.factorize(design.align(cv, "cv"), sort=True)
    if len(distinct) < 2:
        raise ValueError("cv puts every row in one fold; it needs at least 2 folds")
    return _by_label(labels)


def restrict_splits(splits: Sequence[Split], rows: Bools) -> list[Split]:
    """Return the folds of the marked rows alone, less any that this empties."""
    place = rows.cumsum() - 1
    parts = [Split(train[rows], place[test[rows[test]]]) for train, test in splits]
    return [part for part in parts if part.test.size and part.train.any()]


def random_splits(
    count: int,
    repeats: int,
    design: Design,
    classes: Ints | None,
    rng: np.random.Generator,
) -> list[Split]:
    """Return `count` random folds, several times over.

    Clusters and matched sets stay whole. Otherwise a row's observations are dealt one
    by one, as if each had a row.
    """
    units, counts = _units(design), design.per_row.get("freq_weights")
    classes = np.zeros(design.nobs, np.int64) if classes is None else classes
    splits = []
    for _ in range(repeats):
        if units is not None:
            of_unit = np.zeros(units.max() + 1, np.int64)
            np.maximum.at(of_unit, units, classes)
            splits += _by_label(_stratified_folds(count, of_unit, rng)[units])
        elif counts is not None:
            tested = _share_counts(count, counts.astype(np.int64), classes, rng)
            splits += [Split(1 - part / counts, part.nonzero()[0]) for part in tested]
        else:
            splits += _by_label(_stratified_folds(count, classes, rng))
    return splits


def _units(design: Design) -> Ints | None:
    """Number the sets of rows that must stay together, if there are any."""
    clusters, strata = design.per_row.get("clusters"), design.per_row.get("strata")
    if clusters is None and strata is not None:
        sizes = np.bincount(strata, design.per_row.get("freq_weights"))
        matched = sizes[strata] <= min(MATCHED_SET, design.total_count / N_FOLDS)
        if matched.any():
            clusters = np.where(matched, strata, sizes.size + np.arange(design.nobs))
    return None if clusters is None else np.unique(clusters, return_inverse=True)[1]


def _stratified_folds(count: int, classes: Ints, rng: np.random.Generator) -> Ints:
    """Deal shuffled items to the folds in turn, one class after another."""
    order = rng.permutation(classes.size)
    order = order[np.argsort(classes[order], kind="stable")]
    labels = np.empty(classes.size, np.int64)
    labels[order] = np.arange(classes.size) % count
    return labels


def _share_counts(
    count: int, counts: Ints, classes: Ints, rng: np.random.Generator
) -> Ints:
    """Return how many of each row's observations each fold tests."""
    if counts.sum() > MOST_STRATIFIED:
        return rng.multinomial(counts, np.full(count, 1 / count)).T
    rows = np.arange(counts.size).repeat(counts)
    cells = _stratified_folds(count, classes[rows], rng) * counts.size + rows
    return np.bincount(cells, minlength=count * counts.size).reshape(count, -1)


def _ask_splitter(splitter: Any, design: Design) -> Any:
    """Return a splitter's pairs; one of scikit-learn's that keeps groups gets them."""
    firsts, exog = design.firsts, design.matrix.source
    rows = exog if firsts.size == design.nobs else firsts[:, None]
    routing = getattr(splitter, "get_metadata_routing", None)
    if not (routing and routing().consumes("split", ["groups"])):
        return splitter.split(rows, design.endog[firsts])
    groups = design.per_row.get("clusters", design.per_row.get("strata"))
    if groups is None:
        raise ValueError(
            f"{type(splitter).__name__} needs each row's group: give the model clusters"
        )
    return splitter.split(rows, design.endog[firsts], groups=groups[firsts])


def _check_count(count: int, design: Design) -> int:
    units = _units(design)
    size = design.total_count if units is None else int(units.max()) + 1
    noun = "rows" if units is None else "clusters or matched sets"
    if size < 3:
        raise ValueError(
            f"cross-validation needs at least 3 {noun}, but n = {size} (p = "
            f"{design.layout.n_columns:,}); pass alpha to fit without tuning"
        )
    if count != N_FOLDS and not 2 <= count <= size:
        raise ValueError(
            f"cv must be from 2 to {size:,} folds, the number of {noun}, not {count}"
        )
    return min(count, size)


def _by_label(labels: Ints) -> list[Split]:
    masks = (labels == label for label in range(labels.max() + 1))
    return [Split(~mask, mask.nonzero()[0]) for mask in masks]


def _from_positions(train: Any, test: Any, design: Design) -> Split:
    train, test, nobs = np.asarray(train), np.asarray(test), design.firsts.size
    both = np.concatenate([train, test])
    if not (train.size and test.size):
        raise ValueError("cv gave a fold with no training rows or no test rows")
    if both.dtype.kind not in "iu" or both.min() < 0 or both.max() >= nobs:
        raise ValueError(
            f"cv must give positions from 0 to {nobs - 1:,}, among the fitted rows"
        )
    if np.bincount(both).max() > 1:
        raise ValueError("cv gave a fold that trains on a test row, or repeats a row")
    given = design.given_row
    return Split(np.isin(given, train), np.flatnonzero(np.isin(given, test)))


def require_events(
    splits: Sequence[Split], design: Design, classes: Ints | None
) -> None:
    """Raise if a fold has no event to train on, or only one class."""
    if classes is None:
        return
    levels = design.endog_levels
    remedy = 'Use other folds, select="bic" or a given alpha.'
    for split in splits:
        trained = classes[split.train > 0]
        if levels and np.ptp(trained) == 0:
            first, *others = np.bincount(design.endog.astype(np.int64))
            rest = zip(map(show, levels[1:]), others, strict=True)
            raise ValueError(
                f"A fold has only one class to train on: {show(levels[0])} has "
                + messages.count(first, "row")
                + "".join(f" and {level} has {size:,}" for level, size in rest)
                + f". {remedy}"
            )
        if not trained.any():
            raise ValueError(
                f"A fold has no event to train on: {classes.sum():,} of "
                f"{classes.size:,} rows have one. {remedy}"
            )
