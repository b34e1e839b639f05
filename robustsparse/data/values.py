"""Reading columns as numbers or as levels, whatever their dtype."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import csc_array, issparse

from robustsparse.arrays import Floats, Ints
from robustsparse.data.internals import SortAnythingKey, stored_rows
from robustsparse.data.layout import Layout
from robustsparse.data.messages import listing, show
from robustsparse.exceptions import warn
from robustsparse.matrices import is_dask_array
from robustsparse.runtime.memory import require_room

Vector: TypeAlias = pd.Series | np.ndarray

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "integer-na"}
_TIMES = {
    "datetime64",
    "datetime",
    "date",
    "time",
    "period",
    "timedelta64",
    "timedelta",
}

# Digits with the signs, separators, currencies and exponents that people add.
_MARKS = r"\s$€£¥₩₹%‰'’\"=<>≤≥~()+\-−–"
_NUMBER_AS_TEXT = re.compile(
    rf"[{_MARKS}]*[.,٫]?\d[\d\s.,'’_٫٬]*([eEdD][-+−]?\d+)?[{_MARKS}]*"
)
_BOUND = re.compile(r"[<>≤≥]|\+\s*$")
_DATE_AS_TEXT = re.compile(
    r"\s*(\d{1,4}([-/.])\s?(\d{1,2}|[^\W\d]{3})\2\s?\d{1,4}\b|\d{4}-\d\d-\d\dT"
    r"|\d\d?:\d\d|[^\W\d]{3,9}\.? \d\d?, \d{4}|\d\d? [^\W\d]{3,9} \d{4})"
)
# With a unit or a currency code. Few such values may well be levels, like doses.
_AMOUNT_AS_TEXT = re.compile(
    r"\s*([A-Z]{3}\s|[A-Z]{1,2}\$\s?)?[-+−]?\d[\d\s.,']*([^\W\d]{1,4}|[°/*²³.])*\s*"
)
_FEW_LEVELS = 12
_INVISIBLE = "\0\u200b\ufeff"


def kind_of(values: Vector) -> str:
    """Classify values as number, bool, category, text, time or complex."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "category"
    if dtype.kind in "iuf":
        return "number"
    if kind := {"b": "bool", "c": "complex", "M": "time", "m": "time"}.get(dtype.kind):
        return kind
    inferred = infer_dtype(values, skipna=True)
    if inferred.startswith(("mixed", "unknown")):  # pd.NA and NaT hide the rest
        inferred = infer_dtype(np.asarray(values, dtype=object)[~pd.isna(values)])
    if inferred in _NUMBERS or inferred == "empty":
        return "number"
    if inferred in _TIMES:
        return "time"
    return {"boolean": "bool", "complex": "complex"}.get(inferred, "text")


def refuse_unusable(kind: str, name: str) -> None:
    """Raise for the kinds of value that are neither real numbers nor levels."""
    if kind == "time":
        raise TypeError(
            f"Dates or durations in {name} cannot be fitted as they are. Convert them "
            "to numbers, as in (dates - dates.min()).dt.days, or use C() for levels."
        )
    if kind == "complex":
        raise TypeError(
            f"Complex numbers in {name} cannot be fitted. Convert them with np.real, "
            "np.imag or np.abs."
        )


def as_numbers(values: Vector, name: str) -> Floats:
    """Return numbers or booleans as float64, with NaN where they are missing."""
    kind = kind_of(values)
    refuse_unusable(kind, name)
    if kind == "category":
        return as_numbers(np.asarray(values, dtype=object), name)
    if kind == "text":
        distinct = pd.unique(np.asarray(values, dtype=object)[~pd.isna(values)])
        if not len(distinct):
            return np.full(len(values), np.nan)
        raise TypeError(
            f"Expected numbers in {name}, but found text such as "
            f"{show(_telling_value(distinct))}. Convert numbers with "
            "pandas.to_numeric, and labels with a comparison or Series.map."
        )
    if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
        return np.asarray(values, dtype=float)
    if isinstance(values, pd.Series) and values.dtype.kind != "O":
        return values.to_numpy(dtype=float, na_value=np.nan)
    return np.where(pd.isna(values), np.nan, np.asarray(values, object)).astype(float)


