"""Types, gaps, levels and per-row options, by formula, frame and array."""

import io
from decimal import Decimal

import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from robustsparse import DataWarning
from robustsparse.models.base import Model
from tests.data.support import assert_same, columns, fit, new_columns


def by_formula(frame, **options):
    return fit("y ~ .", frame, **options)


def by_frame(frame, missing="drop", **options):
    return Model(frame["y"], frame.drop(columns="y"), missing=missing, **options)


def by_array(frame, missing="drop", **options):
    exog = frame[["a", "b", "k"]].to_numpy()
    return Model(frame["y"].to_numpy(), exog, missing=missing, **options)


named_routes = pytest.mark.parametrize("route", [by_formula, by_frame])
routes = pytest.mark.parametrize("route", [by_formula, by_frame, by_array])

DTYPES = [
    *(("k", d) for d in ["float32", "uint8", "Int64", "Float64", "int32[pyarrow]"]),
    *(("k", d) for d in ["double[pyarrow]", object, "Sparse[int]"]),
    *(("y", d) for d in ["Float64", "double[pyarrow]", object]),
    *(("g", d) for d in ["string", "string[pyarrow]", "category", object]),
    *(("t", d) for d in ["boolean", "bool[pyarrow]", object]),
]


@routes
@pytest.mark.parametrize(("column", "dtype"), DTYPES, ids=str)
def test_dtypes_change_nothing(route, column, dtype, data):
    frame = data.astype({column: dtype})
    assert_same(route(frame), route(data))
    if route is not by_array:
        assert_array_equal(new_columns(route(data), frame), columns(route(data)))
        assert_array_equal(new_columns(route(frame), data), columns(route(data)))


@named_routes
@pytest.mark.parametrize(("column", "dtype"), [*DTYPES[2:7], *DTYPES[8:]], ids=str)
def test_gaps_of_any_dtype_drop_their_row(route, column, dtype, data):
    frame = data.astype({column: dtype})
    frame.loc[104, column] = pd.NA
    model = route(frame)
    assert_same(model, route(data.drop(104)))
    assert model.design.n_dropped == 1
    assert model.design.index.equals(data.index.drop(104))


@pytest.mark.parametrize("dtype", ["Int64", "int32[pyarrow]", object])
def test_nullable_integers_inside_expressions(dtype, data):
    frame, formula = data.astype({"k": dtype}), "y ~ C(k) + np.log(k) + center(k):a"
    frame.loc[104, "k"] = None
    assert_same(fit(formula, frame), fit(formula, data.drop(104)))


@named_routes
def test_decimals_are_numbers(route, data):
    assert_same(route(data.assign(k=[Decimal(k) for k in data.k])), route(data))


def test_rows_are_dropped_before_transforms_learn(data):
    formula = "y ~ center(a) + bs(b, df=4) + g"
    data.loc[101, "a"] = data.loc[102, "y"] = np.nan
    data.loc[101, "g"] = "only here"
    assert_same(fit(formula, data), fit(formula, data.dropna()))


@routes
@pytest.mark.parametrize("column", ["y", "b"])
def test_nan_and_infinity_are_named(route, column, data):
    where = "(y|endog|b|x2)'?: 1 row, the first being row (105|5)"
    data.loc[105, column] = np.nan
    with pytest.raises(ValueError, match=f"Missing values.*{where}"):
        route(data, missing="raise")
    data.loc[105, column] = -np.inf
    with pytest.raises(ValueError, match=f"Infinity in.*{where}"):
        route(data)


@routes
def test_empty_rows_and_costly_gaps(route, data):
    padded = data.reindex([*range(20), *data.index])
    assert_same(route(padded), route(data))
    with pytest.raises(ValueError, match="n = 0"):
        route(data.iloc[:0])
    data.loc[:106, "b"] = data.loc[110, "a"] = np.nan
    with pytest.warns(DataWarning, match=r"8 of 60 rows.*in column '(b|x2)' \(7\)"):
        route(data)


@named_routes
@pytest.mark.parametrize(
    "spelling",
    ["{:.1f}", "{:.0f},5", "1,{:.0f}00.5", "${:.2f}", "{:.1%}", "−{:.2f}", "{:.2f} kg"],
)
def test_numbers_as_text_never_become_dummies(route, spelling, data):
    with pytest.raises(ValueError, match=r"stored as text in column 'b'.*C\("):
        route(data.assign(b=data.b.map(spelling.format)))


