"""The fields of a model: its options, its design, its recipe and its data."""

import mmap
from typing import Any

import numpy as np

from robustsparse.data import Design, Layout, Recipe
from robustsparse.matrices import Matrix, as_matrix, is_dask_array
from robustsparse.matrices.column_stats import ColumnStats
from robustsparse.matrices.dense import RowSubset
from robustsparse.matrices.unsaved import UnsavedMatrix
from robustsparse.models.glm import PenalizedGLM
from robustsparse.models.high_breakdown import HighBreakdownModel
from robustsparse.models.least_quantile import LeastQuantile
from robustsparse.models.least_trimmed import LeastTrimmedSquares
from robustsparse.models.ols import PenalizedOLS
from robustsparse.models.penalized_lts import PenalizedLTS
from robustsparse.models.phreg import PenalizedPHReg
from robustsparse.models.quantreg import PenalizedQuantReg
from robustsparse.models.rlm import PenalizedRLM
from robustsparse.penalties import make_penalty
from robustsparse.records import Removed
from robustsparse.robust.problem import RobustProblem
from robustsparse.saving.fields import Fields, or_removed, pick

# Each kind's class, and the options that are its own.
KINDS: dict[str, tuple[Any, str]] = {
    "least squares": (PenalizedOLS, ""),
    "generalised linear": (PenalizedGLM, "family family_parameter"),
    "proportional hazards": (PenalizedPHReg, "ties"),
    "huber": (PenalizedRLM, "t scale"),
    "quantile": (PenalizedQuantReg, "q"),
    "sparse trimmed squares": (PenalizedLTS, "h"),
    "least trimmed squares": (LeastTrimmedSquares, "h"),
    "least quantile of squares": (LeastQuantile, "q"),
}
PENALTY_OPTIONS = "l1_ratio penalty_weights groups group_names standardize bounds"
LAYOUT = "n_columns labels intercept intercept_column term_labels term_widths"
COUNTS = "n_given nobs n_dropped n_zero_weight"


def has_predictors(matrix: Matrix) -> bool:
    """Tell whether a matrix is in memory, and so can be saved."""
    source = matrix.source
    source = source.array if isinstance(source, RowSubset) else source
    while isinstance(source, np.ndarray):
        source = source.base
    return not (isinstance(source, mmap.mmap | Removed) or is_dask_array(source))


def describe_model(model: Any, with_data: bool) -> Fields:
    """Return the fields `model`, `design`, `recipe` and `data`."""
    name = next(name for name, (cls, _) in KINDS.items() if isinstance(model, cls))
    options, design = pick(model, KINDS[name][1]), model.design
    if isinstance(model, HighBreakdownModel):
        options["columns_fitted"] = model._problem.positions
    else:
        options |= pick(model, PENALTY_OPTIONS)
        options["penalty"] = model.penalties[0].name
        options["gammas"] = [penalty.gamma for penalty in model.penalties]
    with_data = with_data and not isinstance(design.endog, Removed)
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
    if not isinstance(model, HighBreakdownModel):
        name, gammas = options.pop("penalty"), options.pop("gammas")
        model.penalties = [make_penalty(name, gamma) for gamma in gammas]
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


def _rebuild_design(document: Fields) -> Design:
    fields, data = document["design"], document["data"]
    predictors = data and data["predictors"]
    data = data or dict.fromkeys(
        ["response", "per_row", "labels", "positions"], Removed()
    )
    design = Design(
        endog=data["response"],
        matrix=rebuild_matrix(fields["columns"], fields["nobs"], predictors),
        layout=Layout(**fields["layout"]),
        recipe=Recipe.from_plain(document["recipe"]),
        endog_name=fields["response"],
        endog_levels=fields["response_levels"],
        per_row=data["per_row"],
        given_index=data["labels"],
        kept=data["positions"],
        **{name: fields[name] for name in f"{COUNTS} has_totals empty_columns".split()},
    )
    vars(design)["n_clusters"] = fields["n_clusters"]
    return design
