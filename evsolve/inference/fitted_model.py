"""The fitted model: its evidence, its fit, and the settings that determine its predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.checks import checked_count, checked_jobs, checked_number, checked_seed
from evsolve._util.messages import listing
from evsolve.belief import PredictiveBelief
from evsolve.belief.labels import Labels, finite_floats
from evsolve.errors import InputError, SeparationError
from evsolve.inference.coefficients import Diagnosis, collinear_columns, collinear_note, diagnose
from evsolve.inference.combination import ProductFit, multiply, pool
from evsolve.inference.evidence import Evidence, read_evidence
from evsolve.inference.fitting import fit_evidence
from evsolve.inference.intervals import ProbabilityIntervals, probability_intervals
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.predictive.monte_carlo import MAX_DRAWS
from evsolve.inference.predictive.predictor import Predictor, Progress
from evsolve.inference.profiles.calibration import Calibrated, Calibration
from evsolve.inference.profiles.cut import Cut
from evsolve.inference.profiles.profile import Profile
from evsolve.inference.profiles.solver import ProfileSolver
from evsolve.inference.profiles.summary import Summary, summarise
from evsolve.inference.profiles.terms import Terms
from evsolve.inference.spanning import check_columns_fit, ready_to_fit
from evsolve.model.fitted import Fit
from evsolve.solvers.certificates import Bounds, Certifier
from evsolve.solvers.registry import SolverChoice
from evsolve.tables import inputs
from evsolve.tables.encoding import Encoder


class NoCoefficientsError(InputError, AttributeError):
    """A kernel model was asked about coefficients. As an `AttributeError`, it lets `hasattr` say no."""


class Settings(NamedTuple):
    """The options that may change without a new fit."""

    mode: str = "exact"
    solver: str = "auto"
    tol: float = 1e-3
    random_state: Any = 0
    draws: int | None = None
    n_jobs: int | None = None


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Every array that goes in or comes out follows `classes`: the declared order, or else the sorted one."""

    evidence: Evidence
    predictor: Predictor
    # At most one entry, which the same fit under other settings shares.
    _made_in_columns: list[tuple[Evidence, PlugIn]] = field(default_factory=list, repr=False)

    @classmethod
    def train(
        cls, X: Any, y: Any, sample_weight: Any = None, progress: Progress = None, **options: Any
    ) -> Self:
        """Fit to the user's data. The options are those of `Settings` and of `read_evidence`."""
        settings = Settings(**{name: options.pop(name) for name in Settings._fields if name in options})
        evidence = read_evidence(X, y, sample_weight, keep_sparse=True, **options)
        return cls.fitted_to(evidence, settings, progress)

    @classmethod
    def fitted_to(cls, evidence: Evidence, settings: Settings, progress: Progress = None) -> Self:
        """Choose the penalty if that is asked for, and maximise the likelihood."""
        solver = SolverChoice.of(settings.solver, settings.mode, evidence.training.family.conic)
        evidence = ready_to_fit(evidence, progress=progress)
        return cls.of(evidence, fit_evidence(evidence, solver, progress), settings)

    @classmethod
    def of(cls, evidence: Evidence, fit: Fit, settings: Settings) -> Self:
        """Return the model of a fit that is made already."""
        return cls._with(evidence, PlugIn(fit, evidence.training, evidence.prior), settings)

    @classmethod
    def _with(cls, evidence: Evidence, plug_in: PlugIn, settings: Settings) -> Self:
        """Check that the settings suit the fit, and make its predictor."""
        fit = plug_in.fit
        if settings.mode == "exact" and isinstance(fit, ProductFit):
            raise InputError(
                "This model is a product of normal approximations; for exact results, combine exact models."
            )
        if settings.mode == "normal" and fit.separation is not None:
            raise SeparationError(
                f"{diagnose(fit, evidence)}, so the normal approximation does not exist; "
                "use exact mode, soft targets or an l2 penalty."
            )
        solver = SolverChoice.of(settings.solver, settings.mode, fit.family.conic)
        tol = checked_number("tol", settings.tol, positive=True)
        seed = checked_seed(settings.random_state)
        draws = settings.draws
        if draws is not None:
            draws = checked_count("draws", draws, 2, MAX_DRAWS)
        return cls(evidence, Predictor(plug_in, solver, tol, seed, draws, checked_jobs(settings.n_jobs)))

    @property
    def fit(self) -> Fit:
        return self.predictor.fit

    @property
    def has_coefficients(self) -> bool:
        """Whether the logits are linear in the design's columns, as they are unless a kernel bends them."""
        return self.evidence.prior.is_linear

    def require_coefficients(self, what: str) -> None:
        """Refuse a kernel model. `what` names the result that needs coefficients."""
        if not self.has_coefficients:
            raise NoCoefficientsError(
                f"{what} needs coefficients, which a kernel model does not have; "
                "look at its predictions, or describe the curvature by a formula."
            )

    def in_columns(self, what: str) -> Self:
        """Return the same model fitted on the design's columns, even if this one is fitted in a span.

        `what` names the result that needs it. Coefficients do, and so does any function of several new rows.
        """
        if self.evidence.span is None:
            return self
        self.require_coefficients(what)
        return self._with(*self._fits_in_columns(), self.settings)

    def _fits_in_columns(self) -> tuple[Evidence, PlugIn]:
        """Return the evidence and the fit on the design's columns. They are made when first asked for."""
        if not self._made_in_columns:
            check_columns_fit(self.evidence)
            evidence = self.evidence.dense()
            fit = fit_evidence(evidence, self.predictor.solver)
            self._made_in_columns.append((evidence, PlugIn(fit, evidence.training, evidence.prior)))
        return self._made_in_columns[0]

    def fixed_fit(self, what: str) -> Fit:
        """Return the fit, unless the prior is random: `what` needs one possibility of the coefficients."""
        if self.evidence.prior.random:
            raise InputError(f"{what} has no meaning under a random prior, whose every mode gives another.")
        return self.fit

    @property
    def description(self) -> str:
        """The data, the model and its settings, for a report."""
        evidence = self.evidence
        settings = self.settings
        prior = evidence.prior
        terms = evidence.formula or listing(self.encoder.spans, 8)
        parts = [
            f"{len(np.unique(evidence.source)):,} training rows",
            f"classes {listing(self.classes.tolist(), 8)}",
            "plain labels" if evidence.training.smoothing is None else "soft targets",
        ]
        if prior.kernel is not None:
            parts.append(f"the {prior.kernel} kernel")
        if prior.gamma is not None:
            parts.append(f"gamma = {prior.gamma:g}")
        if prior.l2:
            parts.append(f"l2 = {prior.l2:g}")
        if prior.l1:
            parts.append(f"l1 = {prior.l1:g}")
        if prior.standardize:
            parts.append("standardised columns")
        if prior.random:
            parts.append("a random prior")
        elif prior.gaussian is not None:
            parts.append("a prior")
        parts.append(f"solver {settings.solver}, tol {settings.tol:g}, seed {settings.random_state}")
        return f"The {self.fit.family.name} model on {terms}: {'; '.join(parts)}."

    @property
    def classes(self) -> Labels:
        return self.evidence.classes

    @property
    def encoder(self) -> Encoder:
        return self.evidence.design.encoder

    @property
    def mode(self) -> str:
        return self.predictor.solver.mode

    @property
    def settings(self) -> Settings:
        own = self.predictor
        return Settings(own.solver.mode, own.solver.name, own.tol, own.seed, own.draws, own.n_jobs)

    @cached_property
    def separation(self) -> Diagnosis | None:
        return diagnose(self.fit, self.evidence)

    @cached_property
    def collinear(self) -> list[list[str]]:
        return collinear_columns(self.fit, self.evidence)

    @property
    def max_log_likelihood(self) -> float:
        return float(self.fit.log_likelihood)

    @property
    def notes(self) -> list[str]:
        """What a reader of the results must know about the training data."""
        notes = []
        if self.separation is not None:
            notes.append(self.separation.note(self.fit.likelihood.n_rows))
        prior = self.evidence.prior
        chosen = []
        if prior.gamma_tuned:
            chosen.append(f"gamma = {prior.gamma:.3g}")
        if prior.tuned:
            chosen.append(f"l2 = {prior.l2:.3g}")
        if chosen:
            columns = "on standardised columns" if prior.standardize else "in the columns' own units"
            notes.append(f"Cross-validation chose {' and '.join(chosen)}, {columns}.")
        if self.collinear:
            notes.append(collinear_note(self.collinear))
        return notes

    def adjusted(self, **settings: Any) -> Self:
        """Return the same fit under other `Settings`."""
        wanted = self.settings._replace(**settings)
        if wanted == self.settings:
            return self
        model = self._with(self.evidence, self.predictor.plug_in, wanted)
        return replace(model, _made_in_columns=self._made_in_columns)

    def in_mode(self, mode: str | None) -> Self:
        """Return the same fit in a mode, with a solver that serves it. None keeps the model's own."""
        if mode is None:
            return self
        return self.adjusted(mode=mode, solver=self.predictor.solver.in_mode(mode).name)

    def encode(self, X: Any) -> Floats:
        return self.evidence.encode(X)

    def encode_one(self, x: Any) -> Floats:
        """Encode one row, given in any of the forms that users pass, as a matrix (1, features)."""
        if isinstance(x, pd.Series):
            x = pd.DataFrame([dict(x)])
        x = inputs.framed(x)
        if np.ndim(x) == 1:
            x = [x]
        features = self.encode(x)
        if len(features) != 1:
            raise InputError(f"x must be one row, not {len(features)}.")
        return features

    def beliefs(self, X: Any, progress: Progress = None) -> PredictiveBelief:
        X = inputs.framed(X)
        index = X.index if isinstance(X, pd.DataFrame) else None
        belief = self.predictor.beliefs(self.encode(X), self.classes, index, progress)
        belief.order = self.evidence.order
        return belief

    def probabilities(self, X: Any) -> Floats:
        return self.predictor.point(self.encode(X))

    def intervals(
        self, X: Any, cut: Cut, side: str | None = None, progress: Progress = None
    ) -> ProbabilityIntervals:
        self.fixed_fit("A likelihood interval")
        return probability_intervals(self.predictor, self.encode(X), cut.given(self.evidence), side, progress)

    def class_possibility(self, x: Any, u: Any) -> Floats:
        self.fixed_fit("The possibility of a class")
        return self.predictor.possibility(self.encode_one(x), self._log_u(u))

    def certify(self, x: Any, u: Any) -> Bounds:
        """Return bounds on `class_possibility` in exact mode, which rest on no solver's status."""
        fit = self.in_mode("exact").fixed_fit("A certificate")
        row = self.encode_one(x)
        log_u = self._log_u(u)
        if not fit.coordinates.identified(row)[0]:
            return Bounds(*np.ones((2, len(log_u), len(self.classes))))
        return Certifier(fit).row_bounds(row, log_u)

    def _log_u(self, u: Any) -> Floats:
        """Return ln u (draws, outcomes). One uniform number u stands for the point (u, 1 - u)."""
        if self.fit.family.gives_one_number(u):
            u = np.atleast_1d(finite_floats(u, "u"))
            if u.size != len(u) or not ((u > 0) & (u < 1)).all():
                raise InputError("For an ordinal model u holds one number a draw, strictly between 0 and 1.")
            u = np.column_stack([u, 1 - u])
        return inputs.checked_log_u(u, self.fit.family.n_outcomes)

    def terms(self, baseline: Any = None, baseline_levels: Mapping[str, Any] | None = None) -> Terms:
        return Terms(self.in_columns("This result").evidence, baseline, baseline_levels)

    def profile_solver(self) -> ProfileSolver:
        """Return the solver for functions of the coefficients of the design's columns."""
        return self.in_columns("This result")._own_profile_solver()

    def _own_profile_solver(self) -> ProfileSolver:
        return ProfileSolver(
            self.fixed_fit("A possibility of coefficients or probabilities"),
            self.predictor.solver,
            self.predictor.plug_in.limits,
        )

    def logit_profile(self, x: Any) -> Profile:
        return Profile.of_logits(self._own_profile_solver(), self.encode_one(x)[0])

    def calibration(self, simulations: int | None) -> Calibration | None:
        """Return what calibrates possibilities from this many simulated samples, if any are asked for."""
        if simulations is None:
            return None
        if self.mode == "normal":
            raise InputError("Calibration rests on the exact likelihood; use exact mode.")
        return Calibration(self.evidence, simulations, self.predictor.seed)

    def summary(
        self,
        terms: Terms,
        cut: Cut,
        progress: Progress = None,
        simulations: int | None = None,
    ) -> Summary:
        calibration = self.calibration(simulations)
        evidence = self.in_columns("A table of coefficients").evidence
        return summarise(self.profile_solver(), terms, evidence, self.notes, cut, progress, calibration)

    def coefficient_possibility(
        self, terms: Terms, coefficients: Any, values: Any, simulations: int | None = None
    ) -> Floats:
        """Return the possibility that one coefficient, or a list of them, has these values."""
        calibration = self.calibration(simulations)
        points = finite_floats(values, "values")
        if not isinstance(coefficients, list):
            coefficients = [coefficients]
            points = points[..., None]
        profile = terms.profile(self.profile_solver(), [terms.find(each) for each in coefficients])
        if points.shape[-1:] != (len(coefficients),):
            raise InputError(f"values must have the shape (..., {len(coefficients)}), not {points.shape}.")
        flat = points.reshape(-1, len(coefficients))
        shape = points.shape[:-1]
        if calibration:
            return Calibrated.of(
                calibration.possibility(profile, flat).reshape(shape), calibration.simulations
            )
        return profile.possibility(flat).reshape(shape)

    def probability_possibility(self, x: Any, theta: Floats) -> Floats:
        """Return the possibility that the class probabilities at one row are `theta` (..., K)."""
        logits = self.fit.family.logits_of(theta.reshape(-1, len(self.classes)))
        return self.logit_profile(x).possibility(logits).reshape(theta.shape[:-1])

    def combine(self, other: "FittedModel") -> Self:
        """Return the model whose likelihood is the product of both, under this one's settings."""
        if self.mode != other.mode:
            raise InputError(f"A model in {self.mode} mode cannot be combined with one in {other.mode} mode.")
        if self.mode == "normal":
            self.require_coefficients("Combining models in normal mode")
        pooled, places = pool(self.evidence, other.evidence, self.mode)
        if self.mode == "normal":
            self.fixed_fit("A product of Gaussian fuzzy approximations")
            fits = [
                model.in_columns("A product of Gaussian fuzzy approximations").fit for model in (self, other)
            ]
            pooled = pooled.dense()
            return self.of(pooled, multiply(fits, places, pooled), self.settings)
        return self.fitted_to(pooled, self.settings)


def fitted_model(model: Any) -> FittedModel:
    """Return the fitted model behind what users pass: an estimator, or the model itself."""
    if isinstance(model, FittedModel):
        return model
    if not hasattr(type(model), "model_"):
        raise InputError(f"model must be a fitted evsolve estimator, not {type(model).__name__}.")
    return model.model_
