"""The stepper for every smooth loss that is not quadratic."""

from dataclasses import replace

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.losses.derivatives import Response, new_derivatives
from robustsparse.losses.registry import tagged_response
from robustsparse.losses.smooth import SmoothLoss
from robustsparse.path.blocks import PANEL, Block
from robustsparse.path.budgets import FEW_COLUMNS, MANY_ROWS
from robustsparse.path.contract import Segment, Setup, Start
from robustsparse.path.descent.workspace import Workspace
from robustsparse.path.irls.anderson import COEF, DEPTH, History
from robustsparse.path.irls.iterations import (
    CHASING,
    CYCLING,
    FINISHED,
    NEEDS_ROOM,
    PAUSED,
    SATURATED,
    IRLSOutput,
    follow,
)
from robustsparse.path.irls.state import IRLSProgress, IRLSState
from robustsparse.path.irls.surrogate import Diagonal, Surrogate
from robustsparse.path.solutions import NULL_ALPHA, Stop
from robustsparse.penalties.thresholds import is_concave
from robustsparse.runtime.parallel import checkpoint

# Evaluations of the loss at one alpha. A fit that needs more has stalled.
MOST_STEPS = 1000
# A wild response lies at least this many times as far from the fit as the median one.
WILD_RATIO = 15.0


class IRLSStepper:
    """Finds the fixed points of a penalised smooth loss."""

    def __init__(self, loss: SmoothLoss, setup: Setup, most: float) -> None:
        """Return early rather than make room for over `most` penalised columns."""
        self.setup = setup._replace(intercept=setup.intercept and loss.has_intercept)
        least_loss = loss.least_loss()
        # The kernel's intercept is counted from a first guess at it.
        self.origin = loss.origin() if self.setup.intercept else 0.0
        if self.origin:
            loss = replace(loss, offset=loss.offset + self.origin)
        self.response, self.floor = tagged_response(loss), loss.floor()
        if setup.is_ridge:
            self.response = self.response._replace(rescales_penalty=False)
        self.saturation = loss.saturation
        self.end: Start | None = None
        self.end_alpha = np.nan
        self.workspace = Workspace(most=most)
        self.state = _new_state(self.response, self.setup, self.workspace)
        progress = self.state.progress
        self.least_loss = self.floor + least_loss
        if is_concave(setup.shape) and (limits := loss.chase_limits()):
            progress.crowd, progress.stride = limits
            self.state = self.state._replace(last_fit=np.zeros(loss.weights.size))

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        """Solve the first few alphas."""
        self._load(block, start, alphas[0])
        # A ridge keeps every coefficient finite, however good the fit is.
        is_held = self.setup.is_ridge and 0 < alphas[-1] < NULL_ALPHA
        self.state.progress.least_loss = -np.inf if is_held else self.least_loss
        count, width = alphas.size, block.groups.width.size
        # With every column at hand, their few gradients spare the rows' many scores.
        needs_scores = not block.complete or width > FEW_COLUMNS or self.setup.is_ridge
        out = IRLSOutput(
            intercepts=np.empty(count),
            coefs=np.zeros((count, width)),
            losses=np.empty(count),
            scores=np.empty((count, self.response.endog.size * needs_scores)),
            gradient=np.empty((count, 0 if needs_scores else 1 + width)),
            curvature=np.ones((count, width)),
        )
        tolerances = self.setup.tolerances(alphas, tolerance)
        done, status, wild = 0, PAUSED, None
        while status in (PAUSED, NEEDS_ROOM, CHASING) and wild is None:
            checkpoint()
            done, status = follow(
                self.state,
                block,
                self.response,
                alphas,
                done,
                self.setup.shape,
                tolerances,
                min(self.setup.max_iter, MOST_STEPS),
                out,
            )
            if status == NEEDS_ROOM:
                if self.workspace.is_crowded:
                    break
                self.workspace.enlarge()
                self._attach()
            elif status == CHASING:
                wild = self._wild_rows()
        intercepts, coefs, losses, scores, gradient, curvature = (
            part[:done] for part in out
        )
        intercepts += self.origin
        stop, self.end = None, None
        if status == SATURATED:
            stop = Stop.at(alphas[done], "saturated", self.saturation)
        elif status == CYCLING:
            stop = Stop.at(
                alphas[done],
                "no_fixed_point",
                "no fixed point was found",
                ", as happens near saturation; a larger gamma or a ridge part steadies "
                "the fit",
            )
        elif status == FINISHED:
            self.end = Start(intercepts[-1], coefs[-1])
            self.end_alpha = alphas[done - 1]
        return Segment(
            intercepts,
            coefs,
            losses - self.floor,
            scores if needs_scores else None,
            gradient=None if needs_scores else gradient[:, 1:],
            totals=None if needs_scores else gradient[:, 0],
            is_rough=True,
            curvature=curvature if self.response.rescales_penalty else None,
            stop=stop,
            wild=wild,
        )

    def _wild_rows(self) -> Ints | None:
        """Return the wild rows, if it is to one of them that the fit has strode."""
        state, weights = self.state, self.response.weights
        gaps = self.response.endog - state.last_fit
        # While a large effect is still on its way in, most rows are far from the fit.
        typical = np.quantile(np.abs(gaps), 0.5, weights=weights, method="inverted_cdf")
        stride = state.progress.stride
        wild = (np.abs(gaps) > max(2 * stride, WILD_RATIO * typical)) & (weights > 0)
        towards = np.sign(gaps) * (state.linear - state.last_fit)
        state.last_fit[:] = state.linear
        return wild.nonzero()[0] if (towards[wild] > stride).any() else None

    def _attach(self) -> None:
        """Point the state at the workspace, whose capacity may have grown."""
        workspace, state = self.workspace, self.state
        capacity = workspace.column.size
        if extra := capacity - state.values.size:
            points = np.zeros((DEPTH + 1, 3, 1 + capacity))
            points[..., : state.history.points.shape[2]] = state.history.points
            means, reliefs = (
                np.append(values, np.zeros(extra))
                for values in (state.surrogate.means, state.surrogate.reliefs)
            )
            state = state._replace(
                q=workspace.subproblem,
                surrogate=state.surrogate._replace(means=means, reliefs=reliefs),
                history=state.history._replace(
                    points=points, residuals=np.empty((DEPTH, 1 + capacity))
                ),
                chosen=np.empty(capacity, np.int64),
                values=np.empty(capacity),
            )
        self.state = state._replace(screen=workspace.screen())

    def _load(self, block: Block, start: Start, alpha: float) -> None:
        """Move to `start`, keeping the history if the last segment ended there."""
        end, groups, progress = self.end, block.groups, self.state.progress
        if end is not None and alpha == self.end_alpha:
            # That solution only lacked some columns, and is much the better start.
            added = np.zeros(start.coef.size - end.coef.size)
            start = Start(end.intercept, np.append(end.coef, added))
        carries_on = (
            end is not None
            and end.intercept == start.intercept
            and np.array_equal(end.coef, start.coef[: end.coef.size])
        )
        if self.workspace.shed(start.coef):
            progress.hessian_age, carries_on = -1, False
        self.workspace.load(groups, start.coef)
        self._attach()
        state = self.state
        if not carries_on:
            coef = state.history.points[state.history.ages[0], COEF]
            is_null = start.intercept == 0 and not start.coef.any()
            coef[0] = 0.0 if is_null else start.intercept - self.origin
            coef[1:] = state.q.coef
            progress.n_points = progress.steps = progress.saturated_steps = 0


