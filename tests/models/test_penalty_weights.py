"""Infinite and adaptive penalty weights."""

from functools import partial

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import robustsparse as rs
from tests.from_r.data import BOSTON

MODELS = {
    "linear": rs.PenalizedOLS,
    "no intercept": partial(rs.PenalizedOLS, intercept=False),
    "binomial": lambda y, X, **options: rs.PenalizedGLM(y > 0, X, **options),
    "counts": lambda y, X, **options: rs.PenalizedGLM(
        np.exp(y / 2).round(), X, family="negativebinomial", **options
    ),
    "cox": lambda y, X, **options: rs.PenalizedPHReg(np.exp(-y), X, **options),
    "huber": rs.PenalizedRLM,
    "quantile": rs.PenalizedQuantReg,
}
adaptive = partial(rs.PenalizedOLS, penalty="lasso", penalty_weights="adaptive")


def draw(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) / 2) * rng.uniform(1, 2, p)
    return X[:, :4] @ [0.8, -0.8, 0.6, -0.6] + 1.5 * rng.normal(size=n), X


@pytest.mark.parametrize("shape", [(200, 8), (90, 250)])
@pytest.mark.parametrize("name", MODELS)
def test_an_infinite_weight_is_as_good_as_dropping_the_column(name, shape):
    y, X = draw(*shape)
    kept = np.arange(shape[1]) % 5 != 1
    weights = np.where(kept, 1.0, np.inf)
    fit = MODELS[name](y, X, penalty="lasso", penalty_weights=weights).fit(cv=3)
    dropped = MODELS[name](y, X[:, kept], penalty="lasso").fit(cv=3)
    assert not fit.slopes[~kept].any()
    for part in ("params", "bse", "pvalues"):
        ours, theirs = (getattr(f, part).to_numpy() for f in (fit, dropped))
        assert_allclose(ours[-kept.size :][kept], theirs[-kept.sum() :], 1e-3, 1e-7)


@pytest.mark.parametrize("model", [rs.PenalizedOLS, rs.PenalizedLTS])
def test_a_column_stays_out_without_a_penalty_too(model):
    y, X = BOSTON[0][::4], BOSTON[1][["rm", "lstat", "ptratio"]][::4]
    fit = model(y, X, penalty_weights={"rm": np.inf}).fit(0)
    dropped = model(y, X.drop(columns="rm")).fit(0)
    assert_allclose(fit.summary_frame(), dropped.summary_frame(), rtol=1e-6)


def test_adaptive_weights_are_inverse_to_a_cross_validated_lasso():
    y, X = draw(80, 200)
    fit = adaptive(y, X, unpenalized="x9").fit()
    first = rs.PenalizedOLS(y, X, penalty="lasso", unpenalized="x9").fit()
    sizes = abs(first.slopes) * X.std(0) * (np.arange(200) != 8)
    weights = fit.penalty_weights.to_numpy()
    assert weights[8] == 0
    assert_allclose(
        np.delete(1 / (weights + 1e-300), 8),
        np.delete(sizes / sizes.max(), 8),
        atol=1e-6,
    )
    given = rs.PenalizedOLS(y, X, penalty="lasso", penalty_weights=weights)
    assert_allclose(fit.params, given.fit(fit.alpha).params, atol=1e-7)
    assert_allclose(fit.params, fit.model.fit(fit.alpha).params, atol=1e-7)


@pytest.mark.parametrize("shape", [(100, 20), (60, 300)])
def test_each_fold_fits_its_own_first_stage(shape):
    (y, X), folds = draw(*shape), np.arange(shape[0]) % 3
    fit = adaptive(y, X).fit(cv=folds, tol=1e-9)
    stage, expected = fit.problem.first_stage, np.empty(len(y))
    for test in folds == np.arange(3)[:, None]:
        lasso = partial(rs.PenalizedOLS, y[~test], X[~test], penalty="lasso")
        sizes = abs(lasso().fit(stage.alpha).slopes) * X[~test].std(0)
        with np.errstate(divide="ignore"):
            second = lasso(penalty_weights=stage.unit / sizes)
        expected[test] = second.fit(fit.alpha).predict(X[test])
    assert_allclose(fit.cv_fittedvalues, expected, atol=1e-4)


def test_pure_noise_earns_neither_a_held_out_score_nor_a_star():
    fits = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        fits.append(adaptive(rng.normal(size=60), rng.normal(size=(60, 300))).fit(cv=5))
    assert max(fit.df_model for fit in fits) > 0
    assert np.mean([fit.rsquared_cv for fit in fits]) < 0.05
    assert sum((fit.pvalues.iloc[1:] < 0.05).any() for fit in fits) <= 2


@pytest.mark.parametrize("name", MODELS)
def test_every_model_finds_the_effects_with_adaptive_weights(name):
    model = MODELS[name](*draw(200, 30), penalty="lasso", penalty_weights="adaptive")
    fit = model.fit(cv=3)
    assert set(fit.support) >= {0, 1, 2, 3}
    assert "adaptive lasso" in str(fit.summary())
    assert "P adjusted for: 30 columns" in " ".join(str(fit.summary()).split())


def test_a_group_shares_one_adaptive_weight():
    fit = adaptive(*draw(100, 30), groups=np.arange(30) // 3).fit(cv=3)
    weights = fit.penalty_weights.to_numpy().reshape(10, 3)
    assert (weights == weights[:, :1]).all()
    assert weights[0, 0] == 1


def test_matrices_backends_and_files_give_one_adaptive_fit(tmp_path):
    y, X = draw(80, 250)
    fit = adaptive(y, X).fit(cv=3)
    with joblib.parallel_config("threading"):
        other = adaptive(y, sparse.csc_array(X)).fit(cv=3)
    assert_allclose(other.params, fit.params, atol=1e-6)
    fit.save(tmp_path / "fit")
    loaded = rs.load(tmp_path / "fit")
    assert loaded.penalty_weights.equals(fit.penalty_weights)
    assert_allclose(loaded.path.at(0.05).params, fit.path.at(0.05).params)
    assert loaded.stability(4).frequency.equals(fit.stability(4).frequency)


@pytest.mark.parametrize("weights", ["adaptiv", {"rm": np.nan}, {"rm": -np.inf}])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="penalty_weights must be"):
        rs.PenalizedOLS(*BOSTON, penalty_weights=weights)
