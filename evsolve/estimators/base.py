"""The scikit-learn face of evsolve."""

import inspect
import os
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from evsolve._util.arrays import Floats
from evsolve.belief import GaussianFuzzyVector, GaussianRandomFuzzyVector, PredictiveBelief
from evsolve.belief.labels import finite_floats, sorting
from evsolve.errors import InputError
from evsolve.estimators.coefficients import CoefficientMethods
from evsolve.estimators.effects import EffectMethods
from evsolve.estimators.recoding import classes_as_in
from evsolve.inference.coefficients import in_columns, limiting_coefficients
from evsolve.inference.fitted_model import FittedModel, Progress, Settings
from evsolve.inference.intervals import ProbabilityIntervals
from evsolve.inference.profiles.cut import SAMPLING_WEIGHTS, Cut, cut_by_keyword
from evsolve.solvers.certificates import Bounds
from evsolve.storage.models import SavedModel, write_model
from evsolve.tables.inputs import framed

_SUM_TOLERANCE = 0.01  # lets in probabilities that were typed with few digits


def _has_names(X: Any) -> bool:
    """Return whether the rows come with column names, as opposed to none or pandas' default numbers."""
    X = framed(X)
    return hasattr(X, "columns") and not all(isinstance(name, int) for name in X.columns)


