"""Columns with no values, such as a trailing separator makes."""

import io

import numpy as np
import pandas as pd
import pytest

import robustsparse as rs
from robustsparse.models.base import Model
from tests.data.support import assert_same, fit
from tests.every_model import MODELS, QUICK, SPECIAL, assert_labelled_equal, make_frame


@pytest.mark.parametrize("name", MODELS)
def test_trailing_separators_change_nothing_but_the_summary(name):
    response, options = SPECIAL.get(name, ("y", {}))
    columns = [response, "x", "g", *(["event"] if "status" in options else [])]
    text = make_frame()[columns].to_csv(index=False, lineterminator="\n")
    clean, padded = (
        pd.read_csv(io.StringIO(text.replace("\n", end))) for end in ("\n", ",,\n")
    )

    expected, found = (
        getattr(rs, name)
        .from_formula(f"{response} ~ .", frame, **options)
        .fit(**QUICK.get(name, {}))
        for frame in (clean, padded)
    )

    assert_labelled_equal(found.params, expected.params)
    for new in (clean, padded):
        assert_labelled_equal(found.predict(new), expected.predict(clean))
    assert dict(found.summary().facts)["Empty columns left out"] == ", ".join(
        map(repr, padded.columns[-2:])
    )
    assert "Empty" not in str(expected.summary())


@pytest.mark.parametrize("dtype", [float, object, "string", "category", "M8[s]"])
@pytest.mark.parametrize("missing", ["drop", "raise"])
def test_the_dot_leaves_out_an_empty_column_of_any_type(dtype, missing, data):
    padded = data.assign(b=pd.Series(None, data.index, dtype))

    model = fit("y ~ (. - k)**2", padded, missing=missing)

    assert_same(model, fit("y ~ (. - k - b)**2", data))
    assert model.design.empty_columns == ("b",)
    assert fit("y ~ . - b", padded).design.empty_columns == ()


def test_a_column_may_be_empty_only_in_the_subset(data):
    data = data.assign(late=data.b.where(data.t))

    model = fit("y ~ . - t", data, subset=~data.t)

    assert_same(model, fit("y ~ . - t - late", data[~data.t]))


def test_an_empty_column_that_was_asked_for_is_an_error(data):
    data = data.assign(b=np.nan)

    for build in [
        lambda: fit("y ~ . + b", data),
        lambda: fit("y ~ . + a:np.log(b)", data),
        lambda: fit("y ~ .", data[["b", "y"]]),
        lambda: fit("b ~ .", data),
        lambda: fit("y ~ .", data, per_row={"weights": "b"}),
        lambda: Model(data.y, data[["a", "b"]], missing="drop"),
        lambda: Model(data.y, data[["a", "b"]].to_numpy(), missing="drop"),
    ]:
        with pytest.raises(ValueError, match=r"Every value of column '(b|x2)'"):
            build()


@pytest.mark.parametrize("index", [None, range(60), range(1, 61)], ids=str)
def test_names_that_slipped_by_a_column_are_refused(index, data):
    data = data[["a", "y", "b", "k"]]
    saved = data.to_csv(index=False) if index is None else data.set_axis(index).to_csv()
    header, *lines = saved.splitlines()
    text = "\n".join([header, *(f"{line}," for line in lines)])

    with pytest.raises(ValueError, match=r"index_col=False.*`- k`"):
        fit("y ~ .", pd.read_csv(io.StringIO(text)))
