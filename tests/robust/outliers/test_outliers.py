"""Scales, flags, the reweighted and MM fits, and the outlier map."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.regression.linear_model import OLSResults

import robustsparse as rs
from robustsparse.robust.outliers.distances import robust_distances
from tests import reference
from tests.robust.data import SLOPES, covering, planted, quick_fit


def textbook(model, name):
    name = f"lts_{name}"
    formula = reference.read(name)["formula"]
    return quick_fit(model.from_formula(formula, reference.frame(name)))


@pytest.fixture
def frame():
    y, X = planted(80)
    frame = pd.DataFrame(X, [f"row{i}" for i in range(80)], ["a", "b", "c"])
    return frame.assign(y=y, g=["u", "v"] * 40)


@pytest.mark.parametrize(
    ("name", "known"), [("wood", [3, 5, 7, 18]), ("hbk", range(10))]
)
def test_default_fit_flags_the_known_outliers(model, name, known):
    name = f"lts_{name}"

    fit = model.from_formula(
        reference.read(name)["formula"], reference.frame(name)
    ).fit()

    assert list(fit.outliers) == list(known)


@pytest.mark.parametrize(("n", "bad"), [(30, 0), (30, 6), (100, 0), (100, 40)])
def test_flags_scales_and_intervals_hold_their_levels(model, n, bad):
    fits = [quick_fit(model(*planted(n, bad, seed))) for seed in range(100)]

    truth = np.array([1, *SLOPES])
    assert all(set(range(bad)) <= set(fit.outliers) for fit in fits)
    assert np.mean([len(fit.outliers) - bad for fit in fits]) < 0.03 * n
    assert_allclose(np.mean([fit.scale for fit in fits]), 1, atol=0.06)
    if not bad:
        assert_allclose(np.mean([fit.raw_scale for fit in fits]), 1, atol=0.12)
    for name in ("reweighted", "mm"):
        limits = np.array([getattr(fit, name).conf_int() for fit in fits])
        covered = (limits[..., 0] < truth) & (truth < limits[..., 1])
        assert 0.92 <= covered.mean() <= 0.985


@pytest.mark.parametrize("keep", [None, 0.75, 0.9])
def test_scales_are_consistent(model, keep):
    y, X = planted(20_000, bad=0)

    fit = quick_fit(model(3 * y, X, **covering(model, keep)))

    assert_allclose([fit.raw_scale, fit.scale, fit.mm.scale], 3, rtol=0.025)
    assert_allclose(len(fit.outliers) / 20_000, 0.0124, atol=0.003)


def test_a_crowd_of_moderate_outliers_does_not_mask_itself(model):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        y = rng.standard_normal(60) + 10 * (np.arange(60) < 20)

        fit = quick_fit(model(y, rng.standard_normal((60, 9))))

        assert set(range(20)) <= set(fit.outliers)
        assert abs(fit.mm.intercept) < 1


def test_reweighted_is_ols_on_the_other_rows_with_wider_errors(model, frame):
    formula = "y ~ g + a + b + np.exp(c)"
    fit = quick_fit(model.from_formula(formula, frame), cov_type="nonrobust")

    plain = smf.ols(formula, frame.drop(fit.outliers)).fit()

    ours = fit.reweighted
    assert isinstance(ours._results, OLSResults)
    pd.testing.assert_series_equal(ours.params, plain.params)
    pd.testing.assert_series_equal(ours.resid, plain.resid)
    assert_allclose([ours.rsquared, ours.llf], [plain.rsquared, plain.llf])
    assert ours.df_resid == plain.df_resid
    inflation = ours.cov_params() / plain.cov_params()
    assert_allclose(inflation, inflation.iloc[0, 0])
    assert 1.2 < inflation.iloc[0, 0] < 1.4
    assert_allclose(
        ours.get_influence().hat_matrix_diag, plain.get_influence().hat_matrix_diag
    )
    wald = ours.f_test(np.eye(5)[1:])
    assert_allclose([ours.fvalue, ours.f_pvalue], [wald.fvalue, wald.pvalue])
    new = frame.iloc[:5, ::-1]
    pd.testing.assert_series_equal(ours.predict(new), plain.predict(new))
    assert_allclose(ours.get_prediction(new).predicted_mean, plain.predict(new))
    assert "removal of outliers" in ours.summary().as_text()


def test_summary_has_errors_only_in_the_reweighted_block(model, frame):
    fit = quick_fit(model.from_formula("y ~ .", frame))

    raw, reweighted = (table.frame for table in fit.summary(0.1).tables)

    assert list(raw.columns) == ["coef"]
    assert fit.bse.isna().all()
    ols = fit.reweighted
    expected = [ols.params, ols.bse, ols.tvalues, ols.pvalues, ols.conf_int(0.1)]
    assert_allclose(reweighted, np.column_stack(expected))
    assert "row0, row1, row2" in " ".join(fit.summary().notes)


def test_summary_imports_nothing_heavy():
    script = """
