"""The smooth losses that are not quadratic, as functions of the linear predictor."""

import math
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.linalg.elementary import exp, log
from robustsparse.losses.cox.risk_sets import (
    RiskSets,
    new_scratch,
    sum_over_rows,
    sum_over_terms,
)
from robustsparse.runtime.bundles import bundle
from robustsparse.runtime.jit import kernel, leaf

BINOMIAL, POISSON, HUBER, COX = range(4)
# As in ncvreg. It keeps a column's curvature positive as probabilities reach 0 or 1.
LEAST_BINOMIAL_VARIANCE = 1e-4
# Huber's loss is linear in an outlier. This share of the curvature of the parabola
# that bounds it keeps the Hessian regular.
OUTLIER_CURVATURE = 0.02
# For a response beyond this many thresholds, Huber's loss is counted from its value at
# a zero predictor, which would otherwise round away every other row's.
WILD = 1e5


@bundle
class Response(NamedTuple):
    """All that a loss needs besides the linear predictor."""

    kind: int
    endog: Floats  # Cox: 1 for a death, else 0.
    weights: Floats  # They sum to one.
    offset: Floats
    threshold: float  # Huber only.
    risk_sets: RiskSets  # Cox only.


@bundle
class Expansion(NamedTuple):
    """A loss's derivatives at one linear predictor. Row weights are included."""

    score: Floats  # Minus the gradient. For Cox, leave it empty to get no derivatives.
    working: Floats  # The Hessian's diagonal; for Cox, that of its positive part.
    risk: Floats  # Cox: each row's weighted relative risk.
    at_risk: Floats  # Cox: the total risk in each death's risk set.
    terms: Floats  # Scratch, one value per death.
    scratch: Floats


def new_expansion(response: Response) -> Expansion:
    """Allocate what `expand` fills."""
    sets, n = response.risk_sets, response.endog.size
    n_deaths = sets.death_row.size
    sizes = n, n, n * (response.kind == COX), n_deaths, n_deaths
    return Expansion._make([*map(np.empty, sizes), new_scratch(sets)])


@leaf
def expand(response: Response, linear: Floats, out: Expansion) -> float:
    """Return the loss, up to a constant, at `linear` plus the offset; fill `out`."""
    if response.kind == BINOMIAL:
        return _binomial(response, linear, out.score, out.working)
    if response.kind == POISSON:
        return _poisson(response, linear, out.score, out.working)
    if response.kind == HUBER:
        return _huber(response, linear, out.score, out.working)
    return _cox(response, linear, out)


@leaf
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
    linears: Floats,
    at: Expansion,
    values: Floats,
    columns: Floats,
    out: Floats,
) -> None:
    """Fill `values` with `expand` at each row of `linears`.

    Then fill `out` with the last Hessian times each row of `columns`.
    """
    for k in range(values.size):
        values[k] = expand(response, linears[k], at)
    for j in range(columns.shape[0]):
        hessian_product(response, at, columns[j], out[j])


@leaf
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
        score[i] = weights[i] * (endog[i] - mean)
        working[i] = weights[i] * odds * likely * likely
        excess = 0.5 * (logit + abs(logit)) - endog[i] * logit
        total += weights[i] * (excess + log(1.0 + odds))
    return total


@leaf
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


@leaf
def _huber(response: Response, linear: Floats, score: Floats, working: Floats) -> float:
    endog, weights, offset = response.endog, response.weights, response.offset
    threshold = response.threshold
    total = 0.0
    for i in range(linear.size):
        resid = endog[i] - offset[i] - linear[i]
        clipped = threshold if resid > threshold else resid
        clipped = -threshold if clipped < -threshold else clipped
        score[i] = weights[i] * clipped
        bend = 1.0 if clipped == resid else OUTLIER_CURVATURE * clipped / resid
        working[i] = weights[i] * bend
        loss = clipped * (resid - 0.5 * clipped)
        if abs(endog[i]) > WILD * threshold:
            if clipped == math.copysign(threshold, endog[i]):
                loss = -clipped * (offset[i] + linear[i])
            else:
                loss -= threshold * (abs(endog[i]) - 0.5 * threshold)
        total += weights[i] * loss
    return total


@leaf
def _cox(response: Response, linear: Floats, out: Expansion) -> float:
    endog, weights, offset = response.endog, response.weights, response.offset
    score, working, risk, at_risk, terms, scratch = out
    sets = response.risk_sets
    # A shift changes nothing but keeps the risks within range.
    shift = -np.inf
    for i in range(linear.size):
        if linear[i] + offset[i] > shift and weights[i] > 0.0:
            shift = linear[i] + offset[i]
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
    if score.size == 0:
        return total
    sum_over_terms(sets, terms, working, scratch)
    for i in range(linear.size):
        working[i] *= risk[i]
        score[i] = weights[i] * endog[i] - working[i]
    return total
