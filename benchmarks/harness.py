"""Timing, calls to R and tables, for every suite."""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
import zlib
from pathlib import Path

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

# The data sets behind each rate of a simulation.
REPEATS = 200
R_PRELUDE = """
timed <- function(call, budget = 1) {
  best <- Inf; spent <- 0; runs <- 0
  while (spent < budget && runs < 20) {
    start <- Sys.time(); value <- call()
    seconds <- as.numeric(Sys.time() - start, units = "secs")
    best <- min(best, seconds); spent <- spent + seconds; runs <- runs + 1
  }
  list(seconds = best, value = value)
}
give <- function(...) {
  values <- list(...)
  for (name in names(values))
    writeBin(as.double(as.matrix(values[[name]])), paste0(name, ".out"))
}
"""


def timed(call, *, threads=1, budget=1.0, clock=time.perf_counter):
    """Return the least time of up to 20 calls, and the last call's value.

    Calls repeat until they have used `budget` seconds. Compile before timing.
    """
    times = []
    with threadpool_limits(threads):
        while sum(times) < budget and len(times) < 20:
            start = clock()
            value = call()
            times.append(clock() - start)
    return min(times), value


def replicate(trial, *arguments, repeats=REPEATS):
    """Return the values of `trial(*arguments, rng)`, seeded by its arguments."""
    seed = zlib.crc32(repr(arguments).encode())

    def run(number):
        with warnings.catch_warnings(action="ignore"):  # Fits that warn count too.
            return trial(*arguments, np.random.default_rng([seed, number]))

    return np.array(joblib.Parallel(-1)(map(joblib.delayed(run), range(repeats))))


def run_python(script, **environment):
    """Return the wall time and the output of a new Python process."""
    start = time.perf_counter()
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, env=os.environ | environment, text=True)
    return time.perf_counter() - start, output


def run_peer(python, script, arrays, **environment):
    """Run a script in another Python on one thread, and return its `answer`.

    The script finds the `arrays` in a mapping of that name, and its answer is JSON's.
    """
    threads = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    lines = [
        "import json, pathlib, time, numpy as np",
        "arrays = np.load('in.npz')",
        script,
        "pathlib.Path('out.json').write_text(json.dumps(answer))",
    ]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "in.npz", **arrays)
        subprocess.run(
            [python, "-W", "ignore", "-c", "\n".join(lines)],
            cwd=folder,
            env=os.environ | threads | environment,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return json.loads((Path(folder) / "out.json").read_text())


def run_r(script, **arrays):
    """Run R on one thread, with `arrays` as its variables.

    The script may use `timed(function() ...)`, which follows the rule of `timed`
    above. What it passes to `give(name = value)` comes back in a dict of flat arrays,
    matrices column by column.
    """
    with tempfile.TemporaryDirectory() as name:
        folder, lines = Path(name), [R_PRELUDE]
        for variable, values in arrays.items():
            values = np.asarray(values, dtype=float)
            values.T.tofile(folder / variable)
            lines.append(
                f'{variable} <- readBin("{variable}", "double", {values.size})'
            )
            if values.ndim == 2:
                lines.append(f"dim({variable}) <- c{values.shape}")
        (folder / "script.R").write_text("\n".join([*lines, script]))
        subprocess.run(
            ["Rscript", "script.R"],
            cwd=folder,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return {path.stem: np.fromfile(path) for path in folder.glob("*.out")}


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def sum_up(rows, column="speed-up"):
    """Return a sentence with the mean and the worst of a table's speed-ups."""
    ratios = [row[column] for row in rows]
    return (
        f"The {column} has a geometric mean of {geometric_mean(ratios):.1f}, and is "
        f"{min(ratios):.1f} at worst."
    )


def print_table(caption, rows):
    """Print a list of dicts with the same keys as a captioned Markdown table."""

    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.3g}"
        return str(value)

    print(f"**{caption}**\n")
    for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print("| " + " | ".join(map(cell, cells)) + " |")
    print(flush=True)
