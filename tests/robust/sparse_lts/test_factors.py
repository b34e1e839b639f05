"""PenalizedLTS with dummies, whose products it takes from their sparse form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import robustsparse as rs
from robustsparse.path.blocks import NO_COLUMNS
from robustsparse.path.hybrid_columns import cheapest_form, with_sparse_form


def two_factors(nobs=500, seed=0):
    """Return a response with a tenth of it bad, and dummies either side of numbers."""
    rng = np.random.default_rng(seed)
    first, second = rng.integers(50, size=nobs), rng.integers(30, size=nobs)
    dummies = first[:, None] == np.arange(1, 50), second[:, None] == np.arange(1, 30)
    X = np.hstack([dummies[0], rng.normal(size=(nobs, 4)), dummies[1]])
    y = X @ (2 * rng.normal(size=X.shape[1])) + 0.5 * rng.normal(size=nobs)
    return y + 40 * (np.arange(nobs) < nobs // 10), X


def test_the_sparse_form_holds_the_nearly_constant_columns_exactly():
    dense = np.ascontiguousarray(3 - 2 * two_factors()[1].T)

    _, data, rows, pointers, shift = with_sparse_form(
        NO_COLUMNS._replace(dense=dense), 500
    )

    counts = np.diff(pointers)
    rebuilt = np.zeros(dense.shape) - shift[:, None]
    rebuilt[np.arange(len(dense)).repeat(counts), rows] += data
    assert list(np.flatnonzero(counts == 0)) == [49, 50, 51, 52]
    assert_allclose(rebuilt[counts > 0], dense[counts > 0])


def test_a_block_of_mostly_dummies_becomes_sparse_as_a_whole():
    dense = np.ascontiguousarray(3 - 2 * two_factors()[1].T[:50])

    found = cheapest_form(with_sparse_form(NO_COLUMNS._replace(dense=dense), 500))

    stored = sparse.csr_array((found.data, found.rows, found.pointers), dense.shape)
    assert stored.nnz < 1000
    assert_allclose(stored.toarray() - found.shift[:, None], dense)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_raw_fit_is_the_lasso_of_its_nearest_rows(intercept):
    y, X = two_factors()
    model = rs.PenalizedLTS(
        y, X, penalty="lasso", standardize=False, intercept=intercept
    )

    raw = model.fit_path([0.05, 0.004]).raw(1)

    resid = raw.resid.to_numpy()
    nearest = np.abs(resid).argsort()[: model.h]
    gradient, used = resid[nearest] @ X[nearest] / model.h, raw.slopes != 0
    assert raw.converged
    assert used.sum() > 50
    assert nearest.min() >= 50
    assert_allclose(gradient[used], 0.004 * np.sign(raw.slopes[used]), atol=5e-5)
    assert np.abs(gradient[~used]).max() < 0.004 + 5e-5
