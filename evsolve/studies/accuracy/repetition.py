"""One repetition of the study: draw, fit, predict, and trace the curve of every rule."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context

from evsolve._util.arrays import Bools, Floats
from evsolve.belief import ClassSummary, PredictiveBelief
from evsolve.belief.decisions import RULES
from evsolve.belief.latent import latent_belief
from evsolve.belief.partial import best_leading_set
from evsolve.belief.scores import SetScores, error_reject_curve
from evsolve.errors import SeparationError
from evsolve.inference.coefficients import finite_coefficients, in_columns
from evsolve.inference.evidence import Evidence
from evsolve.inference.predictive.predictor import Predictor
from evsolve.model.families.base import Family
from evsolve.model.priors import Prior
from evsolve.solvers.registry import SolverChoice
from evsolve.studies.accuracy.fits import PartFit
from evsolve.studies.accuracy.rivals import Rivals
from evsolve.studies.accuracy.splits import Preparation, Sampler, Table
from evsolve.studies.jobs.repetitions import Repetition

LATENT = "latent"
RIVAL = "rival"
SET_RULES = ("plug-in", "pignistic", "interval dominance")  # the first two by partial classification
IMPRECISION = 0.8
LATENT_RULES = ("pessimistic", "optimistic", "pignistic")  # its normalised plausibilities are the plug-in

Scores = dict[str, tuple[Floats, Floats]]  # by rule: one minus the expected 0-1 loss, and its standard error
Sets = dict[str, Bools]  # by rule: which classes each row keeps


class Outcome(NamedTuple):
    """What one repetition found."""

    curves: Floats  # (methods, rejection rates)
    sets: Floats  # (set methods, scores)
    test_size: float
    separated: bool
    absent_classes: int
    unidentified_share: float  # of the test observations, which get ignorance
    seconds: float


class Prepared(NamedTuple):
    """One split, ready to predict. `evidence` and `features` have the design's columns."""

    training: Table
    test: Table
    evidence: Evidence
    features: Floats  # of the test rows
    model: PartFit  # which the modes share
    seed: int


