"""Group penalties, with each smooth loss."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import robustsparse as rs
from tests.likelihoods import (
    FAMILIES,
    largest_violation,
    make,
    model_class,
    sample,
    simulate,
)

LOSSES = ["gaussian", *FAMILIES]
GROUPS = np.array([0, 0, 1, 2, 2, 2, 3, 0, 4, 4, 5, 5])


@pytest.mark.parametrize("family", LOSSES)
@pytest.mark.parametrize("penalty", ["mcp", "scad", "lasso"])
@pytest.mark.parametrize("deficient", [False, True])
def test_group_paths_meet_their_conditions(family, penalty, deficient):
    endog, exog, options = sample(family)
    if deficient:
        exog[:, 7] = exog[:, 0] - 2 * exog[:, 1]
        exog[:, 9] = exog[:, 8]
    model = make(family, endog, exog, penalty=penalty, groups=GROUPS, **options)
    path = model.fit_path(n_alphas=30, tol=1e-8)
    worst = largest_violation(
        path, family, endog, exog, penalty, groups=GROUPS, **options
    )
    assert worst < 1e-8
    chosen = pd.DataFrame(path.slopes.toarray().T != 0).groupby(GROUPS)
    assert chosen.all().equals(chosen.any())
    assert chosen.all().iloc[:, -1].all()


@pytest.mark.filterwarnings("ignore:The path ended early")
@pytest.mark.parametrize("family", LOSSES)
@pytest.mark.parametrize("penalty", ["mcp", "lasso"])
def test_wide_group_paths_meet_their_conditions(family, penalty):
    endog, exog, options = sample(family, 120, 600)
    groups = np.arange(600) // 3
    model = make(family, endog, exog, penalty=penalty, groups=groups, **options)
    path = model.fit_path(n_alphas=40)
    assert path.n_selected.max() >= 12
    assert (
        largest_violation(path, family, endog, exog, penalty, groups=groups, **options)
        < 1e-5
    )


def factor_data(family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.integers(0, 4, (400, 2)), columns=["f", "noise"])
    data["x"] = rng.uniform(-2, 2, 400)
    linear = np.array([0, 1, -1, 0.5])[data.f] + np.cos(1.5 * data.x.to_numpy())
    data["y"], options = simulate(family, linear, rng)
    return data, options


@pytest.mark.parametrize("family", [*LOSSES, "huber"])
def test_the_coding_of_a_factor_changes_nothing(family):
    data, options = factor_data(family)
    cls, own = (
        (rs.PenalizedRLM, {"scale": 1.0}) if family == "huber" else model_class(family)
    )
    first, *others = (
        cls.from_formula(
            f"y ~ {factor} + C(noise) + bs(x, df=4)",
            data,
            groups="terms",
            **own,
            **options,
        ).fit(select="bic", tol=1e-8)
        for factor in ["C(f)", "C(f, Treatment(2))", "C(f, Sum)"]
    )
    assert set(first.selected_terms) == {"C(f)", "bs(x, df=4)"}
    assert first.df_model == 7
    for other in others:
        change = other.linear - first.linear
        assert_allclose(change, change.mean() if family == "cox" else 0, atol=1e-5)


@pytest.mark.parametrize("family", LOSSES)
def test_a_dummy_for_every_level_fits_as_a_reference_level_does(family):
    data, options = factor_data(family)
    dummies = np.hstack([np.eye(4)[data.f], np.eye(4)[data.noise]])
    groups, kept = np.repeat(["f", "noise"], 4), np.arange(8) % 4 > 0
    coded, full, stored = (
        make(family, data.y, exog, groups=labels, **options).fit(0.02).linear
        for exog, labels in [
            (dummies[:, kept], groups[kept]),
            (dummies, groups),
            (sparse.csr_array(dummies), groups),
        ]
    )
    assert np.ptp(coded) > 0.5
    assert np.ptp(full - coded) < 1e-6
    assert np.ptp(stored - coded) < 1e-6


@pytest.mark.parametrize("family", LOSSES)
def test_a_level_that_a_fold_lacks_does_not_stop_tuning(family):
    data, options = factor_data(family)
    data.loc[0, "noise"] = 9
    cls, own = model_class(family)
    formula = "y ~ C(f) + C(noise)"
    model = cls.from_formula(formula, data, groups="terms", **own, **options)
    fit = model.fit(select="cv1se", cv=5)
    assert fit.converged
    assert "C(f)" in fit.selected_terms
