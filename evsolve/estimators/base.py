"""The scikit-learn face of evsolve."""

import inspect
import os
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from evsolve._util.arrays import Floats
from evsolve.belief import GaussianFuzzyVector, GaussianRandomFuzzyVector, PredictiveBelief
from evsolve.belief.labels import finite_floats, sorting
from evsolve.errors import InputError
from evsolve.estimators.recoding import classes_as_in
from evsolve.inference.coefficients import limiting_coefficients
from evsolve.inference.fitted_model import FittedModel, Progress, Settings
from evsolve.inference.intervals import ProbabilityIntervals
from evsolve.inference.profiles.cut import SAMPLING_WEIGHTS, Cut, cut_by_keyword
from evsolve.inference.profiles.normal import normal_in_user_units
from evsolve.inference.profiles.summary import Summary
from evsolve.solvers.certificates import Bounds
from evsolve.storage.models import SavedModel, write_model
from evsolve.tables.inputs import framed


def _has_names(X: Any) -> bool:
    X = framed(X)
    return hasattr(X, "columns") and not all(isinstance(name, int) for name in X.columns)


class EvidentialClassifier(ClassifierMixin, BaseEstimator):
    """What the estimators share. Their parameters are those of `EvidentialLogisticRegression`."""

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
        standardize: bool = False,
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

    def model_options(self) -> dict[str, Any]:
        """Those of `FittedModel.train`."""
        return {name: getattr(self, name) for name in _PARAMETERS}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, trials: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, y : a matrix or a DataFrame, and each row's class. A formula can name y among the columns of X.
        sample_weight : frequencies: doubling them doubles the evidence.
        trials : how many trials each row had. y is then their successes, which count as the second class.
        """
        if y is None and self.formula is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if getattr(y, "shape", ())[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 2
            )
        options = self.model_options()
        if trials is None:
            options["classes"] = classes_as_in(y, self.classes)
        return self._adopt(FittedModel.train(X, y, sample_weight, trials=trials, **options))

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        """The estimator over a model that is fitted already."""
        return cls(**model.evidence.options, **model.settings._asdict())._adopt(model)

    def _adopt(self, model: FittedModel) -> Self:
        self._model, self._sorting = model, sorting(model.classes)
        self.classes_, self.class_order_ = model.classes[self._sorting], model.evidence.order
        self.encoder_, self.n_features_in_ = model.encoder, len(model.encoder.columns)
        self.max_log_likelihood_, self.l2_ = model.max_log_likelihood, model.evidence.prior.l2
        self.separated_, self.separation_ = model.separation is not None, model.separation
        self._text_names = model.evidence.named and not all(map(str.isdecimal, model.encoder.spans))
        self.__dict__.pop("feature_names_in_", None)
        if model.evidence.named:
            self.feature_names_in_ = np.array(list(model.encoder.spans), dtype=object)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def model_(self) -> FittedModel:
        """The fitted model under today's parameters: those that do not affect the fit may be set after it."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        settings = {name: getattr(self, name) for name in Settings._fields}
        if not isinstance(self.random_state, int | np.integer):  # it gave its one seed at the fit
            del settings["random_state"]
        return self._model.adjusted(**settings)

    def _checked(self, X: Any) -> FittedModel:
        """The model, after scikit-learn's own complaints about rows without column names."""
        model, name = self.model_, type(self).__name__
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {name} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if self._text_names and not _has_names(X):
            message = f"X does not have valid feature names, but {name} was fitted with feature names"
            warnings.warn(message, UserWarning, 3)
        elif not model.evidence.named and _has_names(X):
            warnings.warn(f"X has feature names, but {name} was fitted without feature names", UserWarning, 3)
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def predict_belief(self, X: Any, progress: Progress = None) -> PredictiveBelief:
        """One mass function for each row.

        Parameters
        ----------
        X, progress : the rows, and a function to call with each count of rows finished.
        """
        belief = self._checked(X).beliefs(X, progress)
        return belief.reordered(self.classes_) if self._model.evidence.declared else belief

    def predict_proba(self, X: Any) -> Floats:
        """The plug-in probabilities or their limit; the soft-target fit's where that is not unique."""
        return self._sorted(self._checked(X).probabilities(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`: -inf for a class that separated data rule out."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the second class; with more classes, the centred logarithms of `predict_proba`.

        They are always finite: a class that is ruled out counts as having the least positive float.
        """
        logs = np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs - logs.mean(axis=1, keepdims=True)

    def predict(self, X: Any) -> Any:
        """The class of greatest `predict_proba`."""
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
        at_least: bool = False,
        mode: str | None = None,
        progress: Progress = None,
    ) -> ProbabilityIntervals:
        """The least and the greatest probability of each class, `lower` and `upper`, each (rows, K).

        Parameters
        ----------
        level, possibility : the confidence level, by default 0.95, or else the least possibility allowed.
        at_least : for an ordinal model, give the probability of each class or a higher one.
        mode, progress : a mode in place of the model's; a function to call with each count of rows finished.
        """
        model = self._checked(X).in_mode(mode)
        cut = Cut.of(level, possibility).given(model.evidence)
        if level is not None and cut.level is None:
            warnings.warn(SAMPLING_WEIGHTS, UserWarning, 3)
        lower, upper = model.intervals(X, cut, "at least" if at_least else None, progress)
        return ProbabilityIntervals.at(cut, self._sorted(lower), self._sorted(upper))

    def class_possibility(self, x: Any, u: Any) -> Floats:
        """The solutions (draws, K) of (37), or in normal mode of (38).

        Parameters
        ----------
        x, u : one row, and points (draws, K) inside the simplex; for an ordinal model, numbers (draws,).
        """
        return self._sorted(self.model_.class_possibility(x, self._points(u)))

    def certify(self, x: Any, u: Any) -> Bounds:
        """Lower and upper bounds on the exact `class_possibility`, which rest on no solver's status."""
        return Bounds(*map(self._sorted, self.model_.certify(x, self._points(u))))

    @cut_by_keyword(positional=0)
    def summary(
        self,
        *,
        level: float | None = None,
        possibility: float | None = None,
        baseline: Any = None,
        baseline_levels: Mapping[str, Any] | None = None,
        mode: str | None = None,
        progress: Progress = None,
        calibrated: bool = False,
        simulations: int = 2000,
    ) -> Summary:
        """Each coefficient, its likelihood interval and the plausibility that it is zero.

        Parameters
        ----------
        level, possibility : the confidence level, by default 0.95, or else the least possibility allowed.
        baseline, baseline_levels : the class, and each category's level, to measure against.
        mode, progress : a mode in place of the model's; a function to call after each coefficient.
        calibrated, simulations : add tests and intervals from this many simulated samples at each value.
        """
        model = self.model_.in_mode(mode)
        terms = model.terms(baseline, baseline_levels)
        return model.summary(terms, Cut.of(level, possibility), progress, simulations if calibrated else None)

    def coefficient_possibility(
        self,
        coefficients: Any,
        values: Any,
        *,
        baseline: Any = None,
        baseline_levels: Mapping[str, Any] | None = None,
        mode: str | None = None,
        calibrated: bool = False,
        simulations: int = 10_000,
    ) -> Floats:
        """The marginal possibility (20), or (21) in normal mode, of one coefficient or a list of them.

        Parameters
        ----------
        coefficients : a term of `summary`, or with more than two classes a tuple (class, term); or a list.
        values : for a list, the last axis runs over it. The other parameters are those of `summary`.
        calibrated : give the chance, at those values, of data that make them no more plausible than these
            do (Appendix B). The result's `stderr` is its Monte Carlo error.
        """
        model = self.model_.in_mode(mode)
        terms = model.terms(baseline, baseline_levels)
        return model.coefficient_possibility(terms, coefficients, values, simulations if calibrated else None)

    def probability_possibility(self, x: Any, theta: Any, *, mode: str | None = None) -> Floats:
        """The possibility that the class probabilities at one row are `theta`: (24), (29), or (26), (32).

        Parameters
        ----------
        theta : with two classes, probabilities of the second. With more, (..., K) positive probabilities.
        """
        model, points = self.model_.in_mode(mode), finite_floats(theta, "theta")
        n_classes = len(self.classes_)
        if n_classes == 2:
            if ((points < 0) | (points > 1)).any():
                raise InputError("theta must hold probabilities of the second class, from 0 to 1.")
            points = np.stack([1 - points, points], axis=-1)
        elif (
            points.shape[-1:] != (n_classes,) or (points <= 0).any() or (abs(points.sum(-1) - 1) > 0.01).any()
        ):
            raise InputError(f"Each theta must hold {n_classes} positive probabilities that sum to 1.")
        return model.probability_possibility(x, self._unsorted(points))

    def normal_approximation(self) -> GaussianFuzzyVector:
        """(19) in the user's units, priors included, laid out as `prior=` expects."""
        return normal_in_user_units(self.model_.in_mode("normal").fixed_fit("A Gaussian fuzzy approximation"))

    def combine(self, other: "EvidentialClassifier") -> Self:
        """A new model whose likelihood is the product of both, for independent samples.

        A shared prior counts once. The solver, `tol`, the seed and `n_jobs` are this model's.
        """
        if not isinstance(other, EvidentialClassifier):
            raise InputError(f"Only two fitted models can be combined, not a {type(other).__name__}.")
        return self.of(self.model_.combine(other.model_))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, its training data included, for `evsolve.load` and the command line."""
        write_model(SavedModel.of(self.model_), path)

    @property
    def collinear_(self) -> list[list[str]]:
        return self.model_.collinear

    @property
    def coef_names_(self) -> list[str]:
        return self.model_.evidence.design.feature_names

    @property
    def coef_(self) -> Floats:
        return self._coefficients()[:, self.model_.fit.family.n_queries :]

    @property
    def intercept_(self) -> Floats:
        return self._coefficients()[:, : self.model_.fit.family.n_queries].ravel()

    def _coefficients(self) -> Floats:
        table = limiting_coefficients(self.model_.fit)
        if self._model.fit.family.ordered:
            return table
        return table[self._sorting] if len(table) > 1 else table * (-1) ** self._sorting[0]

    def _sorted(self, by_class: Floats) -> Floats:
        """From the model's order of classes to that of `classes_`, along the last axis."""
        return by_class[..., self._sorting] if self._model.evidence.declared else by_class

    def _points(self, u: Any) -> Any:
        return u if self._model.fit.family.ordered and np.shape(u)[1:] != (2,) else self._unsorted(u)

    def _unsorted(self, values: Any) -> Any:
        """The other way. Values of the wrong shape are left for the model to refuse."""
        if not self._model.evidence.declared or np.shape(values)[-1:] != self._sorting.shape:
            return values
        return np.asarray(values)[..., np.argsort(self._sorting)]


_PARAMETERS = list(
    inspect.signature(EvidentialClassifier).parameters
)  # `get_params` costs as much as a small fit
