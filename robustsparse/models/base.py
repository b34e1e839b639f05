"""What every model shares: reading its data, from arrays or from a formula."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Self

from robustsparse.arrays import Floats
from robustsparse.data import Design, Formula, build_design
from robustsparse.data.build import Intercept, Response
from robustsparse.genomics.design import build_genotype_design
from robustsparse.genomics.genotypes import Genotypes
from robustsparse.report.summary import Facts, ShortRepr


class Model(ShortRepr):
    """The data of a regression model.

    A subclass declares its own options, passes `endog` and `exog` on untouched,
    and then reads `design`. See `build_design` for the parameters.
    """

    design: Design

    _internal = "design"
    _reads_genotypes: ClassVar[bool] = True

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        intercept: Intercept = True,
        missing: str = "raise",
        missing_code: float | None = None,
        per_row: Mapping[str, Any] | None = None,
        response: Response = "numeric",
    ) -> None:
        if isinstance(endog, Design):  # Another model has read and checked the data.
            self.design = endog
            return
        genotypes = endog.genotypes if isinstance(endog, Formula) else None
        if isinstance(exog, Genotypes) and not isinstance(endog, Formula):
            genotypes, exog = exog, None
        build: Any = build_design
        if genotypes is not None:
            if not self._reads_genotypes:
                raise TypeError(
                    f"{type(self).__name__} cannot read genotypes where they lie. Use "
                    "a model with a smooth loss, such as PenalizedRLM, or make a few "
                    "variants columns of the data with numpy.asarray."
                )
            build = partial(build_genotype_design, genotypes=genotypes)
        self.design = build(
            endog,
            exog,
            intercept=intercept,
            missing=missing,
            missing_code=missing_code,
            per_row=per_row,
            response=response,
        )

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        genotypes: Any = None,
        subset: Any = None,
        missing: str = "drop",
        eval_env: int | Mapping[str, Any] = 0,
        **options: Any,
    ) -> Self:
        """Create the model from a formula and a frame.

        Parameters
        ----------
        formula : str
            A patsy formula. A dot stands for every column that neither the left
            side nor a per-row option uses.
        data : DataFrame or mapping
            The columns that the formula names.
        genotypes : Genotypes, DataFrame or array, optional
            The columns to select among, in a penalised model with a smooth loss. The
            formula's terms are then unpenalised covariates. The samples of
            `read_plink` or of a frame are matched to the index of `data`, and the rows
            of an array by position. A `missing_code` applies to these columns alone.
        subset : array_like, optional
            A boolean mask, or the labels of the rows to use.
        missing : {"drop", "raise"}
            What to do with rows that lack a value that the model uses.
        eval_env : int or mapping
            Where to find names that are not columns: among the caller's variables,
            those of a caller this many levels further out, or in this mapping.
        **options
            The constructor's keyword options; any other is a TypeError. Those with
            a value per row, such as `weights`, may be the name of a column.
        """
        if not isinstance(formula, str):
            raise TypeError(f"formula must be a string, not {type(formula).__name__}.")
        if not isinstance(eval_env, Mapping):
            caller = sys._getframe(eval_env + 1)
            eval_env = ChainMap(caller.f_locals, caller.f_globals)
        endog = Formula(formula, eval_env, subset, genotypes)
        return cls(endog, data, missing=missing, **options)

    def _headline(self) -> Facts:
        design = self.design
        return [
            ("Response", design.endog_name),
            ("Observations", design.nobs),
            ("Columns", design.layout.n_columns),
        ]

    @property
    def formula(self) -> str | None:
        """The formula, if the model was made from one."""
        return self.design.recipe.formula

    @property
    def endog(self) -> Floats:
        """The response on the fitted rows."""
        return self.design.endog

    @property
    def exog(self) -> Any:
        """The predictors on the fitted rows, with no column added for the intercept."""
        return self.design.matrix.source

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self.design.endog_name

    @property
    def exog_names(self) -> list[Any]:
        """The names of the parameters, the intercept included."""
        return self.design.layout.param_names.tolist()
