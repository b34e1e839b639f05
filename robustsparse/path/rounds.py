"""Taking paths through their rounds: one read of columns, and one pass, for many."""

from collections.abc import Callable

import numpy as np

from robustsparse.matrices import Matrix
from robustsparse.path.budgets import (
    FEW_COLUMNS,
    MANY_ROWS,
    THREAD_COLUMNS,
    THREAD_ENTRIES,
    count_independent,
)
from robustsparse.path.candidates import ColumnBatch
from robustsparse.path.follower import PathFollower
from robustsparse.runtime.parallel import thread_map

Tick = Callable[[int], object]


class Rounds:
    """Runs followers on one matrix, of which it may keep a single-precision copy."""

    def __init__(self, matrix: Matrix, n_jobs: int | None = 1) -> None:
        self.matrix, self.n_jobs = matrix, n_jobs
        self._multiply_roughly = matrix.rough_multiplier()

    def run_independently(
        self, followers: list[PathFollower], tick: Tick | None
    ) -> None:
        """Split followers into sets that never wait for one another, and run those.

        One set's Python then runs beside the others' kernels, but each makes passes of
        its own. The sets do not depend on the threads, so neither does a result.
        """
        (nobs, size), count = self.matrix.shape, len(followers)
        is_brief, needs_rows = size < FEW_COLUMNS // 2, followers[0].needs_rows
        if needs_rows:
            count = count_independent(self.matrix, count, bool(followers[0].store))
            is_brief = nobs * size < THREAD_ENTRIES
        sets = [followers[first::count] for first in range(count)]
        n_jobs = 1 if is_brief and count > 1 else self.n_jobs

        def run(some: list[PathFollower]) -> None:
            self.run(some, tick)
            if needs_rows and nobs >= MANY_ROWS:
                for follower in some:
                    follower.drop_stepper()

        thread_map(run, sets, n_jobs)

    def run(self, followers: list[PathFollower], tick: Tick | None = None) -> None:
        """Take followers to their end in step; `tick` hears of the solutions found."""
        while followers := [follower for follower in followers if follower.busy]:
            solved = self._round(followers)
            if tick:
                tick(solved)

    def _round(self, followers: list[PathFollower]) -> int:
        requests = {follower: follower.request() for follower in followers}
        wanted, store = list(requests.values()), followers[0].store
        if store:
            store.hold(wanted)
        source = store or ColumnBatch(self.matrix, wanted)
        thread_map(lambda w: w.speculate(requests[w], source), followers, self.n_jobs)
        self._correlate(followers)
        n_jobs = 1 if self.matrix.shape[1] < THREAD_COLUMNS else self.n_jobs
        return sum(thread_map(PathFollower.verify, followers, n_jobs))

    def _correlate(self, followers: list[PathFollower]) -> None:
        """Give the followers' full gradients their products, from one pass."""
        gradients = [f.full_gradient for f in followers if f.full_gradient]
        if not gradients:
            return
        vectors = np.concatenate([full.vectors for full in gradients])
        # Later checks make up for rough products, but nothing does for `alpha_max`.
        has_begun = all(f.has_begun for f in followers if f.full_gradient)
        if has_begun and all(full.may_be_rough for full in gradients):
            products, error = self._multiply_roughly(vectors)
        else:
            products, error = self.matrix.correlate(vectors), 0.0
        for full in gradients:
            full.receive(products[: len(full.vectors)], error)
            products = products[len(full.vectors) :]
