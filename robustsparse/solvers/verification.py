"""Checking a stretch of solutions against every column."""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.kernels.audit import MISSED, PENALTY, WORST, WORST_IN_UNITS, audit
from robustsparse.solvers.candidates import Candidates
from robustsparse.solvers.stepping import Setup, Stretch

ALL_ONES = np.empty((0, 0))


class Verdict(NamedTuple):
    """A value per solution. Violations are those of standardised columns.

    `missed` is the largest among zero groups that another try could let in, `worst`
    the largest of all, and `worst_in_units` that on the scale that is penalised.
    """

    penalty: Floats
    missed: Floats
    worst: Floats
    worst_in_units: Floats


def sharpen(
    gradient: Floats,
    error: float,
    stretch: Stretch,
    alpha: float,
    candidates: Candidates,
) -> None:
    """Make a rough gradient safe to judge by, at `alpha` and above; overwrites it.

    Entries that could matter are recomputed if their column is at hand, and otherwise
    pushed to the far end of their range. The basis must have no groups.
    """
    basis, index = candidates.basis, candidates.index
    slack = error * basis.factor
    near = basis.peaks(gradient) + slack > alpha * basis.l1_weight
    (places,) = (near[index] | stretch.coefs.any(axis=0)).nonzero()
    if places.size:
        assert stretch.scores is not None
        columns = candidates.block.columns.dense[places]
        gradient[:, index[places]] = stretch.scores @ columns.T
    (outside,) = (near & ~candidates.held).nonzero()
    gradient[:, outside] += np.copysign(slack[outside], gradient[:, outside])


def judge(
    stretch: Stretch,
    gradient: Floats | None,
    alphas: Floats,
    candidates: Candidates,
    setup: Setup,
) -> Verdict:
    """Judge solutions by their gradient on all columns, or else by the stretch's."""
    basis, index = candidates.basis, candidates.index
    inside = stretch.gradient if gradient is None else gradient.take(index, axis=1)
    curvature = ALL_ONES if stretch.curvature is None else stretch.curvature
    table = np.zeros((4, alphas.size))
    audit(
        candidates.block.groups,
        basis.units[index],
        np.ascontiguousarray(inside),
        np.ascontiguousarray(stretch.coefs),
        np.ascontiguousarray(curvature),
        alphas,
        setup.shape,
        table,
    )
    penalty, missed, worst, in_units = table[[PENALTY, MISSED, WORST, WORST_IN_UNITS]]
    missed[0] = 0.0  # For the first alpha the stepper has already seen the whole block.

    if gradient is not None and not candidates.block.complete:
        near = basis.peaks(gradient) > alphas[-1] * basis.l1_weight
        (suspects,) = (near & ~candidates.held).nonzero()
        if suspects.size:
            limits = alphas[:, None] * basis.l1_weight[suspects]
            excess = basis.norms(gradient, suspects) - limits
            missed = np.maximum(missed, excess.max(axis=1))
            worst = np.maximum(worst, missed)
            in_units = np.maximum(
                in_units, (excess * basis.units[suspects]).max(axis=1)
            )
    if setup.intercept and stretch.scores is not None:
        totals = np.abs(stretch.scores.sum(axis=1))
        worst = np.maximum(worst, totals)
        in_units = np.maximum(in_units, totals * min(1.0, basis.largest_unit))
    return Verdict(penalty, missed, worst, in_units)
