"""Cox's partial likelihood and its derivatives, in compiled code."""

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.linalg.elementary import exp, log
from robustsparse.losses.cox.risk_sets import sum_over_rows, sum_over_terms
from robustsparse.losses.derivatives import Derivatives, Response
from robustsparse.runtime.jit import kernel, leaf


@leaf
def derivatives(response: Response, linear: Floats, out: Derivatives) -> float:
    """Return minus the mean log partial likelihood, and fill `out`."""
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


@leaf
def multiply_hessian(
    response: Response, at: Derivatives, column: Floats, out: Floats
) -> None:
    """Overwrite `out` with the Hessian in the linear predictor times `column`."""
    working, risk, terms, at_risk = at.working, at.risk, at.terms, at.at_risk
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
def evaluate_many(
    response: Response,
    linears: Floats,
    at: Derivatives,
    values: Floats,
    columns: Floats,
    out: Floats,
) -> None:
    """Fill `values` with `derivatives` at each row of `linears`.

    Then fill `out` with the last Hessian times each row of `columns`.
    """
    for k in range(values.size):
        values[k] = derivatives(response, linears[k], at)
    for j in range(columns.shape[0]):
        multiply_hessian(response, at, columns[j], out[j])
