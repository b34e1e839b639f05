"""Debiased estimates as linear functions of the working response, by either route."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.controls import Adjustment, adjust, find_aliases
from robustsparse.inference.core import Base
from robustsparse.inference.quadratic import Pool
from robustsparse.inference.sandwich import Contrasts
from robustsparse.inference.stepwise import Regression


class Estimators(NamedTuple):
    """The intercept, some slopes and each lead's slope beside the other leads alone.

    The `contrasts` give them in that order from the pool of `base`: the slopes are
    those of standardised columns, and all are in units of the loss's `score_scale`. A
    contrast is zero if there is no estimate.
    """

    base: Base
    contrasts: Contrasts
    adjustment: Adjustment


def in_full_model(base: Base, targets: Ints, leads: Regression) -> Estimators:
    """Estimate the `targets` beside all other columns."""
    pool, _, fit = base
    aliases = find_aliases(pool, fit, targets, pool.index)
    weights = np.vstack([_intercept(pool, fit), _slopes(fit, targets), _slopes(leads)])
    return Estimators(
        base,
        Contrasts(weights, _levels(len(weights)), 1 + targets.size),
        Adjustment(aliases=aliases),
    )


def by_double_selection(base: Base, terms: list[Ints], support: Ints) -> Estimators:
    """Estimate each term's columns beside the core, and the columns that predict them.

    Each has a model of its own. Its estimate is the product of one vector with the
    working response, and that vector joins the core as one more column.
    """
    found, (pool, point, fit) = adjust(base, terms), base
    core, point = pool.take(fit.members), point._replace(coefs=point.coefs[fit.members])
    inside = np.arange(fit.members.size)
    # Without the weaker columns, the intercept would take in their means.
    chosen = core.including(support)
    selection = Regression(
        chosen.expand(point.padded(chosen)), inside, chosen.places(support)
    )
    columns = chosen.rows(selection.quadratic)
    vectors = np.vstack(
        [
            _intercept(chosen, selection) @ columns,
            *(found.directions[j] for term in terms for j in term.tolist()),
            _slopes(fit)[:, fit.members] @ columns[inside],
        ]
    )
    lengths = np.maximum(np.abs(vectors).max(axis=1), np.finfo(float).tiny)
    block = np.vstack([columns[inside], vectors / lengths[:, None]])
    problem = replace(pool.problem, penalty_weights=np.zeros(len(block)))
    joined = Pool(problem, np.arange(len(block)), block, np.zeros(len(block)))
    factors = selection.quadratic.factors[inside]
    level = point.level + float(selection.quadratic.means[inside] @ point.coefs)
    point = point._replace(level=level, coefs=point.coefs / factors).padded(joined)
    quadratic = joined.expand(point)
    scales = quadratic.factors[inside.size :]
    weights = sparse.diags_array(
        lengths / np.where(scales > 0, scales, np.inf),
        offsets=inside.size,
        shape=(len(vectors), len(block)),
        format="csr",
    )
    return Estimators(
        Base(joined, point, Regression(quadratic, inside)),
        Contrasts(weights, _levels(len(vectors)), len(vectors)),
        found,
    )


def _slopes(fit: Regression, places: Ints | None = None) -> Floats:
    places = fit.members if places is None else places
    return fit.contrasts(places) * fit.quadratic.factors[places, None]


def _intercept(pool: Pool, fit: Regression) -> Floats:
    """Return the contrast that takes the mean to the data's own zero."""
    matrix, index = pool.problem.matrix, pool.index[fit.members]
    if not np.isfinite(fit.quadratic.mass):
        return np.zeros(pool.index.size)
    means = (
        fit.quadratic.means[fit.members] + matrix.center[index] / matrix.scale[index]
    )
    return -means @ _slopes(fit)


def _levels(count: int) -> Floats:
    return (np.arange(count) == 0).astype(float)
