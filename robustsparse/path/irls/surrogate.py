"""The quadratic that stands in for a smooth loss: its Hessian, and its minimum.

The Hessian is that of some earlier point, plus damping on the diagonal. The intercept
is eliminated from it, which centres each column at its weighted mean.
"""

import math
from typing import NamedTuple

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.vectors import add_multiple
from robustsparse.losses.derivatives import Derivatives, Response
from robustsparse.losses.registry import hessian_product
from robustsparse.path.blocks import Columns
from robustsparse.path.descent.coordinate import descend, review
from robustsparse.path.descent.newton import forget_factor
from robustsparse.path.descent.subproblem import Subproblem
from robustsparse.path.irls.anderson import COEF, CURVATURE, GRADIENT
from robustsparse.path.panels import combine, cross, total
from robustsparse.penalties.regularizer import Regularizer, norm, piece_at
from robustsparse.runtime.jit import bundle, leaf
from robustsparse.runtime.scalars import Scalars

# A pull of this share of the mass towards the present coefficients. Where some rows are
# separated the loss is flat, and extrapolation would carry them off without end.
PROXIMAL = 1e-11
# A surrogate is only worth so much work; the next one carries on from there.
MOST_INNER_STEPS = 30
# A factor is reused by many surrogates, so this many Newton steps go before any sweep.
EAGER_STEPS = 8


class Diagonal(Scalars):
    """The intercept's entry in the Hessian, and what is added to every entry."""

    mass: float  # The sum of the working weights.
    damping: float


@bundle
class Surrogate(NamedTuple):
    """What a `Subproblem` needs besides, to model a loss."""

    at: Derivatives  # Where the Hessian was taken.
    has_intercept: bool
    means: Floats  # Per slot; zero without an intercept.
    feedback: Floats  # Per row, or empty: the Hessian gains its outer product.
    reliefs: Floats  # Per slot: the diagonal gains this times `feedback` @ column**3.
    diagonal: Diagonal
    products: Floats  # Scratch: a vector for each column of a panel.
    one: Floats  # The number 1, as the coefficient of a single column.


@leaf
def fill_panel(
    q: Subproblem,
    surrogate: Surrogate,
    response: Response,
    columns: Columns,
    column_of: Ints,
    spare: Floats,
) -> None:
    """Compute the next few rows of the Hessian; `spare` has a value per row."""
    at, has_intercept, means, feedback, reliefs, diagonal, products, one = surrogate
    first = q.counts.filled
    stop = min(first + len(products), q.counts.slots)
    for slot in range(first, stop):
        product = products[slot - first]
        combine(columns, column_of[slot : slot + 1], one, 0.0, spare)
        hessian_product(response, at, spare, product)
        means[slot] = total(product) / diagonal.mass if has_intercept else 0.0
        add_multiple(-means[slot], at.working, product, product.size)
        along = cubes = 0.0
        for i in range(feedback.size):
            along += feedback[i] * spare[i]
            cubes += feedback[i] * spare[i] * spare[i] * spare[i]
        add_multiple(along, feedback, product, feedback.size)
        reliefs[slot] = max(reliefs[slot] * cubes, 0.0)  # It is used only once.
    cross(columns, column_of[:stop], products[: stop - first], q.gram[first:stop])
    for slot in range(first, stop):
        q.gram[slot, slot] += (
            diagonal.damping + PROXIMAL * diagonal.mass + reliefs[slot]
        )
        for other in range(slot):
            q.gram[other, slot] = q.gram[slot, other]
    q.counts.filled = stop


@leaf
def set_feedback(
    q: Subproblem,
    surrogate: Surrogate,
    response: Response,
    point: Floats,
    penalty: Regularizer,
) -> None:
    """Model how the curvatures of a flattening loss fall as the coefficients grow.

    That restores some of the penalty, and can hold a fit that would be a saddle point
    at fixed curvatures. A stiffness along the gradient of log(mass) stands for it.
    A column with few non-zero rows mostly flattens itself, which the diagonal models.
    """
    relief = 0.0  # Each |b| times the slope that its penalty has shed so far.
    reliefs = surrogate.reliefs
    for j in range(q.counts.slots):
        length = norm(point[COEF, 1:], j, q.groups.width[j])
        curvature = point[CURVATURE, 1 + j]
        concavity = piece_at(penalty, j, length, curvature).concavity
        relief += concavity * curvature * length * length
        reliefs[j] = -concavity * point[COEF, 1 + j] if q.groups.width[j] == 1 else 0.0
    feedback, mass = surrogate.feedback, surrogate.diagonal.mass
    score, working = surrogate.at.score, surrogate.at.working
    for i in range(feedback.size):
        mean = response.endog[i] - score[i] / (response.weights[i] + 1e-300)
        feedback[i] = working[i] * (1.0 - 2.0 * response.traits.flattening * mean)
    center = total(feedback) / mass if surrogate.has_intercept else 0.0
    factor = math.sqrt(2.0 * relief) / mass
    for i in range(feedback.size):
        feedback[i] = factor * (feedback[i] - center * working[i])
    for j in range(reliefs.size):
        reliefs[j] = reliefs[j] / factor if j < q.counts.slots and factor > 0.0 else 0.0


@leaf
def set_damping(q: Subproblem, surrogate: Surrogate, damping: float) -> None:
    """Change what is added to the Hessian's diagonal."""
    if damping != surrogate.diagonal.damping:
        for slot in range(q.counts.filled):
            q.gram[slot, slot] += damping - surrogate.diagonal.damping
        surrogate.diagonal.damping = damping
        forget_factor(q)


@leaf
def minimize(
    q: Subproblem,
    surrogate: Surrogate,
    point: Floats,
    penalty: Regularizer,
    tolerance: float,
) -> int:
    """Descend from `q.coef` on the surrogate anchored at `point`; count the steps.

    Overwrites the point's coefficients with the minimum.
    """
    size, means = q.counts.slots, surrogate.means
    coef, total_score = point[COEF, 1:], point[GRADIENT, 0]
    for j in range(size):
        q.gradient[j] = point[GRADIENT, 1 + j] - means[j] * total_score
        q.curvature[j] = point[CURVATURE, 1 + j]
    for j in range(size):
        if coef[j] != q.coef[j]:
            add_multiple(coef[j] - q.coef[j], q.gram[j], q.gradient, size)
            q.gradient[j] -= PROXIMAL * surrogate.diagonal.mass * (coef[j] - q.coef[j])

    q.descent.steps = 0
    while descend(q, penalty, tolerance, MOST_INNER_STEPS, EAGER_STEPS):
        pass
    review(q, penalty)

    point[COEF, 0] += total_score / (
        surrogate.diagonal.mass + surrogate.diagonal.damping
    )
    for j in range(size):
        point[COEF, 0] -= means[j] * (q.coef[j] - coef[j])
        coef[j] = q.coef[j]
    return q.descent.steps
