"""Penalised least squares with a random effect."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats, Ints
from robustsparse.data.kinship import read_kinship
from robustsparse.data.messages import count
from robustsparse.exceptions import warn
from robustsparse.fitting import Settings
from robustsparse.genomics.genotypes import Genotypes
from robustsparse.genomics.recipe import panel_of
from robustsparse.genomics.samples import may_be_row_numbers
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.matrices.whitened import RotatedColumns
from robustsparse.mixed.folds import MixedCrossValidation
from robustsparse.mixed.problem import MixedLoss, WhitenedProblem, whiten
from robustsparse.mixed.relatedness import (
    ClusterIntercepts,
    ColumnKinship,
    GivenKinship,
    Relatedness,
    require_room_for_kinship,
)
from robustsparse.mixed.reml import Beside, RandomEffect
from robustsparse.models.ols import SquaredErrorModel
from robustsparse.path.engine import PathSolver
from robustsparse.path.problem import Problem
from robustsparse.penalties import Penalty
from robustsparse.results.mixed import MixedPath, PenalizedMixedLMResults
from robustsparse.tuning.cross_validation import CrossValidation
from robustsparse.tuning.curves import Criterion

# A kinship of fewer columns would take any effect of theirs for the random one.
FEWEST_VARIANTS = 30


class PenalizedMixedLM(SquaredErrorModel):
    """A linear mixed model with an MCP, SCAD or lasso penalty on its fixed effects.

    The rows' covariance is proportional to ``V = h K + (1 - h) / weights``, where K is
    a kinship or joins the rows of each cluster. It estimates h by restricted maximum
    likelihood (REML), and then minimises::

        (y - X b)' inv(V) (y - X b) / (2 n) + the penalty of `PenalizedOLS`

    The penalty acts on columns that are standardised after they are whitened by V. Each
    fold estimates h again, and is whitened by its own rows of K.

    Parameters
    ----------
    endog : array_like
        The response.
    exog : array_like
        The predictors: genotypes, a frame, or a dense, sparse, mapped or Dask array.
    kinship : DataFrame, array or "genotypes", optional
        The rows' relatedness, on any scale. A frame is matched to the data by its
        labels, and an array is in the order of the data. Without it or `clusters`, it
        is computed from the genotypes, or else from the penalised columns if there are
        at least 30. "genotypes" asks for that in any case.
    clusters : array_like, optional
        Labels of rows that share a random intercept. Folds keep them whole, and
        standard errors allow for any other dependence within them. Beside a `kinship`
        they do only that.
    penalty, gamma, l1_ratio, unpenalized, penalty_weights, groups, bounds
        As in `PenalizedOLS`.
    weights : array_like, optional
        The relative precisions of the rows' errors. A row with weight zero is left out.
    offset, standardize, intercept, missing, missing_code
        As in `PenalizedOLS`.

    References
    ----------
    Rakitsch et al. (2013) for the lasso on whitened rows, and Segura et al. (2012) for
    estimating h beside the clear effects.

    Examples
    --------
    >>> model = PenalizedMixedLM.from_formula("ldl ~ age", clinic, genotypes=genotypes)
    >>> fit = model.fit()
    >>> fit.heritability, fit.signals
    """

    _results_class = PenalizedMixedLMResults
    _path_class = MixedPath
    _criteria = ("aic", "bic", "ebic")
    _internal = "design relatedness"

    relatedness: Relatedness

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        kinship: Any = None,
        clusters: Any = None,
        penalty: str | Penalty = "mcp",
        gamma: float | Sequence[float] | None = None,
        l1_ratio: float = 1.0,
        unpenalized: Any = None,
        penalty_weights: Any = None,
        groups: Any = None,
        bounds: Any = None,
        weights: Any = None,
        offset: Any = None,
        standardize: bool = True,
        intercept: bool = True,
        missing: str = "raise",
        missing_code: float | None = None,
    ) -> None:
        super().__init__(
            endog,
            exog,
            intercept=intercept,
            missing=missing,
            missing_code=missing_code,
            per_row={"weights": weights, "clusters": clusters, "offset": offset},
        )
        self._set_penalty(
            penalty=penalty,
            gamma=gamma,
            l1_ratio=l1_ratio,
            unpenalized=unpenalized,
            penalty_weights=penalty_weights,
            groups=groups,
            bounds=bounds,
            standardize=standardize,
        )
        self.relatedness = self._read_relatedness(kinship, exog)

    def _read_relatedness(self, kinship: Any, exog: Any) -> Relatedness:
        design, roots = self.design, self._roots()
        if kinship is None and design.cluster_labels is not None:
            labels = pd.Index(design.cluster_labels, tupleize_cols=False)
            return ClusterIntercepts(design.per_row["clusters"], labels, roots)
        if isinstance(kinship, str) and kinship != "genotypes":
            raise ValueError(
                f'kinship must be a matrix or "genotypes", not {kinship!r}. For a '
                "random intercept, name the column in clusters."
            )
        require_room_for_kinship(design.nobs)
        if kinship is None or isinstance(kinship, str):
            return ColumnKinship(design.matrix, self._variants(kinship is None), roots)
        ids = design.given_index
        if isinstance(exog, Genotypes) and (ids is None or may_be_row_numbers(ids)):
            ids = exog.samples.index
        values = read_kinship(kinship, ids, design.kept, design.n_given)
        return GivenKinship(values, ids, roots)

    def _variants(self, must_check: bool) -> Ints:
        """Return the columns that a kinship is computed from."""
        design, is_variant = self.design, self.penalty_weights > 0
        if panel_of(design.recipe):
            is_variant = np.arange(is_variant.size) >= design.recipe.n_columns
        elif must_check and (size := int(is_variant.sum())) < FEWEST_VARIANTS:
            raise ValueError(
                "A mixed model needs a source for its random effect: kinship, clusters "
                f"or genotypes. It has only {count(size, 'penalised column')}; if "
                'those are genotypes, pass kinship="genotypes".'
            )
        return np.flatnonzero(is_variant & ~design.matrix.constant)

    def _roots(self) -> Floats:
        """Return the square roots of the rows' weights, whose mean is one."""
        return np.sqrt(self._row_weights() * self.design.nobs)

    def _random_effect(self, beside: Beside) -> RandomEffect:
        relatedness, centered = self.relatedness, self.design.intercept is not None
        rotated = RotatedColumns(
            self.design.matrix, relatedness, centered, relatedness.is_dear_to_rotate
        )
        return RandomEffect(relatedness, rotated, self.penalty_weights, beside)

    def _with_estimates(self, problem: Problem, alpha: float | None) -> Problem:
        effect = self._random_effect("all" if alpha == 0 else "clear")
        whitened = _whiten(problem, effect)
        estimate = whitened.mixed_loss.estimate
        if estimate.status == "flat" and not isinstance(
            self.relatedness, ColumnKinship
        ):
            warn(
                "The data cannot tell the random effect from the error, so the fit has "
                "none. That happens if no rows are related, if each cluster has one "
                "row, or if the unpenalised columns already separate the clusters."
            )
        if alpha and estimate.beside.size and not self.adaptive:
            # A fit that selects nothing is the plain mixed model of the covariates.
            null = _whiten(problem, replace(effect, beside="none"))
            if not problem.is_ridge and PathSolver([null]).alpha_max <= alpha:
                return null
        return whitened

    def _criterion(
        self,
        problem: Problem,
        select: str,
        cv: Any,
        repeats: int,
        scoring: Any,
        settings: Settings,
    ) -> Criterion:
        original = cast(WhitenedProblem, problem).original
        criterion = super()._criterion(original, select, cv, repeats, scoring, settings)
        if not isinstance(criterion, CrossValidation):
            return criterion
        options = {f.name: getattr(criterion, f.name) for f in fields(criterion)}
        return MixedCrossValidation(**options, original=original)

    @property
    def has_kinship(self) -> bool:
        """Whether the model allows for relatives."""
        return not isinstance(self.relatedness, ClusterIntercepts)


def _whiten(problem: Problem, effect: RandomEffect) -> WhitenedProblem:
    loss = MixedLoss.of(cast(GaussianLoss, problem.loss), effect)
    return whiten(replace(problem, loss=loss))
