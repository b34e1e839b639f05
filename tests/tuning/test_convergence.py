"""Tuned fits that are optimal say so, also when the noise is near rounding error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustsparse as rs


@pytest.mark.parametrize("penalty", ["mcp", "scad", "lasso"])
@pytest.mark.parametrize("noisy_share", [0.0, 0.3, 0.55])
@pytest.mark.parametrize("nobs", [80, 400])
def test_quantile_fit_of_a_single_precision_response(nobs, noisy_share, penalty):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(nobs, 8))
    y = X[:, 0] + rng.normal(size=nobs) * (rng.random(nobs) < noisy_share)

    fit = rs.PenalizedQuantReg(y.astype("f4"), X, penalty=penalty).fit()

    assert fit.converged
    assert_allclose(fit.slopes, np.eye(8)[0], atol=0.2 if noisy_share > 0.5 else 1e-6)


@pytest.mark.parametrize("noise", [1e-4, 1e-6, 1e-8])
def test_quantile_fit_beside_tiny_noise(noise):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(400, 8))

    fit = rs.PenalizedQuantReg(X[:, 0] + noise * rng.normal(size=400), X).fit(cv=4)

    assert fit.converged
    assert_allclose(fit.slopes, np.eye(8)[0], atol=noise / 3)
