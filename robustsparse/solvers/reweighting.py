"""The stepper for every smooth loss that is not quadratic."""

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.kernels import reweighting
from robustsparse.kernels.blocks import Block
from robustsparse.kernels.losses import BINOMIAL, HUBER, Response, new_expansion
from robustsparse.kernels.mixing import COEF, DEPTH, History
from robustsparse.kernels.panels import PANEL
from robustsparse.kernels.quadratic import SIZE
from robustsparse.kernels.reweighting import (
    CIRCLING,
    CRAMPED,
    PAUSED,
    SATURATED,
    Solutions,
)
from robustsparse.kernels.reweighting_state import (
    AGE,
    KNOWN,
    LAST_ALPHA,
    SATURATION,
    STEPS,
    State,
)
from robustsparse.kernels.surrogate import Surrogate
from robustsparse.parallel import checkpoint
from robustsparse.solvers.stepping import Setup, Start, Stretch
from robustsparse.solvers.workspace import Workspace

# Evaluations of the loss at one alpha. A fit that needs more has stalled.
MOST_STEPS = 1000


class ReweightingStepper:
    """Finds the fixed points of a penalised smooth loss.

    `response` has `origin`, a first guess at the intercept, already taken out. Losses
    are reported less `floor`. The path ends once that is under `least_loss`, and
    `saturation` says what this means.
    """

    def __init__(
        self,
        response: Response,
        setup: Setup,
        *,
        origin: float,
        floor: float,
        least_loss: float,
        saturation: str,
    ) -> None:
        self.response, self.setup, self.origin = response, setup, origin
        self.floor, self.least_loss, self.saturation = floor, least_loss, saturation
        self.end: Start | None = None
        self.end_alpha = np.nan
        self._clear()

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Stretch:
        """Solve the first few alphas."""
        self._load(block, start, alphas[0])
        count, width = alphas.size, block.groups.width.size
        out = Solutions(
            intercepts=np.empty(count),
            coefs=np.zeros((count, width)),
            losses=np.empty(count),
            scores=np.empty((count, self.response.endog.size)),
            curvature=np.ones((count, width)),
        )
        done, status = 0, PAUSED
        while status in (PAUSED, CRAMPED):
            checkpoint()
            done, status = reweighting.follow(
                self.state,
                block,
                self.response,
                alphas,
                done,
                self.setup.shape,
                tolerance,
                min(self.setup.max_iter, MOST_STEPS),
                self.floor + self.least_loss,
                out,
            )
            if status == CRAMPED:
                self.workspace.enlarge()
                self._attach()
        intercepts, coefs, losses, scores, curvature = (part[:done] for part in out)
        intercepts += self.origin
        stop, self.end = None, None
        if status == SATURATED:
            stop = f"{self.saturation} at alpha = {alphas[done]:.4g}"
        elif status == CIRCLING:
            stop = (
                f"no fixed point was found at alpha = {alphas[done]:.4g}, as happens "
                "near saturation; a larger gamma or a ridge part steadies the fit"
            )
        else:
            self.end, self.end_alpha = (
                Start(intercepts[-1], coefs[-1]),
                alphas[done - 1],
            )
        return Stretch(
            intercepts,
            coefs,
            losses - self.floor,
            scores,
            curvature=None if self.response.kind == HUBER else curvature,
            stop=stop,
        )

    def _clear(self) -> None:
        """Start with an empty working set."""
        self.workspace, n = Workspace(), self.response.endog.size
        counts, numbers = np.zeros(4, np.int64), np.zeros(5)
        counts[AGE], numbers[LAST_ALPHA] = -1, np.inf
        # `_attach` sizes the arrays that have a value per slot.
        none, bends = np.empty(0), self.setup.shape.concavity > 0
        surrogate = Surrogate(
            at=new_expansion(self.response),
            has_intercept=self.setup.intercept,
            means=none,
            feedback=np.empty(n if bends and self.response.kind == BINOMIAL else 0),
            numbers=np.zeros(2),
            products=np.empty((PANEL, n)),
            one=np.ones(1),
        )
        history = History(
            points=np.empty((DEPTH + 1, 3, 0)),
            ages=np.arange(DEPTH + 1),
            residuals=none,
            triangle=np.empty((DEPTH, DEPTH)),
        )
        self.state = State(
            q=self.workspace.quadratic,
            newton=self.workspace.newton,
            screen=self.workspace.screen(),
            surrogate=surrogate,
            history=history,
            at=new_expansion(self.response),
            linear=np.empty(n),
            scanned=np.zeros(n),
            chosen=np.empty(0, np.int64),
            values=none,
            counts=counts,
            numbers=numbers,
        )

    def _attach(self) -> None:
        """Point the state at the workspace, whose capacity may have grown."""
        workspace, state = self.workspace, self.state
        capacity = workspace.column.size
        if extra := capacity - state.values.size:
            points = np.zeros((DEPTH + 1, 3, 1 + capacity))
            points[..., : state.history.points.shape[2]] = state.history.points
            means = np.append(state.surrogate.means, np.zeros(extra))
            state = state._replace(
                q=workspace.quadratic,
                newton=workspace.newton,
                surrogate=state.surrogate._replace(means=means),
                history=state.history._replace(
                    points=points, residuals=np.empty((DEPTH, 1 + capacity))
                ),
                chosen=np.empty(capacity, np.int64),
                values=np.empty(capacity),
            )
        self.state = state._replace(screen=workspace.screen())

    def _load(self, block: Block, start: Start, alpha: float) -> None:
        """Move to `start`, keeping the history if the last stretch ended there."""
        end, counts = self.end, self.state.q.counts
        if end is not None and alpha == self.end_alpha:
            # That solution only lacked some columns, and is much the better start.
            added = np.zeros(start.coef.size - end.coef.size)
            start = Start(end.intercept, np.append(end.coef, added))
        carries_on = (
            end is not None
            and end.intercept == start.intercept
            and np.array_equal(end.coef, start.coef[: end.coef.size])
        )
        if counts[SIZE] > 2 * np.count_nonzero(start.coef) + 64:
            self._clear()  # Idle columns cost as much in each step as the others.
            carries_on = False
        self.workspace.load(block.groups, start.coef)
        self._attach()
        if not carries_on:
            state = self.state
            coef = state.history.points[state.history.ages[0], COEF]
            is_null = start.intercept == 0 and not start.coef.any()
            coef[0] = 0.0 if is_null else start.intercept - self.origin
            coef[1:] = state.q.coef
            state.counts[[KNOWN, STEPS, SATURATION]] = 0
