"""The dot, names, the caller's variables, and formulas of any width."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robustsparse import DataWarning
from robustsparse.exceptions import DesignTooLargeError
from robustsparse.models.base import Model
from tests.data.support import assert_same, columns, fit, new_columns


def wide_frame(n, p):
    values = np.random.default_rng(0).normal(size=(n, p + 1))
    return pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(p))])


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("y ~ .", "y ~ a + b + k + g + t"),
        ("y ~ a  # the dose\n + I(g == '#')", "y ~ a + I(g == '#')"),
        ("y ~ . - g - k", "y ~ a + b + t"),
        ("y ~ . + I(a**2) - 1", "y ~ 0 + a + b + k + g + t + I(a**2)"),
        ("I(y - np.log(b)) ~ .", "I(y - np.log(b)) ~ a + k + g + t"),
        ("y ~ (. - g - t - k)**2", "y ~ a * b"),
    ],
)
def test_dot(short, long, data):
    assert_same(fit(short, data), fit(long, data))


def test_dot_leaves_out_the_columns_of_per_row_options(data):
    model = fit("y ~ .", data, per_row={"weights": "b", "strata": "g", "status": "t"})
    assert model.exog_names == ["Intercept", "a", "k"]
    assert_array_equal(model.design.per_row["weights"], data.b)
    assert_array_equal(model.design.per_row["status"], data.t)
    assert_array_equal(model.design.per_row["strata"], data.g.map("pqr".index))


def test_wide_formulas():
    frame = wide_frame(5, 10_000)
    typed = fit(f"y ~ {' + '.join(frame.columns[1:])}", frame)
    assert_array_equal(typed.exog, frame.iloc[:, 1:])
    assert typed.exog_names == fit("y ~ .", frame).exog_names
    assert typed.exog_names == ["Intercept", *frame.columns[1:]]


def test_a_wide_frame_of_mixed_types():
    frame = wide_frame(5, 300).astype({"x7": "float32"}).copy()
    frame.insert(0, "id", list("abcde"))
    frame["spare"] = pd.array([1.0, None, 2.0, 3.0, 4.0], dtype="Float64")
    model = fit("y ~ . - id - x3 - spare", frame)
    assert_array_equal(model.exog, frame.drop(columns=["y", "id", "x3", "spare"]))


@pytest.mark.parametrize(
    "name", ["two words", "키", "1B", "lambda", "µg", "a-b", "<b>&"]
)
def test_awkward_names(name, data):
    frame = data[["y", "a"]].rename(columns={"a": name})
    assert fit("y ~ .", frame).exog_names == ["Intercept", name]
    assert fit(f'y ~ . - Q("{name}")', frame).exog_names == ["Intercept"]
    for term in [f'Q("{name}")', f'I(Q("{name}"))']:
        assert_array_equal(new_columns(fit(f"y ~ {term}", frame), frame)[:, 0], data.a)
    if name in ("키", "µg"):
        assert_array_equal(fit(f"y ~ I({name})", frame).exog[:, 0], data.a)
    else:
        with pytest.raises(ValueError, match=rf'Q\("{name}"\)'):
            fit(f"y ~ {name}", frame)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ weight", "'weight'.*Did you mean 'Weight '"),
        ("y ~ np.log(heigth)", "'heigth'.*Did you mean 'height'"),
        ("y ~ . - id", "'id', which is neither a column"),
        ("y ~ Sepal.Length", r'Q\("Sepal.Length"\)'),
        ("Sepal.Length ~ a", r'Q\("Sepal.Length"\)'),
        ("y ~ log(b)", r"np\.log"),
        ("y ~ a + y", "response, y, is also used"),
        ("np.exp(y) ~ a:I(y**2)", "is also used"),
        ("y ~ I(k^2)", r"write \*\*"),
        ("y ~ (a + b)^2", r"write \*\*"),
        ("y ~ np.log(k - 1)", r"np.log\(k - 1\) is undefined.* in 20 rows"),
        ("np.sqrt(k - 2) ~ a", r"np.sqrt\(k - 2\) is undefined.* in 20 rows"),
        ("y ~ 0", "nothing to fit"),
        ("y - b ~ a", "response must be one column"),
        ("a + b", "response ~ terms"),
        ("g ~ a", "response 'g', but found text"),
        ("y ~ a.mean()", "one value for each"),
    ],
)
def test_faulty_formulas(formula, message, data):
    extra = {"Weight ": data.a, "height": data.b, "Sepal.Length": data.b}
    with pytest.raises((ValueError, TypeError), match=message):
        fit(formula, data.assign(**extra))


def test_columns_and_variables_named_like_the_builtins(data):
    C = Q = I = 3  # noqa: E741, F841
    renamed = data.rename(columns={"a": "C", "b": "Q", "k": "I"})
    expected = columns(fit("y ~ g + a + I(b * k)", data))
    assert_array_equal(fit('y ~ C(g) + Q("C") + I(Q * I)', renamed).exog, expected)
    assert_array_equal(fit("y ~ .", renamed).exog, fit("y ~ .", data).exog)
    assert_array_equal(fit("y ~ I(C * a)", data).exog[:, 0], 3 * data.a)


def test_reserved_and_repeated_names(data):
    with pytest.raises(ValueError, match=r"'Intercept'.*Rename"):
        fit("y ~ .", data.rename(columns={"a": "Intercept"}))
    twice = data.rename(columns={"b": "a"})
    with pytest.raises(ValueError, match=r"named 'a'\. Rename"):
        fit("y ~ .", twice)
    with pytest.raises(ValueError, match=r"named 'a'\. Rename"):
        Model(data.y, twice)
    assert_same(fit("y ~ k", twice), fit("y ~ k", data))


def test_callers_variables_lose_the_same_rows_as_the_frame(data):
    def double(x):
        return 2 * x

    z, matrix = data.b.to_numpy(), data[["a", "b"]].to_numpy()  # noqa: F841
    data.loc[103, "y"] = np.nan
    model = fit("y ~ double(z) + matrix", data)
    kept = data.dropna()
    assert model.exog_names == ["Intercept", "double(z)", "matrix[0]", "matrix[1]"]
    assert_array_equal(model.exog, np.c_[2 * kept.b, kept.a, kept.b])
    with pytest.raises(ValueError, match="no column 'z'"):
        new_columns(model, data)


def test_gaps_in_unused_parts_of_a_callers_frame_cost_no_rows(data):
    other = data.assign(empty=np.nan)
    assert fit("y ~ other.a", data, eval_env={"other": other}).design.nobs == 60


def test_a_mapping_is_data(data):
    mapping = {"y": data.y.tolist(), "g": data.g.to_numpy(), "X": np.c_[data.a, data.b]}
    assert_array_equal(fit("y ~ g + X", mapping).exog, fit("y ~ g + a + b", data).exog)


def test_a_misspelt_keyword_is_refused(data):
    with pytest.raises(TypeError, match="mising_code"):
        fit("y ~ a", data, mising_code=-1)


def test_integer_powers_do_not_overflow(data):
    frame = data.assign(small=(50 + data.k).astype("int8"), big=data.k * 10**6)
    model = fit("y ~ I(small + small + small) + I(big**4)", frame)
    assert_allclose(model.exog, np.c_[150 + 3 * data.k, (data.k * 1e6) ** 4])


def test_intercepts(data):
    ones = data[["a", "b"]].assign(const=1.0)
    for model in [Model(data.y, ones), fit("y ~ .", ones.assign(y=data.y))]:
        layout = model.design.layout
        params = layout.label(7.0, [1.0, 2.0, 0.0])
        assert params.to_dict() == {"a": 1.0, "b": 2.0, "const": 7.0}
        intercept, slopes = layout.split(params)
        assert (intercept, *slopes) == (7.0, 1.0, 2.0, 0.0)
    assert Model(data.y, ones.to_numpy()).design.intercept == "x3"
    assert Model(data.y, data[["a"]], intercept=False).exog_names == ["a"]
    assert fit("y ~ a + c", data.assign(c=1)).exog_names == ["Intercept", "a", "c"]
    assert fit("y ~ g", data, intercept=False).exog_names == ["g[p]", "g[q]", "g[r]"]


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ g - 1"])
def test_an_absorbed_intercept_keeps_the_reference_level(formula, data):
    assert fit(formula, data, intercept="absorbed").exog_names == ["g[T.q]", "g[T.r]"]


def test_locating_columns_and_terms(data):
    layout = fit("y ~ a + g + b", data).design.layout
    assert layout.locate(["b", "g", "Intercept"], "unpenalized").tolist() == [0, 1, 3]
    assert layout.locate("g[T.r]", "unpenalized").tolist() == [1]
    with pytest.raises(ValueError, match=r"unpenalized names 'B'.*Did you mean 'b'"):
        layout.locate(["B"], "unpenalized")


def test_identifiers_under_the_dot(data):
    named = data.assign(id=[f"s{i}" for i in range(60)])
    with pytest.raises(ValueError, match="'- id'"):
        fit("y ~ .", named)
    assert_same(fit("y ~ . - id", named), fit("y ~ .", data))
    with pytest.warns(DataWarning, match="'id' has 50 levels"):
        fit("y ~ .", data.assign(id=[f"s{i % 50}" for i in range(60)]))
    counted = data.reset_index().sample(frac=1, random_state=0)
    with pytest.warns(DataWarning, match="'index' holds consecutive integers"):
        fit("y ~ .", counted)
    assert "index" in fit("y ~ . + index", counted).exog_names


@pytest.mark.parametrize("formula", ["y ~ .**2", "y ~ .:.", "y ~ . * .", "y ~ .**500"])
def test_all_pairs_of_20000_columns_are_refused(formula):
    with pytest.raises(DesignTooLargeError, match=r"200 rows and 200,010,000 col.* MB"):
        fit(formula, wide_frame(200, 20_000))


def test_a_long_product_is_refused_before_it_is_expanded():
    frame = wide_frame(5, 60)
    with pytest.raises(DesignTooLargeError, match="product of terms"):
        fit(f"y ~ {' * '.join(frame.columns[1:])}", frame)


def test_crossed_factors_are_refused_before_they_are_named():
    ids = np.arange(200_000) % 100_000
    frame = pd.DataFrame({"y": ids, "u": ids, "v": ids[::-1]})
    with pytest.raises(DesignTooLargeError, match="10,000,000,000 columns"):
        fit("y ~ 0 + C(u):C(v)", frame)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_refusal_respects_a_cap_on_address_space():
    script = """
import resource, numpy, pandas, psutil
from robustsparse.models.base import Model
frame = pandas.DataFrame(numpy.ones((2000, 251))).add_prefix("x")
cap = psutil.Process().memory_info().vms + 200 * 10**6
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
Model.from_formula("x0 ~ .**2", frame)
"""
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert "DesignTooLargeError" in run.stderr
    assert "31,375 columns" in run.stderr


def test_a_wide_frame_of_booleans_stays_one_compact_block():
    calls = np.random.default_rng(0).random((30, 5000)) < 0.4
    frame = pd.DataFrame(calls).add_prefix("g").assign(y=np.arange(30.0))

    model = fit("y ~ .", frame)

    assert model.exog.dtype == bool
    assert (model.exog == calls).all()
    assert model.exog_names[:2] == ["Intercept", "g0[T.True]"]
    assert model.design.term_names[0] == "g0"


def test_an_unknown_name_lists_the_columns():
    frame = pd.DataFrame({"Quarterly report": [1.0], "Unnamed: 1": [2.0]})
    with pytest.raises(ValueError, match="columns are 'Quarterly report', 'Unnamed"):
        fit("y ~ .", frame)
