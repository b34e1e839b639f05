"""The models as scikit-learn estimators."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.special

from robustsparse.arrays import Floats
from robustsparse.data.frames import convert, convert_all
from robustsparse.fitting import TOL
from robustsparse.losses.registry import FAMILIES
from robustsparse.matrices import is_dask_array
from robustsparse.models.glm import PenalizedGLM
from robustsparse.models.least_quantile import LeastQuantile
from robustsparse.models.mnlogit import PenalizedMNLogit
from robustsparse.models.ols import PenalizedOLS
from robustsparse.models.penalized_lts import PenalizedLTS
from robustsparse.models.quantreg import PenalizedQuantReg
from robustsparse.models.rlm import PenalizedRLM

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags, check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(
        "this module needs the extra robustsparse[sklearn]: pip install scikit-learn"
    ) from error

__all__ = [
    "LeastQuantileRegressor",
    "PenalizedClassifier",
    "PenalizedLTSRegressor",
    "PenalizedRegressor",
]

_LOG_LINKED = [name for name, family in FAMILIES.items() if not family.is_binary]
_PENALTY_OPTIONS = "penalty", "gamma", "l1_ratio", "unpenalized", "penalty_weights"
_SMOOTH_OPTIONS = *_PENALTY_OPTIONS, "groups", "standardize", "missing_code"
_TUNING_OPTIONS = "alpha", "select", "cv", "tol"


@dataclass(eq=False, repr=False)
class _LinearEstimator(BaseEstimator):
    """Checks input as scikit-learn does, and takes its attributes from a fit."""

    _: KW_ONLY
    missing_code: float | None = None
    fit_intercept: bool = True
    random_state: Any = 0
    n_jobs: int | None = None

    def _options(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _checks(self) -> dict[str, Any]:
        tags = self.__sklearn_tags__().input_tags
        sparse = ["csc", "csr"] if tags.sparse else False
        finite = "allow-nan" if tags.allow_nan else True
        return {"accept_sparse": sparse, "ensure_all_finite": finite}

    def _read(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        """Return the checked training data, with any names of its columns."""
        (X,), y = convert_all([X]), convert(y)
        if is_dask_array(X):  # scikit-learn's checks would gather it.
            validate_data(self, X, y, skip_check_array=True)
            return X, column_or_1d(np.asarray(y), warn=True)
        X, y = validate_data(self, X, y, ensure_min_samples=2, **self._checks())
        names = getattr(self, "feature_names_in_", None)
        if names is None:
            return X, y
        if isinstance(X, np.ndarray):
            return pd.DataFrame(X, columns=names, copy=False), y
        # DataFrame.sparse.from_spmatrix would make the gaps NaN.
        X, column = X.tocsc(), pd.arrays.SparseArray.from_spmatrix
        columns = {name: column(X[:, j : j + 1]) for j, name in enumerate(names)}
        return pd.DataFrame(columns), y

    def _fit(self, model: Any, options: tuple[str, ...]) -> Self:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        settings = self._options(options)
        if "cv" in settings and model.design.n_zero_weight:
            settings["cv"] = _among_fitted_rows(settings["cv"], model.design.index)
        self.results_ = results = model.fit(
            **settings, seed=seed, n_jobs=self.n_jobs, progress=False
        )
        # The model takes a column of ones as its intercept.
        self.coef_, self.intercept_ = np.array(results.slopes), results.intercept
        if (ones := model.design.layout.intercept_column) is not None:
            self.coef_[..., ones], self.intercept_ = (
                self.intercept_,
                0 * self.intercept_,
            )
        if "alpha" in options:
            self.alpha_ = results.alpha
        return self

    def _linear(self, X: Any) -> Floats:
        check_is_fitted(self)
        (X,) = convert_all([X])
        X = validate_data(
            self, X, reset=False, skip_check_array=is_dask_array(X), **self._checks()
        )
        recipe = self.results_.model.design.recipe
        linear = recipe.multiply(X, np.atleast_2d(self.coef_)).T + self.intercept_
        return linear if linear.shape[1] > 1 else linear[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing_code != self.missing_code
        return tags


def _among_fitted_rows(cv: Any, fitted: pd.Index) -> Any:
    """Renumber (train, test) pairs, since a model leaves out rows of zero weight."""
    if isinstance(cv, Iterator):
        cv = list(cv)
    if not (isinstance(cv, list | tuple) and cv and isinstance(cv[0], list | tuple)):
        return cv
    pairs = [[fitted.get_indexer(rows) for rows in pair] for pair in cv]
    return [(train[train >= 0], test[test >= 0]) for train, test in pairs]


@dataclass(eq=False, repr=False)
class _PenalizedEstimator(_LinearEstimator):
    """The parameters of a penalty and of its tuning."""

    alpha: float | None = None
    _: KW_ONLY
    penalty: str = "mcp"
    gamma: Any = None
    l1_ratio: float = 1.0
    unpenalized: Any = None
    penalty_weights: Any = None
    select: str = "cv"
    cv: Any = 10
    tol: float = TOL


@dataclass(eq=False, repr=False, kw_only=True)
class _SmoothEstimator(_PenalizedEstimator):
    """An estimator whose model takes row weights and every kind of design."""

    groups: Any = None
    bounds: Any = None
    standardize: bool = True

    def _model_options(self, sample_weight: Any, groups: Any) -> dict[str, Any]:
        weights = None if sample_weight is None else np.asarray(convert(sample_weight))
        clusters = None if groups is None else np.asarray(convert(groups))
        per_fit = {
            "weights": weights,
            "clusters": clusters,
            "intercept": self.fit_intercept,
        }
        bounds = {} if self.bounds is None else {"bounds": self.bounds}
        return self._options(_SMOOTH_OPTIONS) | per_fit | bounds

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class PenalizedRegressor(RegressorMixin, _SmoothEstimator):
    """Regression with an MCP, SCAD or lasso penalty, which tunes itself.

    Parameters
    ----------
    alpha : float, optional
        The penalty's strength, on standardised columns. By default `select` finds it.
    loss : {"squared_error", "huber", "quantile"} or family
        Fit `PenalizedOLS`, `PenalizedRLM` or `PenalizedQuantReg`; or `PenalizedGLM`,
        for "poisson", "negativebinomial", "gamma" or "tweedie".
    q : float
        The quantile, for the quantile loss.
    penalty, gamma, l1_ratio, unpenalized, penalty_weights, groups, bounds, standardize
        As for `PenalizedOLS`.
    missing_code : float or False, optional
        A value of X that stands for its column's training mean; as for `PenalizedOLS`.
    fit_intercept : bool
        Whether to fit an intercept.
    select, cv, tol
        As for `PenalizedOLS.fit`.
    random_state : int, RandomState or None
        The seed of the folds.
    n_jobs : int, optional
        The number of threads; all cores by default.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    alpha_ : float
        The alpha that was used.
    results_ : PenalizedResults
        The model's own results, which have the summary and refer to the training data.
    """

    loss: str = "squared_error"
    q: float = 0.5

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit the model, given the rows' relative precisions and their clusters."""
        models: dict[str, Any] = {
            "squared_error": PenalizedOLS,
            "huber": PenalizedRLM,
            "quantile": partial(PenalizedQuantReg, q=self.q),
            **{name: partial(PenalizedGLM, family=name) for name in _LOG_LINKED},
        }
        if self.loss not in list(models):
            raise ValueError(f"loss must be one of {list(models)}, not {self.loss!r}")
        if self.loss == "quantile" and self.bounds is not None:
            raise ValueError('bounds need a smooth loss, such as loss="huber"')
        X, y = self._read(X, y)
        model = models[self.loss](y, X, **self._model_options(sample_weight, groups))
        return self._fit(model, _TUNING_OPTIONS)

    def predict(self, X: Any) -> Floats:
        """Return each row's fitted mean, or quantile."""
        linear = self._linear(X)
        return np.exp(linear) if self.loss in _LOG_LINKED else linear

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in _LOG_LINKED
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class PenalizedClassifier(ClassifierMixin, _SmoothEstimator):
    """Logistic regression with an MCP, SCAD or lasso penalty, which tunes itself.

    It fits `PenalizedGLM` to two classes, and `PenalizedMNLogit` to more. It takes the
    parameters of `PenalizedRegressor`, less `loss` and `q`. By default `penalty` is
    that of the model: MCP for two classes, and the lasso for more.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Of two classes, the slopes of the log odds of the second.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    alpha_ : float
    results_ : PenalizedResults
    """

    penalty: Any = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit the model, given the rows' relative weights and their clusters."""
        X, y = self._read(X, y)
        check_classification_targets(y)
        if (classes := np.unique(y)).size == 1:
            raise ValueError(f"y has only one class, {classes[0]}")
        options = self._model_options(sample_weight, groups)
        if self.penalty is None:
            del options["penalty"]
        if classes.size > 2:
            model = PenalizedMNLogit(y, X, **options)
            # A class whose rows all have zero weight is not among those fitted.
            self.classes_ = np.unique(y[model.design.kept])
            if self.classes_.size > 2:
                return self._fit(model, _TUNING_OPTIONS)
            classes = self.classes_
        self.classes_, event = classes, (y == classes[1]).astype(int)
        self._fit(PenalizedGLM(event, X, family="binomial", **options), _TUNING_OPTIONS)
        self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return each class's linear predictor; of two, the log odds of the second."""
        return self._linear(X)

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probabilities of the classes."""
        if (linear := self._linear(X)).ndim > 1:
            return scipy.special.softmax(linear, axis=1)
        return scipy.special.expit(np.outer(linear, [-1, 1]))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest class."""
        linear = self._linear(X)
        likeliest = linear.argmax(axis=1) if linear.ndim > 1 else (linear > 0) * 1
        return self.classes_[likeliest]


