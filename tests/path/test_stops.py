"""Why a path ended, as the code, people and saved files are told."""

import numpy as np
import pytest

import robustsparse as rs

X = np.random.default_rng(0).normal(size=(40, 8))


def full_path():
    return rs.PenalizedOLS(X.sum(axis=1), X).fit_path(max_selected=3)


def separated_path():
    with pytest.warns(UserWarning, match="ended early"):
        return rs.PenalizedGLM(X[:, 0] > 0, X).fit_path()


@pytest.mark.parametrize(
    ("make", "cause", "words"),
    [
        (full_path, "max_selected", "more than 3 columns were selected at alpha"),
        (separated_path, "saturated", "the classes are separated"),
    ],
)
def test_a_stop_has_a_cause_and_a_message_which_are_saved(make, cause, words, tmp_path):
    path = make()
    path.save(tmp_path / "path.rs")

    for found in path, rs.load(tmp_path / "path.rs"):
        assert found.solutions.stop.cause == cause
        assert found.stop.startswith(words)


def test_separation_by_unpenalised_columns_names_no_alpha():
    model = rs.PenalizedGLM(X[:, 0] > 0, X, unpenalized=["x1"])
    with pytest.raises(ValueError, match=r"deviance with the unpenalised columns$"):
        model.fit_path()
