"""PenalizedPHReg, as a user meets it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import robustsparse as rs
from tests import reference
from tests.likelihoods import sample

TIES = ["breslow", "efron"]


def full_sample():
    time, exog, options = sample("cox", p=5)
    rng = np.random.default_rng(1)
    # Halves keep entries off the event times, where statsmodels has another rule.
    options["entry"] = np.floor(time * rng.random(200) ** 3) + 0.5
    options["strata"] = rng.choice(["a", "b", "c"], 200)
    options["offset"] = rng.normal(size=200) / 3
    return time, exog, options


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("extras", [[], ["offset"], ["entry", "strata", "offset"]])
def test_no_penalty_gives_statsmodels_fit(ties, extras):
    time, exog, options = full_sample()
    options = {name: options[name] for name in ["status", *extras]}
    ours = rs.PenalizedPHReg(time, exog, ties=ties, **options).fit(0)
    theirs = sm.PHReg(time, exog, ties=ties, **options).fit()
    assert_allclose(ours.params, theirs.params, atol=1e-7)
    assert_allclose(ours.llf, theirs.llf)
    assert_allclose(ours.summary_frame()["hazard ratio"], np.exp(theirs.params), 1e-6)


def test_weighted_efron_fit_matches_r():
    # From R's survival: coxph, survfit and concordance on the same rows.
    data = reference.frame("cox_veteran").assign(time=lambda d: d.time.round())
    data = data.assign(w=1 + data.index % 3, start=data.time // 3)
    fit = rs.PenalizedPHReg.from_formula(
        "time ~ karno + age",
        data,
        status="status",
        entry="start",
        strata="trt",
        weights="w",
        ties="efron",
    ).fit(0)
    new = pd.DataFrame({"karno": [60], "age": [50], "trt": [2]})
    assert_allclose(fit.params, [-0.0159017806, -0.000661918917], rtol=1e-6)
    assert_allclose(
        fit.predict_survival(new, [10, 50, 200])[0],
        [0.241237436, 0.0926996061, 0.0165502718],
        rtol=1e-6,
    )
    assert_allclose(fit.concordance, [0.574066899], rtol=1e-6)
    assert_allclose(fit.resid[:3], [0.443753153, -1.59643854, -0.375284171], rtol=1e-6)


@pytest.mark.parametrize("ties", TIES)
def test_the_order_of_tied_rows_changes_nothing(ties):
    time, exog, options = full_sample()
    options["weights"] = 1 + np.arange(200) % 4
    rows = np.random.default_rng(2).permutation(200)
    shuffled = {name: values[rows] for name, values in options.items()}
    first = rs.PenalizedPHReg(time, exog, ties=ties, **options)
    second = rs.PenalizedPHReg(time[rows], exog[rows], ties=ties, **shuffled)
    assert_allclose(first.fit_path().params, second.fit_path().params, atol=1e-9)


def test_cross_validation_scores_the_partial_likelihood_that_a_fold_adds():
    time, exog, options = full_sample()
    folds, alphas = np.arange(200) % 3, [1.0, 0.1, 0.03, 0.001, 0.0]
    fit = rs.PenalizedPHReg(time, exog, **options).fit(
        cv=folds, alphas=alphas, tol=1e-8
    )
    whole, added = sm.PHReg(time, exog, **options), np.zeros(len(alphas))
    for train in folds != np.arange(3)[:, None]:
        part = {name: values[train] for name, values in options.items()}
        path = rs.PenalizedPHReg(time[train], exog[train], **part).fit_path(alphas)
        trained = sm.PHReg(time[train], exog[train], **part)
        added += [whole.loglike(b) - trained.loglike(b) for b in path.params.to_numpy()]
    assert_allclose(fit.cv["mean"], -2 * added / 200, rtol=1e-6)


def test_tuning_by_concordance_finds_the_signal():
    time, exog, options = sample("cox")
    fit = rs.PenalizedPHReg(time, exog, **options).fit(scoring="concordance")
    assert {"x1", "x2"} <= set(fit.selected)
    assert fit.cv["mean"].iloc[0] < 0.6 < fit.tuning.score == fit.cv["mean"].max()
    assert abs(fit.tuning.score - fit.concordance) < 0.05


def test_survival_curves_outlive_the_data(tmp_path, pyplot):
    time, exog, options = full_sample()
    data = pd.DataFrame(exog + 2000, columns=list("abcde")).assign(t=time, **options)
    named = {name: name for name in options}
    fit = rs.PenalizedPHReg.from_formula("t ~ .", data, **named).fit(0.02)
    curves = fit.predict_survival()
    centered = rs.PenalizedPHReg(time, exog, **options).fit(0.02)
    assert_allclose(curves, centered.predict_survival(), atol=1e-8)
    hazard = centered.baseline_cumulative_hazard[options["strata"][0]]
    assert_allclose(curves[0], np.exp(-hazard * centered.fittedvalues[0]), atol=1e-8)

    fit.save(tmp_path / "fit", remove_data=True)
    loaded, new = rs.load(tmp_path / "fit"), data[:4].copy()
    new.loc[3, "a"] = np.nan
    again = loaded.predict_survival(new)
    assert_allclose(again[[0, 1, 2]], curves[[0, 1, 2]], atol=1e-10)
    assert again[3].isna().all()
    assert len(loaded.plot_survival().axes[0].lines) == 3
    assert len(loaded.plot_survival(new[:2]).axes[0].lines) == 2


def test_a_column_that_orders_the_deaths_ends_the_path():
    _, exog, _ = sample("cox", p=4)
    with pytest.warns(ConvergenceWarning, match="saturated.* at alpha = "):
        path = rs.PenalizedPHReg(np.exp(exog[:, 0]), exog, penalty="lasso").fit_path(
            alpha_min_ratio=1e-6
        )
    assert path.converged.all()
    assert np.isfinite(path.params.to_numpy()).all()


def test_a_level_without_deaths_is_named():
    time, exog, options = sample("cox", p=4)
    exog[:, 3] = np.arange(200) < 15
    options["status"][:15] = 0
    with pytest.warns(ConvergenceWarning, match="no finite estimate for 'x4':"):
        rs.PenalizedPHReg(time, exog, **options).fit(0)


@pytest.mark.parametrize(
    ("time", "options", "message"),
    [
        ([1, 2, 3, 4], {"status": [0, 0, 0, 0]}, "no events"),
        ([1, 2, 3, 4], {"status": [1, 2, 1, 2]}, "status"),
        ([1, -2, 3, 4], {}, "cannot be negative.*row 1"),
        ([1, 2, 3, 4], {"entry": [0, 0, 3, 5]}, "later than entry.*2 rows"),
        ([1, 2, 3, 4], {"ties": "exact"}, "ties must be"),
    ],
)
def test_impossible_input_is_refused(time, options, message):
    with pytest.raises(ValueError, match=message):
        rs.PenalizedPHReg(time, np.eye(4)[:, :2], **options)


def test_hazards_are_relative_to_the_columns_means():
    time, exog, options = full_sample()
    fit = rs.PenalizedPHReg(time, exog + 2000, status=options["status"]).fit(cv=3)
    centered = exog - exog.mean(axis=0)

    assert_allclose(fit.fittedvalues, np.exp(centered @ fit.params))
    assert_allclose(fit.predict(exog + 2000), fit.fittedvalues)
    for path in [fit.path.predict(), fit.path.predict(exog + 2000)]:
        assert_allclose(path, np.exp(centered @ fit.path.params.T.to_numpy()))
    refit = fit.refit()
    assert_allclose(refit.fittedvalues, np.exp(centered @ refit.params))
    assert_allclose(np.log(fit.cv_fittedvalues), fit.linear, atol=1.5)
    assert (fit.baseline_cumulative_hazard > 0).all(axis=None)


def test_the_baseline_of_many_strata_is_sparse():
    rng = np.random.default_rng(0)
    x, strata = rng.normal(size=(6000, 1)), np.arange(6000) // 3
    time, status = rng.exponential(np.exp(-x[:, 0])), strata != 7
    fit = rs.PenalizedPHReg(time, x, status=status, strata=strata).fit(0)

    table = fit.baseline_cumulative_hazard

    assert table.shape == (5997, 2000)
    assert table.memory_usage(index=False).sum() < 100_000
    assert table[7].isna().all()
    rows = 15 + time[15:18].argsort()
    at_risk = fit.fittedvalues.to_numpy()[rows][::-1].cumsum()[::-1]
    assert_allclose(table[5].dropna().index, time[rows])
    assert_allclose(table[5].dropna(), np.cumsum(1 / at_risk))


@pytest.fixture
def tenths():
    """Whole tenths of follow-up, and the ages at which it starts."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    return x, np.ceil(3 * rng.exponential(np.exp(-x))), rng.integers(400, 800, 200)


