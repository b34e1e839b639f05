"""What penalised Huber and quantile regression share."""

import numpy as np

from robustsparse.inference.noise import NoiseData
from robustsparse.models.penalized import PenalizedModel


class HeavyTailedModel(PenalizedModel):
    """A penalised model whose loss is linear in its tails, and needs a robust scale."""

    def _noise_data(self) -> NoiseData:
        weights = self.penalty_weights
        return NoiseData(
            self.design.matrix,
            self.endog - self._row_offset(),
            self._row_weights(),
            penalty_weights=np.where(weights < np.inf, np.sign(weights), np.inf),
            intercept=self.design.intercept is not None,
            freq_weights=self.design.per_row.get("freq_weights"),
        )

    def _check_select(self, select: str) -> None:
        if select == "gcv":
            raise ValueError(
                f'select="gcv" estimates squared error, which {type(self).__name__} '
                'does not minimise; use "cv", "cv1se", "aic", "bic" or "ebic"'
            )
        super()._check_select(select)
