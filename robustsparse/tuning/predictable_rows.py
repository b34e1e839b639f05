"""Held-out rows that a fold cannot predict, whatever alpha is.

A fold may lack what pins down an unpenalised coefficient, such as the one event of a
rare level. Its error on a row that needs that coefficient is then huge and arbitrary,
and the way it drifts along the path would outweigh all the other rows.

So would a row whose level of a factor the fold has never seen. A fit does not predict
such rows, and its error on them grows as the other levels are fitted.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.losses.multinomial import Multinomial
from robustsparse.matrices.tiling import strips
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.tuning.folds import Split
from robustsparse.tuning.held_out import Fold, map_held_out

# The variance of a row's prediction, over that of its response and of most predictions.
MOST_LEVERAGE = 10.0
# A likelihood's linear predictor is a logarithm, and goes further than this if it runs.
FARTHEST_MOVE = 5.0
# Information below this share of the largest, or of the mean, is none.
NEGLIGIBLE = 1e-6
# Rows with new levels are left out only while they are at most this share of all.
MOST_UNKNOWN = 0.25


def predictable_rows(
    problems: Sequence[Problem], starts: Sequence[Solutions], splits: Sequence[Split]
) -> list[Bools]:
    """Mark each fold's test rows that it can predict.

    `starts` are the first fits of the `problems`: the full data's, then the folds'.
    """
    problem, start = problems[0], starts[0]
    loss, matrix = problem.loss, problem.matrix
    kept = [
        np.full(split.test.size, fit.alphas.size > 0)
        for split, fit in zip(splits, starts[1:], strict=True)
    ]
    if isinstance(loss, Multinomial):  # A fold cannot predict a class that it lacks.
        for marks, split in zip(kept, splits, strict=True):
            marks &= np.isin(loss.response[split.test], loss.response[split.train > 0])
    (free,) = ((problem.penalty_weights == 0) & ~matrix.constant).nonzero()
    if free.size == 0 or start.alphas.size == 0:
        return kept
    linear = start.linear(matrix)[0]
    curvature = loss.curvature(linear)
    leverages = _leverages(problem, free, curvature, splits)
    limit = MOST_LEVERAGE * max(1.0, float(np.median(np.concatenate(leverages))))
    for marks, leverage in zip(kept, leverages, strict=True):
        marks &= leverage <= limit
    if not loss.is_likelihood:
        return kept

    # A row that the full data separate too is predicted without error.
    matters = curvature > NEGLIGIBLE * loss.weights * curvature.sum()
    for marks, split, part, fit in zip(
        kept, splits, problems[1:], starts[1:], strict=True
    ):
        if marks.any():
            fold = Fold(part.loss, split.test, fit.intercepts, fit.coefs)
            pieces = map_held_out(lambda _, rows, eta: eta[0], matrix, [fold], 1)
            held_out = np.concatenate(pieces, axis=-1)
            moves = held_out - linear[..., split.test]
            if isinstance(loss, Multinomial):
                own = loss.take(split.test).log_probability
                moves = own(held_out) - own(linear[:, split.test])
            if not loss.has_intercept:
                moves -= np.median(moves)
            marks &= (np.abs(moves) <= FARTHEST_MOVE) | ~matters[split.test]
    return kept


def rows_with_known_levels(
    problems: Sequence[Problem], splits: Sequence[Split], term_of: Ints
) -> list[Bools]:
    """Mark each fold's test rows that need no column of a factor that the fold lacks.

    If many rows do, as when each fold is a level, new levels are what is to be scored.
    """
    matrix = problems[0].matrix
    kept = [np.ones(split.test.size, bool) for split in splits]
    in_factor = (np.bincount(term_of)[term_of] > 1) & ~matrix.constant
    if not in_factor.any():
        return kept
    means, sds = matrix.moments(np.array([p.loss.weights for p in problems[1:]]))
    known = list(kept)
    for k, split in enumerate(splits):
        (lacking,) = (in_factor & (sds[k] == 0)).nonzero()
        for strip in strips(lacking.size, matrix.gather_width):
            gaps = (
                matrix.columns(lacking[strip])[:, split.test].T
                - means[k, lacking[strip]]
            )
            known[k] = known[k] & (np.abs(gaps) < NEGLIGIBLE).all(axis=1)
    return known if np.concatenate(known).mean() >= 1 - MOST_UNKNOWN else kept


def _leverages(
    problem: Problem, free: np.ndarray, curvature: Floats, splits: Sequence[Split]
) -> list[Floats]:
    """Return each test row's leverage on the `free` columns of its training rows."""
    matrix, roots = problem.matrix, np.sqrt(curvature)[:, None]
    if matrix.is_sparse:
        rows = sparse.hstack([matrix.sparse_columns(free) * roots, roots], "csr")
    else:
        rows = np.hstack([matrix.columns(free).T * roots, roots])
    whole, leverages = rows.T @ rows, []
    for train, test in splits:
        (lacking,) = (train < 1).nonzero()
        part = rows[lacking]
        information = whole - (part.T * (1.0 - train[lacking])) @ part
        values, axes = np.linalg.eigh(
            information.toarray() if matrix.is_sparse else information
        )
        axes /= np.sqrt(np.maximum(values, NEGLIGIBLE**2 * values[-1]))
        spread = np.square(rows[test] @ axes).sum(axis=1)
        leverages.append(spread / problem.loss.counts[test])
    return leverages
