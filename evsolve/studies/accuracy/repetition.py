"""One repetition of the study: draw, fit, predict, and trace the curve of every rule."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats
from evsolve.belief import ClassSummary, PredictiveBelief
from evsolve.belief.decisions import RULES
from evsolve.belief.latent import latent_belief
from evsolve.errors import SeparationError
from evsolve.inference.coefficients import finite_coefficients
from evsolve.inference.fitting import fit_model
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.predictive.predictor import Predictor
from evsolve.model.families.base import Family
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import TrainingSet
from evsolve.model.priors import Prior
from evsolve.solvers.registry import SolverChoice
from evsolve.studies.accuracy.curves import error_reject_curve
from evsolve.studies.accuracy.splits import Part, Sampler

LATENT = "latent"
LATENT_RULES = ("pessimistic", "optimistic", "pignistic")  # its normalised plausibilities are the plug-in


class Repetition(NamedTuple):
    training_size: int
    number: int  # from 1

    def __str__(self) -> str:
        return f"n{self.training_size}-{self.number:04d}"


class Outcome(NamedTuple):
    curves: Floats  # (methods, rejection rates)
    test_size: float
    separated: bool
    absent_classes: int
    unidentified_share: float  # of the test observations, which get ignorance
    seconds: float


@dataclass(frozen=True)
class Experiment:
    """All that a repetition depends on. Its draws depend on neither the other repetitions nor the mode."""

    sampler: Sampler
    family: Family
    solvers: tuple[SolverChoice, ...]  # one for each mode
    soft_targets: bool
    prior: Prior
    tol: float
    seed: int
    draws: int | None

    @property
    def modes(self) -> list[str]:
        return [solver.mode for solver in self.solvers]

    @property
    def methods(self) -> list[tuple[str, str]]:
        """The mode and the rule of each curve."""
        evidential = [(mode, rule) for mode in self.modes for rule in RULES]
        return evidential + [(LATENT, rule) for rule in LATENT_RULES]

    def run(self, repetition: Repetition) -> Outcome:
        start = time.perf_counter()
        training, test, plug_in, seed = self.prepare(repetition)
        fit = plug_in.fit
        known = fit.coordinates.identified(test.features)
        scores = {LATENT: _latent_scores(fit, training, test, known)}
        for solver in self.solvers:
            belief = Predictor(plug_in, solver, self.tol, seed, self.draws).beliefs(
                test.features, np.arange(self.family.n_classes)
            )
            scores[solver.mode] = _predictive_scores(belief)
        curves = [
            error_reject_curve(*scores[mode][rule], test.codes, test.weights, belief.plug_in)
            for mode, rule in self.methods
        ]
        return Outcome(
            curves=np.array(curves),
            test_size=float(test.weights.sum()),
            separated=fit.separation is not None,
            absent_classes=self.family.n_classes - len(np.unique(training.codes)),
            unidentified_share=float(np.average(~known, weights=test.weights)),
            seconds=time.perf_counter() - start,
        )

    def prepare(self, repetition: Repetition) -> tuple[Part, Part, PlugIn, int]:
        """The training and test parts, the fit that the modes share, and a seed for the Monte Carlo draws.

        That seed differs between repetitions, so that Monte Carlo error averages out and shows in the bands.
        """
        random = np.random.default_rng([self.seed, *repetition])
        seed = int(random.integers(2**31))
        training, test = self.sampler.split(repetition.training_size, random)
        rows = TrainingSet.of(*training, self.family, self.soft_targets)
        fit = fit_model(rows, self.prior, self.solvers[0])
        if "normal" in self.modes and fit.likelihood.smooth and not fit.regular:
            raise SeparationError(
                f"Training set {repetition.number} of size {repetition.training_size} is separated or lacks "
                "a class, so the normal approximation does not exist there, and leaving it out would bias "
                "the curves; use soft targets, exact mode alone or larger training sets."
            )
        return training, test, PlugIn(fit, rows, self.prior), seed

    def check(self, repetition: Repetition) -> None:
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


def _latent_scores(fit: Fit, training: Part, test: Part, known: Bools) -> Scores:
    """Where the data do not identify a row, the coefficients are arbitrary, so it gets ignorance here too."""
    coefficients = finite_coefficients(fit)
    intercepts, slopes = coefficients[:, 0], coefficients[:, 1:]
    mean = np.average(training.features, axis=0, weights=training.weights)
    summary = latent_belief(test.features - mean, slopes, intercepts + slopes @ mean).summary
    vacuous = 0.0, 1.0, 1 / fit.likelihood.n_classes, 1.0
    summary = ClassSummary(*(np.where(known, a.T, b).T for a, b in zip(summary, vacuous, strict=True)))
    return _scores(summary, summary.zeros())