def is_native(dtype: Any) -> bool:
    """Tell whether a dtype is one of NumPy's for real numbers or booleans."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def as_array(exog: Any) -> Any:
    """Return `exog` as a matrix of real numbers, uncopied if it is one already."""
    if not (is_dask_array(exog) or issparse(exog)):
        exog = exog if isinstance(exog, np.memmap) else np.asarray(exog)
    elif np.isnan(exog.shape).any():  # As from a Dask frame.
        exog = exog.copy().compute_chunk_sizes()
    if exog.ndim == 1:
        exog = exog.reshape((-1, 1))
    if exog.ndim != 2:
        raise ValueError(
            f"exog must have rows and columns, but its shape is {exog.shape}."
        )
    if exog.dtype.kind in "biuf":
        return exog
    if not isinstance(exog, np.ndarray):
        raise TypeError(
            f"exog must hold real numbers, but its dtype is {exog.dtype}. Convert it "
            "with .astype(float)."
        )
    return as_block(pd.DataFrame(exog, columns=Layout(exog.shape[1]).names))


def as_block(frame: pd.DataFrame, dtypes: set[Any] | None = None) -> Any:
    """Return columns of numbers as one array, as compact or as sparse as they are."""
    dtypes = dtypes or set(frame.dtypes.to_numpy())
    if any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        return _as_sparse(frame)
    native = all(map(is_native, dtypes))
    common = np.result_type(*dtypes) if native and dtypes else np.dtype(float)
    if dtypes != {common}:
        require_room(len(frame), frame.shape[1], "Joining columns", common.itemsize)
    if native:
        return frame.to_numpy(dtype=common)
    if all(dtype.kind in "iuf" for dtype in dtypes):
        return frame.to_numpy(dtype=float, na_value=np.nan)
    block = np.empty(frame.shape, order="F")
    for j, (label, column) in enumerate(frame.items()):
        block[:, j] = as_numbers(column, f"column {show(label)}")
    return block


def _as_sparse(frame: pd.DataFrame) -> csc_array:
    """Return the non-zero entries of a frame with sparse and ordinary columns."""
    rows, values = [], []
    for _, column in frame.items():
        array = column.array
        if isinstance(array, pd.arrays.SparseArray) and array.fill_value == 0:
            rows.append(stored_rows(array))
            values.append(array.sp_values)
        else:  # A gap in a column with another fill value, such as NaN, is that value.
            dense = column.to_numpy(dtype=float, na_value=np.nan)
            rows.append(np.flatnonzero(dense).astype(np.int32))
            values.append(dense[rows[-1]])
    starts = np.cumsum([0, *map(len, rows)])
    parts = np.concatenate(values, dtype=float), np.concatenate(rows), starts
    return csc_array(parts, shape=frame.shape)


def find_levels(values: Vector) -> tuple[Ints, list[Any]]:
    """Return a code per value and the levels in use, in their natural order."""
    codes, found = pd.factorize(values)
    levels = found.tolist()
    if isinstance(values.dtype, pd.CategoricalDtype):
        order = np.argsort(found.codes).tolist()
    else:
        try:
            order = sorted(range(len(levels)), key=levels.__getitem__)
        except TypeError:
            order = sorted(range(len(levels)), key=lambda i: SortAnythingKey(levels[i]))
    return np.argsort(order)[codes], [levels[i] for i in order]


def match_levels(values: Vector, levels: Sequence[Any]) -> Ints:
    """Return the position of each value among known levels, or -1."""
    codes, found = pd.factorize(values)
    position = {level: i for i, level in enumerate(levels)}
    places = [position.get(level, -1) for level in found.tolist()]
    return np.array(places, np.int64)[codes]


def refuse_disguised_values(codes: Ints, levels: list[Any], name: str) -> None:
    """Raise if text that is about to become dummies holds numbers or dates."""
    counts = np.bincount(codes, minlength=len(levels))

    def mostly(pattern: re.Pattern[str], *, whole: bool = True) -> bool:
        test = pattern.fullmatch if whole else pattern.match
        hits = np.array([test(str(level)) is not None for level in levels])
        return 2 * hits.sum() > len(levels) or 2 * counts[hits].sum() > len(codes)

    if mostly(_DATE_AS_TEXT, whole=False):
        raise ValueError(
            f"Dates or times are stored as text in {name}, such as {show(levels[0])}. "
            "Convert them to numbers by way of pandas.to_datetime, or use C() or the "
            "category dtype if they are levels."
        )
    many = len(levels) > _FEW_LEVELS
    # Bands such as "<20", "20-50" and "50+" are levels, unless a plain number is there.
    numbers = [str(level) for level in levels if _NUMBER_AS_TEXT.fullmatch(str(level))]
    banded = not many and all(_BOUND.search(number) for number in numbers)
    if (mostly(_NUMBER_AS_TEXT) and not banded) or (many and mostly(_AMOUNT_AS_TEXT)):
        raise ValueError(
            f"Numbers are stored as text in {name}, such as "
            f"{show(_telling_value(levels))}. Convert them with pandas.to_numeric or "
            "read_csv's decimal, thousands and na_values options. If they are levels, "
            "give them the category dtype, or write the term as C(...) alone."
        )


def warn_of_similar_levels(levels: list[Any], name: str) -> None:
    """Warn of blank levels, and of those that are hard to tell apart."""
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            plain = normalize("NFKC", level).casefold()
            spellings[plain.strip().strip(_INVISIBLE).rstrip(".")].append(level)
    if blank := spellings.pop("", None):
        warn(
            f"Blank text, {listing(blank)}, is fitted as a level of {name}. Replace it "
            "by None if it means a missing value."
        )
    if alike := [level for same in spellings.values() if same[1:] for level in same]:
        warn(
            f"Levels of {name} differ only in letter case, outer spaces, a full stop "
            f"or Unicode form: {listing(alike, 8)}. They are fitted as separate levels."
        )


def _telling_value(values: Any) -> Any:
    """Return a value that keeps the column from being read as numbers."""
    words = [value for value in values if not _NUMBER_AS_TEXT.fullmatch(str(value))]
    suspects = np.array(words or list(values), dtype=object)
    return suspects[pd.isna(pd.to_numeric(suspects, errors="coerce")).argmax()]
