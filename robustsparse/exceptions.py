"""Warnings, and the one way to raise them."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).with_name("_")).removesuffix("_")

Held = list[tuple[str, type[Warning]]]
_held: ContextVar[Held | None] = ContextVar("held", default=None)


class DataWarning(UserWarning):
    """The data can be fitted, but probably is not what the user meant."""


class AbsentColumnError(ValueError):
    """The data lacks a column that the model reads."""


class DesignTooLargeError(ValueError, MemoryError):
    """The formula asks for more columns than memory can hold."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause lies."""
    if (held := _held.get()) is not None:
        held.append((message, category))
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def hold_warnings() -> Iterator[Held]:
    """Collect this thread's calls of `warn`, for work that may be thrown away."""
    held: Held = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)
