"""From a multinomial fit to the evidence on its columns.

As for one linear predictor, a term is estimated in the model of all columns, or else
beside the leads, which have clear effects, and the columns that predict it. A lead that
fails its own test can still head a signal.
"""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from scipy.special import chdtri, ndtr

from robustsparse.arrays import Floats, Ints
from robustsparse.inference import core
from robustsparse.inference.classes.joint import JointTests, Places
from robustsparse.inference.classes.leads import LeadSearch
from robustsparse.inference.classes.models import (
    ClassModel,
    orthonormalizer,
    read_columns,
)
from robustsparse.inference.classes.scores import ScoreTests
from robustsparse.inference.controls import Adjustment, adjust, find_aliases
from robustsparse.inference.debiasing import REFUTED
from robustsparse.inference.design_effect import design_effect
from robustsparse.inference.evidence import Evidence
from robustsparse.inference.quadratic import Pool
from robustsparse.inference.sandwich import TermTest
from robustsparse.inference.signals import LEVEL, Signal, narrowest, widenings
from robustsparse.inference.stepwise import Regression
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.losses.multinomial import Multinomial
from robustsparse.path.problem import Problem

# The most entries that the sandwich of the model of all columns may need.
LARGEST_MODEL = 2**26


def weigh_classes(
    problem: Problem, alpha: float, support: Ints, term_of: Ints, cov_type: str
) -> tuple[Evidence, Floats]:
    """Return the evidence on a fit, and the joint test of each column of its `support`.

    The evidence has the intercept and the slopes of one class after those of another.
    A test is a row of the fields of a `TermTest`, less the first.
    """
    if alpha == 0 and problem.first_stage is None:
        weights = np.where(problem.allowed, 0.0, np.inf)
        problem = replace(problem, penalty_weights=weights, groups=None)
    if problem.is_ridge and alpha > 0 and support.size + 1 >= problem.loss.nobs:
        # No model without the penalty has these columns, and nothing picks out a few.
        missing = np.full((3, *problem.loss.predictor_shape), np.nan)
        numbers = dict.fromkeys(["estimates", "errors", "n_tests", "df"], missing)
        empty = replace(Evidence.empty(), correlation=None, **numbers)  # type: ignore[arg-type]
        return empty, np.empty((0, 4))
    table = _ClassTable(problem, support, term_of, cov_type)
    tests = [table.column_test(j)[1:] for j in support.tolist()]
    return table.evidence(), np.array(tests, float).reshape(-1, 4)


class _Estimate(NamedTuple):
    """A column's `numbers` and test, as `JointTests` has them."""

    numbers: Floats
    test: TermTest


