"""Any smooth loss along a segment of alphas, by sweeps that need no square matrix.

Each sweep works on the least squares approximation at the fit before it. For squared
error that is the loss itself.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.losses.smooth import SmoothLoss
from robustsparse.path.blocks import Block
from robustsparse.path.contract import Segment, Setup, Start
from robustsparse.path.descent.workspace import (
    count_selected,
    group_sizes,
    largest_first,
)
from robustsparse.path.solutions import Stop
from robustsparse.path.sweeps import kernels, passes
from robustsparse.penalties.thresholds import is_concave
from robustsparse.runtime.parallel import checkpoint

# Anderson's extrapolation combines this many sweeps.
DEPTH = 5
# A step on square matrices reads the columns about as often as this many sweeps.
SWEEPS_PER_STEP = 5
# A sweep leaves alone the groups within this share of the tolerance. If it meets none
# beyond the second share, it has very likely brought them all within it.
SKIP, SETTLED = 0.3, 2.0
# No column is watched whose gradient is under this share of its threshold.
NEAR = 0.9
# A step this much shorter than Newton's goes uphill by rounding error alone.
MOST_DAMPING = 1e6


class Iterate(NamedTuple):
    """A fit, with the loss's value and derivatives there."""

    intercept: float
    coef: Floats
    linear: Floats
    loss: float
    score: Floats
    working: Floats


