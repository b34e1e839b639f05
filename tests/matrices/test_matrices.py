"""Every kind of matrix against the same operations in plain NumPy."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from robustsparse.data import build_design
from robustsparse.data.values import as_block
from robustsparse.matrices import as_matrix, dense, tiles, tiling

N, P = 603, 23


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def with_duplicates(x):
    half = scipy.sparse.csc_array(x / 2)
    parts = np.repeat(half.data, 2), np.repeat(half.indices, 2), 2 * half.indptr
    return scipy.sparse.csc_array(parts, shape=x.shape)


def sparse_frame(x):
    frame = pd.DataFrame(x).astype(pd.SparseDtype(float, 0.0))
    frame[0] = x[:, 0]
    frame[1] = pd.arrays.SparseArray(x[:, 1], fill_value=1.0)
    return as_block(frame)


KINDS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "sliced": lambda x: np.hstack([x, x])[:, : x.shape[1]],
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "big-endian": lambda x: x.astype(">f8"),
    "csc": scipy.sparse.csc_array,
    "csr": scipy.sparse.csr_matrix,
    "duplicates": with_duplicates,
    "sparse-frame": sparse_frame,
    "dask-rows": lambda x: da.from_array(x, (250, -1)),
    "dask-columns": lambda x: da.from_array(x, (-1, 9)),
    "dask-both": lambda x: da.from_array(x, ((1, 300, len(x) - 301), 9)),
}
COMPACT = {
    "int8": lambda x: x.astype(np.int8),
    "int8-fortran": lambda x: x.astype(np.int8, order="F"),
    "float32": lambda x: x.astype(np.float32),
    "sparse-int8": lambda x: scipy.sparse.csc_array(x.astype(np.int8)),
    "dask-int8": lambda x: da.from_array(x.astype(np.int8), (250, 9)),
}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Make these small matrices take several tiles, batches and tasks."""
    monkeypatch.setattr(dense, "TILE", 2**11)
    monkeypatch.setattr(dense, "GRAM_ROWS", 64)
    monkeypatch.setattr(tiling, "BATCH", 2**11)
    monkeypatch.setattr(tiling, "TASK", 2**12)


def genotypes():
    x = np.random.default_rng(0).binomial(2, 0.2, (N, P)).astype(float)
    x[:, 3], x[:, 4] = 1, 0
    x[:, 5] = np.arange(N) == 0
    return x


def standardized(x):
    sd = x.std(axis=0)
    return (x - x.mean(axis=0)) / np.where(sd > 0, sd, np.inf)


def check_operations(matrix, z):
    rng = np.random.default_rng(1)
    n, p = z.shape
    close = {"rtol": 1e-10, "atol": 1e-9}
    for k in (1, 5):
        vectors = rng.normal(size=(k, n))
        assert_allclose(matrix.correlate(vectors), vectors @ z, **close)

    index = np.array([20, 3, 0, 7, 7, 11])
    block = matrix.columns(index)
    assert block.flags.c_contiguous and block.flags.writeable
    assert_allclose(block, z[:, index].T, **close)
    assert matrix.columns(index[:0]).shape == (0, n)

    labels = np.arange(n) % 3
    weights = rng.random(n)
    folds = (labels != np.arange(3)[:, None]) * weights
    folds /= folds.sum(axis=1, keepdims=True)
    for fold, mean, sd in zip(folds, *matrix.moments(folds), strict=True):
        assert_allclose(mean, fold @ z, **close)
        assert_allclose(sd, np.sqrt(fold @ (z - fold @ z) ** 2), **close)
        assert_array_equal(sd == 0, np.ptp(z[fold > 0], axis=0) == 0)

    a = np.hstack([z, vectors[:2].T])
    assert_allclose(matrix.gram(vectors[:2]), [a.T @ a], **close)
    expected = [a.T * (weights * (labels == label)) @ a for label in range(3)]
    assert_allclose(matrix.gram(vectors[:2], weights, labels), expected, **close)

    coefs = rng.normal(size=(4, p))
    assert_allclose(matrix.multiply(coefs), coefs @ z.T, **close)
    coefs[rng.random((4, p)) < 0.8] = 0
    assert_allclose(
        matrix.multiply(scipy.sparse.csr_array(coefs)), coefs @ z.T, **close
    )
    assert_array_equal(matrix.multiply(0 * coefs), np.zeros((4, n)))


