"""Default least-quantile proofs, trimmed proofs, and the gain from two threads."""

import time
import warnings
from functools import partial

import robustsparse as rs
from benchmarks.harness import print_table, timed
from benchmarks.suites.quantile_proofs import TUNED, read
from tests import reference
from tests.robust.lqs.data import contaminated

QUANTILE_CASES = TUNED | {
    "wooldridge::ceosal2": "salary ~ age + comten + ceoten + sales + profits + mktval",
    "AER::Fatalities": (
        "I(1e4 * fatal / pop) ~ beertax + spirits + unemp + income + miles "
        "+ youngdrivers + dry"
    ),
}
QUANTILE_RUNS = [
    ("wooldridge::gpa1", "auto"),
    ("wooldridge::wage1", "auto"),
    ("AER::CASchools", "auto"),
    ("wooldridge::ceosal2", "auto"),
    ("AER::Fatalities", "auto"),
    ("wooldridge::ceosal2", "exact"),
]
TRIMMED_CASES = [
    "aircraft",
    "coleman",
    "hbk",
    "salinity",
    "stackloss",
    "starscyg",
    "wood",
]


def row(name, model, method, gap=0.0):
    call = partial(model.fit, method, gap=gap)
    start = time.process_time(), time.perf_counter()
    fit = call(n_jobs=1)
    processor, one = time.process_time() - start[0], time.perf_counter() - start[1]
    two = timed(partial(call, n_jobs=2), threads=2, budget=0.01)[0]
    return {
        "data": name,
        "n": fit.nobs,
        "p": fit.params.size,
        "method": method,
        "status": fit.status,
        "gap": f"{fit.gap:.0%}",
        "CPU seconds": processor,
        "seconds on two threads": two,
        "gain over one": one / two,
    }


def quantile_rows():
    for nobs in (20, 300):  # Compile.
        rs.LeastQuantile(*contaminated(nobs, 4)).fit("exact")
    for name, method in QUANTILE_RUNS:
        model = rs.LeastQuantile(*read(name, QUANTILE_CASES[name]))
        yield row(name.split("::")[1], model, method)


def trimmed_rows():
    for nobs in (15, 100):  # Compile.
        rs.LeastTrimmedSquares(*contaminated(nobs, 3)).fit("exact")
    for item in TRIMMED_CASES:
        formula = reference.read(f"lts_{item}")["formula"]
        data = reference.frame(f"lts_{item}")
        yield row(item, rs.LeastTrimmedSquares.from_formula(formula, data), "exact")
    for width, gap in (3, 0.01), (3, 0.0), (4, 0.0):
        model = rs.LeastTrimmedSquares(*contaminated(500, width, 0.0))
        yield row("simulated, no outliers", model, "exact", gap)


def main():
    warnings.simplefilter("ignore", rs.DataWarning)
    print_table("`LeastQuantile`", list(quantile_rows()))
    print_table("`LeastTrimmedSquares`", list(trimmed_rows()))


if __name__ == "__main__":
    main()
