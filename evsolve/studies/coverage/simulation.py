"""One repetition of the coverage study: draw rows, label them several times, fit and predict."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.inference.intervals import probability_intervals
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.predictive.predictor import Predictor
from evsolve.inference.profiles.cut import Cut
from evsolve.inference.simulation import fits_to
from evsolve.model.likelihood import build_likelihood
from evsolve.model.training import TrainingSet
from evsolve.studies.jobs.repetitions import Repetition

LABELLINGS = 5  # training sets that share their rows
BELIEF = "[belief, plausibility]"
INTERVAL = "probability interval"
KINDS = (BELIEF, INTERVAL)
_SLACK = 1e-9  # by which rounding may put a true probability outside its interval


class Coverages(NamedTuple):
    """What each labelling of one draw of rows gave. A mode that does not exist for it has NaN."""

    held: Floats  # (labellings, modes, kinds): the share of test rows and classes covered
    width: Floats  # (labellings, modes, kinds): the mean width
    separated: Floats  # (labellings,)


@dataclass(frozen=True)
class Simulation:
    """All that a repetition of the coverage study depends on."""

    truth: Predictor
    modes: tuple[str, ...]
    features: Floats  # the rows to test at
    weights: Floats
    test_rows: int
    cut: Cut

    def run(self, repetition: Repetition) -> Coverages:
        """Draw training and test rows, fit several labellings, and check each fit's intervals."""
        random = np.random.default_rng([self.truth.seed, *repetition])
        table = self.truth.plug_in.training
        training_rows = _resample(table.features, table.weights, repetition.training_size, random)
        test_rows = _resample(self.features, self.weights, self.test_rows, random)
        plug_ins = self._fit_labellings(training_rows, random)
        true = self.truth.point(test_rows)

        shape = (LABELLINGS, len(self.modes), len(KINDS))
        held = np.full(shape, np.nan)
        width = np.full(shape, np.nan)
        for labelling, plug_in in enumerate(plug_ins):
            seed = int(np.random.default_rng([self.truth.seed, *repetition, labelling]).integers(2**31))
            for position, mode in enumerate(self.modes):
                if mode == "normal" and not plug_in.fit.regular:
                    continue
                for kind, (lower, upper) in enumerate(self._intervals(plug_in, mode, seed, test_rows)):
                    covered = (lower - _SLACK <= true) & (true <= upper + _SLACK)
                    held[labelling, position, kind] = covered.mean()
                    width[labelling, position, kind] = (upper - lower).mean()
        separated = np.array([plug_in.fit.separation is not None for plug_in in plug_ins], float)
        return Coverages(held, width, separated)

    def _fit_labellings(self, features: Floats, random: np.random.Generator) -> list[PlugIn]:
        """Draw the labels of these rows from the truth `LABELLINGS` times, and fit each with its options."""
        table = self.truth.plug_in.training
        prior = self.truth.plug_in.prior
        indicators = random.multinomial(1, self.truth.point(features), (LABELLINGS, len(features)))
        soft_targets = table.smoothing is not None
        samples = [
            TrainingSet.of(features, codes, np.ones(len(codes)), table.family, soft_targets)
            for codes in indicators.argmax(axis=2)
        ]
        counts = np.array([sample.counts(slice(None)) for sample in samples])
        fits = fits_to(*build_likelihood(samples[0], prior), counts)
        return [PlugIn(fit, sample, prior) for fit, sample in zip(fits, samples, strict=True)]

    def _intervals(self, plug_in: PlugIn, mode: str, seed: int, rows: Floats) -> list[tuple[Floats, Floats]]:
        """Return the lower and upper ends of each of the `KINDS` of interval, for each row and class."""
        solver = self.truth.solver.in_mode(mode)
        predictor = replace(self.truth, plug_in=plug_in, solver=solver, seed=seed, n_jobs=1)
        summary = predictor.beliefs(rows, np.arange(plug_in.training.n_classes)).summary
        lower, upper = probability_intervals(predictor, rows, self.cut)
        return [(summary.belief, summary.plausibility), (lower, upper)]


def _resample(features: Floats, weights: Floats, count: int, random: np.random.Generator) -> Floats:
    """Draw rows with replacement, in proportion to their weights."""
    return features[random.choice(len(features), count, p=weights / weights.sum())]