class _HighBreakdownRegressor(RegressorMixin, _LinearEstimator):
    def predict(self, X: Any) -> Floats:
        """Return each row's fitted value."""
        return self._linear(X)

    def _fit(self, model: Any, options: tuple[str, ...]) -> Self:
        super()._fit(model, options)
        self.inlier_mask_ = ~model.design.index.isin(self.results_.outliers)
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class PenalizedLTSRegressor(_HighBreakdownRegressor, _PenalizedEstimator):
    """Penalised regression of the `h` rows that fit best, then reweighted.

    `h` is as for `PenalizedLTS`, and the other parameters as for `PenalizedRegressor`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    alpha_ : float
    inlier_mask_ : ndarray of shape (n_samples,)
        False for the training rows that are flagged as outliers.
    results_ : PenalizedLTSResults
    """

    h: int | float = 0.75

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model."""
        X, y = self._read(X, y)
        options = self._options((*_PENALTY_OPTIONS, "missing_code"))
        model = PenalizedLTS(y, X, h=self.h, intercept=self.fit_intercept, **options)
        return self._fit(model, _TUNING_OPTIONS)


@dataclass(eq=False, repr=False)
class LeastQuantileRegressor(_HighBreakdownRegressor):
    """The linear fit that minimises the `q`-th smallest absolute residual.

    Parameters
    ----------
    q : int, float or "median", optional
        As for `LeastQuantile`; by default, that of the highest breakdown point.
    method, time_limit, gap
        As for `LeastQuantile.fit`.
    missing_code, fit_intercept, random_state, n_jobs
        As for `PenalizedRegressor`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    inlier_mask_ : ndarray of shape (n_samples,)
        False for the training rows that are flagged as outliers.
    results_ : LeastQuantileResults
    """

    q: int | float | str | None = None
    _: KW_ONLY
    method: str = "auto"
    time_limit: float | None = None
    gap: float = 0.0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model."""
        X, y = self._read(X, y)
        model = LeastQuantile(
            y, X, intercept=self.fit_intercept, **self._options(("q", "missing_code"))
        )
        return self._fit(model, ("method", "time_limit", "gap"))
