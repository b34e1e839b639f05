"""Which solver serves which loss."""

from robustsparse.losses.base import Loss
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.losses.quantile import QuantileLoss
from robustsparse.losses.smooth import SmoothLoss
from robustsparse.path.contract import Setup, Stepper
from robustsparse.path.descent.stepper import RowStepper
from robustsparse.path.irls.stepper import IRLSStepper
from robustsparse.path.simplex.stepper import SimplexStepper


def make_stepper(loss: Loss, setup: Setup) -> Stepper:
    """Return a new solver that works from the loss's rows."""
    match loss:
        case GaussianLoss():
            return RowStepper(loss, setup)
        case SmoothLoss():
            return IRLSStepper(loss, setup)
        case QuantileLoss():
            return SimplexStepper(loss, setup)
    raise TypeError(f"no stepper solves {type(loss).__name__}")
