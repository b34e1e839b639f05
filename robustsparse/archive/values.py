"""How the types of Python, NumPy, SciPy and pandas come apart into simpler values."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse


class Codec(NamedTuple):
    """Turns a value of some types into a list of parts, and those back into it."""

    types: Any
    split: Callable[[Any], list]
    join: Callable[..., Any]


def _split_column(values: Any) -> list:
    """Take apart the array behind an index or a column."""
    if isinstance(values.dtype, np.dtype):
        return [np.asarray(values), None]
    if isinstance(values.dtype, pd.CategoricalDtype):
        return [pd.Categorical(values), None]
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        return [pd.DatetimeIndex(values).tz_convert(None).to_numpy(), values.dtype.tz]
    dtype = str(values.dtype)
    pd.api.types.pandas_dtype(dtype)  # Fail now, and not on loading.
    return [values.tolist(), dtype]


def _join_column(values: Any, kind: Any) -> pd.Series:
    if isinstance(kind, datetime.tzinfo):
        return pd.Series(values).dt.tz_localize("UTC").dt.tz_convert(kind)
    return pd.Series(values, dtype=kind or values.dtype)


def _split_frame(frame: pd.DataFrame) -> list:
    columns = [_split_column(column) for _, column in frame.items()]
    return [frame.index, frame.columns, columns]


def _join_frame(index: pd.Index, names: pd.Index, columns: list) -> pd.DataFrame:
    numbered = {j: _join_column(*column) for j, column in enumerate(columns)}
    frame = pd.DataFrame(numbered, index=range(len(index)))
    return frame.set_axis(index).set_axis(names, axis=1)


def _join_index(name: Any, *column: Any) -> pd.Index:
    values = _join_column(*column)
    return pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)


def _split_zone(zone: datetime.tzinfo) -> list:
    """Return a time zone's name, or its offset if that is fixed."""
    offset = zone.utcoffset(None)
    if offset is not None:
        return [offset.total_seconds()]
    name = str(zone)
    if hasattr(zone, "_filename"):  # dateutil's zones know only their file.
        name = "dateutil/" + zone._filename.rpartition("zoneinfo/")[2]
    return [name]


def _join_zone(key: str | float) -> datetime.tzinfo:
    if isinstance(key, str):
        return pd.DatetimeTZDtype(tz=key).tz
    return datetime.timezone(datetime.timedelta(seconds=key))


def _split_sparse(matrix: Any) -> list:
    kept = matrix if matrix.format == "csc" else matrix.tocsr()
    return [kept.format, kept.data, kept.indices, kept.indptr, list(kept.shape)]


def _join_sparse(layout: str, *parts: Any) -> Any:
    kind = {"csr": scipy.sparse.csr_array, "csc": scipy.sparse.csc_array}[layout]
    return kind(parts[:3], shape=tuple(parts[3]))


def _split_time(time: datetime.datetime) -> list:
    return [pd.Timestamp(time).to_datetime64(), time.tzinfo]


def _join_time(utc: np.datetime64, zone: datetime.tzinfo | None) -> pd.Timestamp:
    time = pd.Timestamp(utc)
    return time if zone is None else time.tz_localize("UTC").tz_convert(zone)


def _join_objects(shape: list[int], items: list) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


# The first codec that matches is used, so subclasses come before their bases.
CODECS = {
    "tuple": Codec(tuple, list, lambda *items: items),
    "dict": Codec(dict, lambda d: [*map(list, d.items())], lambda *pairs: dict(pairs)),
    "set": Codec(set, list, lambda *items: set(items)),
    "frozenset": Codec(frozenset, list, lambda *items: frozenset(items)),
    "range": Codec(range, lambda r: [r.start, r.stop, r.step], range),
    "slice": Codec(slice, lambda s: [s.start, s.stop, s.step], slice),
    "dtype": Codec(np.dtype, lambda dtype: [dtype.str], np.dtype),
    "numpy time": Codec(
        np.datetime64 | np.timedelta64,
        lambda time: [int(time.astype(np.int64)), time.dtype],
        lambda count, dtype: np.int64(count).astype(dtype),
    ),
    "numpy scalar": Codec(
        np.generic,
        lambda scalar: [scalar.item(), scalar.dtype],
        lambda item, dtype: dtype.type(item),
    ),
    "float": Codec(float, lambda number: [repr(number)], float),
    "decimal": Codec(Decimal, lambda number: [str(number)], Decimal),
    "bytes": Codec(bytes, lambda b: [np.frombuffer(b, np.uint8)], np.ndarray.tobytes),
    "object array": Codec(
        np.ndarray, lambda a: [list(a.shape), a.ravel().tolist()], _join_objects
    ),
    "sparse": Codec(
        (scipy.sparse.sparray, scipy.sparse.spmatrix), _split_sparse, _join_sparse
    ),
    "NA": Codec(type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": Codec(type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "time": Codec(datetime.datetime, _split_time, _join_time),
    "date": Codec(datetime.date, lambda d: [str(d)], datetime.date.fromisoformat),
    "time of day": Codec(
        datetime.time, lambda t: [str(t)], datetime.time.fromisoformat
    ),
    "zone": Codec(datetime.tzinfo, _split_zone, _join_zone),
    "duration": Codec(
        datetime.timedelta, lambda t: [pd.Timedelta(t).to_timedelta64()], pd.Timedelta
    ),
    "period": Codec(
        pd.Period,
        lambda period: [period.ordinal, period.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": Codec(pd.Interval, lambda i: [i.left, i.right, i.closed], pd.Interval),
    "categorical": Codec(
        pd.Categorical,
        lambda values: [values.codes, values.categories, values.ordered],
        pd.Categorical.from_codes,
    ),
    "range index": Codec(
        pd.RangeIndex,
        lambda index: [range(index.start, index.stop, index.step), index.name],
        lambda labels, name: pd.RangeIndex(labels, name=name),
    ),
    # By its levels' values, since unused levels would keep rows that were dropped.
    "multi-index": Codec(
        pd.MultiIndex,
        lambda index: [index.get_level_values(k) for k in range(index.nlevels)],
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    ),
    "index": Codec(pd.Index, lambda i: [i.name, *_split_column(i)], _join_index),
    "series": Codec(
        pd.Series,
        lambda series: [series.name, series.index, *_split_column(series)],
        lambda name, index, *rest: _join_column(*rest).set_axis(index).rename(name),
    ),
    "frame": Codec(pd.DataFrame, _split_frame, _join_frame),
}
