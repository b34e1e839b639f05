"""Multinomial fits and their tuning, against peers and the optimality conditions."""

import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import robustsparse as rs
from robustsparse.path import budgets
from robustsparse.path.classes.stepper import ClassStepper
from tests.from_r.data import public, stored
from tests.genomics.support import draw_counts, write_plink
from tests.models.classes.data import draw, frame, violation

Model = rs.PenalizedMNLogit
R, GLASS = stored("multinomial"), public("MASS", "fgl")
CYCLE = np.arange(len(GLASS))
OPTIONS = {
    "plain": {},
    "weights": {"weights": CYCLE % 3 + 1},
    "unstandardized": {"standardize": False},
    "penalty_factor": {"penalty_weights": np.arange(1, 10) / 5},
    "positive": {"bounds": (0, None)},
    "box": {"bounds": (-0.4, 0.8)},
    "ridge": {"l1_ratio": 0},
}


def by_class(path):
    return path.params.to_numpy().reshape(len(path), -1, path.params.shape[1])


@pytest.mark.parametrize("name", OPTIONS)
def test_lasso_path_is_glmnets_grouped_multinomial(name):
    X = GLASS.iloc[:, :9]
    model = Model(GLASS["type"], X, penalty="lasso", **OPTIONS[name])

    path = model.fit_path(R["lambda"], tol=1e-10)

    expected = np.swapaxes(R["paths"][name], 0, 1)
    assert_allclose(
        by_class(path)[..., 1:] * X.std().to_numpy(),
        expected[..., 1:] * X.std().to_numpy(),
        atol=1e-5,
    )
    assert_allclose(by_class(path)[..., 0], expected[..., 0], atol=2e-3)
    assert_array_equal(by_class(path)[..., 1:] != 0, expected[..., 1:] != 0)


@pytest.mark.parametrize("scoring", ["deviance", "misclassification"])
def test_held_out_scores_are_glmnets(scoring):
    model = Model(GLASS["type"], GLASS.iloc[:, :9], penalty="lasso")

    fit = model.fit(alphas=R["lambda"], cv=CYCLE % 5, scoring=scoring, tol=1e-8)

    assert_allclose(fit.cv["mean"], R["cv"][scoring], rtol=1e-5)


def test_no_penalty_is_statsmodels_mnlogit():
    data = sm.datasets.anes96.load_pandas().data
    X = data[["age", "educ", "income", "selfLR"]].assign(square=data["age"] ** 2)
    theirs = sm.MNLogit(data["PID"], sm.add_constant(X)).fit(disp=0)

    fit = Model(data["PID"], X).fit(0, cov_type="nonrobust")

    differences = np.c_[-np.ones(6), np.eye(6)]
    assert_allclose(fit.params @ differences.T, theirs.params, rtol=1e-5)
    assert_allclose(fit.debiased, fit.params, rtol=1e-5)
    assert_allclose(fit.params.sum(axis=1), 0, atol=1e-12)
    assert_allclose(fit.predict(X), theirs.predict(), atol=1e-7)
    assert_array_equal(fit.pred_table(), theirs.pred_table())
    for name in ["llf", "aic", "bic", "df_model", "df_resid"]:
        assert getattr(fit, name) == pytest.approx(getattr(theirs, name)), name
    assert fit.null_deviance == pytest.approx(-2 * theirs.llnull)
    for j, name in enumerate(X, start=1):
        cov = differences @ fit.cov_params().loc[name, name].to_numpy() @ differences.T
        assert_allclose(np.sqrt(cov.diagonal()), theirs.bse.iloc[j], rtol=1e-6)
        wald = theirs.wald_test(np.eye(36)[j::6], scalar=True)
        assert fit.joint_tests.loc[name, "pvalue"] == pytest.approx(wald.pvalue, 1e-5)


