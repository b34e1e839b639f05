"""The search from many starts that both high-breakdown objectives begin with.

It is FAST-LTS (Rousseeuw and Van Driessen, 2006) with three changes: some starts
are least-squares fits to central rows, which still work where p is too large for a
random subset to be clean; subsamples cover a smaller share of their rows, in case
they drew more than their share of outliers; and the fits carried from one sample
to the next must differ.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.linalg.medians import medians, spreads
from robustsparse.robust.concentration import (
    concentration_steps,
    drop_near_copies,
    elemental_fits,
)
from robustsparse.robust.fit_sets import best, join, take
from robustsparse.runtime.parallel import (
    checkpoint,
    count_workers,
    distributed_map,
    serial_blas,
)

STARTS_PER_SAMPLE = 125
# A start through clean rows rarely begins among the worst, so only one in this many is
# concentrated.
THINNING = 4
# The clean starts to be expected, with half of the rows bad, that are plenty.
PLENTY = 8
# Each subsample is this many times the size of the one before.
GROWTH = 6
# In multiplications, roughly: what is worth a thread, and what one call may take
# before Python must get the chance to see Ctrl-C.
THREAD_WORK = 4e6
CALL_WORK = 4e8
# The cells of a sample that is worth a thread, and the samples held in memory at once.
THREAD_CELLS = 4_000
SAMPLES_AT_ONCE = 64


class Fits(NamedTuple):
    """Coefficients, a fit to a row, with their objectives in units of a residual.

    `settled` marks those that another concentration step would not change.
    """

    coefs: Floats
    objectives: Floats
    settled: Bools


def covered_rows(columns: Floats, keep: int, coef: Floats) -> Ints:
    """Return the `keep` rows nearest a fit, in order; ties go to the earlier row."""
    return smallest(np.abs(columns[-1] - coef @ columns[:-1]), keep)


def smallest(sizes: Floats, keep: int) -> Ints:
    """Return the places of the `keep` smallest sizes, in order; early ties first."""
    edge = np.partition(sizes, keep - 1)[keep - 1]
    covered = sizes < edge
    covered[np.flatnonzero(sizes == edge)[: keep - np.count_nonzero(covered)]] = True
    return np.flatnonzero(covered)


def concentrate(
    columns: Floats,
    keep: int,
    coefs: Floats,
    *,
    summed: bool,
    steps: int,
    n_jobs: int | None = 1,
) -> Fits:
    """Take up to `steps` concentration steps from each row of `coefs`.

    The objective is the root mean square of the `keep` smallest residuals if
    `summed`, and otherwise the largest of them. With no steps, it is only evaluated.
    """
    columns = np.ascontiguousarray(columns)
    coefs = np.array(coefs, dtype=float, order="C", ndmin=2)
    # Only the first steps rebuild the cross-products; later ones cost a pass each.
    one_pass = columns.shape[1] * (len(columns) + 8)
    work = one_pass * (min(steps, 20) + 1 + min(steps, 3) * len(columns) / 4)
    batch, stride = max(1, int(THREAD_WORK / work)), max(10, int(CALL_WORK / one_pass))
    run = partial(_run_batch, columns, keep, summed, steps, stride)
    if len(coefs) <= batch:
        return run(coefs)
    batches = [coefs[first : first + batch] for first in range(0, len(coefs), batch)]
    return join(distributed_map(run, batches, n_jobs))


def _run_batch(
    columns: Floats, keep: int, summed: bool, steps: int, stride: int, coefs: Floats
) -> Fits:
    fits = Fits(coefs, np.empty(len(coefs)), np.empty(len(coefs), bool))
    for done in range(0, max(steps, 1), stride):
        checkpoint()
        concentration_steps(columns, keep, summed, min(stride, steps - done), *fits)
        if done + stride < steps and fits.settled.all():
            break
    return fits


def random_starts(columns: Floats, seeds: Ints) -> Floats:
    """Return an exact fit to p random rows of full rank, for each seed."""
    coefs = np.empty((seeds.size, len(columns) - 1))
    elemental_fits(columns, seeds, coefs)
    return coefs


def central_starts(columns: Floats) -> Floats:
    """Return least-squares fits to the rows central in X, in y and in both, and all."""
    deviations = columns - medians(columns)[:, None]
    sizes = np.abs(deviations) / spreads(deviations)[:, None]
    in_design = sizes[:-1].max(axis=0)
    distances = np.array(
        [
            in_design,
            sizes[-1],
            np.maximum(in_design, sizes[-1]),
            np.einsum("ji,ji->i", sizes, sizes),
        ]
    )
    # The last two use every row, or every row central in X, with far ones pulled in.
    central = distances <= medians(distances)[:, None]
    pulled_in = 1 / np.maximum(distances[2] / 4, 1) ** 2
    weights = np.vstack([central, pulled_in, central[0] * pulled_in])
    grams = (weights[:, None] * columns[:-1]) @ columns.T
    diagonal = np.einsum("kjj->kj", grams[:, :, :-1])
    diagonal += 1e-10 * (diagonal + 1)
    return np.linalg.solve(grams[:, :, :-1], grams[:, :, -1:])[:, :, 0].astype(float)


@serial_blas()
def find_basins(
    columns: Floats,
    keep: int,
    *,
    summed: bool,
    n_starts: int,
    count: int,
    rng: np.random.Generator,
    n_jobs: int | None = 1,
) -> Fits:
    """Return up to `count` good fits that differ from each other, best first.

    Parameters
    ----------
    columns : (p + 1, n) array
        From `whiten`.
    keep, summed
        The objective, as in `concentrate`. It is evaluated on all rows.
    n_starts : int
        The number of random starts.
    count : int
    rng : numpy.random.Generator
    n_jobs : int or None
        The answer does not depend on it.
    """
    nobs = columns.shape[1]
    size = max(300, 25 * (len(columns) - 1))
    if nobs < 2 * size:
        drawn = columns, keep, rng.integers(2**63, size=n_starts)
        # A start with a bad row can come good, which counts if clean ones are rare.
        plenty = n_starts >= PLENTY << (len(columns) - 1)
        return _explore(summed, plenty, count, n_jobs, drawn)

    n_samples = math.ceil(max(n_starts, 1) / STARTS_PER_SAMPLE)
    carried = min(count, max(4, 2 * count // n_samples))
    improve = partial(concentrate, summed=summed, steps=2, n_jobs=n_jobs)

    def draw() -> tuple[Floats, int, Ints]:
        sample, covered = subsample(columns, keep, size, rng)
        seeds = rng.integers(2**63, size=math.ceil(n_starts / n_samples))
        return sample, covered, seeds

    explore = partial(_explore, summed, True, carried)
    found: list[Fits] = []
    if n_samples == 1 or size * len(columns) < THREAD_CELLS:
        found += [explore(n_jobs, draw()) for _ in range(n_samples)]
    # Workers take whole samples, and any left over share a sample's starts.
    share = partial(explore, max(1, count_workers(n_jobs) // n_samples))
    while left := min(n_samples - len(found), SAMPLES_AT_ONCE):
        found += distributed_map(share, [draw() for _ in range(left)], n_jobs)
    fits = join(found)
    while size < nobs:
        size = nobs if 2 * GROWTH * size > nobs else GROWTH * size
        sample, covered = subsample(columns, keep, size, rng)
        fits = distinct(sample, covered, improve(sample, covered, fits.coefs), count)
    mended = refit_rare_levels(columns, keep, fits.coefs[0], rng)
    if mended is None:
        return fits
    return distinct(columns, keep, join([improve(columns, keep, mended), fits]), count)


def _explore(
    summed: bool,
    thin: bool,
    count: int,
    n_jobs: int | None,
    drawn: tuple[Floats, int, Ints],
) -> Fits:
    """Return the best `count` fits of a sample, from a random start for each seed."""
    sample, covered, seeds = drawn
    improve = partial(concentrate, sample, covered, summed=summed, n_jobs=n_jobs)
    coefs = random_starts(sample, seeds)
    if thin:
        thinned = max(3 * count, seeds.size // THINNING)
        coefs = best(improve(coefs, steps=0), thinned).coefs
    coefs = best(improve(coefs, steps=2), 3 * count).coefs
    fits = improve(np.concatenate([central_starts(sample), coefs]), steps=5)
    return distinct(sample, covered, fits, count)


def refit_rare_levels(
    columns: Floats, keep: int, coef: Floats, rng: np.random.Generator
) -> Floats | None:
    """Fit afresh the directions that the covered rows leave open, if there are any.

    A subsample can miss a rare level, or hold one bad row of it, and concentration
    then never reaches its other rows. This moves each such level to its median.
    """
    design = columns[:-1].take(covered_rows(columns, keep, coef), axis=1)
    values, vectors = np.linalg.eigh(design @ design.T)
    rotated = (vectors / np.sqrt(np.maximum(values, 1e-6))).T @ design
    alone = design[:, np.einsum("ji,ji->i", rotated, rotated) > 0.99]
    values, vectors = np.linalg.eigh((vectors * values) @ vectors.T - alone @ alone.T)
    directions = vectors[:, values < 1e-4]
    reach = directions.T @ columns[:-1]
    rows = np.flatnonzero(np.abs(reach).sum(axis=0) > 1e-3)
    if not rows.size:
        return None
    resid, reach = columns[-1, rows] - coef @ columns[:-1, rows], reach[:, rows]
    # Reweighted least squares for absolute deviations; uneven weights and a last few
    # steeper rounds leave the fit on a row, not between two.
    uneven = rng.uniform(0.9, 1.1, rows.size)
    sizes = np.abs(resid) + np.median(np.abs(resid))
    for power in [0.5] * 30 + [1.0] * 10:
        roots = uneven / np.maximum(sizes, 1e-6) ** power
        move = np.linalg.lstsq((reach * roots).T, resid * roots)[0]
        sizes = np.abs(resid - move @ reach)
    return coef + directions @ move


def subsample(
    columns: Floats, keep: int, size: int, rng: np.random.Generator
) -> tuple[Floats, int]:
    """Return `size` random rows, and how many of them a fit should cover.

    That is their share of `keep`, less three standard errors.
    """
    nobs = columns.shape[1]
    if size >= nobs:
        return columns, keep
    rows = np.sort(rng.choice(nobs, size, replace=False, shuffle=False))
    share = keep / nobs
    margin = 3 * np.sqrt(size * share * (1 - share) * (1 - size / nobs))
    return columns.take(rows, axis=1), max(len(columns), round(size * share - margin))


def distinct(columns: Floats, keep: int, fits: Fits, count: int) -> Fits:
    """Return up to `count` of the fits, best first, leaving out near copies."""
    order, chosen = fits.objectives.argsort(kind="stable"), np.empty(count, np.int64)
    stride = max(1, columns.shape[1] // (20 * len(columns) + 200))
    sample = np.ascontiguousarray(columns[:, ::stride])
    covered = (keep - 1) // stride + 1
    found = drop_near_copies(sample, covered, fits.coefs[order], chosen)
    return take(fits, order[chosen[:found]])
