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
from evsolve.inference.coefficients import finite_coefficients
from evsolve.inference.fitting import fit_model
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.predictive.predictor import Predictor
from evsolve.inference.tuning import tuned
from evsolve.model.families.base import Family
from evsolve.solvers.registry import SolverChoice
from evsolve.studies.accuracy.rivals import Rivals
from evsolve.studies.accuracy.splits import Preparation, Sampler, Table
from evsolve.studies.jobs.repetitions import Repetition

LATENT, RIVAL = "latent", "rival"
SET_RULES = ("plug-in", "pignistic", "interval dominance")  # the first two by partial classification
IMPRECISION = 0.8
LATENT_RULES = ("pessimistic", "optimistic", "pignistic")  # its normalised plausibilities are the plug-in


class Outcome(NamedTuple):
    curves: Floats  # (methods, rejection rates)
    sets: Floats  # (set methods, scores)
    test_size: float
    separated: bool
    absent_classes: int
    unidentified_share: float  # of the test observations, which get ignorance
    seconds: float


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
    def methods(self) -> list[tuple[str, str]]:
        """The mode and the rule of each curve."""
        evidential = [(mode, rule) for mode in self.modes for rule in RULES]
        latent = [(LATENT, rule) for rule in LATENT_RULES if self.family.name == "logit"]
        return evidential + latent + [(RIVAL, name) for name in self.rivals]

    @property
    def set_methods(self) -> list[tuple[str, str]]:
        """Those of each way to choose sets of classes."""
        evidential = [(mode, rule) for mode in self.modes for rule in SET_RULES]
        able = [
            name for name, rival in self.rivals.items() if rival is None or hasattr(rival, "predict_proba")
        ]
        return evidential + [(RIVAL, name) for name in able]

    def run(self, repetition: Repetition) -> Outcome:
        with config_context(**self.sklearn_config):
            return self._outcome(repetition)

    def _outcome(self, repetition: Repetition) -> Outcome:
        start = time.perf_counter()
        training, test, features, plug_in, seed = self.prepare(repetition)
        known, sets = plug_in.fit.coordinates.identified(features), {}
        scores = {LATENT: _latent_scores(plug_in, features, known)} if self.family.name == "logit" else {}
        for solver in self.solvers:
            belief = Predictor(plug_in, solver, self.tol, seed, self.draws).beliefs(
                features, np.arange(self.family.n_classes)
            )
            scores[solver.mode] = _predictive_scores(belief)
            chosen = (belief.partial_classification(IMPRECISION, rule) for rule in SET_RULES[:2])
            sets[solver.mode] = dict(
                zip(SET_RULES, (each.kept for each in (*chosen, belief.interval_dominance())), strict=True)
            )
        rivals, scores[RIVAL], sets[RIVAL] = Rivals(plug_in, features, training, test.rows, seed), {}, {}
        for name, classifier in self.rivals.items():
            found, own = rivals.predict(name, classifier)
            scores[RIVAL][name] = found, np.zeros_like(found)
            sets[RIVAL][name] = (
                best_leading_set(found.clip(0), IMPRECISION, found.clip(0)) if own is None else own
            )
        curves = [
            error_reject_curve(
                *scores[mode][rule], test.codes, test.weights, None if mode == RIVAL else belief.plug_in
            )
            for mode, rule in self.methods
        ]
        return Outcome(
            curves=np.array(curves),
            sets=np.array(
                [SetScores.of(sets[mode][rule], test.codes, test.weights) for mode, rule in self.set_methods]
            ),
            test_size=float(test.weights.sum()),
            separated=plug_in.fit.separation is not None,
            absent_classes=self.family.n_classes - len(np.unique(training.codes)),
            unidentified_share=float(np.average(~known, weights=test.weights)),
            seconds=time.perf_counter() - start,
        )

    def prepare(self, repetition: Repetition) -> tuple[Table, Table, Floats, PlugIn, int]:
        """The training and test parts, the test features, the fit that the modes share, and a seed.

        That seed differs between repetitions, so that Monte Carlo error averages out and shows in the bands.
        """
        random = np.random.default_rng([self.seed, *repetition])
        seed = int(random.integers(2**31))
        training, test = self.sampler.split(repetition.training_size, random)
        evidence, features = self.preparation.apply(training, test, seed)
        rows, prior = evidence.training, tuned(evidence.training, evidence.prior)
        fit = fit_model(rows, prior, self.solvers[0])
        if "normal" in self.modes and fit.likelihood.smooth and not fit.regular:
            raise SeparationError(
                f"Training set {repetition.number} of size {repetition.training_size} is separated or lacks "
                "a class, so the normal approximation does not exist there, and leaving it out would bias "
                "the curves; use soft targets, exact mode alone or larger training sets."
            )
        return training, test, features, PlugIn(fit, rows, prior), seed

    def check(self, repetition: Repetition) -> None:
        with config_context(**self.sklearn_config):
            self.prepare(repetition)


Scores = dict[str, tuple[Floats, Floats]]  # by rule: one minus the expected 0-1 loss, and its standard error


def _scores(summary: ClassSummary, stderr: ClassSummary) -> Scores:
    total = summary.plausibility.sum(axis=1, keepdims=True)
    return {
        "pessimistic": (summary.belief, stderr.belief),
        "optimistic": (summary.plausibility, stderr.plausibility),
        "pignistic": (summary.pignistic, stderr.pignistic),
        "plausibility": (summary.plausibility / total, stderr.plausibility / total),
    }


def _predictive_scores(belief: PredictiveBelief) -> Scores:
    return {"plug-in": (belief.plug_in, np.zeros_like(belief.plug_in))} | _scores(
        belief.summary, belief.summary_stderr
    )


def _latent_scores(plug_in: PlugIn, features: Floats, known: Bools) -> Scores:
    """Where the data do not identify a row, the coefficients are arbitrary, so it gets ignorance here too."""
    fit, training = plug_in.fit, plug_in.training
    coefficients = finite_coefficients(fit)
    intercepts, slopes = coefficients[:, 0], coefficients[:, 1:]
    mean = np.average(training.features, axis=0, weights=training.weights)
    summary = latent_belief(features - mean, slopes, intercepts + slopes @ mean).summary
    vacuous = 0.0, 1.0, 1 / fit.likelihood.n_classes, 1.0
    summary = ClassSummary(*(np.where(known, a.T, b).T for a, b in zip(summary, vacuous, strict=True)))
    return _scores(summary, summary.zeros())
