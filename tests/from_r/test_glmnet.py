"""The pairs of docs/from-r.md for glmnet."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import robustsparse as rs
from tests.from_r.data import (
    BIRTHS,
    BOSTON,
    DEATHS,
    DIED,
    VISITS,
    assert_same_params,
    cycle,
    stored,
)

R = stored("glmnet")
gaussian = partial(rs.PenalizedOLS, *BOSTON, penalty="lasso")
binomial = partial(rs.PenalizedGLM, *BIRTHS, family="binomial", penalty="lasso")
poisson = partial(rs.PenalizedGLM, *VISITS, family="poisson", penalty="lasso")
cox = partial(rs.PenalizedPHReg, *DEATHS, status=DIED, penalty="lasso")


def without_intercept(model):
    spreads = model.args[1].std(ddof=0)
    return partial(model, intercept=False, standardize=False, penalty_weights=spreads)


PATHS = {
    "gaussian": gaussian,
    "binomial": binomial,
    "poisson": poisson,
    "breslow": cox,
    "efron": partial(cox, ties="efron"),
    "weights": partial(gaussian, weights=cycle(BOSTON, 3)),
    "offset": partial(poisson, offset=cycle(VISITS, 3) / 4),
    "gamma": partial(rs.PenalizedGLM, *BOSTON, family="gamma", penalty="lasso"),
    "negative_binomial": partial(
        poisson, family=sm.families.NegativeBinomial(alpha=0.5)
    ),
    "non_negative": partial(gaussian, bounds=(0, None)),
    "limits": partial(gaussian, bounds=(-0.5, 1)),
    "binomial_limits": partial(binomial, bounds=(0, 0.6)),
    "cox_limits": partial(cox, bounds=(-0.02, None)),
    "binomial_ridge": partial(binomial, l1_ratio=0),
    "cox_ridge": partial(cox, l1_ratio=0),
    "excluded": partial(gaussian, penalty_weights={"rm": np.inf, "lstat": np.inf}),
    "unstandardized": partial(gaussian, standardize=False),
    "no_intercept": without_intercept(gaussian),
    "binomial_no_intercept": without_intercept(binomial),
    "penalty_factor": partial(gaussian, penalty_weights=np.arange(13) / 6),
}


@pytest.mark.parametrize("name", R["paths"])
def test_paths(name):
    params = PATHS[name]().fit_path(R["lambda"], tol=1e-10).params

    expected = np.array(R["paths"][name])[:, -params.shape[1] :]
    assert_same_params(params, expected, PATHS[name].args[1])


def test_the_elastic_net_after_its_conversion():
    l1, l2 = 0.3 * 0.4, 0.3 * (1 - 0.4) / BOSTON[0].std(ddof=0)

    fit = gaussian(l1_ratio=l1 / (l1 + l2)).fit(alpha=l1 + l2)

    assert_same_params(fit.params, R["elastic_net"], BOSTON[1])


def test_the_relaxed_fit_is_the_refit():
    assert_same_params(gaussian().fit(0.3).refit().params, R["relaxed"], BOSTON[1])


def test_predictions():
    fit, new = binomial().fit(0.01), BIRTHS[1][:5]

    expected = R["predictions"]["binomial"]
    assert_allclose(fit.predict(new), expected["response"], rtol=1e-5)
    assert_allclose(fit.predict(new, which="linear"), expected["link"], rtol=1e-5)


def test_cox_predictions_are_not_centred_there():
    fit, new = cox().fit(0.01), DEATHS[1][:5]

    linear = fit.predict(new, which="linear") - fit.intercept

    expected = R["predictions"]["breslow"]
    assert_allclose(linear, expected["link"], rtol=1e-5)
    assert_allclose(np.exp(linear), expected["response"], rtol=1e-5)


def tuned(model, **options):
    return model().fit(cv=cycle(model.args, 5), alphas=R["grid"], tol=1e-9, **options)


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize(
    ("name", "model", "scoring", "slack"),
    [
        ("mse", gaussian, None, 1e-5),
        ("mae", gaussian, "mae", 1e-5),
        ("binomial", binomial, None, 1e-5),
        ("class", binomial, "misclassification", 1e-5),
        ("poisson", poisson, None, 1e-5),
        # These weigh the folds otherwise.
        ("auc", binomial, "auc", 1e-3),
        ("C", cox, "concordance", 1e-3),
    ],
)
def test_cross_validation(name, model, scoring, slack):
    fit = tuned(model, scoring=scoring)

    assert_allclose(fit.cv["mean"], R["cv"][name]["cvm"], rtol=slack)
    assert fit.alpha == R["cv"][name]["lambda.min"]


def test_cox_cross_validation_differs_by_a_constant():
    fit = tuned(cox)

    assert np.ptp(fit.cv["mean"] - R["cv"]["cox"]["cvm"]) < 1e-5
    assert fit.alpha == R["cv"]["cox"]["lambda.min"]


def test_the_one_standard_error_rule_differs_only_in_its_standard_error():
    fit, expected = tuned(gaussian, select="cv1se"), R["cv"]["mse"]

    def choice(errors):
        scores, best = np.array(expected["cvm"]), np.argmin(expected["cvm"])
        return R["grid"][np.argmax(scores <= scores[best] + errors[best])]

    assert choice(expected["cvsd"]) == expected["lambda.1se"]
    assert choice(fit.cv["se"]) == fit.alpha
