"""Concentration steps from many starts, on threads."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.path.blocks import Block
from robustsparse.path.descent.least_squares import Rows
from robustsparse.path.descent.workspace import Workspace
from robustsparse.robust.sparse_lts.concentration import (
    CHOSEN,
    TO_THE_END,
    TRIAL,
    Starts,
    explore,
)
from robustsparse.robust.sparse_lts.perturbation import DRAWS
from robustsparse.robust.sparse_lts.scaling import Scaled
from robustsparse.robust.sparse_lts.subset_fits import Goal, Sample, Scratch
from robustsparse.robust.subset_gram import BATCH, Ledger
from robustsparse.runtime.parallel import checkpoint, spread_map, thread_map

# Starts are dealt to a fixed number of lanes, so that threads change no result.
# A matrix of fewer cells than this has one lane.
LANES, LANE_CELLS = 4, 5_000
# Steps times cells that repay threads, and starts that repay a cluster.
THREAD_WORK, CLUSTER_STARTS = 1.5e5, 40
# The subsets that are carried on, and the kicks in one turn.
CARRIED, KICKS = 4, 4
NO_KICKS = np.empty((0, 0, DRAWS))


def begin(
    coefs: Floats, subsets: Bools, stage: int = CHOSEN, steps: int = TO_THE_END
) -> Starts:
    """Return starts that owe some steps. They share the arrays, and overwrite them."""
    floats, ints = np.empty((2, len(coefs))), np.empty((2, len(coefs)), np.int64)
    floats[:], ints[0], ints[1] = np.inf, stage, steps
    return Starts(coefs, subsets, floats[0], floats[1], ints[0], ints[1])


def take(starts: Starts, which: Ints | list[int]) -> Starts:
    """Return a copy of some starts."""
    return Starts._make([field.take(which, axis=0) for field in starts])


def join(parts: Sequence[Starts]) -> Starts:
    """Return a copy of several sets of starts as one."""
    return Starts._make(map(np.concatenate, zip(*parts, strict=True)))


def best(starts: Starts, count: int) -> Starts:
    """Return up to `count` starts with different subsets, best first."""
    keys, firsts = starts.keys.tolist(), dict[float, int]()
    for k in starts.objectives.argsort(kind="stable").tolist():
        if len(firsts) == count or starts.objectives[k] == np.inf:
            break
        firsts.setdefault(keys[k], k)
    return take(starts, list(firsts.values()))


class Lane:
    """Memory for one start at a time; the Gram matrix serves the next if it can."""

    def __init__(self, block: Block, sample: Sample) -> None:
        self.block, self.sample = block, sample
        self.rows = Rows(sample.response, *np.zeros((4, sample.response.size)))
        self.workspace = Workspace()
        self.workspace.enrol(block.groups, np.empty(0, np.int64))
        self._inside = np.zeros(sample.response.size, bool)
        self._make_room()

    def _make_room(self) -> None:
        nobs, slots = self.sample.response.size, self.workspace.column.size
        most = max(nobs, slots) + 1
        self.screen = self.workspace.screen()
        listed = np.empty(most, np.int64)
        (peak, sums), batch = np.zeros((2, slots)), np.zeros((slots + 2, BATCH))
        ledger = Ledger(self._inside, peak, np.arange(slots), listed, sums, batch)
        self.scratch = Scratch(np.empty(most), np.empty(nobs), listed, ledger)

    def run(self, starts: Starts, goal: Goal, draws: Floats) -> None:
        """Call `explore` until it is done."""
        workspace, done = self.workspace, False
        while not done:
            checkpoint()
            turns, done, cramped = explore(
                workspace.quadratic, workspace.newton, self.block, self.screen,
                self.rows, self.sample, self.scratch, goal, starts, draws,
            )  # fmt: skip
            draws = draws[turns:]
            if cramped:
                workspace.enlarge()
                self._make_room()


class Concentrator:
    """Runs starts on one data set."""

    def __init__(
        self, data: Scaled, keep: int, rng: np.random.Generator, n_jobs: int | None
    ) -> None:
        self.data, self.keep, self.rng, self.n_jobs = data, keep, rng, n_jobs
        dense = data.block.columns.dense
        noise = rng.standard_normal(sum(dense.shape) + 4096)
        sample = Sample(dense, data.response, noise, keep)
        count = LANES if dense.size >= LANE_CELLS else 1
        self.lanes = [Lane(data.block, sample) for _ in range(count)]

    def run(self, starts: Starts, goal: Goal) -> Starts:
        """Return the starts after the steps that they owe; it may overwrite them."""
        size, lanes = len(starts.keys), min(len(self.lanes), len(starts.keys))
        if lanes <= 1:
            self.lanes[0].run(starts, goal, NO_KICKS)
            return starts
        hands = [np.arange(k, size, lanes) for k in range(lanes)]
        jobs = [(take(starts, hand), NO_KICKS) for hand in hands]
        apply = spread_map if size >= CLUSTER_STARTS else thread_map
        ends = self._deal(apply, jobs, goal, int(starts.owed.clip(max=4).sum()))
        return take(ends, np.concatenate(hands).argsort())

    def sift(self, trials: Starts, goal: Goal, count: int) -> Starts:
        """Run the trials, and take the `count` most promising to their end."""
        chosen = best(self.run(trials, goal), count)
        moving = chosen.stages == TRIAL
        chosen.stages[moving], chosen.owed[moving] = CHOSEN, TO_THE_END
        return best(self.run(chosen, goal), count) if moving.any() else chosen

    def kick(self, pool: Starts, goal: Goal, turns: int) -> Starts:
        """Return the best of the pool, and of `turns` sets of kicks of its best."""
        lanes = min(len(self.lanes), turns)
        if lanes > 1:  # They do not see each other's gains, and must make up for it.
            turns *= 2
        draws = self.rng.random((lanes, -(-turns // lanes), KICKS, DRAWS))
        size = len(pool.keys)
        jobs = [(take(pool, np.arange(CARRIED + KICKS) % size), own) for own in draws]
        for starts, _ in jobs:
            starts.objectives[size:] = np.inf
        return best(self._deal(thread_map, jobs, goal, 3 * turns * KICKS), CARRIED)

    def _deal(
        self,
        apply: Callable[..., list[tuple[Lane, Starts]]],
        jobs: list[tuple[Starts, Floats]],
        goal: Goal,
        steps: int,
    ) -> Starts:
        """Give each lane starts and kicks, for about `steps` in all; join the ends."""
        worthwhile = steps * self.data.block.columns.dense.size > THREAD_WORK
        shares = zip(self.lanes, jobs, strict=False)
        done = apply(partial(_run_lane, goal), shares, self.n_jobs if worthwhile else 1)
        self.lanes[: len(done)] = [lane for lane, _ in done]
        return join([starts for _, starts in done])


def _run_lane(
    goal: Goal, share: tuple[Lane, tuple[Starts, Floats]]
) -> tuple[Lane, Starts]:
    lane, (starts, draws) = share
    lane.run(starts, goal, draws)
    return lane, starts
