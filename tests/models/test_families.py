"""The negative binomial, gamma and Tweedie families."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

import robustsparse as rs
from robustsparse.sklearn import PenalizedRegressor
from tests.from_r.data import BOSTON, VISITS, assert_same_params, public, stored
from tests.penalty_formulas import GAMMA, penalty_slope

NAMES = ["negativebinomial", "gamma", "tweedie"]
OBJECTS = {
    "negativebinomial": sm.families.NegativeBinomial(alpha=0.7),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.3),
}
DATA = {"negativebinomial": VISITS, "gamma": BOSTON, "tweedie": VISITS}


def draw(family, n, p, seed=0):
    """Return a response with three effects and a dispersion of 0.5, and its columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    mean = np.exp(1 + X[:, :3] @ [0.6, -0.6, 0.5])
    if family == "tweedie":
        return rng.gamma(rng.poisson(4 * mean**0.5), mean**0.5 / 4), X
    amounts = mean * rng.gamma(2, 0.5, n)
    return amounts if family == "gamma" else rng.poisson(amounts), X


@pytest.mark.parametrize("name", NAMES)
def test_without_a_penalty_the_fit_is_that_of_statsmodels(name):
    (y, X), family = DATA[name], OBJECTS[name]
    shifts = {"exposure": 1.0 + np.arange(len(y)) % 3, "offset": np.cos(y.index.values)}
    fit = rs.PenalizedGLM(y, X, family=family, **shifts).fit(0, cov_type="nonrobust")
    theirs = sm.GLM(y, sm.add_constant(X), family, **shifts).fit(tol=1e-14)
    assert_same_params(fit.params, theirs.params.to_numpy(), X)
    for number in ("deviance", "null_deviance", "pearson_chi2", "scale"):
        assert_allclose(getattr(fit, number), getattr(theirs, number), rtol=1e-5)
    assert_allclose(fit.bse, theirs.bse, rtol=1e-4)
    assert_allclose(fit.predict(X, **shifts), theirs.mu, rtol=1e-5)


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, 3)])
def test_the_estimated_dispersion_is_that_of_statsmodels(rows):
    pupils, formula = public("MASS", "quine")[rows], "Days ~ Eth + Sex + Age + Lrn"
    fit = rs.PenalizedGLM.from_formula(formula, pupils, family=NAMES[0]).fit(0)
    theirs = sm.NegativeBinomial.from_formula(formula, pupils).fit(
        method="newton", disp=False
    )
    assert_allclose([*fit.params, fit.family_parameter], theirs.params, atol=1e-6)
    assert_allclose(fit.llf, theirs.llf)


@pytest.mark.parametrize("name", NAMES)
def test_lasso_paths_match_glum(name):
    glum, (y, X) = stored("glum"), DATA[name]
    model = rs.PenalizedGLM(y, X, family=OBJECTS[name], penalty="lasso")
    path = model.fit_path(glum["alphas"], tol=1e-9)
    assert_same_params(path.params, np.array(glum[f"{name} lasso"]), X)


@pytest.mark.parametrize("penalty", ["mcp", "scad"])
@pytest.mark.parametrize("name", NAMES)
def test_a_wide_fit_meets_its_optimality_conditions(name, penalty):
    (y, X), family = draw(name, 120, 300), OBJECTS[name]
    fit = rs.PenalizedGLM(y, X, family=family, penalty=penalty).fit(cv=5)
    Z, mean = (X - X.mean(0)) / X.std(0), fit.fittedvalues.to_numpy()

    def score(mean):
        return (y - mean) * mean / family.variance(mean) / y.size

    weights = (score(mean * np.exp(-1e-5)) - score(mean * np.exp(1e-5))) / 2e-5
    curvature = 1.0 if name == "gamma" else weights @ Z**2
    coef, gradient = fit.slopes * X.std(0), score(mean) @ Z
    slope = penalty_slope(penalty, curvature * abs(coef), fit.alpha, GAMMA[penalty])
    assert (
        abs(gradient - np.sign(coef) * slope) - fit.alpha * (coef == 0)
    ).max() < 1e-7
    assert (fit.pvalues.iloc[1:4] < 0.05).all()


@pytest.mark.parametrize(
    ("name", "power"), [("gamma", 2), *(("tweedie", p) for p in (1.2, 1.5, 1.9))]
)
def test_the_likelihood_of_amounts_is_at_the_likeliest_dispersion(name, power):
    y, X = draw(name, 80, 3)
    family = name if name == "gamma" else sm.families.Tweedie(var_power=power)
    fit = rs.PenalizedGLM(y, X, family=family).fit(0.01)
    mean, events = fit.fittedvalues.to_numpy(), np.arange(1, 400)[:, None]

    def loss(scale):
        if name == "gamma":
            return -stats.gamma.logpdf(y, 1 / scale, scale=mean * scale).sum()
        rate, shape = (
            mean ** (2 - power) / scale / (2 - power),
            (2 - power) / (power - 1),
        )
        sizes = stats.gamma.pdf(y + (y == 0), events * shape, scale=mean / rate / shape)
        density = (stats.poisson.pmf(events, rate) * sizes).sum(axis=0)
        return -np.where(y > 0, np.log(density), -rate).sum()

    assert_allclose(fit.llf, -optimize.minimize_scalar(loss, bounds=(0.2, 3)).fun, 1e-7)


def test_wide_data_neither_hide_nor_invent_overdispersion():
    models = (
        rs.PenalizedGLM(*draw(NAMES[0], 200, 500, seed), family=NAMES[0])
        for seed in range(9)
    )
    found = [model.fit(10.0).family_parameter for model in models]
    assert 0.4 < np.median(found) < 0.6
    assert min(found) > 0.2


