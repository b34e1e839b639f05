"""Running the path engine with one fit's settings, for models and results alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.arrays import Floats
from robustsparse.checks import require_count, require_share
from robustsparse.data import Design
from robustsparse.exceptions import warn
from robustsparse.inference.sandwich import COV_TYPES
from robustsparse.matrices import is_dask_array
from robustsparse.matrices.tiling import batches
from robustsparse.mixed.folds import WhitenedPathSolver
from robustsparse.mixed.problem import WhitenedProblem
from robustsparse.path.engine import PathSolver
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.runtime.parallel import backend_is_chosen, count_workers, own_threads
from robustsparse.runtime.progress import Progress
from robustsparse.tuning.choice import Tuning
from robustsparse.tuning.distributed import DistributedPathSolver
from robustsparse.tuning.folds import N_FOLDS, make_splits
from robustsparse.tuning.held_out import Fold

TOL = 1e-5
POLISH_TOL = 1e-8
MAX_ITER = 100_000
ALPHAS_NAMED = 5


@dataclass(frozen=True)
class Settings:
    """How one call of `fit` or `fit_path` runs."""

    tol: float
    max_iter: int
    seed: int | None
    n_jobs: int | None
    progress: bool | None
    max_selected: int | None = None
    cov_type: str = "robust"

    def __post_init__(self) -> None:
        require_share("tol", self.tol)
        require_count("max_iter", self.max_iter, 1)
        for name in ("seed", "max_selected"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), 0)
        count_workers(self.n_jobs)
        check_cov_type(self.cov_type)
        # A NumPy scalar of another width would compile the kernels again.
        vars(self).update(tol=float(self.tol), max_iter=int(self.max_iter))

    def unlimited(self) -> "Settings":
        """Return these settings with no limit on the columns selected."""
        return replace(self, max_selected=None)

    def solver(self, problems: list[Problem]) -> PathSolver:
        """Return what follows the paths of the full data and of any folds."""
        has_folds = problems[-1].parent is not None
        # A Dask array stays where it is, and the folds share each pass over it.
        source = problems[0].matrix.source
        in_dask = has_folds and is_dask_array(getattr(source, "genotypes", source))
        spread = has_folds and backend_is_chosen() and not in_dask
        kind = DistributedPathSolver if spread else PathSolver
        if has_folds and isinstance(problems[0], WhitenedProblem):
            kind = WhitenedPathSolver
        return kind(
            problems,
            tol=self.tol,
            max_iter=self.max_iter,
            max_selected=self.max_selected,
            n_jobs=self.n_jobs,
        )


def check_cov_type(cov_type: Any) -> None:
    """Raise unless this names a kind of standard error."""
    if cov_type not in COV_TYPES:
        raise ValueError(f"cov_type must be one of {list(COV_TYPES)}, not {cov_type!r}")


def follow(solver: PathSolver, grid: Floats, settings: Settings) -> Solutions:
    """Return the solutions of a solver's one problem along a grid."""
    with Progress("Following the path", grid.size, settings.progress) as bar:
        solver.advance(grid, bar.tick)
    (solutions,) = solver.paths()
    return require_start(solutions)


def require_start(solutions: Solutions) -> Solutions:
    """Return a path's solutions, unless there are none."""
    if solutions.alphas.size == 0:
        raise ValueError(f"the path ended before its first alpha: {solutions.stop}")
    return solutions


def polish(
    solver: PathSolver,
    path: Solutions,
    alpha: float,
    tol: float,
    behind: Sequence[Solutions],
    tuning: Tuning | None,
    is_harmless: bool,
) -> tuple[Solutions, bool]:
    """Return the exact solution at `alpha`, from the nearest larger one of the `path`.

    Also tell whether it converged, as did the paths `behind` it. An early end of the
    path gives a warning unless it `is_harmless`.
    """
    index = max(int(np.count_nonzero(path.alphas >= alpha)) - 1, 0)
    # Near separation, coefficients err by far more than the residual: aim lower.
    aim = min(tol, POLISH_TOL / 100)
    solution = solver.solve(alpha, path, index, tuning.which if tuning else 0, aim)
    if solution.alphas.size == 0:
        # The path cannot go on to alpha, so its last fit stands in, unconverged.
        solution = replace(path.at(index), stop=solution.stop)
    # A polish that stalls has still converged if it meets the user's tolerance.
    solution = replace(solution, converged=solution.converged | (solution.kkt <= tol))
    if behind and not is_harmless:
        warn_of_stop(path)
    converged = report_convergence([*behind, solution])
    reached = solution.alphas[0] == alpha
    if not reached and not (behind and path.stop):
        warn(f"The path ended early: {solution.stop}.", ConvergenceWarning)
    return solution, bool(converged and reached)


