"""Files of format 1, which hold the objects of release 0.1.0 attribute by attribute.

`migrate` turns one into the fields of format 2. The names on the right of each line
here are those of that release, and must never follow a change to the code.
"""

import dis
import opcode
import pickletools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from robustsparse.archive.encoding import Decoder
from robustsparse.data.formula.portable import PYTHON
from robustsparse.matrices import as_matrix
from robustsparse.saving.fields import Fields, pick

# Each model's kind, and the attributes of its own options.
MODELS = {
    "PenalizedOLS": ("least squares", {}),
    "PenalizedGLM": ("generalised linear", {"family": "family"}),
    "PenalizedPHReg": ("proportional hazards", {"ties": "ties"}),
    "PenalizedRLM": ("huber", {"t": "t", "scale": "scale"}),
    "PenalizedQuantReg": ("quantile", {"q": "q"}),
    "PenalizedLTS": ("sparse trimmed squares", {"h": "h"}),
    "LeastTrimmedSquares": ("least trimmed squares", {"h": "keep"}),
    "LeastQuantile": ("least quantile of squares", {"q": "keep"}),
}
UNCHANGED = """
nobs llf convex cv prsquared null_deviance pearson_chi2 diverging n_events concordance
raw_scale outliers
"""
TABLES = {name: name for name in UNCHANGED.split()} | {
    "local_mfdr": "_local_rates",
    "expected_false_and_mfdr": "_false_discoveries",
    "gradient_and_twins": "_pulls",
    "residual_and_total_rms": "_spreads",
    "mean_by_stratum": "_stratum_means",
}
SOLUTIONS = "alphas intercepts coefs losses objective kkt converged alpha_max stop"


def migrate(manifest: Fields, read_array: Callable[[int], np.ndarray]) -> Fields:
    """Return the fields of format 2 that say the same as a file of format 1."""
    return _document(_Objects(manifest["objects"], read_array).decode(manifest["root"]))


class _Objects(Decoder):
    """Reads each object as its attributes and `cls`, and rows not saved as None."""

    def __init__(self, entries: list[Fields], read_array: Callable[[int], Any]) -> None:
        super().__init__(read_array)
        self._entries, self._made = entries, dict[int, SimpleNamespace]()

    def decode(self, plain: Any) -> Any:
        if not isinstance(plain, dict):
            return super().decode(plain)
        ((kind, parts),) = plain.items()
        if kind == "removed":
            return None
        if kind == "call":  # A named tuple.
            return self.decode(parts[1:])
        if kind != "object":
            return self.join(kind, parts)
        if parts not in self._made:
            entry = self._entries[parts]
            made = self._made[parts] = SimpleNamespace(
                cls=entry["class"].split(".")[-1]
            )
            vars(made).update({k: self.decode(v) for k, v in entry["state"].items()})
        return self._made[parts]


def _document(fit: Any) -> Fields:
    model, design = fit.model, fit.model.design
    kind, own = MODELS[model.cls]
    options = {name: getattr(model, attribute) for name, attribute in own.items()}
    if model.cls == "PenalizedGLM":
        options["family_parameter"] = None
    predictors = _predictors(design.matrix)
    if hasattr(model, "whitened"):
        options["columns_fitted"] = model._positions
        if model.predictors is not None:
            predictors = np.tile(design.matrix.survey.center, (design.nobs, 1))
            predictors[:, model._positions] = model.predictors.T
    else:
        options |= pick(model, "l1_ratio penalty_weights groups standardize")
        options |= {"bounds": None, "adaptive": False}
        options["penalty"] = model.penalties[0].cls.lower()
        options["gammas"] = [getattr(p, "gamma", None) for p in model.penalties]
        options["group_names"] = _group_names(model.groups, design.layout)
    data = {
        "response": design.endog,
        "predictors": predictors,
        "covariates": None,
        "per_row": design.per_row,
        "labels": design.given_index,
        "positions": design.kept,
    }
    layout = "n_columns labels intercept intercept_column term_labels term_widths"
    recipe = "n_columns formula columns option_columns option_levels missing_code fill"
    return {
        "model": {"kind": kind, **options},
        "design": {
            "response": design.endog_name,
            "response_levels": design.endog_levels,
            **pick(design, "n_given nobs n_dropped n_zero_weight"),
            "has_totals": False,
            "n_clusters": 0,
            "empty_columns": (),
            "layout": pick(design.layout, layout),
            "columns": _columns(design.matrix, predictors),
        },
        "recipe": _date_pickles(pick(design.recipe, recipe)),
        "genotypes": None,
        "data": None if design.endog is None else data,
        "fit": _fit(fit),
    }