def _new_state(response: Response, setup: Setup, workspace: Workspace) -> IRLSState:
    """Return the state of an empty working set."""
    n, capacity = response.endog.size, workspace.column.size
    feeds_back = is_concave(setup.shape) and response.traits.flattening > 0
    surrogate = Surrogate(
        at=new_derivatives(response),
        has_intercept=setup.intercept,
        means=np.zeros(capacity),
        reliefs=np.zeros(capacity),
        feedback=np.empty(n if feeds_back else 0),
        diagonal=Diagonal.new(),
        products=np.empty((PANEL if n < PANEL * MANY_ROWS else 1, n)),
        one=np.array([1.0]),
    )
    history = History(
        points=np.zeros((DEPTH + 1, 3, 1 + capacity)),
        ages=np.arange(DEPTH + 1),
        residuals=np.empty((DEPTH, 1 + capacity)),
        triangle=np.empty((DEPTH, DEPTH)),
    )
    return IRLSState(
        q=workspace.subproblem,
        screen=workspace.screen(),
        surrogate=surrogate,
        history=history,
        at=new_derivatives(response),
        linear=np.empty(n),
        last_fit=np.empty(0),
        scanned=np.zeros(n),
        chosen=np.empty(capacity, np.int64),
        values=np.empty(capacity),
        progress=IRLSProgress.new(hessian_age=-1, last_alpha=np.inf),
    )
