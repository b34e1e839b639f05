"""From a multinomial fit to the evidence on its columns.

As for one linear predictor, a term is estimated in the model of all columns, or else
beside a core of clear effects and the columns that predict it. A column that separates
classes in that model has no estimates, and a score test replaces Wald's.
"""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy.special import chdtri

from robustsparse.arrays import Floats, Ints
from robustsparse.inference import core
from robustsparse.inference.classes.models import ClassModel, orthonormalizer
from robustsparse.inference.controls import adjust, find_aliases
from robustsparse.inference.evidence import Evidence
from robustsparse.inference.quadratic import Pool, uncentering
from robustsparse.inference.sandwich import TermTest, Variance
from robustsparse.inference.stepwise import Regression
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.losses.multinomial import Multinomial
from robustsparse.matrices.tiling import strips
from robustsparse.path.problem import Problem

# The most entries that the sandwich of the model of all columns may need.
LARGEST_MODEL = 2**26
# The candidates for the core that share one Hessian.
AT_ONCE = 16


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
    table = _ClassTable(problem, support, term_of, cov_type)
    tests = [table.column_tests[j][1:] for j in support.tolist()]
    return table.evidence(), np.array(tests, float).reshape(-1, 4)


class _ClassTable:
    """Estimates and tests, filled in one model after another."""

    def __init__(
        self, problem: Problem, support: Ints, term_of: Ints, cov_type: str
    ) -> None:
        self.problem, self.loss = problem, cast(Multinomial, problem.loss)
        self.support, self.term_of, self.cov_type = support, term_of, cov_type
        self.searched, usable = core.searched(problem), core.usable(problem)
        self.n_searched = int(self.searched.sum())
        self.n_terms = np.unique(term_of[self.searched]).size
        n_classes, nobs = self.loss.n_classes, self.loss.weights.size
        self.ones = np.ones((int(problem.intercept), nobs))
        terms = {
            int(label): np.flatnonzero((term_of == label) & usable)
            for label in np.unique(term_of[support])
        }
        # The estimate, its error, the error that its test uses, and its df.
        self.numbers = np.full((4, n_classes, 1 + support.size), np.nan)
        self.correlation: Floats | None = None
        self.separating: list[int] = []
        self.column_tests = {j: self._untested(j, 1) for j in support.tolist()}
        self.term_tests = {k: self._untested(k, t.size) for k, t in terms.items()}
        self.is_full = not self.n_searched or (
            core.suits_full_model(problem, support, self.loss.response)
            and nobs * usable.sum() * n_classes**2 <= LARGEST_MODEL
        )
        if self.is_full:
            pool, _, fit = self._least_squares(np.flatnonzero(usable))
            places = pool.places(np.concatenate([support, *terms.values()]))
            self.aliases = find_aliases(pool, fit, places, np.arange(pool.index.size))
            self._estimate(self.ones, np.sort(pool.index[fit.members]))
        else:
            self._by_double_selection(list(terms.values()))

    def evidence(self) -> Evidence:
        """Return what has been found."""
        scales = np.append(1.0, self.problem.matrix.scale[self.support])
        estimates, errors, test_errors = (self.numbers[:3] / scales).reshape(3, -1)
        n_classes, is_searched = self.loss.n_classes, self.searched[self.support]
        # Of two classes, one's coefficient is minus the other's.
        searched = self.n_searched * (n_classes if n_classes > 2 else 1)
        n_tests = np.where(np.append(False, is_searched), searched, 1.0)
        return Evidence(
            columns=self.support,
            estimates=np.array([estimates, estimates]),
            errors=np.array([errors, test_errors]),
            n_tests=np.tile(n_tests, (2, n_classes)),
            df=np.tile(self.numbers[3].ravel(), (2, 1)),
            n_searched=self.n_searched,
            is_full=self.is_full,
            correlation=self.correlation,
            signals=[],
            term_tests=list(self.term_tests.values()),
            aliases={j: v for j, v in self.aliases.items() if j in self.column_tests},
            separating=tuple(self.separating),
        )

    def _untested(self, label: int, width: int) -> TermTest:
        size = width * (self.loss.n_classes - 1)
        return TermTest(label, np.nan, size, np.nan, np.nan)

    def _read(self, index: Ints) -> Floats:
        columns = self.problem.matrix.columns(index)
        return columns + uncentering(self.problem, index)[:, None]

    def _span(self, *blocks: Floats) -> Floats:
        """Return an orthonormal basis of the intercept and some columns."""
        columns = np.vstack([self.ones, *blocks])
        return orthonormalizer(columns, self.loss.weights) @ columns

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

    def _find_core(self) -> Ints:
        """Return the unpenalised columns, and the selected ones with clear effects.

        They enter one at a time, by their score tests.
        """
        chosen, width = ~self.searched[self.support], self.loss.n_classes - 1
        columns = self._read(self.support)
        price = chdtri(width, core.LENIENCE / self.n_searched)
        while not chosen.all() and chosen.sum() * width < self.loss.nobs / 2:
            base = ClassModel(self.loss, self._span(columns[chosen]))
            linear, (outside,) = base.linear(base.maximize()[0]), (~chosen).nonzero()
            parts = (columns[outside[part]] for part in strips(outside.size, AT_ONCE))
            gains = np.concatenate([_score_gains(base, linear, x) for x in parts])
            if not gains.max() > price:
                break
            chosen[outside[gains.argmax()]] = True
        return self.support[chosen]

    def _by_double_selection(self, terms: list[Ints]) -> None:
        members = self._find_core()
        # A term too wide to estimate beside the core falls apart into its columns.
        room = self.loss.nobs / (self.loss.n_classes - 1) / 2
        parts: list[Ints] = []
        for term in terms:
            is_narrow = term.size <= room
            parts += (
                [term]
                if is_narrow
                else list(np.intersect1d(term, self.support)[:, None])
            )
        found = adjust(self._least_squares(members), parts)
        self.aliases, columns = found.aliases, self._read(members)
        for term in parts:
            term = term[[found.directions[j].any() for j in term.tolist()]]
            # One column stands for all the controls: what they predict of the term's.
            own, others = self._read(term), columns[~np.isin(members, term)]
            left = np.reshape([found.directions[j] for j in term.tolist()], own.shape)
            left = orthonormalizer(left, self.loss.weights) @ left
            predicted = own - (own * self.loss.weights) @ left.T @ left
            self._estimate(self._span(others, predicted), term)

    def _estimate(self, others: Floats, index: Ints) -> None:
        """Test those of the columns `index` that the table has, beside the `others`."""
        width, first = self.loss.n_classes - 1, len(others)
        is_own = np.isin(index, self.support) & ~np.isin(index, list(self.aliases))
        (own,) = is_own.nonzero()
        # Each test's label, its columns, and where it goes.
        tests = [(int(index[k]), np.array([k]), self.column_tests) for k in own]
        for label in self.term_tests.keys() & set(self.term_of[index].tolist()):
            (places,) = (self.term_of[index] == label).nonzero()
            is_whole = places.size * width == self.term_tests[label].df_constraint
            if is_whole and not np.isin(index[places], list(self.aliases)).any():
                tests.append((label, places, self.term_tests))
        if not (tests or self.is_full):
            return
        model = ClassModel(self.loss, np.vstack([others, self._read(index)]))
        sets = list(dict.fromkeys(tuple(first + places) for _, places, _ in tests))
        coefs, is_finite = model.maximize(model.maximize()[0])
        runs = np.zeros(len(model.columns), bool)
        if not is_finite:
            runs = model.runaway(model.linear(coefs))
            runs |= not runs.any()
        self.separating += index[own[runs[first + own]]].tolist()
        finite = [places for places in sets if not runs[list(places)].any()]
        found = {s: self._score_test(model, list(s)) for s in sets if s not in finite}
        if finite or is_finite:
            own = first + own[~runs[first + own]]
            walds = self._wald_tests(model, coefs, finite, index, own, is_finite)
            found.update(zip(finite, walds, strict=True))
        for label, places, table in tests:
            test = found[tuple(first + places)]
            count = self.n_terms if table is self.term_tests else self.n_searched
            count = count if self.searched[index[places]].any() else 1
            pvalue = float(np.minimum(test.pvalue * count, 1.0))
            table[label] = test._replace(term=label, pvalue=pvalue)

    def _wald_tests(
        self,
        model: ClassModel,
        coefs: Floats,
        sets: list[tuple[int, ...]],
        index: Ints,
        own: Ints,
        is_finite: bool,
    ) -> list[TermTest]:
        """Test sets of a model's columns, and note the estimates of its `own`."""
        size, matrix = len(model.columns), self.problem.matrix
        used = np.unique(np.array([k for places in sets for k in places], np.int64))
        picks = np.eye(size)[np.append(0, used)]
        if has_level := self.is_full and is_finite and self.problem.intercept:
            picks[0, 1:] = -matrix.center[index] / matrix.scale[index]
        elif used.size:  # Nothing reads this row.
            picks[0] = picks[1]
        combinations = np.kron(model.contrasts.T, picks)
        places = np.arange(len(combinations)).reshape(-1, len(picks))
        # The last class's coefficient follows from the others.
        rows = [places[:-1, 1 + used.searchsorted(s)].ravel() for s in sets]
        linear = model.linear(coefs)
        root, estimates = model.inverse_root(linear), combinations @ coefs.ravel()
        variance = self._variance(model, linear, root, combinations, rows)
        tests, excess, llf = [], np.ones(len(picks)), self.loss.llf(linear)
        for k, (columns, tested) in enumerate(zip(sets, rows, strict=True)):
            ratio = 1.0
            if self.cov_type == "robust":
                # At a rare column, Wald's test can far exceed the likelihood ratio.
                spread = combinations[tested] @ root
                white = np.linalg.lstsq(spread, estimates[tested])[0]
                null = linear - model.linear((root @ white).reshape(coefs.shape))
                loses = max(2 * (llf - self.loss.llf(null)), 1e-8)
                ratio = max(float(white @ white) / loses, 1.0) ** 0.5
            if len(columns) == 1:
                excess[1 + used.searchsorted(columns[0])] = ratio
            tests.append(variance.joint_test(0, estimates / ratio, k))

        source = 1 + used.searchsorted(own)
        target = 1 + self.support.searchsorted(index[own - (size - index.size)])
        if has_level and not self.aliases:
            source, target = np.append(0, source), np.append(0, target)
        errors = variance.errors[places]
        numbers = estimates[places], errors, errors * excess, variance.df[places]
        self.numbers[..., target] = np.array(numbers)[..., source]
        if self.is_full:
            spots = np.arange(self.numbers[0].size).reshape(len(places), -1)
            old, new = places[:, source].ravel(), spots[:, target].ravel()
            self.correlation = np.full((spots.size, spots.size), np.nan)
            correlation = variance.correlation()[np.ix_(old, old)]
            self.correlation[np.ix_(new, new)] = correlation
        return tests

    def _score_test(self, model: ClassModel, places: list[int]) -> TermTest:
        """Test some of a model's columns by one Newton step from a fit without them."""
        null = ClassModel(self.loss, np.delete(model.columns, places, axis=0))
        linear = null.linear(null.maximize()[0])
        picks = np.eye(len(model.columns))[places]
        combinations = np.kron(np.eye(len(model.contrasts)), picks).astype(float)
        root, rows = model.inverse_root(linear), np.arange(len(combinations))
        steps = combinations @ root @ (model.score(linear).ravel() @ root)
        variance = self._variance(model, linear, root, combinations, [rows])
        return variance.joint_test(0, steps, 0)

    def _variance(
        self,
        model: ClassModel,
        linear: Floats,
        root: Floats,
        combinations: Floats,
        sets: list[Ints],
    ) -> Variance:
        clusters = self.problem.clusters
        return model.variance(linear, root, combinations, sets, clusters, self.cov_type)


def _score_gains(base: ClassModel, linear: Floats, columns: Floats) -> Floats:
    """Return the score statistic for adding each of some columns to a fit."""
    model = ClassModel(base.loss, np.vstack([base.columns, columns]))
    information, score = model.information(linear), model.score(linear)
    places = np.arange(score.size).reshape(score.shape)
    inside, outside = (
        places[:, : len(base.columns)].ravel(),
        places.T[len(base.columns) :],
    )
    # The slight ridge holds the directions that a column shares with the base.
    information += 1e-9 * base.loss.nobs * np.eye(score.size)
    slopes = np.linalg.solve(information[np.ix_(inside, inside)], information[inside])
    left = information - information[:, inside] @ slopes
    pulls = (score.ravel() - score.ravel()[inside] @ slopes)[outside]
    blocks = left[outside[:, :, None], outside[:, None]]
    return np.vecdot(pulls, np.linalg.solve(blocks, pulls[..., None])[..., 0])
