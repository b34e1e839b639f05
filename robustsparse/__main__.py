"""The command line: ``python -m robustsparse compile``."""

import argparse
import time
from collections.abc import Sequence

from robustsparse.penalties.thresholds import tabulate
from robustsparse.rehearsals import REHEARSALS, rehearse_all
from robustsparse.runtime.parallel import count_workers


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(prog="python -m robustsparse")
    about = "Compile the models now, so that no later fit waits for Numba."
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("compile", help=about, description=about)
    command.add_argument("models", nargs="*", help="all of them by default")
    command.add_argument("--jobs", type=int, help="processes; all cores by default")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.models if name not in REHEARSALS]:
        command.error(
            f"no model is called {unknown[0]}; choose from {', '.join(REHEARSALS)}"
        )
    if options.jobs is not None and options.jobs < 1:
        command.error(f"--jobs must be at least 1, not {options.jobs}")
    if not _has_cache():
        command.error(
            "Numba would keep nothing. Set NUMBA_CACHE_DIR to a folder that you may "
            "write to, and unset NUMBA_DISABLE_JIT."
        )
    start = time.perf_counter()
    for name in rehearse_all(options.models or REHEARSALS, count_workers(options.jobs)):
        print(f"{time.perf_counter() - start:4.0f} s  {name} is compiled", flush=True)


def _has_cache() -> bool:
    """Tell whether kernels are compiled, and kept on disk."""
    stats = getattr(getattr(tabulate, "dispatcher", None), "stats", None)
    return stats is not None and stats.cache_path is not None


if __name__ == "__main__":
    main()
