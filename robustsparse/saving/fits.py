"""The fields of each kind of results."""

from typing import Any, NamedTuple

from robustsparse.exceptions import warn
from robustsparse.inference.sandwich import TermTest
from robustsparse.records import Removed
from robustsparse.results.aliased import FullRankResults
from robustsparse.results.base import Results, as_document
from robustsparse.results.best_subset import BestSubsetResults
from robustsparse.results.bounded import BoundedResults
from robustsparse.results.high_breakdown import HighBreakdownResults
from robustsparse.results.least_quantile import LeastQuantileResults
from robustsparse.results.least_trimmed import LeastTrimmedSquaresResults
from robustsparse.results.mixed import PenalizedMixedLMResults
from robustsparse.results.penalized import PenalizedResults
from robustsparse.results.penalized_lts import PenalizedLTSResults
from robustsparse.results.trimmed_path import TrimmedResults
from robustsparse.results.wald import MMResults, WaldResults
from robustsparse.robust.outliers.errors import Errors
from robustsparse.saving import mixed, models, paths
from robustsparse.saving.fields import Fields, or_removed, pick, row_values
from robustsparse.saving.tables import describe_tables, is_at_hand, with_tables

PROOF = "status lower_bound method run_objectives work_needed"


@as_document.register
def _describe(fit: Results, remove_data: bool) -> Fields:
    matrix = fit.model.design.matrix
    is_needed = not (
        isinstance(fit, FullRankResults) or isinstance(matrix.source, Removed)
    )
    if is_needed and "stats" in vars(matrix) and matrix.changed():
        warn(
            "exog has changed since the fit. The file has the estimates, but whatever "
            "needs exog and is not yet computed, such as a first summary(), will raise "
            "an error. Restore exog, and save again."
        )
    complete = remove_data or not models.has_predictors(matrix)
    return _Writer(not remove_data, complete).document(fit)


class _Writer(NamedTuple):
    """Describes fits. One without its data must be `complete` in its tables."""

    with_data: bool
    complete: bool

    def document(self, fit: Results) -> Fields:
        return models.describe_model(fit.model, self.with_data) | {"fit": self.fit(fit)}

    def fit(self, fit: Results) -> Fields:
        own = self._own_fields(fit)
        if isinstance(fit, PenalizedMixedLMResults):
            own["parts"] = mixed.describe_parts(fit, self.with_data)
            if "path" in own:
                whitening = mixed.describe_whitening(fit.path.problem, self.with_data)
                own["path"]["whitening"] = whitening
        return {
            **own,
            **pick(fit, "intercept slopes converged"),
            "linear": row_values(fit.linear, self.with_data),
            "tables": describe_tables(fit, self.complete),
        }

    def _own_fields(self, fit: Results) -> Fields:
        match fit:
            case PenalizedResults(refit_of=None):
                tuning = fit.tuning
                return {
                    "kind": "penalised",
                    "solution": paths.describe_solutions(fit.solution),
                    "path": paths.describe_path(fit.path, self.complete),
                    "tuning": tuning
                    and paths.describe_tuning(tuning, fit.problem, self.with_data),
                    "error_factor": fit.error_factor,
                    "loss_scale": _loss_scale(fit),
                }
            case PenalizedResults(refit_of=PenalizedResults() as original):
                solution = paths.describe_solutions(fit.solution)
                return {"kind": "refit", "solution": solution, "of": self.fit(original)}
            case TrimmedResults(path=path):
                return {
                    "kind": "trimmed",
                    "step": fit.step,
                    "path": paths.describe_path(path, self.complete),
                    "columns": models.describe_columns(path.problem.matrix),
                    "convex": path.convex,
                    "subsets": row_values(path.subsets, self.with_data),
                    "remote": row_values(path.remote, self.with_data),
                }
            case PenalizedLTSResults():
                return {
                    "kind": "trimmed and reweighted",
                    "raw": self.fit(fit.raw),
                    "reweighted": self.document(fit.reweighted),
                    "scale": fit.scale,
                    "inliers": row_values(fit.inliers, self.with_data),
                }
            case WaldResults(errors=errors):
                tests: Any = errors.term_tests
                is_mm = isinstance(fit, MMResults)
                return pick(
                    fit, "scale df_resid cov_type" + " scale_capped" * is_mm
                ) | {
                    "kind": "mm" if is_mm else "reweighted",
                    "cov_root": errors.root,
                    "covariances": errors.covariances,
                    "df": errors.df,
                    "term_tests": tests and [test._asdict() for test in tests],
                    "weights": row_values(fit.row_weights, self.with_data),
                }
            case BestSubsetResults():
                return pick(fit, "size select by_size") | {
                    "kind": "subset",
                    "regression": self.fit(fit.regression),
                    **_describe_proof(fit),
                }
            case LeastTrimmedSquaresResults():
                return self._raw_fields(fit) | {
                    "kind": "search",
                    "n_starts": fit.n_starts,
                    **_describe_proof(fit),
                }
            case LeastQuantileResults():
                proof = _describe_proof(fit) | {"big_m": fit.big_m}
                return self._raw_fields(fit) | {"kind": "proof", **proof}
        raise TypeError(f"cannot save a {type(fit).__name__}")

    def _raw_fields(self, fit: HighBreakdownResults) -> Fields:
        # The flags come from the solver's own coordinates, which are not saved.
        is_at_hand(fit, "outliers", complete=True)
        is_at_hand(fit, "scale", complete=True)
        refits = {"reweighted": "_reweighted", "mm": "mm"}
        return {
            "residual_size": fit.level,
            "cov_type": fit.cov_type,
            "refits": {
                name: self.fit(getattr(fit, attribute))
                for name, attribute in refits.items()
                if is_at_hand(fit, attribute, self.complete)
            },
        }


