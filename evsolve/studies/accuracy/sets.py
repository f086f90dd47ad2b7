"""The sets of classes that a method answers with, and how they are measured."""

from typing import NamedTuple, Self

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.belief import PredictiveBelief
from evsolve.belief.decisions import best_likeliest_set
from evsolve.belief.scores import SetScores, discounted_accuracy

SET_RULES = ("plug-in", "pignistic", "interval dominance")
SET_MEASURES = (*SetScores._fields, "coverage_for_u65", "size_for_u65")


class Sets(NamedTuple):
    """The flags (rows, K) of the sets that a method gives when it is scored by u65, and by u80."""

    for_u65: Bools
    for_u80: Bools

    @classmethod
    def fixed(cls, kept: Bools) -> Self:
        """Return the sets of a method that chooses them in its own way, whatever the score."""
        return cls(kept, kept)

    @classmethod
    def best(cls, probabilities: Floats, preference: Floats) -> Self:
        """Return for each score the sets that maximise its expectation. `preference` settles ties."""
        sizes = np.arange(1, probabilities.shape[1] + 1)
        for_u65 = best_likeliest_set(probabilities, discounted_accuracy("u65", sizes), preference)
        for_u80 = best_likeliest_set(probabilities, discounted_accuracy("u80", sizes), preference)
        return cls(for_u65, for_u80)

    def measures(self, codes: Ints, weights: Floats) -> list[float]:
        """Return the `SET_MEASURES`. The plain coverage and size are those of the sets for u80."""
        for_u65 = SetScores.of(self.for_u65, codes, weights)
        for_u80 = SetScores.of(self.for_u80, codes, weights)
        return [*for_u80._replace(u65=for_u65.u65), for_u65.coverage, for_u65.size]


def predictive_sets(belief: PredictiveBelief) -> dict[str, Sets]:
    """Return the sets of each of the `SET_RULES`."""
    return {
        "plug-in": Sets.best(belief.plug_in, belief.plug_in),
        "pignistic": Sets.best(belief.summary.pignistic, belief.plug_in),
        "interval dominance": Sets.fixed(belief.interval_dominance().kept),
    }
