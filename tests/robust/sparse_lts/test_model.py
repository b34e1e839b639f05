from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

import robustsparse as rs
from benchmarks.contaminated import simulate
from tests import reference


@pytest.fixture(scope="module")
def sample():
    return simulate(80, 30, share=0.15, leverage=True, seed=3)


@pytest.fixture(scope="module")
def fit(sample):
    return rs.PenalizedLTS(sample.y, sample.X).fit()


def test_lasso_objective_is_no_worse_than_sparse_lts_on_boston():
    case = reference.case("sparse_lts_boston", "sparse_lts")
    data, alphas, h = reference.frame("sparse_lts_boston"), case["alphas"], case["h"]
    model = rs.PenalizedLTS.from_formula(
        "medv ~ .", data, penalty="lasso", standardize=False
    )

    path = model.fit_path(np.divide(alphas, 2))

    squares = np.sort(
        (data[["medv"]].to_numpy() - path.predict(data).to_numpy()).T ** 2
    )
    sizes = path.params.iloc[:, 1:].abs().sum(axis=1).to_numpy()
    theirs_way = squares[:, :h].sum(axis=1) + h * np.array(alphas) * sizes
    assert model.h == h
    assert path.converged.all()
    assert_allclose(2 * h * path.objective, theirs_way)
    assert (theirs_way <= np.array(case["objective"]) * (1 + 1e-8)).all()


@pytest.mark.parametrize("seed", range(4))
def test_raw_lasso_fit_is_the_best_over_all_subsets(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((10, 4))
    y = X[:, 0] + rng.standard_t(2, 10)

    def objective(rows):
        lasso = Lasso(alpha=0.1, tol=1e-12, max_iter=100_000).fit(X[rows], y[rows])
        resid = y[rows] - lasso.predict(X[rows])
        return np.mean(resid**2) / 2 + 0.1 * np.abs(lasso.coef_).sum()

    raw = rs.PenalizedLTS(y, X, penalty="lasso", standardize=False).fit(0.1).raw

    best = min(objective(list(rows)) for rows in combinations(range(10), 8))
    assert raw.objective == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize("penalty", [rs.MCP(), rs.SCAD()], ids=repr)
def test_raw_fit_is_stationary_on_its_nearest_rows(penalty):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (60, 100)) * np.arange(1, 101)  # No cell is wild.
    y = X[:, 0] * 3 - X[:, 1] + 0.3 * rng.standard_normal(60) + 9 * (np.arange(60) < 8)

    raw = rs.PenalizedLTS(y, X, penalty=penalty).fit(0.12).raw

    resid, coef = raw.resid.to_numpy(), raw.slopes * X.std(axis=0)
    rows = np.sort(np.argsort(np.abs(resid))[:45])
    gradient = resid[rows] @ X[rows] / X.std(axis=0) / 45
    slope = np.sign(coef) * penalty.derivative(coef, 0.12)
    assert raw.subset.tolist() == rows.tolist()
    assert abs(resid[rows].mean()) < 1e-7
    assert_allclose(gradient[coef != 0], slope[coef != 0], atol=1e-7)
    assert np.abs(gradient[coef == 0]).max() <= 0.12 + 1e-7
    expected = np.mean(resid[rows] ** 2) / 2 + penalty.value(coef, 0.12).sum()
    assert raw.objective == pytest.approx(expected)


@pytest.mark.parametrize(("n", "p"), [(100, 1000), (2500, 20)])
def test_default_fit_finds_the_planted_rows_and_columns(n, p):
    sample = simulate(n, p, share=0.2, leverage=True, seed=1)

    fit = rs.PenalizedLTS(sample.y, sample.X).fit()

    assert fit.converged
    assert set(np.flatnonzero(sample.bad)) <= set(fit.outliers)
    assert len(fit.outliers) <= 0.24 * n
    assert set(np.flatnonzero(sample.effects)) <= set(fit.support)
    assert sample.test_error(fit.params) < 0.35


def test_reported_fit_is_penalized_ols_without_the_outliers(sample, fit):
    y, X = sample.y[fit.inliers], sample.X[fit.inliers]

    plain = rs.PenalizedOLS(y, X).fit(fit.alpha)

    assert_allclose(fit.params, plain.params, atol=1e-7)
    assert_allclose(fit.fittedvalues, plain.predict(sample.X), atol=1e-6)
    assert fit.nobs == 80
    assert f"{fit.outliers[0]}" in str(fit.summary())


