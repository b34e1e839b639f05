"""Files that released versions saved open whole, with the numbers that they held."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustsparse as rs
from tests.saving.cases import ask, new_rows

EXPECTED = {
    listing.with_name(name): answers
    for listing in sorted(Path(__file__).parent.glob("format*/expected*.json"))
    for name, answers in json.loads(listing.read_text()).items()
}
SAME_PYTHON = sys.version_info[:2] == (3, 11)  # As the one that saved the files.
FILES = pytest.mark.parametrize(
    "path", EXPECTED, ids=lambda path: f"{path.parent.name}/{path.stem}"
)


def assert_same(found, expected, question):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), question
        for key in expected:
            assert_same(found[key], expected[key], question)
    elif np.asarray(expected).dtype.kind == "f":
        # These two solve again, to the solver's tolerance.
        solved = question.startswith(("refit", "path.at"))
        slack = 1e-6 if solved else 1e-10
        assert_allclose(found, expected, rtol=slack, atol=slack, err_msg=question)
    else:
        assert found == expected, question


def assert_answers(fit, path):
    for question, expected in EXPECTED[path].items():
        if path.name.startswith("function") and "new" in question and not SAME_PYTHON:
            with pytest.raises(ValueError, match="saved under Python"):
                ask(fit, question, new_rows(path.name))
            continue
        assert_same(ask(fit, question, new_rows(path.name)), expected, question)


@FILES
def test_a_released_file_gives_its_answers(path):
    assert_answers(rs.load(path), path)


@FILES
def test_it_gives_them_after_being_saved_again(path, tmp_path):
    rs.load(path).save(tmp_path / "again.rs")

    assert_answers(rs.load(tmp_path / "again.rs"), path)
