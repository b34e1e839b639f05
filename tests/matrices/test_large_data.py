"""Whole fits on sparse, compact, mapped and Dask designs, against the dense fit."""

import logging
import os

import dask
import dask.array as da
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import robustsparse as rs
from robustsparse.matrices.sparse import SparseMatrix

N = 240


def simulate(p):
    rng = np.random.default_rng(0)
    x = rng.binomial(2, 0.15, (N, p)).astype(float)
    return x, x[:, :3] @ [1.0, -1.0, 0.8], rng


def ols(linear, rng):
    y, weights = linear + 0.5 * rng.normal(size=N), rng.uniform(1, 2, N)
    return lambda x, **more: rs.PenalizedOLS(y, x, weights=weights, **more)


def binomial(linear, rng):
    y = 2 * linear + rng.logistic(size=N) > 0
    return lambda x, **more: rs.PenalizedGLM(y, x, family="binomial", **more)


def poisson(linear, rng):
    y = rng.poisson(np.exp(linear))
    return lambda x, **more: rs.PenalizedGLM(y, x, family="poisson", **more)


def cox(linear, rng):
    time, status = rng.exponential(np.exp(-linear)), rng.random(N) < 0.8
    return lambda x, **more: rs.PenalizedPHReg(time, x, status=status, **more)


def huber(linear, rng):
    y = linear + 0.3 * rng.standard_t(2, N)
    return lambda x, **more: rs.PenalizedRLM(y, x, **more)


def mapped(x, folder):
    np.save(folder / "x.npy", x.astype(np.int8))
    return np.load(folder / "x.npy", mmap_mode="r")


KINDS = {
    "sparse": lambda x, _: scipy.sparse.csr_array(x),
    "sparse-frame": lambda x, _: pd.DataFrame(x).astype(pd.SparseDtype(float, 0)),
    "float32": lambda x, _: x.astype(np.float32, order="F"),
    "memmap": mapped,
    "dask": lambda x, _: da.from_array(x, (130, 400)),
}


def tune(model):
    top = model.fit_path(n_alphas=1).alphas[0]
    return model.fit(cv=3, alphas=top * np.geomspace(1, 0.3, 10), tol=1e-8)


def assert_same_fit(fit, expected):
    assert fit.alpha == pytest.approx(expected.alpha)
    assert_allclose(fit.params, expected.params, atol=1e-6)
    assert_allclose(fit.cv["mean"], expected.cv["mean"], rtol=1e-5)
    assert_allclose(fit.fittedvalues, expected.fittedvalues, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("p", [12, 600])
@pytest.mark.parametrize("family", [ols, binomial, poisson, cox, huber])
def test_each_kind_gives_the_dense_fit(family, p, tmp_path):
    x, linear, rng = simulate(p)
    model = family(linear, rng)
    expected = tune(model(x))
    assert expected.selected.size >= 2
    for kind in KINDS.values():
        exog = kind(x, tmp_path)
        fit = tune(model(exog))
        assert_same_fit(fit, expected)
        assert_allclose(fit.predict(exog), expected.predict(x), rtol=1e-5, atol=1e-6)
        assert "selected" in str(fit.summary()).lower()


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("kind", ["sparse", "dask"])
@pytest.mark.parametrize("family", [ols, binomial])
@pytest.mark.parametrize(
    "options",
    [
        {"intercept": False, "standardize": False},
        {"groups": np.arange(600) // 3, "unpenalized": ["x9"]},
    ],
)
def test_options_hold_on_other_kinds(kind, family, options):
    x, linear, rng = simulate(600)
    model = family(linear, rng)
    fit = tune(model(KINDS[kind](x, None), **options))
    assert_same_fit(fit, tune(model(x, **options)))


@pytest.mark.parametrize("family", [ols, binomial])
def test_a_sparse_design_may_hold_a_column_far_from_zero(family):
    x, linear, rng = simulate(600)
    model = family(linear, rng)
    expected = model(x).fit(alpha=0.08)
    x[:, 0] += 1e9
    x[:, 1] *= 1e-150
    slopes = model(scipy.sparse.csc_array(x)).fit(alpha=0.08).slopes
    assert_allclose(slopes * np.r_[1, 1e-150, np.ones(598)], expected.slopes, atol=1e-5)


@pytest.mark.parametrize("family", [ols, binomial, poisson, cox, huber])
def test_a_sparse_design_is_never_made_dense(family, monkeypatch):
    x, linear, rng = simulate(600)
    gather, widths = SparseMatrix._gather, []
    monkeypatch.setattr(
        SparseMatrix, "_gather", lambda m, i: widths.append(i.size) or gather(m, i)
    )
    fit = family(linear, rng)(scipy.sparse.csc_array(x)).fit(alpha=0.15)
    assert max(widths) <= 10 * fit.selected.size


@pytest.mark.parametrize("kind", ["sparse", "memmap", "dask"])
def test_missing_calls_are_filled_and_counted(kind, tmp_path):
    x, linear, rng = simulate(600)
    model = ols(linear, rng)
    missing = rng.random(x.shape) < 0.005
    filled = np.where(missing, np.ma.masked_array(x, missing).mean(axis=0), x)
    exog = KINDS[kind](np.where(missing, -1, x), tmp_path)

    fit = model(exog, missing_code=-1).fit(alpha=0.1)

    assert_allclose(fit.params, model(filled).fit(alpha=0.1).params, atol=1e-7)
    assert_allclose(fit.predict(exog[:5]), fit.fittedvalues[:5])
    assert f" {missing.sum()}" in str(fit.summary())


def test_ten_folds_share_their_passes():
    x, linear, rng = simulate(600)
    model = ols(linear, rng)
    alphas = np.geomspace(0.6, 0.03, 60)
    alone, with_folds = model(x), model(da.from_array(x, (130, 400)))
    alone.fit_path(alphas), with_folds.fit(alphas=alphas)
    assert with_folds.design.matrix.passes < 3 * alone.design.matrix.passes


@pytest.mark.parametrize("select", ["cv", "ebic"])
def test_tuning_a_wide_design_stops_once_it_overfits(select):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 2000))
    model = rs.PenalizedOLS(x[:, :5].sum(axis=1) + 4 * rng.normal(size=600), x)
    whole = model.fit(select=select, cv=3, alphas=model.fit_path().alphas)

    fit = model.fit(select=select, cv=3)

    assert len(fit.path) < len(whole.path) == 100
    assert_allclose(fit.params, whole.params, atol=1e-6)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def count_tasks(client):
    counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    return sum(counts.values())


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize(
    "work",
    [
        pytest.param(lambda y, x: tune(rs.PenalizedOLS(y, x)).cv["mean"], id="folds"),
        pytest.param(
            lambda y, x: rs.PenalizedOLS(y, x).fit(0.05).stability(10).frequency,
            id="stability",
        ),
        pytest.param(
            lambda y, x: rs.PenalizedLTS(y, x).fit(0.3).params, id="sparse-lts-starts"
        ),
        pytest.param(
            lambda y, x: rs.LeastTrimmedSquares(y, x).fit().params, id="lts-starts"
        ),
        pytest.param(
            lambda y, x: rs.LeastQuantile(y, x).fit("subgradient").params,
            id="quantile-starts",
        ),
    ],
)
def test_work_spreads_through_joblib(client, work):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 12))
    y = x[:, 0] + rng.normal(size=600)
    before = count_tasks(client)
    expected = work(y, x)  # This also compiles the kernels, once for all processes.
    with joblib.parallel_config(backend="dask", client=client):
        spread = work(y, x)
    assert count_tasks(client) > before
    assert_allclose(spread, expected, rtol=1e-6)


