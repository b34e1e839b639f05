"""The search for the least trimmed squares fit."""

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.parallel import serial_blas
from robustsparse.progress import SILENT, Progress
from robustsparse.solvers.basins import (
    Fits,
    concentrate,
    covered_rows,
    find_basins,
    join,
)
from robustsparse.solvers.whitening import triangle_of

# A basin holds many shallow minima, a few standard errors apart. Random kicks of
# these sizes, in standard errors, lead from the first one found to the deepest.
KICKS = (2.5, 2.0, 1.5, 1.0, 0.6, 0.3)
STAGES = len(KICKS) + 2
MAX_STEPS = 1000


def default_starts(nobs: int) -> int:
    """Return FAST-LTS's 500 starts, or more where few rows make them cheap."""
    return max(500, min(3000, 150_000 // nobs))


@serial_blas()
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

    A settled fit is the least-squares fit of its own `keep` nearest rows.
    """
    nobs = columns.shape[1]

    def settle(coefs: Floats) -> Fits:
        return concentrate(
            columns, keep, coefs, summed=True, steps=MAX_STEPS, n_jobs=n_jobs
        )

    if keep == nobs:
        return _solve_covered(columns, keep, np.zeros(len(columns) - 1)), True
    fits = find_basins(
        columns, keep, summed=True, n_starts=n_starts, count=10, rng=rng, n_jobs=n_jobs
    )
    progress.tick()
    # Settling gains little, and less as n grows, so far worse basins cannot catch up.
    hopeful = fits.objectives <= fits.objectives[0] * (1.1 + 10 / np.sqrt(nobs))
    fits = settle(fits.coefs[hopeful]).best(1)
    progress.tick()

    # The minima differ less as n grows, so large samples need few kicks.
    tries = min(40, 12_000 // nobs)
    errors = _error_root(columns, keep, fits.coefs[0])
    for size in KICKS:
        count = tries or int(size <= 1.5 if nobs < 50_000 else size == 1.0)
        if count:
            moves = rng.standard_normal((count, len(errors))) @ errors
            kicked = fits.coefs[0] + size * fits.objectives[0] * moves
            fits = join(fits, settle(kicked)).best(1)
        progress.tick()

    solved = _solve_covered(columns, keep, fits.coefs[0])
    checked = concentrate(columns, keep, solved, summed=True, steps=0)
    if checked.objectives[0] > fits.objectives[0] * (1 + 1e-9):
        solved = fits.coefs[0]
    return solved, bool(fits.settled[0])


def _error_root(columns: Floats, keep: int, coef: Floats) -> Floats:
    """Return about a root of the fit's covariance, per unit of its objective."""
    design = columns[:-1].take(covered_rows(columns, keep, coef), axis=1)
    values, vectors = np.linalg.eigh(design @ design.T)
    return 7 * (vectors / np.sqrt(np.maximum(values, 1.0))).T


def _solve_covered(columns: Floats, keep: int, coef: Floats) -> Floats:
    """Refit the covered rows, with more digits than the kernel's updates keep."""
    rows = columns.take(covered_rows(columns, keep, coef), axis=1)
    rows[-1] -= coef @ rows[:-1]
    triangle = triangle_of(rows)[:-1]
    return coef + np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], rcond=1e-14)[0]
