"""Slips that come easily to a newcomer, above all one from R."""

import re

import numpy as np
import pytest

import robustsparse as rs
from tests.every_model import make_frame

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
    ],
)
def test_an_r_formula_gets_its_equivalent_once(lung, formula, advice):
    with pytest.raises(ValueError, match=re.escape(advice)) as caught:
        cox(formula, lung.assign(**{"ph.ecog": lung.s}))

    assert str(caught.value).count(advice) == 1


@pytest.mark.parametrize(
    ("model", "option"), [(rs.LeastTrimmedSquares, "h"), (rs.LeastQuantile, "q")]
)
def test_a_small_share_warns_that_it_is_the_share_kept(lung, model, option):
    def kept(value):
        return model.from_formula("time ~ x", lung, **{option: value}).keep

    with pytest.warns(rs.DataWarning, match=f"share of rows kept.*{option}=0.9"):
        assert kept(0.1) == 9
    assert (kept(9), kept(0.5)) == (9, 42)
