"""The search for the best rows at each alpha of a path.

Subsets are carried down the path and back up it. New ones come from plain fits on rows
that look ordinary, from lasso fits on three random rows (Alfons, Croux and Gelper,
2013), and from random changes to the best subset so far.
"""

from collections.abc import Callable

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.penalties import Lasso
from robustsparse.solvers.medians import (
    median_and_sd,
)
from robustsparse.solvers.sparse_trimming.steps import (
    TO_THE_END,
    Concentrator,
    Goal,
    State,
    distinct,
)

# Subsets carried from one alpha to the next.
CARRIED = 4
# Random starts, and rounds of random changes, shared out over a path's alphas.
RANDOM_STARTS = 240
KICK_ROUNDS = 60
KICKS = 8
# The most that a kick moves coefficients (in standard errors) and residuals (in their
# root mean square), and the highest power of the allowance for leverage.
SHAKE, BLUR, POWER = 4.0, 1.0, 3.0


def ordinary_rows(concentrator: Concentrator) -> list[Bools]:
    """Return sets of rows that look ordinary in the response, the columns or both."""
    data, keep = concentrator.data, concentrator.keep
    sizes = np.abs(data.block.columns.dense)

    def usual(values: Floats, least: int = keep) -> Bools:
        middle, spread = median_and_sd(values)
        limit = middle + 3 * spread
        return values <= max(limit, np.partition(values, least - 1)[least - 1])

    by_response = usual(np.abs(data.response))
    by_length = usual(np.minimum(sizes, 5).sum(axis=0))
    by_peak = usual(sizes.max(axis=0, initial=0))
    finite = np.abs(data.response) <= max(1e3, np.abs(data.response[by_response]).max())
    sets = [by_response, by_length & finite, by_response & by_length & by_peak]
    unique = {rows.tobytes(): rows for rows in sets if np.count_nonzero(rows) > 1}
    return list(unique.values()) or [by_response]


class Search:
    """Follows descending alphas, keeping the best state found at each."""

    def __init__(self, concentrator: Concentrator, rng: np.random.Generator) -> None:
        self.concentrator, self.rng = concentrator, rng
        self.zero = np.zeros(concentrator.data.block.groups.width.size)
        self.guides = [State(self.zero, rows) for rows in ordinary_rows(concentrator)]
        self.pool: list[State] = []

    def follow(
        self,
        goals: list[Goal],
        skip: int,
        crowded: Callable[[State], bool],
        tick: Callable[[int], object],
    ) -> list[State]:
        """Return the best states, up to the first that is `crowded`.

        The first `skip` goals only lead in, with no random effort.
        """
        count = max(len(goals) - skip, 1)
        starts, rounds = max(4, RANDOM_STARTS // count), max(1, KICK_ROUNDS // count)
        best = []
        for step, goal in enumerate(goals):
            wanted = step >= skip
            best.append(self.visit(goal, starts * wanted, min(rounds, 20) * wanted))
            tick(wanted)
            if crowded(best[-1]):
                break
        for step in range(len(best) - 2, skip - 1, -1):
            best[step] = self._better(best[step], best[step + 1], goals[step])
        for step in range(skip + 1, len(best)):
            best[step] = self._better(best[step], best[step - 1], goals[step])
        return best[skip:]

    def visit(self, goal: Goal, n_starts: int, n_rounds: int) -> State:
        """Search at one alpha, from all that the alphas before have found."""
        run = self.concentrator.run
        guided = run(self.guides, goal, 1)
        self.guides = [
            State(fit.coef, guide.subset)
            for fit, guide in zip(guided, self.guides, strict=True)
        ]
        tiny = [State(self.zero, self._random_rows(3)) for _ in range(n_starts)]
        fresh = run(tiny, goal._replace(shape=Lasso().shape), 1)
        # Rows that a fit has passed through are no guide to it, so only they go on.
        fresh = [state._replace(coef=guided[0].coef) for state in fresh]
        pool = self.concentrator.best(self.pool + guided + fresh, goal, CARRIED)
        for turn in range(n_rounds):
            kicked = self._kicks(pool[turn % 2 * (turn // 2) % len(pool[:CARRIED])])
            pool = distinct(pool + self.concentrator.best(kicked, goal, 2))
        self.pool = pool[:CARRIED]
        return pool[0]

    def _better(self, state: State, rival: State, goal: Goal) -> State:
        (moved,) = self.concentrator.run([rival], goal, TO_THE_END)
        return moved if moved.objective < state.objective else state

    def _random_rows(self, count: int) -> Bools:
        nobs = self.concentrator.data.response.size
        rows = np.zeros(nobs, bool)
        rows[self.rng.choice(nobs, min(count, nobs), replace=False)] = True
        return rows

    def _kicks(self, state: State) -> list[State]:
        """Return subsets near a state's, by shaking its coefficients and residuals.

        A concentration step overlooks that a row's residual grows when it leaves the
        fit and shrinks when it joins, so that is allowed for too, by varying amounts.
        """
        data, rng, keep = self.concentrator.data, self.rng, self.concentrator.keep
        (used,) = state.coef.nonzero()
        columns = data.block.columns.dense[used]
        resid = data.response - state.coef[used] @ columns
        covered = columns[:, state.subset]
        variances, axes = np.linalg.eigh(covered @ covered.T)
        white = (axes / np.sqrt(np.abs(variances) + 1e-6)).T @ columns
        leverage = np.einsum("ji,ji->i", white, white)
        growth = np.where(
            state.subset, 1 / np.maximum(1 - leverage, 0.05), 1 / (1 + leverage)
        )

        shake, blur, power = rng.random((3, KICKS, 1))
        noise = SHAKE * shake * rng.standard_normal((KICKS, used.size)) @ white
        noise += BLUR * blur**2 * rng.standard_normal((KICKS, resid.size))
        spread = np.sqrt(np.mean(resid[state.subset] ** 2))
        sizes = np.abs(resid + spread * noise) * growth ** (POWER * power)
        subsets = np.zeros(sizes.shape, bool)
        np.put_along_axis(subsets, sizes.argpartition(keep - 1)[:, :keep], True, axis=1)
        return [State(state.coef, subset) for subset in subsets]
