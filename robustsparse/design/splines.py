"""B-splines beyond the range that they were fitted on, which patsy refuses."""

from typing import Any

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.design.messages import count
from robustsparse.exceptions import warn


def extrapolate(spline: Any, code: str, *args: Any, **kwargs: Any) -> Floats:
    """Evaluate a fitted ``bs``, continuing its outer polynomials as R does."""
    x = np.asarray(args[0] if args else kwargs.pop("x"), dtype=float).ravel()
    knots, degree = spline._all_knots, spline._degree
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
