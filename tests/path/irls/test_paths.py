"""The binomial, Poisson and Cox paths, against ncvreg and their own conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.path.irls import iterations
from tests import reference
from tests.likelihoods import FAMILIES, largest_violation, make, model_class, sample

PENALTIES = ["mcp", "scad", "lasso"]


def reference_model(name, case):
    options = dict(case["options"])
    cls, own = model_class(options.pop("family"))
    formula = reference.read(name)["formula"]
    return cls.from_formula(formula, reference.frame(name), **own, **options)


@pytest.mark.parametrize(
    ("name", "case_name"),
    reference.cases("binomial_birthwt", "poisson_quine", "cox_veteran", "group_wage"),
)
def test_paths_match_ncvreg_and_grpreg(name, case_name):
    case = reference.case(name, case_name)
    model = reference_model(name, case)
    path = model.fit_path(case["alphas"], tol=1e-9)
    unique = case.get("reproduced_until", {"any_order": 99})["any_order"]

    assert path.converged.all()
    assert_allclose(path.alpha_max, case["alphas"][0], rtol=2e-5)
    assert_allclose(path.objective[:unique], case["objective"][:unique], rtol=1e-6)
    assert min(path.convex_until, unique - 1) == min(case["convex_until"], unique - 1)
    scales = np.append(1.0, np.std(model.exog, axis=0))[-path.params.shape[1] :]
    for index, params in case["params"].items():
        assert set(params) <= set(path.params)
        if int(index) <= unique:
            expected = [params.get(column, 0.0) for column in path.params]
            errors = (path.params.iloc[int(index)] - expected) * scales
            assert errors.abs().max() < 2e-5


@pytest.mark.parametrize("penalty", PENALTIES)
def test_cross_validation_matches_ncvreg(penalty):
    case = reference.case("binomial_birthwt", penalty)
    model = reference_model("binomial_birthwt", case)
    folds, alphas = np.arange(189) % 10, case["alphas"]
    fit = model.fit(cv=folds, alphas=alphas, tol=1e-8)
    assert_allclose(fit.cv["mean"], case["cv"]["error"], rtol=1e-5)
    assert_allclose(fit.cv["se"], case["cv"]["se"], rtol=1e-4)
    assert fit.alpha == alphas[case["cv"]["index_min"]]


@pytest.mark.filterwarnings("ignore:The path ended early")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("shape", [(200, 12), (80, 600)], ids=["tall", "wide"])
def test_every_fit_is_a_fixed_point_in_any_column_order(family, penalty, shape):
    endog, exog, options = sample(family, *shape)
    path = make(family, endog, exog, penalty=penalty, **options).fit_path(tol=1e-7)
    assert path.converged.all()
    assert path.n_selected.max() >= 10
    assert largest_violation(path, family, endog, exog, penalty, **options) < 1e-7

    flipped = make(family, endog, exog[:, ::-1], penalty=penalty, **options)
    steady = path.alphas[: path.convex_until + 1]
    slopes = flipped.fit_path(steady, tol=1e-7).slopes.toarray()[:, ::-1]
    assert_allclose(slopes, path.slopes.toarray()[: steady.size], atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("penalty", ["mcp", "lasso"])
def test_sparse_columns_give_the_dense_path(family, penalty):
    endog, exog, options = sample(family, 300, 20)
    exog[np.abs(exog) < 1.3] = 0
    dense, stored = (
        make(family, endog, columns, penalty=penalty, **options).fit_path(tol=1e-9)
        for columns in (exog, sparse.csc_array(exog))
    )
    assert_allclose(stored.params, dense.params, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_whole_weights_repeat_rows(family):
    endog, exog, options = sample(family)
    weights = np.arange(endog.size) % 3
    rows = np.repeat(np.arange(endog.size), weights)
    weighted = make(family, endog, exog, weights=100 * weights, **options)
    options = {name: values[rows] for name, values in options.items()}
    repeated = make(family, endog[rows], exog[rows], **options)
    paths = [model.fit_path(tol=1e-9) for model in (weighted, repeated)]
    assert_allclose(paths[0].params, paths[1].params, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_column_s_units_and_position_change_nothing(family):
    endog, exog, options = sample(family)
    units = np.resize([1e-150, 1e150, 1.0], exog.shape[1])
    plain = make(family, endog, exog, **options).fit()
    moved = make(family, endog, exog * units + 1e9 * (units == 1), **options).fit()
    assert_allclose(moved.slopes * units, plain.slopes, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_threads_change_nothing(family):
    endog, exog, options = sample(family, 80, 200)
    one, two = (make(family, endog, exog, **options).fit(n_jobs=k) for k in (1, 2))
    assert_array_equal(one.params, two.params)
    assert one.kkt <= 1e-8
    assert len(iterations.follow.signatures) == 1


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fit_cut_short_says_so(family):
    endog, exog, options = sample(family)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        path = make(family, endog, exog, **options).fit_path(n_alphas=5, max_iter=1)
    assert not path.converged.all()
    found = largest_violation(path, family, endog, exog, "mcp", **options)
    assert_allclose(path.kkt.max(), found, rtol=1e-6)
