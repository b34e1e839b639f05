"""Fits on genotypes against fits on the same numbers in one frame."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import robustsparse as rs
from tests.genomics.support import filled, make_cohort, write_plink

MODELS = {
    "ols": (rs.PenalizedOLS, "y", {}),
    "lasso": (rs.PenalizedOLS, "y", {"penalty": "lasso", "weights": "age"}),
    "groups": (rs.PenalizedOLS, "y", {"groups": "terms"}),
    "bounded": (rs.PenalizedOLS, "y", {"bounds": (-1.0, 2.0)}),
    "negative binomial": (rs.PenalizedGLM, "visits", {"family": "negativebinomial"}),
    "adaptive": (rs.PenalizedOLS, "y", {"penalty_weights": "adaptive"}),
    "logistic": (rs.PenalizedGLM, "case", {"family": "binomial"}),
    "poisson": (rs.PenalizedGLM, "visits", {"family": "poisson"}),
    "cox": (rs.PenalizedPHReg, "time", {"status": "died"}),
    "huber": (rs.PenalizedRLM, "y", {}),
}


def in_one_frame(cohort, data, left, terms, cls=rs.PenalizedOLS, **options):
    """Return the model with the variants as columns, and the terms unpenalised."""
    variants = cohort.frame.loc[data.index]
    joined = pd.concat([data, variants.fillna(variants.mean())], axis=1)
    formula = f"{left} ~ {' + '.join([*terms, *variants])}"
    return cls.from_formula(formula, joined, unpenalized=terms, **options)


def ols(cohort, data=None, formula="y ~ age", **options):
    options = {"genotypes": cohort.genotypes} | options
    data = cohort.data if data is None else data
    return rs.PenalizedOLS.from_formula(formula, data, **options)


def assert_same(ours, theirs):
    assert ours.df_model > 1
    assert_allclose(ours.params, theirs.params[ours.params.index], atol=1e-6)


def facts(fit):
    return dict(fit.summary().facts)


@pytest.mark.parametrize("name", MODELS)
def test_a_tuned_fit_and_its_table_are_the_dense_ones(cohort, name):
    cls, left, options = MODELS[name]
    data = cohort.data.sample(frac=0.95, random_state=0)
    dense = in_one_frame(cohort, data, left, ["site", "age"], cls, **options).fit()

    fit = cls.from_formula(
        f"{left} ~ site + age", data, genotypes=cohort.genotypes, **options
    ).fit()

    assert_same(fit, dense)
    assert fit.alpha == pytest.approx(dense.alpha)
    assert_allclose(fit.bse, dense.bse, rtol=1e-4)
    assert_allclose(fit.mfdr, dense.mfdr, atol=1e-4)
    assert set(fit.signals.index) == set(dense.signals.index) >= {"rs5", "rs200"}
    assert_allclose(fit.predict(data, genotypes=cohort.genotypes), fit.fittedvalues)
    assert "rs200" in fit.summary().as_text()


def test_tall_data_takes_the_gram_matrix(tmp_path):
    cohort = make_cohort(tmp_path, n=4_501, p=402)
    dense = in_one_frame(cohort, cohort.data, "y", ["age"]).fit()

    fit = ols(cohort).fit()

    assert_same(fit, dense)
    assert_allclose(fit.bse, dense.bse, rtol=1e-5)
    assert_allclose(fit.cv_fittedvalues, dense.cv_fittedvalues, atol=1e-5)


def test_splines_and_interactions_are_unpenalised_and_gaps_drop_rows(cohort):
    data, terms = cohort.data.copy(), ["site", "bs(age, df=4)", "site:visits"]
    data.loc[["s3", "s90"], "age"] = np.nan
    dense = in_one_frame(cohort, data.dropna(), "y", terms).fit(0.2)

    fit = ols(cohort, data, f"y ~ {' + '.join(terms)}").fit(0.2)

    assert_same(fit, dense)
    assert fit.params[:10].all()
    assert facts(fit)["Incomplete rows dropped"] == 2


def test_samples_of_one_side_only_are_counted(cohort):
    strangers = cohort.data[:4].set_axis(list("abcd")).assign(site="new")
    known = cohort.data[10:].sample(frac=1, random_state=1)
    data = pd.concat([strangers, known])

    fit = ols(cohort, data, "y ~ site + center(age)").fit(0.2)

    assert_same(fit, in_one_frame(cohort, known, "y", ["site", "center(age)"]).fit(0.2))
    assert fit.resid.index.equals(known.index)
    assert facts(fit)["Rows without genotypes"] == 4
    assert facts(fit)["Samples without data"] == 10
    assert "Incomplete rows dropped" not in facts(fit)
    with pytest.raises(ValueError, match="no genotypes for 4 rows: 'a'"):
        ols(cohort, data, missing="raise")
    wanted = data["site"] != "new"
    assert ols(cohort, data, missing="raise", subset=wanted).design.nobs == 193


@pytest.mark.filterwarnings("ignore:The samples look related")
def test_a_sample_may_have_several_rows(cohort):
    data = pd.concat([cohort.data, cohort.data[:50].assign(y=lambda d: d.y + 1)])
    assert_same(
        ols(cohort, data).fit(0.2), in_one_frame(cohort, data, "y", ["age"]).fit(0.2)
    )


def test_binomial_totals(cohort):
    data = cohort.data.assign(no=2)
    options = {"cls": rs.PenalizedGLM, "family": "binomial"}
    cohort_filled = type(cohort)(frame=cohort.frame.fillna(cohort.frame.mean()))
    dense = in_one_frame(cohort_filled, data, "visits + no", ["age"], **options)

    model = rs.PenalizedGLM.from_formula(
        "visits + no ~ age", data, genotypes=cohort_filled.frame, family="binomial"
    )

    assert_same(model.fit(0.03), dense.fit(0.03))


@pytest.mark.parametrize("dtype", [int, float, "category", str])
def test_numbers_as_ids(cohort, tmp_path, dtype):
    ids = [f"{i:04}" for i in range(1, 204)]
    genotypes = rs.read_plink(write_plink(tmp_path / "a", cohort.counts, ids))
    labels = ids if dtype is str else pd.Index(range(1, 204)).astype(dtype)
    data = cohort.data.set_axis(pd.Index(labels, name="id"))[::-1]

    assert_same(ols(cohort, data, genotypes=genotypes).fit(0.2), ols(cohort).fit(0.2))


def test_row_numbers_are_never_taken_for_ids(cohort, tmp_path):
    genotypes = rs.read_plink(write_plink(tmp_path / "a", cohort.counts, range(1, 204)))
    numbered = cohort.data.reset_index(drop=True)

    for data in numbered, numbered[numbered["age"] > 50]:
        with pytest.raises(ValueError, match="may just number the rows"):
            ols(cohort, data, genotypes=genotypes)
    with pytest.raises(
        ValueError, match=r"No row of the data has genotypes.*'s0'.*'1'"
    ):
        ols(cohort, genotypes=genotypes)


def test_ids_that_repeat_between_families(cohort, tmp_path):
    families, ids = np.divmod(np.arange(203), 3)
    prefix = write_plink(tmp_path / "a", cohort.counts, ids, families=families)
    genotypes, data = rs.read_plink(prefix), cohort.data.assign(f=families, i=ids)

    model = ols(cohort, data.set_index(["f", "i"])[::-1], genotypes=genotypes)

    assert_same(model.fit(0.2), ols(cohort).fit(0.2))
    assert genotypes.samples.index[4] == ("1", "1")
    with pytest.raises(ValueError, match=r"More than one sample.*by family and"):
        ols(cohort, data.set_index("i"), genotypes=genotypes)


def test_genotypes_serve_as_exog(cohort):
    y, genotypes = cohort.data["y"], cohort.genotypes
    dense = rs.PenalizedOLS(y, cohort.frame, missing_code=np.nan).fit(0.2)

    for endog in y.to_numpy(), y.reset_index(drop=True), y[::-1]:
        assert_same(fit := rs.PenalizedOLS(endog, genotypes).fit(0.2), dense)
    assert_allclose(fit.predict(genotypes), dense.fittedvalues)
    assert_allclose(fit.predict(cohort.counts), dense.fittedvalues)
    assert fit.predict(genotypes[5:]).index.equals(y.index[5:])
    with pytest.raises(ValueError, match="203 rows, but the data has 200"):
        rs.PenalizedOLS(y.to_numpy()[3:], genotypes)


@pytest.mark.parametrize("name", ["ols", "cox"])
def test_a_model_with_neither_covariates_nor_intercept(cohort, name):
    cls, left, options = MODELS[name]
    dense = in_one_frame(cohort, cohort.data, left, [], cls, **options)
    if name == "ols":
        dense = cls(cohort.data["y"], dense.exog, intercept=False)

    fit = cls.from_formula(
        f"{left} ~ 0", cohort.data, genotypes=cohort.genotypes, **options
    ).fit(0.2)

    assert_allclose(fit.slopes, dense.fit(0.2).slopes, atol=1e-6)
    assert_allclose(fit.predict(genotypes=cohort.genotypes), fit.fittedvalues)


@pytest.mark.parametrize("kind", ["array", "memmap", "sparse", "dask", "frame"])
def test_any_kind_of_matrix_will_do(cohort, tmp_path, kind):
    coded = np.nan_to_num(cohort.counts, nan=-1).astype(np.int8)
    np.save(tmp_path / "calls.npy", coded)
    genotypes = {
        "array": coded,
        "memmap": np.load(tmp_path / "calls.npy", mmap_mode="r"),
        "sparse": scipy.sparse.csr_array(coded),
        "dask": da.from_array(coded, (120, 300)),
        "frame": pd.DataFrame(coded, cohort.frame.index, cohort.frame.columns)[::-1],
    }[kind]
    # A covariate may take the value of the missing code.
    data = cohort.data.assign(side=np.resize([-1, 1], 203))
    data.loc["s7", "y"] = np.nan
    packed = ols(cohort, data, "y ~ side").fit()

    fit = ols(cohort, data, "y ~ side", genotypes=genotypes, missing_code=-1).fit()

    assert_allclose(fit.params, packed.params, atol=1e-6)
    assert_allclose(fit.bse, packed.bse, rtol=1e-4)
    expected = packed.predict(data, genotypes=cohort.genotypes)
    assert_allclose(fit.predict(data, genotypes=genotypes), expected, atol=1e-5)
    fit.save(tmp_path / "fit.rs")
    loaded = rs.load(tmp_path / "fit.rs")
    assert_allclose(loaded.predict(data, genotypes=genotypes), expected, atol=1e-5)
    if kind in ("memmap", "dask"):
        with pytest.raises(ValueError, match="not saved"):
            loaded.path.at(0.3)
    else:
        assert_same(loaded.path.at(0.3), fit.path.at(0.3))


def test_other_uses_of_the_rows(cohort, fit):
    dense = in_one_frame(cohort, cohort.data, "y", ["site", "age"]).fit()

    assert_same(fit.refit(), dense.refit())
    assert_same(fit.model.fit(cv=KFold(3)), dense.model.fit(cv=KFold(3)))
    assert_allclose(fit.stability(6).frequency, dense.stability(6).frequency)
    assert_allclose(np.asarray(fit.model.exog)[:, 3:], cohort.counts)
    assert "rs200" in rs.compare([fit, dense]).as_text()


def test_bad_genotypes_are_refused(cohort):
    coded = np.nan_to_num(cohort.counts, nan=-127)
    cases = [
        ({"genotypes": cohort.counts}, "NaN or infinity in 'g1'.*missing_code=np.nan"),
        ({"genotypes": coded}, "missing_code=-127"),
        ({"genotypes": filled(cohort.counts)[1:]}, "202 rows, but the data has 203"),
        ({"genotypes": cohort.genotypes[:, :0]}, "no variants"),
        ({"missing_code": -1}, "drop missing_code"),
        ({"data": cohort.data.assign(rs3=0.5), "formula": "y ~ rs3"}, "named 'rs3'"),
    ]
    for options, message in cases:
        with pytest.raises(ValueError, match=message):
            ols(cohort, **options)
    with pytest.raises(TypeError, match="what read_plink returns"):
        ols(cohort, genotypes="cohort")


@pytest.mark.parametrize(
    "cls",
    [rs.PenalizedQuantReg, rs.PenalizedLTS, rs.LeastTrimmedSquares, rs.LeastQuantile],
)
def test_models_without_a_smooth_loss_say_so(cohort, cls):
    with pytest.raises(TypeError, match=f"{cls.__name__} cannot read genotypes"):
        cls.from_formula("y ~ age", cohort.data, genotypes=cohort.genotypes)
    with pytest.raises(TypeError, match="cannot read genotypes"):
        cls(cohort.data["y"], cohort.genotypes)


def test_a_best_subset_keeps_the_covariates(cohort):
    model = rs.BestSubset.from_formula(
        "y ~ age", cohort.data, genotypes=cohort.genotypes
    )

    fit = model.fit(size=1)

    assert fit.params["age"] != 0
    assert len(fit.selected) == 2
