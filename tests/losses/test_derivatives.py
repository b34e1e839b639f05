"""The smooth losses and the survival sums, against direct definitions."""

import numba
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import huber, logsumexp

from robustsparse.losses import registry
from robustsparse.losses.cox.loss import CoxLoss
from robustsparse.losses.cox.survival import SurvivalTimes
from robustsparse.losses.derivatives import new_derivatives
from robustsparse.losses.huber import HuberLoss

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


@numba.njit
def through_the_table(response, linear, at, columns, hessian):
    value = registry.derivatives(response, linear, at)
    for j in range(len(columns)):
        registry.hessian_product(response, at, columns[j], hessian[j])
    return value


def evaluate(loss, linear):
    """Return the value, score and Hessian, if Python and the solver agree on them."""
    response = registry.tagged_response(loss)
    at, hessian = new_derivatives(response), np.empty((N, N))
    value = through_the_table(response, linear, at, np.eye(N), hessian)
    assert_allclose(loss.evaluate(linear)[0], value, rtol=1e-13)
    assert_allclose(loss.score(linear), at.score, atol=1e-14)
    assert_allclose(loss.hessian_product(linear, np.eye(N)), hessian, atol=1e-14)
    return value, at.score, hessian


def assert_derivatives(loss, linear, definition):
    value, score, hessian = evaluate(loss, linear)
    assert_allclose(value, definition(linear + loss.offset), rtol=1e-12)
    step = 1e-6 * np.random.default_rng(0).normal(size=N)
    above, below = evaluate(loss, linear + step), evaluate(loss, linear - step)
    assert_allclose((below[0] - above[0]) / 2, score @ step, rtol=1e-6)
    change = (below[1] - above[1]) / 2
    curved = change != 0 if isinstance(loss, HuberLoss) else slice(None)
    assert_allclose(change[curved], (hessian @ step)[curved], atol=1e-14)


@pytest.mark.parametrize("family", registry.FAMILIES.values(), ids=registry.FAMILIES)
def test_every_family_matches_statsmodels(family):
    distribution, link = family.in_statsmodels
    own = family.parameter_in_statsmodels
    theirs = getattr(sm.families, distribution)(
        getattr(sm.families.links, link)(), **({own: family.parameter} if own else {})
    )
    data, weights = survival_data(0)
    y = data["status" if family.is_binary else "time"]
    linear, offset = np.random.default_rng(1).normal(size=(2, N))
    loss, mean = family(y, weights, offset), theirs.fitted(linear + offset)

    assert_allclose(family.mean(linear + offset), mean)
    assert_allclose(loss.deviance_residuals(linear), theirs.resid_dev(y, mean))
    pearson = (y - mean) / np.sqrt(theirs.variance(mean))
    assert_allclose(loss.pearson_residuals(linear), pearson)
    half_deviance = theirs.deviance(y, mean, weights) / 2
    assert_derivatives(loss, linear, lambda eta: half_deviance + loss.floor())


def test_huber_loss_matches_its_definition():
    data, weights = survival_data(0)
    y, (linear, offset) = data["status"], np.random.default_rng(1).normal(size=(2, N))
    loss = HuberLoss(y, weights, offset, 0.7, 1.0)
    assert_derivatives(loss, linear, lambda eta: weights @ huber(0.7, y - eta))


def test_a_loss_that_is_not_in_the_table_is_refused():
    class Unlisted(registry.FAMILIES["poisson"]):
        pass

    loss = Unlisted(np.ones(N), np.full(N, 1 / N), np.zeros(N))
    with pytest.raises(TypeError, match="Unlisted is not in the table"):
        registry.tagged_response(loss)
    at, square = new_derivatives(loss.compiled), np.eye(N)
    assert np.isnan(through_the_table(loss.compiled, np.zeros(N), at, square, square))


@pytest.mark.parametrize("efron", [False, True])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("n_strata", [1, 3])
def test_cox_loss_matches_its_definition(efron, late, n_strata):
    data, weights = survival_data(n_strata, late=late, n_strata=n_strata)
    linear, offset = np.random.default_rng(1).normal(size=(2, N))
    loss = CoxLoss(data["status"], weights, offset, SurvivalTimes(**data, efron=efron))
    assert_derivatives(
        loss, linear, lambda eta: cox_loss(eta, weights, **data, efron=efron)
    )


def test_late_entrants_with_huge_risks_cost_no_digits():
    data, weights = survival_data(2, n_strata=1)
    loss = CoxLoss(data["status"], weights, np.zeros(N), SurvivalTimes(**data))
    linear = 10.0 * data["entry"]
    expected = cox_loss(linear, weights, **data, efron=False)
    assert_allclose(loss.evaluate(linear)[0], expected, rtol=1e-12)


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
