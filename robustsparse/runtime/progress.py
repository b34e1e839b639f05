"""What an interactive user sees while waiting: a bar, and word of compiling."""

import math
import sys
import threading
import time
from typing import Any, Self

from numba.core import event

DELAY = 2.0  # Seconds of work before a bar appears by itself.


def is_interactive() -> bool:
    """Tell whether someone is watching: at a prompt, a notebook or a terminal."""
    try:
        # IPython and its kernels set `ps1` too.
        return sys.stderr.isatty() or hasattr(sys, "ps1")
    except (AttributeError, ValueError):  # It is None, a logger's stand-in, or closed.
        return False


class Progress:
    """A progress bar that costs nothing until it shows. Threads may tick it.

    Parameters
    ----------
    label : str
        What is being done, such as ``"Cross-validating"``.
    total : float or None
        The number of steps, if known.
    show : bool or None
        The user's `progress` option. None shows the bar once interactive work
        has lasted two seconds.
    """

    def __init__(
        self, label: str, total: float | None = None, show: bool | None = None
    ) -> None:
        if show not in (None, True, False):
            raise TypeError(f"progress must be None, True or False, not {show!r}")
        self._label, self._total = label, total
        self._done: float = 0
        self._bar: Any = None
        self._lock = threading.Lock()
        self._hidden = not (is_interactive() if show is None else show)
        self._due = time.monotonic() + (0.0 if show else DELAY)

    def tick(self, steps: float = 1, note: str = "") -> None:
        """Count finished steps, and show `note` (a gap, say) beside the bar."""
        if self._hidden:
            return
        with self._lock:
            self._done = min(self._done + steps, self._total or math.inf)
            if self._bar is None and time.monotonic() >= self._due:
                self._bar = self._open()
            if self._bar is not None:
                self._bar.set_postfix_str(note, refresh=False)
                self._bar.update(self._done - self._bar.n)

    def _open(self) -> Any:
        # The text bar works in notebooks too, where the widget needs ipywidgets.
        from tqdm import tqdm

        counted = "{percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        return tqdm(
            desc=self._label,
            total=self._total,
            initial=self._done,
            leave=False,
            miniters=0,
            bar_format="{desc}: " + (counted if self._total else "{elapsed}{postfix}"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._hidden = True
            if self._bar is not None:
                self._bar.close()

    def __reduce__(self) -> tuple[type, tuple[str, None, bool]]:
        # A worker in another process has no screen to draw on.
        return Progress, (self._label, None, False)


SILENT = Progress("", show=False)


class _CompileNotice(event.Listener):
    """Says once why a fit is slow. Numba sends no event on a cache hit."""

    told = False

    def on_start(self, compiling: event.Event) -> None:
        module = compiling.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("robustsparse.") and not self.told and is_interactive():
            self.told = True
            print(
                "robustsparse: compiling this model's solver, which takes some "
                "seconds. The result is cached for later sessions.",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, compiling: event.Event) -> None:
        """Do nothing; Numba requires the method."""


_NOTICE = _CompileNotice()
event.register("numba:compile", _NOTICE)
