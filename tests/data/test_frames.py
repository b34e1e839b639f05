"""Polars, Dask and masked data give what the same data gives in pandas."""

import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_series_equal

import robustsparse as rs
from robustsparse.models.base import Model
from robustsparse.sklearn import PenalizedClassifier, PenalizedRegressor
from tests.data.support import assert_same, fit
from tests.every_model import MODELS, QUICK, SPECIAL, assert_labelled_equal, make_frame

ORDER = ["b", "unused", "a", "=c"]


def to_polars(frame):
    def column(name, values):
        is_factor = isinstance(values.dtype, pd.CategoricalDtype)
        dtype = pl.Enum(list(values.cat.categories)) if is_factor else None
        listed = values.astype(object).where(values.notna(), None).tolist()
        return pl.Series(name, listed, dtype)

    return pl.DataFrame([column(*item) for item in frame.items()])


def to_dask(frame):
    return dd.from_pandas(frame, npartitions=3, sort=False)


@pytest.fixture(params=[to_polars, to_dask], ids=["polars", "dask"])
def foreign(request):
    return request.param


@pytest.fixture
def frame():
    frame = make_frame().reset_index(drop=True)
    return frame.assign(
        g=pd.Categorical(frame.g, ORDER),
        case=pd.Categorical(np.where(frame.case, "high", "low"), ["low", "high"]),
        k=pd.array(np.arange(83) % 3, "Int64"),
        site=np.resize(["north", "south"], 83),
    )


@pytest.fixture
def gappy(frame):
    frame = frame.astype({"event": "boolean"})
    for row, name in enumerate(["x", "g", "k", "site", "event"]):
        frame.loc[row, name] = None
    return frame


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("route", ["formula", "frame"])
def test_every_model_fits_and_predicts_alike(name, route, foreign, gappy):
    response, options = SPECIAL.get(name, ("y", {}))
    how = {"alpha": 0.02} if name.startswith("Penalized") else QUICK.get(name, {})

    def run(data):
        kind, own = (
            getattr(rs, name),
            {o: data[v] if o == "status" else v for o, v in options.items()},
        )
        if route == "formula":
            model = kind.from_formula(f"{response} ~ x + g + C(k) + site", data, **own)
        else:
            exog = data[["x", "g", "k", "site"]]
            model = kind(data[response], exog, missing="drop", **own)
        results = model.fit(**how)
        return results.params, results.predict(data[list(data.columns)[::-1]])

    for found, expected in zip(run(foreign(gappy)), run(gappy), strict=True):
        assert_labelled_equal(found, expected)


def test_a_dask_frame_may_stay_where_it_is_as_an_array(frame):
    data = to_dask(frame)
    lazy = data[["x", "s"]].to_dask_array()

    results = rs.PenalizedOLS(data["y"], lazy).fit(0)

    assert isinstance(results.model.exog, da.Array)
    assert_allclose(results.predict(lazy), results.fittedvalues)


def test_plain_numbers_keep_their_names(foreign, frame):
    data = foreign(frame)
    results = rs.PenalizedOLS(data["y"], data[["x", "s"]]).fit(0)

    assert results.model.endog_names == "y"
    assert results.model.exog_names == ["Intercept", "x", "s"]
    assert_allclose(results.predict(data[["s", "x"]]), results.fittedvalues)
    alone = rs.PenalizedOLS(data["y"], data["x"]).fit(0)
    assert alone.model.exog_names == ["Intercept", "x"]
    assert_allclose(alone.predict(data["x"]), alone.fittedvalues)


@pytest.mark.parametrize("option", ["weights", "freq_weights", "clusters", "offset"])
def test_the_dot_leaves_out_the_column_of_a_series(option, foreign, gappy):
    def model(data):
        return fit("y ~ .", data, per_row={option: data["k"]})

    found, expected = (
        model(f(gappy[["y", "x", "k"]])) for f in (foreign, pd.DataFrame)
    )

    assert found.exog_names == ["Intercept", "x"]
    assert_array_equal(found.design.per_row[option], expected.design.per_row[option])


def test_strata_of_several_columns(foreign, gappy):
    def curves(data, strata):
        model = rs.PenalizedPHReg.from_formula("time ~ .", data, strata=strata)
        return model.fit(0).predict_survival(data, strata=strata)

    gappy = gappy[["time", "x", "g", "site"]]
    data, expected = foreign(gappy), curves(gappy, ["g", "site"])

    for strata in (["g", "site"], data[["g", "site"]], [data["g"], data["site"]]):
        assert_allclose(curves(data, strata), expected)


def test_binomial_totals(foreign, frame):
    frame = frame.assign(yes=frame.k * 2, no=np.arange(83) % 4)
    data, expected = foreign(frame), rs.PenalizedGLM.from_formula("yes + no ~ x", frame)

    model = rs.PenalizedGLM(data[["yes", "no"]], data[["x"]])

    assert model.endog_names == "yes + no"
    assert_series_equal(model.fit(0).params, expected.fit(0).params)


