"""The contract between the path engine and the solver of one loss."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.path.blocks import Block
from robustsparse.path.solutions import NULL_ALPHA, Stop
from robustsparse.penalties.thresholds import Shape


class Setup(NamedTuple):
    """What stays fixed along a path; `max_iter` limits the steps at each alpha."""

    shape: Shape
    intercept: bool
    max_iter: int
    is_ridge: bool = False  # Whether the penalty is a pure ridge, whose v is fixed.
    slack: float = 0.0  # The share of alpha by which a rough solution may be off.

    def tolerances(self, alphas: Floats, tolerance: float) -> Floats:
        """Return the violation allowed to a rough solution at each alpha."""
        return np.maximum(self.slack * alphas * (alphas < NULL_ALPHA), tolerance)


class Start(NamedTuple):
    """A solution to start from: `coef` has one value per column of the block."""

    intercept: float
    coef: Floats


@dataclass(frozen=True, eq=False)
class Segment:
    """Solutions on a block of columns at the first few of the alphas asked for.

    Every array has a row per solution. `scores` is minus the loss's gradient in the
    linear predictor, row weights included, so that a column's gradient is its inner
    product with the scores. A stepper may give that `gradient` on the block's columns.
    If the block is `complete`, the scores' `totals` can then stand for the scores.
    `curvature` is each column's v, at which the penalty is P(v |b|) / v; None means 1.
    `stop` ends the path after these solutions. `wild` has rows that the next fit would
    chase, and that it must do without. `is_rough` says that the setup's slack was used.
    """

    intercepts: Floats
    coefs: Floats
    losses: Floats
    scores: Floats | None = None
    gradient: Floats | None = None
    curvature: Floats | None = None
    stop: Stop | None = None
    wild: Ints | None = None
    totals: Floats | None = None
    is_rough: bool = False


class Stepper(Protocol):
    """Solves one loss on candidate columns; the engine checks all the others."""

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        """Solve each alpha from the one before, to an absolute KKT `tolerance`.

        From call to call the block only gains columns at its end, and `start` is the
        last solution that the engine accepted. The first call starts from zero, at an
        alpha that keeps all penalised columns out. The first alpha must be checked
        against the whole block; later ones may screen. Return early rather than take
        more than a fraction of a second, but with at least one solution unless there
        is a `stop` or a `wild` row.
        """
