"""The one warning of a fit whose paths missed their tolerance."""

from collections.abc import Sequence

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.exceptions import warn
from robustsparse.path.solutions import Solutions

MOST_NAMED = 5


def report_convergence(paths: Sequence[Solutions]) -> bool:
    """Tell whether every solution converged; if not, warn with the alphas affected."""
    if all(solutions.converged.all() for solutions in paths):
        return True
    failed = np.unique(np.concatenate([t.alphas[~t.converged] for t in paths]))
    listed = ", ".join(f"{alpha:.4g}" for alpha in failed[::-1][:MOST_NAMED])
    if failed.size > MOST_NAMED:
        listed += f" and {failed.size - MOST_NAMED} smaller"
    worst = max(solutions.kkt.max(initial=0) for solutions in paths)
    warn(
        f"The fit did not converge at alpha = {listed}; the largest optimality "
        f"residual is {worst:.2g}. Raise max_iter or tol.",
        ConvergenceWarning,
    )
    return False
