"""The mixed model's fits, against dense algebra and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import robustsparse as rs
from robustsparse.matrices import whitened
from tests.mixed.support import (
    breed,
    covariance,
    genomic_kinship,
    gls,
    related_rows,
    reml,
    with_ones,
)

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")

WEIGHTS = np.random.default_rng(1).uniform(0.3, 3, 120)
FAMILY = np.repeat(np.arange(15), np.arange(1, 16))  # 120 rows.
BLOCKS = 1.0 * (FAMILY[:, None] == FAMILY)


def clustered(p=150):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(120, p)) + rng.normal(size=(15, p))[FAMILY]
    return X[:, :3] @ [2, -2, 1] + rng.normal(size=15)[FAMILY] + rng.normal(size=120), X


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["even", "weighted"])
@pytest.mark.parametrize("intercept", [True, False])
def test_no_penalty_gives_generalised_least_squares(weights, intercept):
    y, X, K = related_rows(p=5)
    model = rs.PenalizedMixedLM(
        y, X, kinship=2 * K, weights=weights, intercept=intercept
    )

    fit = model.fit(0, cov_type="nonrobust")

    F = with_ones(X) if intercept else X
    assert_allclose(fit.heritability, reml(y, F, K, weights), atol=1e-6)
    V = covariance(fit.heritability, K, weights)
    coefs, information, rss = gls(y, F, V)
    scale = rss / (120 - F.shape[1])
    assert_allclose(fit.params, coefs, atol=1e-7)
    assert_allclose(fit.scale, scale)
    assert_allclose(fit.cov_params(), scale * np.linalg.inv(information), atol=1e-9)
    assert_allclose(fit.llf, multivariate_normal.logpdf(y, F @ coefs, rss / 120 * V))
    random = fit.heritability * K @ np.linalg.solve(V, y - F @ coefs)
    assert_allclose(fit.random_effects, random, atol=1e-7)
    assert_allclose(fit.resid, y - F @ coefs - random, atol=1e-7)


def test_a_random_intercept_matches_statsmodels():
    y, X = clustered(4)
    labels = np.array(list("abcdefghijklmno"))[FAMILY]
    expected = sm.MixedLM(y, with_ones(X), labels).fit(method="bfgs", gtol=1e-8)

    fit = rs.PenalizedMixedLM(y, X, clusters=labels).fit(0)

    between = expected.cov_re[0, 0]
    assert_allclose(fit.heritability, between / (between + expected.scale), 1e-5)
    assert_allclose(fit.params, expected.fe_params, atol=1e-5)
    assert_allclose(fit.fittedvalues, expected.fittedvalues, atol=1e-5)
    assert_allclose(fit.random_effects["k"], expected.random_effects["k"], atol=1e-5)


@pytest.mark.parametrize("p", [20, 150], ids=["tall", "wide"])
@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
@pytest.mark.parametrize("kept", [True, False], ids=["kept", "streamed"])
def test_a_fit_is_stationary(p, penalty, kept, monkeypatch):
    y, X, K = related_rows(p=p)
    X, alpha = np.column_stack([X, related_rows(p=120, seed=3)[1]])[:, : 2 * p], 0.1
    if not kept:
        monkeypatch.setattr(whitened, "LARGEST_KEPT", 0)
        monkeypatch.setattr(whitened, "GRAM_BATCH", 1000)
    options = {"penalty": penalty, "weights": WEIGHTS, "offset": X[:, 9]}

    fit = rs.PenalizedMixedLM(y, X, kinship=K, **options).fit(alpha)

    share = reml(y - X[:, 9], with_ones(X[:, [0, 1, 2, 9]]), K, WEIGHTS)
    assert_allclose(fit.heritability, share, atol=1e-6)
    precision = np.linalg.inv(covariance(share, K, WEIGHTS)) / 120
    centred = X - precision.sum(0) @ X / precision.sum()
    sd = np.sqrt(np.diag(centred.T @ precision @ centred))
    resid = y - X[:, 9] - fit.intercept - X @ fit.slopes
    gradient, coefs = resid @ precision @ X / sd, fit.slopes * sd
    slope = np.maximum(alpha - abs(coefs) / 3 * (penalty == "mcp"), 0)
    assert fit.df_model > 4
    assert_allclose(precision.sum(0) @ resid, 0, atol=1e-6)
    assert_allclose(
        gradient[coefs != 0], (slope * np.sign(coefs))[coefs != 0], atol=1e-5
    )
    assert abs(gradient[coefs == 0]).max() <= alpha


def test_a_fit_that_selects_nothing_is_the_model_of_the_covariates():
    y, X, K = related_rows()
    model = rs.PenalizedMixedLM(y, X, kinship=K, unpenalized="x1")

    fit = model.fit(10.0)

    assert list(fit.selected) == ["x1"]
    assert_allclose(fit.heritability, reml(y, with_ones(X[:, :1]), K), atol=1e-6)
    assert model.fit(0.3).heritability > fit.heritability + 0.1


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["even", "weighted"])
@pytest.mark.filterwarnings("ignore:Rows with larger weights")
def test_clusters_are_a_kinship_of_blocks(weights):
    y, X = clustered(300)
    folds = np.arange(120) % 5

    fit = rs.PenalizedMixedLM(y, X, clusters=FAMILY, weights=weights).fit(cv=folds)

    options = {"kinship": BLOCKS, "clusters": FAMILY, "weights": weights}
    expected = rs.PenalizedMixedLM(y, X, **options).fit(cv=folds)
    assert_allclose(fit.heritability, expected.heritability, 1e-5)
    assert_allclose(fit.cv["mean"], expected.cv["mean"], 1e-4)
    assert_allclose(fit.summary_frame(), expected.summary_frame(), 1e-3, 1e-5)
    assert list(fit.signals.index.sort_values()) == ["x1", "x2", "x3"]


@pytest.mark.parametrize("n_folds", [2, 5])
@pytest.mark.parametrize("source", ["kinship", "clusters"])
@pytest.mark.parametrize("intercept", [True, False])
def test_each_fold_is_a_fit_to_its_own_rows_alone(n_folds, source, intercept):
    y, X, K = related_rows(p=250) if source == "kinship" else (*clustered(30), None)
    folds, options = np.arange(120) % n_folds, {"intercept": intercept}
    train, test = folds != 1, folds == 1
    X[train, 7] = 0.0  # It varies only in the rows that are held out.

    def related(rows, columns):
        return {source: FAMILY[rows] if K is None else K[rows][:, columns]}

    whole = related(folds >= 0, folds >= 0) | options
    fit = rs.PenalizedMixedLM(y, X, **whole).fit(cv=folds, alphas=[0.3], tol=1e-9)

    own = rs.PenalizedMixedLM(y[train], X[train], **related(train, train), **options)
    expected = own.fit(0.3).predict(X[test], **related(test, train))
    assert_allclose(fit.cv_fittedvalues[test], expected, atol=1e-5)
    assert_allclose(fit.cv["mean"], np.mean((y - fit.cv_fittedvalues) ** 2))
    y[test] = -50 * y[test]
    other = rs.PenalizedMixedLM(y, X, **whole).fit(cv=folds, alphas=[0.3], tol=1e-9)
    assert_array_equal(other.cv_fittedvalues[test], fit.cv_fittedvalues[test])


def test_the_genotypes_give_the_kinship_and_the_total_heritability():
    counts, rng = breed(35, 6, 500)[0], np.random.default_rng(0)
    y = 2 * counts[:, 7] + counts @ rng.normal(size=500) / 15 + rng.normal(size=210)
    data = pd.DataFrame({"y": y, "age": rng.normal(size=210)})
    train, test = np.arange(210) % 7 > 0, np.arange(210) % 7 == 0
    K, fit_to = genomic_kinship(counts[train]), rs.PenalizedMixedLM.from_formula

    fit = fit_to("y ~ age", data[train], genotypes=counts[train]).fit(0.3)

    given = fit_to("y ~ age", data[train], genotypes=counts[train], kinship=K).fit(0.3)
    F = with_ones(np.column_stack([data["age"], counts[:, 7]])[train])
    for either in fit, given:
        assert_allclose(either.heritability, reml(y[train], F[:, :2], K), atol=1e-6)
        assert_allclose(either.residual_heritability, reml(y[train], F, K), atol=1e-6)
    V = covariance(fit.residual_heritability, K)
    cross = genomic_kinship(counts[test], counts[train])
    fixed = with_ones(np.column_stack([data["age"], counts])) @ fit.params
    random = cross @ np.linalg.solve(V, (y - fixed)[train]) * fit.residual_heritability
    new = {"new": data[test], "genotypes": counts[test]}
    for either, more in (fit, {}), (given, {"kinship": cross}):
        assert_allclose(either.predict(**new, **more), fixed[test] + random, atol=1e-6)
        assert_allclose(
            either.predict(**new, **more, which="random"), random, atol=1e-6
        )
        assert_allclose(either.predict(**new, which="fixed"), fixed[test], atol=1e-6)
        last = either.path.predict(**new, **more).iloc[:, -1]
        assert_allclose(last, fixed[test] + random, atol=1e-3)
        assert_allclose(either.path.predict().iloc[:, -1], fit.fittedvalues, atol=1e-3)

    V = covariance(fit.heritability, K)
    rss = gls(y[train], F[:, :2], V)[2]
    chi2 = (rss - gls(y[train], F, V)[2]) / rss * (180 - 2)
    pvalue = fit.variants["marginal_pvalue"].iloc[7]
    assert_allclose(pvalue, scipy.stats.chi2.sf(chi2, 1), 1e-4)


def test_columns_that_are_not_counts_are_standardised_for_the_kinship():
    y, X, _ = related_rows()
    X *= np.arange(1, 151)

    fit = rs.PenalizedMixedLM(y, X).fit(1e3)

    expected = reml(y, np.ones((120, 1)), genomic_kinship(X / X.std(0)))
    assert_allclose(fit.heritability, expected, atol=1e-6)


def test_families_give_false_signals_only_to_the_plain_model():
    counts, family = breed(8, 30, 1000)
    found = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        y = 1.5 * rng.normal(size=8)[family] + rng.normal(size=240)
        models = rs.PenalizedOLS(y, counts), rs.PenalizedMixedLM(y, counts)
        found.append([len(model.fit(0.25).signals) > 0 for model in models])

    plain, mixed = np.sum(found, axis=0)
    assert plain >= 8
    assert mixed <= 2


def test_many_rows_need_no_square_matrix():
    rng, n = np.random.default_rng(0), 120_000
    X, person = rng.normal(size=(n, 5)), rng.integers(n // 4, size=n)
    y = 3 * X[:, 0] + rng.normal(size=n // 4)[person] + rng.normal(size=n)

    fit = rs.PenalizedMixedLM(y, X, clusters=person).fit(cv=3)

    assert_allclose(fit.heritability, 0.5, atol=0.01)
    assert_allclose(fit.slopes, [3, 0, 0, 0, 0], atol=0.01)


def test_sparse_columns_and_threads_change_nothing():
    y, X = clustered(300)
    X[abs(X) < 1] = 0.0
    expected = rs.PenalizedMixedLM(y, X, clusters=FAMILY).fit(cv=3, n_jobs=1)

    fit = rs.PenalizedMixedLM(y, scipy.sparse.csc_array(X), clusters=FAMILY).fit(cv=3)

    assert_allclose(fit.summary_frame(), expected.summary_frame(), 1e-4, 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "scad", "gamma": [3, 8]},
        {"groups": np.arange(40) // 2},
        {"l1_ratio": 0},
        {"bounds": (0, 0.5)},
        {"standardize": False},
        {"penalty_weights": "adaptive"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_with_no_random_effect_every_option_gives_the_plain_fit(options):
    y, X, _ = related_rows(p=40)

    with pytest.warns(rs.DataWarning, match="cannot tell the random effect"):
        fit = rs.PenalizedMixedLM(y, X, kinship=np.eye(120), **options).fit(cv=3)

    expected = rs.PenalizedOLS(y, X, **options).fit(cv=3)
    assert np.isnan(fit.heritability)
    assert_allclose(fit.params, expected.params, atol=1e-5)
    assert_allclose(fit.bse, expected.bse, 1e-4)
    assert_allclose(fit.cv_fittedvalues, expected.cv_fittedvalues, atol=1e-2)


def test_what_follows_a_fit_allows_for_the_kinship():
    y, X, K = related_rows()
    model = rs.PenalizedMixedLM(y, X, kinship=K)
    fit = model.fit(0.3)

    refit, stable = fit.refit(), fit.stability(10).selected

    V = covariance(fit.heritability, K)
    coefs = gls(y, with_ones(X[:, fit.support]), V)[0]
    assert_allclose(refit.params[refit.params != 0], coefs, 1e-6)
    assert_allclose(refit.predict(X, kinship=K), refit.fittedvalues, atol=1e-7)
    assert list(stable) == ["x1", "x2", "x3"]
    interval = fit.get_prediction(X[:1], kinship=K[:1]).summary_frame(0.5).iloc[0]
    errors = y - model.fit(alphas=[0.3]).cv_fittedvalues
    ends = np.quantile(errors, [0.25, 0.75], method="weibull")
    assert_allclose(interval.iloc[1:] - interval["mean"], ends, atol=0.02)
    assert list(model.fit(select="ebic").selected) == ["x1", "x2", "x3"]


def test_a_scoring_function_sees_the_random_part():
    y, X, K = related_rows(p=20)
    model = rs.PenalizedMixedLM(y, X, kinship=K)

    fit = model.fit(cv=4, scoring=lambda a, b: np.mean((a - b) ** 2), alphas=[1, 0.1])

    assert_allclose(fit.cv["mean"], model.fit(cv=4, alphas=[1, 0.1]).cv["mean"])