def ends_harmlessly(problem: Problem, path: Solutions, tuning: Tuning | None) -> bool:
    """Tell whether a tuned fit is sound wherever its path ended.

    It is if tuning turned back before the end. It also is if a convex penalty fitted
    the rows all but perfectly: each solution is then finite and exact, and a smaller
    alpha has next to no deviance left to remove.
    """
    if tuning is None:
        return False
    is_saturated = path.stop is not None and path.stop.cause == "saturated"
    return not tuning.at_edge or (is_saturated and problem.penalty.is_convex)


def warn_of_stop(path: Solutions) -> None:
    """Warn if a path ended sooner than the user asked."""
    if path.stop and path.stop.cause != "max_selected":
        warn(f"The path ended early: {path.stop}.", ConvergenceWarning)


def solve_unpenalized(problem: Problem, settings: Settings) -> tuple[Solutions, bool]:
    """Return the solution of a problem without its penalty, and if it converged."""
    zeros = np.zeros(problem.penalty_weights.size)
    problem = replace(problem, penalty_weights=zeros, groups=None)
    solution = follow(settings.unlimited().solver([problem]), np.zeros(1), settings)
    warn_of_stop(solution)
    return solution, report_convergence([solution])


def fold_design(problem: Problem, design: Design, cv: Any = N_FOLDS) -> Design:
    """Return the design, less its clusters if most have an unpenalised dummy.

    No fold could predict such a cluster without some of its rows. Folds that `cv`
    gives, and does not merely count, are the user's to choose.
    """
    if not isinstance(cv, Integral):
        return design
    free, clusters = np.flatnonzero(problem.penalty_weights == 0), problem.clusters
    if clusters is None or 2 * free.size < design.n_clusters:
        return design
    covered = set()
    for batch in batches(free, design.nobs):
        for column in problem.matrix.raw_columns(batch):
            if (own := np.unique(clusters[column != 0])).size == 1:
                covered.add(own[0])
    if 2 * len(covered) < design.n_clusters:
        return design
    per_row = {name: x for name, x in design.per_row.items() if name != "clusters"}
    return replace(design, per_row=per_row)


def solve_folds(
    problem: Problem, design: Design, alphas: Floats, settings: Settings
) -> list[Fold]:
    """Return the solution of each of the default folds at the last of the `alphas`."""
    given = problem.original if isinstance(problem, WhitenedProblem) else problem
    design = fold_design(given, design)
    splits = make_splits(N_FOLDS, 1, design, problem.loss.classes, settings.seed)
    parts = [problem.on_rows(split.train) for split in splits]
    with own_threads(settings.n_jobs):
        solver = settings.unlimited().solver([problem, *parts])
        solver.advance(alphas)
    ends = [path.at(path.alphas.size - 1) for path in solver.paths()[1:]]
    return [
        Fold(part.loss, split.test, end.intercepts, end.coefs)
        for part, split, end in zip(parts, splits, ends, strict=True)
    ]


def report_convergence(paths: Sequence[Solutions]) -> bool:
    """Tell whether every solution converged; if not, warn with the alphas affected."""
    if all(solutions.converged.all() for solutions in paths):
        return True
    failed = np.unique(np.concatenate([t.alphas[~t.converged] for t in paths]))
    listed = ", ".join(f"{alpha:.4g}" for alpha in failed[::-1][:ALPHAS_NAMED])
    if failed.size > ALPHAS_NAMED:
        listed += f" and {failed.size - ALPHAS_NAMED} smaller"
    worst = max(solutions.kkt.max(initial=0) for solutions in paths)
    warn(
        f"The fit did not converge at alpha = {listed}; the largest optimality "
        f"residual is {worst:.2g}. Raise max_iter or tol.",
        ConvergenceWarning,
    )
    return False
