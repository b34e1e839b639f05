"""One cohort on disk, and one fit to it."""

import pytest

import robustsparse as rs
from tests.genomics.support import make_cohort


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return make_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="session")
def fit(cohort):
    return rs.PenalizedOLS.from_formula(
        "y ~ age + site", cohort.data, genotypes=cohort.genotypes
    ).fit()