@pytest.mark.parametrize("penalty", ["lasso", "mcp", "scad"])
@pytest.mark.parametrize(
    ("shape", "l1_ratio"), [((150, 6), 1), ((150, 6), 0.5), ((80, 1500), 1)]
)
def test_every_fit_of_a_path_is_stationary(penalty, shape, l1_ratio):
    y, X = draw(*shape, n_classes=4)
    model = Model(y, X, penalty=penalty, l1_ratio=l1_ratio)

    path = model.fit_path(n_alphas=12, alpha_min_ratio=0.35 if X.shape[1] > 6 else 0.01)

    assert path.converged.all()
    assert path.n_selected[0] == 0
    assert path.n_selected[-1] >= 6
    for alpha, params, size in zip(
        path.alphas, by_class(path), path.n_selected, strict=True
    ):
        assert (
            violation(y, X, params, alpha, penalty, l1_ratio) < 1.1e-5 * path.alpha_max
        )
        assert_array_equal(np.count_nonzero(params[:, 1:], axis=1), size)


@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
@pytest.mark.parametrize("n_candidates", [400, 4], ids=["all", "growing"])
def test_a_stored_hessian_leads_to_stationary_fits(penalty, n_candidates, monkeypatch):
    form, sizes = ClassStepper._form_hessian, []

    def noted(stepper, state):
        sizes.append(state.coef.size)
        return form(stepper, state)

    monkeypatch.setattr(ClassStepper, "_form_hessian", noted)
    monkeypatch.setattr(budgets, "CANDIDATES", n_candidates)
    y, X = draw(3000, 16, n_classes=4)
    X[:, 8:] = X[:, :8] + 0.1 * X[:, 8:]

    path = Model(y, X, penalty=penalty).fit_path(n_alphas=40)

    assert sizes
    assert path.converged.all()
    for alpha, params in zip(path.alphas, by_class(path), strict=True):
        assert violation(y, X, params, alpha, penalty, 1) < 1.1e-5 * path.alpha_max


def test_a_column_that_the_candidates_miss_is_found(monkeypatch):
    y, X = draw(80, 1500)
    whole = Model(y, X, penalty="lasso").fit_path(n_alphas=20, tol=1e-8)
    monkeypatch.setattr(budgets, "CANDIDATES", 3)
    monkeypatch.setattr(budgets, "CANDIDATE_SHARE", 1000)

    starved = Model(y, X, penalty="lasso").fit_path(n_alphas=20, tol=1e-8)

    assert_allclose(starved.params, whole.params, atol=1e-5)


@pytest.mark.parametrize("penalty", ["lasso", "mcp", "scad"])
@pytest.mark.parametrize("groups", [None, [0, 1, 0, 1, 2, 2]])
def test_two_classes_are_the_logistic_model(penalty, groups):
    y, X = draw(n_classes=2, effect=0.5)
    options = {"penalty": penalty, "groups": groups}

    fit = Model(y, X, **options).fit(0.04 * np.sqrt(2))

    binomial = rs.PenalizedGLM(y, X, **options).fit(0.04)
    assert_allclose(fit.params[1] - fit.params[0], binomial.params, atol=1e-7)


@pytest.mark.parametrize("width", [6, 200])
@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
def test_the_order_of_the_classes_changes_nothing(width, penalty):
    y, X = draw(100, width, 4)
    names = np.array(["d", "a", "c", "b"])

    fit, renamed = (Model(z, X, penalty=penalty).fit(cv=5) for z in (y, names[y]))

    assert len(fit.selected) >= 2
    assert renamed.alpha == pytest.approx(fit.alpha)
    assert_allclose(renamed.params[names], fit.params, atol=1e-7)
    assert_allclose(renamed.bse[names], fit.bse, rtol=1e-5)
    assert_allclose(renamed.joint_tests, fit.joint_tests, rtol=1e-5)
    assert_allclose(renamed.mfdr, fit.mfdr, atol=1e-5)
    assert renamed.signals["members"].equals(fit.signals["members"])


def test_a_group_is_kept_whole_whatever_its_coding():
    data = frame()
    fits = [
        Model.from_formula(f"y ~ a + b + {g}", data, penalty="mcp", groups="terms").fit(
            0.02
        )
        for g in ("g", "C(g, Sum)")
    ]

    assert len(fits[0].selected) == 4
    assert_allclose(fits[0].fittedvalues, fits[1].fittedvalues, atol=1e-7)
    assert_allclose(*(fit.wald_test_terms() for fit in fits), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["sparse", "dask", "memmap", "float32"])
