"""The regular model that separated data leave, where the classes still overlap.

If no free direction moves a row's logits, the vanishing probabilities can go to zero whatever is asked of
those logits. The row's problems are then those of a fit that has a maximum, and get its quicker solver.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from evsolve._util.arrays import Bools, Floats, row_blocks
from evsolve.inference.predictive.reductions.base import Reduction, Share, Solver
from evsolve.inference.predictive.row_solver import RowSolver
from evsolve.model.fitted import Fit, Separation
from evsolve.solvers.newton.batched import QuasiNewton

UNMOVED = 1e-12  # the share of a row's logits that rounding can put along the free directions
PUSH = 1e4  # along the separating direction; the logits then keep eleven decimals
_OUT_OF_REACH = 300.0  # standard errors between a vanished probability and one that counts
_SAME_LOSS = 5e-9


class Overlap(Reduction[Solver]):
    @staticmethod
    def suits(solver: RowSolver) -> bool:
        likelihood = solver.fit.likelihood
        separation = solver.fit.separation
        if separation is None or likelihood.anchor_loss or not likelihood.smooth:
            return False
        return separation.free.shape[1] < likelihood.size

    def shares(self, features: Floats, wanted: Bools) -> Iterator[Share[Solver]]:
        rows = np.flatnonzero(wanted)
        rows = rows[self._determined(features[rows])]
        if len(rows) and self._regular is not None:
            yield Share(self._regular, rows, features[rows])

    def _determined(self, features: Floats) -> Bools:
        """Tell for each row whether the data determine all its logits."""
        likelihood = self.fit.likelihood
        assert self.fit.separation is not None
        determined = np.zeros(len(features), dtype=bool)
        for block in row_blocks(len(features), likelihood.n_classes * likelihood.size, fewest=1):
            maps = self.fit.logit_maps(features[block])
            moved = np.linalg.norm(maps @ self.fit.separation.free, axis=2)
            determined[block] = (moved <= UNMOVED * np.linalg.norm(maps, axis=2)).all(axis=1)
        return determined

    @cached_property
    def _regular(self) -> Solver | None:
        """The solver of the regular fit, or None where that would be inexact or no quicker."""
        separation = self.fit.separation
        assert separation is not None
        regular = _pinned_far_out(self.fit, separation)
        same_loss = abs(regular.loss - self.fit.loss) < _SAME_LOSS
        if not (same_loss and QuasiNewton.suits(regular) and _stays_separated(regular, separation)):
            return None
        return replace(self.solver, plug_in=replace(self.solver.plug_in, fit=regular))


def _pinned_far_out(fit: Fit, separation: Separation) -> Fit:
    """Return the fit moved far along the separating direction, with a penalty on every free direction."""
    coef = fit.coef + PUSH * separation.direction
    pins = separation.free.T * fit.likelihood.total_weight**0.5
    pinned = fit.likelihood.with_penalty(pins, pins @ coef)
    loss, _ = pinned.loss_and_gradient(coef)
    return replace(fit, likelihood=pinned, coef=coef, loss=loss, separation=None)


def _stays_separated(regular: Fit, separation: Separation) -> bool:
    """Tell whether no plausible move of the coefficients brings a vanished probability back."""
    margins = regular.family.margins(regular.likelihood)
    room = margins.values(regular.coef) / margins.lengths[:, None]
    return standard_errors_of(room[separation.vanishing], regular.covariance) > _OUT_OF_REACH


def standard_errors_of(room: Floats, covariance: Floats) -> float:
    """Return the fewest standard errors from zero of some margins, each for a unit of its row's length."""
    greatest_error = np.sqrt(2 * np.linalg.norm(covariance))  # of such a margin
    return float(room.min(initial=np.inf) / greatest_error)