@pytest.mark.parametrize(
    # coxph(Surv(times) ~ x, ties = ...) in R's survival
    ("ties", "expected"),
    [("breslow", 0.72876311), ("efron", 0.86571607)],
)
@pytest.mark.parametrize("unit", [1e-150, 1, 1e150])
def test_times_tie_but_for_rounding(tenths, ties, expected, unit):
    x, length, start = tenths
    times = ((start + length) / 10 - start / 10) * unit

    fit = rs.PenalizedPHReg(times, x, ties=ties).fit(0, tol=1e-9)

    assert_allclose(fit.params, expected, rtol=1e-6)
    assert len(fit.baseline_cumulative_hazard) == len(set(length)) < len(set(times))


def test_entries_and_times_of_zero_tie_but_for_rounding(tenths):
    x, length, start = tenths
    late, hair = start % 5, (start / 10 + 0.1) - (start + 1) / 10

    def params(time, entry=None):
        return rs.PenalizedPHReg(time, x, entry=entry).fit(0).params

    assert hair.min() < 0 < hair.max()
    assert_allclose(
        params((late + length) / 10, late / 10 + hair), params(late + length, late)
    )
    assert_allclose(params((length - 1) / 10 + hair), params(length - 1))
    with pytest.raises(ValueError, match="later than entry"):
        params(length / 10 + 1e-14, np.where(start % 2, length / 10, 0))


@pytest.mark.parametrize("clock", [lambda t: 1.7e9 + t, lambda t: 1.2 ** (t - 100)])
def test_times_that_really_differ_do_not_tie(tenths, clock):
    x, length, _ = tenths
    ranks = np.argsort(np.argsort(length)) + 1.0

    found, expected = (rs.PenalizedPHReg(t, x).fit(0) for t in (clock(ranks), ranks))

    assert_allclose(found.params, expected.params)


def test_survival_at_a_time_counts_the_events_that_tie_with_it(tenths):
    x, length, _ = tenths
    asked = np.array([-np.inf, 0, 3, 3.5, 6, 7, np.inf])
    expected = rs.PenalizedPHReg(length, x).fit(0).predict_survival(x[:3], asked)

    curves = (
        rs.PenalizedPHReg(length * 0.1, x).fit(0).predict_survival(x[:3], asked / 10)
    )

    assert 3 * 0.1 > 3 / 10
    assert_allclose(curves, expected)
    assert list(curves.index) == list(asked / 10)
