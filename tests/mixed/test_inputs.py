"""Kinships and clusters as users give them, new rows, scores and saved files."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import robustsparse as rs
from robustsparse.records import DataRemovedError
from robustsparse.runtime import memory
from tests.genomics.support import filled, make_bim, write_plink
from tests.mixed.support import breed, genomic_kinship, related_rows

Y, X, K = related_rows(p=4)
IDS = pd.Index([f"s{i}" for i in range(120)])
DATA = pd.DataFrame(X, IDS, list("abcd")).assign(y=Y, litter=np.arange(120) // 6)
FRAME = pd.DataFrame(K, IDS, IDS)
SHUFFLE = np.random.default_rng(0).permutation(120)


def fit_to(data=DATA, **options):
    return rs.PenalizedMixedLM.from_formula("y ~ a + b + c + d", data, **options).fit(
        0.1
    )


def test_a_kinship_follows_the_rows_that_are_fitted():
    data = DATA[:100].assign(a=DATA["a"].mask(IDS == "s3"))
    rows = np.delete(np.arange(100), 3)
    expected = fit_to(DATA.iloc[rows], kinship=K[rows][:, rows])
    predicted = expected.predict(DATA[100:], kinship=K[100:, rows])
    shuffled = FRAME.iloc[SHUFFLE, SHUFFLE[::-1]]
    for kinship, cross in [
        (shuffled, shuffled),
        (FRAME.set_axis(range(120), axis=1), FRAME.iloc[100:, :100]),
        (K[:100, :100], K[100:, :100]),
        (scipy.sparse.coo_array(K[:100, :100]), K[100:, rows].tolist()),
    ]:
        fit = fit_to(data, kinship=kinship)

        assert_allclose(fit.params, expected.params)
        assert_allclose(fit.predict(DATA[100:], kinship=cross), predicted)


def test_repeated_visits_share_their_samples_kinship():
    visits = np.r_[:120, :40]
    data = DATA.iloc[visits].assign(y=Y[visits] + np.sin(np.arange(160)))

    fit = fit_to(data, kinship=FRAME)

    assert_allclose(fit.params, fit_to(data, kinship=K[visits][:, visits]).params)
    assert_allclose(fit.predict(data, kinship=FRAME), fit.fittedvalues)


@pytest.mark.parametrize(
    ("kinship", "message"),
    [
        (K[:, :9], "must be square"),
        (K[:9, :9], "has 9 rows, but the data has 120"),
        (K[0], "must be a matrix"),
        (FRAME.iloc[1:, 1:], "no row for 1 row of the data: 's0'"),
        (pd.DataFrame(K), "no row for 120 rows.*to_numpy"),
        (FRAME.rename(index={"s1": "s0"}), "more than one row for 's0'"),
        (np.where(np.eye(120, k=119), np.nan, K), "NaN or infinity for 's0'"),
        (np.tril(K), "must be symmetric"),
        (1 - K + np.diag(K.diagonal() - 1), "diagonal must be positive"),
        (1 - K + 1e-3 * np.eye(120), "far from a covariance"),
        (np.full((120, 120), "a"), "must hold numbers"),
        ("litter", "name the column in clusters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_kinship_is_refused(kinship, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_to(kinship=kinship)


def test_negative_eigenvalues_are_set_to_zero_with_a_warning():
    values, axes = np.linalg.eigh(K - 0.02 * np.eye(120))

    with pytest.warns(rs.DataWarning, match="negative eigenvalues"):
        fit = fit_to(kinship=K - 0.02 * np.eye(120))

    expected = fit_to(kinship=axes * values.clip(0) @ axes.T)
    assert_allclose(fit.fittedvalues, expected.fittedvalues, atol=0.01)


def test_a_kinship_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "_free_bytes", lambda: 10**8)

    with pytest.raises(rs.DesignTooLargeError, match=r"kinship.*pass clusters"):
        rs.PenalizedMixedLM(
            np.arange(9_000.0), np.arange(9_000) % 3, kinship="genotypes"
        )


def test_a_few_columns_are_not_taken_for_genotypes():
    with pytest.raises(ValueError, match="kinship, clusters or genotypes"):
        fit_to()


@pytest.mark.parametrize("source", [{"kinship": K}, {"clusters": np.arange(120) // 6}])
def test_awkward_columns_change_nothing(source):
    clean = rs.PenalizedMixedLM(Y, X, **source).fit(cv=3)
    units = np.array([1e-150, 1, 1e150, 1])
    awkward = np.column_stack([X * units + [0, 1e9, 0, 0], 0 * Y + 0.3, X[:, 0]])

    fit = rs.PenalizedMixedLM(1e100 * (Y + 1e9), awkward, **source).fit(cv=3)

    assert_allclose(fit.heritability, clean.heritability, atol=1e-5)
    assert_allclose(fit.fittedvalues / 1e100 - 1e9, clean.fittedvalues, atol=1e-4)
    assert_allclose(fit.bse["x3"] * 1e50, clean.bse["x3"], 1e-3)
    assert fit.twins in ({"x1": ["x6"]}, {"x6": ["x1"]})
    assert rs.PenalizedMixedLM(Y > 3, X, **source).fit(cv=3).params["x1"] > 0


def test_weights_that_are_no_precisions_get_a_warning():
    rng = np.random.default_rng(0)
    weights, noise = np.exp(2 * rng.normal(size=120)), rng.normal(size=120)

    with pytest.warns(rs.DataWarning, match="less precise than the weights say"):
        fit_to(DATA.assign(y=Y + noise), kinship=K, weights=weights)

    fit_to(DATA.assign(y=Y + 9 * noise / weights**0.5), kinship=K, weights=weights)


def test_clusters_of_one_row_get_a_warning():
    with pytest.warns(rs.DataWarning, match="cannot tell the random effect"):
        fit = fit_to(clusters=np.arange(120))

    assert np.isnan(fit.heritability)
    assert "nan" not in str(fit.summary()).split()


def test_new_rows_get_their_clusters_intercept():
    fit = fit_to(clusters="litter")
    new = DATA[:4].assign(litter=[7, 0, 99, None])

    random = fit.predict(new) - fit.predict(new.drop(columns="litter"), which="fixed")

    assert_allclose(random, [*fit.random_effects[[7, 0]], 0, np.nan])
    assert_allclose(fit.predict(new, clusters=[0] * 4), fit.fittedvalues[:4])
    assert_allclose(fit.path.predict(new).iloc[:, -1], fit.predict(new), atol=1e-3)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ({"kinship": K}, {}, 'as kinship, or pass which="fixed"'),
        ({"kinship": K}, {"kinship": K[:5, :9]}, "9 columns, but the model was given"),
        ({"kinship": K}, {"kinship": K[:, :5]}, "120 rows, but the data has 5"),
        ({"kinship": K}, {"kinship": FRAME.iloc[:, 1:]}, "no column for 1 row"),
        ({"kinship": K}, {"clusters": 1}, "takes no clusters"),
        ({"clusters": "litter"}, {}, "such as the column 'litter'"),
        ({"clusters": "litter"}, {"kinship": K[:5]}, "given no kinship"),
        ({"kinship": "genotypes"}, {"selected_only": True}, "needs every column"),
        ({"kinship": K}, {"which": "both"}, "which must be one of"),
    ],
)
def test_predict_says_what_it_lacks(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_to(**model).predict(DATA[:5].drop(columns="litter"), **arguments)


@pytest.mark.parametrize("source", ["kinship", "clusters", "columns"])
def test_a_saved_fit_answers_as_before(source, tmp_path):
    options = {"kinship": {"kinship": FRAME}, "clusters": {"clusters": "litter"}}
    model = rs.PenalizedMixedLM.from_formula(
        "y ~ a + b + c + d",
        DATA[:100],
        weights=np.arange(1, 101),
        **options.get(source, {"kinship": "genotypes"}),
    )
    new = {"new": DATA[90:]} | ({"kinship": FRAME} if source == "kinship" else {})
    tuned = model.fit(cv=np.arange(100) % 5)
    for fit in tuned, tuned.refit():
        fit.save(tmp_path / "full")
        fit.save(tmp_path / "slim", remove_data=True)
        full, slim = rs.load(tmp_path / "full"), rs.load(tmp_path / "slim")
        full.save(tmp_path / "again")
        slim.save(tmp_path / "slim")
        slim = rs.load(tmp_path / "slim")

        for loaded in (
            full,
            rs.load(tmp_path / "again"),
            pickle.loads(pickle.dumps(fit)),
        ):
            assert loaded.summary().as_csv() == fit.summary().as_csv()
            assert loaded.predict(**new).equals(fit.predict(**new))
            assert_allclose(loaded.cv_fittedvalues, fit.cv_fittedvalues)
            assert_allclose(loaded.path.at(0.2).resid, fit.path.at(0.2).resid)
        assert slim.summary(0.1).as_csv() == fit.summary(0.1).as_csv()
        assert_allclose(slim.path.params, fit.path.params)
        assert (slim.heritability, slim.aic) == (fit.heritability, fit.aic)
        if source != "kinship":
            assert slim.predict(**new).equals(fit.predict(**new))
            continue
        assert b"s17" not in (tmp_path / "slim").read_bytes()
        with pytest.raises(DataRemovedError):
            slim.predict(**new)


@pytest.fixture(scope="module")
def siblings(tmp_path_factory):
    counts, rng = breed(24, 5, 300)[0], np.random.default_rng(0)
    y = 2 * counts[:, 7] + counts @ rng.normal(size=300) / 9 + rng.normal(size=120)
    counts[rng.random(counts.shape) < 0.02] = np.nan
    prefix = write_plink(tmp_path_factory.mktemp("siblings") / "all", counts)
    data, genotypes = DATA.assign(y=y), rs.read_plink(prefix)
    model = rs.PenalizedMixedLM.from_formula("y ~ a", data[:101], genotypes=genotypes)
    return model.fit(cv=3), data, genotypes, counts


def test_packed_genotypes_give_the_dense_fit(siblings):
    fit, data, _, counts = siblings
    dense = filled(counts[:101])

    expected = rs.PenalizedMixedLM.from_formula(
        "y ~ a", data[:101], genotypes=dense, kinship=genomic_kinship(dense)
    ).fit(cv=3)

    assert_allclose(fit.params, expected.params, atol=1e-6)
    assert list(fit.signals.index) == ["rs7"]
    assert "related" not in str(fit.summary())


def test_scores_hold_the_whole_genetic_part(siblings, tmp_path):
    fit, data, genotypes, counts = siblings

    fit.write_scores(tmp_path / "scores")

    scores = pd.read_csv(tmp_path / "scores", sep="\t")
    sums = (
        np.where(np.isnan(counts), 2 * scores["ALT_FREQS"], counts) @ scores["WEIGHT"]
    )
    constant = 2 * fit.variants["frequency"] @ fit.variants["polygenic"]
    covariates = fit.intercept + fit.params["a"] * data["a"]
    assert_allclose(
        covariates + sums - constant, fit.predict(data, genotypes=genotypes)
    )
    assert fit.predict(which="random").std() > 0.1


def test_scores_warn_that_a_given_kinship_is_left_out(siblings, tmp_path):
    _, data, genotypes, _ = siblings
    model = rs.PenalizedMixedLM(data["y"].to_numpy(), genotypes, kinship=FRAME[::-1])
    fit = model.fit(0.5)

    with pytest.warns(rs.DataWarning, match="selected variants alone"):
        fit.write_scores(tmp_path / "scores")

    assert len(pd.read_csv(tmp_path / "scores", sep="\t")) == fit.df_model
    by_position = rs.PenalizedMixedLM(data["y"], genotypes, kinship=K).fit(0.5)
    assert_allclose(fit.params, by_position.params)
    fit.save(tmp_path / "fit")
    loaded = rs.load(tmp_path / "fit").predict(genotypes[::-1], kinship=FRAME)
    assert_allclose(loaded[::-1], fit.fittedvalues)


def test_an_absent_variant_counts_at_its_mean_in_the_random_part(siblings, tmp_path):
    fit, data, genotypes, counts = siblings
    lost = int(np.flatnonzero(fit.variants["coef"] == 0)[-1])
    gaps = counts.copy()
    gaps[:, lost] = np.nan
    bim = make_bim(300).rename(columns={"allele_1": "allele_2", "allele_2": "allele_1"})
    bim = bim[make_bim(1).columns]
    swapped = rs.read_plink(write_plink(tmp_path / "other", 2 - gaps, bim=bim))

    with pytest.warns(rs.DataWarning, match="random part takes them at their means"):
        predicted = fit.predict(data, genotypes=genotypes[:, np.arange(300) != lost])

    assert_allclose(predicted, fit.predict(data, genotypes=swapped))
    with pytest.raises(ValueError, match="lack 1 selected variant: 'rs7'"):
        fit.predict(data, genotypes=genotypes[:, np.arange(300) != 7])


def test_a_saved_fit_needs_none_of_its_genotypes(siblings, tmp_path, pyplot):
    fit, data, genotypes, _ = siblings

    fit.save(tmp_path / "fit")

    loaded = rs.load(tmp_path / "fit")
    assert loaded.variants.equals(fit.variants)
    assert loaded.resid.equals(fit.resid)
    assert loaded.plot_manhattan().axes[0].has_data()
    expected = fit.get_prediction(data, genotypes=genotypes).summary_frame()
    assert (
        loaded.get_prediction(data, genotypes=genotypes)
        .summary_frame()
        .equals(expected)
    )
