"""From a penalised fit to the evidence on its columns.

1. Fit a base model without the penalty: all columns, or else the core of clear effects.
2. Estimate each reported column beside it, and beside the columns that predict it.
3. Take sandwich variances from the base model's residuals.
4. Correct for the search, and gather the columns that share an effect into signals.
5. Keep a signal only if the model of all columns, where there is one, bears it out.
"""

from dataclasses import replace

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.inference import base_model, core
from robustsparse.inference.controls import choose
from robustsparse.inference.design_effect import design_effect
from robustsparse.inference.estimators import by_double_selection, in_full_model
from robustsparse.inference.evidence import Evidence, corrected_pvalues
from robustsparse.inference.likelihood_ratio import wald_excess
from robustsparse.inference.outsiders import beside_outsiders
from robustsparse.inference.quadratic import Point
from robustsparse.inference.sandwich import TermTest, Variance, variance
from robustsparse.inference.signals import (
    LEVEL,
    Signal,
    credible_sets,
    narrowest,
    widenings,
)
from robustsparse.inference.stepwise import Regression
from robustsparse.losses.quantile import QuantileLoss
from robustsparse.path.problem import Problem

# Other columns account for a signal if they take this many standard errors from it.
REFUTED = 2.5


def weigh(
    problem: Problem,
    alpha: float,
    support: Ints,
    point: Point,
    term_of: Ints,
    cov_type: str,
    error_factor: float | Floats,
) -> Evidence:
    """Return the evidence on a fit; `point` has the coefficients of the `support`.

    The columns that share a label in `term_of` are estimated and tested together.
    `error_factor` widens the standard errors; an array has the intercept's first.
    """
    if alpha == 0 and problem.first_stage is None:
        weights = np.where(problem.allowed, 0.0, np.inf)
        problem = replace(problem, penalty_weights=weights, groups=None)
    if problem.is_ridge and alpha > 0 and support.size + 1 >= problem.loss.nobs:
        # No model without the penalty has these columns, and nothing picks out a few.
        return Evidence.empty()
    problem = replace(problem, first_stage=None)  # It searched all the columns.
    return _Table(problem, support, point, term_of, cov_type, error_factor).evidence()


