"""The fields of a path of solutions, and of the search that chose among them."""

from typing import Any

from robustsparse.fitting import Settings
from robustsparse.matrices import Matrix
from robustsparse.path.problem import FirstStage, Problem
from robustsparse.path.solutions import Solutions, Stop
from robustsparse.records import Removed
from robustsparse.results.path import PenalizedPath
from robustsparse.saving.fields import Fields, or_removed, pick
from robustsparse.saving.mixed import rebuild_whitening
from robustsparse.saving.tables import describe_tables, with_tables
from robustsparse.tuning.choice import Tuning
from robustsparse.tuning.held_out import Fold

SOLUTIONS = """
alphas intercepts coefs losses objective kkt converged alpha_max stop set_aside
"""
SETTINGS = "tol max_iter seed n_jobs progress max_selected cov_type"
SCORES = """
select label alphas gammas mean se n_selected chosen at_edge n_folds n_unscored
"""


def describe_solutions(solutions: Solutions) -> Fields:
    """Return solutions on the standardised columns, one for each alpha.

    "stop" is None, or has a "message" and a "cause": "max_selected", "saturated",
    "no_fixed_point" or "unknown".
    """
    stop = solutions.stop and pick(solutions.stop, "cause message")
    return pick(solutions, SOLUTIONS) | {"stop": stop}


def rebuild_solutions(fields: Fields) -> Solutions:
    """Undo `describe_solutions`."""
    stop: Fields = {"stop": fields["stop"] and Stop(**fields["stop"])}
    return Solutions(**fields | stop)


def describe_path(path: PenalizedPath, complete: bool) -> Fields:
    """Return a path's fields; if it is to be `complete`, with all of its tables."""
    problem = path.problem
    return {
        "gamma": problem.penalty.gamma,
        "centered": problem.intercept,
        "first_stage": problem.first_stage and problem.first_stage._asdict(),
        "solutions": describe_solutions(path.solutions),
        "settings": pick(path.settings, SETTINGS),
        "tables": describe_tables(path, complete),
    }


def rebuild_path(
    fields: Fields, model: Any, matrix: Matrix, scale: Any = None, **trimmed: Any
) -> Any:
    """Undo `describe_path`; `scale` is that of a loss which has one."""
    has_rows = not isinstance(model.design.endog, Removed)
    with_gamma = (p for p in model.penalties if p.gamma == fields["gamma"])
    problem = Problem(
        matrix,
        model._restore_loss(scale) if has_rows else or_removed(None),
        next(with_gamma),
        model.penalty_weights,
        model.l1_ratio,
        model.groups,
        intercept=fields["centered"],
        standardize=model.standardize,
        clusters=model.design.per_row.get("clusters") if has_rows else None,
        bounds=model.bounds,
        first_stage=fields["first_stage"] and FirstStage(**fields["first_stage"]),
    )
    if "whitening" in fields:
        problem = rebuild_whitening(fields["whitening"], problem, model)
    solutions = rebuild_solutions(fields["solutions"])
    path = model._path(problem, solutions, Settings(**fields["settings"]), **trimmed)
    return with_tables(path, fields["tables"])


def describe_tuning(tuning: Tuning, problem: Problem, with_data: bool) -> Fields:
    """Return the scores of a search, and with the data, each fold's solutions."""

    def describe(fold: Fold) -> Fields:
        shares = fold.training.counts / problem.loss.counts
        train = shares > 0 if problem.loss.freq_weights is None else shares
        return {"train": train, **pick(fold, "test intercepts coefs")}

    folds = None
    if with_data and not isinstance(tuning.fold_paths, Removed):
        folds = [list(map(describe, of_gamma)) for of_gamma in tuning.fold_paths]
    place = {"gamma_position": tuning.which, "alpha_position": tuning.index}
    return pick(tuning, SCORES) | place | {"folds": folds}


def rebuild_tuning(fields: Fields, problem: Problem) -> Tuning:
    """Undo `describe_tuning`."""

    def rebuild(fold: Fields) -> Fold:
        training = problem.on_rows(fold["train"]).loss
        return Fold(training, fold["test"], fold["intercepts"], fold["coefs"])

    folds = fields["folds"] and [list(map(rebuild, own)) for own in fields["folds"]]
    return Tuning(
        **{name: fields[name] for name in SCORES.split()},
        which=fields["gamma_position"],
        index=fields["alpha_position"],
        fold_paths=or_removed(folds),
    )
