"""The full model's test that no column of a set has an effect, given all the others.

An F test would spend its degrees of freedom on the differences between the members,
of which the data say next to nothing. This one tests the combination of their
coefficients that is the lead's slope beside the columns outside the set.
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.core import Base
from robustsparse.inference.sandwich import Contrasts, Variance, variance
from robustsparse.inference.stepwise import DEPENDENT


class SetEstimates(NamedTuple):
    """Some sets, and the standardised slope of each one's lead, with its error."""

    sets: list[Ints]
    estimates: Floats
    errors: Floats
    df: Floats


def beside_outsiders(base: Base, sets: list[Ints], cov_type: str) -> SetEstimates:
    """Estimate each set's first column beside all the columns outside the set.

    `base` is the model of all columns. It has no room for an outsider that is aliased
    with a member, and so cannot adjust for it. Such a column joins the set.
    """
    fit, root = base.fit, base.fit.inverse_root()
    spare = np.setdiff1d(np.arange(fit.score.size), fit.members)

    def variance_of(combinations: Floats) -> Variance:
        weights = np.zeros((len(combinations), fit.score.size))
        weights[:, fit.members] = combinations @ root.T
        contrasts = Contrasts(weights, np.zeros(len(weights)), 0)
        return variance(base, contrasts, [], cov_type)

    # All that follows is in the regression's orthonormal basis.
    basis = variance_of(np.eye(len(root)))
    unknown = basis.unknown / basis.classical.diagonal().mean()
    combinations, whole = np.zeros((len(sets), len(root))), []
    for k, members in enumerate(sets):
        # These axes span what the outsiders leave of the members.
        axes = np.linalg.qr(root[np.isin(fit.members, members)].T)[0]
        # Those along which a row or a cluster is fitted exactly get next to no weight.
        ratios, turn = np.linalg.eigh(axes.T @ unknown @ axes)
        axes, lead = axes @ turn, fit.factor[:, members[0]]
        direction = axes @ (lead @ axes / (1 + ratios.clip(0)))
        combinations[k] = (
            direction * fit.quadratic.factors[members[0]] / (direction @ lead)
        )
        is_aliased = np.sum((axes.T @ fit.factor[:, spare]) ** 2, axis=0) > DEPENDENT
        whole.append(np.append(members, np.setdiff1d(spare[is_aliased], members)))
    found = variance_of(combinations)
    errors = np.sqrt(found.errors**2 + found.unknown.diagonal())
    return SetEstimates(whole, combinations @ fit.effects, errors, found.df)
