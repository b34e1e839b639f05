"""What to write in place of the functions that R's formulas have."""

import numpy as np

_FACTOR = "For a factor write C(x)."
_FROM_R = {
    "Surv": (
        'Put the time alone on the left, as in "time ~ x", and give PenalizedPHReg '
        'the options status="column" and, for delayed entry, entry="column".'
    ),
    "strata": 'Strata are an option of PenalizedPHReg: pass strata="column".',
    "offset": 'An offset is an option of the model: pass offset="column".',
    "factor": _FACTOR,
    "as.factor": _FACTOR,
    "ordered": "For polynomial contrasts of ordered levels write C(x, Poly).",
    "relevel": 'For a reference level write C(x, Treatment("level")).',
    "interaction": "For an interaction write C(a):C(b).",
    "as.numeric": "Write I(x.astype(float)).",
    "scale": "Write standardize(x), or center(x).",
    "poly": "For a polynomial write x + I(x**2), or for a spline bs(x, df=4).",
    "ns": "For a natural spline write cr(x, df=4, constraints='center').",
    "s": "For a spline write bs(x, df=5).",
    "pspline": "For a spline write bs(x, df=5).",
    "ifelse": "Write np.where(condition, a, b).",
    "cut": "Write pd.cut(x, [edges]).",
    "cbind": 'For counts of successes and failures write "yes + no ~ x".',
}


def equivalent(function: str) -> str:
    """Return a sentence on what to write for a function that we lack, if any."""
    if function in _FROM_R:
        return f" {_FROM_R[function]}"
    return f" Did you mean np.{function}?" if hasattr(np, function) else ""