class Sweeper:
    """Gives up, with a short or empty segment, if square matrices would be cheaper."""

    def __init__(self, loss: GaussianLoss | SmoothLoss, setup: Setup) -> None:
        self.setup, self.fits_intercept = setup, setup.intercept and loss.has_intercept
        self.least_loss, self.floor, self.crowd = -np.inf, 0.0, np.inf
        # Intercepts are counted from a first guess, to keep their digits.
        if isinstance(loss, GaussianLoss):
            self.origin, target = loss.split(setup.intercept)
            self.loss: GaussianLoss | SmoothLoss = replace(loss, response=target)
        else:
            self.origin = loss.origin() if self.fits_intercept else 0.0
            self.loss = replace(loss, offset=loss.offset + self.origin)
            self.floor = self.loss.floor()
            if not setup.is_ridge:
                self.least_loss = self.floor + loss.least_loss()
            if is_concave(setup.shape) and (limits := loss.chase_limits()):
                self.crowd = limits[0]  # Only the other stepper looks for wild rows.
        self.state = kernels.SweepState.new(
            rescales=loss.rescales_penalty and not setup.is_ridge,
            centers=setup.intercept,
        )
        self.debt = 0.0  # The sweeps that square matrices would have saved so far.
        self.has_given_up = False
        self.recent: list[
            tuple[float, Start]
        ] = []  # The last two alphas, and their fits.

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        """Solve the first few alphas."""
        self.block, size = block, start.coef.size
        self.curvature, self.spare = np.ones(size), np.empty((3, size))
        intercept = start.intercept - self.origin if self.fits_intercept else 0.0
        point = self._at(intercept, start.coef)
        count, (intercepts, losses) = 0, np.empty((2, alphas.size))
        coefs, gradients, curvatures = np.empty((3, alphas.size, size))
        scores = np.empty((alphas.size, point.score.size))
        tolerances, stop = self.setup.tolerances(alphas, tolerance), None
        gradient = self._inspect(point, alphas[0])[0]
        self.recent = [
            (alpha, fit._replace(coef=np.pad(fit.coef, (0, size - fit.coef.size))))
            for alpha, fit in self.recent
            if self.recent[-1][0] > alphas[0]  # Otherwise they were rolled back.
        ]
        for alpha, allowed in zip(alphas, tolerances, strict=True):
            # The strong rule: a gradient seldom moves faster than alpha does.
            level = 2 * alpha - self.recent[-1][0] if self.recent else alpha
            order = self._order(point.coef, gradient, max(level, NEAR * alpha))
            solved = self._solve(self._guess(alpha) or point, order, alpha, allowed)
            if solved is None:
                self.has_given_up = True
                break
            point, gradient = solved
            if isinstance(self.loss, SmoothLoss) and point.loss < self.least_loss:
                stop = Stop.at(alpha, "saturated", self.loss.saturation)
                break
            fit = Start(point.intercept, point.coef)
            self.recent = [*self.recent[-1:], (alpha, fit)]
            intercepts[count], coefs[count] = fit
            losses[count], scores[count] = point.loss, point.score
            gradients[count], curvatures[count] = gradient, self.curvature
            count += 1
        return Segment(
            intercepts[:count] + self.origin,
            coefs[:count],
            losses[:count] - self.floor,
            scores[:count],
            gradient=gradients[:count],
            curvature=curvatures[:count],
            stop=stop,
            is_rough=True,
        )

    def _solve(
        self, point: Iterate, order: Ints, alpha: float, tolerance: float
    ) -> tuple[Iterate, Floats] | None:
        """Return the solution with its gradient, or None if that costs too much."""
        state, groups = self.state, self.block.groups
        state.alpha, state.skip, state.damping = alpha, SKIP * tolerance, 1.0
        before, trail = count_selected(groups, point.coef), [point]
        settled = SETTLED * tolerance
        self.debt = max(self.debt - SWEEPS_PER_STEP, 0.0)
        for count in range(1, self.setup.max_iter + 1):
            checkpoint()
            point = self._sweep(point, order)
            trail.append(point)
            if state.worst <= settled or count == self.setup.max_iter:
                gradient, excess = self._inspect(point, alpha)
                worst = max(excess.max(), self.fits_intercept * abs(point.score.sum()))
                if worst <= tolerance or point.loss < self.least_loss:
                    break
                entering = np.setdiff1d((excess > tolerance).nonzero()[0], order)
                order = np.concatenate([order, largest_first(excess, entering)])
                settled = tolerance  # Progress is slow, so the next look can wait.
            elif len(trail) > DEPTH:
                point = self._extrapolate(trail, order)
                trail = [point]
            selected = count_selected(groups, point.coef)
            # Each column that enters costs a square matrix half a sweep.
            debt = self.debt + count - max(selected - before, 0) / 2
            if debt > self._price(point.coef) or selected > self.crowd:
                return None
            if point.loss < self.least_loss and count > DEPTH:
                return point, np.empty(0)
        entered = max(count_selected(groups, point.coef) - before, 0)
        self.debt = max(self.debt + count - entered / 2, 0.0)
        return point, gradient

    def _price(self, coef: Floats) -> float:
        """Return how many sweeps it costs to build and factor a square matrix."""
        columns, count = self.block.columns, np.count_nonzero(coef)
        height = self.loss.weights.size
        if len(columns.dense) == 0:
            height = max(columns.data.size // coef.size, 1)
        return count / 4 + count**2 / (6 * height)

    def _sweep(self, point: Iterate, order: Ints) -> Iterate:
        """Sweep once, with more damping if it takes that to go downhill."""
        state, weights = self.state, self.loss.weights
        while True:
            working = state.damping * point.working
            has_weight = working > 0
            target = np.divide(
                point.score, working, np.zeros(working.size), where=has_weight
            )
            ratios = np.divide(
                working, weights, np.zeros(working.size), where=has_weight
            )
            state.ceiling, resid, coef = ratios.max(), target.copy(), point.coef.copy()
            kernels.sweep(
                *(self.block, order, self.setup.shape, state, working),
                *(resid, coef, self.curvature, self.spare),
            )
            move = state.constant if self.fits_intercept else 0.0
            linear = point.linear + (target - resid) + (move - state.constant)
            moved = self._at(point.intercept + move, coef, linear)
            is_lower = self.loss.is_quadratic or self._is_lower(
                moved, point, order, 1e-10
            )
            if is_lower or state.damping > MOST_DAMPING:
                state.damping = max(state.damping / 1.5, 1.0)
                return moved
            state.damping *= 2.0

    def _extrapolate(self, trail: list[Iterate], order: Ints) -> Iterate:
        """Return the combination of some sweeps that moves least, if it is better."""
        last, groups = trail[-1], self.block.groups
        coefs = np.array([point.coef for point in trail])
        moves = np.diff(coefs, axis=0)
        moves /= np.abs(moves).max() or 1.0
        products = moves @ moves.T
        products += (1e-12 * products.trace() + 1e-300) * np.eye(len(moves))
        shares = np.linalg.solve(products, np.ones(len(moves)))
        shares /= shares.sum()
        intercept = float(shares @ [point.intercept for point in trail[1:]])
        coef = _keep_signs(shares @ coefs[1:], last.coef).clip(
            groups.lower, groups.upper
        )
        blend = self._at(intercept, coef)
        return blend if self._is_lower(blend, last, order, 0.0) else last

    def _guess(self, alpha: float) -> Iterate | None:
        """Continue a lasso's path, which is nearly straight; another may jump."""
        if len(self.recent) < 2 or is_concave(self.setup.shape):
            return None
        ((earlier, old), (last, new)), groups = self.recent, self.block.groups
        if not last - alpha < 2 * (earlier - last):
            return None
        ratio = (last - alpha) / (earlier - last)
        coef = _keep_signs(new.coef + ratio * (new.coef - old.coef), new.coef)
        intercept = new.intercept + ratio * (new.intercept - old.intercept)
        return self._at(intercept, coef.clip(groups.lower, groups.upper))

    def _order(self, coef: Floats, gradient: Floats, level: float) -> Ints:
        """List the non-zero groups and then those near entry, each largest first."""
        groups = self.block.groups
        (firsts,) = groups.width.nonzero()
        sizes = group_sizes(coef, firsts)
        excess = group_sizes(gradient, firsts) - level * groups.l1_weight[firsts]
        entered = largest_first(sizes, np.flatnonzero(sizes))
        near = largest_first(excess, np.flatnonzero((sizes == 0) & (excess > 0)))
        return firsts[np.concatenate([entered, near])]

    def _inspect(self, point: Iterate, alpha: float) -> tuple[Floats, Floats]:
        """Return the gradient and the violations on the whole block."""
        self.state.alpha, size = alpha, point.coef.size
        gradient, excess = np.zeros((2, size))
        passes.correlate(self.block.columns, np.arange(size), point.score, gradient)
        kernels.inspect(
            *(self.block, self.setup.shape, self.state, point.score),
            *(point.working, point.coef, self.curvature, gradient, excess),
        )
        return gradient, excess

    def _is_lower(self, new: Iterate, old: Iterate, order: Ints, slack: float) -> bool:
        """Compare two fits' objectives, at the present curvatures."""
        penalty = self.block, order, self.setup.shape, self.state.alpha
        after, before = (
            point.loss + kernels.total_cost(*penalty, point.coef, self.curvature)
            for point in (new, old)
        )
        return bool(after <= before + slack * abs(before))

    def _at(
        self, intercept: float, coef: Floats, linear: Floats | None = None
    ) -> Iterate:
        loss = self.loss
        if linear is None:
            (chosen,), linear = coef.nonzero(), np.zeros(loss.weights.size)
            constant = passes.combine(self.block.columns, chosen, coef[chosen], linear)
            linear += intercept + constant
        if isinstance(loss, GaussianLoss):
            resid = loss.response - linear
            score = loss.weights * resid
            value, working = float(score @ resid) / 2, np.array(loss.weights)
        else:
            value, at = loss.evaluate(linear)
            least = loss.compiled.traits.least_curvature * loss.weights
            score, working = at.score, np.maximum(at.working, least)
        return Iterate(intercept, coef, linear, value, score, working)


def _keep_signs(coef: Floats, before: Floats) -> Floats:
    """Stop at zero the coefficients that would leave or cross it."""
    return np.where(np.sign(coef) == np.sign(before), coef, 0.0)
