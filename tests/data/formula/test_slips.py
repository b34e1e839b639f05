"""Slips that come easily to a newcomer, above all one from R."""

import re

import numpy as np
import pytest

import robustsparse as rs
from tests.every_model import MODELS, make_frame

cox = rs.PenalizedPHReg.from_formula


@pytest.fixture
def lung():
    frame = make_frame()
    return frame[["time", "x", "s"]].assign(status=frame["event"] + 1)


def test_the_dot_leaves_out_the_column_of_a_recoded_option(lung):
    with pytest.raises(ValueError, match=re.escape('status=data["status"] == 2')):
        cox("time ~ .", lung, status="status")

    assert list(cox("time ~ .", lung, status=lung.status == 2).exog_names) == ["x", "s"]


def test_weights_computed_from_a_column_do_not_drop_it_in_silence(lung):
    def names(formula, weights):
        model = rs.PenalizedOLS.from_formula(formula, lung, weights=weights)
        return list(model.exog_names)

    with pytest.warns(rs.DataWarning, match=r"`\+ s`"):
        assert "s" not in names("time ~ .", 1 / lung.s)
    assert "s" in names("time ~ . + s", 1 / lung.s)
    assert names("time ~ . - s", 1 / lung.s) == names("time ~ .", lung.s)


@pytest.mark.parametrize("codes", [(1, 1, 2), (0, 1, 2), ("lost", "well", "dead")])
def test_a_predictor_that_recodes_the_status_is_refused(lung, codes):
    dead = (lung.status == 2).to_numpy()
    lung["status"] = np.array(codes)[np.where(dead, 2, np.arange(len(lung)) % 2)]

    with pytest.raises(ValueError, match="`- status`"):
        cox("time ~ .", lung, status=dead)
    assert list(cox("time ~ . - status", lung, status=dead).exog_names) == ["x", "s"]


def test_a_strong_predictor_or_a_lucky_match_is_no_recoding(lung):
    dead = (lung.status == 2).to_numpy()
    lung.loc[lung.index[dead][0], "status"] = 1
    genes = np.random.default_rng(0).integers(2, size=(8, 2000))

    assert "status" in cox("time ~ .", lung, status=dead).exog_names
    model = rs.PenalizedPHReg(np.arange(1, 9), genes, status=genes[:, 0])
    assert len(model.exog_names) == 2000


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("Surv(time, status) ~ x", 'status="column"'),
        ("time ~ x + strata(status)", 'strata="column"'),
        ("time ~ factor(status)", "C(x)"),
        ("time ~ as.factor(status)", "C(x)"),
        ("time ~ poly(x, 2)", "I(x**2)"),
        ("time ~ log(s)", "np.log"),
        ("time ~ ph.ecog", 'Q("ph.ecog")'),
        ("time ~ factor(ph.ecog)", 'Q("ph.ecog")'),
        ("time ~ x + cluster(status)", 'clusters="id"'),
        ("time ~ status %in% c(1, 2)", "isin"),
        ("time ~ I(status %% 2)", "I(a % b)"),
        ("time ~ status %/% 2", "I(a // b)"),
        ("time ~ I(x > 0 && s > 0)", "I(a & b)"),
        ("time ~ !(x > 0)", "I(~flag)"),
        ("time ~ lung$x", 'frame["x"]'),
        ("time ~ `x`", 'Q("body weight")'),
        ("time ~ I((x > 0) == TRUE)", "write True"),
        # Python would run the rest, and give other values than R.
        ("time ~ I(status == 1 | status)", "(a > 1) & (b < 2)"),
        ("time ~ I((x > 0) & status > 1)", "(a > 1) & (b < 2)"),
        ("time ~ I(1 | status)", "(a != 0) | (b != 0)"),
        ("time ~ I((x > 0) & status)", "(a != 0) & (b != 0)"),
        ("time ~ I((x > 0) + (s > 0.5))", "I(1 * a + b)"),
        ("time ~ te(x, s)", "te(cr(x, df=4), cr(z, df=4))"),
        ("time ~ np.maximum(x, 0, s)", "takes 2 inputs"),
        ("time ~ I(x / s.size)", 'Q("s.size")'),
    ],
)
def test_an_r_formula_gets_its_equivalent_once(lung, formula, advice):
    with pytest.raises(ValueError, match=re.escape(advice)) as caught:
        cox(formula, lung.assign(**{"ph.ecog": lung.s, "s.size": lung.s}))

    assert str(caught.value).count(advice) == 1


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "terms",
    ["x + (1|k)", "(1 + x | k)", "(x || k)", "x | k", "x | k | s ~ z", "x + s|g"],
)
def test_a_bar_gets_clusters_and_fixed_effects(name, terms):
    with pytest.raises(ValueError, match=r'clusters="id".*C\(id\).*I\(a \| b\)'):
        getattr(rs, name).from_formula(f"time ~ {terms}", make_frame().assign(k=3))


def test_logic_on_booleans_and_masks_of_bits_still_work():
    frame = make_frame().assign(k=np.arange(83), d=np.arange(83) % 2, label="a|b")
    for term, expected in {
        "I(case | event)": frame.case | frame.event,
        "I(d | event)": (frame.d == 1) | frame.event,
        "I((x > 0) & ~event)": (frame.x > 0) & ~frame.event,
        "I((k & 4) > 0)": frame.k % 8 >= 4,
        "I(1 * case + event)": frame.case.astype(int) + frame.event.astype(int),
        "label == 'a|b'": np.ones(83),
    }.items():
        model = rs.PenalizedOLS.from_formula(f"y ~ {term}", frame)
        assert np.array_equal(model.exog[:, 0], expected)


def test_a_bar_in_a_name_needs_quoting(lung):
    with pytest.raises(ValueError, match=re.escape('Q("TP53|7157")')):
        cox("time ~ TP53|7157", lung.assign(**{"TP53|7157": lung.s}))


@pytest.mark.parametrize(
    ("model", "option"), [(rs.LeastTrimmedSquares, "h"), (rs.LeastQuantile, "q")]
)
def test_a_small_share_warns_that_it_is_the_share_kept(lung, model, option):
    def kept(value):
        return model.from_formula("time ~ x", lung, **{option: value}).keep

    with pytest.warns(rs.DataWarning, match=f"share of rows kept.*{option}=0.9"):
        assert kept(0.1) == 9
    assert (kept(9), kept(0.5)) == (9, 42)
