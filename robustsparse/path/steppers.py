"""Which solver serves which loss."""

from functools import partial

from robustsparse.losses.base import Loss
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.losses.multinomial import Multinomial
from robustsparse.losses.quantile import QuantileLoss
from robustsparse.losses.smooth import SmoothLoss
from robustsparse.path.blocks import Block
from robustsparse.path.classes.ridge import ClassRidgeStepper
from robustsparse.path.classes.stepper import ClassStepper
from robustsparse.path.contract import Setup, Stepper
from robustsparse.path.descent.stepper import GramStepper, Products, RowStepper
from robustsparse.path.irls.stepper import IRLSStepper
from robustsparse.path.problem import Problem
from robustsparse.path.ridge import GramRidgeStepper, RidgeStepper
from robustsparse.path.simplex.stepper import SimplexStepper
from robustsparse.path.sweeps.stepper import DescentStepper


def make_stepper(loss: Loss, setup: Setup) -> Stepper:
    """Return a new solver that works from the loss's rows."""
    if setup.is_ridge:
        kind = ClassRidgeStepper if loss.predictor_shape else RidgeStepper
        return kind(loss, setup, _stepper_of_loss)
    return _stepper_of_loss(loss, setup)


def can_share(problem: Problem) -> bool:
    """Tell whether the problem's stepper can read columns that other paths read too."""
    matrix = problem.matrix
    # Groups and ridges rotate their columns, and the store has no sparse form.
    if problem.groups is not None or problem.is_ridge or matrix.is_sparse:
        return False
    if isinstance(problem.loss, QuantileLoss):
        # The simplex method cannot read the codes that a large matrix is stored in.
        return matrix.has_cheap_passes
    return isinstance(problem.loss, GaussianLoss | SmoothLoss)


def make_gram_stepper(products: Products, block: Block, setup: Setup) -> Stepper:
    """Return a new solver of least squares that works from the columns' products."""
    return (GramRidgeStepper if setup.is_ridge else GramStepper)(products, block, setup)


def _stepper_of_loss(loss: Loss, setup: Setup) -> Stepper:
    match loss:
        case GaussianLoss():
            return DescentStepper(loss, setup, partial(RowStepper, loss, setup))
        case SmoothLoss():
            return DescentStepper(loss, setup, partial(IRLSStepper, loss, setup))
        case Multinomial():
            return ClassStepper(loss, setup)
        case QuantileLoss():
            return SimplexStepper(loss, setup)
    raise TypeError(f"no stepper solves {type(loss).__name__}")
