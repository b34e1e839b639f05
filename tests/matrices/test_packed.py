"""Packed genotypes, alone and beside covariates, against plain NumPy."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import robustsparse as rs
from robustsparse.matrices import as_matrix, tiling
from robustsparse.matrices.joined import JoinedMatrix
from robustsparse.matrices.packed import matrix as packed
from robustsparse.matrices.packed.matrix import PackedMatrix
from tests.genomics.support import draw_counts, filled, make_bim, write_plink
from tests.matrices.test_matrices import check_operations, standardized


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(packed, "VARIANTS", 7)
    monkeypatch.setattr(tiling, "TASK", 2**10)


def awkward_counts(n):
    counts = draw_counts(n, 30)
    counts[:, 3], counts[:, 4], counts[:, 5] = 1, 0, 2
    counts[:, 6], counts[:, 7], counts[:, 8] = 0, 2, 1
    counts[0, 6:9] = 1, 1, 2  # A single sample differs.
    counts[:, 9] = np.nan
    counts[[0, 3], 9] = 0, 2  # All its calls are in one fold.
    counts[1::2, 5] = np.nan
    return counts


def open_matrix(folder, counts):
    """Return the matrix of two files side by side."""
    bim = make_bim(counts.shape[1])
    first = write_plink(folder / "first", counts[:, :12], bim=bim[:12])
    second = write_plink(folder / "second", counts[:, 12:], bim=bim[12:])
    return PackedMatrix(rs.read_plink([first, second]).calls)


@pytest.mark.parametrize("n", [20, 29, 602, 1_027, 2_048])
def test_operations_match_numpy(tmp_path, n):
    counts = awkward_counts(n)
    matrix = open_matrix(tmp_path, counts)

    assert_allclose(matrix.center, np.nanmean(counts, axis=0), atol=1e-14)
    assert_array_equal(np.flatnonzero(matrix.constant), [3, 4, 5])
    assert matrix.stats.n_filled == np.isnan(counts).sum()
    check_operations(matrix, standardized(filled(counts)))


@pytest.mark.parametrize("size", [40, 3_000], ids=["few", "repeated"])
def test_rows_and_columns_in_any_order(tmp_path, size):
    counts, rng = draw_counts(1_203, 30), np.random.default_rng(2)
    rows, columns = rng.integers(1_203, size=size), rng.permutation(30)[:25]
    whole = open_matrix(tmp_path, counts)

    matrix = PackedMatrix(whole.source.view(slice(None), columns)).take_rows(rows)

    check_operations(matrix, standardized(filled(counts[rows][:, columns])))


def test_a_variant_with_no_calls_is_constant(tmp_path):
    counts = draw_counts(21, 30)
    counts[:, 2] = np.nan
    matrix = open_matrix(tmp_path, counts)

    assert matrix.constant[2] and matrix.stats.finite.all()
    assert matrix.correlate(np.arange(21.0)[None])[0, 2] == 0


@pytest.mark.parametrize("k", [1, 5, 130])
def test_single_precision_keeps_within_its_bound(tmp_path, k):
    counts = awkward_counts(5_001)
    z = standardized(filled(counts))
    vectors = np.random.default_rng(3).random((k, 5_001))  # No signs to cancel errors.

    products, error = open_matrix(tmp_path, counts).rough_multiplier()(vectors)

    assert products.dtype == np.float32
    assert np.abs(products - vectors @ z).max() <= error < 1e-5 * 5_001


def test_threads_change_no_bit(tmp_path):
    matrix = open_matrix(tmp_path, draw_counts(1_203, 30))
    vectors = np.random.default_rng(4).normal(size=(9, 1_203))
    answers = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            answers.append(matrix.correlate(vectors))

    assert_array_equal(*answers)


def test_a_pass_and_a_pickle_copy_no_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "VARIANTS", 256)
    matrix = open_matrix(tmp_path, draw_counts(2_001, 2_000))
    vectors = np.ones((2, 2_000))
    matrix.take_rows(np.arange(2_000)).correlate(vectors)

    tracemalloc.start()
    matrix.take_rows(np.arange(1, 2_001)).correlate(vectors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    on_disk = 2_001 * 2_000 // 4
    assert peak < on_disk
    pickled = pickle.dumps(matrix)
    assert len(pickled) < on_disk / 10
    assert_array_equal(pickle.loads(pickled).center, matrix.center)


def test_an_edit_to_the_file_is_noticed(tmp_path):
    matrix = open_matrix(tmp_path, draw_counts(21, 30))
    assert not matrix.changed()

    with (tmp_path / "second.bed").open("r+b") as file:
        file.seek(3)
        byte = file.read(1)[0]
        file.seek(3)
        file.write(bytes([byte ^ 3]))

    assert matrix.changed()


@pytest.mark.parametrize("kind", ["packed", "int8", "sparse", "dask"])
def test_covariates_join_any_kind(tmp_path, kind):
    counts = awkward_counts(203)
    coded = np.nan_to_num(counts, nan=-1).astype(np.int8)
    right = {
        "packed": lambda: open_matrix(tmp_path, counts),
        "int8": lambda: as_matrix(coded, -1),
        "sparse": lambda: as_matrix(scipy.sparse.csc_array(coded), -1),
        "dask": lambda: as_matrix(da.from_array(coded, (100, 20)), -1),
    }[kind]()
    covariates = np.random.default_rng(5).integers(-1, 2, (203, 4)).astype(float)
    z = standardized(np.hstack([covariates, filled(counts)]))

    matrix = JoinedMatrix(as_matrix(covariates), right)

    check_operations(matrix, z)
    part = matrix.take_rows(np.arange(50, 90))
    part.adopt(matrix.scaling)
    assert_allclose(part.columns(np.arange(34)), z[50:90].T, atol=1e-12)
    assert_allclose(part.multiply(np.ones((1, 34)))[0], z[50:90].sum(axis=1))
    products, error = matrix.rough_multiplier()(z.T[:20] / 10)
    assert np.abs(products - z.T[:20] @ z / 10).max() <= error + 1e-11
    assert not matrix.changed()
    covariates[0, 0] += 1
    assert matrix.changed()
