"""Run benchmark suites, each in a process of its own, and print their tables."""

import argparse
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
FIGURES = HERE.parent / "docs" / "figures"
SUITES = [module.name for module in pkgutil.iter_modules([str(HERE / "suites")])]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}")
parser.add_argument("--write", action="store_true", help="update the manual's tables")
arguments = parser.parse_args()

# These settings pin OpenBLAS to slow, old kernels.
pins = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
environment = {name: value for name, value in os.environ.items() if name not in pins}

for suite in arguments.suites or SUITES:
    command = [sys.executable, "-m", f"benchmarks.suites.{suite}"]
    tables = subprocess.check_output(command, env=environment, text=True)
    print(f"# {suite}\n\n{tables}", flush=True)
    if arguments.write:
        (FIGURES / f"{suite}.md").write_text(tables.strip() + "\n")