def _predictors(matrix: Any) -> Any:
    source = matrix.source
    if isinstance(source, SimpleNamespace):  # Some rows of a large array.
        return None if source.array is None else source.array[source.rows]
    return source


def _columns(matrix: Any, predictors: Any) -> Fields:
    """Describe the columns. The old checksum depended on the CPU, so take a new one."""
    old, checksum = matrix.survey, -1
    if predictors is not None:
        new = as_matrix(predictors, matrix.missing_code).stats
        slack = 1e-9 * old.scale + 1e-14 * np.abs(old.center)
        moved = np.abs([new.center - old.center, new.scale - old.scale]) > slack
        checksum = -1 if moved.any() else new.fingerprint
    described = pick(old, "center scale constant n_filled")
    return described | {"checksum": checksum, "missing_code": matrix.missing_code}


def _group_names(groups: Any, layout: Any) -> list[str] | None:
    """Name each group by its first column, unless the groups are the terms."""
    widths = layout.term_widths or [1] * layout.n_columns
    if groups is None or np.array_equal(groups, np.arange(len(widths)).repeat(widths)):
        return None
    firsts = np.unique(groups, return_index=True)[1]
    return [layout.labels[j] if layout.labels else f"x{j + 1}" for j in firsts]


def _fit(fit: Any) -> Fields:
    shared = pick(fit, "intercept slopes converged linear") | {"tables": _tables(fit)}
    if hasattr(fit, "solution"):
        shared["solution"] = _solutions(fit.solution)
        if fit.refit_of is not None:
            return shared | {"kind": "refit", "of": _fit(fit.refit_of)}
        has_tests = "_evidence" in vars(fit)
        return shared | {
            "kind": "penalised",
            # Tests that the file lacks are computed afresh, by today's default.
            "path": _path(fit.path, "nonrobust" if has_tests else "robust"),
            "tuning": fit.tuning and _tuning(fit.tuning),
            "error_factor": fit.error_factor,
            "loss_scale": _loss_scale(fit.path.problem.loss),
        }
    if fit.cls == "TrimmedResults":
        return shared | {
            "kind": "trimmed",
            "step": fit.step,
            "path": _path(fit.path, "nonrobust"),
            "columns": _columns(fit.path.problem.matrix, None),
            "convex": fit.path.convex_on_subsets,
            **pick(fit.path, "subsets remote"),
        }
    if fit.cls == "PenalizedLTSResults":
        parts = {"raw": _fit(fit.raw), "reweighted": _document(fit.reweighted)}
        parts |= pick(fit, "scale inliers")
        return shared | parts | {"kind": "trimmed and reweighted"}
    shared["cov_type"] = "nonrobust"
    if hasattr(fit, "cov_root"):
        shared |= pick(fit, "scale df_resid cov_root")
        return shared | {
            "kind": "mm" if fit.cls == "MMResults" else "reweighted",
            "df": np.full(fit.cov_root.shape[1], float(fit.df_resid)),
            "term_tests": None,
            "weights": getattr(fit, "row_weights", None),
        }
    shared["residual_size"] = fit.level
    shared["refits"] = {
        name.lstrip("_"): _fit(getattr(fit, name))
        for name in ("_reweighted", "mm")
        if hasattr(fit, name)
    }
    shared |= {"run_objectives": np.zeros(0), "work_needed": np.inf}
    if fit.cls == "LeastTrimmedSquaresResults":
        objective = fit.model.keep * fit.level * fit.level
        return shared | {
            "kind": "search",
            "n_starts": fit.n_starts,
            "method": "fast",
            "status": "heuristic" if fit.level else "optimal",
            "lower_bound": 0.0,
            "history": np.array([[np.nan, objective, 0.0]]),
        }
    proof = pick(fit, "status lower_bound big_m method")
    return shared | proof | {"kind": "proof", "history": fit.trace}


