"""The smooth losses that are not quadratic, as functions of the linear predictor."""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.kernels.elementary import exp, log
from robustsparse.kernels.jit import kernel, subroutine
from robustsparse.kernels.risk_sets import (
    RiskSets,
    scratch_size,
    sum_over_rows,
    sum_over_terms,
)

BINOMIAL, POISSON, HUBER, COX = range(4)
# As in ncvreg. It keeps a column's curvature positive as probabilities reach 0 or 1.
LEAST_BINOMIAL_VARIANCE = 1e-4


class Response(NamedTuple):
    """All that a loss needs besides the linear predictor."""

    kind: int
    endog: Floats  # Cox: 1 for a death, else 0.
    weights: Floats  # They sum to one.
    offset: Floats
    threshold: float  # Huber only.
    risk_sets: RiskSets  # Cox only.


class Expansion(NamedTuple):
    """A loss's derivatives at one linear predictor. Row weights are included."""

    score: Floats  # Minus the gradient.
    working: Floats  # The Hessian's diagonal; for Cox, that of its positive part.
    risk: Floats  # Cox: each row's weighted relative risk.
    at_risk: Floats  # Cox: the total risk in each death's risk set.
    terms: Floats  # Scratch, one value per death.
    scratch: Floats


@subroutine
def new_expansion(response: Response) -> Expansion:
    """Allocate what `expand` fills."""
    n, n_deaths = response.endog.size, response.risk_sets.death_row.size
    return Expansion(
        np.empty(n),
        np.empty(n),
        np.empty(n if response.kind == COX else 0),
        np.empty(n_deaths),
        np.empty(n_deaths),
        np.empty(scratch_size(response.risk_sets)),
    )


@subroutine
def expand(response: Response, linear: Floats, out: Expansion) -> float:
    """Return the loss, up to a constant, at `linear` plus the offset; fill `out`."""
    if response.kind == BINOMIAL:
        return _binomial(response, linear, out.score, out.working)
    if response.kind == POISSON:
        return _poisson(response, linear, out.score, out.working)
    if response.kind == HUBER:
        return _huber(response, linear, out.score, out.working)
    return _cox(response, linear, out)


@subroutine
def hessian_product(
    response: Response, at: Expansion, column: Floats, out: Floats
) -> None:
    """Overwrite `out` with the Hessian in the linear predictor times `column`."""
    working, risk, terms, at_risk = at.working, at.risk, at.terms, at.at_risk
    if response.kind != COX:
        for i in range(out.size):
            out[i] = working[i] * column[i]
        return
    sets = response.risk_sets
    for i in range(out.size):
        out[i] = risk[i] * column[i]
    sum_over_rows(sets, out, terms, at.scratch)
    for k in range(terms.size):
        terms[k] = (terms[k] / at_risk[k]) * (sets.death_weight[k] / at_risk[k])
    sum_over_terms(sets, terms, out, at.scratch)
    for i in range(out.size):
        out[i] = working[i] * column[i] - risk[i] * out[i]


@kernel
def derivatives(
    response: Response,
    linear: Floats,
    score: Floats,
    working: Floats,
    columns: Floats,
    products: Floats,
) -> float:
    """Return the loss; overwrite `score`, `working` and `products`.

    Each row of `products` gets the Hessian times that row of `columns`.
    """
    at = new_expansion(response)
    value = expand(response, linear, at)
    for i in range(linear.size):
        score[i], working[i] = at.score[i], at.working[i]
    for j in range(columns.shape[0]):
        hessian_product(response, at, columns[j], products[j])
    return value


@subroutine
def _binomial(
    response: Response, linear: Floats, score: Floats, working: Floats
) -> float:
    endog, weights, offset = response.endog, response.weights, response.offset
    total = 0.0
    for i in range(linear.size):
        logit = linear[i] + offset[i]
        odds = exp(-abs(logit))  # Of the less likely outcome.
        likely = 1.0 / (1.0 + odds)
        mean = likely if logit > 0.0 else odds * likely
        variance = odds * likely * likely
        floor = LEAST_BINOMIAL_VARIANCE
        score[i] = weights[i] * (endog[i] - mean)
        working[i] = weights[i] * (variance if variance > floor else floor)
        excess = 0.5 * (logit + abs(logit)) - endog[i] * logit
        total += weights[i] * (excess + log(1.0 + odds))
    return total


@subroutine
def _poisson(
    response: Response, linear: Floats, score: Floats, working: Floats
) -> float:
    endog, weights, offset = response.endog, response.weights, response.offset
    total = 0.0
    for i in range(linear.size):
        log_mean = linear[i] + offset[i]
        mean = exp(log_mean)
        score[i] = weights[i] * (endog[i] - mean)
        working[i] = weights[i] * mean
        total += weights[i] * (mean - endog[i] * log_mean)
    return total


@subroutine
def _huber(response: Response, linear: Floats, score: Floats, working: Floats) -> float:
    endog, weights, offset = response.endog, response.weights, response.offset
    threshold = response.threshold
    total = 0.0
    for i in range(linear.size):
        resid = endog[i] - offset[i] - linear[i]
        clipped = threshold if resid > threshold else resid
        clipped = -threshold if clipped < -threshold else clipped
        score[i] = weights[i] * clipped
        working[i] = weights[i] if clipped == resid else 0.0
        total += weights[i] * clipped * (resid - 0.5 * clipped)
    return total


@subroutine
def _cox(response: Response, linear: Floats, out: Expansion) -> float:
    endog, weights, offset = response.endog, response.weights, response.offset
    score, working, risk, at_risk, terms, scratch = out
    sets = response.risk_sets
    # A shift changes nothing but keeps the risks within range.
    shift = 0.0
    for i in range(linear.size):
        shift += weights[i] * (linear[i] + offset[i])
    total = 0.0
    for i in range(linear.size):
        log_risk = linear[i] + offset[i] - shift
        risk[i] = weights[i] * exp(log_risk)
        total -= weights[i] * endog[i] * log_risk
    sum_over_rows(sets, risk, at_risk, scratch)
    death_weight = sets.death_weight
    for k in range(terms.size):
        terms[k] = death_weight[k] / at_risk[k]
        total += death_weight[k] * log(at_risk[k])
    sum_over_terms(sets, terms, working, scratch)
    for i in range(linear.size):
        working[i] *= risk[i]
        score[i] = weights[i] * endog[i] - working[i]
    return total
