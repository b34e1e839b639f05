"""Variants in tables, the Manhattan plot and the file of scores."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.stats import norm

import robustsparse as rs
from robustsparse.report.plots.manhattan import plot_manhattan
from robustsparse.saving import tables
from tests.genomics.support import filled, make_bim, write_plink

DESCRIPTION = ["chromosome", "position", "effect_allele", "frequency"]


def points(figure):
    lines = [line for line in figure.axes[0].lines if line.get_linestyle() == "None"]
    return {line.get_label(): line.get_xydata() for line in lines}


def test_rows_of_variants_say_where_and_which_allele(cohort, fit):
    frequency = np.nanmean(cohort.counts[:, 200]) / 2
    expected = ["2", 11_000, "T", pytest.approx(frequency)]

    for frame in fit.summary_frame(), fit.signals, fit.variants:
        assert frame.loc["rs200", DESCRIPTION].tolist() == expected
    assert fit.summary_frame().loc["age", DESCRIPTION].isna().all()
    rows = {
        line.split()[0]: line.split()
        for line in str(fit.summary()).split("\n")
        if line.strip()
    }
    assert rows["rs200"][1:4] == ["2", "11,000", "T"]
    assert float(rows["rs200"][4]) == pytest.approx(frequency, abs=1e-3)
    assert float(rows["age"][1]) == pytest.approx(fit.params["age"], abs=1e-3)


def test_a_set_of_variants_gives_the_place_of_its_lead(cohort, tmp_path, pyplot):
    counts = cohort.counts.copy()
    counts[:, 6] = counts[:, 5]
    genotypes = rs.read_plink(write_plink(tmp_path / "a", counts))

    fit = rs.PenalizedOLS(cohort.data["y"], genotypes).fit()

    (row,) = fit.summary().tables[1].frame.itertuples()
    assert (row.lead, row.position) in [("rs5", 1_250), ("rs6", 1_300)]
    assert len(points(fit.plot_manhattan())["Other member"]) == 1


@pytest.mark.parametrize("formula", ["y ~ age + site", "y ~ 1", "y ~ 0 + age"])
def test_marginal_tests_of_least_squares(cohort, formula):
    fit = rs.PenalizedOLS.from_formula(formula, cohort.data, genotypes=cohort.genotypes)
    null = sm.OLS.from_formula(formula, cohort.data).fit()
    found = fit.fit(0.3).variants["marginal_pvalue"]

    for j in (0, 5, 77):
        exog = np.c_[null.model.exog, filled(cohort.counts)[:, j]]
        gain = 1 - sm.OLS(null.model.endog, exog).fit().ssr / null.ssr
        expected = 2 * norm.sf(np.sqrt(null.df_resid * gain))
        assert found.iloc[j] == pytest.approx(expected, rel=1e-5)


def test_marginal_tests_of_cases_are_raos(cohort):
    data = cohort.data.astype({"case": int})
    model = rs.PenalizedGLM.from_formula(
        "case ~ age", data, genotypes=cohort.genotypes, family="binomial"
    )
    null = sm.GLM.from_formula("case ~ age", data, family=sm.families.Binomial()).fit()
    found = model.fit(0.1).variants["marginal_pvalue"]

    for j in (0, 5, 77):
        test = null.model.score_test(
            null.params, exog_extra=filled(cohort.counts)[:, [j]]
        )
        assert found.iloc[j] == pytest.approx(np.ravel(test[1])[0], rel=1e-4)


@pytest.mark.parametrize("name", ["cox", "huber", "poisson", "clusters"])
def test_marginal_tests_of_idle_variants_are_about_normal(cohort, name):
    data, given = cohort.data, {"genotypes": cohort.genotypes}
    thrice = pd.concat([data] * 3).assign(person=lambda d: d.index)
    cls, formula, data, options = {
        "cox": (rs.PenalizedPHReg, "time ~ age", data, {"status": "died"}),
        "huber": (rs.PenalizedRLM, "y ~ age", data, {}),
        "poisson": (rs.PenalizedGLM, "visits ~ age", data, {"family": "poisson"}),
        "clusters": (rs.PenalizedOLS, "y ~ age", thrice, {"clusters": "person"}),
    }[name]

    fit = cls.from_formula(formula, data, **given, **options).fit(0.3)

    pvalues = fit.variants["marginal_pvalue"]
    idle = norm.isf(pvalues.drop(["rs5", "rs200", "rs400"]) / 2)
    assert 0.8 < np.mean(idle**2) < 1.2
    assert pvalues["rs200"] < 1e-3


def test_manhattan_marks_the_signals_at_their_tests(fit, pyplot):
    figure, given = pyplot.subplots()

    assert fit.plot_manhattan(max_labels=2, ax=given) is figure

    heights = -np.log10(fit.variants["marginal_pvalue"])
    assert_allclose(
        points(figure)["Lead of a signal"][:, 1], heights[fit.signals.index]
    )
    (ax,) = figure.axes
    assert [text.get_text() for text in ax.texts] == fit.signals.index[:2].tolist()
    assert [text.get_text() for text in ax.get_xticklabels()] == ["1", "2", "3"]
    figure.canvas.draw()


def test_manhattan_thins_a_million_variants_but_keeps_the_peaks(pyplot):
    rng, names = np.random.default_rng(0), ["X", "10", "2", "1"]
    variants = pd.DataFrame(
        {
            "chromosome": np.repeat(names, 250_000),
            "position": np.arange(10**6) % 250_000,
        }
    )
    heights = -np.log10(rng.random(10**6))
    heights[[10, 600_000, 900_000, 5]] = 20, 30, 40, np.nan

    figure = plot_manhattan(variants, heights, [])

    drawn = np.concatenate(list(points(figure).values()))
    assert len(drawn) < 100_000
    peaks = drawn[drawn[:, 1] > 10]
    assert peaks[peaks[:, 0].argsort(), 1].tolist() == [40, 30, 20]
    labels = [text.get_text() for text in figure.axes[0].get_xticklabels()]
    assert labels == ["1", "2", "10", "X"]


def test_the_file_of_scores_gives_the_genetic_part_of_predict(cohort, fit, tmp_path):
    fit.write_scores(tmp_path / "scores.tsv")

    header, *lines = map(str.split, (tmp_path / "scores.tsv").read_text().splitlines())
    assert header == ["#ID", "ALT", "WEIGHT", "REF", "ALT_FREQS", "CHROM", "POS"]
    bim, total = make_bim(450).set_index("id"), 0
    for name, allele, weight, other, frequency, *_ in lines:
        assert [allele, other] == bim.loc[name, ["allele_1", "allele_2"]].tolist()
        total += float(weight) * cohort.frame[name].fillna(2 * float(frequency))
    without = fit.predict(cohort.data, genotypes=np.zeros((203, 450)))
    assert_allclose(total, fit.fittedvalues - without, atol=1e-12)


def test_scores_warn_of_ids_that_plink_cannot_match(cohort, tmp_path):
    bim = make_bim(450).replace({"id": {"rs5": "."}})
    genotypes = rs.read_plink(write_plink(tmp_path / "a", cohort.counts, bim=bim))
    fit = rs.PenalizedOLS(cohort.data["y"], genotypes).fit(0.2)

    with pytest.warns(rs.DataWarning, match="1 variant of the score.*'1:1250:T:G'"):
        fit.write_scores(tmp_path / "scores.tsv")


def test_variants_without_a_position_make_no_false_peak(cohort, tmp_path, pyplot):
    bim = make_bim(450)
    bim.loc[[5, 200, 210], "position"] = 0, -9, -9
    genotypes = rs.read_plink(write_plink(tmp_path / "a", cohort.counts, bim=bim))
    fit = rs.PenalizedOLS(cohort.data["y"], genotypes).fit(0.2)

    figure = fit.plot_manhattan()

    (ax,) = figure.axes
    labels = np.array([text.get_text() for text in ax.get_xticklabels()])
    leads = points(figure)["Lead of a signal"][:, :1]
    nearest = labels[abs(leads - ax.get_xticks()).argmin(axis=1)]
    found = dict(zip(fit.signals.index, nearest, strict=True))
    assert found == {"rs5": "unplaced", "rs200": "unplaced", "rs400": "3"}
    with pytest.warns(rs.DataWarning, match="negative for 1 variant.*: 'rs200'\\."):
        fit.write_scores(tmp_path / "scores.tsv")


def test_a_rare_allele_lengthens_no_other_frequency(cohort, tmp_path):
    counts = cohort.counts.copy()
    counts[:, 9] = np.arange(203) < 1
    genotypes = rs.read_plink(write_plink(tmp_path / "a", counts))
    fit = rs.PenalizedOLS(cohort.data["y"], genotypes, unpenalized="rs9").fit(0.2)

    grid = fit.summary().tables[0].grid()

    printed = {row[0]: row[grid.header.index("freq")] for row in grid.body}
    assert printed["rs9"] == f"{1 / 406:.6f}"
    assert printed["rs200"] == f"{np.nanmean(counts[:, 200]) / 2:.4f}"


def test_unrelated_samples_get_no_note(fit):
    assert not fit.summary().notes


def test_fits_without_plink_files(cohort, tmp_path, pyplot):
    plain = rs.PenalizedOLS.from_formula("y ~ age", cohort.data).fit(0.1)
    array = rs.PenalizedOLS.from_formula(
        "y ~ age", cohort.data, genotypes=filled(cohort.counts)
    ).fit()

    assert plain.variants is None
    assert "plot_manhattan" in set(dir(array)) - set(dir(plain))
    with pytest.raises(ValueError, match="plot_manhattan needs a model that was given"):
        plain.plot_manhattan()
    with pytest.raises(ValueError, match="must come from read_plink"):
        array.write_scores(tmp_path / "scores.tsv")
    assert set(points(array.plot_manhattan())["Lead of a signal"][:, 0]) >= {6, 201}


def test_saving_a_large_fit_runs_no_cross_validation(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "LARGEST_REFITTED", 1_000)
    new = {"new": cohort.data, "genotypes": cohort.genotypes}
    fit = rs.PenalizedOLS.from_formula(
        "y ~ age", cohort.data, genotypes=cohort.genotypes
    ).fit(0.3)

    fit.save(tmp_path / "before")
    expected = fit.get_prediction(**new).summary_frame()
    fit.save(tmp_path / "after")

    with pytest.raises(ValueError, match="not saved"):
        rs.load(tmp_path / "before").get_prediction(**new)
    assert (
        rs.load(tmp_path / "after")
        .get_prediction(**new)
        .summary_frame()
        .equals(expected)
    )
