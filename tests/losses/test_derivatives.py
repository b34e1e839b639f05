"""The smooth losses and the survival sums, against direct definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, huber, logsumexp

from robustsparse.losses import derivatives as losses
from robustsparse.losses.cox.survival import SurvivalTimes

N = 60


def survival_data(seed, *, late=True, n_strata=3):
    rng = np.random.default_rng(seed)
    time = rng.integers(1, 25, N).astype(float)
    entry = np.floor(time * rng.random(N)) if late else np.zeros(N)
    weights = rng.random(N) * (rng.random(N) < 0.9)
    return {
        "time": time,
        "status": 1.0 * (rng.random(N) < 0.7),
        "entry": entry,
        "strata": rng.integers(0, n_strata, N),
    }, weights / weights.sum()


def cox_loss(linear, weights, time, status, entry, strata, efron):
    total = -np.sum(weights * status * linear)
    dead = (status > 0) & (weights > 0)
    for stratum, moment in set(zip(strata[dead], time[dead], strict=True)):
        present = (strata == stratum) & (entry < moment) & (time >= moment)
        dying = present & dead & (time == moment)
        for share in np.arange(dying.sum()) / dying.sum():
            counted = weights * present * (1 - efron * share * dying)
            total += weights[dying].mean() * logsumexp(linear, b=counted)
    return total


def evaluate(response, linear):
    at, hessian = losses.new_expansion(response), np.empty((N, N))
    values = np.empty(1)
    losses.derivatives(response, linear[None], at, values, np.eye(N), hessian)
    return values[0], at.score, hessian


def assert_derivatives(response, linear, definition):
    value, score, hessian = evaluate(response, linear)
    assert_allclose(value, definition(linear + response.offset), rtol=1e-12)
    step = 1e-6 * np.random.default_rng(0).normal(size=N)
    above, below = evaluate(response, linear + step), evaluate(response, linear - step)
    assert_allclose((below[0] - above[0]) / 2, score @ step, rtol=1e-6)
    change = (below[1] - above[1]) / 2
    curved = change != 0 if response.kind == losses.HUBER else slice(None)
    assert_allclose(change[curved], (hessian @ step)[curved], atol=1e-14)


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        (losses.BINOMIAL, lambda y, eta: -np.log(expit((2 * y - 1) * eta))),
        (losses.POISSON, lambda y, eta: np.exp(eta) - y * eta),
        (losses.HUBER, lambda y, eta: huber(0.7, y - eta)),
    ],
)
def test_row_wise_losses_match_their_definitions(kind, rows):
    data, weights = survival_data(0)
    sets = SurvivalTimes(**data).risk_sets(weights)
    linear, offset = np.random.default_rng(1).normal(size=(2, N))
    response = losses.Response(kind, data["status"], weights, offset, 0.7, sets)
    assert_derivatives(response, linear, lambda e: weights @ rows(data["status"], e))


@pytest.mark.parametrize("efron", [False, True])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("n_strata", [1, 3])
def test_cox_loss_matches_its_definition(efron, late, n_strata):
    data, weights = survival_data(n_strata, late=late, n_strata=n_strata)
    sets = SurvivalTimes(**data, efron=efron).risk_sets(weights)
    linear, offset = np.random.default_rng(1).normal(size=(2, N))
    response = losses.Response(losses.COX, data["status"], weights, offset, 0.0, sets)
    assert_derivatives(
        response, linear, lambda eta: cox_loss(eta, weights, **data, efron=efron)
    )


def test_late_entrants_with_huge_risks_cost_no_digits():
    data, weights = survival_data(2, n_strata=1)
    sets = SurvivalTimes(**data).risk_sets(weights)
    response = losses.Response(
        losses.COX, data["status"], weights, np.zeros(N), 0.0, sets
    )
    linear = 10.0 * data["entry"]
    expected = cox_loss(linear, weights, **data, efron=False)
    assert_allclose(evaluate(response, linear)[0], expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_concordance_matches_a_count_of_pairs(seed):
    data, weights = survival_data(seed, late=seed % 2)
    time, status, entry, strata = data.values()
    risk = np.random.default_rng(seed).integers(0, 8, N).astype(float)
    outlives = (time > time[:, None]) | ((time == time[:, None]) & (status == 0))
    present = (entry < time[:, None]) & (strata == strata[:, None])
    pairs = np.outer(weights * status, weights) * outlives * present
    agreement = (1 + np.sign(risk[:, None] - risk)) / 2
    found = SurvivalTimes(**data).concordance(risk[None], weights)
    assert_allclose(found, (pairs * agreement).sum() / pairs.sum())