def test_bands_are_levels_unless_a_plain_number_is_among_them(data):
    bands = data.assign(g=data.k.map({1: "<=20", 2: "20-50", 3: ">50"}))
    assert fit("y ~ g", bands).exog_names[1:] == ["g[T.<=20]", "g[T.>50]"]
    with pytest.raises(ValueError, match="stored as text"):
        fit("y ~ g", bands.replace("20-50", "35"))


def test_a_stray_word_among_numbers_is_shown(data):
    text = data.assign(k=data.k.astype(object).where(data.index != 107, "?"))
    for formula in ["y ~ k", "y ~ np.log(k)", "k ~ a"]:
        with pytest.raises((ValueError, TypeError), match=r"such as '\?'"):
            fit(formula, text)
    assert len(fit("y ~ C(k)", text).exog_names) == 4
    doses = data.assign(g=data.k.map("{}0 mg".format))
    assert fit("y ~ g", doses).exog_names[1:] == ["g[T.20 mg]", "g[T.30 mg]"]


@named_routes
def test_dates_and_complex_numbers_are_refused(route, data):
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.k, "D")
    for values in [dates, dates.dt.date, dates - dates.min(), data.a + 1j]:
        with pytest.raises(TypeError, match=r"column 'b'.*Convert"):
            route(data.assign(b=values))
    with pytest.raises(ValueError, match=r"Dates or times are stored as text in.*'b'"):
        route(data.assign(b=dates.dt.strftime("%d/%m/%Y")))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"sep": ";"}, "check the separator"),
        (
            {"float_format": lambda x: str(x).replace(".", ",")},
            "stored as text in column",
        ),
    ],
)
def test_misread_files_are_refused(saved, message, data):
    frame = pd.read_csv(io.StringIO(data.to_csv(index=False, **saved)))
    with pytest.raises((ValueError, TypeError), match=message):
        fit("y ~ .", frame)


@named_routes
def test_levels(route, data):
    unused = pd.Categorical(data.g, ["never", "p", "q", "r"])
    assert_same(route(data.assign(g=unused)), route(data))
    with pytest.warns(DataWarning, match="column 'g'.*'P ', 'p'"):
        route(data.assign(g=data.g.replace("q", "P ")))
    # Before version 3, pandas itself ends a level at a NUL.
    for twin in pd.Series(["p", "p.", "p\0", "ｐ"]).unique()[1:]:
        with pytest.warns(DataWarning, match="column 'g' differ only"):
            route(data.assign(g=data.g.replace("q", twin)))
    with pytest.warns(DataWarning, match="Blank text, ' ', .* column 'g'"):
        route(data.assign(g=data.g.replace("q", " ")))


@routes
def test_boolean_and_binary_responses(route, data):
    assert_array_equal(route(data.assign(y=data.t)).endog, data.t)
    for no, yes in [(False, True), (0, 1), (-1, 1), ("no", "yes")]:
        labelled = data.assign(y=np.where(data.t, yes, no))
        design = route(labelled, response="binary").design
        assert design.endog_levels == (no, yes)
        assert_array_equal(design.endog, data.t)
    with pytest.raises(ValueError, match="has 3: 'p', 'q', 'r'"):
        route(data.assign(y=data.g), response="binary")


def test_the_last_category_is_the_event(data):
    order = pd.Categorical(
        np.where(data.t, "case", "control"), ["control", "x", "case"]
    )
    design = by_formula(data.assign(y=order), response="binary").design
    assert design.endog_levels == ("control", "case")


def test_labelled_rows_are_never_paired_by_position(data):
    shuffled = data.b.iloc[::-1]
    for build in [
        lambda: Model(shuffled, data[["a"]]),
        lambda: Model(data.y, data[["a"]].to_numpy(), per_row={"weights": shuffled}),
        lambda: fit("y ~ a", data, per_row={"offset": shuffled}),
        lambda: fit("y ~ z", data, eval_env={"z": shuffled}),
        lambda: fit("y ~ a", data, subset=shuffled > 2),
        lambda: fit("y ~ a", data).design.align(shuffled, "cv"),
    ]:
        with pytest.raises(ValueError, match="different index"):
            build()
    with pytest.raises(
        ValueError, match="endog has 59 rows, but the predictors have 60"
    ):
        Model(data.y[1:], data[["a"]])


@routes
def test_duplicate_index_with_gaps(route, data):
    data.loc[103, "a"] = np.nan
    repeated = data.set_axis(np.arange(60) % 7)
    model = route(repeated, per_row={"weights": repeated.b})
    assert_same(model, route(data, per_row={"weights": data.b}))
    assert_array_equal(model.design.per_row["weights"], data.dropna().b)


