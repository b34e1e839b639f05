"""A small fit of every public model, for the tests of what they all share."""

import numpy as np
import pandas as pd

import robustsparse as rs
from robustsparse.models.base import Model

N_ROWS = 83  # A length that nothing else in a fit has.
AWKWARD = "혈압 <b>&_%|$"
TERMS = f"x + Q({AWKWARD!r}) + g + cr(s, df=3, constraints='center')"
MODELS = [
    name
    for name in rs.__all__
    if isinstance(getattr(rs, name), type) and issubclass(getattr(rs, name), Model)
]
# The response and options of the models that cannot take a plain y.
SPECIAL = {
    "PenalizedMixedLM": ("y", {"kinship": "genotypes"}),
    "PenalizedGLM": ("case", {"family": "binomial"}),
    "PenalizedMNLogit": ("grade", {}),
    "PenalizedPHReg": ("time", {"status": "event"}),
}
QUICK = {"LeastQuantile": {"method": "subgradient"}}


def make_frame(n=N_ROWS, seed=0):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, n))
    s, g = rng.uniform(size=n), rng.choice(["a", "b", "=c"], n)
    signal = x - z + (g == "b") + s
    columns = {
        "x": x,
        AWKWARD: z,
        "s": s,
        "g": g,
        "y": signal + 0.3 * noise + 9 * (np.arange(n) < 2),
        "case": signal + 1.5 * noise > 1,
        "time": rng.exponential(np.exp(-signal)),
        "event": rng.random(n) < 0.8,
        "grade": np.digitize(signal + 1.5 * noise, [0, 1.5]),
    }
    return pd.DataFrame(columns, index=[f"patient{k}" for k in range(n)])


def make_model(name):
    response, options = SPECIAL.get(name, ("y", {}))
    formula = f"{response} ~ {TERMS}"
    return getattr(rs, name).from_formula(formula, make_frame(), **options)


def make_fit(name):
    return make_model(name).fit(**QUICK.get(name, {}))


def assert_labelled_equal(found, expected, **options):
    """Compare two Series, or the two frames that several classes give instead."""
    kind = "frame" if expected.ndim > 1 else "series"
    getattr(pd.testing, f"assert_{kind}_equal")(found, expected, **options)
