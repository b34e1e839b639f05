"""Why a path ended, as the code, people and saved files are told."""

import numpy as np
import pytest

import robustsparse as rs

X = np.random.default_rng(0).normal(size=(40, 8))


@pytest.mark.filterwarnings("ignore:The path ended early")
@pytest.mark.parametrize(
    ("model", "y", "cause", "words"),
    [
        (rs.PenalizedOLS, X.sum(axis=1), "max_selected", "more than 3 columns were"),
        (rs.PenalizedGLM, X[:, 0] > 0, "saturated", "the classes are separated"),
    ],
)
def test_a_stop_has_a_cause_and_a_message_which_are_saved(
    model, y, cause, words, tmp_path
):
    fit = (
        model(y, X)
        .fit_path(max_selected=3 if cause == "max_selected" else None)
        .at(1e3)
    )
    fit.save(tmp_path / "fit.rs")

    for path in fit.path, rs.load(tmp_path / "fit.rs").path:
        assert path.solutions.stop.cause == cause
        assert path.stop.startswith(words)


def test_separation_by_unpenalised_columns_names_no_alpha():
    model = rs.PenalizedGLM(X[:, 0] > 0, X, unpenalized=["x1"])
    with pytest.raises(ValueError, match=r"deviance with the unpenalised columns$"):
        model.fit_path()
