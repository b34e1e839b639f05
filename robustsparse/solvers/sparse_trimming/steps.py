"""Concentration steps from many starts, on threads."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.kernels.least_squares import Rows
from robustsparse.kernels.penalties import Shape
from robustsparse.kernels.quadratic import SIZE
from robustsparse.kernels.sparse_trimming import CRAMPED, MOVING, SETTLED, concentrate
from robustsparse.parallel import checkpoint, spread_map, thread_map
from robustsparse.solvers.sparse_trimming.scaling import Scaled
from robustsparse.solvers.workspace import Workspace

# Starts are dealt to a fixed number of lanes, so that threads change no result.
LANES = 4
# Entries of the matrix read by one call of the kernel, so that Ctrl-C is seen.
WORK_LIMIT = 5e7
# Enough steps to stand for as many as it takes.
TO_THE_END = 1000
# Fewer starts than this do not repay sending the data to a cluster.
CLUSTER_STARTS = 40


class State(NamedTuple):
    """Coefficients, and the rows to fit next; `settled` if those would not change."""

    coef: Floats
    subset: Bools
    objective: float = np.inf
    settled: bool = False


class Goal(NamedTuple):
    """The penalty, and how exactly each subset is fitted."""

    alpha: float
    shape: Shape
    tolerance: float
    max_iter: int


class Lane:
    """Memory for one start at a time; the Gram matrix serves the next if it can."""

    def __init__(self, data: Scaled, keep: int) -> None:
        self.block, self.keep = data.block, keep
        self.rows = Rows(data.response, *np.zeros((4, data.response.size)))
        self.resids = np.empty((1, data.response.size))
        self.workspace = Workspace()

    def run(self, start: State, goal: Goal, steps: int) -> State:
        """Take up to `steps` concentration steps."""
        if (
            self.workspace.quadratic.counts[SIZE]
            > 2 * np.count_nonzero(start.coef) + 48
        ):
            self.workspace = Workspace()
        workspace, block = self.workspace, self.block
        workspace.load(block.groups, start.coef)
        subset, coefs = start.subset.copy(), np.zeros((1, start.coef.size))
        batch = max(1, int(WORK_LIMIT // max(block.columns.dense.size, 1)))
        ending = MOVING
        while steps > 0 and ending != SETTLED:
            checkpoint()
            objective, ending = concentrate(
                workspace.quadratic, workspace.newton, block, workspace.screen(),
                self.rows, self.keep, np.array([goal.alpha]), goal.shape,
                goal.tolerance, goal.max_iter, min(steps, batch), subset, coefs,
                self.resids,
            )  # fmt: skip
            if ending == CRAMPED:
                workspace.enlarge()
            else:
                steps -= batch
        return State(coefs[0], subset, objective, ending == SETTLED)


class Concentrator:
    """Runs starts on one data set."""

    def __init__(self, data: Scaled, keep: int, n_jobs: int | None) -> None:
        self.data, self.keep, self.n_jobs = data, keep, n_jobs
        self.lanes = [Lane(data, keep) for _ in range(LANES)]

    def run(self, starts: Sequence[State], goal: Goal, steps: int) -> list[State]:
        """Return where each start is after up to `steps` steps."""
        shares = [(lane, starts[k::LANES]) for k, lane in enumerate(self.lanes)]
        # Handing a small job to threads takes longer than doing it.
        size = len(starts) * min(steps, 4) * self.data.block.columns.dense.size
        n_jobs = self.n_jobs if size > 1e6 else 1
        apply = spread_map if len(starts) >= CLUSTER_STARTS else thread_map
        done = apply(partial(_run_lane, goal, steps), shares, n_jobs)
        self.lanes, ends = map(list, zip(*done, strict=True))
        return [ends[k % LANES][k // LANES] for k in range(len(starts))]

    def best(self, starts: Sequence[State], goal: Goal, count: int) -> list[State]:
        """Try each start briefly, and take the `count` most promising to the end."""
        tried = distinct(self.run(starts, goal, 2))[:count]
        moving = [state for state in tried if not state.settled]
        settled = [state for state in tried if state.settled]
        return distinct(settled + self.run(moving, goal, TO_THE_END))

    def nearest_rows(self, coef: Floats) -> State:
        """Return the start that fits the rows nearest to some coefficients."""
        resid = self.data.response - coef @ self.data.block.columns.dense
        subset = np.zeros(resid.size, bool)
        subset[np.argpartition(np.abs(resid), self.keep - 1)[: self.keep]] = True
        return State(coef, subset)


def _run_lane(
    goal: Goal, steps: int, share: tuple[Lane, Sequence[State]]
) -> tuple[Lane, list[State]]:
    lane, starts = share
    return lane, [lane.run(start, goal, steps) for start in starts]


def distinct(states: Sequence[State]) -> list[State]:
    """Return the best state for each subset, best first."""
    ranked = sorted(states, key=lambda state: state.objective)
    firsts: dict[bytes, State] = {}
    for state in ranked:
        firsts.setdefault(np.packbits(state.subset).tobytes(), state)
    return list(firsts.values())
