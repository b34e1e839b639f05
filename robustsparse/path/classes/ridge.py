"""The multinomial ridge, on principal components where the columns outnumber rows."""

from dataclasses import replace

import numpy as np

from robustsparse.path.contract import Segment
from robustsparse.path.ridge import Components, RidgeStepper


class ClassRidgeStepper(RidgeStepper):
    """Its segments have every column's gradient, as those of a `ClassStepper` do."""

    def _expand(self, components: Components, found: Segment) -> Segment:
        varying = found.coefs @ components.block.columns.dense
        scores = self.loss.score(found.intercepts[..., None] + varying)
        totals = scores.sum(axis=-1, keepdims=True) * self.setup.intercept
        gradient = np.concatenate([components.correlate(scores), totals], axis=-1)
        return replace(
            found,
            coefs=components.expand(found.coefs),
            gradient=gradient,
            curvature=np.ones((len(gradient), gradient.shape[-1])),
        )