@dataclass(frozen=True)
class Experiment:
    """All that a repetition depends on. Its draws depend on neither the other repetitions nor the mode."""

    sampler: Sampler
    preparation: Preparation
    family: Family
    solvers: tuple[SolverChoice, ...]  # one for each mode
    tol: float
    seed: int
    draws: int | None
    rivals: dict[str, Any]
    sklearn_config: dict[str, Any]  # the caller's, which neither joblib nor Dask passes to a worker

    @property
    def modes(self) -> list[str]:
        return [solver.mode for solver in self.solvers]

    @property
    def soft_targets(self) -> bool:
        return bool(self.preparation.options["soft_targets"])

    @property
    def is_linear(self) -> bool:
        """Whether the model has coefficients, as it does unless a kernel bends it."""
        return Prior(kernel=self.preparation.options.get("kernel")).is_linear

    @property
    def has_latent_belief(self) -> bool:
        return self.family.has_latent_belief and self.is_linear

    @property
    def methods(self) -> list[tuple[str, str]]:
        """The mode and the rule of each curve."""
        methods = [(mode, rule) for mode in self.modes for rule in RULES]
        if self.has_latent_belief:
            methods += [(LATENT, rule) for rule in LATENT_RULES]
        return methods + [(RIVAL, name) for name in self.rivals]

    @property
    def set_methods(self) -> list[tuple[str, str]]:
        """The mode and the rule of each way to choose sets of classes. A rival needs probabilities for it."""
        methods = [(mode, rule) for mode in self.modes for rule in SET_RULES]
        for name, classifier in self.rivals.items():
            if classifier is None or hasattr(classifier, "predict_proba"):
                methods.append((RIVAL, name))
        return methods

    def run(self, repetition: Repetition) -> Outcome:
        """Run one repetition. This is what a worker calls."""
        with config_context(**self.sklearn_config):
            return self._outcome(repetition)

    def _outcome(self, repetition: Repetition) -> Outcome:
        start = time.perf_counter()
        training, test, evidence, columns, model, seed = self.prepare(repetition)
        plug_in = model.plug_in
        features = model.encode(columns)
        identified = plug_in.fit.coordinates.identified(features)

        # Every method's scores and sets at the test rows, by mode and then by rule.
        scores: dict[str, Scores] = {}
        sets: dict[str, Sets] = {}
        if self.has_latent_belief:
            scores[LATENT] = _latent_scores(model, evidence, columns, identified)
        for solver in self.solvers:
            predictor = Predictor(plug_in, solver, self.tol, seed, self.draws)
            belief = predictor.beliefs(features, np.arange(self.family.n_classes))
            scores[solver.mode] = _predictive_scores(belief)
            sets[solver.mode] = _predictive_sets(belief)
        rivals = Rivals(model, evidence, columns, training, test.rows, seed)
        scores[RIVAL], sets[RIVAL] = self._rival_predictions(rivals)

        curves = []
        for mode, rule in self.methods:
            score, stderr = scores[mode][rule]
            tie_breaker = None if mode == RIVAL else belief.plug_in  # the same in both modes
            curves.append(error_reject_curve(score, stderr, test.codes, test.weights, tie_breaker))
        set_scores = [
            SetScores.of(sets[mode][rule], test.codes, test.weights) for mode, rule in self.set_methods
        ]
        return Outcome(
            curves=np.array(curves),
            sets=np.array(set_scores),
            test_size=float(test.weights.sum()),
            separated=plug_in.fit.separation is not None,
            absent_classes=self.family.n_classes - len(np.unique(training.codes)),
            unidentified_share=float(np.average(~identified, weights=test.weights)),
            seconds=time.perf_counter() - start,
        )

    def _rival_predictions(self, rivals: Rivals) -> tuple[Scores, Sets]:
        """Return each rival's scores and sets. One without sets of its own gets those of best utility."""
        scores: Scores = {}
        sets: Sets = {}
        for name, classifier in self.rivals.items():
            prediction = rivals.predict(name, classifier)
            scores[name] = (prediction.scores, np.zeros_like(prediction.scores))
            if prediction.sets is None:
                probabilities = prediction.scores.clip(0)
                sets[name] = best_leading_set(probabilities, IMPRECISION, probabilities)
            else:
                sets[name] = prediction.sets
        return scores, sets

    def prepare(self, repetition: Repetition) -> Prepared:
        """Draw a split, and fit the model to its training part.

        The seed differs between repetitions, so that Monte Carlo error averages out and shows in the bands.
        """
        random = np.random.default_rng([self.seed, *repetition])
        seed = int(random.integers(2**31))
        training, test = self.sampler.split(repetition.training_size, random)
        evidence, features = self.preparation.apply(training, test, seed)
        model = PartFit.of(evidence, self.solvers[0])
        fit = model.plug_in.fit
        if "normal" in self.modes and fit.likelihood.smooth and not fit.regular:
            raise SeparationError(
                f"Training set {repetition.number} of size {repetition.training_size} is separated or lacks "
                "a class, so the normal approximation does not exist there, and leaving it out would bias "
                "the curves; use soft targets, exact mode alone or larger training sets."
            )
        return Prepared(training, test, evidence, features, model, seed)

    def check(self, repetition: Repetition) -> None:
        """Draw and fit one training set without predicting, to raise early what `run` would raise."""
        with config_context(**self.sklearn_config):
            self.prepare(repetition)


def _scores(summary: ClassSummary, stderr: ClassSummary) -> Scores:
    """Return what each evidential rule ranks the classes by."""
    total = summary.plausibility.sum(axis=1, keepdims=True)
    return {
        "pessimistic": (summary.belief, stderr.belief),
        "optimistic": (summary.plausibility, stderr.plausibility),
        "pignistic": (summary.pignistic, stderr.pignistic),
        "plausibility": (summary.plausibility / total, stderr.plausibility / total),
    }


def _predictive_scores(belief: PredictiveBelief) -> Scores:
    plug_in: Scores = {"plug-in": (belief.plug_in, np.zeros_like(belief.plug_in))}
    return plug_in | _scores(belief.summary, belief.summary_stderr)


def _predictive_sets(belief: PredictiveBelief) -> Sets:
    return {
        "plug-in": belief.partial_classification(IMPRECISION, "plug-in").kept,
        "pignistic": belief.partial_classification(IMPRECISION, "pignistic").kept,
        "interval dominance": belief.interval_dominance().kept,
    }


def _latent_scores(model: PartFit, evidence: Evidence, features: Floats, identified: Bools) -> Scores:
    """Return the scores under the latent belief function, whose features are centred on the training set."""
    training = evidence.training
    coefficients = in_columns(finite_coefficients(model.plug_in.fit), model.evidence)
    intercepts = coefficients[:, 0]
    slopes = coefficients[:, 1:]
    mean = np.average(training.features, axis=0, weights=training.weights)
    latent = latent_belief(features - mean, slopes, intercepts + slopes @ mean).summary

    # Where the data do not identify a row, the coefficients are arbitrary, so it gets ignorance here too.
    vacuous = (0.0, 1.0, 1 / training.n_classes, 1.0)  # in the order of ClassSummary
    parts = [np.where(identified, part.T, value).T for part, value in zip(latent, vacuous, strict=True)]
    summary = ClassSummary(*parts)
    return _scores(summary, summary.zeros())
