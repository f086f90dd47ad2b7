"""One repetition of the study: draw, fit, predict, and score every rule and rival."""

import time
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context

from evsolve._util.arrays import Floats
from evsolve.belief.decisions import RULES
from evsolve.belief.scores import error_reject_curve
from evsolve.studies.accuracy.curves import LATENT, LATENT_RULES, PLUG_IN, RIVAL
from evsolve.studies.accuracy.models import Prepared, Scores, StudiedModel, latent_scores, predictive_scores
from evsolve.studies.accuracy.rivals import Rivals, has_curve, has_sets
from evsolve.studies.accuracy.sets import SET_RULES, Sets, predictive_sets
from evsolve.studies.jobs.repetitions import Repetition

Method = tuple[str, str]  # a mode and a rule


class Outcome(NamedTuple):
    """What one repetition found. The facts of the draw are about the main model."""

    curves: Floats  # (methods, rejection rates)
    sets: Floats  # (set methods, set measures)
    test_size: float
    separated: bool
    absent_classes: int
    unidentified_share: float  # of the test observations, which get ignorance
    seconds: float


@dataclass(frozen=True)
class Experiment:
    """All that a repetition depends on. Its draws depend on neither the other repetitions nor the models."""

    main: StudiedModel
    variants: tuple[StudiedModel, ...]
    rivals: dict[str, Any]
    conformal_level: float
    standardize: bool  # whether the ridge rivals do
    seed: int
    sklearn_config: dict[str, Any]  # the caller's, which neither joblib nor Dask passes to a worker

    @property
    def models(self) -> list[StudiedModel]:
        return [self.main, *self.variants]

    @property
    def methods(self) -> list[Method]:
        """The mode and the rule of each curve."""
        methods = list(product(self._modes, RULES))
        if self.main.has_latent_belief:
            methods += [(LATENT, rule) for rule in LATENT_RULES]
        return methods + [(RIVAL, name) for name, rival in self.rivals.items() if has_curve(name, rival)]

    @property
    def set_methods(self) -> list[Method]:
        """The mode and the rule of each way to choose sets of classes."""
        methods = list(product(self._modes, SET_RULES))
        return methods + [(RIVAL, name) for name, rival in self.rivals.items() if has_sets(rival)]

    @property
    def _modes(self) -> list[str]:
        """The main model's modes, and then the names of the variants."""
        modes: list[str] = []
        for model in self.models:
            modes.extend(model.solvers)
        return modes

    def run(self, repetition: Repetition) -> Outcome:
        """Run one repetition. This is what a worker calls."""
        with config_context(**self.sklearn_config):
            return self._outcome(repetition)

    def check(self, repetition: Repetition) -> None:
        """Fit the models that need the normal approximation, to raise early what `run` would raise."""
        with config_context(**self.sklearn_config):
            for model in self.models:
                if model.needs_normal_approximation:
                    model.prepare(self.seed, repetition)

    def _outcome(self, repetition: Repetition) -> Outcome:
        start = time.perf_counter()
        prepared = [model.prepare(self.seed, repetition) for model in self.models]
        main = prepared[0]
        test = main.test

        # Every method's scores and sets at the test rows, by mode and then by rule.
        scores: dict[str, Scores] = {}
        sets: dict[str, dict[str, Sets]] = {}
        tie_breakers: dict[str, Floats | None] = {RIVAL: None}
        scores[RIVAL], sets[RIVAL] = self._rival_predictions(main)
        for model, split in zip(self.models, prepared, strict=True):
            for mode, belief in model.beliefs(split).items():
                scores[mode] = predictive_scores(belief)
                sets[mode] = predictive_sets(belief)
                tie_breakers[mode] = belief.plug_in
        if self.main.has_latent_belief:
            scores[LATENT] = latent_scores(main)
            tie_breakers[LATENT], _ = scores[self._modes[0]][PLUG_IN]

        curves = [
            error_reject_curve(*scores[mode][rule], test.codes, test.weights, tie_breakers[mode])
            for mode, rule in self.methods
        ]
        set_measures = [
            sets[mode][rule].measures(test.codes, test.weights) for mode, rule in self.set_methods
        ]
        return Outcome(
            curves=np.array(curves),
            sets=np.array(set_measures),
            test_size=float(test.weights.sum()),
            separated=main.fit.plug_in.fit.separation is not None,
            absent_classes=self.main.family.n_classes - len(np.unique(main.training.codes)),
            unidentified_share=float(np.average(~main.identified, weights=test.weights)),
            seconds=time.perf_counter() - start,
        )

    def _rival_predictions(self, split: Prepared) -> tuple[Scores, dict[str, Sets]]:
        """Return each rival's scores and sets. One with probabilities alone gets the best sets under them."""
        rivals = Rivals(
            own=split.fit,
            evidence=split.evidence,
            features=split.features,
            training=split.training,
            test_rows=split.test.rows,
            seed=split.seed,
            conformal_level=self.conformal_level,
            standardize=self.standardize,
        )
        scores: Scores = {}
        sets: dict[str, Sets] = {}
        for name, classifier in self.rivals.items():
            prediction = rivals.predict(name, classifier)
            if prediction.scores is not None:
                scores[name] = (prediction.scores, np.zeros_like(prediction.scores))
            if prediction.sets is not None:
                sets[name] = Sets.fixed(prediction.sets)
            elif prediction.scores is not None and has_sets(classifier):
                sets[name] = Sets.best(prediction.scores, prediction.scores)
        return scores, sets
