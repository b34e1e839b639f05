"""The choice between square matrices and sweeps, as a path's fits grow."""

from collections.abc import Callable

from robustsparse.arrays import Floats
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.losses.smooth import SmoothLoss
from robustsparse.path.blocks import Block
from robustsparse.path.budgets import count_for_sweeps
from robustsparse.path.contract import Segment, Setup, Start, Stepper
from robustsparse.path.descent.workspace import count_selected
from robustsparse.path.sweeps.solver import Sweeper


class DescentStepper:
    """Takes up sweeps at `many` selected columns, and again at twice any failure.

    `make_square(most)` gives the loss's stepper on square matrices, which returns
    early when it has that many.
    """

    def __init__(
        self,
        loss: GaussianLoss | SmoothLoss,
        setup: Setup,
        make_square: Callable[[float], Stepper],
    ) -> None:
        self.loss, self.setup, self.make_square = loss, setup, make_square
        self.many = count_for_sweeps(loss.weights.size)
        self.current: Stepper | None = None

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        """Solve the first few alphas."""
        selected = count_selected(block.groups, start.coef)
        if selected >= self.many and not isinstance(self.current, Sweeper):
            self.current = Sweeper(self.loss, self.setup)
        while True:
            stepper = self.current = self.current or self.make_square(self.many)
            segment = stepper.advance(block, start, alphas, tolerance)
            is_empty = not (len(segment.coefs) or segment.stop) and segment.wild is None
            if isinstance(stepper, Sweeper) and stepper.has_given_up:
                reached = count_selected(block.groups, [start.coef, *segment.coefs][-1])
                self.many, self.current = 2 * max(self.many, reached), None
            elif is_empty:
                self.current = Sweeper(self.loss, self.setup)
            if not is_empty:
                return segment
