"""The search over alpha and gamma, by cross-validation or by a criterion."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.path.engine import PathSolver
from robustsparse.path.grids import N_ALPHAS
from robustsparse.path.problem import Problem
from robustsparse.path.rounds import Tick
from robustsparse.path.solutions import Solutions
from robustsparse.runtime.progress import Progress
from robustsparse.tuning.batches import first_batch, next_batch
from robustsparse.tuning.choice import Tuning
from robustsparse.tuning.cross_validation import CrossValidation, take_folds
from robustsparse.tuning.curves import Criterion, Curve, best_pair
from robustsparse.tuning.stopping_rule import StoppingRule


def search(
    wholes: Sequence[Problem],
    start: Callable[[list[Problem]], PathSolver],
    criterion: Criterion,
    select: str,
    alphas: Floats | None,
    progress: bool | None,
) -> tuple[Tuning, PathSolver, Solutions, list[Solutions]]:
    """Solve `wholes`, which differ in gamma, with their folds, and choose a fit.

    Without `alphas`, the grid goes on for as long as `StoppingRule` says. Returns the
    choice, the solver, the chosen gamma's path, and the paths of all problems.
    """
    parts = [wholes[0].on_rows(split.train) for split in criterion.splits]
    problems = [*wholes]
    problems += [replace(part, penalty=w.penalty) for part in parts for w in wholes]
    solver, width = start(problems), len(wholes)
    label = "Cross-validating" if parts else "Following the path"
    planned = N_ALPHAS if alphas is None else alphas.size
    with Progress(label, planned * len(problems), progress) as bar:
        if alphas is None:
            solver.advance(solver.default_alphas(0, first_batch(wholes[0])), bar.tick)
            starts = paths = solver.paths()
        else:
            solver.advance(alphas, bar.tick)
            paths, led_in = solver.paths(), solver.paths(with_lead_in=True)
            starts = [
                b if a.alphas.size else a for a, b in zip(paths, led_in, strict=True)
            ]
        if isinstance(criterion, CrossValidation):
            criterion = criterion.on_predictable_rows(
                problems[::width], starts[::width]
            )
        curves = [
            Curve(criterion, problems[g::width], paths[g::width]) for g in range(width)
        ]
        edge = _descend(solver, curves, bar.tick) if alphas is None else None
    paths = [path for curve in curves for path in curve.paths]
    tuning = _choose(curves, select, alphas, edge)
    return tuning, solver, curves[tuning.which].path, paths


def _descend(solver: PathSolver, curves: Sequence[Curve], tick: Tick) -> str | None:
    """Go on down the default grid; return "floor" if rounding error cut that short."""
    while True:
        rules = (StoppingRule(curve, solver.followers[0].basis) for curve in curves)
        unmet = [rule for rule in rules if not rule.is_met()]
        if not unmet:
            return None
        if unmet[0].is_at_floor():
            return None if unmet[0].is_exact() else "floor"
        done = max(curve.mean.size for curve in curves)
        length = min(map(next_batch, unmet))
        solver.advance(solver.default_alphas(done, done + length), tick)
        paths = solver.paths()
        for g, curve in enumerate(curves):
            curve.extend(paths[g :: len(curves)])


def _choose(
    curves: Sequence[Curve], select: str, alphas: Floats | None, edge: str | None
) -> Tuning:
    """Return the choice among the scored alphas, with the record of them all."""
    which, best = best_pair([curve.scores for curve in curves])
    curve, index = curves[which], best
    if select == "cv1se":
        index = int(np.argmax(curve.scores - curve.scores[best] <= curve.se[best]))
    sizes = [c.mean.size for c in curves]
    gammas = [c.problems[0].penalty.gamma or np.nan for c in curves]
    return Tuning(
        select=select,
        label=curve.criterion.label,
        alphas=np.concatenate([c.path.alphas[: c.mean.size] for c in curves]),
        gammas=np.repeat(np.array(gammas, dtype=float), sizes),
        mean=np.concatenate([c.mean for c in curves]),
        se=np.concatenate([c.se for c in curves]),
        n_selected=np.concatenate([c.path.n_selected[: c.mean.size] for c in curves]),
        chosen=sum(sizes[:which]) + index,
        which=which,
        index=index,
        at_edge=edge or _edge(curve, best, alphas),
        n_folds=len(curve.criterion.splits),
        fold_paths=[
            take_folds(c.problems, c.paths, c.criterion.splits, slice(0, c.mean.size))
            for c in curves
        ],
        n_unscored=curve.criterion.n_unscored,
    )


def _edge(curve: Curve, best: int, alphas: Floats | None) -> str | None:
    """Tell what kept the search from models beyond the best, if anything did."""
    path, sizes = curve.path, curve.path.n_selected[: curve.mean.size]
    if alphas is not None and best > 0 and path.alphas[best] == alphas[-1] > 0:
        return "grid"
    larger = curve.mean[sizes > sizes[best]]
    if larger.size and np.isnan(larger).all():
        return "size"
    return "stop" if curve.stop and best == sizes.size - 1 else None
