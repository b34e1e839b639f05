"""The fields of a model: its options, its design, its recipe and its data."""

from typing import Any

import numpy as np

from robustsparse.data import Design, Layout, Recipe
from robustsparse.genomics.recipe import GenotypeRecipe, Panel, panel_of
from robustsparse.matrices import Matrix, as_matrix, is_dask_array, is_mapped
from robustsparse.matrices.column_stats import ColumnStats
from robustsparse.matrices.dense import RowSubset
from robustsparse.matrices.joined import JoinedMatrix
from robustsparse.matrices.packed.calls import PackedCalls
from robustsparse.matrices.unsaved import UnsavedMatrix
from robustsparse.models.best_subset import BestSubset
from robustsparse.models.glm import PenalizedGLM
from robustsparse.models.high_breakdown import HighBreakdownModel
from robustsparse.models.least_quantile import LeastQuantile
from robustsparse.models.least_trimmed import LeastTrimmedSquares
from robustsparse.models.mixed import PenalizedMixedLM
from robustsparse.models.mnlogit import PenalizedMNLogit
from robustsparse.models.ols import PenalizedOLS
from robustsparse.models.penalized_lts import PenalizedLTS
from robustsparse.models.phreg import PenalizedPHReg
from robustsparse.models.quantreg import PenalizedQuantReg
from robustsparse.models.rlm import PenalizedRLM
from robustsparse.penalties import make_penalty
from robustsparse.records import Removed
from robustsparse.robust.problem import RobustProblem
from robustsparse.saving.fields import Fields, or_removed, pick
from robustsparse.saving.mixed import describe_relatedness, rebuild_relatedness

# Each kind's class, and the options that are its own.
KINDS: dict[str, tuple[Any, str]] = {
    "least squares": (PenalizedOLS, ""),
    "linear mixed": (PenalizedMixedLM, ""),
    "generalised linear": (PenalizedGLM, "family family_parameter"),
    "multinomial": (PenalizedMNLogit, ""),
    "proportional hazards": (PenalizedPHReg, "ties"),
    "huber": (PenalizedRLM, "t scale"),
    "quantile": (PenalizedQuantReg, "q"),
    "sparse trimmed squares": (PenalizedLTS, "h"),
    "best subset": (BestSubset, "ridge penalty_weights groups group_names"),
    "least trimmed squares": (LeastTrimmedSquares, "h"),
    "least quantile of squares": (LeastQuantile, "q"),
}
PENALTY_OPTIONS = (
    "l1_ratio penalty_weights groups group_names standardize bounds adaptive"
)
LAYOUT = "n_columns labels intercept intercept_column term_labels term_widths"
PANEL = "variants is_named means missing_code dosages n_relatives"
UNMATCHED = "n_rows_unmatched n_samples_unmatched"
COUNTS = "n_given nobs n_dropped n_zero_weight"


def has_predictors(matrix: Matrix) -> bool:
    """Tell whether a matrix is in memory, and so can be saved."""
    source = (matrix.right if isinstance(matrix, JoinedMatrix) else matrix).source
    return not (
        is_mapped(source)
        or is_dask_array(source)
        or isinstance(source, PackedCalls | Removed)
    )


def describe_model(model: Any, with_data: bool) -> Fields:
    """Return the fields `model`, `design`, `recipe`, `genotypes` and `data`."""
    name = next(name for name, (cls, _) in KINDS.items() if isinstance(model, cls))
    options, design = pick(model, KINDS[name][1]), model.design
    if isinstance(model, HighBreakdownModel):
        options["columns_fitted"] = model._problem.positions
    elif not isinstance(model, BestSubset):
        options |= pick(model, PENALTY_OPTIONS)
        options["penalty"] = model.penalties[0].name
        options["gammas"] = [penalty.gamma for penalty in model.penalties]
    panel = panel_of(design.recipe)
    with_data = with_data and not isinstance(design.endog, Removed)
    if isinstance(model, PenalizedMixedLM):
        saved = with_data, has_predictors(design.matrix)
        options["relatedness"] = describe_relatedness(model.relatedness, *saved)
    return {
        "model": {"kind": name, **options},
        "design": {
            "response": design.endog_name,
            "response_levels": design.endog_levels,
            **pick(design, f"{COUNTS} has_totals empty_columns n_clusters"),
            "layout": pick(design.layout, LAYOUT),
            "columns": describe_columns(design.matrix),
        },
        "recipe": design.recipe.to_plain(),
        "genotypes": panel and pick(panel, f"{PANEL} {UNMATCHED}"),
        "data": _describe_data(model) if with_data else None,
    }


