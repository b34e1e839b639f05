"""The penalties, for drawing and comparing them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from robustsparse.arrays import Floats
from robustsparse.penalties.thresholds import LASSO, Shape, is_concave, tabulate


class Penalty(ABC):
    """A penalty on one standardised coefficient."""

    name: ClassVar[str]
    gamma: float | None

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """Where the penalty's slope starts to fall, and how fast."""

    @property
    def is_convex(self) -> bool:
        """Whether the slope never falls, so that a fit has no other local minima."""
        return not is_concave(self.shape)

    def value(self, coef: ArrayLike, alpha: float = 1.0) -> Floats:
        """Return the penalty on each coefficient.

        Parameters
        ----------
        coef : array_like
            Coefficients, of either sign.
        alpha : float
            The penalty's strength.
        """
        return self._tabulate(coef, alpha)[0]

    def derivative(self, coef: ArrayLike, alpha: float = 1.0) -> Floats:
        """Return the penalty's slope with respect to each coefficient's size.

        Parameters
        ----------
        coef : array_like
            Coefficients, of either sign. The slope at zero is `alpha`.
        alpha : float
            The penalty's strength.
        """
        return self._tabulate(coef, alpha)[1]

    def threshold(self, estimate: ArrayLike, alpha: float = 1.0) -> Floats:
        """Return the b that minimises ``(b - estimate)**2 / 2 + value(b, alpha)``.

        Parameters
        ----------
        estimate : array_like
            Least squares coefficients on an orthonormal design.
        alpha : float
            The penalty's strength.
        """
        signs = np.sign(np.asarray(estimate, dtype=float))
        return signs * self._tabulate(estimate, alpha)[2] + 0.0

    def _tabulate(self, coef: ArrayLike, alpha: float) -> Floats:
        alpha = check_alpha(alpha)
        sizes = np.abs(np.asarray(coef, dtype=float))
        table = np.empty((3, sizes.size))
        tabulate(sizes.flatten(), alpha, self.shape, table)
        return np.where(np.isnan(sizes), np.nan, table.reshape(3, *sizes.shape))

    def _require_gamma_above(self, least: float) -> None:
        if not (isinstance(self.gamma, Real) and least < self.gamma < np.inf):
            raise ValueError(
                f"gamma must be a finite number above {least:g} for "
                f"{type(self).__name__}, not {self.gamma!r}"
            )


@dataclass(frozen=True)
class Lasso(Penalty):
    """The lasso of Tibshirani (1996): ``alpha * |b|``."""

    name = "lasso"
    gamma = None

    @property
    def shape(self) -> Shape:
        """A slope that never falls."""
        return LASSO


@dataclass(frozen=True)
class MCP(Penalty):
    """The minimax concave penalty of Zhang (2010).

    Its slope falls evenly from `alpha` at zero to 0 at ``gamma * alpha``.

    Parameters
    ----------
    gamma : float
        Above 1. Larger values come closer to the lasso.
    """

    name = "mcp"
    gamma: float = 3.0

    def __post_init__(self) -> None:
        self._require_gamma_above(1)

    @property
    def shape(self) -> Shape:
        """A slope that falls from the start."""
        return Shape(0.0, 1.0 / float(self.gamma))


@dataclass(frozen=True)
class SCAD(Penalty):
    """The smoothly clipped absolute deviation penalty of Fan and Li (2001).

    Its slope is `alpha` up to `alpha`, and falls evenly to 0 at ``gamma * alpha``.

    Parameters
    ----------
    gamma : float
        Above 2. Larger values come closer to the lasso.
    """

    name = "scad"
    gamma: float = 3.7

    def __post_init__(self) -> None:
        self._require_gamma_above(2)

    @property
    def shape(self) -> Shape:
        """A slope that starts as the lasso's."""
        return Shape(1.0, 1.0 / (float(self.gamma) - 1.0))


PENALTIES: dict[str, type] = {kind.name: kind for kind in (MCP, SCAD, Lasso)}


def make_penalty(name: str, gamma: float | None = None) -> Penalty:
    """Return the penalty with this name, at its default gamma unless one is given."""
    kind = PENALTIES.get(name.lower()) if isinstance(name, str) else None
    if kind is None:
        raise ValueError(f"penalty must be one of {list(PENALTIES)}, not {name!r}")
    if gamma is None:
        return kind()
    if kind is Lasso:
        raise ValueError("the lasso has no gamma; drop it, or choose 'mcp' or 'scad'")
    return kind(gamma)


def check_alpha(alpha: float) -> float:
    """Return a penalty's strength as a float, if it is a valid one."""
    if not (isinstance(alpha, Real) and 0 <= alpha < np.inf):
        raise ValueError(f"alpha must be finite and at least 0, not {alpha!r}")
    return float(alpha)
