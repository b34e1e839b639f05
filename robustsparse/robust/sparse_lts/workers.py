"""Sharing the concentration steps of many starts between workers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.path.blocks import Block
from robustsparse.path.descent.workspace import Workspace
from robustsparse.path.hybrid_columns import (
    HybridColumns,
    cheapest_form,
    with_sparse_form,
)
from robustsparse.robust.fit_sets import best, join, take
from robustsparse.robust.sparse_lts.concentration import (
    CHOSEN,
    TO_THE_END,
    TRIAL,
    Starts,
    explore,
)
from robustsparse.robust.sparse_lts.perturbation import DRAWS
from robustsparse.robust.sparse_lts.products import SparseRows, SubsetProducts
from robustsparse.robust.sparse_lts.scaling import RobustlyScaled
from robustsparse.robust.sparse_lts.subset_fits import FitOptions, Sample, SubsetFit
from robustsparse.robust.subset_gram import BATCH, GramUpdates
from robustsparse.runtime.parallel import checkpoint, distributed_map, thread_map

# Starts go to a fixed number of workers, so that threads change no result.
# A matrix of fewer cells than this has one worker.
WORKERS, WORKER_CELLS = 4, 5_000
# Steps times cells that repay threads, and starts that repay a cluster.
THREAD_WORK, CLUSTER_STARTS = 1.5e5, 40
# The subsets that are carried on, and the perturbations in one turn.
CARRIED, PERTURBED = 4, 4
NO_DRAWS = np.empty((0, 0, DRAWS))


def new_starts(
    coefs: Floats, subsets: Bools, stage: int = CHOSEN, steps: int = TO_THE_END
) -> Starts:
    """Return starts that owe some steps. They share the arrays, and overwrite them."""
    floats, ints = np.empty((2, len(coefs))), np.empty((2, len(coefs)), np.int64)
    floats[:], ints[0], ints[1] = np.inf, stage, steps
    return Starts(coefs, subsets, floats[0], floats[1], ints[0], ints[1])


class Worker:
    """Memory for one start at a time; the Gram matrix serves the next if it can."""

    def __init__(
        self, block: Block, columns: HybridColumns, by_row: SparseRows, sample: Sample
    ) -> None:
        self.block, self.sample, self._forms = block, sample, (columns, by_row)
        self.workspace = Workspace()
        self.workspace.activate(block.groups, np.empty(0, np.int64))
        self._make_room()

    def _make_room(self) -> None:
        nobs, slots = self.sample.response.size, self.workspace.column.size
        most, self.workspace.counts.filled = max(nobs, slots) + 1, 0
        listed, inside = np.empty(most, np.int64), np.zeros(nobs, bool)
        peak, sums, means, shifts = np.zeros((4, slots))
        weights, spare, resid, scores, sizes = np.zeros((5, nobs))
        batch = np.zeros((slots + 2, BATCH))
        updates = GramUpdates(inside, peak, np.arange(slots), listed, sums, batch)
        dense_slots, dense_columns = np.empty((2, slots), np.int64)
        products = SubsetProducts(
            *self._forms, np.empty((slots, slots)), updates, weights, spare,
            dense_slots, dense_columns, means, shifts,
        )  # fmt: skip
        self.fit = SubsetFit(
            self.workspace.subproblem, self.block, self.workspace.screen(), self.sample,
            products, resid, scores, sizes, np.empty(most), listed,
        )  # fmt: skip

    def run(self, starts: Starts, options: FitOptions, draws: Floats) -> None:
        """Call `explore` until it is done."""
        workspace, done = self.workspace, False
        while not done:
            checkpoint()
            turns, done, needs_room = explore(self.fit, options, starts, draws)
            draws = draws[turns:]
            if needs_room:
                workspace.enlarge()
                self._make_room()


class Concentrator:
    """Runs starts on one data set."""

    def __init__(
        self,
        data: RobustlyScaled,
        keep: int,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> None:
        self.data, self.keep, self.rng, self.n_jobs = data, keep, rng, n_jobs
        dense = data.block.columns.dense
        noise = rng.standard_normal(sum(dense.shape) + 4096)
        sample = Sample(data.response, noise, keep)
        columns = with_sparse_form(data.block.columns, data.response.size)
        block = data.block._replace(columns=cheapest_form(columns))
        forms = columns, SparseRows.of(columns)
        count = WORKERS if dense.size >= WORKER_CELLS else 1
        self.workers = [Worker(block, *forms, sample) for _ in range(count)]

    def run(self, starts: Starts, options: FitOptions) -> Starts:
        """Return the starts after the steps that they owe; it may overwrite them."""
        size, workers = len(starts.keys), min(len(self.workers), len(starts.keys))
        if workers <= 1:
            self.workers[0].run(starts, options, NO_DRAWS)
            return starts
        portions = [np.arange(k, size, workers) for k in range(workers)]
        jobs = [(take(starts, portion), NO_DRAWS) for portion in portions]
        apply = distributed_map if size >= CLUSTER_STARTS else thread_map
        steps = int(starts.steps_left.clip(max=4).sum())
        ends = self._distribute(apply, jobs, options, steps)
        return take(ends, np.concatenate(portions).argsort())

    def run_best(self, trials: Starts, options: FitOptions, count: int) -> Starts:
        """Run the trials, and take the `count` most promising to their end."""
        chosen = best(self.run(trials, options), count)
        moving = chosen.stages == TRIAL
        chosen.stages[moving], chosen.steps_left[moving] = CHOSEN, TO_THE_END
        return best(self.run(chosen, options), count) if moving.any() else chosen

    def perturb(self, pool: Starts, options: FitOptions, turns: int) -> Starts:
        """Return the best of the pool, after `turns` of perturbing its best."""
        workers = min(len(self.workers), turns)
        if workers > 1:  # They do not see each other's gains, and must make up for it.
            turns *= 2
        draws = self.rng.random((workers, -(-turns // workers), PERTURBED, DRAWS))
        size, steps = len(pool.keys), 3 * turns * PERTURBED
        filled = np.arange(CARRIED + PERTURBED) % size
        jobs = [(take(pool, filled), own) for own in draws]
        for starts, _ in jobs:
            starts.objectives[size:] = np.inf
        return best(self._distribute(thread_map, jobs, options, steps), CARRIED)

    def _distribute(
        self,
        apply: Callable[..., list[tuple[Worker, Starts]]],
        jobs: list[tuple[Starts, Floats]],
        options: FitOptions,
        steps: int,
    ) -> Starts:
        """Give each worker its starts and draws, for about `steps` in all."""
        worthwhile = steps * self.data.block.columns.dense.size > THREAD_WORK
        shares = zip(self.workers, jobs, strict=False)
        done = apply(
            partial(_run_worker, options), shares, self.n_jobs if worthwhile else 1
        )
        self.workers[: len(done)] = [worker for worker, _ in done]
        return join([starts for _, starts in done])


def _run_worker(
    options: FitOptions, share: tuple[Worker, tuple[Starts, Floats]]
) -> tuple[Worker, Starts]:
    worker, (starts, draws) = share
    worker.run(starts, options, draws)
    return worker, starts