def describe_columns(matrix: Matrix) -> Fields:
    """Return what is known of a matrix's columns without its rows."""
    stats = pick(matrix.stats, "center scale constant n_filled")
    return stats | {
        "checksum": matrix.stats.fingerprint,
        "missing_code": matrix.missing_code,
    }


def _describe_data(model: Any) -> Fields:
    design, matrix = model.design, model.design.matrix
    covariates = None
    if isinstance(matrix, JoinedMatrix) and has_predictors(matrix):
        covariates, matrix = matrix.left.source, matrix.right
    predictors = matrix.source if has_predictors(matrix) else None
    if isinstance(predictors, RowSubset):
        predictors = np.asarray(predictors)
    if isinstance(model, HighBreakdownModel) and (
        predictors is None or matrix.changed()
    ):
        predictors = np.tile(matrix.center, (design.nobs, 1))
        predictors[:, model._problem.positions] = model._problem.predictors.T
    return {
        "response": design.endog,
        "predictors": predictors,
        "covariates": covariates,
        "per_row": design.per_row,
        "labels": design.given_index,
        "positions": design.kept,
    }


def rebuild_model(document: Fields) -> Any:
    """Undo `describe_model`."""
    options, design = dict(document["model"]), _rebuild_design(document)
    cls, own = KINDS[options.pop("kind")]
    # The constructor would check the data again, which may not be there.
    model = object.__new__(cls)
    model.design = design
    if isinstance(model, BestSubset):
        vars(model).update(options)
        return model
    if not isinstance(model, HighBreakdownModel):
        name, gammas = options.pop("penalty"), options.pop("gammas")
        model.penalties = [make_penalty(name, gamma) for gamma in gammas]
        if isinstance(model, PenalizedMixedLM):
            options["relatedness"] = rebuild_relatedness(options["relatedness"], model)
        vars(model).update(options)
        return model
    keep, positions = options[own], options["columns_fitted"]
    if document["data"] is None:
        model._problem = RobustProblem(
            design=design,
            predictors=or_removed(None),
            positions=positions,
            whitened=or_removed(None),
            keep=keep,
        )
    else:
        model._problem = RobustProblem.read(design, positions, lambda _: keep)
    return model


def rebuild_matrix(columns: Fields, nobs: int, predictors: Any = None) -> Matrix:
    """Return a matrix that is standardised as it was, with or without its rows."""
    center, code = columns["center"], columns["missing_code"]
    if predictors is None:
        matrix: Matrix = UnsavedMatrix((nobs, center.size), code)
    else:
        matrix = as_matrix(predictors, code)
    vars(matrix)["stats"] = ColumnStats(
        center,
        columns["scale"],
        columns["constant"],
        np.ones(center.size, bool),
        columns["n_filled"],
        columns["checksum"],
    )
    return matrix


def _rebuild_joined(columns: Fields, data: Fields, code: float | None) -> Matrix:
    """Return covariates beside genotypes, standardised as they were."""
    left, names = as_matrix(data["covariates"]), ("center", "scale", "constant")
    nobs, split = left.shape
    own = {name: columns[name][split:] for name in names}
    # An edit to either part before the save now shows as one to the genotypes.
    own["checksum"] = columns["checksum"] ^ left.stats.fingerprint
    own["missing_code"] = code
    return JoinedMatrix(left, rebuild_matrix(columns | own, nobs, data["predictors"]))


def _rebuild_design(document: Fields) -> Design:
    fields, data = document["design"], document["data"]
    recipe, panel = Recipe.from_plain(document["recipe"]), document["genotypes"]
    if panel:
        recipe = GenotypeRecipe.beside(recipe, Panel(**panel))
    if data and data["covariates"] is not None:
        matrix = _rebuild_joined(fields["columns"], data, panel["missing_code"])
    else:
        predictors = data and data["predictors"]
        matrix = rebuild_matrix(fields["columns"], fields["nobs"], predictors)
    data = data or dict.fromkeys(
        ["response", "per_row", "labels", "positions"], Removed()
    )
    design = Design(
        endog=data["response"],
        matrix=matrix,
        layout=Layout(**fields["layout"]),
        recipe=recipe,
        endog_name=fields["response"],
        endog_levels=fields["response_levels"],
        per_row=data["per_row"],
        given_index=data["labels"],
        kept=data["positions"],
        **{name: fields[name] for name in f"{COUNTS} has_totals empty_columns".split()},
    )
    vars(design)["n_clusters"] = fields["n_clusters"]
    return design
