"""The search for the least trimmed squares fit."""

from functools import partial
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.robust.fit_sets import best, join
from robustsparse.robust.lts.levels import SweptFactor
from robustsparse.robust.problem import RobustProblem
from robustsparse.robust.starts import Fits, concentrate, covered_rows, find_basins
from robustsparse.robust.whitening import triangle_of
from robustsparse.runtime.progress import SILENT, Progress

# A basin holds many shallow minima, a few standard errors apart. Perturbations of
# these sizes, in standard errors, lead from the first one found to the deepest.
SIZES = (2.5, 2.0, 1.5, 1.0, 0.6, 0.3)
# Once this many perturbations have led back to the best fit, smaller ones would too.
RETURNS = 10
STAGES = len(SIZES) + 2
BASINS, MAX_STEPS = 10, 1000


def default_starts(nobs: int, width: int) -> int:
    """Return FAST-LTS's 500 starts, or more if they are cheap and clean ones rare."""
    return max(500, min(3000, min(1600 << width, 150_000) // nobs))


def least_trimmed(
    problem: RobustProblem,
    *,
    n_starts: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: Progress = SILENT,
) -> tuple[Floats, bool]:
    """Return the best fit found, in whitened units, and whether it has settled.

    A settled fit is the least-squares fit of its own `keep` nearest rows. Threads only
    slow its narrow products, so callers run under `serial_blas`.
    """
    columns, keep = problem.whitened.columns, problem.keep
    nobs = columns.shape[1]
    if keep == nobs:
        return solve_covered(columns, keep, np.zeros(len(columns) - 1)), True
    space = SweptFactor.find(problem) or PlainColumns(columns, keep)
    settle = partial(space.concentrate, steps=MAX_STEPS, n_jobs=n_jobs)
    fits = space.find_basins(n_starts, BASINS, rng, n_jobs)
    progress.tick()
    # Settling gains little, and less as n grows, so far worse basins cannot catch up.
    hopeful = fits.objectives <= fits.objectives[0] * (1.1 + 10 / np.sqrt(nobs))
    fits = best(settle(fits.coefs[hopeful]), 1)
    progress.tick()

    errors = fits.objectives[0] * _error_root(space.covered_design(fits.coefs[0]))
    returns = 0
    for sizes in _perturbation_sizes(nobs):
        moves = sizes[:, None] * rng.standard_normal((sizes.size, len(errors)))
        starts = fits.coefs.repeat(sizes.size, axis=0)
        starts[:, : len(errors)] += moves @ errors
        perturbed = settle(starts)
        gains = 1 - perturbed.objectives / (fits.objectives[0] or 1.0)
        returns = (returns + np.count_nonzero(gains >= -1e-11)) * (gains.max() <= 1e-11)
        fits = best(join([fits, perturbed]), 1)
        progress.tick()
        if returns >= RETURNS:
            break

    found = space.to_coef(fits.coefs[0])
    solved = solve_covered(columns, keep, found)
    after, before = concentrate(
        columns, keep, np.array([solved, found]), summed=True, steps=0
    ).objectives
    return found if after > before * (1 + 1e-9) else solved, bool(fits.settled[0])


class PlainColumns(NamedTuple):
    """Whitened columns with no factor to sweep out, behind `SweptFactor`'s methods."""

    columns: Floats
    keep: int

    def find_basins(
        self, n_starts: int, count: int, rng: np.random.Generator, n_jobs: int | None
    ) -> Fits:
        """Return up to `count` good fits, best first."""
        return find_basins(
            self.columns,
            self.keep,
            summed=True,
            n_starts=n_starts,
            count=count,
            rng=rng,
            n_jobs=n_jobs,
        )

    def concentrate(self, coefs: Floats, *, steps: int, n_jobs: int | None) -> Fits:
        """Take up to `steps` concentration steps from each fit."""
        return concentrate(
            self.columns, self.keep, coefs, summed=True, steps=steps, n_jobs=n_jobs
        )

    def covered_design(self, coef: Floats) -> Floats:
        """Return the design's columns on the rows that a fit covers."""
        return self.columns[:-1].take(
            covered_rows(self.columns, self.keep, coef), axis=1
        )

    def to_coef(self, coef: Floats) -> Floats:
        """Return a fit as it is."""
        return coef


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


def _error_root(design: Floats) -> Floats:
    """Return about a root of the fit's covariance, per unit of its objective."""
    values, vectors = np.linalg.eigh(design @ design.T)
    return 7 * (vectors / np.sqrt(np.maximum(values, 1.0))).T


def solve_covered(columns: Floats, keep: int, coef: Floats) -> Floats:
    """Refit the covered rows, with more digits than the kernel's updates keep."""
    rows = columns.take(covered_rows(columns, keep, coef), axis=1)
    rows[-1] -= coef @ rows[:-1]
    triangle = triangle_of(rows)[:-1]
    return coef + np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], rcond=1e-14)[0]
