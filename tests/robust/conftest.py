"""Both high-breakdown models, for the tests that hold for either."""

import pytest

import robustsparse as rs


@pytest.fixture(params=[rs.LeastTrimmedSquares, rs.LeastQuantile])
def model(request):
    return request.param
