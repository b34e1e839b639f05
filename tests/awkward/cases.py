"""Every model, with data that suits it, through a formula, a frame or arrays."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

import robustsparse as rs

NOBS = 48
ROUTES = ("formula", "frame", "array")


@dataclass(frozen=True)
class Case:
    name: str
    response: str = "real"
    options: dict = field(default_factory=dict)

    @property
    def is_penalized(self):
        return self.name.startswith("Penalized")

    @property
    def trims(self):
        return self.name.startswith("Least") or self.name == "PenalizedLTS"

    @property
    def is_mixed(self):
        """Its kinship comes from the columns, so tests/mixed repeats some tests."""
        return self.name == "PenalizedMixedLM"

    def data(self, nobs=NOBS, width=4, seed=0):
        """Return y and X, of which two columns matter; a real y has two outliers."""
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(nobs, width))
        signal = X[:, 0] - X[:, 1]
        wild = 9.0 * np.isin(np.arange(nobs), [5, 6])
        return {
            "real": signal + 0.3 * rng.normal(size=nobs) + wild,
            "binary": 1.0 * (1.5 * signal + rng.logistic(size=nobs) > 0),
            "count": 1.0 * rng.poisson(np.exp(1 + signal / 2)),
            "time": rng.exponential(np.exp(-signal)),
            "classes": 1.0 * np.digitize(2 * signal + rng.logistic(size=nobs), [-1, 1]),
        }[self.response], X

    def model(self, y, X, route="array", **options):
        model, options = getattr(rs, self.name), self.options | options
        if route == "formula":
            return model.from_formula("y ~ .", as_frame(X).assign(y=y), **options)
        if route == "frame":
            return model(pd.Series(y, name="y"), as_frame(X), **options)
        return model(y, X, **options)

    def fit(self, y, X, route="array", **options):
        return self.solve(self.model(y, X, route, **options))

    def solve(self, model, **options):
        quick = {"cv": 3} if self.is_penalized else {}
        return model.fit(**quick | {"n_jobs": 1} | options)

    def __str__(self):
        return "-".join([self.name, *self.options.values()])


def as_frame(X):
    return pd.DataFrame(X, columns=[f"x{j + 1}" for j in range(X.shape[1])])


CASES = [
    Case("PenalizedOLS"),
    Case("PenalizedMixedLM", options={"kinship": "genotypes"}),
    Case("PenalizedGLM", "binary", {"family": "binomial"}),
    Case("PenalizedGLM", "count", {"family": "poisson"}),
    Case("PenalizedMNLogit", "classes"),
    Case("PenalizedPHReg", "time"),
    Case("PenalizedRLM"),
    Case("PenalizedQuantReg"),
    Case("PenalizedLTS"),
    Case("BestSubset"),
    Case("LeastQuantile"),
    Case("LeastTrimmedSquares"),
]


def cases(applies=lambda case: True):
    """Run a test for each case to which it applies."""
    return pytest.mark.parametrize("case", list(filter(applies, CASES)), ids=str)


every = cases()
penalized = cases(lambda case: case.is_penalized)
real = cases(lambda case: case.response == "real")
weighted = cases(lambda case: not case.trims)
of_the_path_engine = cases(lambda case: case.is_penalized and not case.trims)
trimming = cases(lambda case: case.trims)
