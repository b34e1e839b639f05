"""The one warning of a fit whose paths missed their tolerance."""

from collections.abc import Sequence

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.exceptions import warn
from robustsparse.path.problem import Trace

MOST_NAMED = 5


def check_converged(traces: Sequence[Trace]) -> bool:
    """Tell whether every solution converged; if not, warn with the alphas affected."""
    if all(trace.converged.all() for trace in traces):
        return True
    failed = np.unique(np.concatenate([t.alphas[~t.converged] for t in traces]))
    listed = ", ".join(f"{alpha:.4g}" for alpha in failed[::-1][:MOST_NAMED])
    if failed.size > MOST_NAMED:
        listed += f" and {failed.size - MOST_NAMED} smaller"
    worst = max(trace.kkt.max(initial=0) for trace in traces)
    warn(
        f"The fit did not converge at alpha = {listed}; the largest optimality "
        f"residual is {worst:.2g}. Raise max_iter or tol.",
        ConvergenceWarning,
    )
    return False