class _ClassTable:
    """Estimates and tests, filled in one model after another.

    `adjusted` has each column's own estimate, and `sparse` each lead's beside the other
    leads alone.
    """

    def __init__(
        self, problem: Problem, support: Ints, term_of: Ints, cov_type: str
    ) -> None:
        self.problem, self.loss = problem, cast(Multinomial, problem.loss)
        self.support, self.term_of, self.cov_type = support, term_of, cov_type
        self.searched, self.usable = core.searched(problem), core.usable(problem)
        self.n_searched = int(self.searched.sum())
        self.ones = np.ones((int(problem.intercept), self.loss.weights.size))
        self.terms = {
            int(label): np.flatnonzero((term_of == label) & self.usable)
            for label in np.unique(term_of[support])
        }
        self.level = np.full((4, self.loss.n_classes), np.nan)
        self.adjusted: dict[int, _Estimate] = {}
        self.sparse: dict[int, _Estimate] = {}
        self.term_tests: dict[int, TermTest] = {}
        self.separating: set[int] = set()
        self.correlation: Floats | None = None
        self.covariances: Floats | None = None
        self.found = Adjustment()
        entries = self.loss.weights.size * self.usable.sum() * self.loss.n_classes**2
        self.is_full = not self.n_searched or bool(
            core.suits_full_model(problem, support, self.loss.response)
            and entries <= LARGEST_MODEL
        )
        if self.is_full:
            self._in_full_model(support)
        if self.n_searched:
            self._with_leads()

    def evidence(self) -> Evidence:
        """Return what has been found."""
        support, n_classes = self.support.tolist(), self.loss.n_classes
        first = [self.level, *(self._own(j).numbers for j in support)]
        second = [self.level, *(self._second(j).numbers for j in support)]
        own, other = np.stack(first, axis=-1), np.stack(second, axis=-1)
        scales = np.append(1.0, self.problem.matrix.scale[self.support])
        estimates = np.array([own[0], own[0], other[0]]) / scales
        errors = np.array([own[1], own[2], other[2]]) / scales
        counts = np.array([(1, 1), *map(self._counts, support)], float).T[[0, 0, 1]]
        # Of two classes, one's coefficient is minus the other's.
        if n_classes > 2:
            counts[:, 1:][:, self.searched[self.support]] *= n_classes
        return Evidence(
            columns=self.support,
            estimates=estimates.reshape(3, -1),
            errors=errors.reshape(3, -1),
            n_tests=np.tile(counts, n_classes),
            df=np.array([own[3], own[3], other[3]]).reshape(3, -1),
            n_searched=self.n_searched,
            is_full=self.is_full,
            correlation=self.correlation,
            covariances=self.covariances,
            signals=self._signals() if self.n_searched else [],
            term_tests=list(map(self._term_test, self.terms)),
            aliases={j: self.aliases[j] for j in support if j in self.aliases},
            separating=tuple(j for j in support if j in self.separating),
        )

    def column_test(self, j: int) -> TermTest:
        """Return a column's joint test, corrected for the search."""
        own, second = self._own(j).test, self._second(j).test
        pvalues = np.multiply([own.pvalue, second.pvalue], self._counts(j))
        return own._replace(pvalue=float(np.minimum(pvalues.max(), 1.0)))

    def _own(self, j: int) -> _Estimate:
        return self.adjusted.get(j) or _Estimate(self.level * np.nan, self._untested(1))

    def _second(self, j: int) -> _Estimate:
        return self._own(j) if self.is_full else self.sparse.get(j) or self._own(j)

    def _counts(self, j: int) -> tuple[int, int]:
        """Return the corrections of the two tests that a column must pass.

        In wide data a lead bears that for the search beside the other leads, and a
        smaller one beside its controls: few columns can owe their place to an effect.
        """
        count = self.n_searched if self.searched[j] else 1
        if self.is_full or j not in self.sparse:
            return count, count
        heirs = sum(max(self.found.n_correlated.get(k, 0), 1) for k in self.sparse)
        return min(heirs, count), count

    def _term_test(self, label: int) -> TermTest:
        term = self.terms[label]
        if term.size == 1:
            return self.column_test(int(term[0]))._replace(term=label)
        test = self.term_tests.get(label) or self._untested(term.size)
        count = np.unique(self.term_of[self.searched]).size
        count = count if self.searched[term].any() else 1
        return test._replace(term=label, pvalue=np.minimum(test.pvalue * count, 1.0))

    def _untested(self, width: int) -> TermTest:
        return TermTest(0, np.nan, width * self.loss.n_contrasts, np.nan, np.nan)

    def _least_squares(self, index: Ints) -> core.Base:
        """Return a regression on some columns, which tells how they are related."""
        loss = self.loss
        plain = GaussianLoss(loss.offset, loss.weights, loss.offset)
        plain = replace(plain, freq_weights=loss.freq_weights)
        pool = Pool.read(replace(self.problem, loss=plain), index)
        point = pool.at(0.0, np.zeros(index.size))
        first = np.flatnonzero(np.isin(index, self.support))
        fit = Regression(pool.expand(point), first, np.arange(index.size))
        return core.Base(pool, point, fit)

    def _in_full_model(self, targets: Ints) -> None:
        pool, _, fit = self._least_squares(np.flatnonzero(self.usable))
        places = pool.places(np.concatenate([targets, *self.terms.values()]))
        self.aliases = find_aliases(pool, fit, places, np.arange(pool.index.size))
        index, matrix = np.sort(pool.index[fit.members]), self.problem.matrix
        level = None
        if self.problem.intercept and not self.aliases:
            level = np.append(1.0, -matrix.center[index] / matrix.scale[index])
        tested = self._estimate(self.ones, index, targets, level)
        self.level = tested.numbers[..., 0]
        # A column that is not in the model has no estimate, and any place will do.
        places = 1 + len(self.ones) + index.searchsorted(self.support)
        places = np.minimum(places, len(tested.model.columns))
        self.correlation, self.covariances = tested.dependence(np.append(0, places))

    def _with_leads(self) -> None:
        """Find the leads, and test them; in wide data, every column beside them."""
        problem, support = self.problem, self.support
        self.effect = 1.0
        if self.cov_type != "nonrobust":
            shares = np.log(np.maximum(self.loss.indicators @ self.loss.weights, 1e-12))
            self.effect = design_effect(problem, shares[:, None] + self.loss.offset)
        is_clear = [self.column_test(j).pvalue < LEVEL for j in support.tolist()]
        fixed = support[~self.searched[support] | np.array(is_clear, bool)]
        self.search = LeadSearch(problem, support, fixed, self.effect)
        leads = np.array(sorted(self.search.sets), np.int64)
        if leads.size:
            others = ClassModel.spanning(problem, read_columns(problem, fixed)).columns
            sets: list[Places] = [(len(others) + k,) for k in range(leads.size)]
            tested = self._test(others, leads, sets)
            for j, places in zip(leads.tolist(), sets, strict=True):
                numbers = tested.numbers[..., 1 + places[0]]
                self.sparse[j] = _Estimate(numbers, tested.tests[places])
        if not self.is_full:
            self._by_double_selection(leads)
        elif leads.size:
            base = self._least_squares(self.search.members)
            self.found = adjust(base, list(leads[:, None]))
            if not np.isin(leads, support).all():
                self._in_full_model(np.union1d(support, leads))

    def _by_double_selection(self, leads: Ints) -> None:
        members, targets = self.search.members, np.union1d(self.support, leads)
        # A term too wide to estimate beside the leads falls apart into its columns.
        room = self.loss.nobs / self.loss.n_contrasts / 2
        parts = [term for term in self.terms.values() if term.size <= room]
        parts += list(
            np.setdiff1d(targets, np.concatenate([leads[:0], *parts]))[:, None]
        )
        self.found = adjust(self._least_squares(members), parts)
        self.aliases, columns = self.found.aliases, read_columns(self.problem, members)
        for term in parts:
            term = term[[self.found.directions[j].any() for j in term.tolist()]]
            if np.isin(term, np.setdiff1d(targets, list(self.aliases))).any():
                others = columns[~np.isin(members, term)], self._predicted(term)
                base = ClassModel.spanning(self.problem, *others)
                self._estimate(base.columns, term, targets)

    def _predicted(self, term: Ints) -> Floats:
        """Return what the controls predict of a term; it stands for all of them."""
        own, weights = read_columns(self.problem, term), self.loss.weights
        left = np.reshape([self.found.directions[j] for j in term.tolist()], own.shape)
        left = orthonormalizer(left, weights) @ left
        return own - (own * weights) @ left.T @ left

    def _test(
        self,
        others: Floats,
        index: Ints,
        sets: list[Places],
        level: Floats | None = None,
    ) -> JointTests:
        columns = np.vstack([others, read_columns(self.problem, index)])
        model = ClassModel(self.loss, columns)
        return JointTests(model, sets, self.problem.clusters, self.cov_type, level)

    def _estimate(
        self, others: Floats, index: Ints, targets: Ints, level: Floats | None = None
    ) -> JointTests:
        """Test the targets and whole terms among the columns `index`, beside others."""
        place = {j: len(others) + k for k, j in enumerate(index.tolist())}
        place = {j: k for j, k in place.items() if j not in self.aliases}
        own = {j: (place[j],) for j in targets.tolist() if j in place}
        terms = {
            label: tuple(place[j] for j in term.tolist())
            for label, term in self.terms.items()
            if term.size > 1 and place.keys() >= set(term.tolist())
        }
        tested = self._test(others, index, [*own.values(), *terms.values()], level)
        for j, places in own.items():
            numbers = tested.numbers[..., 1 + place[j]]
            self.adjusted[j] = _Estimate(numbers, tested.tests[places])
        self.separating |= {j for j in own if tested.runs[place[j]]}
        self.term_tests |= {label: tested.tests[s] for label, s in terms.items()}
        return tested

    def _signals(self) -> list[Signal]:
        """Return each starred column on its own, and the set of every other lead."""
        none, scales, signals = self.support[:0], self.problem.matrix.scale, []
        for j in sorted({*self.adjusted, *self.sparse}):
            members, others, pvalue = np.array([j]), none, self.column_test(j).pvalue
            if not pvalue < LEVEL and j in self.sparse:
                members, others = self.search.sets[j], self.aliases.get(j, none)
                if members.size == 1 and not others.size:
                    others = self.found.stand_ins.get(j, none)
                others = others[~np.isin(others, members)]
                members = np.append(members, others)
                # If nothing rivals it, its own test stands.
                if members.size > 1 and not self._is_refuted(j):
                    pvalue = self.sparse[j].test.pvalue * self.n_searched
            if pvalue < LEVEL and self.searched[j]:
                # No one number is a set's estimate. A single column's is its length.
                size = float(np.linalg.norm(self._own(j).numbers[0]) / scales[j])
                size = np.inf if j in self.separating else size
                size = np.nan if members.size > 1 else size
                signals.append(
                    Signal(members, size, np.nan, pvalue, others, j in self.aliases)
                )
        if not self.is_full:
            return signals
        shared = [signal for signal in signals if signal.members.size > 1]
        signals = [signal for signal in signals if signal.members.size == 1]
        for signal in shared:
            sets = widenings(signal.members, self.search.rivals[int(signal.members[0])])
            pvalues = [self._beside_outsiders(own) * len(shared) for own in sets]
            tested = [
                signal._replace(members=members, pvalue=pvalue)
                for members, pvalue in zip(sets, pvalues, strict=True)
            ]
            signals += narrowest(signal, tested)
        return signals

    def _beside_outsiders(self, members: Ints) -> float:
        """Return the p-value of a set's lead beside all the columns outside the set."""
        outside = np.setdiff1d(np.flatnonzero(self.usable), members)
        base = ClassModel.spanning(self.problem, read_columns(self.problem, outside))
        places = (len(base.columns),)
        return self._test(base.columns, members[:1], [places]).tests[places].pvalue

    def _is_refuted(self, lead: int) -> bool:
        """Tell whether a lead's controls add to the leads, as in Hausman's test."""
        if not self.found.directions[lead].any():
            return False
        base = self.search.model()
        tests = ScoreTests(base, base.linear(base.maximize()[0]))
        (gain,) = tests.chi_squared(self._predicted(np.array([lead])))
        price = chdtri(self.loss.n_contrasts, 2 * ndtr(-REFUTED))
        return bool(gain > self.effect * price)
