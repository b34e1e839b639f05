"""Squared error on rows that are correlated, and so help to predict one another."""

from abc import abstractmethod
from dataclasses import dataclass

from robustsparse.arrays import Floats
from robustsparse.losses.gaussian import GaussianLoss


@dataclass(frozen=True, eq=False)
class CorrelatedLoss(GaussianLoss):
    """A loss whose residuals say something about the rows that are held out."""

    @property
    @abstractmethod
    def informs_held_out(self) -> bool:
        """Whether `random_part` can differ from zero on a row without weight."""

    @abstractmethod
    def random_part(self, linear: Floats) -> Floats:
        """Return each row's expected departure from each of some linear predictors."""
