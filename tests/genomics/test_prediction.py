"""New samples, whose files list other variants or alleles than the fit's did."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustsparse as rs
from tests.genomics.support import draw_counts, filled, make_bim, write_plink

ALLELES = ["allele_1", "allele_2"]


@pytest.fixture
def new(cohort, fit, tmp_path):
    """New counts and their .bim table, to be edited; and what they should predict."""

    class New:
        data, counts, bim = (
            cohort.data[:37],
            draw_counts(37, 450, 0.1, 5),
            make_bim(450),
        )
        covariates = np.c_[np.ones(37), data.site == "b", data.site == "c", data.age]
        expected = np.c_[covariates, filled(counts, cohort.counts)] @ fit.params

        def swap(self, index):
            self.counts[:, index] = 2 - self.counts[:, index]
            self.bim.loc[index, ALLELES] = self.bim.loc[index, ALLELES[::-1]].to_numpy()

        def open(self, index=slice(None)):
            counts, bim = self.counts[:, index], self.bim.iloc[index]
            return rs.read_plink(write_plink(tmp_path / "new", counts, bim=bim))

    return New()


def test_variants_in_any_order_and_with_swapped_alleles(fit, new):
    new.swap(np.arange(0, 450, 5))
    new.bim.loc[200, ALLELES] = new.bim.loc[200, ALLELES].str.lower()
    genotypes = new.open(np.random.default_rng(0).permutation(450))[::-1]

    assert_allclose(fit.predict(new.data, genotypes=genotypes), new.expected)
    interval = fit.get_prediction(new.data, genotypes=genotypes).summary_frame()
    assert_allclose(interval["mean"], new.expected)
    along = fit.path.predict(new.data, genotypes=genotypes)
    assert_allclose(along[fit.alpha], new.expected, atol=1e-3)


def test_a_row_without_genotypes_or_a_covariate_gives_nan(fit, new):
    data = new.data.rename(index={"s1": "stranger"})
    data.loc["s2", "age"] = np.nan

    predicted = fit.predict(data, genotypes=new.open())

    assert predicted.index[predicted.isna()].tolist() == ["stranger", "s2"]
    assert_allclose(predicted[3:], new.expected[3:])


def test_an_absent_variant_is_never_passed_over(fit, new):
    unused = np.flatnonzero(fit.slopes[3:] == 0)[0]
    genotypes = new.open()

    with pytest.raises(
        ValueError, match=r"lack 1 selected variant: 'rs5'.*both sets have.$"
    ):
        fit.predict(new.data, genotypes=genotypes[:, np.arange(450) != 5])
    with pytest.warns(rs.DataWarning, match=f"lack 1 variant of the fit: 'rs{unused}'"):
        fewer = fit.predict(new.data, genotypes=genotypes[:, np.arange(450) != unused])
    assert_allclose(fewer, new.expected)
    selected = genotypes[:, fit.selected[3:]]
    fewest = fit.predict(new.data, genotypes=selected, selected_only=True)
    assert_allclose(fewest, new.expected)


def test_other_alleles_are_never_passed_over(fit, new):
    unused = np.flatnonzero(fit.slopes[3:] == 0)[0]
    new.bim.loc[unused, "allele_2"] = "GT"
    with pytest.warns(rs.DataWarning, match=f"other alleles.*'rs{unused}'"):
        assert_allclose(fit.predict(new.data, genotypes=new.open()), new.expected)

    new.bim.loc[5, ALLELES] = "A", "C"  # The other strand of T and G.
    with pytest.raises(ValueError, match=r"other alleles.*1 selected variant: 'rs5'"):
        fit.predict(new.data, genotypes=new.open(), selected_only=True)


def test_an_allele_that_no_new_sample_has(fit, new):
    before = filled(new.counts, np.asarray(fit.model.exog)[:, 3:])[:, 5]
    new.counts[:, 5] = 0  # Of the unseen allele, so all have two of T.
    new.bim.loc[5, ALLELES] = "0", "T"

    expected = new.expected + (2 - before) * fit.params["rs5"]
    assert_allclose(fit.predict(new.data, genotypes=new.open()), expected)


@pytest.mark.parametrize("unclear", [".", "rs6"])
def test_the_site_stands_in_for_an_unclear_id(fit, new, unclear):
    new.bim.loc[[5, 200], "id"] = unclear
    new.bim["chromosome"] = "chr" + new.bim["chromosome"]
    new.swap([200])

    genotypes = new.open(np.arange(450)[::-1])

    assert_allclose(fit.predict(new.data, genotypes=genotypes), new.expected)


def test_another_id_at_the_same_site_is_another_variant(fit, new):
    new.bim.loc[5, "id"] = "kgp5"
    with pytest.raises(ValueError, match="lack 1 selected variant"):
        fit.predict(new.data, genotypes=new.open())


def test_an_insertion_is_not_taken_for_the_deletion_that_mirrors_it(cohort, tmp_path):
    bim = make_bim(450).assign(id=".")
    bim.loc[[4, 5], ["position", *ALLELES]] = [[7, "A", "AT"], [7, "AT", "A"]]
    genotypes = rs.read_plink(write_plink(tmp_path / "a", cohort.counts, bim=bim))
    fit = rs.PenalizedOLS(cohort.data["y"], genotypes).fit(0.2)

    assert "1:7:AT:A" in fit.selected
    assert_allclose(fit.predict(genotypes[:, ::-1]), fit.fittedvalues)
    with pytest.raises(ValueError, match="lack 1 selected variant: '1:7:AT:A'"):
        fit.predict(genotypes[:, np.arange(450) != 5])


def test_frames_go_by_name_and_arrays_by_position(fit, new):
    frame = pd.DataFrame(new.counts, new.data.index, new.bim["id"])

    assert_allclose(
        fit.predict(new.data, genotypes=frame.iloc[::-1, ::-1]), new.expected
    )
    assert_allclose(fit.predict(new.data, genotypes=new.counts), new.expected)
    with pytest.raises(ValueError, match="449 columns, but the prediction needs 450"):
        fit.predict(new.data, genotypes=new.counts[:, 1:])
    with pytest.raises(ValueError, match="holds -127"):
        fit.predict(new.data, genotypes=np.nan_to_num(new.counts, nan=-127))


def test_both_parts_are_needed(cohort, fit):
    with pytest.raises(ValueError, match="pass genotypes for the new rows"):
        fit.predict(cohort.data)
    with pytest.raises(ValueError, match="no column 'age'"):
        fit.predict(genotypes=cohort.genotypes)
    plain = rs.PenalizedOLS.from_formula("y ~ age", cohort.data).fit(0.1)
    for data in cohort.data, None:
        with pytest.raises(ValueError, match="fitted without genotypes"):
            plain.predict(data, genotypes=cohort.genotypes)


def test_survival_curves(cohort, pyplot):
    fit = rs.PenalizedPHReg.from_formula(
        "time ~ age",
        cohort.data,
        genotypes=cohort.genotypes,
        status="died",
        strata="site",
    ).fit(0.15)

    curves = fit.predict_survival(cohort.data[:3], genotypes=cohort.genotypes)

    assert_allclose(curves, fit.predict_survival().iloc[:, :3])
    assert fit.plot_survival(cohort.data[:3], genotypes=cohort.genotypes).axes[0].lines


@pytest.mark.parametrize("remove_data", [False, True])
def test_a_saved_fit_needs_no_files_and_holds_no_calls(
    cohort, fit, new, tmp_path, remove_data
):
    genotypes = rs.read_plink(write_plink(tmp_path / "own", cohort.counts))
    model = rs.PenalizedOLS.from_formula(
        "y ~ age + site", cohort.data, genotypes=genotypes
    )
    model.fit().save(tmp_path / "fit.rs", remove_data=remove_data)
    new.swap([5])

    loaded = rs.load(tmp_path / "fit.rs")

    assert_allclose(loaded.predict(new.data, genotypes=new.open()), new.expected)
    assert loaded.summary(0.1).as_text() == fit.summary(0.1).as_text()
    pd.testing.assert_frame_equal(loaded.signals, fit.signals)
    pd.testing.assert_frame_equal(loaded.variants, fit.variants)
    with pytest.raises(ValueError, match="not saved"):
        np.asarray(loaded.model.exog)
    loaded.save(tmp_path / "again.rs")
    assert rs.load(tmp_path / "again.rs").summary().as_text() == fit.summary().as_text()


def test_a_pickled_fit_predicts_and_reads_its_files_again(fit, new):
    copy = pickle.loads(pickle.dumps(fit))

    assert_allclose(copy.predict(new.data, genotypes=new.open()), new.expected)
    assert_allclose(copy.path.at(0.3).params, fit.path.at(0.3).params)
