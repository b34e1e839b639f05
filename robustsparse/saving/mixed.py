"""The fields of a mixed model: its relatedness, its whitening and its random part."""

from dataclasses import replace
from typing import Any, cast

from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.matrices.whitened import WhitenedMatrix
from robustsparse.mixed.problem import (
    MixedLoss,
    WhitenedLoss,
    WhitenedProblem,
    as_whitened,
)
from robustsparse.mixed.relatedness import (
    ClusterIntercepts,
    ColumnKinship,
    GivenKinship,
    Relatedness,
)
from robustsparse.mixed.reml import Estimate
from robustsparse.path.problem import Problem
from robustsparse.records import Removed
from robustsparse.results.mixed import PenalizedMixedLMResults
from robustsparse.saving.fields import Fields, or_removed, pick, row_values


def describe_relatedness(
    relatedness: Relatedness, with_data: bool, with_predictors: bool
) -> Fields:
    """Return where K comes from. A given one is of no use without the predictors."""
    if isinstance(relatedness, ClusterIntercepts):
        return {"kind": "clusters", "labels": relatedness.labels}
    if isinstance(relatedness, ColumnKinship):
        return {"kind": "columns", "columns": relatedness.index}
    assert isinstance(relatedness, GivenKinship)
    return {
        "kind": "given",
        "labels": row_values(relatedness.labels, with_data),
        "kinship": row_values(relatedness.values, with_data and with_predictors),
    }


def rebuild_relatedness(fields: Fields, model: Any) -> Relatedness:
    """Undo `describe_relatedness`."""
    design, removed = model.design, or_removed(None)
    has_rows = not isinstance(design.endog, Removed)
    roots = model._roots() if has_rows else removed
    if fields["kind"] == "clusters":
        codes = design.per_row["clusters"] if has_rows else removed
        return ClusterIntercepts(codes, fields["labels"], roots)
    if fields["kind"] == "columns":
        return ColumnKinship(design.matrix, fields["columns"], roots)
    return GivenKinship(or_removed(fields["kinship"]), fields["labels"], roots)


def describe_whitening(problem: WhitenedProblem, with_data: bool) -> Fields:
    """Return the estimated share, and what whitening by it made of the data."""
    matrix = cast(WhitenedMatrix, problem.matrix)
    fields = {
        "intercept_factor": matrix.level,
        "column_means": matrix.mean,
        "column_sds": matrix.sd,
    }
    if not with_data or isinstance(problem.loss, Removed):
        return fields | {"estimate": None}
    return fields | {
        "estimate": problem.mixed_loss.estimate._asdict(),
        "estimated_beside": problem.mixed_loss.effect.beside,
        **pick(problem.loss, "response log_det"),
    }


def rebuild_whitening(fields: Fields, problem: Problem, model: Any) -> WhitenedProblem:
    """Undo `describe_whitening`, given the problem before it. Nothing is decomposed."""
    effect = model._random_effect(fields.get("estimated_beside", "clear"))
    loss = whitened = or_removed(None)
    if fields["estimate"]:
        loss = MixedLoss.of(cast(GaussianLoss, problem.loss), effect)
        loss = loss.with_estimate(Estimate(**fields["estimate"]))
        whitened = WhitenedLoss.of(fields["response"], fields["log_det"])
    moments = fields["column_means"], fields["column_sds"]
    matrix = WhitenedMatrix(effect.rotated, loss, fields["intercept_factor"], *moments)
    return as_whitened(replace(problem, loss=loss), matrix, whitened)


def describe_parts(fit: PenalizedMixedLMResults, with_data: bool) -> Fields:
    """Return the rows' fixed and random parts, and the effects that new rows need."""
    with_data = with_data and not isinstance(fit.linear, Removed)
    by_row = isinstance(fit.model.relatedness, GivenKinship)
    return {
        "fixed": fit._fixed if with_data else None,
        "random": fit._random if with_data else None,
        "effects": row_values(fit._effects, with_data or not by_row),
    }


def restore_parts(fit: PenalizedMixedLMResults, fields: Fields) -> None:
    """Undo `describe_parts`."""
    vars(fit).update({f"_{name}": or_removed(x) for name, x in fields.items()})