def test_operations_match_numpy(kind):
    x = genotypes()
    matrix = as_matrix(kind(x))
    assert_allclose(matrix.center, x.mean(axis=0), atol=1e-14)
    assert_array_equal(np.flatnonzero(matrix.constant), [3, 4])
    check_operations(matrix, standardized(x))
    rows = np.arange(N) % 4 > 0
    assert_allclose(matrix.take_rows(rows).center, x[rows].mean(axis=0), atol=1e-14)


@pytest.mark.parametrize("name", ["c", "fortran", "strided", "csc", "dask-both"])
def test_size_and_position_of_columns_change_nothing(name):
    x = genotypes()
    z = standardized(x)
    x[:, 0] += 1e9
    x[:, 7:13] *= [1e-150, 1e150, 1e-200, 1e200, 1e-8, 1e305]
    x[:, 3] = np.where(x[:, 1] > 0, 0.3, 0.1 + 0.2)
    x[:, 4] = 1e308
    matrix = as_matrix(KINDS[name](x))
    assert_array_equal(np.flatnonzero(matrix.constant), [3, 4])
    # The mean of the first column is held only to the spacing of floats near 1e9.
    assert_allclose(matrix.center[0], 1e9 + genotypes()[:, 0].mean(), rtol=2e-16)
    z[:, 0] = (x[:, 0] - matrix.center[0]) / genotypes()[:, 0].std()
    check_operations(matrix, z)


@pytest.mark.parametrize("name", COMPACT)
def test_missing_calls_read_as_the_column_mean(name):
    x = genotypes()
    missing = np.random.default_rng(2).random(x.shape) < 0.1
    missing[0, :4], missing[:, 6], missing[0, 5] = True, True, False
    means = np.ma.masked_array(x, missing).mean(axis=0).filled(0)
    coded, filled = (
        COMPACT[name](np.where(missing, -127, x)),
        np.where(missing, means, x),
    )

    matrix = as_matrix(coded, missing_code=-127)

    assert matrix.stats.n_filled == missing.sum()
    check_operations(matrix, standardized(filled))
    coefs, fill = np.ones((1, P)), np.arange(P, dtype=float)
    expected = coefs @ np.where(missing, fill, x).T
    assert_allclose(as_matrix(coded, -127).raw_multiply(coefs, fill), expected)


def test_nan_can_be_the_missing_code():
    matrix = as_matrix(np.array([[np.nan, 1], [2, 5], [4, np.nan]]), np.nan)
    assert_array_equal(matrix.raw_columns([0, 1]), [[3, 2, 4], [1, 5, 3]])
    assert matrix.stats.finite.all()


def test_rows_of_a_big_array_are_read_in_place(monkeypatch):
    monkeypatch.setattr(dense, "LARGEST_COPY_BYTES", 0)
    x = genotypes()
    matrix = as_matrix(x).take_rows(np.arange(N) % 7 != 1).take_rows(np.arange(515))
    assert matrix.source.array is x
    check_operations(matrix, standardized(x[np.arange(N) % 7 != 1][:515]))


def test_non_finite_columns_are_found(kind):
    x = genotypes()
    x[0, 2], x[N - 1, 8], x[:, 9], x[300, 10] = np.nan, np.nan, np.inf, -np.inf
    assert_array_equal(np.flatnonzero(~as_matrix(kind(x)).stats.finite), [2, 8, 9, 10])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("edit", ["value", "rows", "columns", "sign"])
def test_edits_are_noticed(order, edit):
    x = np.array(np.random.default_rng(0).normal(size=(N, P)), order=order)
    matrix = as_matrix(x)
    assert not matrix.changed()
    assert not pickle.loads(pickle.dumps(matrix)).changed()
    if edit == "value":
        x[400, 9] += 1e-9
    elif edit == "rows":
        x[[5, 6]] = x[[6, 5]]
    elif edit == "columns":
        x[:, [5, 6]] = x[:, [6, 5]]
    else:
        x[:, 2] *= -1
    assert matrix.changed()


