"""Threads, worker processes, read-only installs and the compile cache."""

import ast
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numba.core.dispatcher import Dispatcher
from numpy.testing import assert_allclose

import robustsparse as rs
from tests.awkward.cases import CASES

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


def fit_and_summarise(case, model):
    fit = case.solve(model, n_jobs=2)
    fit.summary()
    return fit


@pytest.fixture(scope="module")
def jobs():
    return [(case, case.model(*case.data(), "formula")) for case in CASES]


@pytest.fixture(scope="module")
def expected(jobs):
    return [fit_and_summarise(*job) for job in jobs]


def assert_same_fits(fits, expected):
    for fit, alone in zip(fits, expected, strict=True):
        assert_allclose(fit.params, alone.params, rtol=1e-10)
        assert_allclose(fit.bse, alone.bse, rtol=1e-8)


def test_several_threads_fit_the_same_model_at_once(jobs, expected):
    with ThreadPoolExecutor(4) as pool:
        for job, alone in zip(jobs, expected, strict=True):
            futures = [pool.submit(fit_and_summarise, *job) for _ in range(4)]
            assert_same_fits([future.result() for future in futures], [alone] * 4)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_fit_after_their_parent_has(method, jobs, expected):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {method}")

    with multiprocessing.get_context(method).Pool(1) as pool:
        fits = pool.starmap_async(fit_and_summarise, jobs).get(timeout=900)

    assert_same_fits(fits, expected)


def test_a_read_only_install_with_no_home(tmp_path):
    # Permissions do not stop root, but nobody can make a folder where a file is.
    copy = tmp_path / "robustsparse"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for init in list(copy.rglob("__init__.py")):
        blocked = init.with_name("__pycache__")
        blocked.touch()
    before = set(tmp_path.rglob("*"))
    script = """
import numpy as np, robustsparse as rs
from robustsparse.robust.concentration import concentration_steps
x = np.arange(20.0)
fit = rs.LeastTrimmedSquares(2 * x + np.sin(x) / 100 + 50 * (x < 3), x).fit()
print(round(fit.params["x1"], 2), len(concentration_steps.signatures))
print(concentration_steps.stats.cache_path)
"""
    homes = ["HOME", "USERPROFILE", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"]

    printed = run(script, tmp_path, **dict.fromkeys(homes, str(blocked)))

    assert printed == ["2.0", "1", "None"]
    assert set(tmp_path.rglob("*")) == before


def write_kernel(folder, name, decorator, value, callee=None):
    """Write a module of one function, in a package that has only our decorators."""
    kernels = folder / "robustsparse" / "kernels"
    for subfolder in (kernels, kernels.with_name("runtime")):
        subfolder.mkdir(parents=True, exist_ok=True)
    (kernels.parent / "__init__.py").touch()
    shutil.copy(PACKAGE / "runtime" / "jit.py", kernels.with_name("runtime"))
    lines = [f"from robustsparse.runtime.jit import {decorator}"]
    if callee:
        lines.append(f"from robustsparse.kernels.{callee} import {callee}")
    lines += [f"@{decorator}", f"def {name}(): return {value}"]
    (kernels / f"{name}.py").write_text("\n".join(lines))


def value_and_cache_hits(folder, setup=""):
    script = f"""{setup}
from robustsparse.kernels.outer import outer
print(outer(), len(outer.stats.cache_hits))
"""
    return run(script, folder, NUMBA_CACHE_DIR=str(folder / "cache"))


def test_an_edit_to_a_callees_callee_leaves_no_stale_kernel(tmp_path):
    write_kernel(tmp_path, "outer", "kernel", "middle()", "middle")
    write_kernel(tmp_path, "middle", "leaf", "inner()", "inner")
    write_kernel(tmp_path, "inner", "leaf", 1)

    assert value_and_cache_hits(tmp_path) == ["1", "0"]
    assert value_and_cache_hits(tmp_path) == ["1", "1"]
    write_kernel(tmp_path, "inner", "leaf", 2)
    assert value_and_cache_hits(tmp_path) == ["2", "0"]


@pytest.mark.parametrize(("suffix", "share"), [("nbi", 0), ("nbi", 0.5), ("nbc", 0.5)])
def test_a_cut_off_cache_file_is_compiled_and_cached_again(tmp_path, suffix, share):
    write_kernel(tmp_path, "outer", "kernel", 1)
    value_and_cache_hits(tmp_path)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(file, int(share * file.stat().st_size))

    assert value_and_cache_hits(tmp_path) == ["1", "0"]
    assert value_and_cache_hits(tmp_path) == ["1", "1"]


def test_a_cache_with_no_room_is_done_without(tmp_path):
    pytest.importorskip("resource")
    write_kernel(tmp_path, "outer", "kernel", 1)
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))"

    assert value_and_cache_hits(tmp_path, no_room) == ["1", "0"]


def test_kernels_import_each_other_in_the_form_that_the_cache_follows():
    modules = set()
    for path in PACKAGE.rglob("*.py"):
        if b"from robustsparse.runtime.jit import" not in path.read_bytes():
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                line = " " * node.col_offset + ast.unparse(node)
                if "robustsparse" in line:
                    assert line.startswith("from robustsparse."), path
                    modules.add(node.module)

    files = [PACKAGE.parent / f"{name.replace('.', '/')}.py" for name in modules]
    assert files
    assert [file for file in files if not file.exists()] == []


def fit_every_kind_of_array():
    """Fit each model to each dtype and order; print each kernel's signatures."""

    def frozen(values):
        return np.broadcast_to(values, values.shape)

    def strided(values):
        return np.repeat(values, 2, axis=-1)[..., ::2]

    for case in CASES:
        y, X = case.data()
        X = np.round(8 * X)
        expected = case.fit(y, X).params
        kinds = [
            (frozen(y), frozen(X)),
            (strided(y), strided(X)),
            (y.astype(object), np.asfortranarray(X, np.float32)),
            (y, frozen(np.asfortranarray(X, np.int8))),
            (y.astype(">f8"), X.astype(">i4")),
        ]
        if case.name != "PenalizedLTS":
            kinds.append((y, scipy.sparse.csr_array(X.astype(np.int16))))
        for kind in kinds:
            fit = case.fit(*kind)
            assert_allclose(fit.params, expected, atol=1e-6)
            assert_allclose(fit.predict(kind[1]), fit.fittedvalues, atol=1e-9)
            fit.summary()
        case.fit(y, X[:, 0])
        if case.is_penalized:
            model = case.model(y, X, gamma=4, l1_ratio=1, penalty_weights=[1, 1, 2, 2])
            model.fit(np.float32(0.125), max_iter=np.int32(9999), tol=np.float32(1e-4))
            model.fit_path([2, 1])
            case.model(*case.data(30, 50)).fit(0.3).summary()

    for name, module in list(sys.modules.items()):
        if name.startswith("robustsparse."):
            for value in vars(module).values():
                called_by_python = isinstance(value, Dispatcher) and not (
                    {"no_cpython_wrapper", "inline"} & set(value.targetoptions)
                )
                if called_by_python and value.signatures:
                    print(
                        f"{value.__module__}.{value.__name__}={len(value.signatures)}"
                    )


@pytest.mark.usefixtures("expected")  # which fills the cache
def test_no_kind_of_array_or_number_compiles_a_kernel_again():
    # In a new process, since other tests call kernels directly.
    name = fit_every_kind_of_array.__name__

    printed = run(f"from {__name__} import {name}; {name}()", ROOT)

    assert len(set(printed)) > 10
    assert [word for word in printed if not word.endswith("=1")] == []
