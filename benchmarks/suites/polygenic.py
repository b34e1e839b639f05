"""Thousands of selected variants: beside bigstatsr, and on a biobank's .bed file.

Each fit runs in a fresh process. The race needs R with bigstatsr, and the biobank a
temporary file of 2.5 GB. Name parts to run only those:

    python -m benchmarks.suites.polygenic race biobank
"""

import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import robustsparse as rs
from benchmarks import polygenic
from benchmarks.harness import print_table, run_r
from benchmarks.suites.large_data import GB, in_fresh_process, watched
from robustsparse.path.follower import PathFollower
from robustsparse.path.rounds import Rounds
from robustsparse.path.store import ColumnStore
from robustsparse.tuning.curves import Curve

N_TRAIN, N_TEST, N_VARIANTS, N_EFFECTS = 10_000, 2_000, 50_000, 3_000
BIOBANK = 50_000, 200_000, 1_000
MODELS = {
    "big_spLinReg": rs.PenalizedOLS,
    "big_spLogReg": partial(rs.PenalizedGLM, family="binomial"),
}
BIGSTATSR = """
suppressMessages(library(bigstatsr)); set.seed(1)
open <- function(name, n) FBM.code256(n, {p}, code = c(0:2, rep(NA, 253)),
  backingfile = file.path("{folder}", name), create_bk = FALSE)
seconds <- sum(system.time(fit <- {function}(open("train", length(y)), y))[1:2])
give(seconds = seconds, predicted = predict(fit, open("test", {n_test})),
     selected = summary(fit)$nb_var)
"""


def fit_counts(function, penalty, folder, y):
    """Return the CPU time, predictions, size and peak memory of a default fit."""
    train, test = (
        np.fromfile(folder / f"{name}.bk", np.int8).reshape(N_VARIANTS, -1).T
        for name in ("train", "test")
    )
    model = partial(MODELS[function], penalty=penalty)
    with threadpool_limits(1):
        model(y[:6000], train[:6000, :3000]).fit_path(
            max_selected=300
        )  # Loads kernels.
        with watched() as watch:
            start = time.thread_time()
            fit = model(y, train).fit(n_jobs=1)
            seconds = time.thread_time() - start
    return seconds, np.asarray(fit.predict(test)), fit.support.size, watch.peak / GB


def race(folder):
    rng = np.random.default_rng(1)
    counts = polygenic.genotypes(N_TRAIN + N_TEST, N_VARIANTS, rng)
    trait = polygenic.trait(counts[:, rng.choice(N_VARIANTS, N_EFFECTS, False)], rng)
    for name, part in [("train", counts[:N_TRAIN]), ("test", counts[N_TRAIN:])]:
        np.ascontiguousarray(part.T).tofile(folder / f"{name}.bk")
    rows = []
    for function, y in zip(MODELS, [trait, 1.0 * (trait > 0)], strict=True):
        names = {"p": N_VARIANTS, "n_test": N_TEST, "folder": folder.as_posix()}
        peer = run_r(BIGSTATSR.format(function=function, **names), y=y[:N_TRAIN])
        theirs = peer["seconds"][0]
        fits = {f"`{function}`": (theirs, peer["predicted"], peer["selected"][0], "")}
        for penalty in ("lasso", "mcp"):
            arguments = function, penalty, folder, y[:N_TRAIN]
            fits[f"ours, {penalty}"] = in_fresh_process(fit_counts, *arguments)
        rows += [
            {
                "fit": label,
                "CPU seconds": seconds,
                "speed-up": theirs / seconds,
                "selected": f"{selected:,.0f}",
                "test R²": np.corrcoef(predicted, y[N_TRAIN:])[0, 1] ** 2,
                "peak memory, GB": memory,
            }
            for label, (seconds, predicted, selected, memory) in fits.items()
        ]
    print_table(
        "Default fits of 10,000 × 50,000 linked genotypes with 3,000 effects, on one "
        "thread: a trait of heritability 0.5, and then cases and controls. Our memory "
        "includes the 0.6 GB of genotypes",
        rows,
    )


def write_biobank(prefix):
    """Write the files, and return a trait of heritability 0.5."""
    (n, p, n_effects), rng = BIOBANK, np.random.default_rng(2)
    causal, every = [], p // polygenic.BLOCK // n_effects
    with open(f"{prefix}.bed", "wb") as bed:
        bed.write(bytes([0x6C, 0x1B, 0x01]))
        for number, block in enumerate(polygenic.blocks(n, p, rng)):
            codes = np.array([3, 2, 0], np.uint8)[block].view(np.uint32)
            (codes | codes >> 6 | codes >> 12 | codes >> 18).astype(np.uint8).tofile(
                bed
            )
            if number % every == 0:
                causal.append(block[rng.integers(polygenic.BLOCK)].copy())
    Path(f"{prefix}.fam").write_text("".join(f"{i} {i} 0 0 0 -9\n" for i in range(n)))
    Path(f"{prefix}.bim").write_text(
        "".join(f"1\tv{j}\t0\t{j}\tA\tC\n" for j in range(p))
    )
    return polygenic.trait(np.transpose(causal), rng)


def fit_biobank(prefix, y):
    genotypes, spent = rs.read_plink(prefix), Counter()
    rs.PenalizedOLS(y[:6000], genotypes[:6000, :3000]).fit_path(max_selected=300)

    def add_time(label, cls, name, clock):
        method = getattr(cls, name)

        def timed(*arguments):
            start, value = clock(), method(*arguments)
            spent[label] += clock() - start
            return value

        setattr(cls, name, timed)

    add_time("passes", Rounds, "_correlate", time.process_time)
    add_time("descent", PathFollower, "speculate", time.thread_time)
    add_time("reading candidates", ColumnStore, "hold", time.process_time)
    add_time("scoring folds", Curve, "extend", time.process_time)
    with watched() as watch:
        start, model = time.process_time(), rs.PenalizedOLS(y, genotypes)
        fit = model.fit()
        total = time.process_time() - start
    return {
        "selected": fit.support.size,
        "alphas": len(fit.cv),
        "passes": model.design.matrix.passes,
        "seconds": watch.seconds,
        "peak own memory, GB": watch.peak / GB,
        "CPU seconds": total,
        **{f"in {label}": seconds for label, seconds in spent.items()},
    }


def biobank(folder):
    y = write_biobank(folder / "biobank")
    print_table(
        "The default fit of a 50,000 × 200,000 `.bed` file (2.5 GB) of linked variants "
        "with 1,000 effects, on two cores",
        [in_fresh_process(fit_biobank, folder / "biobank", y)],
    )


if __name__ == "__main__":
    for part in (race, biobank):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as name:
                part(Path(name))
