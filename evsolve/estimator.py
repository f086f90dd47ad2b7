"""The scikit-learn face of evsolve."""

import os
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from evsolve import inputs
from evsolve.arrays import Floats
from evsolve.belief import GaussianFuzzyVector, PredictiveBelief
from evsolve.errors import InputError, SeparationError
from evsolve.inference.coefficients import diagnose, limiting_coefficients
from evsolve.inference.combination import Evidence, ProductFit, multiply, pool
from evsolve.inference.fitting import fit_model
from evsolve.inference.prediction import Predictor
from evsolve.inference_methods import InferenceMethods
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import TrainingSet
from evsolve.model.priors import Prior
from evsolve.solvers.certificates import Bounds, Certifier
from evsolve.solvers.registry import SolverChoice
from evsolve.tables.encoding import Encoder
from evsolve.tables.labels import encode_labels


class EvidentialLogisticRegression(InferenceMethods, ClassifierMixin, BaseEstimator):
    """Logistic regression whose predictions are belief functions (Denœux, 2024).

    Parameters
    ----------
    mode : "exact" solves (37); "normal" solves its approximation (38), and refuses separated data.
    solver : "auto", "newton", "ecos", "clarabel", "scs", "osqp" (normal mode), or a registered name.
    soft_targets : replace the labels by Laplace-smoothed targets (Section 5.1).
    l2, l1 : penalties on the slopes in the user's units, each scikit-learn's 1 / C.
    prior : a `GaussianFuzzyVector` on β: for each class after the first, its intercept, then its slopes.
    classes : the frame of classes, in order; it may hold classes without rows.
    tol : with three or more classes, the bound on the standard error of every mass, belief and plausibility.
    random_state : seeds the quasi-Monte Carlo draws.
    n_jobs : workers that share the rows to predict.

    Attributes
    ----------
    classes_, coef_, intercept_, n_features_in_, feature_names_in_ : as in scikit-learn, with one coefficient
        for each level of a category. A coefficient that separation drives to infinity is infinite.
    max_log_likelihood_ : the supremum of the log-likelihood, penalties included.
    separated_ : whether no finite coefficients reach that supremum.
    separation_ : the classes and columns involved, or None.
    encoder_ : the training columns and their levels.
    """

    def __init__(
        self,
        mode: str = "exact",
        solver: str = "auto",
        soft_targets: bool = False,
        l2: float = 0.0,
        l1: float = 0.0,
        prior: GaussianFuzzyVector | None = None,
        classes: Any = None,
        tol: float = 1e-3,
        random_state: Any = 0,
        n_jobs: int | None = None,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a matrix or a DataFrame. Weights are frequencies: doubling them doubles the evidence."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X = X if isinstance(X, pd.Series) else _framed(X)  # to fit, a Series is a column, which is refused
        table = inputs.as_table(X)
        encoder = inputs.encoder_for(table)
        features = np.array(inputs.encode(encoder, table, by_name=False), order="F")
        if getattr(y, "shape", ())[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 2
            )
        classes, codes = encode_labels(y, self.classes)
        if len(codes) != len(features):
            raise InputError(f"X has {len(features)} rows but y has {len(codes)}.")
        weights = inputs.checked_weights(sample_weight, len(features))
        if self.classes is None and sample_weight is not None and not weights.all():
            # A row of weight zero is absent, and so is a class that has no other.
            features, labels, weights = (
                features[weights > 0],
                classes[codes[weights > 0]],
                weights[weights > 0],
            )
            classes, codes = encode_labels(labels)
        training = TrainingSet.of(features, codes, weights, len(classes), bool(self.soft_targets))
        named = isinstance(X, pd.DataFrame) or hasattr(X, "to_pandas")
        return self._fit_encoded(training, encoder, classes, named)

    def _fit_encoded(self, training: TrainingSet, encoder: Encoder, classes: Any, named: bool) -> Self:
        solver, prior = SolverChoice.of(self.solver, self.mode), self._checked_prior()
        return self._adopt(
            Evidence(training, encoder, classes, prior), fit_model(training, prior, solver), named
        )

    def _adopt(self, evidence: Evidence, fit: Fit, named: bool) -> Self:
        """Become the fitted model."""
        training, encoder, classes, prior = evidence
        solver, seed = SolverChoice.of(self.solver, self.mode), inputs.checked_seed(self.random_state)
        tol = inputs.checked_number("tol", self.tol, positive=True)
        separation = diagnose(fit, classes.tolist(), encoder.spans) if fit.separation else None
        if separation and self.mode == "normal":
            raise SeparationError(
                f"{separation}, so the normal approximation does not exist; "
                "use exact mode, soft targets or an l2 penalty."
            )
        self._predictor = Predictor(fit, solver, tol, seed, self._checked_jobs())
        self._training, self._prior = training, prior
        self.classes_, self.encoder_, self.n_features_in_ = classes, encoder, len(encoder.columns)
        self.max_log_likelihood_ = fit.log_likelihood
        self.separated_, self.separation_ = separation is not None, separation
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array([column.name for column in encoder.columns], dtype=object)
        return self

    def _checked_jobs(self) -> int | None:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, int | np.integer) or self.n_jobs == 0):
            raise InputError(f"n_jobs must be a number of workers, or -1 for all cores, not {self.n_jobs!r}.")
        return self.n_jobs

    def _checked_prior(self) -> Prior:
        if self.prior is not None and not isinstance(self.prior, GaussianFuzzyVector):
            raise InputError(f"prior must be a GaussianFuzzyVector, not {type(self.prior).__name__}.")
        if self.soft_targets not in (True, False):
            raise InputError(f"soft_targets must be True or False, not {self.soft_targets!r}.")
        return Prior(inputs.checked_number("l2", self.l2), inputs.checked_number("l1", self.l1), self.prior)

    def predict_belief(self, X: Any, progress: Callable[[int], Any] | None = None) -> PredictiveBelief:
        """One mass function for each row. `progress` is called with each count of rows finished."""
        X = _framed(X)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return self._current().beliefs(self._encode(X), self.classes_, index, progress)

    def predict_proba(self, X: Any) -> Floats:
        """The plug-in probabilities or their limit; the pignistic ones at a row where that is not unique."""
        return self._current().probabilities(self._encode(X))

    def predict(self, X: Any) -> Any:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def class_possibility(self, x: Any, u: Any) -> Floats:
        """(draws, K): the solutions of (37), or of (38), at one row and points u of the simplex."""
        return self._current().possibility(self._encode_one(x), inputs.checked_log_u(u, len(self.classes_)))

    def certify(self, x: Any, u: Any) -> Bounds:
        """Lower and upper bounds (draws, K) on the solutions of (37), which rest on no solver's status."""
        fit, row, log_u = self._fit, self._encode_one(x), inputs.checked_log_u(u, len(self.classes_))
        _refuse_product(fit)
        if not fit.coordinates.identified(row)[0]:
            return Bounds(np.ones_like(log_u), np.ones_like(log_u))
        return Certifier(fit).bounds(fit.coordinates.transform(row)[0], log_u)

    def combine(self, other: "EvidentialLogisticRegression") -> Self:
        """A new model whose likelihood is the product of both, for independent samples.

        A shared prior counts once. The solver, `tol`, the seed and `n_jobs` are this model's.
        """
        if not isinstance(other, EvidentialLogisticRegression):
            raise InputError(f"Only two fitted models can be combined, not a {type(other).__name__}.")
        own, fits = self._current(), (self._fit, other._fit)
        if self.mode != other.mode:
            raise InputError(f"A model in {self.mode} mode cannot be combined with one in {other.mode} mode.")
        pooled, places = pool(self._evidence, other._evidence, self.mode)
        if self.mode == "normal":
            fit: Fit = multiply(fits, places, pooled)
        else:
            fit = fit_model(pooled.training, pooled.prior, own.solver)
        declared = self.classes is not None or other.classes is not None
        settings = self.get_params() | {
            "classes": pooled.classes.tolist() if declared else None,
            "soft_targets": pooled.training.smoothing is not None,
            "random_state": own.seed,
        }
        return type(self)(**settings)._adopt(pooled, fit, hasattr(self, "feature_names_in_"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, its training data included, for `evsolve.load` and the command line."""
        from evsolve.storage import save

        save(self, path)

    @property
    def coef_(self) -> Floats:
        return limiting_coefficients(self._fit)[:, 1:]

    @property
    def intercept_(self) -> Floats:
        return limiting_coefficients(self._fit)[:, 0]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    @property
    def _fit(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        if self.mode == "exact":
            _refuse_product(self._predictor.fit)
        return self._predictor.fit

    @property
    def _evidence(self) -> Evidence:
        return Evidence(self._training, self.encoder_, self.classes_, self._prior)

    def _current(self) -> Predictor:
        """The predictor under today's parameters: those that do not affect the fit may be set after it."""
        fit, fitted = self._fit, self._predictor
        seed = (
            inputs.checked_seed(self.random_state)
            if isinstance(self.random_state, int | np.integer)
            else fitted.seed
        )
        wanted = self.solver, self.mode, self.tol, seed, self.n_jobs
        if wanted == (fitted.solver.name, fitted.solver.mode, fitted.tol, fitted.seed, fitted.n_jobs):
            return fitted
        tol = inputs.checked_number("tol", self.tol, positive=True)
        return Predictor(fit, SolverChoice.of(self.solver, self.mode), tol, seed, self._checked_jobs())

    def _encode(self, X: Any) -> Floats:
        X = _framed(X)
        table = inputs.as_table(X)
        by_name = isinstance(table, pd.DataFrame) and hasattr(self, "feature_names_in_")
        return inputs.encode(self.encoder_, table, by_name and (table is X or hasattr(X, "to_pandas")))

    def _encode_one(self, x: Any) -> Floats:
        x = pd.DataFrame([dict(x)]) if isinstance(x, pd.Series) else _framed(x)
        features = self._encode([x] if np.ndim(x) == 1 else x)
        if len(features) != 1:
            raise InputError(f"x must be one row, not {len(features)}.")
        return features


def _framed(X: Any) -> Any:
    """Named values as a DataFrame: one row, a list of rows, or a mapping of columns."""
    if isinstance(X, pd.Series) and X.index.inferred_type == "string" and X.index.is_unique:
        X = dict(X)
    if type(X) is dict and all(np.ndim(value) == 0 for value in X.values()):
        X = [X]
    if type(X) is dict or (isinstance(X, list) and X and isinstance(X[0], dict)):
        return pd.DataFrame(X)
    return X


def _refuse_product(fit: Fit) -> None:
    if isinstance(fit, ProductFit):
        raise InputError(
            "This model is a product of normal approximations; for exact results, combine exact models."
        )
