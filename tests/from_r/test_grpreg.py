"""The pairs of docs/from-r.md for grpreg."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import robustsparse as rs
from tests.from_r.data import BIRTHS, BOSTON, VISITS, assert_same_params, cycle, stored

R = stored("grpreg")


def in_pairs(model, data, **options):
    return partial(model, *data, groups=np.arange(data[1].shape[1]) // 2, **options)


gaussian = in_pairs(rs.PenalizedOLS, BOSTON, penalty="lasso")
binomial = in_pairs(rs.PenalizedGLM, BIRTHS, family="binomial", penalty="lasso")
PATHS = {
    "lasso": gaussian,
    "mcp": partial(gaussian, penalty="mcp"),
    "scad": partial(gaussian, penalty="scad", gamma=4),
    "group_0": partial(gaussian, unpenalized=["crim", "zn"]),
    "binomial_lasso": binomial,
    "poisson_lasso": in_pairs(
        rs.PenalizedGLM, VISITS, family="poisson", penalty="lasso"
    ),
}


@pytest.mark.parametrize("name", PATHS)
def test_grids_and_paths(name):
    model, expected = PATHS[name](), R["paths"][name]

    path = model.fit_path(expected["lambda"], tol=1e-10)

    assert_same_params(path.params, expected["coef"], PATHS[name].args[1])
    grid = model.fit_path(n_alphas=12, alpha_min_ratio=1e-4).alphas
    assert_allclose(grid, expected["lambda"], rtol=2e-4)


def test_binomial_mcp_differs_only_in_the_curvature_that_gamma_is_measured_by():
    (y, X), expected = BIRTHS, R["paths"]["binomial_mcp"]
    centred, alpha = (X - X.mean()).to_numpy(), expected["lambda"][1]
    bases = [np.linalg.qr(pair)[0] for pair in np.hsplit(centred, 4)]

    def worst_violation(params, curvature):
        mean, violations = expit(params[0] + X.to_numpy() @ params[1:]), []
        for basis, pair, slopes in zip(
            bases, np.hsplit(centred, 4), np.split(params[1:], 4), strict=True
        ):
            if slopes.any():
                pull = np.linalg.norm(basis.T @ (y - mean)) / np.sqrt(len(y))
                v = curvature(mean * (1 - mean) @ basis**2)
                slope = alpha * np.sqrt(2) - v * np.std(pair @ slopes) / 3
                violations.append(abs(pull - max(slope, 0)))
        return max(violations)

    ours = binomial(penalty="mcp").fit(alpha).params.to_numpy()

    assert worst_violation(ours, np.mean) < 1e-7
    assert worst_violation(np.array(expected["coef"][1]), lambda _: 1 / 4) < 1e-7
    assert worst_violation(ours, lambda _: 1 / 4) > 1e-4


def test_dfmax_keeps_one_fit_more_than_max_selected():
    path = gaussian().fit_path(R["paths"]["lasso"]["lambda"], max_selected=6, tol=1e-10)

    *within, beyond = R["paths"]["dfmax"]["coef"]
    assert_same_params(path.params, within, BOSTON[1])
    assert np.count_nonzero(beyond[1:]) > 6


def test_cross_validation():
    fit = gaussian().fit(cv=cycle(BOSTON, 5), alphas=R["cv"]["lambda"], tol=1e-9)

    assert_allclose(fit.cv["mean"], R["cv"]["cve"], rtol=1e-6)
    assert fit.alpha == R["cv"]["lambda.min"]
