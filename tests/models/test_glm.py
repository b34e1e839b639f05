"""PenalizedGLM, as a user meets it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import robustsparse as rs
from tests.likelihoods import sample

STATSMODELS = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}


@pytest.mark.parametrize("family", STATSMODELS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_no_penalty_gives_statsmodels_fit(family, intercept, standardize):
    endog, exog, _ = sample(family, p=5)
    offset, weights, exposure = np.random.default_rng(1).uniform(0.2, 2, (3, 200))
    shared = {"family": STATSMODELS[family], "offset": offset}
    if family == "poisson":
        shared["exposure"] = exposure
    ours = rs.PenalizedGLM(
        endog,
        exog,
        weights=weights,
        intercept=intercept,
        standardize=standardize,
        **shared,
    ).fit(0)
    exog = sm.add_constant(exog) if intercept else exog
    weights = weights / weights.mean()
    theirs = sm.GLM(endog, exog, freq_weights=weights, **shared).fit(tol=1e-12)
    for name in ["params", "fittedvalues", "llf", "aic", "deviance", "pearson_chi2"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-5)
    null = sm.GLM(endog, np.ones(200), freq_weights=weights, **shared).fit()
    assert_allclose(ours.null_deviance, null.deviance)
    assert_allclose(ours.resid_deviance, theirs.resid_deviance * weights**0.5, 1e-5)


@pytest.mark.parametrize(
    "labels", [(0, 1), (False, True), ("case", "control"), (1, 2), (-1, 1)]
)
def test_any_two_labels_give_one_fit_that_names_the_event(labels):
    endog, exog, _ = sample("binomial")
    fit = rs.PenalizedGLM(np.array(labels)[endog.astype(int)], exog).fit(0.05)
    assert_allclose(fit.params, rs.PenalizedGLM(endog, exog).fit(0.05).params)
    assert f"{labels[1]} (against {labels[0]})" in str(fit.summary())
    ratios = fit.summary_frame()["odds ratio"]
    assert_allclose(ratios[fit.selected], np.exp(fit.params[fit.selected]))
    assert_allclose(fit.ratios()["odds ratio"], ratios[fit.selected])


def test_predictions_use_the_new_rows_exposure(tmp_path):
    endog, exog, _ = sample("poisson", p=3)
    data = pd.DataFrame(exog, columns=list("abc")).assign(y=endog, years=1 + endog % 2)
    model = rs.PenalizedGLM.from_formula(
        "y ~ .", data, family="poisson", exposure="years"
    )
    fit, new = model.fit(0.01), data[:5].assign(years=7.0)
    expected = 7 * np.exp(fit.params.iloc[0] + exog[:5] @ fit.params.iloc[1:])
    assert_allclose(fit.predict(new), expected)
    assert_allclose(
        fit.predict(new, which="linear", exposure=[7] * 5), np.log(expected)
    )
    assert_allclose(fit.path.predict(new).iloc[:, -1], expected, rtol=1e-4)
    assert_allclose(fit.predict(data), fit.fittedvalues)
    fit.save(tmp_path / "fit", remove_data=True)
    assert_allclose(rs.load(tmp_path / "fit").predict(new), expected)
    with pytest.raises(ValueError, match="exposure belongs to new rows"):
        fit.predict(exposure=data.years)


def test_folds_share_out_a_rare_class():
    _, exog, _ = sample("binomial")
    endog = np.arange(200) % 20 == 0
    fit = rs.PenalizedGLM(endog, exog, penalty="lasso").fit()
    assert [endog[fold.test].sum() for fold in fit.tuning.folds] == [1] * 10
    with pytest.raises(ValueError, match="False has 199 rows and True has 1"):
        rs.PenalizedGLM(np.arange(200) == 0, exog).fit()


@pytest.mark.parametrize("scoring", ["auc", "misclassification"])
def test_scores_match_those_of_separate_fits(scoring):
    endog, exog, _ = sample("binomial")
    folds, alphas = np.arange(200) % 4, [1.0, 0.1, 0.03, 0.001, 0.0]
    fit = rs.PenalizedGLM(endog, exog).fit(cv=folds, alphas=alphas, scoring=scoring)
    scores, weights = [], []
    for test in folds == np.arange(4)[:, None]:
        path = rs.PenalizedGLM(endog[~test], exog[~test]).fit_path(alphas)
        chances, truth = path.predict(exog[test]).to_numpy().T, endog[test]
        if scoring == "auc":
            scores.append([roc_auc_score(truth, row) for row in chances])
        else:
            scores.append(((chances > 0.5) != truth).mean(axis=1))
        weights.append(truth.var() if scoring == "auc" else 1)
    expected = np.average(scores, axis=0, weights=weights)
    assert_allclose(fit.cv["mean"], expected)
    best = expected.argmax() if scoring == "auc" else expected.argmin()
    assert fit.alpha == alphas[best]


@pytest.mark.filterwarnings("error")
def test_a_tuned_lasso_of_separated_classes_is_exact_and_does_not_warn():
    _, exog, _ = sample("binomial", p=4)
    endog = exog[:, 0] > 0

    fit = rs.PenalizedGLM(endog, exog, penalty="lasso").fit()

    gradient = (endog - fit.fittedvalues.to_numpy()) @ exog / exog.std(axis=0) / 200
    assert_allclose(np.abs(gradient[fit.support]), fit.alpha, rtol=1e-4)
    assert fit.converged
    assert np.isfinite(fit.params).all()
    assert "x1" in fit.selected
    assert "separated" in str(fit.summary())


@pytest.mark.parametrize(
    ("penalty", "alpha"),
    [("mcp", None), ("scad", None), ("mcp", 0.0), ("scad", 0.0), ("lasso", 0.0)],
)
def test_separation_ends_the_path_with_finite_coefficients(penalty, alpha):
    _, exog, _ = sample("binomial", p=4)
    model = rs.PenalizedGLM(exog[:, 0] > 0, exog, penalty=penalty)
    with pytest.warns(ConvergenceWarning, match="separated.* at alpha = ") as caught:
        fit = model.fit(alpha)
    assert len(caught) == 1
    assert np.isfinite(fit.params).all()
    assert "x1" in fit.selected
    assert "separated" in str(fit.summary())


def test_separation_by_unpenalised_columns_is_an_error():
    _, exog, _ = sample("binomial", p=4)
    model = rs.PenalizedGLM(exog[:, 0] > 0, exog, unpenalized="x1")
    for call in [model.fit, model.fit_path, lambda: model.fit(0.1)]:
        with pytest.raises(ValueError, match=r"separated.*unpenalised"):
            call()


@pytest.mark.parametrize("family", STATSMODELS)
def test_a_level_without_events_is_named(family):
    endog, exog, _ = sample(family, p=4)
    exog[:, 3] = np.arange(200) < 15
    endog[:15] = 0
    with pytest.warns(ConvergenceWarning, match="no finite estimate for 'x4':"):
        fit = rs.PenalizedGLM(endog, exog, family=family).fit(0)
    assert -100 < fit.params["x4"] < -10
    rest = sm.GLM(endog[15:], sm.add_constant(exog[15:, :3]), STATSMODELS[family])
    assert_allclose(fit.params.iloc[:4], rest.fit().params, atol=1e-5)
    assert rs.PenalizedGLM(endog, exog, family=family).fit(0.1).diverging.empty


def test_large_counts_that_a_model_explains_are_not_saturation():
    rng = np.random.default_rng(0)
    exog = rng.normal(size=(300, 6))
    endog = rng.poisson(np.exp(5 + 3 * exog[:, 0]))
    fit = rs.PenalizedGLM(endog, exog, family="poisson").fit(0)
    assert endog.min() == 0
    assert fit.deviance < 1e-3 * fit.null_deviance
    assert_allclose(fit.params.iloc[:2], [5, 3], atol=0.01)


def test_wide_tuning_finds_the_signal_without_a_warning():
    rng = np.random.default_rng(0)
    exog = rng.normal(size=(200, 1000))
    endog = rng.random(200) < expit(exog[:, :3] @ [1.5, -1.5, 1.5])
    fit = rs.PenalizedGLM(endog, exog).fit()
    assert {"x1", "x2", "x3"} <= set(fit.selected)
    assert fit.converged
    assert len(fit.cv) < 100  # Some path ended early, as it must with so many columns.


@pytest.mark.parametrize(
    ("endog", "options", "message"),
    [
        ([0, 1, 2, 1], {}, "exactly two classes"),
        ([1, 1, 1, 1], {}, "exactly two classes"),
        ([0, 1, -2, 1], {"family": "poisson"}, "cannot be negative.*-2 in row 2"),
        ([0, 0, 0, 0], {"family": "poisson"}, "always zero"),
        ([0, 1, 0, 1], {"exposure": [1] * 4}, "exposure is for counts"),
        ([0, 1, 0, 1], {"family": "poisson", "exposure": [0] * 4}, "exposure"),
        ([0, 1, 0, 1], {"family": "gaussian"}, "family must be"),
        (
            [0, 1, 0, 1],
            {"family": sm.families.Binomial(sm.families.links.Probit())},
            "Binomial with the Probit link",
        ),
    ],
)
def test_impossible_input_is_refused(endog, options, message):
    with pytest.raises(ValueError, match=message):
        rs.PenalizedGLM(endog, np.eye(4)[:, :2], **options)


def rare_columns(nobs, size, density):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(nobs, size)) * (rng.random((nobs, size)) < density)
    return x[:, :5].sum(axis=1) / density**0.5 + rng.normal(size=nobs) > 0, x


def test_rare_columns_reach_their_fixed_points_to_the_end_of_the_path():
    path = rs.PenalizedGLM(*rare_columns(200, 3000, 0.05)).fit_path()

    assert len(path) == 100
    assert path.kkt.max() < 1e-5


def test_tuning_a_large_wide_design_stops_early_and_chooses_the_same():
    model = rs.PenalizedGLM(*rare_columns(700, 1500, 0.03))

    fit = model.fit(cv=3)
    grid = fit.path.alphas[0] * np.geomspace(1, 0.05, 100)
    longer = model.fit(cv=3, alphas=grid[: len(fit.cv) + 5])

    assert len(fit.cv) < len(longer.cv)
    assert_allclose(fit.params, longer.params, atol=1e-6)
