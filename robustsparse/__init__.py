"""Regression with too many predictors, bad rows, or both."""

from robustsparse.exceptions import DataWarning, DesignTooLargeError
from robustsparse.genomics.plink import read_plink
from robustsparse.models.best_subset import BestSubset
from robustsparse.models.glm import PenalizedGLM
from robustsparse.models.least_quantile import LeastQuantile
from robustsparse.models.least_trimmed import LeastTrimmedSquares
from robustsparse.models.mixed import PenalizedMixedLM
from robustsparse.models.mnlogit import PenalizedMNLogit
from robustsparse.models.ols import PenalizedOLS
from robustsparse.models.penalized_lts import PenalizedLTS
from robustsparse.models.phreg import PenalizedPHReg
from robustsparse.models.quantreg import PenalizedQuantReg
from robustsparse.models.rlm import PenalizedRLM
from robustsparse.penalties import MCP, SCAD, Lasso
from robustsparse.report.plots.bounds import plot_bounds
from robustsparse.report.plots.penalties import plot_penalties
from robustsparse.results.compare import compare, plot_coefficients
from robustsparse.saving import load
from robustsparse.version import __version__

__all__ = [
    "MCP",
    "SCAD",
    "BestSubset",
    "DataWarning",
    "DesignTooLargeError",
    "Lasso",
    "LeastQuantile",
    "LeastTrimmedSquares",
    "PenalizedGLM",
    "PenalizedLTS",
    "PenalizedMNLogit",
    "PenalizedMixedLM",
    "PenalizedOLS",
    "PenalizedPHReg",
    "PenalizedQuantReg",
    "PenalizedRLM",
    "__version__",
    "compare",
    "load",
    "plot_bounds",
    "plot_coefficients",
    "plot_penalties",
    "read_plink",
]
