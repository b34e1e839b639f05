"""Several fits in one table."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import robustsparse as rs
from tests.every_model import make_frame


def test_rows_are_the_union_of_the_selections():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 300))
    y = x[:, :4] @ [3, 2, 1, 0.5] + rng.normal(size=60)
    fits = [
        rs.PenalizedOLS(y, x, penalty=penalty).fit(alpha)
        for penalty, alpha in [("mcp", 1.5), ("lasso", 0.3)]
    ]

    summary = rs.compare(fits)

    coefs = summary.tables[0].frame.xs("coef", level="statistic").astype(float)
    assert coefs.columns.tolist() == ["MCP", "Lasso"]
    assert len(fits[0].selected) < len(fits[1].selected)
    for fit, (_, column) in zip(fits, coefs.items(), strict=True):
        assert column.dropna().to_dict() == fit.params[fit.params != 0].to_dict()
    assert coefs.notna().any(axis=1).all()


def test_a_raw_high_breakdown_fit_shows_no_errors_or_stars():
    fit = rs.LeastTrimmedSquares.from_formula("y ~ x", make_frame()).fit()

    raw, both = rs.compare([fit]), rs.compare([fit, fit.reweighted])

    assert not set("(*") & set(raw.as_text())
    errors = [row for row in both.tables[0].grid().body if not row[0]]
    assert [(row[1], float(row[2].strip("()"))) for row in errors] == [
        ("", pytest.approx(error, rel=0.05)) for error in fit.reweighted.bse
    ]


def test_statsmodels_own_results_compare():
    frame = make_frame().astype({"case": int})
    fits = [
        smf.glm("case ~ x", frame, family=sm.families.Binomial()).fit(),
        smf.rlm("y ~ x", frame).fit(),
        smf.quantreg("y ~ x", frame).fit(),
        smf.phreg("time ~ x", frame, status="event").fit(),
        sm.OLS(frame["y"].to_numpy(), frame[["x"]].to_numpy()).fit(),
    ]

    summary = rs.compare(fits)

    slopes = summary.tables[0].frame.loc["x", "coef"].tolist()
    assert slopes[:4] == [np.asarray(fit.params)[-1] for fit in fits[:4]]
    assert "The responses differ" in summary.as_text()


def test_bad_arguments_are_named():
    model = rs.PenalizedOLS.from_formula("y ~ x", make_frame())

    with pytest.raises(TypeError, match="not a PenalizedOLS"):
        rs.compare([model])
    with pytest.raises(ValueError, match="at least one"):
        rs.compare([])
    with pytest.raises(ValueError, match="2 names for 1 fits"):
        rs.compare([model.fit(0.1)], names=["a", "b"])


def test_raw_fits_are_labelled(pyplot):
    fit = rs.LeastTrimmedSquares.from_formula("y ~ x", make_frame()).fit()

    summary = rs.compare({"LTS": fit, "After": fit.reweighted})

    assert summary.tables[0].frame.loc["Fit", ""].dropna().to_dict() == {"LTS": "raw"}
    assert "fit.reweighted" in summary.as_text()
    assert "raw" not in rs.compare([fit.reweighted]).as_text()
    assert "raw fit" in fit.plot_coefficients().axes[0].get_xlabel()


def test_intercepts_share_a_row_and_every_fit_counts_its_rows():
    frame = make_frame()
    fits = [
        sm.OLS(frame["y"], sm.add_constant(frame[["x"]])).fit(),
        smf.ols("y ~ x", frame).fit(),
        smf.phreg("time ~ x", frame, status="event").fit(),
    ]

    table = rs.compare(fits).tables[0].frame

    assert table.xs("coef", level="statistic").index.tolist() == ["Intercept", "x"]
    assert table.loc["Observations", ""].tolist() == [len(frame)] * 3


def test_an_error_stands_under_the_estimate_that_it_belongs_to():
    frame = make_frame()
    fit = rs.PenalizedOLS.from_formula("y ~ x", frame, penalty="lasso").fit(0.3)

    body = rs.compare([fit, smf.ols("y ~ x", frame).fit()]).tables[0].grid().body

    coef, debiased, error = body[-3:]
    assert (coef[0], debiased[0], debiased[2]) == ("x", "(debiased)", "")
    ratio = float(debiased[1]) / float(error[1].strip("()"))
    assert ratio == pytest.approx(fit.tvalues["x"], rel=0.05)


def test_unnamed_fits_are_headed_by_what_differs():
    frame = make_frame()

    def headings(*fits):
        return rs.compare(fits).tables[0].frame.columns.tolist()

    def ols(formula="y ~ x + g", data=frame, alpha=0.1, **options):
        return rs.PenalizedOLS.from_formula(formula, data, **options).fit(alpha)

    fit, lts = ols(), rs.LeastTrimmedSquares.from_formula("y ~ x", frame).fit()
    quantiles = [
        rs.PenalizedQuantReg.from_formula("y ~ x", frame, q=q).fit(0.1 * q)
        for q in (0.25, 0.75)
    ]

    assert headings(*quantiles) == ["q = 0.25", "q = 0.75"]
    assert headings(fit, ols(alpha=0.2)) == ["alpha = 0.1", "alpha = 0.2"]
    assert headings(fit, ols(gamma=8)) == ["gamma = 3", "gamma = 8"]
    assert headings(fit, fit.refit()) == ["MCP", "refit"]
    assert headings(fit, ols("y ~ x + g + s")) == ["base", "+ s"]
    assert headings(fit, ols("time ~ x + g")) == ["y", "time"]
    assert headings(fit, ols(data=frame[:50])) == ["n = 83", "n = 50"]
    assert headings(lts, lts.reweighted, lts.mm) == ["raw", "reweighted", "MM"]
    assert headings(fit, fit) == ["(1) PenalizedOLS", "(2) PenalizedOLS"]
    assert headings(fit, *quantiles)[:2] == [
        "PenalizedOLS",
        "PenalizedQuantReg, q = 0.25",
    ]


def test_an_effect_that_has_no_star_shows_as_a_set():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 6))
    x[:, 1] = x[:, 0] + 0.01 * rng.normal(size=100)
    fit = rs.PenalizedOLS(x[:, 0] + rng.normal(size=100), x).fit(0.3)

    summary = rs.compare({"MCP": fit, "Again": fit}, labels={"x1": "A", "x2": "B"})

    main, sets = summary.tables
    assert not (fit.pvalues < 0.05).any()
    assert ["", "set 1", "set 2"] in main.grid().body
    assert sets.frame["adj. p"].tolist() == fit.signals["pvalue"].tolist() * 2
    row = sets.grid(summary.naming).body[0]
    assert (row[1], {row[2], row[-1]}) == ("MCP", {"A", "B"})


def test_ratios_stand_over_their_own_intervals():
    frame = make_frame().astype({"case": int})
    theirs = smf.logit("case ~ x + g", frame).fit(disp=0)
    ours = rs.PenalizedGLM.from_formula("case ~ x + g", frame).fit(0)

    table = rs.compare([ours, theirs], ratios=True, alpha=0.1).tables[0]

    for fit, (_, column) in zip([ours, theirs], table.frame.items(), strict=True):
        logs = [fit.params["x"], *fit.conf_int(0.1).loc["x"]]
        assert column["x"].iloc[:3].tolist() == pytest.approx(np.exp(logs))
    assert "odds ratios, with 90% intervals" in table.key
    with pytest.raises(ValueError, match="OLS are not logarithms"):
        rs.compare([smf.ols("y ~ x", frame).fit()], ratios=True)
