"""The optimality (KKT) conditions, checked on every column and for every loss."""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.path.blocks import PANEL, Block
from robustsparse.path.candidates import Candidates
from robustsparse.path.contract import Segment, Setup
from robustsparse.path.gradients import FullGradient, note_violation
from robustsparse.path.panels import cross
from robustsparse.penalties.regularizer import (
    Groups,
    Regularizer,
    cost,
    norm,
    violation,
)
from robustsparse.penalties.thresholds import Shape
from robustsparse.runtime.jit import kernel

NO_ROWS = np.empty((0, 0))


class Violations(NamedTuple):
    """A value per solution. Violations are those of standardised columns."""

    penalty: Floats
    missed: Floats  # The largest among zero groups, which another try could let in.
    worst: Floats  # The largest of all.
    worst_in_units: Floats  # Likewise, on the scale that is penalised.


def measure_violations(
    groups: Groups,
    shape: Shape,
    units: Floats,
    alphas: Floats,
    gradients: Floats,
    coefs: Floats,
    curvatures: Floats | None = None,
) -> Violations:
    """Check solutions, a row for each alpha, on columns whose scales are `units`."""
    curvatures = NO_ROWS if curvatures is None else curvatures
    gradients, coefs, curvatures = map(
        np.ascontiguousarray, (gradients, coefs, curvatures)
    )
    found, every = np.zeros((4, alphas.size)), np.arange(units.size)
    penalty = groups, shape, units, alphas.copy()
    _measure(*penalty, gradients, coefs, curvatures, every, found)
    return Violations(*found)


@kernel
def _measure(
    groups: Groups,
    shape: Shape,
    units: Floats,
    alphas: Floats,
    gradients: Floats,
    coefs: Floats,
    curvatures: Floats,
    chosen: Ints,
    found: Floats,
) -> None:
    for k in range(alphas.size):
        penalty = Regularizer(groups, alphas[k], shape)
        gradient, coef = gradients[k], coefs[k]
        for j in chosen:
            if groups.width[j] == 0:
                continue
            size = norm(coef, j, groups.width[j])
            v = curvatures[k, j] if curvatures.shape[0] > 0 and size != 0.0 else 1.0
            if size != 0.0:
                found[0, k] += cost(penalty, j, size, v)
            # For the first alpha the stepper has already seen the whole block.
            excess = violation(penalty, j, gradient, coef, v)
            note_violation(found, k, excess, units[j], size == 0.0 and k > 0)


@kernel
def _recompute(
    block: Block,
    is_suspect: Bools,
    scores: Floats,
    coefs: Floats,
    chosen: Ints,
    gradients: Floats,
    spare: Floats,
) -> int:
    """List the block's suspect and non-zero groups, and fill in their gradients.

    Returns the number of their columns. Without `scores` it only lists them.
    """
    for coef in coefs:
        for j in range(coef.size):
            is_suspect[j] |= coef[j] != 0.0
    count = 0
    for first in range(chosen.size):
        width, is_wanted = block.groups.width[first], False
        for j in range(first, first + width):
            is_wanted |= is_suspect[j]
        for j in range(first, first + width * is_wanted):
            chosen[count] = j
            count += 1
    for first in range(0, len(scores), PANEL):
        some = scores[first : first + PANEL]
        cross(block.columns, chosen[:count], some, spare)
        for k in range(len(some)):
            for place in range(count):
                gradients[first + k, chosen[place]] = spare[k, place]
    return count


def check_segment(
    segment: Segment,
    full: FullGradient | None,
    alphas: Floats,
    candidates: Candidates,
    setup: Setup,
) -> Violations:
    """Check solutions on the block, and by their `full` gradient on all others."""
    basis, index, block = candidates.basis, candidates.index, candidates.block
    coefs = np.ascontiguousarray(segment.coefs)
    gradient, scores = segment.gradient, segment.scores
    found, chosen = np.zeros((4, alphas.size)), np.arange(index.size)
    if full is not None and scores is not None:
        suspects = full.check(alphas, candidates.held, found)[index]
        needed = np.ascontiguousarray(scores) if gradient is None else NO_ROWS
        fresh, spare = np.empty(coefs.shape), np.empty((PANEL, index.size))
        count = _recompute(block, suspects, needed, coefs, chosen, fresh, spare)
        chosen, gradient = chosen[:count], fresh if gradient is None else gradient
    assert gradient is not None
    curvature = NO_ROWS if segment.curvature is None else segment.curvature
    gradient, curvature = map(np.ascontiguousarray, (gradient, curvature))
    penalty = block.groups, setup.shape, candidates.units, alphas
    _measure(*penalty, gradient, coefs, curvature, chosen, found)
    totals = segment.totals if scores is None else scores.sum(axis=1)
    if setup.intercept and totals is not None:
        units = [[1.0], [min(1.0, basis.largest_unit)]]
        np.maximum(found[2:], np.abs(totals) * units, out=found[2:])
    return Violations(*found)
