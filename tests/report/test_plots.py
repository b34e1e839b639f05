"""The plots draw the numbers they are given, legibly at any size."""

import itertools
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import robustsparse as rs
from robustsparse.report.plots.bounds import plot_bounds
from robustsparse.report.plots.coefficients import Dots, plot_estimates
from robustsparse.report.plots.paths import plot_cv, plot_path
from robustsparse.report.plots.residuals import ResidualPlots
from robustsparse.report.plots.survival import plot_survival

NAMES = ["$a^$", r"$\nosuchcommand$", "_hidden"]
ALPHAS = np.geomspace(1, 0.01, 20)
RAMP = np.linspace(0, 1, 20)
HISTORY = pd.DataFrame(
    {"seconds": [0, 1, 2], "objective": [np.inf, 3, 2], "lower_bound": [0, 1, 2]}
)
CV = pd.DataFrame(
    {"alpha": ALPHAS, "gamma": np.nan, "mean": RAMP, "se": 0.1, "n_selected": range(20)}
)


def plot_coefficients(estimates, intervals, ax):
    frame = pd.DataFrame(intervals, estimates.index, ["lower", "upper"])
    frame = frame.assign(estimate=estimates, size=estimates, text=frame.index.map(str))
    return plot_estimates([Dots("", frame)], list(frame.index), xlabel="", ax=ax)


PLOTS = {
    "path": lambda ax: plot_path(ALPHAS, np.outer(RAMP, [1, 2, 3]), NAMES, ax=ax),
    "coefficients": lambda ax: plot_coefficients(
        pd.Series([1.0, 2, 3], NAMES), [[0, 2], [-np.inf, 3], [np.nan] * 2], ax=ax
    ),
    "diagnostics": lambda ax: ResidualPlots([5, -5, 9], NAMES).diagnostics(
        ax, [1, 2, 3]
    ),
    "map": lambda ax: ResidualPlots([5, -5, 9], NAMES, cutoff=2.5).outlier_map(
        ax, np.array([1, 2, 5]), 3
    ),
    "bounds": lambda ax: rs.plot_bounds(dict.fromkeys(NAMES, HISTORY), ax=ax),
    "survival": lambda ax: plot_survival(
        pd.DataFrame(np.outer(1 - RAMP, [1, 0.9, 0.8]), 1 + RAMP, NAMES), ax=ax
    ),
    "cv": lambda ax: plot_cv(CV, chosen=0.1, ax=ax),
    "penalties": lambda ax: rs.plot_penalties(ax=ax),
}


@pytest.fixture
def ax(pyplot):
    return pyplot.subplots()[1]


def texts(figure):
    return [
        text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text"))
    ]


@pytest.mark.parametrize("kind", PLOTS)
def test_plot_draws_on_the_given_axes_and_keeps_names_as_text(kind, pyplot, ax):
    figure = PLOTS[kind](ax)
    figure.canvas.draw()  # Names read as mathematics would fail here.

    assert figure is ax.figure
    assert ax.has_data()
    assert len(pyplot.get_fignums()) == 1
    if kind not in ("cv", "penalties"):
        assert all(any(name in text for text in texts(figure)) for name in NAMES)


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for draw in PLOTS.values():
        with pytest.raises(ImportError, match=r"robustsparse\[plot\]"):
            draw(None)


def test_wide_path_names_the_largest_without_overlap(pyplot):
    coefs = scipy.sparse.lil_array((20, 20_000))
    coefs[:, 100:400] = np.outer(RAMP, np.linspace(1, 1.3, 300))

    figure = plot_path(ALPHAS, coefs, range(20_000), convex=RAMP < 0.5)
    figure.canvas.draw()

    (ax,) = figure.axes
    assert {text.get_text() for text in ax.texts} == set(map(str, range(390, 400)))
    heights = sorted(ax.transAxes.transform(t.get_position())[1] for t in ax.texts)
    font_height = ax.texts[0].get_fontsize() / 72 * figure.dpi
    assert all(b - a > font_height for a, b in itertools.pairwise(heights))
    (shade,) = ax.patches
    assert_allclose(sorted(shade.get_bbox().intervalx), [ALPHAS[-1], ALPHAS[9]])


@pytest.mark.parametrize("alphas", [[1.0], [1.0, 0.1, 0.0], [0.0]], ids=str)
@pytest.mark.parametrize("size", [0.0, 1.0])
def test_degenerate_paths_draw(alphas, size, ax):
    plot_path(alphas, np.full((len(alphas), 2), size), "ab", ax=ax).canvas.draw()

    assert len(ax.texts) == 2 * size


def test_cv_has_a_curve_for_each_gamma(ax):
    table = pd.concat([CV.assign(gamma=g, mean=g * RAMP) for g in (2.0, 8.0)])

    plot_cv(table, chosen_gamma=8.0, ax=ax)

    curves = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert_array_equal(curves["γ = 2"], 2 * RAMP)
    assert_array_equal(curves["γ = 8"], 8 * RAMP)


