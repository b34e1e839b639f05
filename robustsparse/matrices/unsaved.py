"""A matrix of which a saved file has only the description."""

from typing import Any, NoReturn

from robustsparse.matrices.base import Matrix
from robustsparse.records import Removed


class UnsavedMatrix(Matrix):
    """Knows its shape and its statistics, and refuses whatever would read a row."""

    def __init__(self, shape: tuple[int, int], missing_code: float | None) -> None:
        self.source, self.shape, self.missing_code = Removed(), shape, missing_code
        self.passes = self.gathers = 0

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        Removed().refuse()

    take_rows = column_sums = power_sums = labelled_gram = _refuse
    _gather = _correlate = _combine = _refuse
