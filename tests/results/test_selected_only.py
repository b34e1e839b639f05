"""Predicting from the selected columns alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustsparse as rs
from tests.every_model import make_frame


@pytest.fixture
def genes():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(60, 30))).add_prefix("g")
    return 3 * x["g7"] - 2 * x["g20"] + 0.1 * rng.normal(size=60), x


def test_other_columns_may_be_absent_or_have_gaps(genes, tmp_path):
    y, x = genes
    rs.PenalizedOLS(y, x).fit(0.3).save(tmp_path / "fit", remove_data=True)
    fit = rs.load(tmp_path / "fit")
    panel, gaps = x[fit.selected], x.assign(g0=np.nan)

    with pytest.raises(ValueError, match=r"no column.*selected_only=True"):
        fit.predict(panel)
    assert fit.predict(gaps).isna().all()
    for new in (panel, panel.iloc[:, ::-1], panel.to_numpy(), gaps):
        assert_allclose(fit.predict(new, selected_only=True), fit.predict(x))
    assert fit.predict(x.assign(g7=np.nan), selected_only=True).isna().all()
    with pytest.raises(ValueError, match="no column 'g7'"):
        fit.predict(x[["g20"]], selected_only=True)


@pytest.mark.parametrize("alpha", [0.3, 100])
def test_bare_arrays_with_filled_cells(genes, alpha):
    y, x = (values.to_numpy(copy=True) for values in genes)
    x[0, 20] = -9
    fit = rs.PenalizedOLS(y, x, missing_code=-9).fit(alpha)
    panel = x[:, fit.slopes != 0]

    for new in (panel, pd.DataFrame(panel, columns=fit.selected)):
        assert_allclose(fit.predict(new, selected_only=True), fit.fittedvalues)


def test_terms_need_only_the_columns_that_they_are_made_from():
    frame = make_frame().assign(k=np.resize(["u", "v"], 83))
    frame["y"] = 5 * frame.x * (frame.g == "b") + 5 * np.log(frame.s)
    formula = "y ~ k + time + I(time**2) + g:x + np.log(s)"
    fit = rs.PenalizedOLS.from_formula(formula, frame).fit(0.3)

    predicted = fit.predict(frame[["s", "x", "g"]], selected_only=True)

    assert list(fit.selected) == ["g[b]:x", "np.log(s)"]
    assert_allclose(predicted, fit.fittedvalues)


def test_likelihood_models_keep_their_per_row_options(genes):
    y, x = genes
    frame = x.assign(time=np.exp(y / 3), site=np.arange(60) % 2)
    cox = rs.PenalizedPHReg.from_formula(
        "time ~ .", frame, strata="site", penalty="lasso"
    ).fit(0.2)
    logistic = rs.PenalizedGLM(y > 0, x, family="binomial", penalty="lasso").fit(0.1)

    curves = cox.predict_survival(frame[[*cox.selected, "site"]], selected_only=True)
    chances = logistic.predict(x[logistic.selected], selected_only=True)

    assert_allclose(curves, cox.predict_survival(frame))
    assert_allclose(chances, logistic.fittedvalues)