def test_subset_folds_and_variables(foreign, gappy):
    def run(data):
        outside = {"z": data["s"], "order": data["g"], "whole": data}
        formula, subset = "y ~ I(x * z) + order + whole['s']", data["event"]
        model = rs.PenalizedOLS.from_formula(
            formula, data[["y", "x"]], subset=subset, eval_env=outside
        )
        return model.fit(cv=data["case"])

    found, expected = run(foreign(gappy)), run(gappy)

    assert "order[T.a]" in found.params
    assert_series_equal(found.params, expected.params)
    assert_allclose(found.cv, expected.cv)


def test_a_mapping_of_series(foreign, gappy):
    data = foreign(gappy)
    mapping = {name: data[name] for name in ("y", "g", "k")}

    assert_same(fit("y ~ .", mapping), fit("y ~ g + k", gappy))


def test_polars_rows_pair_by_position_and_dask_rows_by_label(frame):
    polars, labelled = to_polars(frame), frame.set_axis(frame.index[::-1])
    expected = Model(labelled.y, labelled[["x"]])

    for model in (
        Model(polars["y"], labelled[["x"]]),
        Model(labelled.y, polars[["x"]]),
        Model(polars["y"], frame.x.to_numpy(), per_row={"weights": labelled.s}),
        fit("y ~ I(z + 0 * s)", labelled, eval_env={"z": polars["x"]}),
    ):
        assert_array_equal(model.exog, expected.exog)
        assert model.design.index.equals(labelled.index)
    with pytest.raises(ValueError, match="different index"):
        Model(to_dask(frame)["y"], labelled[["x"]])


def test_levels_with_no_order_of_their_own_are_sorted():
    frame = pd.DataFrame({"y": np.arange(6.0), "g": list("ccbbaa")})
    polars = to_polars(frame).with_columns(pl.col("g").cast(pl.Categorical))
    dask = to_dask(frame).astype({"g": "category"})

    for data in (polars, polars.lazy(), dask):
        assert_same(fit("y ~ g", data), fit("y ~ g", frame))
    assert Model(frame.y, dask["g"]).exog_names == fit("y ~ g", frame).exog_names


def test_dask_keeps_an_order_that_it_does_not_know(frame):
    data = to_dask(frame)
    data["g"] = data["g"].cat.as_unknown()

    assert_same(fit("y ~ g", data), fit("y ~ g", frame))


def test_polars_nan_is_missing_and_long_labels_stay_distinct():
    labels = [2**60, 2**60 + 1, None, 2**60, 2**60]
    data = pl.DataFrame({"y": [1.0, 2, 3, np.nan, None], "id": labels})

    with pytest.warns(rs.DataWarning, match=r"'y' \(2\), column 'id' \(1\)"):
        design = fit("y ~ 1", data, per_row={"clusters": "id"}).design

    assert design.per_row["clusters"].tolist() == [0, 1]


def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import polars as pl
from robustsparse.models.base import Model
data = pl.DataFrame({"y": [1.0, 2, 4, 3], "g": ["a", "b", "a", "b"]})
assert Model.from_formula("y ~ g", data).exog_names == ["Intercept", "g[T.b]"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("library", [np, da], ids=["numpy", "dask"])
@pytest.mark.parametrize("dtype", [np.int8, float])
def test_masked_entries_are_missing(library, dtype, frame):
    values = np.random.default_rng(0).integers(1, 50, (83, 2)).astype(dtype)
    values[[3, 8], 0] = -99
    masked = library.ma.masked_equal(library.asarray(values), -99)
    column, y, x = masked[:, 0], frame.y.to_numpy(), frame.x.to_numpy()

    with pytest.raises(ValueError, match=r"Missing.*'x1': 2 rows"):
        Model(y, masked)
    for model in (
        Model(y, masked, missing="drop"),
        Model(column, x, missing="drop"),
        Model(y, x, per_row={"weights": column}, missing="drop"),
        Model(y, x, per_row={"strata": masked}, missing="drop"),
        Model(masked, x, response="binary", missing="drop"),
        fit("y ~ z", frame, eval_env={"z": column}),
        fit("y ~ z", frame, eval_env={"z": masked}),
        fit("y ~ z", {"y": y, "z": column}),
    ):
        assert set(range(83)).difference(model.design.kept) == {3, 8}
    results = rs.PenalizedOLS(y, masked, missing="drop").fit(0)
    assert np.flatnonzero(results.predict(masked).isna()).tolist() == [3, 8]
    with pytest.raises(ValueError, match="NaN"):
        PenalizedRegressor().fit(masked, y)


@pytest.mark.parametrize(
    ("estimator", "response"),
    [(PenalizedRegressor, "y"), (PenalizedClassifier, "case")],
)
def test_estimators_read_them_alike(estimator, response, foreign, frame):
    def run(data):
        X, extras = data[["x", "s"]], (data["time"], data["g"])
        fitted = estimator(cv=3).fit(X, data[response], *extras)
        with pytest.raises(ValueError, match="feature names"):
            fitted.predict(data[["s", "x"]])
        return fitted.results_.params, fitted.predict(X)

    found, expected = run(foreign(frame)), run(frame)

    assert_series_equal(found[0], expected[0])
    assert_array_equal(found[1], expected[1])