def _loss_scale(fit: PenalizedResults) -> float | None:
    """Return the one number, if any, that the loss needs besides the data."""
    if isinstance(fit, PenalizedMixedLMResults):  # Its scale is only a result.
        return None
    names = "family_parameter", "scale", "sparsity"
    return next(
        (getattr(fit, name) for name in names if hasattr(type(fit), name)), None
    )


def rebuild(document: Fields) -> Any:
    """Return the results that a file's fields describe."""
    return _rebuild_fit(document["fit"], models.rebuild_model(document))


def _rebuild_fit(fields: Fields, model: Any) -> Any:
    cls, own = _own_fields(fields, model)
    fit = cls(
        model=model,
        intercept=fields["intercept"],
        slopes=fields["slopes"],
        linear=or_removed(fields["linear"]),
        converged=fields["converged"],
        **own,
    )
    for name, refit in fields.get("refits", {}).items():
        vars(fit)["mm" if name == "mm" else "_reweighted"] = _rebuild_fit(refit, model)
    if "parts" in fields:
        mixed.restore_parts(fit, fields["parts"])
    return with_tables(fit, fields["tables"])


def _own_fields(fields: Fields, model: Any) -> tuple[Any, Fields]:
    """Return the class of a fit, and its constructor's arguments beyond the usual."""
    match fields["kind"]:
        case "penalised":
            matrix, scale = model.design.matrix, fields["loss_scale"]
            path = paths.rebuild_path(fields["path"], model, matrix, scale)
            return model._results_class, {
                "path": path,
                "solution": paths.rebuild_solutions(fields["solution"]),
                "tuning": fields["tuning"]
                and paths.rebuild_tuning(fields["tuning"], path.problem),
                "error_factor": fields["error_factor"],
            }
        case "refit":
            original = _rebuild_fit(fields["of"], model)
            solution = paths.rebuild_solutions(fields["solution"])
            shared = pick(original, "path tuning error_factor")
            return type(original), shared | {"solution": solution, "refit_of": original}
        case "trimmed":
            path = paths.rebuild_path(
                fields["path"],
                model,
                models.rebuild_matrix(fields["columns"], model.design.nobs),
                subsets=or_removed(fields["subsets"]),
                remote=or_removed(fields["remote"]),
                convex_on_subsets=fields["convex"],
            )
            return TrimmedResults, {"path": path, "step": fields["step"]}
        case "subset":
            regression = _rebuild_fit(fields["regression"], model._as_penalized())
            subset = {name: fields[name] for name in ("size", "select", "by_size")}
            subset |= _rebuild_proof(fields)
            return BestSubsetResults, subset | {"regression": regression}
        case "trimmed and reweighted":
            return PenalizedLTSResults, {
                "raw": _rebuild_fit(fields["raw"], model),
                "reweighted": rebuild(fields["reweighted"]),
                "scale": fields["scale"],
                "inliers": or_removed(fields["inliers"]),
            }
    problem = model._problem
    own: Fields = {"problem": problem, "cov_type": fields["cov_type"]}
    if fields["kind"] in ("reweighted", "mm"):
        tests = fields["term_tests"] and [TermTest(**t) for t in fields["term_tests"]]
        if "scale_capped" in fields:
            own["scale_capped"] = fields["scale_capped"]
        pair = fields.get("covariances")
        return MMResults if fields["kind"] == "mm" else WaldResults, own | {
            "scale": fields["scale"],
            "df_resid": fields["df_resid"],
            "errors": Errors(fields["cov_root"], fields["df"], tests, pair),
            "row_weights": or_removed(fields["weights"]),
        }
    own |= {"level": fields["residual_size"], "_coef": Removed()}
    if not isinstance(problem.whitened, Removed):
        params = model.design.layout.arrange(fields["intercept"], fields["slopes"])
        own["_coef"] = problem.to_coef(params)
    own |= _rebuild_proof(fields)
    if fields["kind"] == "search":
        return LeastTrimmedSquaresResults, own | {"n_starts": fields["n_starts"]}
    return LeastQuantileResults, own | {"big_m": fields["big_m"]}


def _describe_proof(fit: BoundedResults) -> Fields:
    return pick(fit, PROOF) | {"history": fit.trace}


def _rebuild_proof(fields: Fields) -> Fields:
    return {name: fields[name] for name in PROOF.split()} | {"trace": fields["history"]}
