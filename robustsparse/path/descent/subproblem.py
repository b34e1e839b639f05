"""A penalised quadratic on a working set of columns."""

from typing import NamedTuple

from robustsparse.arrays import Floats, Ints
from robustsparse.penalties.regularizer import Groups
from robustsparse.runtime.jit import bundle
from robustsparse.runtime.scalars import Scalars

# Gradients within this share tie, so the first column enters and rounding has no say.
TIE = 1e-10


class Counts(Scalars):
    """How much of a subproblem's arrays is in use."""

    slots: int  # Columns in the working set.
    filled: int  # Those that have their rows of the Gram matrix.
    entered: int  # Non-zero groups.
    factored: int  # RowVectors of the Cholesky factor.


class DescentState(Scalars):
    """Where `descend` has got to. Set `steps` to zero to begin afresh."""

    steps: int
    accuracy: float  # To which the non-zero groups were last settled.
    moved: int  # Whether the last call changed any coefficient.


@bundle
class Newton(NamedTuple):
    """The Cholesky factor of the penalised Hessian, kept from step to step.

    Row i belongs to slot `members[i]`. Call `forget_factor` after changing the Gram
    matrix. `direction` is indexed like the factor, and the other vectors by slot.
    """

    factor: Floats
    members: Ints
    shift: Floats  # The penalty's second derivative.
    factored_shift: Floats  # That which the factor has; infinite for a non-member.
    downhill: Floats  # Minus the objective's gradient.
    lower: Floats  # The sizes between which `shift` holds.
    upper: Floats
    direction: Floats
    change: Floats  # The Gram matrix times `direction`.
    spare: Floats


@bundle
class Subproblem(NamedTuple):
    """Minimises b'Gb / 2 - c'b plus the penalty on `groups`, at their `curvature`.

    Arrays have a slot per column, and `gradient` is c - Gb. `order` lists the first
    slots of the non-zero groups in order of entry, so that a column's position never
    matters.
    """

    gram: Floats
    gradient: Floats
    coef: Floats
    curvature: Floats
    order: Ints
    groups: Groups
    newton: Newton
    counts: Counts
    descent: DescentState
