"""Running code in a new process."""

import os
import subprocess
import sys
from pathlib import Path

import robustsparse as rs

PACKAGE = Path(rs.__file__).parent
ROOT = Path(__file__).parents[2]


def run(script, folder, **variables):
    """Run Python on the code in `folder`, and return the words that it prints."""
    environment = os.environ | {"PYTHONPATH": str(folder)} | variables
    done = subprocess.run(
        [sys.executable, "-B", "-W", "error", "-c", script],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()
