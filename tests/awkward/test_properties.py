"""What theory says must hold for any data, on examples that Hypothesis draws."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robustsparse as rs
from tests.awkward.cases import Case, cases, of_the_path_engine, trimming
from tests.robust.lqs.oracle import KINDS, brute_force, small_problem

# Shrinking a seed explains nothing, and takes minutes.
quick = settings(
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
)
seeds = st.integers(0, 2**16)
penalties = st.sampled_from(["lasso", "mcp", "scad"])
factors = st.builds(
    lambda sign, power: sign * 10.0**power, st.sampled_from([1, -1]), st.floats(-30, 30)
)
shifts = st.floats(-1e3, 1e3)


def several(strategy, size):
    return st.lists(strategy, min_size=size, max_size=size).map(np.array)


def orders(size):
    return st.permutations(range(size)).map(np.array)


# An odd count, so that the median is one point.
NOBS, WIDTH = 61, 6
TIGHT = {"tol": 1e-9, "n_jobs": 1}
SHORT = {"n_alphas": 12, "alpha_min_ratio": 0.15, **TIGHT}


def slopes(path):
    return path.params.drop(columns="Intercept", errors="ignore").to_numpy()


@of_the_path_engine
@quick
@given(seeds, penalties, orders(NOBS), orders(WIDTH))
def test_a_path_ignores_the_order_of_rows_and_columns(case, seed, penalty, rows, cols):
    y, X = case.data(NOBS, WIDTH, seed)
    path = case.model(y, X, penalty=penalty).fit_path(**SHORT)

    moved = case.model(y[rows], X[rows][:, cols], penalty=penalty).fit_path(**SHORT)

    assert_allclose(moved.alphas, path.alphas)
    assert_allclose(slopes(moved), slopes(path)[:, cols], atol=1e-6)


@of_the_path_engine
@quick
@given(seeds, penalties, several(factors, WIDTH), several(shifts, WIDTH))
def test_a_path_follows_the_units_of_columns(case, seed, penalty, units, origins):
    y, X = case.data(NOBS, WIDTH, seed)
    path = case.model(y, X, penalty=penalty).fit_path(**SHORT)

    moved = case.model(y, (X + origins) * units, penalty=penalty).fit_path(**SHORT)

    assert_allclose(moved.alphas, path.alphas)
    assert_allclose(slopes(moved) * units, slopes(path), atol=1e-6)


@cases(
    lambda case: (
        case.response in ("real", "time") and case.is_penalized and not case.trims
    )
)
@quick
@given(seeds, penalties, factors)
def test_a_path_follows_the_units_of_the_response(case, seed, penalty, unit):
    y, X = case.data(NOBS, WIDTH, seed)
    unit = unit if case.response == "real" else abs(unit)
    path = case.model(y, X, penalty=penalty).fit_path(**SHORT)

    scaled = case.model(y * unit, X, penalty=penalty).fit_path(**SHORT)

    change = unit if case.response == "real" else 1.0  # Cox sees only the order.
    assert_allclose(scaled.params / change, path.params, atol=1e-6)


# Copies of a row would tell a mixed model that there is no error.
@cases(lambda case: case.is_penalized and not (case.trims or case.is_mixed))
@quick
@given(seeds, penalties, several(st.integers(1, 4), NOBS), st.floats(0.2, 0.9))
def test_integer_weights_are_repeated_rows(case, seed, penalty, counts, share):
    y, X = case.data(NOBS, WIDTH, seed)
    counts[0] += 1 - counts.sum() % 2
    # An estimated scale allows for the number of rows, which repeating them changes.
    options = {"penalty": penalty} | {
        "PenalizedRLM": {"scale": 0.5},
        "PenalizedQuantReg": {"penalty": "lasso"},
    }.get(case.name, {})
    rows = np.repeat(np.arange(NOBS), counts)
    model = case.model(y[rows], X[rows], **options)
    alpha = share * model.fit_path(n_alphas=1).alphas[0]

    fit = case.model(y, X, weights=counts, **options).fit(alpha, **TIGHT)

    assert_allclose(fit.params, model.fit(alpha, **TIGHT).params, atol=1e-6)


def assert_trimmed_path_follows(seed, penalty, rows, cols, units, unit):
    y, X = Case("PenalizedLTS").data(24, 3, seed)
    path = rs.PenalizedLTS(y, X, penalty=penalty).fit_path(**SHORT)
    moved = ((X + 50) * units)[rows][:, cols]

    other = rs.PenalizedLTS(y[rows] * unit, moved, penalty=penalty).fit_path(**SHORT)

    assert_allclose(other.alphas / abs(unit), path.alphas)
    restored = slopes(other) * units[cols] / unit
    assert_allclose(restored, slopes(path)[:, cols], atol=1e-6)


@settings(quick, max_examples=6)
@given(seeds, penalties, several(factors.map(abs), 3), factors.map(abs))
def test_a_trimmed_path_follows_units(seed, penalty, units, unit):
    assert_trimmed_path_follows(seed, penalty, slice(None), slice(None), units, unit)


@pytest.mark.parametrize(
    ("seed", "penalty"), [(65535, "scad"), (0, "mcp"), (2, "lasso")]
)
def test_a_trimmed_search_finds_its_path_in_another_order(seed, penalty):
    # Order and signs change the random starts, so no theory promises this of all data.
    backwards, signs = slice(None, None, -1), np.array([-1.0, 1.0, -1.0])
    assert_trimmed_path_follows(seed, penalty, backwards, backwards, signs, -1.0)


@quick
@given(seeds, orders(20), orders(3), several(factors, 3), several(shifts, 3), factors)
def test_a_proven_optimum_follows_order_and_units(seed, rows, cols, units, at, unit):
    y, X = Case("LeastQuantile").data(20, 3, seed)
    fit = rs.LeastQuantile(y, X).fit("exact")

    other = rs.LeastQuantile(y[rows] * unit, ((X + at) * units)[rows][:, cols])
    other = other.fit("exact")

    assert fit.status == other.status == "optimal"
    assert_allclose(other.objective / abs(unit), fit.objective)
    assert_allclose(other.slopes * units[cols] / unit, fit.slopes[cols], atol=1e-7)


@trimming
@quick
@given(seeds, st.integers(16, 40), st.sampled_from(["y", "x", "both", "plane"]))
def test_the_most_wild_rows_that_theory_allows(case, seed, nobs, where):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(nobs, 2))
    y = X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=nobs)
    clean = case.model(y, X)
    n_bad = nobs - (clean.q if case.name == "LeastQuantile" else clean.h)
    wild = 1e12 * rng.uniform(1, 2, (n_bad, 3))
    y, X = y.copy(), X.copy()
    if where != "x":
        y[:n_bad] = 50 * wild[:, 0] if where == "plane" else wild[:, 2]
    if where != "y":
        X[:n_bad] = wild[:, :2]

    fit = case.solve(case.model(y, X))

    assert np.abs(fit.params).max() < 20


@settings(quick, max_examples=60)
@given(
    st.sampled_from(KINDS),
    seeds,
    st.sampled_from(["auto", "exact", "subgradient"]),
    st.sampled_from([0.0, 0.2, 0.8]),
    st.booleans(),
)
@pytest.mark.filterwarnings("ignore::robustsparse.DataWarning")
def test_the_bound_never_exceeds_the_optimum(kind, seed, method, gap, warm_start):
    X, y, q = small_problem(kind, seed)
    model = rs.LeastQuantile(y, X, q=q, intercept=kind != "no intercept")

    fit = model.fit(method, gap=gap, warm_start=warm_start)

    optimum = brute_force(X, y, q)
    assert fit.history["lower_bound"].max() <= optimum + 1e-9
    assert fit.lower_bound <= optimum + 1e-9 <= fit.objective + 2e-9
