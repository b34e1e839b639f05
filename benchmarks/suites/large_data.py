"""Designs that cannot be held as dense float64: on disk, sparse, and on a cluster.

Each case runs in a fresh process. A process's own memory is its resident memory less
the pages of mapped files, which the system can take back; it is sampled every 2 ms.
Files of up to 2.5 GB go to a temporary folder. Name cases to run only those:

    python -m benchmarks.suites.large_data genotypes sparse cluster
"""

import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import scipy.sparse
from threadpoolctl import threadpool_limits

import robustsparse as rs
from benchmarks.harness import print_table
from tests.penalty_formulas import penalty_slope, penalty_value

GB = 1e9
TOL = 1e-4
WORKER_BYTES = 700_000_000


def own_memory():
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


@contextmanager
def watched():
    """Measure a block's wall time, and the process's own memory before and at peak."""
    watch = SimpleNamespace(before=own_memory(), peak=0)
    finished = threading.Event()

    def sample():
        while not finished.wait(0.002):
            watch.peak = max(watch.peak, own_memory())

    threading.Thread(target=sample, daemon=True).start()
    start = time.perf_counter()
    yield watch
    watch.seconds = time.perf_counter() - start
    finished.set()


def in_fresh_process(function, *arguments):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def write_genotypes(path, n, p, n_planted):
    """Write independent variants in Hardy-Weinberg proportions, 0.4% of calls missing.

    Return a trait to which the planted variants give half the variance, and those.
    """
    rng = np.random.default_rng(0)
    frequency = rng.uniform(0.05, 0.5, p)
    two = (255 * frequency**2).round().astype(np.uint8)
    some = (255 * (1 - (1 - frequency) ** 2)).round().astype(np.uint8)
    planted = np.sort(rng.choice(p, n_planted, replace=False))
    exog = np.lib.format.open_memmap(path, "w+", np.int8, (n, p))
    causes = np.empty((n, n_planted))
    for i in range(n):
        draw = np.frombuffer(rng.bytes(p), np.uint8)
        calls = (draw < two).view(np.int8) + (draw < some).view(np.int8)
        causes[i] = calls[planted]
        calls[draw == 255] = -1
        exog[i] = calls
    exog.flush()
    signal = causes / causes.std(axis=0) @ rng.choice([-1, 1], n_planted)
    return signal / signal.std() + rng.standard_normal(n), planted


def fit_genotypes(path, endog, planted):
    exog = np.load(path, mmap_mode="r")
    rs.PenalizedOLS(endog[:100], exog[:100, :3000], missing_code=-1).fit()
    with watched() as watch:
        model = rs.PenalizedOLS(endog, exog, penalty="mcp", missing_code=-1)
        fit = model.fit()
    selected = np.flatnonzero(fit.slopes)
    found = np.isin(planted, selected).sum()
    return {
        "planted variants found": f"{found} of {planted.size}",
        "others selected": selected.size - found,
        "seconds": watch.seconds,
        "passes": model.design.matrix.passes,
        "column reads": model.design.matrix.gathers,
        "peak own memory, GB": watch.peak / GB,
    }


def genotypes(folder):
    path = folder / "genotypes.npy"
    endog, planted = write_genotypes(path, 5_000, 500_000, 30)
    print_table(
        "Ten-fold cross-validated MCP on a 5,000 × 500,000 int8 memory map (2.5 GB; "
        "20 GB as float64) with missing calls. Default settings, all cores, file in "
        "the page cache",
        [in_fresh_process(fit_genotypes, path, endog, planted)],
    )
    path.unlink()


def sparse_problem(path):
    exog = scipy.sparse.load_npz(path)
    rng = np.random.default_rng(1)
    signal = exog[:, :100] @ rng.choice([-1.0, 1.0], 100)
    return signal + 0.1 * rng.standard_normal(signal.size), exog


def column_sd(exog):
    return np.sqrt(exog.power(2).mean(axis=0) - exog.mean(axis=0) ** 2)


def judge_sparse(endog, exog, slopes, alphas):
    """Return the path's mean objective and largest relative KKT residual."""
    scale, objective, worst = column_sd(exog), [], 0.0
    for step, alpha in enumerate(alphas):
        slope = slopes[[step]].toarray()[0]
        resid = endog - exog[:, slope != 0] @ slope[slope != 0]
        resid -= resid.mean()
        gradient = resid @ exog / scale / endog.size
        value = penalty_value("mcp", np.abs(slope * scale), alpha)
        derivative = penalty_slope("mcp", np.abs(slope * scale), alpha)
        excess = np.abs(gradient - np.sign(slope) * derivative) - alpha * (slope == 0)
        objective.append(np.mean(resid**2) / 2 + value.sum())
        worst = max(worst, excess.max())
    return {"mean objective": np.mean(objective), "KKT": worst / alphas[0]}