class _Table:
    """Estimates of the intercept, the `targets` and the `leads`, in that order.

    The targets are the columns of every term that has a selected column or a lead. A
    lead is a clear effect, whose second estimate is beside the other leads alone.
    """

    def __init__(
        self,
        problem: Problem,
        support: Ints,
        point: Point,
        term_of: Ints,
        cov_type: str,
        error_factor: float | Floats,
    ) -> None:
        self.unit = problem.loss.score_scale
        if isinstance(loss := problem.loss, QuantileLoss):
            # Its curvature has units, which could take the variances out of range.
            self.unit = loss.scale
            rows = np.array([loss.response, loss.offset]) / loss.scale
            loss = replace(loss, response=rows[0], offset=rows[1], sparsity=1.0)
            problem = replace(problem, loss=loss)
            point = Point(
                point.level / self.unit,
                point.coefs / self.unit,
                point.linear / self.unit,
            )
        self.problem, self.support, self.term_of = problem, support, term_of
        self.cov_type = cov_type
        self.searched = core.searched(problem)
        self.n_searched = int(np.count_nonzero(self.searched))
        self.is_full = not self.n_searched or core.suits_full_model(
            problem, support, point.linear
        )
        self._fit_base(point)
        pool = self.base.pool
        self.leads = pool.index[self.sparse_fit.members]
        self.terms = self._terms(np.union1d(support, self.leads))
        self.targets = np.concatenate([support[:0], *self.terms])
        if self.is_full:
            estimators = in_full_model(self.base, self.targets, self.sparse_fit)
        else:
            estimators = by_double_selection(self.base, self.terms, support)
        base, contrasts, found = estimators
        self.aliases, self.stand_ins = found.aliases, found.stand_ins
        self.n_correlated = found.n_correlated
        quadratic = base.fit.quadratic
        self.estimates = contrasts.weights @ quadratic.target
        self.estimates[0] += quadratic.level / problem.loss.score_scale
        exists = np.asarray(abs(contrasts.weights).sum(axis=1) > 0)
        exists[0] = np.isfinite(quadratic.mass)
        self.place = {j: k for k, j in enumerate(self.targets.tolist(), 1)}
        sets = [rows[exists[rows]] for rows in map(self._places, self.terms)]
        self.joint = [k for k, places in enumerate(sets) if places.size > 1]
        joint = [sets[k] for k in self.joint]
        self.variance: Variance = variance(base, contrasts, joint, cov_type)
        self.joint_estimates = self.estimates.copy()
        exists &= self._defined()
        self.estimates[~exists] = np.nan
        known = exists & (base.fit.df > 0) & (not self.obstacles.tied)
        places = np.concatenate([[0], 1 + self.targets, 1 + self.leads])
        self.factors = np.broadcast_to(error_factor, term_of.size + 1)[places]
        self.errors = np.where(known, self.factors * self.variance.errors, np.nan)
        self.is_fragile = known & np.isnan(self.errors)
        self.test_errors = self.errors
        if cov_type == "robust" and (
            loss.has_unit_dispersion or isinstance(loss, QuantileLoss)
        ):
            inside = np.isin(
                np.append(self.targets, self.leads), pool.index[self.base.fit.members]
            )
            rows = np.flatnonzero(
                np.append(False, inside) & (np.abs(self.estimates) > self.errors)
            )
            self.test_errors = self.errors * wald_excess(
                estimators, self.estimates, rows
            )

    def evidence(self) -> Evidence:
        """Return the intercept's and the selected columns' part of the table."""
        support, shown = self.support, np.append(0, self._places(self.support))
        rows, n_tests = self._tests(support)
        rows = np.hstack([np.zeros((2, 1), np.int64), rows])
        n_tests = np.hstack([np.ones((2, 1)), n_tests])
        errors = np.vstack([self.errors[shown], self.test_errors[rows]])
        rows, n_tests = rows[[0, 0, 1]], n_tests[[0, 0, 1]]
        units = self.unit / np.append(1, self.problem.matrix.scale[support])
        correlation = self.variance.correlation()[shown[:, None], shown]
        separating = self.obstacles.separating
        return Evidence(
            columns=support,
            estimates=self.estimates[rows] * units,
            errors=errors * units,
            n_tests=n_tests,
            df=self.variance.df[rows],
            n_searched=self.n_searched,
            is_full=self.is_full,
            correlation=correlation,
            covariances=self.variance.covariances(shown),
            signals=self._signals(),
            term_tests=self._term_tests(),
            aliases={j: self.aliases[j] for j in support.tolist() if j in self.aliases},
            separating=tuple(separating.tolist()),
            fragile=tuple(support[self.is_fragile[shown[1:]]].tolist()),
            tied=self.obstacles.tied,
        )

    def _fit_base(self, point: Point) -> None:
        """Find the base model, and the regression on the leads alone."""
        problem, support = self.problem, self.support
        effect = 1.0
        if self.cov_type != "nonrobust":
            effect = design_effect(problem, np.full(point.linear.size, point.level))
        if self.is_full:
            start = core.fit_everything(problem, support, point)
        else:
            start = core.find_core(problem, support, point, effect)
        self.base, self.obstacles = base_model.solve(
            start,
            is_solved=not self.n_searched and problem.bounds is None,
            robust=self.cov_type != "nonrobust",
        )
        pool, _, fit = self.base
        self.sparse_fit = fit if not self.is_full else Regression(fit.quadratic)
        if self.is_full and self.n_searched:
            # The full model's own residuals guard the tests, so the search may be bold.
            search = core.search_in(pool, 1.0)
            members = search.start(fit.quadratic, start.point.coefs)
            for _ in range(2):
                members = search.improve(
                    Regression(fit.quadratic, members), members[:0]
                )
            self.sparse_fit = Regression(fit.quadratic, members)

    def _terms(self, index: Ints) -> list[Ints]:
        """Return the usable columns of each term that has one of these.

        A term too wide to estimate beside the core falls apart into those it has.
        """
        labels = np.where(core.usable(self.problem), self.term_of, -1)
        (columns,) = np.isin(labels, self.term_of[index]).nonzero()
        columns = columns[labels[columns].argsort(kind="stable")]
        terms = []
        for term in np.split(columns, np.flatnonzero(np.diff(labels[columns])) + 1):
            if self.is_full or term.size <= max(self.base.fit.df // 2, 1):
                terms += [term] * bool(term.size)
            else:
                terms += list(np.intersect1d(term, index)[:, None])
        return terms

    def _places(self, index: Ints) -> Ints:
        return np.array([self.place[j] for j in index.tolist()], np.int64)

    def _defined(self) -> np.ndarray:
        """Tell which estimates exist, in spite of separation and of aliased columns."""
        separating, separated, _ = self.obstacles
        # No penalty chose among the unpenalised columns of a relation.
        undefined = [*separating, *(j for j in self.aliases if not self.searched[j])]
        defined = ~np.isin(self.targets, undefined) & (not separated)
        # Under separation a prior keeps the leads finite, and so weakens their tests.
        return np.concatenate(
            [[not undefined], defined, np.ones(self.leads.size, bool)]
        )

    def _tests(self, index: Ints) -> tuple[Ints, Floats]:
        """Return the two estimates that each column must pass, and their corrections.

        In the full model they are one test, corrected for the search. In wide data a
        lead bears that correction beside the other leads, and a smaller one beside its
        controls: only a few columns can owe their place to a real effect. An aliased
        column has infinitely many explanations.
        """
        rows = np.tile(self._places(index), (2, 1))
        n_tests = np.tile(np.where(self.searched[index], self.n_searched, 1.0), (2, 1))
        if not self.is_full:
            leads = np.flatnonzero(self.searched[self.leads])
            _, own, lead = np.intersect1d(index, self.leads[leads], return_indices=True)
            rows[1, own] = 1 + self.targets.size + leads[lead]
            heirs = sum(
                max(self.n_correlated.get(j, 0), 1) for j in self.leads[leads].tolist()
            )
            n_tests[0, own] = min(heirs, self.n_searched)
        n_tests[0, np.isin(index, list(self.aliases))] = np.inf
        return rows, n_tests

    def _pvalues(self, rows: Ints, n_tests: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = self.estimates[rows] / self.test_errors[rows]
        return corrected_pvalues(statistics, self.variance.df[rows], n_tests)

    def _signals(self) -> list[Signal]:
        """Return each starred column on its own, and the set of every other lead."""
        index = self.targets[self.searched[self.targets]]
        pvalues, rows = self._pvalues(*self._tests(index)), self._places(index)
        reported = np.isin(index, np.append(self.support, self.leads))
        starred = (pvalues < LEVEL) & reported
        signals = [
            self._signal(np.array([j]), row, pvalue)
            for j, row, pvalue in zip(
                index[starred], rows[starred], pvalues[starred], strict=True
            )
        ]
        rows = 1 + self.targets.size + np.arange(self.leads.size)
        pvalues = self._pvalues(rows[None], np.full((1, rows.size), self.n_searched))
        open_ = (
            (pvalues < LEVEL)
            & self.searched[self.leads]
            & ~np.isin(self.leads, index[starred])
        )
        if not open_.any():
            return signals
        fit, pool = self.sparse_fit, self.base.pool
        unit_variances = (
            np.sum(fit.inverse_root() ** 2, axis=1)
            * fit.quadratic.factors[fit.members] ** 2
        )
        sets = credible_sets(
            fit, self.errors[rows] ** 2 / unit_variances, self.searched[pool.index]
        )
        shared, rivals = [], {}
        for k in np.flatnonzero(open_):
            members, rivals[int(self.leads[k])] = (pool.index[own] for own in sets[k])
            if not self._is_refuted(self.place[self.leads[k]], rows[k]):
                shared += self._shared_signal(members, rows[k], pvalues[k])
        if self.is_full and shared:
            shared = self._confirmed(shared, rivals)
        return signals + shared

    def _confirmed(self, shared: list[Signal], rivals: dict[int, Ints]) -> list[Signal]:
        """Return the signals that the full model bears out, with the sets it needs.

        Each has borne the correction for the search, so only their number counts here.
        """
        tried = [widenings(s.members, rivals[int(s.members[0])]) for s in shared]
        owners = np.arange(len(shared)).repeat(list(map(len, tried)))
        leads = np.array([signal.members[0] for signal in shared])[owners]
        sets, estimates, errors, df = beside_outsiders(
            self.base, [members for own in tried for members in own], self.cov_type
        )
        errors = errors * self.factors[self._places(leads)]
        pvalues = corrected_pvalues(estimates[None] / errors, df, np.array(len(shared)))
        units = self.unit / self.problem.matrix.scale[leads]
        if self.obstacles.separating.size:
            units = units * np.nan
        signals = []
        for k, signal in enumerate(shared):
            tested = [
                signal._replace(
                    members=sets[i],
                    estimate=estimates[i] * units[i],
                    error=errors[i] * units[i],
                    pvalue=pvalues[i],
                )
                for i in np.flatnonzero(owners == k)
            ]
            signals += narrowest(signal, tested)
        return signals

    def _is_refuted(self, adjusted: int, sparse: int) -> bool:
        """Tell whether a lead's controls take much of its effect, by Hausman's test."""
        cov, (near, far) = self.variance, self.estimates[[adjusted, sparse]]
        pair, signs = np.ix_(*[[adjusted, sparse]] * 2), np.array([1.0, -1.0])
        spread = max(signs @ m[pair] @ signs for m in (cov.classical, cov.sandwich))
        limit = REFUTED * self.factors[adjusted] * np.sqrt(max(spread, 0))
        lost = (far - near) * np.sign(far)
        return bool(lost > max(limit, abs(far) / 3))

    def _shared_signal(self, members: Ints, row: int, pvalue: float) -> list[Signal]:
        """Return a lead's signal, with any columns that can replace it together."""
        lead, fit, pool = int(members[0]), self.sparse_fit, self.base.pool
        others = self.aliases.get(lead, members[:0])
        if members.size == 1 and not others.size:
            if self.is_full:
                found = choose(
                    fit, fit.inverse_root(), members, pool.index, pool.index.size
                )
                self.stand_ins[lead] = found[1]
            others = self.stand_ins[lead]
            # If nothing rivals it, its own test stands, unless separation leaves none.
            if not (others.size or np.isnan(self.estimates[self.place[lead]])):
                return []
        others = others[~np.isin(others, members)]
        signal = self._signal(np.append(members, others), row, pvalue)
        return [signal._replace(stand_ins=others, aliased=lead in self.aliases)]

    def _signal(self, members: Ints, row: int, pvalue: float) -> Signal:
        unit = self.unit / self.problem.matrix.scale[members[0]]
        if self.obstacles.separating.size:
            unit = unit if row <= self.targets.size else np.nan
        estimate, error = self.estimates[row] * unit, self.errors[row] * unit
        return Signal(members, estimate, error, float(pvalue), members[:0], False)

    def _is_testable(self, term: Ints) -> bool:
        """Tell whether a term's effect exists, even if its columns are aliased."""
        separating, separated, tied = self.obstacles
        rivals = [self.aliases.get(j, term) for j in term.tolist()]
        is_alone = self.n_searched or np.isin(np.concatenate(rivals), term).all()
        return bool(
            is_alone and not (tied or separated or np.isin(term, separating).any())
        )

    def _term_tests(self) -> list[TermTest]:
        """Return the test of each selected term, corrected for the terms searched."""
        n_terms = np.count_nonzero(np.bincount(self.term_of[self.searched]))
        singles = self._pvalues(*self._tests(self.targets))
        widths, tests = np.bincount(self.term_of[core.usable(self.problem)]), {}
        chosen = set(self.term_of[self.support].tolist())
        estimates = self.joint_estimates / self.factors
        for k, term in enumerate(self.terms):
            if (label := int(self.term_of[term[0]])) not in chosen:
                continue
            test = TermTest(label, np.nan, int(widths[label]), np.nan, np.nan)
            row = self.place[term[0]]
            if widths[label] == 1 and not np.isnan(self.errors[row]):
                test = self.variance.single_test(label, estimates, row)
                test = test._replace(pvalue=singles[row - 1])
            elif k in self.joint and self._is_testable(term):
                test = self.variance.joint_test(label, estimates, self.joint.index(k))
                factor = n_terms if self.searched[term].any() else 1
                test = test._replace(pvalue=np.minimum(test.pvalue * factor, 1.0))
            tests[label] = test
        return list(tests.values())
