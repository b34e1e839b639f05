"""The search for the best rows at each alpha of a path.

Subsets are carried down the path and back up it. New ones come from plain fits on rows
that look ordinary, from lasso fits on three random rows (Alfons, Croux and Gelper,
2013), and from perturbations of the best subset so far.
"""

from collections.abc import Callable

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.linalg.medians import median_and_sd
from robustsparse.robust.fit_sets import take
from robustsparse.robust.outliers.refit import within
from robustsparse.robust.sparse_lts.concentration import (
    SEED,
    TRIAL,
    TRIAL_STEPS,
    Starts,
)
from robustsparse.robust.sparse_lts.subset_fits import FitOptions
from robustsparse.robust.sparse_lts.workers import CARRIED, Concentrator, new_starts

# Random starts, and turns of perturbation, shared out over a path's alphas.
RANDOM_STARTS = 240
PERTURBATION_TURNS = 120
SEED_ROWS = 3


def ordinary_rows(concentrator: Concentrator) -> list[Bools]:
    """Return sets of rows that look ordinary in the response, the columns or both."""
    data, keep = concentrator.data, concentrator.keep
    sizes = np.abs(data.block.columns.dense)

    def usual(values: Floats) -> Bools:
        middle, spread = median_and_sd(values)
        return within(values, middle + 3 * spread, keep)

    by_response = usual(np.abs(data.response))
    by_length = usual(np.minimum(sizes, 5).sum(axis=0))
    by_peak = usual(sizes.max(axis=0, initial=0))
    finite = np.abs(data.response) <= max(1e3, np.abs(data.response[by_response]).max())
    sets = [by_response, by_length & finite, by_response & by_length & by_peak]
    unique = {rows.tobytes(): rows for rows in sets if np.count_nonzero(rows) > 1}
    return list(unique.values()) or [by_response]


class SubsetSearch:
    """Follows descending alphas, keeping the best fit found at each.

    `pilots` are fits of rows that look ordinary, and `pool` has the best trimmed fits.
    """

    def __init__(self, concentrator: Concentrator) -> None:
        self.concentrator = concentrator
        subsets = np.array(ordinary_rows(concentrator))
        coefs = np.zeros((len(subsets), len(concentrator.data.block.columns.dense)))
        self.pilots = new_starts(coefs, subsets)
        self.pool = take(self.pilots, [])

    def follow(
        self,
        schedule: list[FitOptions],
        skip: int,
        is_too_large: Callable[[Starts], bool],
        tick: Callable[[int], object],
    ) -> list[Starts]:
        """Return the best fit at each alpha, up to the first that `is_too_large`.

        The first `skip` alphas only lead in, with no random effort.
        """
        count = max(len(schedule) - skip, 1)
        starts = max(4, RANDOM_STARTS // count)
        turns = max(2, PERTURBATION_TURNS // count)
        fits = []
        for step, options in enumerate(schedule):
            wanted = step >= skip
            fits.append(self.visit(options, starts * wanted, min(turns, 40) * wanted))
            tick(wanted)
            if is_too_large(fits[-1]):
                break
        schedule, first = schedule[skip:], fits[skip:]
        fits = first.copy()
        for step in range(len(fits) - 2, -1, -1):
            fits[step] = self._better(fits[step], fits[step + 1], schedule[step])
        for step in range(1, len(fits)):
            if fits[step - 1] is not first[step - 1]:  # Else the pool has carried it.
                fits[step] = self._better(fits[step], fits[step - 1], schedule[step])
        return fits

    def visit(self, options: FitOptions, n_starts: int, n_turns: int) -> Starts:
        """Search at one alpha, from all that the alphas before have found."""
        concentrator, pool, pilots = self.concentrator, self.pool, self.pilots
        piloted = concentrator.run(
            new_starts(pilots.coefs, pilots.subsets.copy(), steps=1), options
        )
        self.pilots = new_starts(piloted.coefs, pilots.subsets)

        nobs = pilots.subsets.shape[1]
        seeds = np.zeros((n_starts, nobs), bool)
        rows = concentrator.rng.integers(nobs, size=(SEED_ROWS, n_starts))
        seeds[np.arange(n_starts), rows] = True
        # Rows that a fit has passed through are no guide to it, so only they go on.
        coefs = [pool.coefs, piloted.coefs, piloted.coefs[:1].repeat(n_starts, axis=0)]
        subsets = [pool.subsets, piloted.subsets, seeds]
        starts = new_starts(
            np.concatenate(coefs), np.concatenate(subsets), TRIAL, TRIAL_STEPS
        )
        starts.stages[len(starts.keys) - n_starts :] = SEED

        self.pool = concentrator.run_best(starts, options, CARRIED)
        if n_turns:
            self.pool = concentrator.perturb(self.pool, options, n_turns)
        return take(self.pool, [0])

    def _better(self, fit: Starts, rival: Starts, options: FitOptions) -> Starts:
        start = new_starts(rival.coefs.copy(), rival.subsets.copy())
        moved = self.concentrator.run(start, options)
        return moved if moved.objectives[0] < fit.objectives[0] * (1 - 1e-12) else fit
