"""Codes for a missing call, such as -127, that would be fitted as genotype dosages.

The evidence is a corner of the matrix and its column statistics, so it costs no pass.
"""

from typing import NoReturn

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.matrices import Matrix

# No count or rating leaps from 2 to these. It may well go on to -1 or 3.
FAR_CODES = (-999, -128, -127, -99, -9, 9, 99, 127, 255, 999)
# The fewest columns that show a far code, and that show a ceiling at 2.
FEW_COLUMNS, MANY_COLUMNS = 5, 10
SAMPLED_ENTRIES, SAMPLED_COLUMNS, FIRST_ROWS, N_SUSPECTS = 2**15, 256, 16, 8
NEW_ENTRIES = 2**20
# A value that is commoner than this is no missing call.
MOST_MISSING = 0.15


def find_dosages(matrix: Matrix, plain: Ints) -> Bools | None:
    """Mark the `plain` columns that hold dosages, or return None for other data.

    Raises if one of them holds a code for a missing call.
    """
    if plain.size < FEW_COLUMNS:
        return None
    index = _ends(plain)
    n_beyond = _is_beyond(matrix.peek(FIRST_ROWS, index)).sum(axis=1)
    if np.count_nonzero(n_beyond < FIRST_ROWS / 4) < FEW_COLUMNS:
        return None  # Most data ends here.
    sample = matrix.peek(SAMPLED_ENTRIES // index.size, index)
    calls = _mostly_calls(sample)
    are_dosages = _stop_at_two(calls, but_for=(*FAR_CODES, 3))
    _refuse_far_code(calls, fewest=1 if are_dosages else FEW_COLUMNS)
    if not are_dosages:
        return None
    _refuse_minus_one(calls)
    _refuse_three(calls)
    if not _stop_at_two(calls, but_for=()):  # The threes are counts or ratings.
        return None
    # Values from 0 to 2 cannot vary by more than this, so the others stand out.
    mean, variance = matrix.center, matrix.scale**2 * ~matrix.constant
    unread = np.zeros(mean.size, dtype=bool)
    unread[plain] = True
    unread[index[_is_outside(sample).any(axis=1)]] = False
    dosages = unread & (variance <= mean * (2 - mean) + 1e-9)
    if (suspects := np.flatnonzero(unread & ~dosages)).size:
        nearest = suspects[np.argsort(np.abs(mean[suspects] - 1))[:N_SUSPECTS]]
        _refuse_far_code(_mostly_calls(matrix.raw_columns(nearest)), fewest=1)
    return dosages


def refuse_new_codes(matrix: Matrix, index: Ints) -> None:
    """Raise if new rows have a code in these columns, which held dosages in the fit."""
    if not index.size:
        return
    sample = matrix.peek(max(NEW_ENTRIES // index.size, 1), index)
    if (strays := sample[_is_outside(sample)]).size:
        if np.isin(strays, (*FAR_CODES, -1)).all():
            _refuse(strays[0], "The new data holds")
        if (strays == 3).all():
            _refuse_three(sample, "The new data holds")


def _ends(index: Ints) -> Ints:
    """Return the first and last columns, which is where any covariates are."""
    half = SAMPLED_COLUMNS // 2
    return index if index.size <= 2 * half else np.r_[index[:half], index[-half:]]


def _is_outside(values: Floats) -> Bools:
    return (values < 0) | (values > 2)


def _is_beyond(values: Floats) -> Bools:
    """Mark what is no dosage, even where genotypes are coded as -1, 0 and 1."""
    return _is_outside(values) & (values != -1)


def _mostly_calls(sample: Floats) -> Floats:
    """Keep the columns that could be dosages but for a minority of whole numbers."""
    beyond = _is_beyond(sample)
    fractional = (beyond & (sample != np.rint(sample))).any(axis=1)
    return sample[(beyond.mean(axis=1) < 0.5) & ~fractional]


def _stop_at_two(calls: Floats, but_for: tuple[int, ...]) -> bool:
    """Tell whether many columns reach 2, and hardly any go on as counts would."""
    n_reaching = np.count_nonzero((np.rint(calls) == 2).any(axis=1))
    others = _is_beyond(calls) & ~np.isin(calls, but_for)
    return bool(n_reaching >= max(MANY_COLUMNS, 10 * int(others.any(axis=1).sum())))


def _refuse_far_code(calls: Floats, fewest: int) -> None:
    is_code = np.isin(calls, FAR_CODES)
    goes_on = (_is_beyond(calls) & ~is_code).any(axis=1)
    coded = is_code.any(axis=1) & ~goes_on
    if coded.sum() >= fewest and coded.sum() > goes_on.sum():
        _refuse(calls[coded][is_code[coded]][0])


def _refuse_minus_one(calls: Floats) -> None:
    calls = calls[(np.rint(calls) == 2).any(axis=1)]
    n_coded = np.count_nonzero((calls == -1).any(axis=1))
    if n_coded >= FEW_COLUMNS and (calls == -1).mean() < MOST_MISSING:
        # The low end of a scale would gather in the columns that are low.
        low, high = _count_by_half(calls, -1)
        if low <= 1.3 * high + 2 * np.sqrt(low + high):
            _refuse(-1)


def _refuse_three(calls: Floats, subject: str = "exog holds") -> None:
    """Raise for a 3 among genotypes, which counts and ratings must not pass for."""
    goes_on = (calls > 3).any(axis=1)
    calls = np.rint(calls[~goes_on])
    n0, n1, n2, n3 = ((calls == k).sum(axis=1) for k in range(4))
    if n2.sum() < 100 or not 20 <= n3.sum() < MOST_MISSING * calls.size:
        return
    if 20 * goes_on.sum() > np.count_nonzero(n3):  # More than a few covariates do.
        return
    # The top of a scale would gather in the high columns, more than the twos do.
    low, high = _count_by_half(calls, 3)
    fewer, more = _count_by_half(calls, 2)
    # Where columns are too alike to show that, Hardy and Weinberg's proportions make
    # this ratio 4. Poisson counts make it 2, and a triploid's dosages 3.
    ratio = n1 @ (n1 - 1) / max(n0 @ n2, 1)
    is_inbred = 10 * n1.sum() < n2.sum()
    if high < 1.5 * low and (more > 3 * fewer or 3.3 < ratio < 4.8 or is_inbred):
        _refuse(3, subject)


def _count_by_half(calls: Floats, value: int) -> tuple[int, int]:
    """Count a value in the lower and the upper half of the columns, by their mean."""
    known = (calls >= 0) & (calls <= 2)
    means = calls.sum(axis=1, where=known) / np.maximum(known.sum(axis=1), 1)
    counts, half = (calls == value).sum(axis=1)[np.argsort(means)], len(calls) // 2
    return counts[:half].sum(), counts[len(calls) - half :].sum()


def _refuse(code: float, subject: str = "exog holds") -> NoReturn:
    raise ValueError(
        f"{subject} {code:g} among dosages of 0 to 2, where it usually marks a missing "
        f"call. Give the model missing_code={code:g} to read it as its column's mean, "
        "or missing_code=False if the value is meant."
    )
