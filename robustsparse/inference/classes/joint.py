"""Estimates and joint tests of some columns, in one unpenalised multinomial model."""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.classes.models import ClassModel
from robustsparse.inference.sandwich import TermTest, Variance

Places = tuple[int, ...]


class JointTests:
    """The tests of `sets` of a model's columns.

    A set with a column that separates classes has a score test, and the others Wald's.
    `level` is the combination of the columns' coefficients that gives the intercept.

    Attributes
    ----------
    tests : dict
        That of each set, with no allowance for a search.
    runs : ndarray
        Marks the columns that have no finite estimate.
    numbers : ndarray
        The estimate, its error, the error that its test uses, and its df; by class;
        for the level and then each column. Untested columns have NaN.
    """

    def __init__(
        self,
        model: ClassModel,
        sets: list[Places],
        clusters: Ints | None,
        cov_type: str,
        level: Floats | None = None,
    ) -> None:
        self.model, self.clusters, self.cov_type = model, clusters, cov_type
        size, sets = len(model.columns), list(dict.fromkeys(sets))
        self.numbers = np.full((4, model.loss.n_classes, 1 + size), np.nan)
        self._spots, self._correlation = np.empty(0, np.int64), np.empty((0, 0))
        self._covariances: Floats | None = None
        self._under_prior = model.maximize()[0]
        coefs, self.is_finite = model.maximize(self._under_prior)
        self.runs = np.zeros(size, bool)
        if not self.is_finite:
            self.runs = model.runaway(model.linear(coefs))
            self.runs |= not self.runs.any()
            level = None
        finite = [places for places in sets if not self.runs[list(places)].any()]
        self.tests = {s: self._score_test(list(s)) for s in sets if s not in finite}
        if finite or level is not None:
            self._wald_tests(coefs, finite, level)

    def dependence(self, places: Ints) -> tuple[Floats, Floats | None]:
        """Return the correlation and `Variance.covariances` at `places` of `numbers`.

        Both go class by class.
        """
        rows = np.full(self.numbers[0].shape, -1)
        rows.flat[self._spots] = np.arange(self._spots.size)
        block = np.ix_(*[rows[:, places].ravel()] * 2)

        def pick(matrix: Floats) -> Floats:
            return np.pad(matrix, (0, 1), constant_values=np.nan)[block]

        pair = self._covariances
        return pick(self._correlation), (
            None if pair is None else np.array([pick(matrix) for matrix in pair])
        )

    def _wald_tests(
        self, coefs: Floats, sets: list[Places], level: Floats | None
    ) -> None:
        model, loss = self.model, self.model.loss
        used = np.unique(np.array([k for places in sets for k in places], np.int64))
        picks = np.eye(len(model.columns))[used]
        # Without a level, nothing reads the first row.
        picks = np.vstack([picks[0] if level is None else level, picks])
        combinations = np.kron(model.contrasts.T, picks).astype(float)
        places = np.arange(len(combinations)).reshape(-1, len(picks))
        # The last class's coefficient follows from the others.
        rows = [places[:-1, 1 + used.searchsorted(s)].ravel() for s in sets]
        linear = model.linear(coefs)
        root, estimates = model.inverse_root(linear), combinations @ coefs.ravel()
        variance = self._variance(linear, root, combinations, rows)
        excess, llf = np.ones(len(picks)), loss.llf(linear)
        for k, (columns, tested) in enumerate(zip(sets, rows, strict=True)):
            ratio = 1.0
            if self.cov_type == "robust":
                # At a rare column, Wald's test can far exceed the likelihood ratio.
                spread = combinations[tested] @ root
                white = np.linalg.lstsq(spread, estimates[tested])[0]
                null = linear - model.linear((root @ white).reshape(coefs.shape))
                loses = max(2 * (llf - loss.llf(null)), 1e-8)
                ratio = max(float(white @ white) / loses, 1.0) ** 0.5
            if len(columns) == 1:
                excess[1 + used.searchsorted(columns[0])] = ratio
            self.tests[columns] = variance.joint_test(0, estimates / ratio, k)

        errors, target = variance.errors[places], np.append(0, 1 + used)
        numbers = estimates[places], errors, errors * excess, variance.df[places]
        self.numbers[..., target] = numbers
        if level is None:
            self.numbers[..., 0] = np.nan
        spots = np.arange(self.numbers[0].size).reshape(len(places), -1)
        self._spots = spots[:, target].ravel()
        self._correlation = variance.correlation()
        self._covariances = variance.covariances()

    def _score_test(self, places: list[int]) -> TermTest:
        """Test some columns by one Newton step from a fit without them.

        That fit's residuals hold the effect, so their sandwich has next to no power.
        Independent rows of equal weight need none: the likelihood ratio guards them.
        """
        model = self.model
        null = ClassModel(model.loss, np.delete(model.columns, places, axis=0))
        linear = null.linear(null.maximize()[0])
        picks = np.eye(len(model.columns))[places]
        combinations = np.kron(np.eye(len(model.contrasts)), picks).astype(float)
        root, rows = model.inverse_root(linear), np.arange(len(combinations))
        steps = combinations @ root @ (model.score(linear).ravel() @ root)
        loss = model.loss
        is_plain = self.clusters is None and np.ptp(loss.unit_weights) < 1e-12
        if not (is_plain and self.cov_type == "robust"):
            variance = self._variance(linear, root, combinations, [rows])
            return variance.joint_test(0, steps, 0)
        variance = model.variance(linear, root, combinations, [rows], None, "nonrobust")
        score = variance.joint_test(0, steps, 0).statistic * rows.size
        gain = loss.llf(model.linear(self._under_prior)) - loss.llf(linear)
        share = np.clip(2 * gain / max(score, 1e-8), 0, 1)
        return variance.joint_test(0, steps * np.sqrt(share), 0)

    def _variance(
        self, linear: Floats, root: Floats, combinations: Floats, sets: list[Ints]
    ) -> Variance:
        return self.model.variance(
            linear, root, combinations, sets, self.clusters, self.cov_type
        )
