"""What a finished search hands to its results."""

from typing import Any

import numpy as np

from robustsparse.proofs.bounds import Bounds
from robustsparse.proofs.schedule import OPTIMAL_GAP

# The pace of the lower bound is measured over this much growth of the work.
LOOK_BACK = 16


def proof_fields(
    bounds: Bounds[Any], status: str, unit: float, objective: float
) -> dict[str, Any]:
    """Return the fields of `BoundedResults`.

    `unit` takes an objective to the data's scale, and `objective` is the fit's own,
    computed afresh there.
    """
    bounds.record()
    lower_bound = min(bounds.lower * unit, objective) if bounds.lower else 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        trace = np.array(bounds.history) * [1.0, unit, unit]
        runs = np.array(bounds.runs) * unit
    trace[-1, 1:] = objective, lower_bound
    return {
        "status": "optimal" if bounds.is_exact else status,
        "lower_bound": lower_bound,
        "trace": trace,
        "run_objectives": runs,
        "work_needed": work_needed(bounds),
    }


def work_needed(bounds: Bounds[Any]) -> float:
    """Guess the work of a whole proof, as a multiple of that done.

    A search that gave up has its own forecast. Otherwise the bound tends to gain equal
    amounts from each doubling of the work, and one that has stopped gives infinity.
    So does an exact proof, since it leaves nothing to forecast.
    """
    if bounds.forecast < np.inf and not bounds.within(OPTIMAL_GAP):
        return bounds.forecast / bounds.steps
    if not bounds.rises or bounds.is_exact:
        return np.inf
    early = [rise for rise in bounds.rises if LOOK_BACK * rise[0] <= bounds.steps]
    steps, lower = early[-1] if early else bounds.rises[0]
    gain = (bounds.lower - lower) / bounds.best.objective
    if gain <= 0:
        return np.inf
    with np.errstate(over="ignore"):
        return float(np.power(bounds.steps / max(steps, 1), bounds.gap / gain))