def _solutions(trace: Any) -> Fields:
    stop = trace.stop and {"cause": "unknown", "message": trace.stop}
    return pick(trace, SOLUTIONS) | {"stop": stop, "set_aside": ()}


def _loss_scale(loss: Any) -> float | None:
    scale = getattr(loss, "scale", getattr(loss, "sparsity", None))
    return getattr(scale, "value", scale)


def _path(path: Any, cov_type: str) -> Fields:
    settings = pick(path.settings, "tol max_iter seed n_jobs progress max_selected")
    return {
        "gamma": getattr(path.problem.penalty, "gamma", None),
        "first_stage": None,
        "centered": path.problem.intercept,
        "solutions": _solutions(path.trace),
        "settings": settings | {"cov_type": cov_type},
        "tables": _tables(path),
    }


def _tuning(tuning: Any) -> Fields:
    folds = tuning.fold_paths and [
        [
            {"train": f.training.weights > 0, **pick(f, "test intercepts coefs")}
            for f in own
        ]
        for own in tuning.fold_paths
    ]
    scores = "select label alphas gammas mean se n_selected chosen at_edge n_folds"
    place = {"gamma_position": tuning.which, "alpha_position": tuning.index}
    return pick(tuning, scores) | place | {"folds": folds, "n_unscored": 0}


def _tables(holder: Any) -> Fields:
    state = vars(holder)
    tables = {name: state[old] for name, old in TABLES.items() if old in state}
    if "level" in state and "scale" in state:
        tables["scale"] = holder.scale
    if "solution" in state and (scale := _loss_scale(holder.path.problem.loss)):
        tables["scale" if holder.cls == "PenalizedRLMResults" else "sparsity"] = scale
    if summary := state.get("_usual_summary"):
        frames = [pick(table, "frame title max_rows") for table in summary.tables]
        tables["summary"] = pick(summary, "title facts notes") | {"tables": frames}
    if evidence := state.get("_evidence"):
        tables["tests"] = pick(
            evidence, "estimates errors n_tests n_searched separating"
        ) | {
            "df": np.full(evidence.errors.shape, evidence.df),
            "columns": (holder.refit_of or holder).solution.coefs.indices,
            "is_full": len(evidence.errors) == 1,
            "signals": None,
            "term_tests": None,
        }
    if baseline := state.get("_baseline"):
        names = "stratum", "time", "log_increment"
        tables["baseline_hazard"] = dict(zip(names, baseline, strict=True))
    return tables


def _date_pickles(packed: Any) -> Any:
    """Mark each pickled function with the Python that can run it, if this one can."""
    if isinstance(packed, list):
        return list(map(_date_pickles, packed))
    if not isinstance(packed, dict):
        return packed
    if set(packed) == {"pickle"}:
        runs = all(map(_is_our_bytecode, _bytecodes(packed["pickle"])))
        return packed | {"python": PYTHON if runs else "of another version"}
    return {key: _date_pickles(value) for key, value in packed.items()}


def _bytecodes(pickled: bytes) -> list[bytes]:
    """Return the bytecode in a pickle, which follows a code object's six counts."""
    found, n_integers = [], 0
    for _, argument, _ in pickletools.genops(pickled):
        if isinstance(argument, bytes) and n_integers >= 6:
            found.append(argument)
        n_integers = n_integers + 1 if isinstance(argument, int) else 0
    return found


def _is_our_bytecode(code: bytes) -> bool:
    """Tell whether each instruction is known here, and has this version's padding."""
    padding: Any = opcode._inline_cache_entries  # type: ignore[attr-defined]
    operations, names, k = code[::2], [], 0
    while k < len(operations):
        name = dis.opname[operations[k]]
        size = (
            padding.get(name, 0)
            if isinstance(padding, dict)
            else padding[operations[k]]
        )
        if (
            name not in dis.opmap
            or name == "CACHE"
            or operations[k + 1 :][:size] != bytes(size)
        ):
            return False
        names.append(name)
        k += 1 + size
    return "RESUME" in names
