"""Records of numbers, as Python and kernels share them."""

import pickle
import sys
from typing import NamedTuple

import numba
import numpy as np

from robustsparse.runtime.jit import bundle
from robustsparse.runtime.scalars import Scalars


class Tally(Scalars):
    calls: int
    total: float


@bundle
class Account(NamedTuple):
    values: np.ndarray
    tally: Tally


@numba.njit
def add_up(account):
    account.tally.calls += 1
    account.tally.total += account.values[0]


def test_a_kernel_changes_a_record_in_place_and_keeps_no_reference():
    account = Account(np.full(1, 0.25), Tally.new(total=1.0))
    add_up(account)
    references = sys.getrefcount(account.tally)
    add_up(account)

    left = sys.getrefcount(account.tally)
    assert (account.tally.calls, account.tally.total, left) == (2, 1.5, references)


def test_a_record_still_works_in_another_process():
    account = pickle.loads(pickle.dumps(Account(np.ones(1), Tally.new(calls=3))))
    account.tally.total = 2.0
    add_up(account)

    assert (account.tally.calls, account.tally.total) == (4, 3.0)