def test_threads_change_nothing(sample, fit):
    serial = rs.PenalizedLTS(sample.y, sample.X).fit(n_jobs=1)

    assert serial.raw.params.equals(fit.raw.params)
    assert serial.params.equals(fit.params)


def test_a_search_dealt_to_threads_gives_the_path_of_one():
    y, X, *_ = simulate(150, 400, share=0.1, leverage=True, seed=0)
    model = rs.PenalizedLTS(y, X)

    one, three = (model.fit_path([0.4, 0.2], n_jobs=n_jobs) for n_jobs in (1, 3))

    assert one.params.equals(three.params)


def test_a_raw_fit_of_many_columns_is_the_lasso_of_its_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((240, 160))
    y = X.sum(axis=1) + rng.standard_t(2, 240)
    model = rs.PenalizedLTS(y, X, penalty="lasso", standardize=False)

    raw = model.fit_path([0.1], tol=1e-10).raw(0)

    lasso = Lasso(alpha=0.1, tol=1e-12, max_iter=100_000)
    assert len(raw.selected) > 100
    assert_allclose(
        raw.slopes, lasso.fit(X[raw.subset], y[raw.subset]).coef_, atol=1e-6
    )


def test_many_unpenalised_columns_do_not_inflate_the_largest_alpha():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 40))
    y = 10 * X[:, :30].sum(axis=1) + X[:, 30] + 0.1 * rng.standard_normal(200)

    path = rs.PenalizedLTS(y, X, penalty_weights=np.arange(40) // 30).fit_path(
        n_alphas=1
    )

    assert 0.2 < path.alpha_max < 1.3  # The one penalised effect is 1.
    assert path.n_selected[0] == 30


def test_a_comparison_labels_the_raw_fit(fit):
    table = rs.compare({"trimmed": fit.raw, "final": fit}).tables[0].frame

    assert table.loc["Fit", ""].dropna().to_dict() == {"trimmed": "raw"}


@pytest.mark.parametrize("wild", [-1e12, 1e300])
def test_how_far_the_outliers_lie_does_not_matter(wild):
    y, X, bad, _ = simulate(80, 30, share=0.1, leverage=False, seed=2)
    X[np.flatnonzero(bad)[:3], :4] = 30
    moderate = rs.PenalizedLTS(y, X).fit()
    X[np.flatnonzero(bad)[:3], :4] = 1e12

    extreme = rs.PenalizedLTS(np.where(bad, wild, y), X).fit()

    assert extreme.outliers.equals(moderate.outliers)
    assert_allclose(extreme.params, moderate.params, atol=1e-7)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_do_not_matter(sample, fit, unit):
    scaled = rs.PenalizedLTS(sample.y * unit, (sample.X + 1e6) * unit).fit()

    assert scaled.outliers.equals(fit.outliers)
    assert_allclose(scaled.slopes, fit.slopes, atol=1e-6)


def test_groups_of_dummies_are_selected_whole():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.choice(list("abcd"), 120), "x": rng.normal(size=120)})
    data["noise"] = rng.choice(list("uvw"), 120)
    data["y"] = 2 * (data.g == "c") + data.x + 0.3 * rng.standard_normal(120)
    data.loc[:14, "y"] -= 15

    fit = rs.PenalizedLTS.from_formula("y ~ .", data, groups="terms").fit(0.1)

    assert sorted(fit.selected_terms) == ["g", "x"]
    assert len(fit.raw.selected) == len(fit.selected) == 4
    assert set(range(15)) <= set(fit.outliers)


def test_rows_off_an_exact_fit_are_the_outliers():
    X = np.random.default_rng(0).standard_normal((40, 6))
    y = 1 + 2 * X[:, 0] + (np.arange(40) < 5) * np.arange(3, 43)

    with pytest.warns(rs.DataWarning, match="Exact fit"):
        fit = rs.PenalizedLTS(y, X).fit()

    assert fit.outliers.tolist() == list(range(5))
    assert fit.scale == 0
    assert_allclose(fit.params, [1, 2, 0, 0, 0, 0, 0], atol=1e-8)


