"""Values too far from the others to compute with, which release 0.1.0 took and its files may hold.

Once a value lies many orders of magnitude beyond the others, its distance no longer matters to the masses:
the least change of its coefficient gives its row any logit. Such a value can therefore be brought nearer.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from evsolve._util.arrays import Bools, Floats
from evsolve.tables.design import Design, PlainDesign

# Ratios of distances from a column's median. Masses move by about the reciprocal of a narrowed gap.
_WIDEST_GAP = 1e6
_WIDEST_RANGE = 1e10  # of several gaps together, beyond which rounding would lose the nearest values
_OUTLYING = 30.0


class Gap(NamedTuple):
    """A range of distances in which no training value of some columns lies."""

    columns: Bools
    middle: float  # distances up to this one stay as they are
    factor: float  # what those beyond the gap are multiplied by


@dataclass(frozen=True, eq=False)
class NarrowedDesign(PlainDesign):
    """The user's columns, with far values brought nearer in training rows and new rows alike."""

    centre: Floats
    spread: Floats  # the unit of distance in each column
    gaps: tuple[Gap, ...]  # the farthest first

    def matrix(self, variables: Floats, index: Any = None) -> Floats:
        """Return the variables with each distance beyond a gap shrunk by that gap's factor."""
        offsets = (variables - self.centre) / self.spread
        distances = np.abs(offsets)
        for gap in self.gaps:
            own = distances[:, gap.columns]
            distances[:, gap.columns] = np.maximum(np.minimum(own, gap.middle), gap.factor * own)
        nearer = self.centre + np.sign(offsets) * distances * self.spread
        return np.where(distances < np.abs(offsets), nearer, variables)


def narrowed(design: Design, variables: Floats) -> Design:
    """Return a design that narrows the wide gaps among these training values, or `design` if none is."""
    if not isinstance(design, PlainDesign):
        return design
    centre = np.quantile(variables, 0.5, axis=0, method="lower")
    offsets = np.abs(variables - centre)
    spread = np.array([_typical(column) for column in offsets.T])
    distances = offsets / spread

    # Columns that are outlying in the same row share their gaps, so that the row keeps its direction.
    outlying = (distances > _OUTLYING).astype(float)
    count, groups = connected_components(outlying.T @ outlying)
    gaps = [gap for group in range(count) for gap in _gaps(distances, groups == group)]
    if not gaps:
        return design
    return NarrowedDesign(design.encoder, centre, spread, tuple(gaps))


def _gaps(distances: Floats, columns: Bools) -> list[Gap]:
    """Return the wide gaps among the distances in these columns, the farthest first."""
    levels = np.unique(np.maximum(distances[:, columns], 1.0))
    wide = np.flatnonzero(levels[1:] > _WIDEST_GAP * levels[:-1])
    gaps = []
    for at in wide[::-1]:
        near, far = levels[at : at + 2]
        ratio = min(_WIDEST_GAP, _WIDEST_RANGE ** (1 / len(wide)))
        gaps.append(Gap(columns, middle=near * np.sqrt(ratio), factor=ratio * near / far))
    return gaps


def _typical(offsets: Floats) -> float:
    """Return the median offset above zero, so that a column of many ties is measured by its other values."""
    if not offsets.any():
        return 1.0
    return float(np.quantile(offsets[offsets > 0], 0.5, method="lower"))
