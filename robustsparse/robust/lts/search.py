"""The search for the least trimmed squares fit."""

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.robust.fit_sets import best, join
from robustsparse.robust.starts import Fits, concentrate, covered_rows, find_basins
from robustsparse.robust.whitening import triangle_of
from robustsparse.runtime.progress import SILENT, Progress

# A basin holds many shallow minima, a few standard errors apart. Perturbations of
# these sizes, in standard errors, lead from the first one found to the deepest.
SIZES = (2.5, 2.0, 1.5, 1.0, 0.6, 0.3)
# Once this many perturbations have led back to the best fit, smaller ones would too.
RETURNS = 10
STAGES = len(SIZES) + 2
MAX_STEPS = 1000


def default_starts(nobs: int, width: int) -> int:
    """Return FAST-LTS's 500 starts, or more if they are cheap and clean ones rare."""
    return max(500, min(3000, min(1600 << width, 150_000) // nobs))


def least_trimmed(
    columns: Floats,
    keep: int,
    *,
    n_starts: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: Progress = SILENT,
) -> tuple[Floats, bool]:
    """Return the best fit found to whitened `columns`, and whether it has settled.

    A settled fit is the least-squares fit of its own `keep` nearest rows. Threads only
    slow its narrow products, so callers run under `serial_blas`.
    """
    nobs = columns.shape[1]

    def settle(coefs: Floats) -> Fits:
        return concentrate(
            columns, keep, coefs, summed=True, steps=MAX_STEPS, n_jobs=n_jobs
        )

    if keep == nobs:
        return solve_covered(columns, keep, np.zeros(len(columns) - 1)), True
    fits = find_basins(
        columns, keep, summed=True, n_starts=n_starts, count=10, rng=rng, n_jobs=n_jobs
    )
    progress.tick()
    # Settling gains little, and less as n grows, so far worse basins cannot catch up.
    hopeful = fits.objectives <= fits.objectives[0] * (1.1 + 10 / np.sqrt(nobs))
    fits = best(settle(fits.coefs[hopeful]), 1)
    progress.tick()

    errors = fits.objectives[0] * _error_root(columns, keep, fits.coefs[0])
    returns = 0
    for sizes in _perturbation_sizes(nobs):
        moves = sizes[:, None] * rng.standard_normal((sizes.size, len(errors)))
        perturbed = settle(fits.coefs[0] + moves @ errors)
        gains = 1 - perturbed.objectives / (fits.objectives[0] or 1.0)
        returns = (returns + np.count_nonzero(gains >= -1e-11)) * (gains.max() <= 1e-11)
        fits = best(join([fits, perturbed]), 1)
        progress.tick()
        if returns >= RETURNS:
            break

    solved = solve_covered(columns, keep, fits.coefs[0])
    checked = concentrate(columns, keep, solved, summed=True, steps=0)
    if checked.objectives[0] > fits.objectives[0] * (1 + 1e-9):
        solved = fits.coefs[0]
    return solved, bool(fits.settled[0])


def _perturbation_sizes(nobs: int) -> Floats:
    """Return the sizes of the perturbations, with a row for each round.

    The minima differ less as n grows, so large samples need few. Those come in few
    rounds, for threads to share.
    """
    if (tries := min(40, 12_000 // nobs)) > 1:
        return np.repeat(SIZES, tries).reshape(-1, tries)
    if tries:
        return np.array([SIZES[:4], SIZES[2:]])
    return np.array([SIZES[2:] if nobs < 50_000 else SIZES[3:4]])


def _error_root(columns: Floats, keep: int, coef: Floats) -> Floats:
    """Return about a root of the fit's covariance, per unit of its objective."""
    design = columns[:-1].take(covered_rows(columns, keep, coef), axis=1)
    values, vectors = np.linalg.eigh(design @ design.T)
    return 7 * (vectors / np.sqrt(np.maximum(values, 1.0))).T


def solve_covered(columns: Floats, keep: int, coef: Floats) -> Floats:
    """Refit the covered rows, with more digits than the kernel's updates keep."""
    rows = columns.take(covered_rows(columns, keep, coef), axis=1)
    rows[-1] -= coef @ rows[:-1]
    triangle = triangle_of(rows)[:-1]
    return coef + np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], rcond=1e-14)[0]