import sys, numpy as np, robustsparse as rs
y, *X = np.random.default_rng(0).normal(size=(3, 30))
fit = rs.LeastTrimmedSquares(y, np.transpose(X)).fit()
str(fit.summary()), str(fit.mm.summary()), fit.get_influence()
assert not {"scipy.stats", "statsmodels.base.model"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("name", "params", "scale"),
    [
        ("starscyg", [-4.969387980, 2.253161348], 0.4714579032),
        ("stackloss", [-41.52461688, 0.93884534, 0.57955325, -0.11292183], 1.912354787),
    ],
)
def test_mm_matches_lmrob(model, name, params, scale):
    """The expected values are from robustbase 0.99.7, with its defaults."""
    fit = textbook(model, name).mm

    assert fit.converged
    assert_allclose([*fit.params, fit.scale], [*params, scale], rtol=2e-5)


def test_mm_solves_the_bisquare_equations(model):
    y, X = planted(200, bad=20)

    fit = quick_fit(model(y, X)).mm

    resid = fit.resid.to_numpy() / fit.scale
    assert_allclose(
        fit.weights, np.maximum(1 - (resid / 4.685061) ** 2, 0) ** 2, atol=1e-9
    )
    assert_allclose(
        (fit.weights * resid) @ np.column_stack([np.ones(200), X]), 0, atol=1e-6
    )
    assert_allclose(np.sqrt(np.diag(fit.cov_params())), fit.bse)


def test_classes_of_the_hawkins_bradu_kass_rows(model):
    influence = textbook(model, "hbk").get_influence()

    expected = ["bad leverage"] * 10 + ["good leverage"] * 4 + ["regular"] * 61
    assert list(influence.summary_frame()["class"]) == expected


def test_classes_of_the_stack_loss_rows(model):
    classes = textbook(model, "stackloss").get_influence().classes

    assert classes[classes != "regular"].to_dict() == {
        0: "bad leverage",
        1: "good leverage",
        2: "bad leverage",
        3: "vertical outlier",
        20: "bad leverage",
    }


def test_penalized_distances_are_from_the_rows_that_are_not_outliers():
    data = reference.frame("lts_stackloss")
    model = rs.PenalizedLTS.from_formula("stack_loss ~ .", data)

    classes = model.fit(alpha=0).get_influence().classes

    assert list(classes.index[classes == "bad leverage"]) == [0, 2, 20]


@pytest.mark.parametrize(("n", "bad"), [(21, 0), (21, 4), (100, 20)])
def test_few_rows_with_normal_predictors_are_leverage_points(n, bad):
    fits = [quick_fit(rs.LeastTrimmedSquares(*planted(n, bad, s))) for s in range(100)]

    classes = np.array([fit.get_influence().classes for fit in fits])

    assert 0.005 < np.isin(classes, ["good leverage", "bad leverage"]).mean() < 0.04
    assert np.count_nonzero(classes[:, :bad] == "bad leverage") <= 0.15 * 100 * bad