@pytest.mark.parametrize("alpha", [None, 0.1])
@pytest.mark.parametrize(
    ("zeros", "message"),
    [
        (0.8, "120 of the 150 rows share one value of y"),
        (1.0, "response y is constant"),
    ],
)
def test_only_a_constant_response_is_called_constant(zeros, message, alpha):
    X = np.random.default_rng(0).standard_normal((150, 6))
    y = np.maximum(X[:, 0] - np.quantile(X[:, 0], zeros), 0) ** 0.1

    with pytest.warns(rs.DataWarning, match=message) as caught:
        fit = rs.PenalizedLTS(y, X).fit(alpha)

    assert len(caught) == 1
    assert list(fit.outliers) == list(np.flatnonzero(y))
    assert "standard deviations" not in " ".join(fit.summary().notes)


def test_an_exact_fit_of_every_row_speaks_of_no_outliers():
    X = np.random.default_rng(0).standard_normal((40, 6))

    with pytest.warns(rs.DataWarning, match=r"40 of the 40 rows .* plane for y\.$"):
        rs.PenalizedLTS(1 + 2 * X[:, 0], X).fit()


def test_a_path_holds_raw_fits_and_gives_reweighted_ones(sample):
    path = rs.PenalizedLTS(sample.y, sample.X).fit_path(n_alphas=12, max_selected=10)

    fit = path.at(path.alphas[4])

    assert path.n_selected[0] == 0
    assert path.n_selected.max() <= 10
    assert "more than 10" in path.stop
    assert (np.diff(path.objective) <= 0).all()
    assert_allclose(fit.raw.params, path.params.iloc[4])
    assert_allclose(path.predict().iloc[:, 4], fit.raw.predict(sample.X))
    assert fit.alpha == path.alphas[4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.ones(80)}, "no weights"),
        ({"h": 0.4}, "half"),
        ({"h": 81}, "range"),
    ],
)
def test_senseless_options_are_refused(sample, options, message):
    with pytest.raises(ValueError, match=message):
        rs.PenalizedLTS(sample.y, sample.X, **options)


def test_a_residual_too_large_to_standardise_is_infinite(sample):
    y = np.where(sample.bad, 1e308, sample.y / 100)

    fit = rs.PenalizedLTS(y, sample.X).fit()

    assert np.array_equal(np.isposinf(fit.resid_standardized), sample.bad)


def test_the_known_outliers_of_wood_are_found():
    fit = rs.PenalizedLTS.from_formula("y ~ .", reference.frame("lts_wood")).fit()

    assert fit.outliers.tolist() == [3, 5, 7, 18]


def test_rows_are_classed_by_distances_in_the_selected_columns(sample, fit):
    influence = fit.get_influence()

    design = np.column_stack([np.ones(80), sample.X[:, fit.support]])
    inverse = np.linalg.inv(design[fit.inliers].T @ design[fit.inliers])
    assert_allclose(
        influence.hat_matrix_diag, np.sum(design @ inverse * design, axis=1)
    )
    assert (influence.classes[sample.bad] == "bad leverage").all()
    assert (influence.classes[~sample.bad] == "regular").mean() > 0.8
    assert set(influence.distance_columns) <= set(fit.selected)


def test_a_fit_that_selects_nothing_has_only_vertical_outliers(sample):
    fit = rs.PenalizedLTS(sample.y, sample.X).fit(100.0)

    assert fit.selected.empty
    assert set(fit.get_influence().classes) == {"regular", "vertical outlier"}


def test_results_have_the_members_of_their_reweighted_fit_for_all_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 6))
    y = X[:, 0] + rng.normal(size=80) / 3 + 9 * (np.arange(80) < 8)

    fit = rs.PenalizedLTS(y, X).fit()

    assert {n for n in dir(fit.reweighted) if n[0] != "_"} <= set(dir(fit))
    assert not {"problem", "solution", "refit_of"} & set(dir(fit.reweighted))
    held_out = fit.cv_fittedvalues
    assert held_out.drop(fit.outliers).equals(fit.reweighted.cv_fittedvalues)
    assert held_out[fit.outliers].equals(fit.fittedvalues[fit.outliers])
