import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_sample_weight_equivalence_on_dense_data,
    parametrize_with_checks,
)

import robustsparse as rs
from robustsparse.sklearn import (
    LeastQuantileRegressor,
    PenalizedClassifier,
    PenalizedLTSRegressor,
    PenalizedRegressor,
)


# The checks' toy data is separable, constant or fitted exactly, and the models say so.
@pytest.mark.filterwarnings(
    "ignore::robustsparse.DataWarning",
    "ignore::statsmodels.tools.sm_exceptions.ModelWarning",
)
@parametrize_with_checks(
    [
        PenalizedRegressor(),
        PenalizedClassifier(cv=3),
        PenalizedLTSRegressor(0.05),
        LeastQuantileRegressor(method="subgradient"),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_weights_equal_repeated_rows_at_a_given_alpha():
    check_sample_weight_equivalence_on_dense_data(
        "classifier", PenalizedClassifier(0.1)
    )


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 6)), columns=list("abcdef"))
    return X, 1 + 2 * X.a - X.d + 0.3 * rng.normal(size=200)


def test_lasso_equals_scikit_learns(data):
    ours = PenalizedRegressor(0.1, penalty="lasso", standardize=False).fit(*data)
    theirs = Lasso(0.1, tol=1e-12).fit(*data)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.predict(data[0]), theirs.predict(data[0]), atol=1e-6)


@pytest.mark.parametrize(
    ("loss", "model", "options"),
    [
        ("squared_error", rs.PenalizedOLS, {}),
        ("huber", rs.PenalizedRLM, {}),
        ("quantile", rs.PenalizedQuantReg, {"q": 0.7}),
        ("poisson", rs.PenalizedGLM, {"family": "poisson"}),
    ],
)
def test_each_loss_is_its_model(data, loss, model, options):
    X, y = data[0], np.random.default_rng(1).poisson(np.exp(data[1] / 3))
    estimator = PenalizedRegressor(loss=loss, q=0.7, unpenalized="f", cv=3).fit(X, y)
    fit = model(y, X, unpenalized="f", **options).fit(cv=3)
    assert estimator.alpha_ == pytest.approx(fit.alpha)
    assert_allclose(estimator.predict(X), fit.predict(X))


def test_pipeline_search_and_selection(data):
    pipeline = make_pipeline(StandardScaler(), PenalizedRegressor())
    search = GridSearchCV(pipeline, {"penalizedregressor__alpha": [0.1, 5.0]}, cv=3)
    assert search.fit(*data).best_params_ == {"penalizedregressor__alpha": 0.1}
    selector = SelectFromModel(PenalizedRegressor(0.1), threshold=1e-300).fit(*data)
    assert list(selector.get_feature_names_out()) == ["a", "d"]


def test_more_classes_can_go_through_one_versus_rest(data):
    X, y = data[0], pd.qcut(data[1] + data[0].b.to_numpy()[::-1], 3, list("xyz"))
    assert OneVsRestClassifier(PenalizedClassifier(0.05)).fit(X, y).score(X, y) > 0.6


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_column_of_ones_keeps_predictions_right(data, fit_intercept):
    X, y = data[0].assign(ones=1.0), data[1]
    ours = PenalizedRegressor(1e-9, fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(ours.predict(X), LinearRegression().fit(X, y).predict(X), atol=1e-5)


def test_outliers_are_masked(data):
    X, y = data[0][["a", "d"]][:60], data[1][:60].copy()
    y[:10] += 50
    estimator = LeastQuantileRegressor(method="subgradient").fit(X, y)
    assert not estimator.inlier_mask_[:10].any()
    assert estimator.inlier_mask_[10:].mean() > 0.8


def test_dask_sparse_and_coded_input(data):
    X, y = data[0].round(), data[1]
    expected = PenalizedRegressor(0.1).fit(X, y).predict(X)
    chunked = da.from_array(X.to_numpy(), (70, 4))
    for other in (chunked, X.astype(pd.SparseDtype(float, 0))):
        estimator = PenalizedRegressor(0.1).fit(other, y)
        assert_allclose(estimator.predict(other), expected, atol=1e-6)
    assert list(estimator.results_.selected) == ["a", "d"]

    estimator = PenalizedRegressor(0.1, missing_code=-99).fit(X, y)
    at_mean = estimator.predict(X.assign(a=X.a.mean()))
    assert_allclose(estimator.predict(X.assign(a=-99)), at_mean)


def test_the_quantile_loss_takes_sparse_input(data):
    X, y = data[0].round().to_numpy(), data[1]
    dense = PenalizedRegressor(0.1, loss="quantile").fit(X, y)
    ours = PenalizedRegressor(0.1, loss="quantile").fit(sparse.csr_array(X), y)
    assert_allclose(ours.predict(sparse.csr_array(X)), dense.predict(X), atol=1e-8)


def test_extras_are_not_imported_and_their_absence_is_explained():
    script = """
import sys, robustsparse
print(sorted({"sklearn", "dask", "distributed", "matplotlib"} & set(sys.modules)))
sys.modules["sklearn"] = None
import robustsparse.sklearn
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.strip() == "[]"
    assert "robustsparse[sklearn]: pip install scikit-learn" in run.stderr
