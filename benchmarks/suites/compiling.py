"""What the first fit of each model waits for Numba, once after installing.

Each model gets an empty cache, and a new process that fits it at the defaults and
prints its summary. The same process is then run again on the cache that it left.

    python -m benchmarks.suites.compiling [model ...]
"""

import sys
import tempfile

from benchmarks.harness import print_table, run_python

SCRIPT = """
import numpy as np, pandas as pd, robustsparse as rs
for n in {sizes}:
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 3)), columns=[*"yab"])
    data["y"] += data["a"]
    data["case"], data["time"] = data["y"] > 0, np.exp(data["y"])
    print(rs.{model}.from_formula("{response} ~ a + b", data).fit().summary())
"""
MODELS = [
    "PenalizedOLS",
    "PenalizedGLM",
    "PenalizedMNLogit",
    "PenalizedPHReg",
    "PenalizedRLM",
    "PenalizedQuantReg",
    "PenalizedLTS",
    "LeastQuantile",
    "LeastTrimmedSquares",
    "BestSubset",
]
RESPONSES = {
    "PenalizedGLM": "case",
    "PenalizedMNLogit": "case",
    "PenalizedPHReg": "time",
}
# The first size takes the subset search, and the second the box search.
SIZES = {"LeastQuantile": [31, 501]}


def measure(model):
    script = SCRIPT.format(
        model=model, response=RESPONSES.get(model, "y"), sizes=SIZES.get(model, [100])
    )
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (run_python(script, NUMBA_CACHE_DIR=cache)[0] for _ in range(2))
    return {
        "model": f"`{model}`",
        "first run": cold,
        "second run": warm,
        "compiling": cold - warm,
    }


if __name__ == "__main__":
    print_table(
        "Seconds for a new process to import, fit by formula and print a summary, from "
        "an empty kernel cache. Models share kernels, so a second model waits less",
        [measure(model) for model in sys.argv[1:] or MODELS],
    )
