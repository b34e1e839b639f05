"""``python -m robustsparse compile`` leaves nothing for a later fit to compile."""

import os
import pkgutil
import subprocess
import sys

import pytest

import robustsparse as rs
from robustsparse.__main__ import main
from robustsparse.rehearsals import REHEARSALS

LIST_IDLE_KERNELS = """
import importlib, sys
from robustsparse.rehearsals import REHEARSALS, rehearse
from robustsparse.runtime.jit import _Kernel
for name in REHEARSALS:
    rehearse(name)
for module in map(importlib.import_module, sys.argv[1:]):
    for name, value in vars(module).items():
        if isinstance(value, _Kernel) and value.__module__ == module.__name__:
            print(module.__name__, name, len(value.signatures))
"""
FIT = """
import numpy as np, pandas as pd, robustsparse as rs
data = pd.DataFrame(np.random.default_rng(1).normal(size=(900, 4)), columns=[*"yabc"])
data["g"] = np.arange(900) % 50
for formula in "y ~ a + b + c", "y ~ a + C(g)":
    print(rs.LeastTrimmedSquares.from_formula(formula, data).fit().summary())
"""


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True
    )


def test_every_model_is_rehearsed():
    models = {name for name in rs.__all__ if hasattr(getattr(rs, name), "from_formula")}
    assert set(REHEARSALS) == models


def test_the_rehearsals_reach_every_kernel():
    pytest.importorskip("bed_reader")
    found = pkgutil.walk_packages(rs.__path__, "robustsparse.")
    sources = {
        module.name: module.module_finder.find_spec(module.name) for module in found
    }
    names = [
        name
        for name, spec in sources.items()
        if b"@kernel" in spec.loader.get_data(spec.origin)
    ]

    run = python("-c", LIST_IDLE_KERNELS, *names)

    lines = run.stdout.splitlines()
    assert len(lines) > 30, run.stderr
    assert [line for line in lines if line.endswith(" 0")] == []


def test_a_fit_after_the_command_compiles_nothing(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}

    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}

    run = python("-m", "robustsparse", "compile", "LeastTrimmedSquares", **cache)
    compiled = files()

    assert "LeastTrimmedSquares is compiled" in run.stdout, run.stderr
    assert python("-c", FIT, **cache).returncode == 0
    assert files() == compiled != {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["OLS"], "no model is called OLS; choose from"), (["--jobs", "0"], "at least 1")],
)
def test_bad_arguments_are_named(arguments, message, capsys):
    with pytest.raises(SystemExit):
        main(["compile", *arguments])
    assert message in capsys.readouterr().err


def test_the_command_fails_if_nothing_would_be_kept():
    run = python("-m", "robustsparse", "compile", NUMBA_DISABLE_JIT="1")
    assert run.returncode == 2
    assert "would keep nothing" in run.stderr