def our_sparse_path(path):
    endog, exog = sparse_problem(path)
    rs.PenalizedOLS(endog, exog[:, :3000]).fit_path(max_selected=200)
    with threadpool_limits(1), watched() as watch:
        model = rs.PenalizedOLS(endog, exog, penalty="mcp")
        fitted = model.fit_path(tol=TOL)
    return watch, fitted.slopes, fitted.alphas


def skglm_sparse_path(path, alphas):
    from skglm import MCPRegression

    endog, exog = sparse_problem(path)
    scale = column_sd(exog)
    exog.data /= np.repeat(scale, np.diff(exog.indptr))
    exog = scipy.sparse.csc_matrix(exog)
    estimator = MCPRegression(gamma=3.0, tol=TOL * alphas[0])
    estimator.path(exog[:, :3000], endog, alphas[:5])
    with threadpool_limits(1), watched() as watch:
        coefs = estimator.path(exog, endog, alphas)[1]
    return watch, scipy.sparse.csr_array(coefs[: scale.size].T / scale)


def sparse(folder, n=20_000, p=1_000_000):
    path, rng = folder / "sparse.npz", np.random.default_rng(0)
    exog = scipy.sparse.random_array(
        (n, p),
        density=0.001,
        format="csc",
        rng=rng,
        data_sampler=rng.standard_normal,
    )
    size = exog.data.nbytes + exog.indices.nbytes + exog.indptr.nbytes
    scipy.sparse.save_npz(path, exog, compressed=False)
    *ours, alphas = in_fresh_process(our_sparse_path, path)
    theirs = in_fresh_process(skglm_sparse_path, path, alphas)
    print_table(
        f"A {alphas.size}-alpha MCP path on a {n:,} × {p:,} CSC array at 0.1% "
        f"density ({size / GB:.3f} GB) with 100 effects. One thread, tolerance {TOL}. "
        "skglm is given scaled columns, off the clock. Memory is the matrix plus the "
        "process's growth during the fit",
        [
            {
                "package": name,
                "seconds": watch.seconds,
                "times ours": watch.seconds / ours[0].seconds,
                "memory / matrix": 1 + (watch.peak - watch.before) / size,
                "selected at the end": slopes[[-1]].count_nonzero(),
                **judge_sparse(*sparse_problem(path), slopes, alphas),
            }
            for name, (watch, slopes) in {"robustsparse": ours, "skglm": theirs}.items()
        ],
    )


def read_chunk(path, block_info):
    rows, columns = (slice(*ends) for ends in block_info[None]["array-location"])
    # Mapped pages count towards a worker's limit, so map only a few rows at a time.
    starts = range(rows.start, rows.stop, 100)
    pieces = (slice(start, min(start + 100, rows.stop)) for start in starts)
    return np.vstack(
        [np.array(np.load(path, mmap_mode="r")[p, columns]) for p in pieces]
    )


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def fit_on_cluster(path, endog):
    import dask.array as da
    from distributed import Client, LocalCluster

    n, p = np.load(path, mmap_mode="r").shape
    chunks = da.core.normalize_chunks((1_000, 2_500), (n, p))
    exog = da.map_blocks(read_chunk, path, chunks=chunks, meta=np.empty((0, 0)))
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=WORKER_BYTES,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        rs.PenalizedOLS(endog[:500], exog[:500, :10_000]).fit(alpha=1.0)
        processes = set(client.run(os.getpid).values())
        sent = loopback_bytes()
        with watched() as watch:
            model = rs.PenalizedOLS(endog, exog, penalty="mcp")
            threading.Timer(3, os.kill, [min(processes), signal.SIGKILL]).start()
            fit = model.fit()
        sent = loopback_bytes() - sent
        lost = processes - set(client.run(os.getpid).values())
    matrix = model.design.matrix
    return fit.slopes, {
        "workers lost": len(lost),
        "seconds": watch.seconds,
        "passes": matrix.passes,
        "column reads": matrix.gathers,
        "GB moved in all": sent / GB,
        "MB per pass": sent / matrix.passes / 1e6,
        "client's peak memory, GB": watch.peak / GB,
    }


def cluster(folder, n=8_000, p=25_000):
    path, rng = folder / "dense.npy", np.random.default_rng(0)
    exog = np.lib.format.open_memmap(path, "w+", float, (n, p))
    for row in exog:
        rng.standard_normal(out=row)
    endog = exog[:, :20].sum(axis=1) + 2 * rng.standard_normal(len(exog))
    expected = rs.PenalizedOLS(endog, exog, penalty="mcp").fit().slopes
    slopes, row = in_fresh_process(fit_on_cluster, path, endog)
    print_table(
        f"Ten-fold cross-validated MCP on a {n:,} × {p:,} Dask array "
        f"({exog.nbytes / GB:g} GB), which each pass reads from a file. Two worker "
        f"processes on loopback, with one thread and {WORKER_BYTES / GB:g} GB each, of "
        "which one is killed after three seconds",
        [row | {"off the NumPy fit by": np.abs(slopes - expected).max()}],
    )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (genotypes, sparse, cluster)}
    with tempfile.TemporaryDirectory() as name:
        for case in sys.argv[1:] or cases:
            cases[case](Path(name))
