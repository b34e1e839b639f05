"""Double selection: adjusting each reported column for the columns that predict it.

The core holds the columns that predict the response. A confounder too weak for that can
still bias a column that it predicts, so those are selected too, by forward selection
(Belloni, Chernozhukov and Hansen, 2014; Kozbur, 2020).
"""

import copy
from dataclasses import dataclass, field

import numpy as np
from scipy.special import chdtri

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.core import Base, largest
from robustsparse.inference.quadratic import BATCH, Point, Pool
from robustsparse.inference.stepwise import DEPENDENT, Regression
from robustsparse.matrices.tiling import strips

# The unrelated columns that are expected among one term's controls.
FALSE_CONTROLS = 1.0
# A term may have this many controls, and they may use this share of the residual rows.
MOST_CONTROLS, SHARE_OF_ROWS = 40, 0.25
# Each pass over the matrix brings a term this many candidates, for this many terms.
MOST_PASSES, N_CANDIDATES, TERMS_AT_ONCE = 5, 16, 64
# A column could be mistaken for a term that explains this share of it.
RIVAL_SHARE = 0.2
# A control is named as a stand-in if it explains this share of what the others leave.
NAMED_SHARE, MOST_NAMED = 0.15, 4


@dataclass
class Adjustment:
    """What was found for the columns of some terms, which the design's order numbers.

    `directions` has a vector for each, whose product with the working response is its
    estimate. `aliases` lists the others in an exact linear relation with a column, and
    `stand_ins` the few controls that predict it best. `n_correlated` counts the columns
    that could be mistaken for its term, itself among them.
    """

    directions: dict[int, Floats] = field(default_factory=dict)
    aliases: dict[int, Ints] = field(default_factory=dict)
    stand_ins: dict[int, Ints] = field(default_factory=dict)
    n_correlated: dict[int, int] = field(default_factory=dict)


