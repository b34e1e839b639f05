"""An effect is a difference of predictions, and its band that of a contrast."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import robustsparse as rs
from tests.every_model import MODELS, make_fit, make_frame

FRAME = make_frame(200)


def differences(fit, row, name, values, reference):
    new = pd.DataFrame([{**row, name: value} for value in [reference, *values]])
    is_mixed = isinstance(fit.model, rs.PenalizedMixedLM)
    linear = np.asarray(fit.predict(new, which="fixed" if is_mixed else "linear"))
    return linear[1:] - linear[0]


@cache
def ols(terms, alpha=0, **options):
    model = rs.PenalizedOLS.from_formula(f"y ~ {terms}", FRAME, **options)
    return model.fit(alpha, cov_type="nonrobust")


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("term", ["s", "g", "x"])
def test_every_models_effect_is_a_difference_of_its_predictions(name, term, pyplot):
    fit, frame = make_fit(name), make_frame()
    reference = "=c" if term == "g" else frame[term].median()

    effect = fit.effect(term)

    values = effect.index.unique(level=-1)
    expected = differences(fit._efficient, frame.iloc[0], term, values, reference)
    # A fit of several classes has one curve after another.
    assert_allclose(effect["effect"], expected.T.ravel(), atol=1e-9)
    has_band = (effect["lower"] < effect["upper"]).to_numpy().reshape(-1, len(values))
    assert (has_band == (values != reference)).all()
    assert values[[0, -1]].tolist() == [frame[term].min(), frame[term].max()]
    fit.plot_effect(term).canvas.draw()


@pytest.mark.parametrize(
    ("terms", "term", "name"),
    [
        ("x + bs(s, df=4)", "bs(s,df=4)", "s"),
        ("s + I(s**2) + I(s > 0.5) + g", "s", "s"),
        ("x + np.log(time)", "np.log(time)", "time"),
        ("x + C(g, Sum)", "g", "g"),
        ("x + C(g, Treatment('b'))", "g", "g"),
        ("x * s", "s", "s"),
        ("x + event", "event", "event"),
    ],
)
@pytest.mark.parametrize("alpha", [0, 0.3], ids=["unpenalised", "partly selected"])
def test_the_band_is_that_of_least_squares_on_the_whole_term(terms, term, name, alpha):
    theirs = smf.ols(f"y ~ {terms}", FRAME).fit()

    effect = ols(terms, alpha, penalty="lasso").effect(term, alpha=0.1)

    (reference,) = effect.index[effect["upper"] == effect["lower"]]
    row = {**FRAME.iloc[0], "x": FRAME["x"].mean()}
    new = pd.DataFrame([{**row, name: x} for x in [reference, *effect.index]])
    new["event"] = new["event"].astype(bool)
    info = patsy.dmatrix(terms, FRAME).design_info
    rows = np.asarray(patsy.dmatrix(info, new))
    moved = effect.index != reference
    test = theirs.t_test((rows[1:] - rows[0])[moved])
    assert_allclose(effect[["lower", "upper"]][moved], test.conf_int(0.1), atol=1e-6)
    assert reference == "b" or "Treatment" not in terms


def unequal_noise():
    rng = np.random.default_rng(0)
    s = rng.uniform(size=2000)
    noise = (0.2 + 4 * s**4) * rng.standard_normal(s.size)
    return pd.DataFrame({"y": np.sin(3 * s) + noise, "s": s})


def half_widths(effect):
    return (effect["upper"] - effect["debiased"]).to_numpy()


def test_the_default_band_is_the_wider_of_the_sandwich_and_the_classical(tmp_path):
    frame, values = unequal_noise(), np.linspace(0.02, 0.98, 20)
    fit = rs.PenalizedOLS.from_formula("y ~ bs(s, df=5)", frame).fit(0)
    fit.save(tmp_path / "fit", remove_data=True)

    effect = fit.effect("s", values, reference=0.5)

    theirs = smf.ols("y ~ bs(s, df=5)", frame)
    info = patsy.dmatrix("bs(s, df=5)", frame).design_info
    rows = np.asarray(patsy.dmatrix(info, {"s": np.append(0.5, values)}))
    sandwich, classical = (
        theirs.fit(cov_type=kind).t_test(rows[1:] - rows[0]).sd
        for kind in ("HC2", "nonrobust")
    )
    assert (sandwich > 1.1 * classical).any() and (classical > 1.1 * sandwich).any()
    wider = np.maximum(sandwich, classical)
    assert_allclose(half_widths(effect), 1.961 * wider, rtol=2e-3)
    loaded = rs.load(tmp_path / "fit")
    assert_allclose(loaded.effect("s", values, reference=0.5), effect)


@pytest.mark.parametrize("kind", ["mm", "classes"])
def test_a_default_band_does_not_depend_on_the_coding(kind, tmp_path):
    frame = unequal_noise().assign(g=lambda f: np.digitize(f["y"], [0.3, 0.9]))

    def band(terms):
        if kind == "mm":
            fit = rs.LeastTrimmedSquares.from_formula(f"y ~ {terms}", frame).fit().mm
        else:
            fit = rs.PenalizedMNLogit.from_formula(f"g ~ {terms}", frame).fit(0)
        fit.save(tmp_path / "fit", remove_data=True)
        loaded = rs.load(tmp_path / "fit")
        return half_widths(loaded.effect("s", [0.1, 0.3, 0.9], reference=0.5))

    assert_allclose(band("bs(s, df=3)"), band("s + I(s**2) + I(s**3)"), rtol=2e-3)


def test_a_factor_that_interacts_gives_a_curve_for_each_level(pyplot):
    fit = ols("bs(s, df=3) * g")

    effect = fit.effect("s", [0.2, 0.5, 0.9], reference=0.2)

    for level in ("a", "b", "=c"):
        expected = differences(fit, {"g": level}, "s", [0.2, 0.5, 0.9], 0.2)
        assert_allclose(effect.loc[level, "effect"], expected, atol=1e-9)
    legend = fit.plot_effect("s", labels={"g": "Arm"}).axes[0].get_legend()
    assert "Arm: b" in [text.get_text() for text in legend.get_texts()]


def test_each_class_has_its_curve(pyplot):
    fit = rs.PenalizedMNLogit.from_formula("g ~ x + bs(s, df=3)", FRAME).fit(0)

    effect = fit.effect("x", [0, 1])

    expected = fit.params.loc["x"], fit.bse.loc["x"]
    moved = effect.xs(1.0, level="x")
    assert_allclose(moved["effect"], expected[0])
    assert_allclose(moved["upper"] - moved["debiased"], 1.96 * expected[1], rtol=0.02)
    fit.plot_effect("s").canvas.draw()


def test_a_hazard_ratio_is_drawn_on_a_logarithmic_axis(pyplot):
    fit = make_fit("PenalizedPHReg")

    (ax,) = fit.plot_effect("s", reference=0.1).axes

    effect = fit.effect("s", reference=0.1)["effect"]
    assert (ax.get_yscale(), ax.get_ylabel()) == ("log", "Hazard ratio vs s = 0.1")
    assert_allclose(ax.lines[1].get_ydata(), np.exp(effect))


@pytest.mark.parametrize("model", [rs.PenalizedOLS, rs.LeastTrimmedSquares])
def test_a_spline_that_spans_the_intercept_still_has_its_band(model):
    def effect(spline):
        given = [0.01] if model is rs.PenalizedOLS else []
        built = model.from_formula(f"y ~ x + {spline}", FRAME)
        return built.fit(*given, cov_type="nonrobust").effect("s").iloc[:, 1:]

    spanning = effect("cr(s, df=4)")

    assert_allclose(spanning, effect("cr(s, df=3, constraints='center')"), atol=1e-7)


def test_arrays_have_effects_too():
    fit = rs.PenalizedOLS(FRAME["y"].to_numpy(), FRAME[["x", "s"]].to_numpy()).fit(0)

    assert fit.effect("x2", [0, 2])["effect"].tolist() == [0, 2 * fit.params["x2"]]


def test_a_file_without_rows_draws_what_it_can_and_says_what_it_cannot(tmp_path):
    fit = ols("x + np.log(time) + bs(s, df=4) + g", 0.3, unpenalized=("time", "x"))
    fit.save(tmp_path / "fit", remove_data=True)
    loaded = rs.load(tmp_path / "fit")

    assert_allclose(loaded.effect("time"), fit.effect("time"))
    assert_allclose(loaded.effect("x", [0, 1]), fit.effect("x", [0, 1]))
    with pytest.raises(ValueError, match="pass those to draw as values"):
        loaded.effect("x")
    with pytest.raises(ValueError, match="remove_data"):
        loaded.effect("s")


def test_released_files_give_effects_or_say_why_not():
    drawn = 0
    for path in (Path(__file__).parents[1] / "saving").glob("format*/[bclo]*.rs"):
        fit = rs.load(path)
        for term in fit.model.design.term_names:
            try:
                drawn += fit.effect(term)["effect"].notna().all()
            except ValueError as error:
                assert "as values" in str(error) or "remove_data" in str(error)
    assert drawn > 60


@pytest.mark.parametrize(
    ("terms", "arguments", "message"),
    [
        ("x + s", {"term": "ss"}, "Did you mean 's'"),
        ("x + s", {"term": "Intercept"}, "no effect to draw"),
        ("x + I(x * s)", {"term": "x"}, "mixed with other variables"),
        ("x + x:s", {"term": "x"}, "no term of its own"),
        ("g", {"term": "g", "reference": "z"}, "has no level 'z'"),
        ("x", {"term": "x", "values": ["a"]}, "finite numbers"),
        ("x", {"term": "x", "alpha": 5}, "alpha"),
    ],
)
def test_what_has_no_curve_is_refused(terms, arguments, message):
    with pytest.raises(ValueError, match=message):
        ols(terms).effect(**arguments)
