"""Reading new data, before and after the recipe has been stored."""

import io
import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import robustsparse as rs
from robustsparse import DataWarning
from robustsparse.models.base import Model
from tests.data.support import columns, fit, new_columns


@pytest.fixture(params=["formula", "frame"])
def model(request, data):
    if request.param == "formula":
        return fit("y ~ g * center(a) + bs(b, df=4)", data)
    return Model(data.y, data[["a", "g", "b"]])


def test_columns_are_matched_by_name(model, data):
    new = data.iloc[:, ::-1].assign(extra=np.nan)
    assert_allclose(new_columns(model, new), columns(model))
    assert_allclose(new_columns(model, data.iloc[7]), columns(model)[[7]])
    assert_allclose(new_columns(model, data.iloc[7].to_dict()), columns(model)[[7]])
    a = data.a  # noqa: F841 (a variable must not stand in for the column)
    with pytest.raises(ValueError, match=r"no column 'a'\. Did you mean 'A'"):
        new_columns(model, data.rename(columns={"a": "A"}))
    with pytest.raises(TypeError, match="by name"):
        new_columns(model, columns(model))


def test_incomplete_rows_stay_in_place(model, data):
    new = data.set_axis(np.zeros(60, dtype=int))
    new.iloc[2, 1], new.iloc[5, 4] = np.nan, None
    expected = columns(model)
    expected[[2, 5]] = np.nan
    assert_allclose(new_columns(model, new), expected)
    assert model.design.recipe.read(new).index.equals(new.index)
    assert np.isnan(new_columns(model, data.assign(g=None))).all()
    assert new_columns(model, data.iloc[:0]).shape == (0, expected.shape[1])


def test_faulty_new_data(model, data):
    with pytest.raises(ValueError, match="Infinity in column 'a'"):
        new_columns(model, data.assign(a=np.inf))
    with pytest.raises((ValueError, TypeError), match=r"text.*'1,5'"):
        new_columns(model, data.assign(a="1,5"))


def test_a_categorical_with_other_categories(model, data):
    some = (data.g != "p").to_numpy()
    new = data[some].assign(g=pd.Categorical(data.g[some], ["z", "r", "q"]))
    assert_allclose(new_columns(model, new), columns(model)[some])


def test_arrays_are_read_by_position(data):
    exog = data[["a", "b"]].to_numpy(copy=True)
    model = Model(data.y, exog.copy())
    swapped = pd.DataFrame({"x2": data.b, "x1": data.a})
    assert_array_equal(new_columns(model, swapped), exog)
    assert_array_equal(new_columns(model, exog[3].tolist()), exog[[3]])
    assert_array_equal(new_columns(Model(data.y, data[["a", "b"]]), exog), exog)
    assert_array_equal(new_columns(Model(data.y, data.a), [1, 2]), [[1], [2]])
    with pytest.raises(ValueError, match="has 3 columns, but the prediction needs 2"):
        new_columns(model, np.ones((4, 3)))
    exog[4, 1] = np.nan
    slopes = scipy.sparse.csr_array([[1.0, 0.0], [2.0, 3.0]])
    expected = (exog @ slopes.toarray().T + [5, 6]).T
    assert_allclose(model.design.recipe.read(exog).linear([5, 6], slopes), expected)


def test_per_row_options(data):
    per_row = {"offset": "b", "strata": "g", "exposure": data.k}
    read = fit("y ~ a", data, per_row=per_row).design.recipe.read
    new = pd.DataFrame({"a": 0.0, "b": [1.0, np.nan, 3.0], "g": ["r", "p", "q"]})
    rows = read(new, {"offset": None, "strata": None, "exposure": 2})
    assert_array_equal(rows.per_row["offset"], [1, np.nan, 3])
    assert_array_equal(rows.per_row["strata"], [2, -1, 1])
    assert_array_equal(rows.per_row["exposure"], [2, np.nan, 2])
    with pytest.raises(ValueError, match="pass exposure for the new rows"):
        read(new, {"exposure": None})


@pytest.mark.parametrize(
    "term",
    [
        "I(a - a.mean())",
        "I(b - b.min())",
        "a > np.median(a)",
        "pd.qcut(a, 3)",
        "a.rank()",
    ],
)
def test_terms_that_depend_on_other_rows_cannot_predict(term, data):
    model = fit(f"y ~ {term}", data)
    with pytest.raises(ValueError, match="depends on the other rows"):
        new_columns(model, data[:10])


def test_b_splines_continue_their_outer_polynomials(data):
    model = fit("y ~ bs(b, df=6)", data)
    inside = data.b.max() - np.linspace(0, 0.2, 4)
    cubics = np.polyfit(inside, new_columns(model, {"b": inside}), 3)
    with pytest.warns(DataWarning, match=r"bs\(b, df=6\) is extrapolated for 1 row"):
        beyond = new_columns(model, {"b": [5.5]})
    assert_allclose(beyond[0], np.polyval(cubics, 5.5), atol=1e-6)


def test_later_edits_to_a_callers_variable_change_nothing(data):
    shift = np.array([1.0])
    model = fit("y ~ I(a + shift[0])", data)
    shift[0] = 9.0
    assert_allclose(new_columns(model, data)[:, 0], data.a + 1)


def test_plain_data_predicts_in_another_process_and_holds_no_rows(data, tmp_path):
    variables = {
        "pd": pd,
        "root": np.sqrt,
        "cube": lambda x: x**3,
        "knots": np.array([2.0, 3.0]),
        "coded": patsy.ContrastMatrix([[1], [0], [4]], ["[mine]"]),
    }
    formula = (
        "y ~ C(g, coded):center(a) + bs(b, knots=knots) + root(b) + cube(a)"
        " + te(cr(a, df=3), cc(b, df=3)) + pd.cut(b, [0, 2, 9]) + standardize(k)"
    )
    model = fit(formula, data, eval_env=variables)
    stored = pickle.dumps(model.design.recipe.to_plain())
    listing = io.StringIO()
    pickletools.dis(stored, listing)
    assert "patsy" not in listing.getvalue()
    assert "robustsparse" not in listing.getvalue()
    larger = fit(formula, pd.concat([data] * 20), eval_env=variables)
    assert len(pickle.dumps(larger.design.recipe.to_plain())) < len(stored) + 100

    (tmp_path / "in").write_bytes(pickle.dumps((stored, data, columns(model))))
    script = """
import pickle, numpy, sys
from robustsparse.data import Recipe
stored, data, expected = pickle.load(open(sys.argv[1], "rb"))
rows = Recipe.from_plain(pickle.loads(stored)).read(data[:9])
slopes = numpy.arange(expected.shape[1])
numpy.testing.assert_allclose(rows.linear(0, slopes), expected[:9] @ slopes)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "in"], check=True)


def test_saved_results_predict_with_the_callers_functions(data, tmp_path):
    def cube(x):
        return x**3

    formula = "y ~ C(k, Sum) + cube(a) + center(b) + pd.cut(b, [0, 3, 9])"
    results = rs.LeastTrimmedSquares.from_formula(formula, data).fit()
    results.save(tmp_path / "fit", remove_data=True)
    assert_allclose(rs.load(tmp_path / "fit").predict(data), results.fittedvalues)
