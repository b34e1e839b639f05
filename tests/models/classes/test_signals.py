"""Signals, false discovery rates and the tests of variants, for several classes."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose

import robustsparse as rs
from robustsparse.inference.classes.scores import _log_tails
from tests.genomics.support import draw_counts, write_plink
from tests.models.classes.data import draw

Model = rs.PenalizedMNLogit


@pytest.mark.parametrize("width", [5, 300])
def test_near_twins_share_a_signal_and_a_lone_effect_has_its_own(width):
    held = alone = false = 0
    for seed in range(12):
        y, X = draw(250, width, seed=seed, effect=1.2)
        X[:, 2] = X[:, 0] + 0.05 * X[:, 2]

        fit = Model(y, X).fit(0.1)

        sets = list(map(set, fit.signals["members"]))
        held += {"x1", "x3"} in sets
        alone += {"x2"} in sets
        false += any(not members & {"x1", "x2"} for members in sets)
    assert held >= 11
    assert alone >= 11
    assert false <= 1
    assert "set 1" in str(fit.summary())


def test_a_signal_may_be_led_by_a_column_that_was_not_selected():
    y, X = draw(300, 40, effect=1.2)

    fit = Model(y, X, penalty_weights={"x2": 100}).fit(0.1)

    assert "x2" not in fit.selected
    assert set(fit.signals.index) == {"x1", "x2"}


def test_exact_twins_are_one_signal():
    y, X = draw(200, 4, effect=1.2)

    fit = Model(y, X[:, [0, 1, 2, 3, 0]]).fit(0.05)

    assert sorted(map(sorted, fit.signals["members"])) == [["x1", "x5"], ["x2"]]


def test_noise_in_clusters_gives_few_signals():
    clusters, found = np.arange(240) % 30, 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(240, 40)) + rng.normal(size=(30, 40))[clusters]
        y = (rng.gumbel(size=(240, 3)) + rng.normal(size=(30, 3))[clusters]).argmax(1)
        found += len(Model(y, X, clusters=clusters).fit(0.1).signals) > 0

    assert found <= 2


@pytest.mark.parametrize("groups", [None, np.arange(60) // 2])
def test_the_rates_of_two_classes_are_the_logistic_models(groups):
    y, X = draw(200, 60, 2)
    options = {"penalty": "lasso", "groups": groups}

    fit = Model(y, X, **options).fit(0.05 * 2**0.5, alphas=[1.0])

    binomial = rs.PenalizedGLM(y, X, **options).fit(0.05, alphas=[1.0])
    assert_allclose(fit.mfdr, binomial.mfdr, atol=1e-4)  # The density is binned.
    assert_allclose(fit.path.mfdr, binomial.path.mfdr, rtol=1e-3)


def test_the_expected_false_selections_are_those_of_noise():
    expected = selected = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        y = rng.choice(4, 600, p=[0.55, 0.3, 0.1, 0.05])
        X = rng.normal(size=(600, 600))
        path = Model(y, X).fit_path([0.075])
        shares = np.bincount(y) / 600
        cov = (np.diag(shares) - np.outer(shares, shares)) / 600
        pulls = rng.multivariate_normal(np.zeros(4), cov, 50_000, method="eigh")
        chance = np.mean(np.linalg.norm(pulls, axis=1) > 0.075)
        expected += min(600 * chance, path.n_selected[0])
        selected += path.expected_false[0]

    assert expected > 20
    assert selected == pytest.approx(expected, rel=0.15)


def test_local_rates_tell_effects_from_noise():
    y, X = draw(300, 400, 4, effect=1.0)
    X[:, 2:] = np.random.default_rng(1).normal(size=(300, 398))

    rates = Model(y, X).fit(0.1).mfdr.drop("Intercept")

    assert rates[:2].max() < 0.01
    assert rates[2:].min() > 0.05
    assert rates[2:].median() > 0.8


@pytest.mark.filterwarnings("ignore:The path ended early")
def test_noise_beside_separated_classes_is_no_discovery():
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    X = rng.normal(size=(90, 200))
    X[:, :2] += 12 * np.eye(3)[y, :2]

    rates = Model(y, X).fit(0.002).mfdr

    assert rates[3:].min() > 0.9


def test_a_marker_of_a_small_class_is_found():
    y, X = np.arange(48) % 6, np.random.default_rng(0).normal(size=(48, 500))
    X[:, 7] += 8 * (y == 0)

    fit = Model(y, X).fit(0.2)

    assert fit.bse.loc["x8"].isna().all()
    assert fit.signals["members"].tolist() == [("x8",)]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    counts, rng = draw_counts(300, 40, missing=0.0), np.random.default_rng(0)
    stem = write_plink(tmp_path_factory.mktemp("plink") / "study", counts)
    genotypes, age = rs.read_plink(stem), rng.normal(size=300)
    linear = np.outer(counts[:, 4], [1.5, 0, -0.5]) + np.outer(age, [0, 1, 0])
    y = np.array(["A", "B 1", "C"])[(linear + rng.gumbel(size=(300, 3))).argmax(1)]
    data = pd.DataFrame({"y": y, "age": age}, genotypes.samples.index)
    return counts, data, Model.from_formula("y ~ age", data, genotypes=genotypes).fit()


def test_a_variants_own_test_is_the_score_test(cohort):
    counts, data, fit = cohort
    y, base = pd.factorize(data["y"])[0], sm.add_constant(data["age"].to_numpy())
    null = np.vstack([sm.MNLogit(y, base).fit(disp=0).params, [0, 0]]).ravel("F")
    statistics = []
    for column in counts.T:
        model = sm.MNLogit(y, np.c_[base, column])
        score = model.score(null)
        statistics.append(score @ np.linalg.solve(-model.hessian(null), score))

    variants = fit.variants

    expected = scipy.stats.chi2.sf(statistics, 2)
    assert_allclose(variants["marginal_pvalue"], expected, rtol=1e-4)
    assert_allclose(variants[["coef_A", "coef_B 1", "coef_C"]], fit.params[2:])


def test_far_tails_do_not_underflow():
    squares = np.array([10.0, 1300, 1500, 1e5])

    assert_allclose(_log_tails(4, squares), np.log1p(squares / 2) - squares / 2)


def test_the_file_of_scores_has_a_column_for_each_class(cohort, tmp_path, pyplot):
    counts, data, fit = cohort

    fit.write_scores(tmp_path / "scores.tsv")

    table = pd.read_csv(tmp_path / "scores.tsv", sep=r"\s+", index_col="#ID")
    assert table.columns[1:4].tolist() == ["WEIGHT_A", "WEIGHT_B_1", "WEIGHT_C"]
    sums = counts[:, fit.variants.index.get_indexer(table.index)] @ table.iloc[:, 1:4]
    without = fit.predict(data, genotypes=0 * counts, which="linear")
    assert_allclose(sums, fit.predict(which="linear") - without, atol=1e-10)
    assert fit.signals.index.tolist() == ["rs4"]
    assert "rs4" in [text.get_text() for text in fit.plot_manhattan().axes[0].texts]


def test_the_summary_says_why_a_clustered_test_is_blank():
    y, X = draw(240, 3, seed=0)
    clusters = np.arange(240) // 8
    X[:, 2] = clusters == 0

    fit = Model(y, X, clusters=clusters).fit(0.0)

    assert fit.joint_tests["pvalue"].isna().tolist() == [False, False, True]
    assert "Too few clusters inform a joint test of 'x3'" in str(fit.summary())