def test_one_dispersion_serves_a_path_its_tuning_and_its_fits():
    model = rs.PenalizedGLM(*draw(NAMES[0], 100, 200), family=NAMES[0])
    tuned = model.fit(cv=3)
    given = sm.families.NegativeBinomial(alpha=tuned.family_parameter)
    fixed = rs.PenalizedGLM(model.endog, model.exog, family=given).fit(cv=3)
    assert_allclose(fixed.cv["mean"], tuned.cv["mean"])
    assert_allclose(model.fit(tuned.alpha).params, tuned.params, atol=1e-7)


@pytest.mark.parametrize("level", [2, 1e6])
def test_counts_that_vary_too_little_give_the_poisson_fit(level):
    X = np.random.default_rng(0).normal(size=(100, 4))
    y = np.round(level * np.exp(X[:, 0] / 2))
    fits = [rs.PenalizedGLM(y, X, family=f).fit(0) for f in ("poisson", NAMES[0])]
    assert_allclose(fits[1].params, fits[0].params, atol=1e-6)
    assert_allclose(fits[1].llf, fits[0].llf, atol=1e-3)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
@pytest.mark.parametrize("name", NAMES[1:])
def test_the_units_of_amounts_move_only_the_intercept(name, unit):
    y, X = draw(name, 100, 8)
    plain, scaled = (
        rs.PenalizedGLM(v, X, family=name).fit(cv=3) for v in (y, y * unit)
    )
    assert_allclose(scaled.slopes, plain.slopes, atol=1e-6)
    assert_allclose(scaled.bse, plain.bse, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_sparse_and_counted_rows_give_the_same_fit(name):
    y, X = draw(name, 150, 5)
    X, counts = X * (abs(X) > 0.5), 1 + np.arange(150) % 3
    long = rs.PenalizedGLM(y.repeat(counts), X.repeat(counts, 0), family=name).fit(0.02)
    short = rs.PenalizedGLM(y, sparse.csc_array(X), family=name, freq_weights=counts)
    short = short.fit(0.02)
    assert_allclose(short.params, long.params, atol=1e-6)
    assert_allclose([short.llf, short.scale], [long.llf, long.scale], rtol=1e-6)
    assert_allclose(short.bse, long.bse, rtol=1e-4)


@pytest.mark.parametrize("remove_data", [False, True])
@pytest.mark.parametrize("family", [*NAMES, OBJECTS["tweedie"]])
def test_a_saved_fit_keeps_its_family(family, remove_data, tmp_path):
    y, X = draw(family if family in NAMES else "tweedie", 80, 5)
    fit = rs.PenalizedGLM(y, X, family=family).fit(cv=3)
    fit.save(tmp_path / "fit", remove_data=remove_data)
    loaded = rs.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(fit.summary())
    assert (loaded.family_parameter, loaded.scale) == (fit.family_parameter, fit.scale)
    assert (
        loaded.get_prediction(X)
        .summary_frame()
        .equals(fit.get_prediction(X).summary_frame())
    )


def test_gamma_intervals_cover_small_and_large_amounts_alike():
    y, X = draw("gamma", 4000, 5)
    fit = rs.PenalizedGLM(y[:1000], X[:1000], family="gamma").fit(cv=5)
    frame, y = fit.get_prediction(X[1000:]).summary_frame(0.1), y[1000:]
    covered = (frame["obs_ci_lower"] < y) & (y < frame["obs_ci_upper"])
    shares = covered.groupby(frame["mean"] > frame["mean"].median()).mean()
    assert_allclose(shares, 0.9, atol=0.03)


@pytest.mark.parametrize("name", NAMES)
def test_the_estimator_takes_each_family(name):
    y, X = draw(name, 80, 5)
    predicted = PenalizedRegressor(0.05, loss=name).fit(X, y).predict(X)
    assert_allclose(predicted, rs.PenalizedGLM(y, X, family=name).fit(0.05).predict())


def test_a_poisson_fit_of_overdispersed_counts_names_the_better_family():
    data = draw(NAMES[0], 200, 5)
    poisson, better = (
        rs.PenalizedGLM(*data, family=f).fit(0.05) for f in ("poisson", NAMES[0])
    )
    assert 'family="negativebinomial"' in str(poisson.summary())
    assert "times as much" not in str(better.summary())


@pytest.mark.parametrize(
    ("y", "family", "message"),
    [
        ([1, 0, 2], "gamma", 'must be positive.* 0 in row 1.*family="tweedie"'),
        ([1, -1, 2], "tweedie", "cannot be negative.* -1 in row 1"),
        ([0, 0, 0], "tweedie", "always zero"),
        ([1, -1, 2], "negativebinomial", "cannot be negative"),
        ([1, 1, 2], sm.families.Gamma(), "not Gamma with the InversePower link"),
        ([1, 1, 2], sm.families.Tweedie(), "between 1 and 2, not 1"),
        ([1, 1, 2], sm.families.NegativeBinomial(alpha=0), "above 0, not 0"),
    ],
)
def test_what_a_family_cannot_have_is_refused(y, family, message):
    with pytest.raises(ValueError, match=message):
        rs.PenalizedGLM(y, np.eye(3), family=family)


@pytest.mark.parametrize("name", NAMES)
def test_a_constant_response_is_its_own_fit(name):
    X = draw(name, 30, 4)[1]
    with pytest.warns(UserWarning, match="constant"):
        fit = rs.PenalizedGLM(np.full(30, 3.0), X, family=name).fit()
    assert_allclose(fit.params, [np.log(3), 0, 0, 0, 0], atol=1e-9)
    assert "0 of 4" in str(fit.summary())
