"""Calibration compares held-out probabilities with what happened."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.stats.proportion import proportion_confint

import robustsparse as rs
from tests.every_model import make_frame

FRAME = make_frame(200).reset_index(drop=True)


def test_groups_hold_the_held_out_probabilities_and_wilsons_intervals(pyplot):
    fit = rs.PenalizedGLM.from_formula("case ~ x + s", FRAME).fit()

    table = fit.calibration(n_groups=4, alpha=0.1)

    held = FRAME.assign(p=fit.cv_fittedvalues)
    means = held.groupby(pd.qcut(held["p"], 4), observed=True)[["p", "case"]].mean()
    assert_allclose(table[["predicted", "observed"]], means)
    ends = proportion_confint(means["case"] * 50, 50, 0.1, "wilson")
    assert_allclose(table[["lower", "upper"]].T, ends)
    (ax,) = fit.plot_calibration(n_groups=4).axes
    assert_allclose(ax.lines[1].get_xydata(), means)


def test_an_overfitted_model_does_not_look_calibrated():
    rng = np.random.default_rng(0)
    y, x = rng.random(200) < 0.5, rng.normal(size=(200, 150))
    fit = rs.PenalizedGLM(y, x, penalty="lasso").fit(0.01)

    top = fit.calibration(n_groups=4).iloc[-1]

    assert y[np.argsort(fit.fittedvalues.to_numpy())[-50:]].mean() > 0.95
    assert top["upper"] < 0.8 < top["predicted"]


def test_a_row_counts_once_for_each_observation():
    rng = np.random.default_rng(0)
    totals = FRAME.assign(yes=rng.integers(0, 9, 200), no=rng.integers(1, 9, 200))

    repeated = rs.PenalizedGLM.from_formula("case ~ x", FRAME).fit(repeats=3)
    counted = rs.PenalizedGLM.from_formula("yes + no ~ x", totals).fit().calibration()

    assert repeated.calibration()["n"].sum() == pytest.approx(200)
    assert counted["n"].sum() == pytest.approx((totals["yes"] + totals["no"]).sum())
    assert counted["n"] @ counted["observed"] == pytest.approx(totals["yes"].sum())


def test_each_class_is_calibrated_against_the_rest(pyplot):
    fit = rs.PenalizedMNLogit.from_formula("g ~ x + y", FRAME).fit(0.01)

    table = fit.calibration()

    found = (table["n"] * table["observed"]).groupby(level="g").sum()
    assert found.to_dict() == pytest.approx(FRAME["g"].value_counts().to_dict())
    assert len(fit.plot_calibration().axes[0].lines) == 4


@pytest.mark.parametrize("options", [{}, {"strata": "g", "offset": "s"}], ids=str)
def test_survival_risks_come_from_each_folds_own_fit_and_baseline(options, pyplot):
    def model(rows):
        return rs.PenalizedPHReg.from_formula(
            "time ~ x", rows, status="event", unpenalized="x", **options
        )

    folds = KFold(4)
    fit = model(FRAME).fit(cv=folds)

    table = fit.calibration(0.5, n_groups=2)

    risks = pd.concat(
        1 - model(FRAME.iloc[a]).fit(0).predict_survival(FRAME.iloc[b], [0.5]).iloc[0]
        for a, b in folds.split(FRAME)
    )
    for (_, found), rows in zip(
        table.iterrows(), np.split(risks.sort_values().index.to_numpy(), 2), strict=True
    ):
        curve = SurvfuncRight(FRAME["time"][rows], FRAME["event"][rows])
        survival = curve.surv_prob[curve.surv_times <= 0.5][-1]
        assert found["predicted"] == pytest.approx(risks[rows].mean(), rel=1e-3)
        assert found["observed"] == pytest.approx(1 - survival)
    assert "time = 0.5" in fit.plot_calibration(0.5).axes[0].get_xlabel()


def test_what_has_no_calibration_is_refused(tmp_path):
    binary = rs.PenalizedGLM.from_formula("case ~ x", FRAME).fit()
    cox = rs.PenalizedPHReg.from_formula("time ~ x", FRAME, status="event").fit()

    for fit in binary, cox:
        fit.save(tmp_path / "whole")
        fit.save(tmp_path / "bare", remove_data=True)
        assert_allclose(rs.load(tmp_path / "whole").calibration(), fit.calibration())
        with pytest.raises(ValueError, match="remove_data"):
            rs.load(tmp_path / "bare").calibration()
        with pytest.raises(ValueError, match="refit has no held-out"):
            fit.refit().calibration()
        with pytest.raises(ValueError, match="n_groups"):
            fit.calibration(n_groups=0)
    with pytest.raises(ValueError, match="end of follow-up"):
        cox.calibration(1e9)
    with pytest.raises(ValueError, match="gamma fit does not predict"):
        rs.PenalizedGLM.from_formula("s ~ x", FRAME, family="gamma").fit(
            0
        ).calibration()