def test_every_kind_of_matrix_gives_one_fit(kind, intercept, tmp_path):
    y, X = draw(90, 1300, effect=1.5)
    X = np.where(np.abs(X) > 0.6, X, 0).astype(np.float32).astype(float)
    np.save(tmp_path / "x.npy", X)
    other = {
        "sparse": scipy.sparse.csr_array(X),
        "dask": dask.array.from_array(X, (45, 700)),
        "memmap": np.load(tmp_path / "x.npy", mmap_mode="r"),
        "float32": X.astype(np.float32),
    }[kind]

    dense, fit = (
        Model(y, exog, penalty="lasso", intercept=intercept).fit(
            cv=3, alphas=[0.3, 0.2, 0.15, 0.01]
        )
        for exog in (X, other)
    )

    assert len(fit.selected) >= 2
    assert_allclose(fit.params, dense.params, atol=1e-7)
    assert_allclose(fit.cv["mean"], dense.cv["mean"], rtol=1e-3)
    assert_allclose(fit.joint_tests, dense.joint_tests, rtol=1e-4)


def test_plink_files_give_the_fit_of_their_counts(tmp_path):
    counts = draw_counts(120, 40, missing=0.0)
    genotypes = rs.read_plink(write_plink(tmp_path / "study", counts))
    y = np.where(np.arange(120) % 3, counts[:, 4], np.arange(120) // 3 % 3)
    data = pd.DataFrame({"y": y, "age": np.arange(120) % 7}, genotypes.samples.index)

    fit = Model.from_formula("y ~ age", data, genotypes=genotypes).fit(0.1)

    X = np.c_[data["age"], counts]
    dense = Model(y, X, unpenalized=["x1"]).fit(0.1)
    assert "rs4" in fit.selected
    assert "allele" in str(fit.summary())
    assert_allclose(fit.params, dense.params, atol=1e-7)
    for narrow in (False, True):
        mean = fit.predict(data, genotypes=genotypes, selected_only=narrow)
        assert_allclose(mean, dense.predict(X), atol=1e-7)
    assert_allclose(fit.path.predict(data, genotypes=genotypes), fit.path.predict())


@pytest.mark.parametrize("alpha", [0, 0.05])
def test_an_infinite_weight_keeps_a_column_out(alpha):
    y, X = draw()

    fit = Model(y, X, penalty_weights={"x6": np.inf}).fit(alpha)

    without = Model(y, X[:, :5]).fit(alpha)
    assert_allclose(fit.summary_frame(), without.summary_frame(), rtol=1e-5)


def test_adaptive_weights_come_from_the_lengths_of_a_first_lasso():
    y, X = draw()
    lengths = np.linalg.norm(Model(y, X, penalty="lasso").fit().slopes, axis=0)
    with np.errstate(divide="ignore"):
        weights = 1 / (lengths * X.std(axis=0))

    fit = Model(y, X, penalty_weights="adaptive").fit(cv=3)

    given = Model(y, X, penalty_weights=weights / weights.min()).fit(fit.alpha)
    assert_allclose(fit.params, given.params, atol=1e-6)
    assert {"x1", "x2"} <= set(fit.summary().tables[1].frame.index)


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("width", [6, 300])
def test_a_pure_ridge_is_scikit_learns(width, kind):
    y, X = draw(60, width, 4)
    X *= X > 0
    Z = (X - X.mean(axis=0)) / X.std(axis=0)

    fit = Model(y, kind(X), l1_ratio=0).fit(cv=3)

    theirs = LogisticRegression(C=1 / (60 * fit.alpha), solver="newton-cg", tol=1e-12)
    assert fit.converged
    assert fit.path.alphas[-1] < fit.alpha < fit.path.alphas[0]
    assert_allclose(fit.slopes * X.std(axis=0), theirs.fit(Z, y).coef_, atol=1e-6)
    assert_allclose(fit.predict(X), theirs.predict_proba(Z), atol=1e-6)


def test_a_wide_ridge_is_solved_in_the_rows_and_spares_unpenalised_columns(monkeypatch):
    y, X = draw(40, 500)
    widths, advance = [], ClassStepper.advance

    def watched(self, block, *rest):
        widths.append(block.groups.width.size)
        return advance(self, block, *rest)

    monkeypatch.setattr(ClassStepper, "advance", watched)

    fit = Model(y, X, l1_ratio=0, unpenalized=["x1"]).fit(0.5)

    ridge = 0.5 * fit.slopes * X.var(axis=0) * (np.arange(500) > 0)
    assert_allclose(fit.resid.T @ X / 40, ridge, atol=1e-8)
    assert max(widths) <= 41


@pytest.mark.parametrize(
    ("penalty", "l1_ratio"), [("lasso", 1), ("mcp", 1), ("scad", 0.7), ("lasso", 0)]
)
@pytest.mark.parametrize("bounds", [(0, np.inf), (-np.inf, 0), (-0.1, 0.3), (0, 0.4)])
@pytest.mark.parametrize("shape", [(150, 6), (80, 900)])
def test_every_fit_within_bounds_is_stationary(penalty, l1_ratio, bounds, shape):
    y, X = draw(*shape, n_classes=4)
    model = Model(y, X, penalty=penalty, l1_ratio=l1_ratio, bounds=bounds)
    depth = 1e-4 if l1_ratio == 0 else 0.4 if X.shape[1] > 6 else 0.01

    path = model.fit_path(n_alphas=8, alpha_min_ratio=depth, tol=1e-7)

    slopes = by_class(path)[..., 1:]
    assert path.converged.all()
    assert path.n_selected[1] > 0
    assert bounds[0] <= slopes.min() <= slopes.max() <= bounds[1]
    for alpha, params in zip(path.alphas, by_class(path), strict=True):
        assert violation(y, X, params, alpha, penalty, l1_ratio, bounds) < 1e-6


def test_a_bound_on_one_side_restricts_no_unpenalised_fit():
    y, X = draw()

    fit = Model(y, X, bounds=(0, None)).fit(0)

    plain = Model(y, X).fit(0)
    assert_allclose(fit.fittedvalues, plain.fittedvalues, atol=1e-7)
    assert_allclose(fit.slopes, plain.slopes - plain.slopes.min(axis=0), atol=1e-6)


def test_no_intercept_is_statsmodels_without_a_constant():
    y, X = draw()

    fit = Model(y, X + 1, intercept=False).fit(0)

    theirs = sm.MNLogit(y, X + 1).fit(disp=0)
    assert_allclose(fit.fittedvalues, theirs.predict(), atol=1e-7)


@pytest.mark.parametrize("cov_type", ["robust", "nonrobust", "HC3"])
def test_counted_rows_are_repeated_rows(cov_type):
    y, X = draw(60, 3)
    counts = np.arange(60) % 4

    fit = Model(y, X, freq_weights=counts).fit(0.03, cov_type=cov_type)

    repeated = Model(y.repeat(counts), X.repeat(counts, axis=0)).fit(
        0.03, cov_type=cov_type
    )
    assert_allclose(fit.summary_frame(), repeated.summary_frame(), rtol=1e-5)
    assert_allclose(fit.joint_tests, repeated.joint_tests, rtol=1e-5)
    assert fit.llf == pytest.approx(repeated.llf)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_and_position_of_a_column(unit):
    y, X = draw()
    factors = np.array([unit, 1, 1, 1 / unit, 1, 1])
    clean = Model(y, X).fit(cv=3)

    fit = Model(y, X * factors + [0, 1e9, 0, 0, 0, 0]).fit(cv=3)

    assert_allclose(fit.slopes * factors, clean.slopes, atol=1e-5)
    assert_allclose(fit.joint_tests, clean.joint_tests, rtol=1e-4)


def test_constant_and_duplicate_columns():
    y, X = draw()

    fit = Model(y, np.c_[X, np.full(len(y), 0.3), X[:, 0]], penalty="lasso").fit(0.05)

    plain = Model(y, X, penalty="lasso").fit(0.05)
    assert_allclose(fit.fittedvalues, plain.fittedvalues, atol=1e-7)
    assert "exact twins" in " ".join(fit.summary().notes)
    assert dict(fit.summary().facts)["Constant columns"] == 1
    assert fit.joint_tests["pvalue"].reindex(["x1", "x8"]).isna().all()


def test_no_predictors_give_the_shares():
    data = frame()

    fit = Model.from_formula("y ~ 1", data).fit()

    shares = data["y"].value_counts(normalize=True).sort_index()
    assert_allclose(fit.predict(data).iloc[0], shares)
    assert "No column was selected" in str(fit.summary())


def test_folds_share_out_each_class_and_survive_tiny_ones():
    y, X = draw(103)
    y[:3] = [3, 4, 4]

    fit = Model(y, X).fit(cv=5)

    tested = np.array([np.bincount(y[f.test], minlength=5) for f in fit.tuning.folds])
    assert np.ptp(tested, axis=0).max() == 1
    assert {"x1", "x2"} <= set(fit.selected)
    assert fit.converged
    assert fit.cv["mean"].min() < 2.3
    assert dict(fit.summary().facts)["Rows that CV cannot score"] == 1


def test_a_fold_of_one_class_is_refused_with_the_counts():
    y, X = draw()

    with pytest.raises(ValueError, match=r"one class.*0 has \d+ rows and 1 has.*2 has"):
        Model(y, X).fit(cv=y == 0)


@pytest.mark.parametrize("select", ["aic", "bic"])
def test_criteria_count_a_coefficient_for_each_contrast(select):
    fit = Model(*draw(n_classes=4)).fit(select=select)

    assert fit.cv["mean"].min() == pytest.approx(getattr(fit, select), 1e-4)


def test_a_function_scores_the_probabilities():
    model = Model(*draw(), unpenalized=["x3"])

    fit = model.fit(cv=3, scoring=log_loss)

    usual = model.fit(cv=3)
    assert_allclose(2 * fit.cv["mean"][:50], usual.cv["mean"][:50])
    held_out = log_loss(model.endog, usual.cv_fittedvalues)
    assert 2 * held_out == pytest.approx(usual.cv["mean"].min())
    with pytest.raises(ValueError, match="less is better"):
        model.fit(scoring=lambda y, mean: -log_loss(y, mean))


def test_max_selected_counts_columns():
    model = Model(*draw(100, 40, 4), penalty="lasso")

    path = model.fit_path(max_selected=5)

    assert 4 <= path.n_selected.max() <= 5
    assert len(model.fit(path.alphas[-1], max_selected=5).selected) <= 5


def test_mcp_stays_finite_where_one_class_is_separated():
    model = Model.from_formula("Species ~ .", public("datasets", "iris"), penalty="mcp")

    fit = model.fit(0.02)

    assert fit.diverging.empty
    assert np.abs(fit.solution.coefs).max() < 15
    with pytest.warns(ConvergenceWarning, match="no finite estimate.*Petal"):
        fit.refit()


def test_a_path_ends_where_all_classes_are_separated():
    X = np.random.default_rng(0).normal(size=(60, 3))

    with pytest.warns(ConvergenceWarning, match="separated"):
        path = Model(X.argmax(axis=1), X, penalty="lasso").fit_path(
            alpha_min_ratio=1e-6
        )

    assert path.converged.all()


@pytest.mark.filterwarnings("error")
def test_a_default_fit_of_separable_classes_is_exact_and_does_not_warn():
    genes = public("dslabs", "tissue_gene_expression")
    X = genes.filter(like="x.")

    fit = Model(genes.y, X).fit()

    resid = (genes.y.to_numpy()[:, None] == fit.classes.to_numpy()) - fit.predict(X)
    gradient = ((X - X.mean()) / X.std(ddof=0)).T @ resid / len(X)
    lengths = np.linalg.norm(gradient, axis=1)
    assert_allclose(lengths[fit.support], fit.alpha, rtol=1e-4)
    assert lengths.max() < fit.alpha * (1 + 1e-4)
    assert "separated" in fit.path.stop
    assert "keeps the coefficients finite" in fit.summary().notes[0]


def test_the_iteration_limit_is_reported():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        fit = Model(*draw()).fit(0.01, alphas=[1.0], max_iter=1, tol=1e-12)

    assert not fit.converged


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.zeros(60), "only one class"),
        (np.arange(60) % 3 + 0.5, "fractions"),
        (np.arange(60), "60 classes"),
        (pd.Series(["a", "b", None] * 20), "missing"),
    ],
)
def test_a_response_that_is_no_classes_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        Model(y, draw(60)[1])
