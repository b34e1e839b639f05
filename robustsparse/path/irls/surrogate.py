"""The quadratic that stands in for a smooth loss: its Hessian, and its minimum.

The Hessian is that of some earlier point, plus `DAMPING` on the diagonal. The intercept
is eliminated from it, which centres each column at its weighted mean.
"""

import math
from typing import NamedTuple

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.vectors import add_multiple
from robustsparse.losses.derivatives import Expansion, Response, hessian_product
from robustsparse.path.blocks import Columns
from robustsparse.path.descent.coordinate import admit, review, settle
from robustsparse.path.descent.newton import (
    Newton,
    forget_factor,
    linearize,
    newton_step,
)
from robustsparse.path.descent.quadratic import ENTERED, FILLED, SIZE, Quadratic, norm
from robustsparse.path.irls.anderson import COEF, CURVATURE, GRADIENT
from robustsparse.path.irls.panels import PANEL, combine, cross, total
from robustsparse.penalties.thresholds import Shape, piece
from robustsparse.runtime.bundles import bundle
from robustsparse.runtime.jit import leaf

# Positions in `Surrogate.numbers`. MASS is the sum of the working weights.
MASS, DAMPING = range(2)
# A pull of this share of MASS towards the present coefficients. Where some rows are
# separated the loss is flat, and extrapolation would carry them off without end.
TETHER = 1e-11
# A surrogate is only worth so much work; the next one carries on from there.
MOST_INNER_STEPS = 30
# A factor is reused by many surrogates, so up to this size Newton's steps go first.
LARGEST_EAGER_FACTOR = 1_000


@bundle
class Surrogate(NamedTuple):
    """What a `Quadratic` needs besides, to model a loss."""

    at: Expansion  # Where the Hessian was taken.
    has_intercept: bool
    means: Floats  # Per slot; zero without an intercept.
    feedback: Floats  # Per row, or empty: the Hessian gains its outer product.
    reliefs: Floats  # Per slot: the diagonal gains this times `feedback` @ column**3.
    numbers: Floats
    products: Floats  # (PANEL, n), scratch.
    one: Floats  # The number 1, as the coefficient of a single column.


@leaf
def fill_panel(
    q: Quadratic,
    surrogate: Surrogate,
    response: Response,
    columns: Columns,
    column_of: Ints,
    spare: Floats,
) -> None:
    """Compute the next few rows of the Hessian; `spare` has a value per row."""
    at, has_intercept, means, feedback, reliefs, numbers, products, one = surrogate
    first = q.counts[FILLED]
    stop = min(first + PANEL, q.counts[SIZE])
    for slot in range(first, stop):
        product = products[slot - first]
        combine(columns, column_of[slot : slot + 1], one, 0.0, spare)
        hessian_product(response, at, spare, product)
        means[slot] = total(product) / numbers[MASS] if has_intercept else 0.0
        add_multiple(-means[slot], at.working, product, product.size)
        along = cubes = 0.0
        for i in range(feedback.size):
            along += feedback[i] * spare[i]
            cubes += feedback[i] * spare[i] * spare[i] * spare[i]
        add_multiple(along, feedback, product, feedback.size)
        reliefs[slot] = max(reliefs[slot] * cubes, 0.0)  # It is used only once.
    cross(columns, column_of[:stop], products[: stop - first], q.gram[first:stop])
    for slot in range(first, stop):
        q.gram[slot, slot] += numbers[DAMPING] + TETHER * numbers[MASS] + reliefs[slot]
        for other in range(slot):
            q.gram[other, slot] = q.gram[slot, other]
    q.counts[FILLED] = stop


@leaf
def set_feedback(
    q: Quadratic,
    surrogate: Surrogate,
    response: Response,
    point: Floats,
    alpha: float,
    shape: Shape,
) -> None:
    """Model how the binomial's curvatures fall as the coefficients grow.

    That restores some of the penalty, and can hold a fit that would be a saddle point
    at fixed curvatures. A stiffness along the gradient of log(MASS) stands for it.
    A column with few non-zero rows mostly flattens itself, which the diagonal models.
    """
    relief = 0.0  # Each |b| times the slope that its penalty has shed so far.
    reliefs = surrogate.reliefs
    for j in range(q.counts[SIZE]):
        length = norm(point[COEF, 1:], j, q.width[j])
        curvature = point[CURVATURE, 1 + j]
        concavity = piece(curvature * length, alpha * q.l1_weight[j], shape)[2]
        relief += concavity * curvature * length * length
        reliefs[j] = -concavity * point[COEF, 1 + j] if q.width[j] == 1 else 0.0
    feedback, mass = surrogate.feedback, surrogate.numbers[MASS]
    score, working = surrogate.at.score, surrogate.at.working
    for i in range(feedback.size):
        mean = response.endog[i] - score[i] / (response.weights[i] + 1e-300)
        feedback[i] = working[i] * (1.0 - 2.0 * mean)
    center = total(feedback) / mass if surrogate.has_intercept else 0.0
    factor = math.sqrt(2.0 * relief) / mass
    for i in range(feedback.size):
        feedback[i] = factor * (feedback[i] - center * working[i])
    for j in range(reliefs.size):
        reliefs[j] = reliefs[j] / factor if j < q.counts[SIZE] and factor > 0.0 else 0.0


@leaf
def set_damping(
    q: Quadratic, newton: Newton, surrogate: Surrogate, damping: float
) -> None:
    """Change what is added to the Hessian's diagonal."""
    if damping != surrogate.numbers[DAMPING]:
        for slot in range(q.counts[FILLED]):
            q.gram[slot, slot] += damping - surrogate.numbers[DAMPING]
        surrogate.numbers[DAMPING] = damping
        forget_factor(q, newton)


@leaf
def minimize(
    q: Quadratic,
    newton: Newton,
    surrogate: Surrogate,
    point: Floats,
    alpha: float,
    shape: Shape,
    tolerance: float,
) -> int:
    """Descend from `q.coef` on the surrogate anchored at `point`; count the steps.

    Overwrites the point's coefficients with the minimum.
    """
    size, means = q.counts[SIZE], surrogate.means
    coef, pull = point[COEF, 1:], point[GRADIENT, 0]
    for j in range(size):
        q.gradient[j] = point[GRADIENT, 1 + j] - means[j] * pull
        q.curvature[j] = point[CURVATURE, 1 + j]
    for j in range(size):
        if coef[j] != q.coef[j]:
            add_multiple(coef[j] - q.coef[j], q.gram[j], q.gradient, size)
            q.gradient[j] -= TETHER * surrogate.numbers[MASS] * (coef[j] - q.coef[j])

    steps, target = 0, tolerance
    while steps < MOST_INNER_STEPS:
        for _ in range(8 if q.counts[ENTERED] <= LARGEST_EAGER_FACTOR else 0):
            if review(q, alpha, shape) <= target:
                break
            linearize(q, newton.work, alpha, shape)
            if not newton_step(q, newton, target):
                break
        steps += 1 + settle(q, newton, alpha, shape, target, MOST_INNER_STEPS - steps)
        largest = admit(q, newton, alpha, shape, tolerance)
        if largest == 0.0 and target == tolerance:
            break
        # More groups may be about to enter, so full accuracy would be wasted.
        target = max(0.1 * largest, tolerance)
    review(q, alpha, shape)

    point[COEF, 0] += pull / (surrogate.numbers[MASS] + surrogate.numbers[DAMPING])
    for j in range(size):
        point[COEF, 0] -= means[j] * (q.coef[j] - coef[j])
        coef[j] = q.coef[j]
    return steps
