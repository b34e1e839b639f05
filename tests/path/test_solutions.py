"""Recorded solutions, against the dense arrays that they came from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robustsparse.path.solutions import Recorder, by_predictor


def record(recorder, coefs, rng):
    order, ones = rng.permutation(coefs.shape[-1]), np.ones(len(coefs))
    fields = [ones, np.ones(coefs.shape[:-1]), ones, ones, ones, ones]
    recorder.add(fields, coefs[..., order], order)
    return recorder.solutions(1, 1.0, None)


@pytest.mark.parametrize("shape", [(7,), (3, 7)])
@pytest.mark.parametrize("full_rows", [0, 4, 12])
def test_solutions_keep_their_slopes_as_the_path_grows(shape, full_rows):
    rng = np.random.default_rng(0)
    coefs, recorder = rng.standard_normal((12, *shape)), Recorder(shape)
    coefs[full_rows:] *= rng.random(coefs[full_rows:].shape) < 0.4

    paths = [record(recorder, part, rng) for part in np.split(coefs, 6)]

    for count, path in enumerate(paths, 1):
        expected = coefs[1 : 2 * count].reshape(2 * count - 1, -1, 7)
        flat = by_predictor(path.coefs, path.intercepts)
        assert_array_equal(flat.toarray(), expected.reshape(-1, 7))
        assert_allclose(abs(path.sizes.toarray()), np.linalg.norm(expected, axis=1))
        assert_array_equal(path.at(count - 1).first_coefs(), coefs[count])


def test_paths_with_no_zeros_share_their_columns():
    rng = np.random.default_rng(0)
    one, other = (record(Recorder((3, 7)), rng.random((4, 3, 7)), rng) for _ in "ab")
    assert np.shares_memory(one.coefs.indices, other.coefs.indices)
