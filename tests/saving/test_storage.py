"""The saved file's format, and what happens when saving or loading goes wrong."""

import datetime
import json
import pickle
import re
import stat
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import robustsparse as rs
from robustsparse.archive import zipped
from robustsparse.archive.encoding import Decoder
from robustsparse.data.formula import portable
from tests.every_model import MODELS, make_fit, make_frame

DAYS = pd.date_range("2020-03-28", periods=3)
INDEXES = [
    pd.RangeIndex(2, 8, 2, name="row"),
    pd.Index([3, 3, 1]),
    pd.Index(["a", None, "한글"]),
    pd.Index([1, "a", (2, 3)], tupleize_cols=False),
    pd.Index([1, None, 3], dtype="Int64"),
    pd.Index(["a", None, "c"], dtype="string"),
    pd.Index([1.5, None, 3], dtype="double[pyarrow]"),
    pd.Index(DAYS.date),
    pd.CategoricalIndex(["b", "a", "b"], categories=["b", "a", "c"], ordered=True),
    pd.cut([1, 2, 3], 2).categories,
    DAYS,
    DAYS - DAYS[0],
    DAYS.tz_localize("Europe/Paris"),
    DAYS.tz_localize("dateutil/Asia/Seoul"),
    DAYS.tz_localize("+05:30"),
    DAYS.to_period("M"),
    pd.MultiIndex.from_arrays([["a", "a", "b"], DAYS], names=["id", "day"]),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.rs"


def read(path):
    with zipped.read(path) as (manifest, read_array):
        return Decoder(read_array).decode(manifest["value"])


def round_trip(value, path):
    zipped.write({"value": value}, path)
    return read(path)


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index.dtype))
def test_any_row_labels_survive(index, path):
    frame = pd.DataFrame({"x": np.arange(len(index)), 2: index.to_flat_index()}, index)

    loaded, column = round_trip([frame, frame["x"]], path)

    pd.testing.assert_frame_equal(loaded, frame, check_freq=False)
    pd.testing.assert_series_equal(column, frame["x"], check_freq=False)


def test_scalars_and_containers_keep_their_types(path):
    values = [
        {1: (2.5, None), ("a", "b"): {3}},
        {"array": 0},
        [np.inf, np.nan, -0.0, 0.1, 2**70, b"\x00", slice(1, None), Decimal("0.10")],
        [np.float32(0.1), np.float64(2), np.int8(3), np.True_, np.str_("a")],
        [pd.NA, pd.NaT, DAYS[0].tz_localize("UTC"), datetime.time(8, 30)],
        {"$tuple": [1]},
    ]

    assert repr(round_trip(values, path)) == repr(values)


def test_arrays_keep_their_order_and_are_stored_once(path):
    dense = np.asfortranarray(np.arange(6, dtype=np.int8).reshape(2, 3))

    first, second, sparse = round_trip(
        [dense, dense, scipy.sparse.csc_array(dense)], path
    )

    assert first is second
    assert first.flags.f_contiguous
    assert_array_equal(first, dense, strict=True)
    assert_array_equal(sparse.toarray(), dense, strict=True)


def test_small_arrays_share_a_file_but_not_their_memory(path):
    square = np.arange(6.0).reshape(2, 3)
    arrays = [square, square.T, np.empty((0, 2)), np.array(1.5), np.arange(3), square]

    loaded = round_trip(arrays, path)

    for after, before in zip(loaded, arrays, strict=True):
        assert_array_equal(after, before, strict=True)
        assert after.flags.f_contiguous == before.flags.f_contiguous
    assert loaded[0] is loaded[-1]
    assert loaded[0].flags.owndata
    with zipfile.ZipFile(path) as archive:
        assert len(archive.namelist()) == 4


