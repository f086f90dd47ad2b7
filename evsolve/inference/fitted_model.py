"""The fitted model: its evidence, its fit, and the settings that determine its predictions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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
from evsolve.inference.predictive.predictor import Predictor
from evsolve.inference.profiles.calibration import Calibrated, Calibration
from evsolve.inference.profiles.cut import Cut
from evsolve.inference.profiles.profile import Profile
from evsolve.inference.profiles.solver import ProfileSolver
from evsolve.inference.profiles.summary import Summary, summarise
from evsolve.inference.profiles.terms import Terms
from evsolve.inference.tuning import tuned
from evsolve.model.fitted import Fit
from evsolve.solvers.certificates import Bounds, Certifier
from evsolve.solvers.registry import SolverChoice
from evsolve.tables import inputs
from evsolve.tables.encoding import Encoder

Progress = Callable[[int], Any] | None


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

    @classmethod
    def train(cls, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Self:
        """Fit to the user's data. The options are those of `Settings` and of `read_evidence`."""
        settings = Settings(**{name: options.pop(name) for name in Settings._fields if name in options})
        evidence = read_evidence(X, y, sample_weight, **options)
        return cls.fitted_to(evidence, settings)

    @classmethod
    def fitted_to(cls, evidence: Evidence, settings: Settings) -> Self:
        solver = SolverChoice.of(settings.solver, settings.mode, evidence.training.family.conic)
        evidence = evidence._replace(prior=tuned(evidence.training, evidence.prior))
        return cls.of(evidence, fit_evidence(evidence, solver), settings)

    @classmethod
    def of(cls, evidence: Evidence, fit: Fit, settings: Settings) -> Self:
        return cls._with(evidence, PlugIn(fit, evidence.training, evidence.prior), settings)

    @classmethod
    def _with(cls, evidence: Evidence, plug_in: PlugIn, settings: Settings) -> Self:
        mode, solver, tol, random_state, draws, n_jobs = settings
        if mode == "exact" and isinstance(plug_in.fit, ProductFit):
            raise InputError(
                "This model is a product of normal approximations; for exact results, combine exact models."
            )
        if mode == "normal" and plug_in.fit.separation is not None:
            raise SeparationError(
                f"{diagnose(plug_in.fit, evidence)}, so the normal approximation does not exist; "
                "use exact mode, soft targets or an l2 penalty."
            )
        predictor = Predictor(
            plug_in,
            SolverChoice.of(solver, mode, plug_in.fit.family.conic),
            checked_number("tol", tol, positive=True),
            checked_seed(random_state),
            None if draws is None else checked_count("draws", draws, 2, MAX_DRAWS),
            checked_jobs(n_jobs),
        )
        return cls(evidence, predictor)

    @property
    def fit(self) -> Fit:
        return self.predictor.fit

    def fixed_fit(self, what: str) -> Fit:
        """The fit, for what rests on one possibility distribution of the coefficients."""
        if self.evidence.prior.random:
            raise InputError(f"{what} has no meaning under a random prior, whose every mode gives another.")
        return self.fit

    @property
    def description(self) -> str:
        """The data, the model and its settings, for a report."""
        evidence, settings, prior = self.evidence, self.settings, self.evidence.prior
        terms = evidence.options["formula"] or listing(self.encoder.spans, 8)
        parts = [
            f"{len(np.unique(evidence.source)):,} training rows",
            f"classes {listing(self.classes.tolist(), 8)}",
            "plain labels" if evidence.training.smoothing is None else "soft targets",
            *(f"{name} = {value:g}" for name, value in (("l2", prior.l2), ("l1", prior.l1)) if value),
            *["standardised columns"] * prior.standardize,
            *[f"a {'random ' * bool(prior.random)}prior"] * (prior.gaussian is not None),
            f"solver {settings.solver}, tol {settings.tol:g}, seed {settings.random_state}",
        ]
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
        notes = [] if self.separation is None else [self.separation.note(self.fit.likelihood.n_rows)]
        if (prior := self.evidence.prior).tuned:
            notes.append(f"Cross-validation chose l2 = {prior.l2:.3g}, on standardised columns.")
        return notes + ([collinear_note(self.collinear)] if self.collinear else [])

    def adjusted(self, **settings: Any) -> Self:
        """The same fit under other `Settings`."""
        wanted = self.settings._replace(**settings)
        return self if wanted == self.settings else self._with(self.evidence, self.predictor.plug_in, wanted)

    def in_mode(self, mode: str | None) -> Self:
        return (
            self
            if mode is None
            else self.adjusted(mode=mode, solver=self.predictor.solver.in_mode(mode).name)
        )

    def encode(self, X: Any) -> Floats:
        return self.evidence.encode(X)

    def encode_one(self, x: Any) -> Floats:
        x = pd.DataFrame([dict(x)]) if isinstance(x, pd.Series) else inputs.framed(x)
        features = self.encode([x] if np.ndim(x) == 1 else x)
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
        fit, row, log_u = self.in_mode("exact").fixed_fit("A certificate"), self.encode_one(x), self._log_u(u)
        if not fit.coordinates.identified(row)[0]:
            return Bounds(*np.ones((2, len(log_u), len(self.classes))))
        bounds = np.array(list(map(Certifier(fit).bounds, fit.queries(row), fit.family.posed(log_u[None]))))
        return Bounds(*(fit.family.of_classes(bounds[:, end])[0] for end in range(2)))

    def _log_u(self, u: Any) -> Floats:
        """An ordinal class is drawn by one uniform number, which stands for the point (u, 1 - u)."""
        if self.fit.family.ordered and not (len(self.classes) == 2 and np.shape(u)[1:] == (2,)):
            u = np.atleast_1d(finite_floats(u, "u"))
            if u.size != len(u) or not ((u > 0) & (u < 1)).all():
                raise InputError("For an ordinal model u holds one number a draw, strictly between 0 and 1.")
            u = np.column_stack([u, 1 - u])
        return inputs.checked_log_u(u, self.fit.family.n_outcomes)

    def terms(self, baseline: Any = None, baseline_levels: Mapping[str, Any] | None = None) -> Terms:
        return Terms(self.evidence, baseline, baseline_levels)

    def profile_solver(self) -> ProfileSolver:
        return ProfileSolver(
            self.fixed_fit("A possibility of coefficients or probabilities"),
            self.predictor.solver,
            self.predictor.plug_in.limits,
        )

    def logit_profile(self, x: Any) -> Profile:
        return Profile.of_logits(self.profile_solver(), self.encode_one(x)[0])

    def calibration(self, simulations: int | None) -> Calibration | None:
        if simulations is not None and self.mode == "normal":
            raise InputError("Calibration rests on the exact likelihood; use exact mode.")
        return None if simulations is None else Calibration(self.evidence, simulations, self.predictor.seed)

    def summary(
        self,
        terms: Terms,
        cut: Cut,
        progress: Progress = None,
        simulations: int | None = None,
    ) -> Summary:
        calibration = self.calibration(simulations)
        return summarise(self.profile_solver(), terms, self.evidence, self.notes, cut, progress, calibration)

    def coefficient_possibility(
        self, terms: Terms, coefficients: Any, values: Any, simulations: int | None = None
    ) -> Floats:
        calibration = self.calibration(simulations)
        points = finite_floats(values, "values")
        if not isinstance(coefficients, list):
            coefficients, points = [coefficients], points[..., None]
        profile = terms.profile(self.profile_solver(), [terms.find(each) for each in coefficients])
        if points.shape[-1:] != (len(coefficients),):
            raise InputError(f"values must have the shape (..., {len(coefficients)}), not {points.shape}.")
        flat, shape = points.reshape(-1, len(coefficients)), points.shape[:-1]
        if calibration:
            return Calibrated.of(
                calibration.possibility(profile, flat).reshape(shape), calibration.simulations
            )
        return profile.possibility(flat).reshape(shape)

    def probability_possibility(self, x: Any, theta: Floats) -> Floats:
        """For probabilities (..., K)."""
        logits = self.fit.family.logits_of(theta.reshape(-1, len(self.classes)))
        return self.logit_profile(x).possibility(logits).reshape(theta.shape[:-1])

    def combine(self, other: "FittedModel") -> Self:
        """The model whose likelihood is the product of both, under this one's settings."""
        if self.mode != other.mode:
            raise InputError(f"A model in {self.mode} mode cannot be combined with one in {other.mode} mode.")
        pooled, places = pool(self.evidence, other.evidence, self.mode)
        if self.mode == "normal":
            self.fixed_fit("A product of Gaussian fuzzy approximations")
            return self.of(pooled, multiply((self.fit, other.fit), places, pooled), self.settings)
        return self.fitted_to(pooled, self.settings)


def fitted_model(model: Any) -> FittedModel:
    """The fitted model behind what users pass: an estimator, or the model itself."""
    if isinstance(model, FittedModel):
        return model
    if not hasattr(type(model), "model_"):
        raise InputError(f"model must be a fitted evsolve estimator, not {type(model).__name__}.")
    return model.model_
