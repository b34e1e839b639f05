"""What patsy's B-splines lack: sound knots for tied data, and extrapolation."""

from typing import Any

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.data.internals import DEGREE, KNOTS
from robustsparse.data.messages import count
from robustsparse.exceptions import warn


def separate_knots(
    state: dict[str, Any], x: Any, df: Any = None, knots: Any = None, *_: Any, **__: Any
) -> None:
    """Mend the state of a ``bs`` that has just learned `x`, if its knots pile up.

    With an inner knot on the upper boundary, every column is zero there.
    """
    degree = int(state[DEGREE])
    low, high = state[KNOTS][[0, -1]]
    inner = state[KNOTS][degree + 1 : -degree - 1].astype(float)

    def padded(inner: Floats) -> Floats:
        return np.r_[[low] * (degree + 1), inner, [high] * (degree + 1)]

    if knots is not None:  # A knot on the boundary allows no curve that others don't.
        state[KNOTS] = padded(inner[(low < inner) & (inner < high)])
    elif low < high and _pile_up(inner, low, high, degree):
        distinct = np.unique(np.clip(np.asarray(x, dtype=float), low, high))
        inner = _move_inside(inner, low, high)
        if _pile_up(inner, low, high, degree) or not _has_data(
            padded(inner), distinct, degree
        ):
            shares = np.linspace(0, 1, inner.size + 2)[1:-1]
            inner = np.quantile(np.union1d(distinct, [low, high]), shares)
        state[KNOTS] = padded(inner)


def _pile_up(inner: Floats, low: float, high: float, degree: int) -> bool:
    """Tell whether knots lie on the boundary, or tie so that the curve breaks."""
    step = max(degree, 1)
    return bool(
        np.isin(inner, (low, high)).any() or (inner[step:] == inner[:-step]).any()
    )


def _move_inside(inner: Floats, low: float, high: float) -> Floats:
    """Move knots on the boundary an eighth of the way to the next, as R does."""
    if (inner > low).any():
        inner = np.where(
            inner == low, low + (inner[inner > low].min() - low) / 8, inner
        )
    if (inner < high).any():
        inner = np.where(
            inner == high, high - (high - inner[inner < high].max()) / 8, inner
        )
    return inner


def _has_data(knots: Floats, distinct: Floats, degree: int) -> bool:
    """Tell whether the distinct values determine every coefficient of the spline."""
    from scipy.interpolate import BSpline

    basis = BSpline.design_matrix(distinct, knots, degree)
    return np.linalg.matrix_rank((basis.T @ basis).toarray()) == basis.shape[1]


def extrapolate(spline: Any, code: str, *args: Any, **kwargs: Any) -> Floats:
    """Evaluate a fitted ``bs``, continuing its outer polynomials as R does."""
    x = np.asarray(args[0] if args else kwargs.pop("x"), dtype=float).ravel()
    knots, degree = vars(spline)[KNOTS], vars(spline)[DEGREE]
    inside = np.clip(x, knots[0], knots[-1])
    basis = spline.transform(inside, *args[1:], **kwargs)
    if (outside := np.isfinite(x) & (x != inside)).any():
        from scipy.interpolate import BSpline

        warn(
            f"{code} is extrapolated for {count(outside.sum(), 'row')} outside the "
            f"fitted range, {knots[0]:g} to {knots[-1]:g}."
        )
        continued = BSpline(knots, np.eye(len(knots) - degree - 1), degree)(x[outside])
        basis[outside] = continued[:, -basis.shape[1] :]
    basis[~np.isfinite(x)] = np.nan
    return basis
