"""Threads, worker processes, read-only installs and kinds of array."""

import multiprocessing
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from robustsparse.runtime.jit import _Kernel
from tests.awkward.cases import CASES
from tests.runtime.support import PACKAGE, ROOT, run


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
print(concentration_steps.dispatcher.stats.cache_path)
"""
    homes = ["HOME", "USERPROFILE", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"]

    printed = run(script, tmp_path, **dict.fromkeys(homes, str(blocked)))

    assert printed == ["2.0", "1", "None"]
    assert set(tmp_path.rglob("*")) == before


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
            integers = {"gamma": 4, "l1_ratio": 1, "penalty_weights": [1, 1, 2, 2]}
            model = case.model(y, X, penalty="mcp", **integers)
            model.fit(np.float32(0.125), max_iter=np.int32(9999), tol=np.float32(1e-4))
            model.fit_path([2, 1])
            case.model(*case.data(30, 50)).fit(0.3).summary()

    for name, module in list(sys.modules.items()):
        if name.startswith("robustsparse."):
            for value in vars(module).values():
                if isinstance(value, _Kernel) and value.signatures:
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
