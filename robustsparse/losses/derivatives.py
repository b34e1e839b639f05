"""What the compiled code of a smooth loss takes, and what it fills."""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.losses.cox.risk_sets import RiskSets, new_scratch
from robustsparse.runtime.jit import bundle


class Traits(NamedTuple):
    """What the IRLS solver needs to know of a loss. The defaults suit a log link."""

    # How far a standardised coefficient can move with the loss still roughly quadratic.
    reach: float = 1.0
    # The size of the terms that cancel in the loss, per unit of working weight.
    cancellation: float = 1.0
    # The multiplications that evaluating one row is worth.
    row_cost: float = 20.0
    # A row adds at least this to the curvature that the penalty is measured against.
    least_curvature: float = 0.0
    # If the variance is mean - c mean^2, this c; such rows flatten as a fit grows sure.
    flattening: float = 0.0


@bundle
class Response(NamedTuple):
    """All that a loss needs besides the linear predictor."""

    endog: Floats
    weights: Floats  # They sum to one.
    offset: Floats
    parameter: float  # The loss's own, such as Huber's threshold.
    risk_sets: RiskSets  # Empty unless the rows are survival times.
    rescales_penalty: bool
    traits: Traits
    kind: int = -1  # The loss's place in the registry, for kernels that serve them all.


@bundle
class Derivatives(NamedTuple):
    """A loss's derivatives at one linear predictor. Row weights are included."""

    score: Floats  # Minus the gradient. For Cox, leave it empty to get no derivatives.
    working: Floats  # The Hessian's diagonal; for Cox, that of its positive part.
    risk: Floats  # Cox: each row's weighted relative risk.
    at_risk: Floats  # Cox: the total risk in each death's risk set.
    terms: Floats  # Scratch, one value per death.
    scratch: Floats


def new_derivatives(response: Response) -> Derivatives:
    """Allocate what a loss's `derivatives` fills."""
    sets, n = response.risk_sets, response.endog.size
    n_deaths = sets.death_row.size
    sizes = n, n, n, n_deaths, n_deaths
    return Derivatives._make([*map(np.empty, sizes), new_scratch(sets)])
