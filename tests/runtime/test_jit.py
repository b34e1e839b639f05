"""The compile cache, the switch for overrides, and kernels as plain Python."""

import os
import shutil

import numba
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from robustsparse.linalg.vectors import dot
from robustsparse.runtime import jit
from tests.awkward.cases import CASES, Case
from tests.runtime.support import PACKAGE, ROOT, run

NO_ROOM = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))"


def write(folder, module, value, decorator="leaf", imports=""):
    """Write a module of one function, in a package that has only our decorators."""
    package = folder / "robustsparse"
    if not package.exists():
        shutil.copytree(PACKAGE / "runtime", package / "runtime")
        (package / "__init__.py").touch()
    file = package / f"{module}.py"
    file.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"from robustsparse.runtime.jit import {decorator}", imports]
    file.write_text("\n".join([*lines, f"@{decorator}", f"def f(): return {value}"]))
    return file


def value_and_cache_hits(folder, setup="", **variables):
    script = f"""{setup}
from robustsparse.a.outer import f
print(f(), len(f.dispatcher.stats.cache_hits))
"""
    return run(script, folder, NUMBA_CACHE_DIR=str(folder / "cache"), **variables)


def test_an_edit_to_a_callees_callee_leaves_no_stale_kernel(tmp_path):
    write(tmp_path, "a/outer", "g()", "kernel", "from robustsparse.b.c import f as g")
    write(tmp_path, "b/c/__init__", "inner.f()", "leaf", "from .. import inner")
    write(tmp_path, "b/inner", 1)

    assert value_and_cache_hits(tmp_path) == ["1", "0"]
    write(tmp_path, "b/unrelated", 5)
    assert value_and_cache_hits(tmp_path) == ["1", "1"]
    write(tmp_path, "b/inner", 2)
    assert value_and_cache_hits(tmp_path) == ["2", "0"]


@pytest.mark.parametrize(
    "imports",
    [
        "from robustsparse.b.inner import f",
        "from robustsparse.b.inner import *",
        "from robustsparse.b import other, inner as renamed",
        "from robustsparse.b import (  # (a remark)\n    other,\n    inner,\n)",
        "import os, robustsparse.b.inner as inner",
        "from ..b.inner import f",
        "from ..b import inner",
        "if True:\n    import robustsparse.b.inner",
    ],
)
def test_the_cache_follows_every_form_of_import(imports, tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_PACKAGE", tmp_path / "robustsparse")
    outer, digests = write(tmp_path, "a/outer", 0, "kernel", imports), []
    for value in (1, 1, 2):
        write(tmp_path, "b/inner", value, imports="import robustsparse.a.outer")
        jit._read.cache_clear()
        digests.append(jit._digest.__wrapped__(outer))

    assert digests[0] == digests[1] != digests[2]


def test_code_without_bounds_checks_is_not_loaded_when_they_are_asked_for(tmp_path):
    write(tmp_path, "a/outer", 1, "kernel")

    assert value_and_cache_hits(tmp_path, NUMBA_BOUNDSCHECK="0") == ["1", "0"]
    assert value_and_cache_hits(tmp_path, NUMBA_BOUNDSCHECK="1") == ["1", "0"]


@pytest.mark.parametrize(("suffix", "share"), [("nbi", 0), ("nbi", 0.5), ("nbc", 0.5)])
def test_a_cut_off_cache_file_is_compiled_and_cached_again(tmp_path, suffix, share):
    write(tmp_path, "a/outer", 1, "kernel")
    value_and_cache_hits(tmp_path)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(file, int(share * file.stat().st_size))

    assert value_and_cache_hits(tmp_path) == ["1", "0"]
    assert value_and_cache_hits(tmp_path) == ["1", "1"]


def test_a_cache_with_no_room_is_done_without(tmp_path):
    pytest.importorskip("resource")
    write(tmp_path, "a/outer", 1, "kernel")

    assert value_and_cache_hits(tmp_path, NO_ROOM) == ["1", "0"]
    value_and_cache_hits(tmp_path)
    os.truncate(next(tmp_path.rglob("*.nbi")), 0)
    assert value_and_cache_hits(tmp_path, NO_ROOM) == ["1", "0"]


@pytest.mark.parametrize(
    ("release", "plain", "expected"),
    [((0, 61), "0", "True"), ((0, 61), "1", "False"), ((9, 0), "0", "False")],
)
def test_overrides_are_only_imported_under_a_tested_numba(
    release, plain, expected, tmp_path
):
    write(tmp_path, "a/outer", 1, "kernel")
    script = f"""
import sys, numba
numba.version_info = numba.version_info._replace(short={release})
import robustsparse.runtime.jit
print("robustsparse.runtime.overrides" in sys.modules)
"""
    assert run(script, tmp_path, ROBUSTSPARSE_PLAIN_NUMBA=plain) == [expected]


def test_python_can_call_a_leaf_before_and_after_a_kernel_has():
    x = np.arange(4.0)

    assert dot(x, x, 3) == numba.njit(lambda v: dot(v, v, 3))(x) == dot(x, x, 3) == 5


def small_fits():
    """Return the coefficients of fits by each model, to dense and sparse data."""
    fits = []
    for case in CASES:
        y, X = case.data(24, 2)
        fits.append(case.fit(y, X))
        if case.is_penalized and not case.trims:
            fits.append(case.model(y, scipy.sparse.csc_array(X * (X > 0))).fit(0.05))
            if case.name != "PenalizedQuantReg":
                fits.append(case.model(y, X, groups=[0, 0]).fit(0.05))
    y, X = CASES[0].data(150, 2)  # Enough rows for the box search.
    fits.append(Case("LeastQuantile").fit(y, X[:, 0]))
    for fit in fits:
        fit.summary()
    return np.concatenate([np.ravel(fit.params) for fit in fits])


def test_every_model_fits_as_plain_python():
    script = f"from {__name__} import small_fits; print(*small_fits())"

    printed = run(script, ROOT, NUMBA_DISABLE_JIT="1")

    assert_allclose(np.array(printed, float), small_fits(), atol=1e-6)
