"""Warnings, and the one way to raise them."""

import sys
import warnings
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).with_name("_")).removesuffix("_")


class DataWarning(UserWarning):
    """The data can be fitted, but probably is not what the user meant."""


class DesignTooLargeError(ValueError, MemoryError):
    """The formula asks for more columns than memory can hold."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause lies."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
