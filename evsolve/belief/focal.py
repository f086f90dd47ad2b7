"""One mass function held as the list of its focal sets, so that a large frame needs no 2**K array."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evsolve.arrays import Bools, Floats, Ints
from evsolve.belief.batch import Batch
from evsolve.belief.labels import Labels
from evsolve.belief.masses import MassFunctions
from evsolve.belief.storage import ClassSummary, MassTables
from evsolve.belief.subsets import columns_of


class FocalMasses(MassFunctions):
    """Exact `masses` (sets,) on the distinct non-empty sets that `sets` (sets, K) flags; not checked."""

    def __init__(self, classes: Labels, sets: Bools, masses: Floats) -> None:
        self._sets, self._masses = sets, masses
        size = sets.sum(axis=1)
        summary = ClassSummary(
            belief=(masses * (size == 1))[None] @ sets,
            plausibility=np.minimum(masses[None] @ sets, 1.0),
            pignistic=(masses / size)[None] @ sets,
            ignorance=masses[size == len(classes)].sum(keepdims=True),
        )
        Batch.__init__(self, classes, summary, summary.zeros(), partial(_spread, sets, masses), single=True)

    def _focal_sets(self) -> tuple[Bools, Floats]:
        return self._sets, np.tile(self._masses, (len(self), 1))

    def _expectation(self, value_of_sets: Callable[[Bools], NDArray[Any]]) -> Floats:
        sets, masses = self._focal_sets()
        return np.tensordot(masses, np.asarray(value_of_sets(sets), dtype=float), 1)


def _spread(sets: Bools, masses: Floats, rows: Ints) -> MassTables:
    mass = np.zeros((len(rows), 1 << sets.shape[1]))
    mass[:, columns_of(sets)] = masses
    return MassTables.exact(mass)
