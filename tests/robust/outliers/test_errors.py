"""The standard errors of the reweighted and MM fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import robustsparse as rs
from benchmarks.contaminated import unequal


def quick(model, **options):
    return model.fit(n_starts=50, n_jobs=1, **options)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "year": rng.normal(2000, 2, 300),
            "g": rng.choice(list("abc"), 300),
            "site": np.arange(300) % 25,
        }
    )
    noise = rng.normal(size=300) * (1 + (frame.g == "a") / 2) + 20 * (frame.index < 15)
    return frame.assign(y=frame.year / 2 + (frame.g == "b") + noise)


@pytest.mark.parametrize("noise", ["unequal", "clustered"])
def test_intervals_cover_where_the_classical_ones_do_not(noise):
    covered = {"robust": [], "nonrobust": []}
    for seed in range(120):
        model = unequal(noise, 200, 2, np.random.default_rng(seed))
        for cov_type, hits in covered.items():
            fit = quick(model, cov_type=cov_type)
            limits = [refit.conf_int().loc["x1"] for refit in (fit._reweighted, fit.mm)]
            hits.append([lower < 1 < upper for lower, upper in limits])

    assert (np.mean(covered["robust"], axis=0) >= 0.92).all()
    assert (np.mean(covered["nonrobust"], axis=0) < 0.9).all()


def test_the_classical_errors_are_those_of_ols_with_the_documented_factor(frame):
    model = rs.LeastTrimmedSquares.from_formula("y ~ year + g", frame)

    fit = quick(model, cov_type="nonrobust")

    plain = smf.ols("y ~ year + g", frame.drop(fit.outliers)).fit()
    factor = 1.097 * (1 + (1.5 + 0.4 * 4) / 300)
    assert_allclose(fit.reweighted.bse / plain.bse, factor, rtol=1e-3)
    assert_allclose(fit.reweighted.fvalue, plain.fvalue / factor**2, rtol=2e-3)
    ours, theirs = fit.reweighted.wald_test_terms(), plain.wald_test_terms(scalar=True)
    assert_allclose(
        ours.statistic["g"], theirs.table.statistic["g"] / factor**2, rtol=2e-3
    )


def test_the_coding_changes_no_joint_test_and_hardly_any_error(frame):
    formulas = "y ~ year + g", "y ~ I(year - 2000) + C(g, Sum)"
    fits = [quick(rs.LeastTrimmedSquares.from_formula(f, frame)) for f in formulas]

    first, second = (fit.mm.wald_test_terms().to_numpy() for fit in fits)
    assert_allclose(first, second, rtol=1e-5)
    first, second = (fit.reweighted.get_prediction(frame).se_mean for fit in fits)
    assert_allclose(first, second, rtol=0.2)


@pytest.mark.parametrize("cov_type", ["HC3", "cluster"])
def test_get_robustcov_results_is_statsmodels_on_the_kept_rows(frame, cov_type):
    fit = quick(rs.LeastTrimmedSquares.from_formula("y ~ year + g", frame))
    kept = frame.drop(fit.outliers)
    plain = smf.ols("y ~ year + g", kept).fit()

    def groups(rows):
        return {"groups": rows.site} if cov_type == "cluster" else {}

    expected = plain.get_robustcov_results(cov_type, **groups(kept))
    for rows in (frame, kept):
        results = fit.reweighted.get_robustcov_results(cov_type, **groups(rows))
        assert_allclose(results.bse, expected.bse, rtol=1e-6)
        assert_allclose(results.predict(frame), plain.predict(frame))
        predicted = results.get_prediction(frame.iloc[:, ::-1]).predicted_mean
        assert_allclose(predicted, plain.predict(frame))
        assert cov_type in str(results.summary())


def test_the_summary_names_the_variance_and_agrees_with_statsmodels(frame, tmp_path):
    model = rs.LeastQuantile.from_formula("y ~ year + g", frame, clusters="site")

    fit = model.fit("subgradient")

    table = fit.summary().tables[1].frame
    assert_allclose(table["std err"], fit.reweighted.bse)
    assert_allclose(table["P>|t|"], fit.reweighted.pvalues)
    assert_allclose(table.iloc[:, -2:], fit.reweighted.conf_int())
    fit.save(tmp_path / "fit", remove_data=True)
    loaded = rs.load(tmp_path / "fit")
    for results in (fit, fit.mm, fit.reweighted, loaded.mm):
        assert "Clusters: 25" in " ".join(str(results.summary()).split())
    pd.testing.assert_frame_equal(loaded.mm.wald_test_terms(), fit.mm.wald_test_terms())


def test_prediction_intervals_hold_their_share_of_skewed_rows():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(6000, 3))
    y = X.sum(axis=1) + rng.lognormal(size=6000)

    fit = quick(rs.LeastTrimmedSquares(y[:1000], X[:1000]))

    for results in (fit, fit.mm, fit.reweighted):
        frame = results.get_prediction(X[1000:]).summary_frame(0.1)
        inside = (frame.obs_ci_lower < y[1000:]) & (y[1000:] < frame.obs_ci_upper)
        assert abs(inside.mean() - 0.9) < 0.03