def adjust(base: Base, terms: list[Ints]) -> Adjustment:
    """Estimate each term's columns beside the core, each other and their controls."""
    found, shape = Adjustment(), base.pool.problem.matrix.shape
    core = base.pool.take(base.fit.members)
    point = base.point._replace(coefs=base.point.coefs[base.fit.members])
    step = int(np.clip(BATCH // max(shape), 8, TERMS_AT_ONCE))
    for batch in strips(len(terms), step):
        _adjust_batch(core, point, terms[batch], found, step)
    return found


def _adjust_batch(
    core: Pool, point: Point, terms: list[Ints], found: Adjustment, step: int
) -> None:
    """Alternate between choosing among candidates and a pass that finds more."""
    size = int(np.count_nonzero(core.problem.allowed))
    candidates = [terms[0][:0]] * len(terms)
    n_controls = [-1] * len(terms)
    # About what share of each column's variance the core leaves.
    left = np.ones(core.problem.matrix.shape[1])
    for passes_left in reversed(range(MOST_PASSES + 1)):
        pool = core.including(np.concatenate([*terms, *candidates]))
        quadratic = pool.expand(point.padded(pool))
        fit = Regression(quadratic, np.arange(core.index.size))
        root, rows = fit.inverse_root(), pool.rows(quadratic)
        growing, parts = [], []
        for k, term in enumerate(terms):
            own = pool.places(term)
            controls, named = choose(fit, root, own, pool.places(candidates[k]), size)
            model = copy.copy(fit)
            model.add(own)
            model.add(controls)
            contrasts = model.contrasts(own)
            directions = contrasts[:, model.members] @ rows[model.members]
            directions *= quadratic.factors[own, None]
            found.directions.update(zip(term.tolist(), directions, strict=True))
            found.stand_ins.update(dict.fromkeys(term.tolist(), pool.index[named]))
            suspects = np.append(own, pool.places(candidates[k]))
            found.aliases.update(find_aliases(pool, model, own, suspects))
            if controls.size > n_controls[k] and contrasts.any():
                n_controls[k] = controls.size
                growing.append((k, pool.index[controls]))
                parts.append(_orthonormal(contrasts, quadratic.gram) @ rows)
        if not (growing and passes_left):
            return
        vectors = np.vstack(parts)
        n_parts = len(vectors)
        if passes_left == MOST_PASSES:  # The first pass also finds `left`.
            vectors = np.vstack([vectors, root.T @ rows[fit.members]])
        for batch in strips(len(vectors), n_parts + step):
            sizes = pool.correlations(point, pool.curved(point, vectors[batch])) ** 2
            if batch.start == 0:
                squares, sizes = sizes[:n_parts], sizes[n_parts:]
            left = np.maximum(left - sizes.sum(axis=0), DEPENDENT)
        left[core.index] = 1.0
        starts = np.cumsum([0, *map(len, parts)])[:-1]
        shares = (
            np.add.reduceat(squares, starts) if len(parts) < len(squares) else squares
        )
        again = []
        for (k, controls), share, part in zip(growing, shares, parts, strict=True):
            price = _price(len(part), size) / fit.df
            # Of a column that the core nearly explains, a small share is much.
            partial = np.maximum(share, share / (left + share))
            count = int(np.count_nonzero(partial > max(price, RIVAL_SHARE)))
            for j in terms[k].tolist():
                found.n_correlated.setdefault(j, count)
            best = np.union1d(*(largest(x, N_CANDIDATES) for x in (share, partial)))
            # Beside the other controls a column can only look better than it does here.
            best = best[partial[best] > 0.3 * price]
            if best.size:
                again.append((terms[k], np.union1d(controls, best), n_controls[k]))
        if not again:
            return
        terms, candidates, n_controls = map(list, zip(*again, strict=True))


def choose(
    fit: Regression, root: Floats, own: Ints, candidates: Ints, n_columns: int
) -> tuple[Ints, Ints]:
    """Return the candidates that predict the columns `own`, and those worth naming.

    The other members of `fit`, whose `inverse_root` is `root`, are controls already.
    A candidate is judged by its multiple correlation with the term, so the term's
    coding does not matter. One that is an exact alias of the term is passed over.
    """
    candidates = candidates[~np.isin(candidates, own)]
    if not candidates.size:
        return candidates, candidates
    places = np.append(own, candidates)
    known = fit.factor[:, places]
    without = fit.quadratic.gram[places[:, None], places] - known.T @ known
    if (inside := np.isin(fit.members, own)).any():
        freed = np.linalg.qr(root[inside].T)[0].T @ known
        without += freed.T @ freed
    beside = without.copy()
    rank = sum(_sweep(beside, k) for k in range(own.size))
    price, chosen, named = _price(rank, n_columns), list[int](), list[int]()
    while rank and len(chosen) < min(MOST_CONTROLS, SHARE_OF_ROWS * fit.df):
        left, total = beside.diagonal(), np.maximum(without.diagonal(), DEPENDENT)
        unexplained = np.where(left > DEPENDENT, left / total, 1.0)
        best = int(unexplained.argmin())
        if -(fit.df - len(chosen)) * np.log(unexplained[best]) < price:
            break
        if 1 - unexplained[best] > NAMED_SHARE:
            named.append(best)
        chosen.append(best)
        _sweep(beside, best)
        _sweep(without, best)
    return places[chosen], places[named[:MOST_NAMED]]


def find_aliases(
    pool: Pool, fit: Regression, own: Ints, suspects: Ints
) -> dict[int, Ints]:
    """Return the columns in an exact linear relation with each of `own` that has any.

    The relations are those between the members of `fit` and the `suspects`.
    """
    varies = fit.quadratic.gram.diagonal()[suspects] > 0
    dependent = np.setdiff1d(
        suspects[varies & (fit.left[suspects] <= DEPENDENT)], fit.members
    )
    if not dependent.size:
        return {}
    involved = np.zeros((dependent.size, pool.index.size), bool)
    loadings = fit.inverse_root() @ fit.factor[:, dependent]
    involved[:, fit.members] = np.abs(loadings.T) > np.sqrt(DEPENDENT)
    involved[np.arange(dependent.size), dependent] = True
    aliases = {}
    for j in own[involved[:, own].any(axis=0)]:
        others = np.flatnonzero(involved[involved[:, j]].any(axis=0))
        aliases[int(pool.index[j])] = np.sort(pool.index[others[others != j]])
    return aliases


def _price(rank: int, n_columns: int) -> float:
    """Return the chi-squared that makes a column a control for a term of this rank."""
    return float(chdtri(max(rank, 1), min(FALSE_CONTROLS / n_columns, 0.05)))


def _sweep(gram: Floats, k: int) -> bool:
    """Regress a column out of a Gram matrix, unless nothing is left of it."""
    if gram[k, k] <= DEPENDENT:
        return False
    gram -= np.outer(gram[k], gram[k] / gram[k, k])
    return True


def _orthonormal(contrasts: Floats, gram: Floats) -> Floats:
    """Return orthonormal combinations of the columns that span the contrasts."""
    contrasts = contrasts[contrasts.any(axis=1)]
    root = np.linalg.cholesky(contrasts @ gram @ contrasts.T)
    return np.linalg.solve(root, contrasts)