def read_or_die(marker, parent, chunk):
    """Pass a chunk through; the first worker to find the marker file dies."""
    assert os.getpid() != parent
    try:
        marker.unlink()
    except FileNotFoundError:
        return chunk
    os._exit(1)


@pytest.mark.filterwarnings("ignore:The best alpha")
def test_a_cluster_gives_the_dense_fit_and_survives_losing_a_worker(client, tmp_path):
    x, linear, rng = simulate(600)
    model, marker = ols(linear, rng), tmp_path / "marker"
    exog = da.map_blocks(
        read_or_die, marker, os.getpid(), da.from_array(x, (130, 400)), meta=x[:0, :0]
    )
    with client.as_current(), dask.config.set(scheduler="distributed"):
        chunked = model(exog)
        marker.touch()
        fit = tune(chunked)
    # Closing a cluster while it replaces a worker can hang.
    client.wait_for_workers(2, timeout=120)
    assert not marker.exists()
    assert_same_fit(fit, tune(model(x)))


@pytest.mark.parametrize("size", [5, 400], ids=["products", "rows"])
@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csc_array])
@pytest.mark.parametrize("seed", range(6))
def test_the_first_of_two_columns_that_tie_in_a_fold_enters(size, wrap, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((100, size))
    x[:, 3:5] = 0.0
    x[0, 3] = x[0, 4] = x[1, 4] = 1.0
    y = x[:, 0] + rng.standard_normal(100) + 10 * x[:, 4]

    model = rs.PenalizedOLS(y, wrap(x), penalty="lasso")
    fit = model.fit(cv=np.arange(100) % 10)

    # Without row 1 the columns are twins, and only the second would predict it.
    assert fit.params["x5"] > 3
    assert abs(fit.cv_fittedvalues.iloc[1] - x[1, 0]) < 1.5


def test_a_small_map_with_dropped_rows_is_not_saved(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 300))
    np.save(tmp_path / "x.npy", X)
    y = np.where(np.arange(200) % 50, X[:, 0] + X[:, 1] ** 2, np.nan)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    fit = rs.PenalizedOLS(y, mapped, missing="drop").fit(0.5)

    fit.save(tmp_path / "fit")

    assert (tmp_path / "fit").stat().st_size < X.nbytes / 4
    assert fit.params.equals(rs.load(tmp_path / "fit").params)
    assert_allclose(fit.params, rs.PenalizedOLS(y, X, missing="drop").fit(0.5).params)