def test_rows_are_compared_with_their_own_group(model):
    y, X = planted(300, bad=0)
    group = np.where(np.arange(300) < 240, 0, np.arange(300) % 2 + 1)
    frame = pd.DataFrame({"a": X[:, 0] + 20 * group, "b": X[:, 1], "g": group})
    frame.loc[[0, 1], "a"] = 20.0  # usual, but for another group
    frame["y"] = frame.a + y - X @ SLOPES
    frame.loc[[1, 2], "y"] += 30

    influence = quick_fit(model.from_formula("y ~ a + C(g) * b", frame)).get_influence()

    assert list(influence.distance_columns) == ["a", "b"]
    assert list(influence.classes[:2]) == ["good leverage", "bad leverage"]
    assert influence.classes[2] == "vertical outlier"
    assert (influence.classes[240:] == "regular").mean() > 0.85


@pytest.mark.parametrize(("n", "d"), [(30, 3), (100, 10), (4000, 5)])
def test_distances_flag_few_normal_rows_and_a_whole_hidden_cluster(n, d):
    rng = np.random.default_rng(0)
    rates = []
    for _ in range(max(1, 600 // n)):
        columns = rng.standard_normal((d, n))
        mixing = rng.standard_normal((d, d))
        clean = robust_distances(mixing @ columns)
        rates.append(np.mean(clean.values > clean.cutoff))
        columns[0, : n // 4] += 15
        found = robust_distances(mixing @ columns)
        assert (found.values[: n // 4] > found.cutoff).all()

    assert 0.005 < np.mean(rates) < 0.07


def test_distances_leave_out_a_column_that_most_rows_repeat():
    columns = np.random.default_rng(0).standard_normal((3, 200))
    columns[2, :150] = columns[0, :150]

    found = robust_distances(columns)

    assert list(found.columns) == [0, 1]
    assert found.values.max() < 5


def test_the_bends_of_splines_and_powers_are_not_leverage(model, frame):
    formula = "y ~ a + I(a**2) + I(a**3) + b + bs(c, df=5)"

    influence = quick_fit(model.from_formula(formula, frame)).get_influence()

    assert list(influence.distance_columns) == ["a", "b"]
    assert (influence.distances > influence.distance_cutoff).mean() < 0.08


def test_plots_show_the_influence_measures(model, pyplot):
    fit = textbook(model, "hbk")

    (axes,) = fit.plot_outlier_map().axes

    assert "Bad leverage (10)" in [text.get_text() for text in axes.get_legend().texts]
    assert len(fit.plot_diagnostics().axes) == 4


@pytest.mark.parametrize("remove_data", [False, True])
def test_flags_and_refits_are_saved(model, frame, tmp_path, remove_data):
    fit = quick_fit(model.from_formula("y ~ g + a + b + bs(c, df=4)", frame))
    fit.save(tmp_path / "fit", remove_data=remove_data)

    loaded = rs.load(tmp_path / "fit")

    assert list(loaded.outliers) == list(fit.outliers)
    assert loaded.summary(0.2).as_text() == fit.summary(0.2).as_text()
    assert loaded.mm.summary().as_text() == fit.mm.summary().as_text()
    assert_allclose(loaded.mm.predict(frame), fit.mm.fittedvalues)
    if remove_data:
        with pytest.raises(ValueError, match="not saved"):
            loaded.reweighted.summary()
    else:
        assert_allclose(loaded.reweighted.bse, fit.reweighted.bse)
        assert loaded.get_influence().classes.equals(fit.get_influence().classes)


def test_refits_pickle(model, frame):
    fit = quick_fit(model.from_formula("y ~ .", frame))

    for each in (fit.reweighted, fit.mm, fit):
        assert_allclose(
            pickle.loads(pickle.dumps(each)).predict(frame), each.predict(frame)
        )