def test_sparse_input_is_left_as_it_was():
    exog = with_duplicates(genotypes())
    data = exog.data.copy()
    block = as_matrix(exog).sparse_columns(np.array([7, 0]))
    x = genotypes()[:, [7, 0]]
    assert_allclose(block.toarray(), x / x.std(axis=0))
    assert_array_equal(exog.data, data)


def test_threads_change_no_bit():
    x = np.random.default_rng(0).normal(size=(2000, 150))

    def results(threads):
        with threadpool_limits(threads):
            matrix = as_matrix(x)
            return matrix.scale, matrix.correlate(x.T[:9]), matrix.gram(x.T[:1])

    for one, two in zip(results(1), results(2), strict=True):
        assert_array_equal(one, two)


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_a_memory_map_is_never_copied(dtype, tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", dtype, (1000, 2000))
    x[:] = np.random.default_rng(0).integers(0, 3, x.shape)
    weights = np.full((2, 1000), 1e-3)
    check_operations(as_matrix(x[:50, :P]), standardized(x[:50, :P].astype(float)))

    tracemalloc.start()
    matrix = as_matrix(x)
    matrix.correlate(weights), matrix.moments(weights), matrix.columns(np.arange(9))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < x.size / 2


@pytest.mark.parametrize("shape", [(5, 0), (1, 3), (5, 1)])
@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csc_array, da.from_array])
def test_degenerate_shapes(shape, wrap):
    x = np.random.default_rng(0).normal(size=shape)
    matrix, ones = as_matrix(wrap(x)), np.ones((1, shape[0]))
    assert_allclose(matrix.correlate(ones), np.zeros((1, shape[1])), atol=1e-14)
    assert matrix.gram(ones)[0, -1, -1] == shape[0]
    assert_allclose(matrix.moments(ones / shape[0])[1][0], standardized(x).std(axis=0))


@pytest.mark.parametrize(
    ("exog", "code", "error", "message"),
    [
        (np.zeros((2, 2), np.int8), -999, ValueError, "cannot occur"),
        (np.zeros((2, 2), np.uint8), -1, ValueError, "cannot occur"),
        (np.zeros((2, 2), np.int8), np.nan, ValueError, "cannot occur"),
        (np.zeros((2, 2)), "NA", TypeError, "must be a number"),
        (scipy.sparse.eye_array(2), 0, ValueError, "cannot be 0"),
        (scipy.sparse.eye_array(2) * 1j, None, TypeError, "real numbers"),
        (da.zeros((2, 2, 2)), None, ValueError, "rows and columns"),
        (da.eye(2).map_blocks(scipy.sparse.csr_matrix), None, TypeError, "NumPy"),
    ],
)
def test_bad_input_is_named(exog, code, error, message):
    with pytest.raises(error, match=message):
        build_design(np.zeros(2), exog, missing_code=code)


def test_one_compilation_serves_every_kind():
    for wrap in [*KINDS.values(), *COMPACT.values()]:
        for code in (None, -1):
            matrix = as_matrix(wrap(genotypes()), code)
            matrix.correlate(np.ones((1, N))), matrix.columns(np.arange(1))
    kernels = "sum_deviations", "standardize", "replace_code", "center_products"
    assert [len(getattr(tiles, name).signatures) for name in kernels] == [1] * 4


def test_the_fingerprint_is_of_the_values_in_any_layout():
    X = np.random.default_rng(0).normal(size=(5001, 41))
    layouts = [np.asfortranarray(X), np.c_[X, X][:, :41], scipy.sparse.csr_array(X)]

    assert {as_matrix(x).stats.fingerprint for x in layouts} == {
        as_matrix(X).stats.fingerprint
    }


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("edit", ["last bit", "swap", "negate", "tiny beside huge"])
def test_any_edit_changes_the_fingerprint(edit, order):
    X = np.random.default_rng(0).normal(size=(1002, 3)).copy(order)
    X[0, 1] = 1e30
    matrix = as_matrix(X)
    assert not matrix.changed()

    X[:, 1] = {
        "last bit": np.append(X[:-1, 1], np.nextafter(X[-1, 1], 9)),
        "swap": X[[0, 2, 1, *range(3, 1002)], 1],
        "negate": -X[:, 1],
        "tiny beside huge": np.append(X[:-1, 1], 0.0),
    }[edit]

    assert matrix.changed()
