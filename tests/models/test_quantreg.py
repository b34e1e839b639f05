"""PenalizedQuantReg against linear programmes, duality and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from scipy.stats import norm

import robustsparse as rs
from robustsparse.path.simplex import columns, iterations
from robustsparse.path.simplex import stepper as simplex
from tests.heavy_tails import simulate
from tests.penalty_formulas import penalty_slope


def check(resid, q):
    return resid * (q - (resid < 0))


def least_objective(x, y, q, costs, weights=None, intercept=True):
    """Minimise the mean check loss plus costs @ |slopes| with HiGHS."""
    nobs = len(y)
    weights = np.full(nobs, 1 / nobs) if weights is None else weights / weights.sum()
    # The dual programme is the smaller one.
    rows = sparse.csr_array(x.T)
    answer = linprog(
        -y,
        A_ub=sparse.vstack([rows, -rows]) * nobs,
        b_ub=np.tile(costs, 2) * nobs,
        A_eq=np.ones((1, nobs)) if intercept else None,
        b_eq=[0.0] if intercept else None,
        bounds=np.outer(weights, [q - 1, q]),
        options={"primal_feasibility_tolerance": 1e-10},
    )
    assert answer.status == 0
    return -answer.fun


def best_violation(z, resid, q, coef, slopes, ridge):
    """Return the least optimality residual that any subgradient gives."""
    nobs, size = z.shape
    pinned = np.abs(resid) < 1e-8
    low = np.where(pinned | (resid < 0), q - 1, q)
    high = np.where(pinned | (resid > 0), q, q - 1)
    pull = np.append(np.sign(coef) * slopes + ridge * coef, 0.0)
    room = np.append(np.where(coef == 0, slopes, 0.0), 0.0)
    means, ones = np.vstack([z.T, np.ones(nobs)]) / nobs, np.ones((size + 1, 1))
    answer = linprog(
        np.append(np.zeros(nobs), 1.0),
        A_ub=np.block([[means, -ones], [-means, -ones]]),
        b_ub=np.append(room + pull, room - pull),
        bounds=[*zip(low, high, strict=True), (0, None)],
    )
    return answer.fun


@pytest.mark.parametrize("q", [0.1, 0.5, 0.75])
def test_no_penalty_matches_statsmodels(q):
    x, y = simulate(201, 4)
    theirs = sm.QuantReg(y, sm.add_constant(x)).fit(q=q, p_tol=1e-10, max_iter=10_000)

    fit = rs.PenalizedQuantReg(y, x, q=q).fit(alpha=0)

    assert_allclose(fit.params, theirs.params, atol=1e-4)
    assert fit.objective <= check(theirs.resid, q).mean() + 1e-12
    assert_allclose(fit.prsquared, theirs.prsquared, atol=1e-4)


@pytest.mark.parametrize("kind", ["continuous", "tied", "collinear"])
@pytest.mark.parametrize(
    ("nobs", "size", "q"), [(40, 600, 0.5), (120, 30, 0.9), (2500, 8, 0.3)]
)
def test_lasso_path_solves_the_linear_programme(nobs, size, q, kind):
    x, y = simulate(nobs, size, kind)

    path = rs.PenalizedQuantReg(y, x, q=q, penalty="lasso").fit_path(n_alphas=30)

    assert path.kkt.max() < 1e-8
    for step in (0, 4, 15, 29):
        params, costs = path.params.iloc[step].to_numpy(), path.alphas[step] * x.std(0)
        resid = y - params[0] - x @ params[1:]
        ours = check(resid, q).mean() + costs @ np.abs(params[1:])
        assert_allclose(ours, least_objective(x, y, q, costs), rtol=1e-8)
        assert_allclose(path.objective[step], ours, rtol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_options_change_the_programme_as_stated(intercept, standardize):
    x, y = simulate(80, 12)
    x *= np.arange(1, 13)
    rng = np.random.default_rng(1)
    weights, offset = rng.integers(0, 4, 80) * 1.0, rng.normal(size=80)
    factors = np.append(0.0, rng.uniform(0.5, 2, 11))

    fit = rs.PenalizedQuantReg(
        y,
        x,
        q=0.3,
        penalty="lasso",
        weights=weights,
        offset=offset,
        penalty_weights=factors,
        intercept=intercept,
        standardize=standardize,
    ).fit(alpha=0.03)

    centered = x - intercept * np.average(x, 0, weights)
    spread = np.sqrt(np.average(centered**2, 0, weights)) if standardize else 1.0
    costs, slopes = 0.03 * factors * spread, fit.params.to_numpy()[-12:]
    resid = y - offset - fit.params.get("Intercept", 0.0) - x @ slopes
    ours = np.average(check(resid, 0.3), weights=weights) + costs @ np.abs(slopes)
    best = least_objective(x, y - offset, 0.3, costs, weights, intercept)
    assert_allclose([ours, fit.objective], best, rtol=1e-8)


@pytest.mark.parametrize("kind", ["continuous", "tied"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.9, 0.3])
@pytest.mark.parametrize("penalty", ["mcp", "scad", "lasso"])
@pytest.mark.parametrize(("nobs", "size"), [(50, 90), (400, 10)])
def test_fit_is_stationary(nobs, size, penalty, l1_ratio, kind):
    x, y = simulate(nobs, size, kind)
    model = rs.PenalizedQuantReg(y, x, q=0.6, penalty=penalty, l1_ratio=l1_ratio)

    fit = model.fit(alpha=0.03 / l1_ratio)

    coef = fit.params.to_numpy()[1:] * x.std(0) / fit.sparsity
    slopes = penalty_slope(penalty, np.abs(coef), 0.03)
    ridge = fit.alpha * (1 - l1_ratio)
    z = (x - x.mean(0)) / x.std(0)
    assert fit.converged
    assert fit.df_model > 0
    assert best_violation(z, fit.resid.to_numpy(), 0.6, coef, slopes, ridge) < 1e-7
    assert best_violation(z, fit.resid.to_numpy(), 0.6, coef, slopes / 2, ridge) > 1e-4


def test_a_ridge_path_may_end_at_zero():
    x, y = simulate(60, 20)
    model = rs.PenalizedQuantReg(y, x, penalty="lasso", l1_ratio=0.05)

    path = model.fit_path([1.0, 0.0])

    assert_allclose(path.objective[1], least_objective(x, y, 0.5, np.zeros(20)))


def test_a_long_saturated_ridge_path_keeps_its_accuracy():
    x, y = simulate(110, 400, "tied")
    assert rs.PenalizedQuantReg(y, x, l1_ratio=0.8).fit_path().kkt.max() < 1e-8


def test_rare_dummies_far_from_the_fit_are_found_on_tall_data():
    x, y = simulate(3000, 4)
    rare = np.arange(3000)[:, None] % 500 == np.arange(3)
    x, y = np.hstack([x, rare]), y + rare @ [40.0, -25.0, 9.0]

    fit = rs.PenalizedQuantReg(y, x, penalty="lasso").fit(alpha=1e-3)

    assert_allclose(fit.objective, least_objective(x, y, 0.5, 1e-3 * x.std(0)))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "kind", [np.asarray, sparse.csr_array], ids=["dense", "sparse"]
)
def test_a_factor_of_many_levels_solves_the_programme(kind, intercept):
    rng = np.random.default_rng(0)
    level = np.minimum(rng.integers(110, size=700), 90)  # The last level is common.
    x = np.hstack([rng.normal(size=(700, 3)), level[:, None] == np.arange(1, 91)])
    y = (x @ rng.normal(size=93) + rng.normal(size=700)).round(1)
    model = rs.PenalizedQuantReg(y, kind(x), penalty="lasso", intercept=intercept)

    path = model.fit_path(n_alphas=12)

    spread = np.sqrt(np.mean((x - intercept * x.mean(0)) ** 2, axis=0))
    for step in (4, 11):
        costs = path.alphas[step] * spread
        best = least_objective(x, y, 0.5, costs, intercept=intercept)
        assert_allclose(path.objective[step], best, rtol=1e-8)
    assert path.n_selected[-1] > 80


@pytest.mark.parametrize("l1_ratio", [1.0, 0.99])
def test_a_rush_of_columns_is_cut_short_and_ends_stationary(l1_ratio, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 130))
    y = x[:, :100] @ rng.normal(size=100) + rng.standard_t(3, 600)
    found, leap = [], simplex.leap
    monkeypatch.setattr(simplex, "leap", lambda *a: found.append(leap(*a)) or found[-1])
    model = rs.PenalizedQuantReg(y, x, l1_ratio=l1_ratio)

    fit = model.fit(alpha=0.04 / l1_ratio)

    coef = fit.params.to_numpy()[1:] * x.std(0) / fit.sparsity
    slopes, ridge = penalty_slope("mcp", np.abs(coef), 0.04), fit.alpha * (1 - l1_ratio)
    z = (x - x.mean(0)) / x.std(0)
    assert any(point is not None for point in found)
    assert best_violation(z, fit.resid.to_numpy(), 0.5, coef, slopes, ridge) < 1e-7


def test_sparse_and_dense_designs_agree():
    x, y = simulate(300, 40)
    x *= x > 1.5

    dense, packed = (
        rs.PenalizedQuantReg(y, exog).fit(alpha=0.02)
        for exog in (x, sparse.csr_array(x))
    )

    assert_allclose(packed.params, dense.params, atol=1e-9)


def test_the_order_of_tied_rows_does_not_set_the_grid():
    x, y = simulate(100, 5, "tied")
    forward = rs.PenalizedQuantReg(y, x).fit_path(n_alphas=2)
    backward = rs.PenalizedQuantReg(y[::-1], x[::-1]).fit_path(n_alphas=2)
    assert_allclose(forward.alphas, backward.alphas)


@pytest.mark.parametrize("q", [0.2, 0.5, 0.9])
def test_sparsity_estimates_the_reciprocal_density(q):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 2))
    y = 5 * x[:, 0] + 2 * rng.normal(size=20_000)

    fit = rs.PenalizedQuantReg(y, x, q=q).fit(alpha=0.01)

    assert_allclose(fit.sparsity, 2 / norm.pdf(norm.ppf(q)), rtol=0.1)
    assert_allclose((fit.resid < 0).mean(), q, atol=1e-3)


def test_a_column_that_sets_the_spread_is_selected_only_off_the_median():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(600, 30))
    y = 3 * x[:, 0] + (0.2 + 3 * x[:, 1]) * rng.normal(size=600)

    median, upper = (
        rs.PenalizedQuantReg(y, x, q=q).fit(select="ebic") for q in (0.5, 0.9)
    )

    assert "x1" in median.selected
    assert "x2" not in median.selected
    oracle = sm.QuantReg(y, sm.add_constant(x[:, upper.support])).fit(q=0.9)
    assert list(upper.selected[:2]) == ["x1", "x2"]
    assert_allclose(upper.refit().params[["x1", "x2"]], oracle.params[1:3], rtol=1e-3)


def test_wild_responses_just_beyond_the_quantile_do_not_set_the_sparsity():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 3))
    y = x[:, 0] + rng.normal(size=100) + 1000 * (np.arange(100) < 11)
    assert rs.PenalizedQuantReg(y, x, q=0.8).fit(alpha=0.05).sparsity < 20


def test_cross_validation_scores_the_held_out_check_loss():
    x, y = simulate(61, 6)
    folds = np.arange(61) % 3

    def model(rows):
        return rs.PenalizedQuantReg(y[rows], x[rows], q=0.37, penalty="lasso")

    with pytest.warns(rs.DataWarning, match="smallest"):
        fit = model(slice(None)).fit(cv=folds, alphas=[0.15, 0.05])

    resid = np.empty(61)
    for fold in range(3):
        test = folds == fold
        resid[test] = y[test] - model(~test).fit(alpha=0.05).predict(x[test])
    assert_allclose(fit.cv["mean"].iloc[1], check(resid, 0.37).mean())


def test_pausing_for_interrupts_changes_nothing(monkeypatch):
    x, y = simulate(60, 80)
    whole = rs.PenalizedQuantReg(y, x).fit_path(n_alphas=20)

    def one_view(*args):
        return iterations.follow(*args[:-2], 0.0, args[-1])

    monkeypatch.setattr(simplex, "follow", one_view)
    monkeypatch.setattr(simplex, "SPECULATION", 0)
    paused = rs.PenalizedQuantReg(y, x).fit_path(n_alphas=20)

    assert_allclose(paused.params.iloc[:8], whole.params.iloc[:8], atol=1e-9)
    assert paused.kkt.max() < 1e-8


def test_kernels_have_one_signature():
    x, y = simulate(40, 5)
    x.flags.writeable = y.flags.writeable = False
    rs.PenalizedQuantReg(y, x, q=np.float32(0.5), l1_ratio=0.5).fit(cv=2)
    rs.PenalizedQuantReg(y, sparse.csc_array(x), penalty="lasso").fit(alpha=0)
    assert len(iterations.follow.signatures) == 1
    assert len(columns.gather.signatures) == 1


@pytest.mark.parametrize("q", [0, 1, -0.1, 50, np.nan, "median"])
def test_a_quantile_out_of_range_is_refused(q):
    x, y = simulate(20, 3)
    with pytest.raises(ValueError, match="q must be above 0 and below 1"):
        rs.PenalizedQuantReg(y, x, q=q)


def test_groups_are_refused_with_the_reason():
    x, y = simulate(20, 3)
    with pytest.raises(ValueError, match=r"cone programme.*PenalizedRLM"):
        rs.PenalizedQuantReg(y, x, groups=[0, 0, 1])


def test_a_wide_search_ends_early_and_chooses_the_same():
    x, y = simulate(70, 100)
    model = rs.PenalizedQuantReg(y, x)

    fit = model.fit(cv=4)
    whole = model.fit(cv=4, alphas=model.fit_path().alphas)

    assert len(fit.cv) < len(whole.cv)
    assert_allclose(fit.params, whole.params)


@pytest.mark.parametrize("remove_data", [False, True])
def test_a_lasso_path_finds_the_sparsity_when_it_is_needed(remove_data, tmp_path):
    x, y = simulate(80, 6)
    eager = rs.PenalizedQuantReg(y, x, penalty="mcp").fit(alpha=0.1)
    model = rs.PenalizedQuantReg(y, x, penalty="lasso")
    path, fit = model.fit_path(), model.fit(alpha=0.1)
    fit.save(tmp_path / "fit", remove_data=remove_data)

    assert path.at(0.1).sparsity == eager.sparsity
    x[:, 0] = 0.0
    assert fit.sparsity == rs.load(tmp_path / "fit").sparsity == eager.sparsity


@pytest.mark.parametrize("discrete", [False, True], ids=["vertex", "ties"])
def test_a_fit_resumed_from_the_path_solves_the_programme(discrete):
    x, y = simulate(90, 30)
    x, y = (1.0 * (x > 0.5), y.round()) if discrete else (x, y)
    model = rs.PenalizedQuantReg(y, x, penalty="lasso")
    path = model.fit_path(n_alphas=12)
    between = np.sqrt(path.alphas[1:] * path.alphas[:-1])

    resumed = [path.at(alpha).objective for alpha in between]

    assert_allclose(resumed, model.fit_path(between).objective, rtol=1e-9)


def test_tuning_hundreds_of_rows_and_columns_stops_once_it_overfits():
    x, y = simulate(400, 300)
    model = rs.PenalizedQuantReg(y, x)

    fit = model.fit(cv=3)
    grid = fit.path.alphas[0] * np.geomspace(1, 1e-3, 100)
    longer = model.fit(cv=3, alphas=grid[: len(fit.cv) + 3])

    assert 3 * fit.df_model < fit.path.n_selected[-1] < 150
    assert fit.alpha == pytest.approx(longer.alpha)
    assert_allclose(fit.params, longer.params, atol=1e-8)
