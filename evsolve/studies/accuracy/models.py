"""An evidential model of a study: how it is fitted to a split, and what its rules rank the classes by."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, row_blocks
from evsolve.belief import ClassSummary, PredictiveBelief
from evsolve.belief.latent import latent_belief
from evsolve.errors import SeparationError
from evsolve.inference.coefficients import finite_coefficients, in_columns
from evsolve.inference.evidence import Evidence
from evsolve.inference.predictive.predictor import Predictor
from evsolve.model.families.base import Family
from evsolve.model.priors import Prior
from evsolve.solvers.registry import SolverChoice
from evsolve.studies.accuracy.fits import PartFit
from evsolve.studies.accuracy.splits import Preparation, Probe, Sampler, Table
from evsolve.studies.jobs.repetitions import Repetition
from evsolve.tables.matrices import Matrix, dense

Scores = dict[str, tuple[Floats, Floats]]  # by rule: one minus the expected 0-1 loss, and its standard error


class Prepared(NamedTuple):
    """One split, ready to predict. `evidence` and `features` have the design's columns."""

    training: Table
    test: Table
    evidence: Evidence
    features: Matrix  # of the test rows
    fit: PartFit  # which the modes share
    encoded: Floats  # the test rows as that fit takes them
    seed: int

    @property
    def identified(self) -> Bools:
        """Whether the training rows say anything about each test row."""
        return self.fit.plug_in.fit.coordinates.identified(self.encoded)

    @property
    def has_normal_approximation(self) -> bool:
        fit = self.fit.plug_in.fit
        return fit.regular or not fit.likelihood.smooth


@dataclass(frozen=True)
class StudiedModel:
    """The study's main model or a variant. Each has a table of its own columns, and all split alike."""

    sampler: Sampler
    preparation: Preparation
    probe: Probe
    family: Family
    prior: Prior
    solvers: dict[str, SolverChoice]  # by the name in the results' column `mode`
    tol: float
    draws: int | None
    fallback: SolverChoice | None = None  # for a training set that has no normal approximation

    @property
    def soft_targets(self) -> bool:
        return bool(self.preparation.options["soft_targets"])

    @property
    def has_latent_belief(self) -> bool:
        return self.family.has_latent_belief and self.prior.is_linear

    @property
    def needs_normal_approximation(self) -> bool:
        return self.fallback is None and any(solver.mode == "normal" for solver in self.solvers.values())

    def prepare(self, study_seed: int, repetition: Repetition) -> Prepared:
        """Draw a split, and fit the model to its training part.

        The seed differs between repetitions, so that Monte Carlo error averages out and shows in the bands.
        """
        random = np.random.default_rng([study_seed, *repetition])
        seed = int(random.integers(2**31))
        training, test = self.sampler.split(repetition.training_size, random)
        evidence, features = self.preparation.apply(training, test, seed)
        fit = PartFit.of(evidence, next(iter(self.solvers.values())))
        prepared = Prepared(training, test, evidence, features, fit, fit.encode(features), seed)
        if self.needs_normal_approximation and not prepared.has_normal_approximation:
            raise SeparationError(
                f"Training set {repetition.number} of size {repetition.training_size} is separated or lacks "
                "a class, so the normal approximation does not exist there, and leaving it out would bias "
                "the curves; use soft targets, exact mode alone or larger training sets."
            )
        return prepared

    def beliefs(self, prepared: Prepared) -> dict[str, PredictiveBelief]:
        """Predict the test rows in each mode."""
        beliefs = {}
        for name, solver in self.solvers.items():
            if self.fallback is not None and not prepared.has_normal_approximation:
                solver = self.fallback
            predictor = Predictor(prepared.fit.plug_in, solver, self.tol, prepared.seed, self.draws)
            beliefs[name] = predictor.beliefs(prepared.encoded, np.arange(self.family.n_classes))
        return beliefs


def predictive_scores(belief: PredictiveBelief) -> Scores:
    """Return what each rule ranks the classes by, the plug-in rule included."""
    plug_in: Scores = {"plug-in": (belief.plug_in, np.zeros_like(belief.plug_in))}
    return plug_in | _scores(belief.summary, belief.summary_stderr)


def latent_scores(prepared: Prepared) -> Scores:
    """Return the scores under the latent belief function, whose features are centred on the training set."""
    training = prepared.evidence.training
    coefficients = in_columns(finite_coefficients(prepared.fit.plug_in.fit), prepared.fit.evidence)
    slopes = coefficients[:, 1:]
    mean = training.weights @ training.features / training.weights.sum()
    logits_at_mean = coefficients[:, 0] + slopes @ mean

    # Centred rows are dense, so sparse ones are taken a few at a time.
    summaries = []
    n_rows, n_features = prepared.features.shape
    for block in row_blocks(n_rows, n_features, fewest=8):
        centred = dense(prepared.features[block]) - mean
        summaries.append(latent_belief(centred, slopes, logits_at_mean).summary)
    latent = map(np.concatenate, zip(*summaries, strict=True))

    # Where the data do not identify a row, the coefficients are arbitrary, so it gets ignorance here too.
    identified = prepared.identified
    vacuous = (0.0, 1.0, 1 / training.n_classes, 1.0)  # in the order of ClassSummary
    parts = [np.where(identified, part.T, value).T for part, value in zip(latent, vacuous, strict=True)]
    summary = ClassSummary(*parts)
    return _scores(summary, summary.zeros())


def _scores(summary: ClassSummary, stderr: ClassSummary) -> Scores:
    """Return what each evidential rule ranks the classes by."""
    total = summary.plausibility.sum(axis=1, keepdims=True)
    return {
        "pessimistic": (summary.belief, stderr.belief),
        "optimistic": (summary.plausibility, stderr.plausibility),
        "pignistic": (summary.pignistic, stderr.pignistic),
        "plausibility": (summary.plausibility / total, stderr.plausibility / total),
    }
