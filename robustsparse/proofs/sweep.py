"""Clearing boxes of coefficients on threads, with a bound that rises on the way.

A box is a (2, axes) array of its centre and its radii. Its first axes are homogeneous
coordinates (b, s) of the fit b / s, so that bounded boxes cover every fit.
"""

from collections.abc import Callable, Generator
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.proofs.goal import (
    STAGE_SHARE,
    TRIAL_SHARE,
    TURN,
    Goal,
    Search,
    in_stages,
    up_to,
)
from robustsparse.proofs.statuses import FOUND, STALLED
from robustsparse.runtime.parallel import thread_map

# Boxes are dealt into this many hands whatever the number of threads, which therefore
# changes no result.
HANDS = 8
HAND_SIZE = 256
# The least steps for a hand. Turns start short, as there are few boxes to deal.
SHORTEST_TURN = 50_000
# The central box holds the fits within this many typical residuals of the best one.
REACH = 8.0
# A kernel's room, in boxes and in copies of all rows. Boxes that overflow it wait
# without their lists of rows.
DEPTH = 400
POOL = 8
# Widths start this share too large, which covers the rounding of every halving.
SAFETY = 1e-13
# Halving a side below this would be lost to rounding.
SMALLEST_SIDE = 1e-13
# A forecast may be wrong by this factor.
DOUBT = 1.5
# A proof that needs this many budgets leaves the easier bounds out of reach too, unless
# ties are the cause. They then get only a short trial.
HOPELESS = 100


class Played(NamedTuple):
    """The end of one hand's turn. `found` describes a better fit, if there is one.

    A survey searches only a sample of the boxes, and has an `estimate` of all steps.
    """

    outcome: int
    left: Floats
    steps: int
    found: Any
    estimate: float = 0.0


# Searches some boxes, from the last, for about so many steps.
Player = Callable[[Floats, int], Played]


def cover(width: int) -> Floats:
    """Return a central box, and 2p boxes that hold every fit outside it.

    Such a fit b / s is the point (b, s), scaled until some b_j is at `REACH`.
    """
    boxes = np.zeros((2 * width + 1, 2, width + 1))
    boxes[:, 1, :width] = REACH
    boxes[0, 0, width], boxes[1:, :, width] = 1.0, 0.5
    for axis in range(width):
        boxes[1 + 2 * axis : 3 + 2 * axis, :, axis] = [[-REACH, 0.0], [REACH, 0.0]]
    return boxes


def pool_size(nobs: int) -> int:
    """Return the number of undecided rows that a kernel has room for."""
    return max(POOL * nobs, min(DEPTH * nobs, 2**17))


class Sweep:
    """Shows that no box holds a fit within a goal's target.

    `player` prepares a kernel for a goal as it now stands, and `accept` takes a fit
    that the kernel has found. The first `axes` sides of a box measure its size.
    With a `surveyor`, it gives up on a goal that the budget cannot pay for.
    """

    def __init__(
        self,
        player: Callable[[Goal[Any]], Player],
        accept: Callable[[Goal[Any], Any], None],
        axes: int,
        n_jobs: int | None,
        surveyor: Callable[[Goal[Any]], Player] | None = None,
    ) -> None:
        self.player, self.accept, self.axes, self.n_jobs = player, accept, axes, n_jobs
        self.surveyor, self.steps = surveyor, 0

    def run(self, goal: Goal[Any], boxes: Floats) -> Search:
        """Clear the boxes at the goal's target, and those still open at easier ones.

        The first kind of work is never repeated. The second keeps a bound at hand. Its
        share is small, unless the gap is wide and the search may be cut short: by the
        clock, or because it has outrun its forecast. It is also large if no heuristic
        has run, since easier targets are quicker to find a far better fit.
        """
        waiting = [boxes]

        def easier(gap: float) -> Search:
            stage = copy(goal)
            stage.gap = gap
            if not goal.bounds.within(gap):
                yield from self._clear(stage, list(waiting))

        bounds, side, lead = goal.bounds, in_stages(easier, goal.gap), float(TURN)
        trial, overdue = TRIAL_SHARE * bounds.budget, np.inf
        for steps in self._clear(goal, waiting):
            yield steps
            if not len(waiting[0]):
                return
            if self.steps > trial:
                needed = yield from self._plan(goal, waiting[0], side)
                if needed == np.inf:
                    return
                trial = self.steps + max(needed, self.steps)
                overdue = min(overdue, DOUBT * (self.steps + needed))
            is_at_risk = bounds.seconds_left < np.inf or self.steps > overdue
            wanted = 1.5 * bounds.gap if is_at_risk or not bounds.runs else 0.0
            share = min(max(wanted, 0.05), 0.8)
            lead -= steps * share / (1 - share)
            while lead < 0 and len(waiting[0]) and (taken := next(side, 0)):
                lead += taken
                yield taken

    def _plan(
        self, goal: Goal[Any], boxes: Floats, side: Search
    ) -> Generator[int, None, float]:
        """Return the steps that the boxes need, or infinity after giving up on them.

        Before it gives up, it spends a little on the easier bounds of `side`.
        """
        bounds = goal.bounds
        most = DOUBT * (bounds.budget - bounds.steps)
        needed = yield from self._forecast(goal, boxes)
        if needed > most:
            surveyed = bounds.best
            share = STAGE_SHARE if needed < HOPELESS * bounds.budget else TRIAL_SHARE
            yield from up_to(share * bounds.budget, side)
            if bounds.best is not surveyed:  # A better fit is easier to prove.
                needed = yield from self._forecast(goal, boxes)
        if needed <= most:
            return needed
        bounds.forecast = bounds.steps + needed
        return np.inf

    def _forecast(self, goal: Goal[Any], boxes: Floats) -> Generator[int, None, float]:
        """Return the steps that clearing the boxes seems to take, or else 0."""
        most = int(2 * TRIAL_SHARE * goal.bounds.budget)
        while self.surveyor and not goal.is_stale:
            survey = self.surveyor(goal)(boxes, most)
            if survey.outcome == FOUND:
                self.accept(goal, survey.found)
            yield survey.steps
            if survey.outcome != FOUND:
                return survey.estimate
        return 0.0

    def _clear(self, goal: Goal[Any], waiting: list[Floats]) -> Search:
        """Search the one array in `waiting`, which always has the boxes still open."""
        while len(boxes := waiting[0]) and not goal.is_stale:
            play = self.player(goal)
            turn = min(SHORTEST_TURN + self.steps // (4 * HANDS), TURN // 4)
            dealt = boxes[-HANDS * HAND_SIZE :]
            hands = [dealt[k::HANDS].copy() for k in range(min(HANDS, len(dealt)))]
            played = thread_map(
                lambda hand: play(hand, turn),  # noqa: B023
                hands,
                self.n_jobs if turn > 4 * SHORTEST_TURN else 1,
            )
            if any(hand.outcome == STALLED for hand in played):
                return
            # The smallest go next, which keeps the list as short as a stack.
            left = np.concatenate([hand.left for hand in played])
            order = np.argsort(-left[:, 1, : self.axes].sum(axis=1), kind="stable")
            waiting[0] = np.concatenate([boxes[: -len(dealt)], left[order]])
            if found := [hand.found for hand in played if hand.outcome == FOUND]:
                self.accept(goal, found[0])
            steps = sum(hand.steps for hand in played)
            self.steps += steps
            if not len(waiting[0]):
                goal.reach()
            yield steps