def test_a_value_that_is_not_plain_data_keeps_the_earlier_file(path):
    round_trip("earlier", path)

    with pytest.raises(TypeError, match=r"cannot save a builtins\.function"):
        round_trip([lambda: 0], path)

    assert read(path) == "earlier"


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_write_keeps_the_earlier_file(failure, path, monkeypatch):
    round_trip("earlier", path)

    def fail(file, *args, **options):
        file.write(b"half")
        raise failure

    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(failure):
        round_trip(np.ones(3), path)

    assert read(path) == "earlier"
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_permissions_and_links(path):
    round_trip("earlier", path)
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)

    round_trip("later", link)

    assert read(path) == "later"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_missing_folder_is_named(path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        round_trip(1, path / "inner")


def test_another_version_is_refused_with_the_remedy(path):
    manifest = {"format": "robustsparse", "version": 99, "written_by": "7.0"}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("results.json", json.dumps(manifest))

    with pytest.raises(ValueError, match=r"format 99.*robustsparse 7\.0"):
        rs.load(path)


@pytest.mark.parametrize("damage", ["cut short", "one bit", "other zip"])
def test_damaged_and_foreign_files_are_refused(damage, path):
    round_trip(np.arange(10_000.0), path)
    content = bytearray(path.read_bytes())
    content[40_000] ^= 1
    path.write_bytes(content[:50_000] if damage == "cut short" else content)
    if damage == "other zip":
        zipfile.ZipFile(path, "w").close()

    with pytest.raises(ValueError, match="not written by robustsparse"):
        rs.load(path)


def test_a_statsmodels_pickle_is_named_with_its_loader(tmp_path):
    from statsmodels.api import load

    fit = rs.LeastTrimmedSquares.from_formula("y ~ x", make_frame()).fit()
    fit.reweighted.save(tmp_path / "fit")

    with pytest.raises(ValueError, match=r"statsmodels pickle.*statsmodels\.api\.load"):
        rs.load(tmp_path / "fit")
    assert load(tmp_path / "fit").params.equals(fit.reweighted.params)


@pytest.mark.parametrize("remove_data", [False, True])
def test_saving_after_an_edit_warns_and_keeps_the_estimates(remove_data, tmp_path):
    x = np.random.default_rng(0).standard_normal((50, 4))
    fit = rs.PenalizedOLS(x[:, 0] + x[:, 1] ** 2, x).fit()
    x *= 2

    with pytest.warns(UserWarning, match="exog has changed since the fit"):
        fit.save(tmp_path / "fit", remove_data=remove_data)

    assert rs.load(tmp_path / "fit").params.equals(fit.params)


def test_no_flipped_bit_gives_a_wrong_number_or_another_error(path):
    fit = rs.PenalizedOLS.from_formula("y ~ x + g", make_frame()).fit(0.1)
    fit.save(path)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    headers = [*range(120), *range(len(whole) - 400, len(whole))]
    array_header = whole.find(b"{'descr': '<f8'")
    places = [*headers, *range(array_header - 8, array_header + 70)]

    for place in [*places, *rng.integers(len(whole), size=100)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            loaded = rs.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
        else:  # The bit was in a date or the like.
            assert loaded.params.equals(fit.params)
            assert loaded.resid.equals(fit.resid)


def test_a_missing_field_is_damage(path):
    manifest = {"format": "robustsparse", "version": 2, "written_by": "0.2.0"}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("results.json", json.dumps(manifest))

    with pytest.raises(ValueError, match="damaged"):
        rs.load(path)


@pytest.mark.parametrize("remove_data", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_a_file_names_no_class_and_nothing_private(name, remove_data, path):
    fit = make_fit(name)
    fit.save(path, remove_data=remove_data)

    text = zipfile.ZipFile(path).read("results.json").decode()

    assert not re.search(r'"_\w+"|robustsparse\.', text)
    assert not [key for key in re.findall(r'"(\w+)":', text) if not key.islower()]


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_a_fit_of_a_slice_loads_and_unpickles_whole(kind, path):
    data = np.random.default_rng(0).normal(size=(5000, 41))
    exog = data[:, 1:] if kind == "array" else pd.DataFrame(data).iloc[:, 1:]
    fit = rs.PenalizedOLS(data[:, 0] + data[:, 1], exog).fit(0.1)
    fit.save(path)

    for copy in (rs.load(path), pickle.loads(pickle.dumps(fit))):
        assert str(copy.summary()) == str(fit.summary())


def test_a_function_of_another_python_is_an_error_at_predict_alone(path, monkeypatch):
    data, functions = make_frame(), {"halve": lambda x: x / 2}
    fit = rs.PenalizedOLS.from_formula("y ~ halve(x)", data, eval_env=functions).fit()
    with monkeypatch.context() as patch:
        patch.setattr(portable, "PYTHON", "3.4")
        fit.save(path)

    loaded = rs.load(path)

    assert str(loaded.summary()) == str(fit.summary())
    with pytest.raises(ValueError, match=r"saved under Python 3\.4"):
        loaded.predict(data)