@routes
def test_zero_weights_drop_their_rows(route, data):
    weights = np.where(data.g == "p", 0.0, data.b)
    data.loc[data.g == "p", "a"] = np.nan
    model = route(data, per_row={"weights": weights}, missing="raise")
    assert_same(model, route(data[data.g != "p"]))
    assert (model.design.n_zero_weight, model.design.n_dropped) == (20, 0)
    assert_array_equal(model.design.align(np.arange(60), "cv"), np.flatnonzero(weights))
    assert_array_equal(model.design.align(np.arange(40), "cv"), np.arange(40))


@routes
@pytest.mark.parametrize(
    ("option", "values", "message"),
    [
        ("weights", np.arange(60) - 1, "not be negative, but row (100|0) has -1"),
        ("weights", np.zeros(60), "all zero"),
        ("weights", np.full(60, np.inf), "Infinity in weights"),
        ("offset", np.ones(59), "offset has 59 rows"),
        ("exposure", np.arange(60), "exposure must be positive"),
        ("status", np.arange(60) % 2 + 1, "status must be 1 or True"),
        ("entry", "absent", "entry.*'absent'"),
    ],
)
def test_faulty_per_row_options(route, option, values, message, data):
    with pytest.raises((ValueError, TypeError), match=message):
        route(data, per_row={option: values})


def test_subset(data):
    chosen, formula = data.g != "p", "y ~ g + center(a)"
    for subset in [chosen, chosen.to_numpy(), chosen.tolist(), data.index[chosen]]:
        model = fit(formula, data, subset=subset, per_row={"offset": data.b})
        assert_same(model, fit(formula, data[chosen]))
        assert_array_equal(model.design.per_row["offset"], data.b[chosen])
        assert model.design.n_dropped == 0
    with pytest.raises(ValueError, match="lacks: 7"):
        fit(formula, data, subset=[7, 100])


def test_masked_entries_are_missing(data):
    exog = np.ma.masked_equal(data[["k"]].to_numpy(), 3)
    with pytest.raises(ValueError, match="'x1': 20 rows"):
        Model(data.y, exog)


def test_large_kinds_of_exog_are_passed_on_as_they_are(data, tmp_path):
    calls = np.random.default_rng(0).integers(0, 3, (60, 4), dtype=np.int8)
    np.save(tmp_path / "calls.npy", calls)
    for exog in [
        calls,
        np.asfortranarray(calls, dtype=np.float32)[:, ::-1][:, ::-1],
        np.load(tmp_path / "calls.npy", mmap_mode="r"),
    ]:
        assert np.shares_memory(Model(data.y, exog).exog, exog)
    for exog in [scipy.sparse.csc_array(calls), dask.array.from_array(calls, (30, 2))]:
        model = Model(data.y, exog)
        assert type(model.exog) is type(exog)
        assert_array_equal(new_columns(model, exog), calls)


@named_routes
def test_compact_and_sparse_columns_stay_so_beside_a_factor(route, data):
    frame = data[["y", "k", "g"]]
    assert route(frame.astype({"k": "int8"})).exog.dtype == np.int8
    sparse = route(frame.astype({"k": "Sparse[int]"}))
    assert sparse.design.matrix.is_sparse
    assert_same(sparse, route(frame))


@routes
@pytest.mark.parametrize("code", [-9, np.nan])
def test_missing_code_stands_for_the_training_mean(route, code, data):
    frame = data[["y", "a", "b", "k"]].assign(k=np.where(data.g == "p", code, data.k))
    model = route(frame, missing_code=code)
    filled = np.where(data.g == "p", data.k[data.g != "p"].mean(), data.k)
    assert_allclose(columns(model)[:, 2], filled)
    assert_allclose(new_columns(model, frame.iloc[:9, 1:])[:, 2], filled[:9])


def test_missing_code_is_refused_where_it_would_be_multiplied(data):
    with pytest.raises(ValueError, match="missing_code=-9"):
        fit("y ~ a:k", data, missing_code=-9)


@routes
def test_the_callers_data_is_neither_changed_nor_aliased(route, data):
    before = data.copy()
    model = route(data, per_row={"weights": data.b})
    pd.testing.assert_frame_equal(data, before)
    assert not np.shares_memory(model.endog, data.y)
    assert not np.shares_memory(model.design.per_row["weights"], data.b)
