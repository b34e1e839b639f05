"""The table, predictions, plots and files of a multinomial fit."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import softmax

import robustsparse as rs
from robustsparse.records import DataRemovedError
from robustsparse.sklearn import PenalizedClassifier
from tests.from_r.data import public
from tests.models.classes.data import draw, frame

Model = rs.PenalizedMNLogit
NEW = frame(7, seed=1)


def tuned():
    return Model.from_formula("y ~ .", frame()).fit(cv=3)


@pytest.fixture(scope="module")
def fit():
    return tuned()


def test_predictions_are_labelled_probabilities(fit):
    new = NEW[["a", "b", "c", "d", "g"]].assign(a=NEW["a"].mask(NEW.index == "row2"))

    mean = fit.predict(new.iloc[:, ::-1])

    assert mean.columns.tolist() == ["<b>", "F", "low"] == fit.params.columns.tolist()
    assert mean.index.equals(NEW.index)
    assert mean.isna().all(axis=1).tolist() == (NEW.index == "row2").tolist()
    assert_allclose(softmax(fit.predict(new, which="linear"), axis=1), mean)
    assert_allclose(fit.predict(frame()), fit.fittedvalues)
    assert_allclose(fit.resid + fit.predict(), pd.get_dummies(frame()["y"]), atol=1e-12)


def test_selected_columns_suffice_to_predict():
    fit = Model.from_formula("y ~ .", frame()).fit(0.15)

    assert fit.selected.tolist() == ["a", "b"]
    assert_allclose(fit.predict(NEW[["b", "a"]], selected_only=True), fit.predict(NEW))


def test_a_path_predicts_as_its_fits_do(fit):
    path, alpha = fit.path, fit.path.alphas[20]

    assert_allclose(path.predict(NEW)[alpha], path.at(alpha).predict(NEW), atol=1e-4)
    assert_allclose(path.predict(), path.predict(frame()))
    assert_allclose(path.params.loc[alpha].T, path.at(alpha).params, atol=1e-3)


def test_a_refit_has_no_penalty():
    y, X = draw()
    fit = Model(y, X, penalty="lasso").fit(0.1)

    refit = fit.refit()

    theirs = sm.MNLogit(y, sm.add_constant(X[:, fit.support])).fit(disp=0)
    assert_allclose(refit.predict(X), theirs.predict(), atol=1e-7)
    assert refit.joint_tests.equals(fit.joint_tests)


def test_the_sandwich_of_two_classes_is_the_logistic_models():
    y, X = draw(n_classes=2)
    options = {"clusters": np.arange(150) % 25}

    for given in ({}, options):
        fit = Model(y, X, **given).fit(0, cov_type="HC3")
        binomial = rs.PenalizedGLM(y, X, **given).fit(0, cov_type="HC3")
        assert_allclose(2 * fit.bse[1], binomial.bse, rtol=1e-5)


def test_the_sandwich_is_the_one_step_jackknife():
    y, X = draw(80, 2, 4)
    clusters, rows = np.arange(80) % 16, sm.add_constant(X)
    theirs = sm.MNLogit(y, rows).fit(disp=0)
    flat, moves = theirs.params.ravel("F"), []
    for left_out in range(16):
        rest = sm.MNLogit(y[clusters != left_out], rows[clusters != left_out])
        moves.append(np.linalg.solve(rest.hessian(flat), rest.score(flat)))
    by_class = np.pad(np.reshape(moves, (16, 3, 3)), [(0, 0), (1, 0), (0, 0)])
    by_class -= by_class.mean(axis=1, keepdims=True)

    fit = Model(y, X, clusters=clusters).fit(0, cov_type="HC3")

    assert_allclose(fit.bse.T, np.linalg.norm(by_class, axis=0), rtol=1e-5)


@pytest.mark.parametrize("width", [4, 60])
def test_joint_tests_find_effects_and_not_their_proxies(width):
    false = found = 0
    for seed in range(25):
        y, X = draw(200, width, seed=seed, effect=1.2)
        X[:, 2] = X[:, 0] + X[:, 2] * 0.8
        fit = Model(y, X, penalty="lasso").fit(0.02 if width == 4 else 0.07)
        starred = set(fit.joint_tests.query("pvalue < 0.05").index)
        false, found = false + bool(starred - {"x1", "x2"}), found + ("x2" in starred)

    assert false <= 3
    assert found >= 23


def test_a_separating_column_has_a_test_and_the_others_keep_estimates():
    y, X = draw(300, 2)
    marker = (y == 0) & (np.arange(300) % 2 == 0)

    fit = Model(y, np.c_[X, marker], penalty="lasso").fit(0.02)

    assert fit.joint_tests["pvalue"].max() < 1e-3
    assert fit.bse.loc["x3"].isna().all()
    rest = Model(y[~marker], X[~marker]).fit(0)
    assert_allclose(fit.debiased.loc[["x1", "x2"]], rest.params[1:], rtol=1e-5)
    assert_allclose(fit.bse.loc[["x1", "x2"]], rest.bse[1:], rtol=1e-3)


def test_the_summary_has_a_joint_test_for_each_column(fit):
    coefs, tests = (table.frame for table in fit.summary().tables)

    assert coefs.index.tolist() == ["Intercept", *fit.selected]
    assert_array_equal(tests["adj. P>F"], fit.joint_tests["pvalue"])
    assert tests.index.equals(fit.selected)
    assert "<b>" not in fit.summary().as_html()
    lower, upper = fit.conf_int().loc["a"].to_numpy().T
    assert ((lower < fit.params.loc["a"]) & (fit.params.loc["a"] < upper)).all()


def test_local_convexity_is_lost_near_separation():
    path = Model.from_formula(
        "Species ~ .", public("datasets", "iris"), penalty="mcp"
    ).fit_path()

    assert path.convex[:3].all()
    assert not path.convex.all()
    assert Model(*draw(), penalty="mcp", gamma=20).fit_path(n_alphas=10).convex.all()


@pytest.mark.parametrize("remove_data", [False, True])
@pytest.mark.parametrize("refit", [False, True])
def test_results_save_and_load(remove_data, refit, tmp_path):
    fit = tuned().refit() if refit else tuned()

    fit.save(tmp_path / "fit", remove_data=remove_data)

    for loaded in (rs.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert loaded.summary(0.1).as_csv() == fit.summary(0.1).as_csv()
        assert loaded.predict(NEW).equals(fit.predict(NEW))
        assert loaded.summary_frame().equals(fit.summary_frame())
        assert loaded.wald_test_terms().equals(fit.wald_test_terms())
        assert loaded.path.params.equals(fit.path.params)
        assert loaded.cv.equals(fit.cv)
        assert loaded.signals.equals(fit.signals)
        assert loaded.mfdr.equals(fit.mfdr)
        sets = (each.get_prediction(NEW).summary_frame() for each in (loaded, fit))
        assert_frame_equal(*sets)
    loaded = rs.load(tmp_path / "fit")
    if remove_data:
        with pytest.raises(DataRemovedError):
            loaded.predict()
    else:
        assert loaded.cv_fittedvalues.equals(fit.cv_fittedvalues)


def test_a_file_without_signals_does_not_claim_that_there_are_none():
    loaded = rs.load(Path(__file__).parents[2] / "saving/format2/classes.bare.rs")

    with pytest.raises(DataRemovedError):
        _ = loaded.signals


def test_every_member_on_offer_works(fit):
    for holder in (fit, fit.path):
        for name in dir(holder):
            assert name.startswith("_") or hasattr(holder, name), name


def test_compare_has_a_row_for_each_column_and_class(fit):
    small = Model.from_formula("y ~ .", frame()).fit(0.15)

    table = rs.compare({"tuned": fit, "small": small}).tables[0].frame

    for statistic, name in [("coef", "params"), ("p-value", "pvalues")]:
        expected = [getattr(each, name).loc["b", "low"] for each in (fit, small)]
        assert table.loc["b: low", statistic].tolist() == expected
    theirs = sm.MNLogit(*draw()).fit(disp=0)
    with pytest.raises(TypeError, match="reference"):
        rs.compare([fit, theirs])


@pytest.mark.parametrize("name", ["plot_path", "plot_cv", "plot_coefficients"])
def test_plots_draw_on_the_axes(fit, name, pyplot):
    figure, ax = pyplot.subplots()

    assert getattr(fit, name)(ax=ax) is figure
    assert ax.has_data()


def test_stability_counts_columns():
    fit = Model(*draw(200, 10, effect=1.2)).fit(0.15)

    assert fit.stability(10).selected.tolist() == ["x1", "x2"]


def test_the_classifier_takes_several_classes():
    y, X = draw(n_classes=4)
    labels = np.array(["d", "a", "c", "b"])[y]

    estimator = PenalizedClassifier(cv=3).fit(X, labels)

    fit = Model(labels, X).fit(cv=3)
    assert_allclose(estimator.coef_, fit.params[1:].T)
    assert_allclose(estimator.predict_proba(X), fit.predict(X))
    assert PenalizedClassifier(0.1).fit(X, y > 1).results_.gamma is not None
    assert PenalizedClassifier(0.1, bounds=(0, None)).fit(X, y).coef_.min() == 0
    assert_array_equal(estimator.predict(X), fit.predict(X).idxmax(axis=1))
    for lost in (["a"], ["a", "c"]):
        estimator.fit(X, labels, sample_weight=1.0 * ~np.isin(labels, lost))
        assert set(estimator.predict(X)) == set(labels) - set(lost)


@pytest.fixture(scope="module")
def tissues():
    genes = public("dslabs", "tissue_gene_expression")
    return rs.PenalizedMNLogit(genes.y, genes.filter(like="x.")).fit()


def test_all_coefficients_print_with_the_same_decimals(tissues):
    body = tissues.summary().tables[0].grid().body

    (decimals,) = {len(cell.partition(".")[2]) for row in body for cell in row[1:]}
    for name, *cells in body:
        assert_allclose(
            np.array(cells, float), tissues.params.loc[name], atol=0.5 * 10**-decimals
        )
        assert np.abs(np.array(cells, float)).max() >= 10 ** (1 - decimals)


def test_a_long_table_of_joint_tests_counts_those_that_show_nothing(tissues, tmp_path):
    tissues.save(tmp_path / "fit", remove_data=True)
    summary, pvalues = tissues.summary(), tissues.joint_tests["pvalue"]

    grid = summary.tables[1].grid()

    in_sets = pvalues.index.isin(sum(tissues.signals["members"], ()))
    expected = pvalues.index[(pvalues < 1) | in_sets]
    assert [row[0] for row in grid.body] == list(expected)
    assert f"{len(pvalues) - len(expected)} of {len(pvalues)} rows" in grid.caption
    assert len(summary.in_full().tables[1].grid().body) == len(pvalues)
    assert str(rs.load(tmp_path / "fit").summary()) == str(summary)


def test_joint_tests_that_all_show_nothing_print_in_every_format():
    rng = np.random.default_rng(1)
    y, X = rng.integers(3, size=900), rng.normal(size=(900, 25))
    classes = np.eye(3)[y]
    X -= 0.7 * classes @ np.linalg.lstsq(classes, X)[0]

    summary = rs.PenalizedMNLogit(y, X).fit(1e-4).summary()

    for form in ("text", "html", "latex", "markdown"):
        assert "25 of 25 rows" in getattr(summary, f"as_{form}")()
