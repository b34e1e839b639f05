"""What an exact search is out to prove, as the best fit improves under it."""

from collections.abc import Callable, Iterator
from typing import Generic

from robustsparse.proofs.bounds import PROOF_GAP, Bounds, Fit, Posed

# A search yields the steps of work that it has done since it last did, and ends when
# it has its bound or gives up.
Search = Iterator[int]

# The steps between yields.
TURN = 20_000_000
# The gaps that are proven on the way, so that a search cut short leaves a bound.
STAGES = (0.9, 0.75, 0.6, 0.5, 0.4, 0.3, 0.25, 0.2, 0.15, 0.1, 0.07, 0.04, 0.02, 0.01)
# The shares of a budget after which a search forecasts its work, and that may go on
# bounds short of the goal.
TRIAL_SHARE = 0.03
STAGE_SHARE = 0.15
# A search starts afresh once the objective is under this share of its origin's.
STALE = 0.8


class Goal(Generic[Posed]):
    """To show that no fit is better than the best one by more than a relative gap.

    Levels are in units of the objective of `origin`, the best fit at the outset.
    """

    def __init__(self, bounds: Bounds[Posed], gap: float) -> None:
        self.bounds, self.gap, self.origin = bounds, gap, bounds.best
        self._margin = PROOF_GAP

    @property
    def target(self) -> float:
        """The level that no fit may reach."""
        return self._bound / self.origin.objective

    @property
    def enough(self) -> float:
        """A level above the target at which a fit is still an improvement."""
        objective = self.bounds.best.objective
        return objective * (1 - self._margin / 2) / self.origin.objective

    @property
    def is_stale(self) -> bool:
        """Whether the best fit has left the origin behind."""
        moved = self.bounds.best.objective < STALE * self.origin.objective
        return moved or self.bounds.is_exact

    def accept(self, found: Fit) -> bool:
        """Take a fit that the search has found, and tell whether it is a better one."""
        promised = self.bounds.best.objective * (1 - self._margin / 4)
        self.bounds.offer(found)
        if self.bounds.best.objective < promised:
            return True
        # Rounding has misled the search. It goes on to prove a weaker bound.
        self._margin = min(4 * self._margin, (1 + self._margin) / 2)
        return False

    def reach(self) -> None:
        """Record that the search found no fit within the target."""
        self.bounds.prove(self._bound)

    @property
    def _bound(self) -> float:
        return self.bounds.target(max(self.gap, self._margin))


def pursue(
    search: Callable[[Goal[Posed]], Search], bounds: Bounds[Posed], gap: float
) -> Search:
    """Run a search for this gap, afresh each time that its goal goes stale."""
    while not bounds.within(gap):
        goal = Goal(bounds, gap)
        yield from search(goal)
        if not goal.is_stale:
            return


def in_stages(search: Callable[[float], Search], gap: float) -> Search:
    """Prove ever better bounds short of `gap`, in case that is out of reach.

    A stage is skipped after one that cost little more than the one before it.
    """
    stages, before = [stage for stage in STAGES if stage > gap], 0
    while stages:
        steps = 0
        for taken in search(stages.pop(0)):
            steps += taken
            yield taken
        if steps < 2 * before and len(stages) > 1:
            del stages[0]
        before = steps


def up_to(most: float, search: Search) -> Search:
    """Run a search until it has taken so many steps. It can go on later."""
    while most > 0 and (taken := next(search, None)) is not None:
        most -= taken
        yield taken
