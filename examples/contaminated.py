"""Least squares, least absolute deviations and least median of squares on bad data.

The true line is y = 2 + 3x. Two rows in five are spoilt, first in y and then in x.
"""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import robustsparse as rs

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 200)
clean = pd.DataFrame({"x": x, "y": 2 + 3 * x + rng.normal(0, 1, 200)})
spoilt = clean.index < 80

datasets = {
    "clean": clean,
    "bad y": clean.assign(y=clean.y + 50 * spoilt),
    "bad x": clean.assign(x=clean.x + 50 * spoilt),
}
estimates = {}
for name, data in datasets.items():
    median_fit = rs.LeastQuantile.from_formula("y ~ x", data, q="median").fit()
    estimates[name, "least squares"] = smf.ols("y ~ x", data).fit().params
    estimates[name, "least absolute"] = smf.quantreg("y ~ x", data).fit().params
    estimates[name, "least median"] = median_fit.params
    estimates[name, "  reweighted"] = median_fit.reweighted.params

print(pd.DataFrame(estimates).T.round(2), end="\n\n")
print(median_fit.summary())
found = spoilt[median_fit.outliers].sum()
print(
    f"\nIt flags {len(median_fit.outliers)} rows, with {found} of the 80 spoilt ones."
)
