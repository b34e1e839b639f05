"""Regression with too many predictors, bad rows, or both."""

from robustsparse.exceptions import DataWarning
from robustsparse.version import __version__

__all__ = [
    "DataWarning",
    "__version__",
]
