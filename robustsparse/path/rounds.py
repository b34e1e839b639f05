"""Taking walks through their rounds: one read of columns, and one pass, for many."""

from collections.abc import Callable

import numpy as np

from robustsparse.matrices import Matrix
from robustsparse.path.candidates import Shipment, is_small
from robustsparse.path.walk import Walk
from robustsparse.runtime.parallel import thread_map

Tick = Callable[[int], object]

# On a matrix of fewer entries, or the products of fewer columns, a path is nearly all
# Python, and threads only get in each other's way.
FEW_ENTRIES, FEW_PRODUCTS = 2**12, 100
# With fewer columns, so is verification.
FEW_TO_VERIFY = 30_000


class Rounds:
    """Runs walks on one matrix, of which it may keep a single-precision copy."""

    def __init__(self, matrix: Matrix, n_jobs: int | None = 1) -> None:
        self.matrix, self.n_jobs = matrix, n_jobs
        self._multiply_roughly = matrix.rough_multiplier()

    def run_in_teams(self, walks: list[Walk], tick: Tick | None) -> None:
        """Split walks into teams that never wait for one another, and run those.

        One team's Python then runs beside the others' kernels, but each makes passes
        of its own. The teams do not depend on the threads, so neither does a result.
        """
        (nobs, size), needs_rows = self.matrix.shape, walks[0].needs_rows
        count = 1 if needs_rows else len(walks)
        if needs_rows and self.matrix.has_cheap_passes:
            count = len(walks) if is_small(self.matrix) else min(2, len(walks))
        brief = nobs * size < FEW_ENTRIES if needs_rows else size < FEW_PRODUCTS
        teams = [walks[first::count] for first in range(count)]
        n_jobs = 1 if brief and count > 1 else self.n_jobs
        thread_map(lambda team: self.run(team, tick), teams, n_jobs)

    def run(self, walks: list[Walk], tick: Tick | None = None) -> None:
        """Take walks to their end in step; `tick` hears of the solutions found."""
        while walks := [walk for walk in walks if walk.busy]:
            solved = self._round(walks)
            if tick:
                tick(solved)

    def _round(self, walks: list[Walk]) -> int:
        requests = {walk: walk.request() for walk in walks}
        shipment = Shipment(self.matrix, list(requests.values()))
        thread_map(lambda w: w.speculate(requests[w], shipment), walks, self.n_jobs)
        self._correlate(walks)
        few = self.matrix.shape[1] < FEW_TO_VERIFY
        return sum(thread_map(Walk.verify, walks, 1 if few else self.n_jobs))

    def _correlate(self, walks: list[Walk]) -> None:
        """Give the walks' probes their products, from one pass."""
        probes = [walk.probe for walk in walks if walk.probe]
        if not probes:
            return
        vectors = np.concatenate([probe.vectors for probe in probes])
        if all(walk.accepts_rough_products for walk in walks if walk.probe):
            products, error = self._multiply_roughly(vectors)
        else:
            products, error = self.matrix.correlate(vectors), 0.0
        for probe in probes:
            probe.receive(products[: len(probe.vectors)], error)
            products = products[len(probe.vectors) :]
