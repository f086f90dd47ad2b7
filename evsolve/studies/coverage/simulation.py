"""One repetition of the coverage study: draw rows, label them several times, fit and predict."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.inference.intervals import probability_intervals
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.predictive.predictor import Predictor
from evsolve.inference.profiles.cut import Cut
from evsolve.inference.simulation import fits_to
from evsolve.model.likelihood import TrainingSet, build_likelihood
from evsolve.studies.jobs.repetitions import Repetition

LABELLINGS = 5  # training sets that share their rows
BELIEF, INTERVAL = "[belief, plausibility]", "probability interval"
_SLACK = 1e-9


class Coverages(NamedTuple):
    """For each labelling. A mode that does not exist for a training set has NaN."""

    held: Floats  # (labellings, modes, kinds): the share of test rows and classes
    width: Floats
    separated: Floats  # (labellings,)


@dataclass(frozen=True)
class Simulation:
    truth: Predictor
    modes: tuple[str, ...]
    features: Floats  # the rows to test at
    weights: Floats
    test_rows: int
    cut: Cut

    def run(self, repetition: Repetition) -> Coverages:
        truth, random = self.truth, np.random.default_rng([self.truth.seed, *repetition])
        table, prior = truth.plug_in.training, truth.plug_in.prior
        features = table.features[
            random.choice(len(table.codes), repetition.training_size, p=table.weights / table.weights.sum())
        ]
        at = self.features[
            random.choice(len(self.features), self.test_rows, p=self.weights / self.weights.sum())
        ]
        drawn = random.multinomial(1, truth.point(features), (LABELLINGS, len(features))).argmax(axis=2)
        samples = [
            TrainingSet.of(features, codes, np.ones(len(codes)), table.family, table.smoothing is not None)
            for codes in drawn
        ]
        fits = fits_to(
            *build_likelihood(samples[0], prior), np.array([each.counts(slice(None)) for each in samples])
        )

        held, width = np.full((2, LABELLINGS, len(self.modes), 2), np.nan)
        true = truth.point(at)
        plug_ins = [PlugIn(fit, sample, prior) for fit, sample in zip(fits, samples, strict=True)]
        for (number, plug_in), (place, mode) in product(enumerate(plug_ins), enumerate(self.modes)):
            if mode == "normal" and not plug_in.fit.regular:
                continue
            seed = int(np.random.default_rng([truth.seed, *repetition, number]).integers(2**31))
            predictor = replace(
                truth, plug_in=plug_in, solver=truth.solver.in_mode(mode), seed=seed, n_jobs=1
            )
            summary = predictor.beliefs(at, np.arange(table.n_classes)).summary
            for kind, (lower, upper) in enumerate(
                [summary[:2], probability_intervals(predictor, at, self.cut)]
            ):
                held[number, place, kind] = ((lower - _SLACK <= true) & (true <= upper + _SLACK)).mean()
                width[number, place, kind] = (upper - lower).mean()
        return Coverages(
            held, width, np.array([plug_in.fit.separation is not None for plug_in in plug_ins], float)
        )
