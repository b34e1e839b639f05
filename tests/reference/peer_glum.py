"""Writes glum's lasso and ridge fits of public data, as peer_glum.json.

python -m tests.reference.peer_glum
"""

import json
from pathlib import Path

import glum
import numpy as np

from tests.from_r.data import BOSTON, VISITS

ALPHAS = [0.1, 0.02, 0.004]
CASES = {
    "negativebinomial": (VISITS, glum.NegativeBinomialDistribution(0.7)),
    "gamma": (BOSTON, "gamma"),
    "tweedie": (VISITS, glum.TweedieDistribution(1.3)),
}


def fit(data, family, alpha, l1_ratio):
    y, X = data
    model = glum.GeneralizedLinearRegressor(
        family=family, link="log", alpha=alpha, l1_ratio=l1_ratio, gradient_tol=1e-11
    ).fit(((X - X.mean()) / X.std(ddof=0)).to_numpy(), y)
    slopes = model.coef_ / X.std(ddof=0).to_numpy()
    params = np.append(model.intercept_ - X.mean() @ slopes, slopes)
    return [float(f"{value:.10g}") for value in params]


if __name__ == "__main__":
    results = {
        f"{name} {penalty}": [fit(*case, alpha, ratio) for alpha in ALPHAS]
        for name, case in CASES.items()
        for penalty, ratio in [("lasso", 1), ("ridge", 0)]
    }
    source = f"glum {glum.__version__}"
    document = {"source": source, "results": {"alphas": ALPHAS, **results}}
    Path(__file__).with_suffix(".json").write_text(json.dumps(document) + "\n")
