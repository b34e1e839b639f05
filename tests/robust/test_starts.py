"""The starts and concentration steps, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robustsparse.robust import starts
from robustsparse.robust.concentration import concentration_steps, elemental_fits
from robustsparse.robust.whitening import whiten
from tests.robust.data import planted


@pytest.mark.parametrize("n", [2, 7, 999, 1000, 20_000])
@pytest.mark.parametrize("kind", ["random", "sorted", "tied", "equal", "periodic"])
def test_objectives_match_a_sort(n, kind):
    y = np.random.default_rng(n).standard_normal(n)
    y = {
        "random": y,
        "sorted": np.sort(np.abs(y)),
        "tied": y.round(),
        "equal": np.ones(n),
        "periodic": y * 100.0 ** (np.arange(n) % 5 == 0),  # misleads a strided sample
    }[kind]
    columns, sizes = np.array([np.ones(n), y]), np.sort(np.abs(y))

    for keep in {1, n // 10 + 1, n // 2, n - 1, n}:
        edge = starts.concentrate(columns, keep, [0.0], summed=False, steps=0)
        mean = starts.concentrate(columns, keep, [0.0], summed=True, steps=0)

        assert edge.objectives[0] == sizes[keep - 1]
        assert_allclose(mean.objectives[0] ** 2, np.mean(sizes[:keep] ** 2))


@pytest.mark.parametrize("steps", [1, 1000])
def test_a_step_is_least_squares_on_the_nearest_rows_with_ties_to_the_first(steps):
    y, X = planted(700)
    columns = np.vstack([np.ones(700), X.T, y]).round()

    fits = starts.concentrate(columns, 400, np.zeros(4), summed=True, steps=steps)

    before = np.zeros(4) if steps == 1 else fits.coefs[0]
    sizes = np.abs(columns[-1] - before @ columns[:-1])
    rows = columns[:, np.argsort(sizes.round(10), kind="stable")[:400]]
    assert_allclose(
        fits.coefs[0], np.linalg.lstsq(rows[:-1].T, rows[-1])[0], atol=1e-12
    )
    assert fits.settled[0] == (steps > 1)


def test_elemental_fits_pass_through_every_rare_level():
    rng = np.random.default_rng(0)
    dummies = np.arange(12)[:, None] == np.arange(200) // 2
    predictors = np.vstack([dummies, rng.standard_normal(200)])
    whitened, _ = whiten(
        predictors, rng.standard_normal(200), intercept=True, keep=lambda _: 107
    )

    coefs = starts.random_starts(whitened.columns, rng.integers(2**63, size=50))

    on_plane = np.abs(whitened.residuals(coefs)) < 1e-8
    assert (on_plane.sum(axis=1) == 14).all()
    assert (on_plane @ dummies.T).all()
    assert on_plane[:, :24].any(axis=0).all()


def test_basins_are_the_two_planes_that_the_rows_lie_near():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(5000)
    y = np.where(np.arange(5000) % 2, 3, -3) * x + 0.01 * rng.standard_normal(5000)
    whitened, _ = whiten(x[None], y, intercept=True, keep=lambda _: 2000)

    fits = starts.find_basins(
        whitened.columns, 2000, summed=True, n_starts=200, count=10, rng=rng
    )

    slopes = np.array([whitened.to_params(coef)[1] for coef in fits.coefs])
    assert_allclose(np.sort(slopes[:2]), [-3, 3], atol=0.01)
    assert (np.diff(fits.objectives) > 0).all()


@pytest.mark.parametrize("intercept", [True, False])
def test_whitening_only_changes_the_units(intercept):
    y, X = planted()
    whitened, _ = whiten(X.T + 5, y, intercept=intercept, keep=lambda _: 32)
    params = np.arange(1.0, 4 + intercept)
    design = np.column_stack([np.ones(60), X + 5])[:, 1 - intercept :]

    coef = whitened.to_coef(params)

    assert_allclose(whitened.residuals(coef) * whitened.unit, y - design @ params)
    assert_allclose(whitened.to_params(coef), params)


def test_kernels_compile_once(model):
    y, X = planted()
    X.flags.writeable = False
    for exog in (X, np.asfortranarray(X), X[:, :1], X[:, ::2], X.astype(np.float32)):
        model(y, exog).fit()

    assert len(concentration_steps.signatures) == len(elemental_fits.signatures) == 1


def test_samples_on_threads_give_the_basins_of_one_thread():
    data = np.random.default_rng(0).standard_normal((21, 1200))
    columns = whiten(data[1:], data[0], intercept=True, keep=lambda _: 700)[0].columns

    def search(n_jobs):
        options = {"summed": True, "n_starts": 300, "count": 4, "n_jobs": n_jobs}
        return starts.find_basins(columns, 700, rng=np.random.default_rng(1), **options)

    np.testing.assert_array_equal(search(3).coefs, search(1).coefs)