class EvidentialClassifier(CoefficientMethods, EffectMethods, ClassifierMixin, BaseEstimator):
    """The methods that the logistic, probit and ordinal estimators share.

    `EvidentialLogisticRegression` describes the parameters and the attributes.

    The fitted model keeps the classes in their declared order, whereas scikit-learn expects `classes_` to be
    sorted. This class translates between the two, so that every array that users see follows `classes_`.
    """

    def __init__(
        self,
        mode: str = "exact",
        solver: str = "auto",
        soft_targets: bool = False,
        l2: float | str = 0.0,
        l1: float = 0.0,
        prior: GaussianFuzzyVector | GaussianRandomFuzzyVector | None = None,
        classes: Any = None,
        tol: float = 1e-3,
        random_state: Any = 0,
        n_jobs: int | None = None,
        draws: int | None = None,
        formula: str | None = None,
        standardize: bool | None = None,
        kernel: str | None = None,
        gamma: float | str = "auto",
    ) -> None:
        self.mode = mode
        self.solver = solver
        self.soft_targets = soft_targets
        self.l2 = l2
        self.l1 = l1
        self.prior = prior
        self.classes = classes
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.draws = draws
        self.formula = formula
        self.standardize = standardize
        self.kernel = kernel
        self.gamma = gamma

    def model_options(self) -> dict[str, Any]:
        """Collect the parameters in the form in which evsolve's studies fit the same model to other rows.

        Returns
        -------
        dict
            The keyword arguments of `FittedModel.train`.
        """
        return {name: getattr(self, name) for name in _PARAMETERS}

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, trials: Any = None, progress: Progress = None
    ) -> Self:
        """Fit the model by maximum likelihood, and keep the data for exact predictions.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_columns)
            The features. A DataFrame may have text and categorical columns.
        y : array-like of shape (n_rows,), optional
            The class of each row. Leave it out if the `formula` names it among the columns of `X`.
        sample_weight : array-like of shape (n_rows,), optional
            How many observations each row stands for. Doubling the weights doubles the evidence.
        trials : array-like of shape (n_rows,), optional
            For binomial data, the number of trials of each row. `y` then gives the successes, which count
            as the second class.
        progress : callable, optional
            Called with 1 after each step of the fit, as a progress bar's `update` expects. The number of
            steps is not known beforehand.

        Returns
        -------
        estimator
            This estimator, fitted.
        """
        if y is None and self.formula is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if getattr(y, "shape", ())[1:] == (1,):
            warning = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(warning, DataConversionWarning, stacklevel=2)
        options = self.model_options()
        if trials is None:
            options["classes"] = classes_as_in(y, self.classes)
        return self._adopt(
            FittedModel.train(X, y, sample_weight, trials=trials, progress=progress, **options)
        )

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        """Wrap a model that is already fitted in an estimator.

        Parameters
        ----------
        model : FittedModel
            The `model_` of an estimator of this class.

        Returns
        -------
        estimator
            A fitted estimator whose parameters are the model's.
        """
        estimator = cls(**model.evidence.options, **model.settings._asdict())
        return estimator._adopt(model)

    def _adopt(self, model: FittedModel) -> Self:
        """Make a fitted model this estimator's own, and set the fitted attributes from it."""
        evidence = model.evidence
        self._model = model
        self._sorting = sorting(model.classes)
        self.classes_ = model.classes[self._sorting]
        self.class_order_ = evidence.order

        self.max_log_likelihood_ = model.max_log_likelihood
        self.l2_ = evidence.prior.l2
        self.gamma_ = evidence.prior.gamma
        self.separation_ = model.separation
        self.separated_ = model.separation is not None

        self.encoder_ = model.encoder
        self.n_features_in_ = len(model.encoder.columns)
        names = [column.name for column in model.encoder.columns]
        self._text_names = evidence.named and not all(name.isdecimal() for name in names)
        if evidence.named:
            self.feature_names_in_ = np.array(names, dtype=object)
        else:
            self.__dict__.pop("feature_names_in_", None)  # an earlier fit may have had them
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def model_(self) -> FittedModel:
        """The fitted model behind this estimator, which plots and studies work on.

        It follows the current `mode`, `solver`, `tol`, `random_state`, `draws` and `n_jobs`, which may be
        changed without fitting again.
        """
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        settings = {name: getattr(self, name) for name in Settings._fields}
        if not isinstance(self.random_state, int | np.integer):  # it gave its one seed at the fit
            del settings["random_state"]
        return self._model.adjusted(**settings)

    def _checked(self, X: Any) -> FittedModel:
        """Return the fitted model, after scikit-learn's usual checks of the number and names of columns."""
        model = self.model_
        name = type(self).__name__
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {name} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if self._text_names and not _has_names(X):
            warning = f"X does not have valid feature names, but {name} was fitted with feature names"
            warnings.warn(warning, UserWarning, stacklevel=3)
        elif not model.evidence.named and _has_names(X):
            warning = f"X has feature names, but {name} was fitted without feature names"
            warnings.warn(warning, UserWarning, stacklevel=3)
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def predict_belief(self, X: Any, progress: Progress = None) -> PredictiveBelief:
        """Predict each row's class as a mass function, which gives every class a lower and upper probability.

        The two are close where the training data say much about a row, and far apart where they say little.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_columns)
            The rows to predict.
        progress : callable, optional
            Called with the number of rows just finished, as the work goes on.

        Returns
        -------
        PredictiveBelief
            One mass function for each row, on `classes_`. A DataFrame's index is kept.

        Examples
        --------
        >>> from evsolve import EvidentialLogisticRegression
        >>> X, y = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
        >>> belief = EvidentialLogisticRegression().fit(X, y).predict_belief([[5]])
        >>> belief.belief("yes").round(2), belief.plausibility("yes").round(2)
        (array([0.51]), array([0.98]))
        """
        belief = self._checked(X).beliefs(X, progress)
        if self._model.evidence.declared:
            return belief.reordered(self.classes_)
        return belief

    def predict_proba(self, X: Any) -> Floats:
        """Predict class probabilities at the fitted coefficients, as an ordinary regression does.

        On separated data these are limits, as the coefficients grow without bound. Where the data leave a
        row's probabilities open, they come from a fit to soft targets.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_columns)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return self._sorted(self._checked(X).probabilities(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """Predict the logarithms of the class probabilities.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_columns)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The logarithm of `predict_proba`. It is -inf for a class that separated data rule out.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> Floats:
        """Score the classes on the scale of log-odds.

        The scores are always finite: a class that is ruled out is given the smallest normal float as its
        probability.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_columns)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log-odds of the second. With more, the logarithms of the probabilities,
            less their mean in each row.
        """
        log_probabilities = np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))
        if len(self.classes_) == 2:
            return log_probabilities[:, 1] - log_probabilities[:, 0]
        return log_probabilities - log_probabilities.mean(axis=1, keepdims=True)

    def predict(self, X: Any) -> Any:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_columns)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows,)
            The label of greatest `predict_proba`. A tie goes to the first of `classes_`.
        """
        model = self._checked(X)
        best = model.predictor.best(model.encode(X), self._sorting)
        return self.classes_[best]

    @cut_by_keyword(positional=1)
    def probability_interval(
        self,
        X: Any,
        *,
        level: float | None = None,
        possibility: float | None = None,
        dispersion: float | str = 1.0,
        at_least: bool = False,
        mode: str | None = None,
        progress: Progress = None,
    ) -> ProbabilityIntervals:
        """Compute a profile-likelihood confidence interval for the probability of each class.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_columns)
            The rows.
        level : float, optional
            The confidence level. By default it is 0.95.
        possibility : float, optional
            In place of `level`, the least likelihood that an interval admits, as a share of the maximum. The
            95% level corresponds to 0.1465.
        dispersion : float or "auto", default=1.0
            Widens the intervals as quasi-likelihood does: see `summary`.
        at_least : bool, default=False
            For an ordinal model, bound the probability of each class or a higher one.
        mode : {"exact", "normal"}, optional
            A mode for this call, in place of the model's.
        progress : callable, optional
            Called with the number of rows just finished, as the work goes on.

        Returns
        -------
        ProbabilityIntervals
            The pair `lower` and `upper`, each of shape (n_rows, n_classes) in the order of `classes_`.
        """
        model = self._checked(X).in_mode(mode)
        cut = Cut.of(level, possibility).given(model.evidence)
        cut = cut.dispersed(dispersion, model.fit, model.evidence)
        if level is not None and cut.level is None:
            warnings.warn(SAMPLING_WEIGHTS, UserWarning, stacklevel=3)  # the decorator adds a frame
        side = "at least" if at_least else None
        lower, upper = model.intervals(X, cut, side, progress)
        return ProbabilityIntervals.at(cut, self._sorted(lower), self._sorted(upper))

    def class_possibility(self, x: Any, u: Any) -> Floats:
        """Compute how possible each class is at one row, for given outcomes of the random draw.

        A class is drawn by taking a uniform point u of the simplex, and then the class k whose probability is
        greatest in relation to u[k]. The possibility of k is the greatest likelihood, as a share of the
        maximum, of any coefficients under which u gives k. `predict_belief` averages these over u. They solve
        problem (37) of Denœux (2024), or (38) in normal mode.

        Parameters
        ----------
        x : array-like, mapping or DataFrame
            One row.
        u : array-like of shape (n_draws, n_classes)
            Points with positive coordinates that sum to 1. An ordinal model takes one number for each draw
            instead, strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (n_draws, n_classes)
            The possibilities, from 0 to 1, in the order of `classes_`.
        """
        return self._sorted(self.model_.class_possibility(x, self._points(u)))

    def certify(self, x: Any, u: Any) -> Bounds:
        """Bound the exact `class_possibility` from both sides, without trusting any solver's report.

        Parameters
        ----------
        x : array-like, mapping or DataFrame
            One row.
        u : array-like of shape (n_draws, n_classes)
            The random draws, as `class_possibility` takes them.

        Returns
        -------
        Bounds
            The pair `lower` and `upper`, each of shape (n_draws, n_classes) in the order of `classes_`.
        """
        lower, upper = self.model_.certify(x, self._points(u))
        return Bounds(self._sorted(lower), self._sorted(upper))

    def probability_possibility(self, x: Any, theta: Any, *, mode: str | None = None) -> Floats:
        """Compute the relative profile likelihood of the class probabilities at one row.

        The possibility of `theta` is the best likelihood of any coefficients that give the row these
        probabilities, as a share of the maximum.

        Parameters
        ----------
        x : array-like, mapping or DataFrame
            One row.
        theta : array-like of shape (...) or (..., n_classes)
            With two classes, probabilities of the second. With more, positive probabilities of all the
            classes, which sum to 1 along the last axis.
        mode : {"exact", "normal"}, optional
            A mode for this call, in place of the model's.

        Returns
        -------
        ndarray of shape (...)
            The possibilities, from 0 to 1.
        """
        model = self.model_.in_mode(mode)
        probabilities = _checked_probabilities(theta, len(self.classes_))
        return model.probability_possibility(x, self._unsorted(probabilities))

    def combine(self, other: "EvidentialClassifier") -> Self:
        """Pool this model's evidence with that of an independent sample, by multiplying their likelihoods.

        Parameters
        ----------
        other : estimator
            A fitted model of the same kind and mode, on the same columns. A shared prior counts once.

        Returns
        -------
        estimator
            A new fitted model, with this one's `solver`, `tol`, `random_state` and `n_jobs`.
        """
        if not isinstance(other, EvidentialClassifier):
            raise InputError(f"Only two fitted models can be combined, not a {type(other).__name__}.")
        return self.of(self.model_.combine(other.model_))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file, for `evsolve.load` and the command line.

        The file holds the training data, so share it only as you would share them.

        Parameters
        ----------
        path : str or path-like
            Where to write. An existing file is replaced whole or not at all.
        """
        write_model(SavedModel.of(self.model_), path)

    @property
    def collinear_(self) -> list[list[str]]:
        """For each combination of columns whose effect the data cannot identify, the names of its columns."""
        return self.model_.collinear

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column of `coef_`. A categorical column has one for each level."""
        self.model_.require_coefficients("coef_names_")
        return self.model_.evidence.design.feature_names

    @property
    def coef_(self) -> Floats:
        """The slopes: shape (n_classes, n_features), or one row for two classes or an ordinal model.

        A slope that separated data drive to infinity is infinite.
        """
        self.model_.require_coefficients("coef_")
        n_intercepts = self.model_.fit.family.n_queries
        return self._coefficients()[:, n_intercepts:]

    @property
    def intercept_(self) -> Floats:
        """The intercepts: one for each row of `coef_`, or for an ordinal model minus each threshold."""
        n_intercepts = self.model_.fit.family.n_queries
        return self._coefficients()[:, :n_intercepts].ravel()

    def _coefficients(self) -> Floats:
        """Return the intercepts and then the slopes, in rows that follow `classes_`."""
        fit = self.model_.fit
        table = in_columns(limiting_coefficients(fit), self.model_.evidence)
        if fit.family.shares_coefficients:
            return table
        if len(table) > 1:
            return table[self._sorting]
        # One row sets the second class against the first, so it changes sign if sorting swaps them.
        if self._sorting[0] == 1:
            return -table
        return table

    def _sorted(self, by_class: Floats) -> Floats:
        """Rearrange the last axis from the model's order of classes to that of `classes_`."""
        if self._model.evidence.declared:
            return by_class[..., self._sorting]
        return by_class

    def _points(self, u: Any) -> Any:
        """Return the user's draws as the model takes them. Single numbers have no classes to rearrange."""
        if self._model.fit.family.gives_one_number(u):
            return u
        return self._unsorted(u)

    def _unsorted(self, values: Any) -> Any:
        """Rearrange the last axis from the order of `classes_` to the model's.

        Values of the wrong shape are left for the model to refuse.
        """
        if not self._model.evidence.declared or np.shape(values)[-1:] != self._sorting.shape:
            return values
        return np.asarray(values)[..., np.argsort(self._sorting)]


# Listed once, because `get_params` costs as much as a small fit.
_PARAMETERS = list(inspect.signature(EvidentialClassifier).parameters)


def _checked_probabilities(theta: Any, n_classes: int) -> Floats:
    """Return the user's `theta` as probabilities of all the classes, along the last axis."""
    values = finite_floats(theta, "theta")
    if n_classes == 2:
        if ((values < 0) | (values > 1)).any():
            raise InputError("theta must hold probabilities of the second class, from 0 to 1.")
        return np.stack([1 - values, values], axis=-1)

    if values.shape[-1:] == (n_classes,):
        sums_to_one = np.abs(values.sum(axis=-1) - 1) <= _SUM_TOLERANCE
        if (values > 0).all() and sums_to_one.all():
            return values
    raise InputError(f"Each theta must hold {n_classes} positive probabilities that sum to 1.")
