"""Taking paths through their rounds: one read of columns, and one pass, for many."""

from collections.abc import Callable

import numpy as np

from robustsparse.matrices import Matrix
from robustsparse.path.candidates import Shipment, is_small
from robustsparse.path.follower import PathFollower
from robustsparse.runtime.parallel import thread_map

Tick = Callable[[int], object]

# On a matrix of fewer entries, or the products of fewer columns, a path is nearly all
# Python, and threads only get in each other's way.
FEW_ENTRIES, FEW_PRODUCTS = 2**12, 100
# With fewer columns, so is verification.
FEW_TO_VERIFY = 30_000


class Rounds:
    """Runs followers on one matrix, of which it may keep a single-precision copy."""

    def __init__(self, matrix: Matrix, n_jobs: int | None = 1) -> None:
        self.matrix, self.n_jobs = matrix, n_jobs
        self._multiply_roughly = matrix.rough_multiplier()

    def run_in_teams(self, followers: list[PathFollower], tick: Tick | None) -> None:
        """Split followers into teams that never wait for one another, and run those.

        One team's Python then runs beside the others' kernels, but each makes passes
        of its own. The teams do not depend on the threads, so neither does a result.
        """
        (nobs, size), needs_rows = self.matrix.shape, followers[0].needs_rows
        count = 1 if needs_rows else len(followers)
        if needs_rows and self.matrix.has_cheap_passes:
            count = len(followers) if is_small(self.matrix) else min(2, len(followers))
        brief = nobs * size < FEW_ENTRIES if needs_rows else size < FEW_PRODUCTS
        teams = [followers[first::count] for first in range(count)]
        n_jobs = 1 if brief and count > 1 else self.n_jobs
        thread_map(lambda team: self.run(team, tick), teams, n_jobs)

    def run(self, followers: list[PathFollower], tick: Tick | None = None) -> None:
        """Take followers to their end in step; `tick` hears of the solutions found."""
        while followers := [follower for follower in followers if follower.busy]:
            solved = self._round(followers)
            if tick:
                tick(solved)

    def _round(self, followers: list[PathFollower]) -> int:
        requests = {follower: follower.request() for follower in followers}
        shipment = Shipment(self.matrix, list(requests.values()))
        thread_map(lambda w: w.speculate(requests[w], shipment), followers, self.n_jobs)
        self._correlate(followers)
        few = self.matrix.shape[1] < FEW_TO_VERIFY
        return sum(
            thread_map(PathFollower.verify, followers, 1 if few else self.n_jobs)
        )

    def _correlate(self, followers: list[PathFollower]) -> None:
        """Give the followers' probes their products, from one pass."""
        probes = [follower.probe for follower in followers if follower.probe]
        if not probes:
            return
        vectors = np.concatenate([probe.vectors for probe in probes])
        if all(
            follower.accepts_rough_products for follower in followers if follower.probe
        ):
            products, error = self._multiply_roughly(vectors)
        else:
            products, error = self.matrix.correlate(vectors), 0.0
        for probe in probes:
            probe.receive(products[: len(probe.vectors)], error)
            products = products[len(probe.vectors) :]