def test_many_coefficients_are_cut_to_the_largest_with_a_note(ax):
    estimates = pd.Series(np.arange(20_000.0))

    plot_coefficients(estimates, np.full((20_000, 2), np.nan), ax=ax)

    assert ax.get_yticklabels()[0].get_text() == "19970"
    assert "30 largest of 20,000" in ax.get_title("left")


def test_a_million_rows_share_markers_but_keep_their_outliers(ax):
    fitted, resid = np.random.default_rng(0).normal(size=(2, 10**6))
    resid[123_456] = 9.0

    ResidualPlots(resid, pd.RangeIndex(10**6)).diagnostics(ax, fitted)

    points = np.vstack([dots.get_offsets() for dots in ax.collections])
    assert len(points) < 25_000
    assert points[:, 1].max() == 9.0
    assert ax.texts[0].get_text() == "123456"


@pytest.mark.parametrize("wild", [1e12, 1e300, np.inf])
def test_wild_residuals_leave_room_for_the_regular_ones(wild, pyplot):
    resid = np.r_[np.linspace(-2, 2, 30), wild, -wild]

    figure = ResidualPlots(resid, range(32), cutoff=2.5).diagnostics(
        None, np.arange(32)
    )
    figure.canvas.draw()

    ax = figure.axes[0]
    (_, low), (_, high) = ax.transData.transform([(0, -2.5), (0, 2.5)])
    assert high - low > 0.04 * ax.bbox.height
    assert len(ax.collections[1].get_offsets()) == 2


def test_outlier_map_counts_each_class(ax):
    distances, resid = [1, 1, 1, 1, 5, 5, 1, 1, 1, 5], [0] * 6 + [3, -3, 4, -9]

    ResidualPlots(resid, range(10), cutoff=2.5).outlier_map(ax, np.array(distances), 3)

    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "Regular (4)",
        "Good leverage (2)",
        "Vertical outlier (3)",
        "Bad leverage (1)",
    ]


def test_runs_added_to_the_same_axes_get_their_own_colour(ax):
    rs.plot_bounds({"cold": HISTORY}, ax=ax)
    rs.plot_bounds({"warm": HISTORY}, ax=ax)

    cold, cold_bound, warm, warm_bound = (line.get_color() for line in ax.lines)
    assert cold == cold_bound != warm == warm_bound
    assert len(ax.get_legend().get_texts()) == 4


def test_penalty_panels_follow_the_closed_forms(pyplot):
    axes = rs.plot_penalties("lasso", alpha=2.0).axes

    (x, value), (_, slope), (z, shrunk) = (ax.lines[-1].get_data() for ax in axes)

    assert_allclose(value, 2 * np.abs(x))
    assert_allclose(slope, 2)
    assert_allclose(shrunk, np.sign(z) * np.maximum(np.abs(z) - 2, 0))


def test_the_legend_leaves_clear_the_point_where_bounds_meet(ax):
    history = {"seconds": [0, 1, 2], "objective": [1, 1, 1], "lower_bound": [0, 0, 1]}

    plot_bounds(pd.DataFrame(history), ax=ax).canvas.draw()

    assert ax.get_legend().get_window_extent().y0 > ax.transData.transform((2, 1))[1]


def assert_apart(labels):
    boxes = sorted((x.get_window_extent() for x in labels), key=lambda box: box.x0)
    assert len(boxes) > 1
    assert all(a.x1 < b.x0 for a, b in itertools.pairwise(boxes))


@pytest.mark.parametrize("decades", [0.3, 1, 2, 2.4, 4])
@pytest.mark.parametrize("inches", [2.4, 3.2, 8])
def test_alpha_ticks_never_overprint(decades, inches, pyplot):
    figure, ax = pyplot.subplots(figsize=(inches, 3), layout="constrained")
    alphas = 0.037 * np.logspace(0, -decades, 20)

    plot_cv(CV.assign(alpha=alphas, n_selected=np.arange(20) * 700), ax=ax)
    figure.canvas.draw()

    assert_apart(ax.get_xticklabels())
    assert_apart(ax.child_axes[0].get_xticklabels())


@pytest.mark.parametrize("inches", [3, 4.5, 6.4])
def test_the_outlier_maps_legend_stays_in_the_figure(inches, pyplot):
    figure, ax = pyplot.subplots(figsize=(inches, 4), layout="constrained")
    resid, distances = 3 * np.random.default_rng(0).normal(size=(2, 60_000))

    ResidualPlots(resid, range(60_000), cutoff=2.5).outlier_map(ax, abs(distances), 3)
    figure.canvas.draw()

    box = ax.get_legend().get_window_extent()
    assert box.x1 <= figure.bbox.x1 and box.y1 <= figure.bbox.y1
    assert ax.bbox.width > 0.6 * figure.bbox.width
