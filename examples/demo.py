"""Find which of 20 traits of a school district predict its mathematics results.

The data are California's 1998 STAR results for 303 districts, from Jeff Gill's
"Generalized Linear Models: A Unified Approach", as statsmodels bundles them.
"""

from statsmodels.datasets import star98

import robustsparse as rs

districts = star98.load_pandas().data
above, below = districts.pop("NABOVE"), districts.pop("NBELOW")
districts["above_median"] = 100 * above / (above + below)
training, new = districts.iloc[:-5], districts.iloc[-5:]

model = rs.PenalizedOLS.from_formula("above_median ~ .", training, penalty="mcp")
fit = model.fit()
print(fit.summary())

print("\nPercent of pupils above the national median, in five unseen districts:")
print(new[["above_median"]].assign(predicted=fit.predict(new)).round(1))
