"""The training rows equal to a row, where the model leaves their logits free of all the others'.

A level of a lone category is such a group, and so is a cell of a table under every interaction. Without a
penalty the other rows keep their best fit whatever is asked of the group, so its counts are all the evidence.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evsolve._util.arrays import Bools, Floats, row_blocks
from evsolve.inference.fitting import fit_model
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.predictive.reductions.base import Reduction, Share, Solver
from evsolve.inference.predictive.row_solver import RowSolver
from evsolve.model.training import TrainingSet

_FEWEST_COLUMNS = 64  # with fewer, the whole model is about as quick as a new fit
_ROUNDING = 1e-11  # relative to the length of a row
_ROUGHLY = 1e-6  # likewise, in a first test that must pass every free group


class OwnGroup(Reduction[Solver]):
    @staticmethod
    def suits(solver: RowSolver) -> bool:
        layout = solver.fit.likelihood.layout
        if layout.n_columns < _FEWEST_COLUMNS or solver.plug_in.prior:
            return False
        return solver.fit.family.n_queries == 1  # thresholds would tie the groups together

    def shares(self, features: Floats, wanted: Bools) -> Iterator[Share[Solver]]:
        likelihood = self.fit.likelihood
        positions = np.flatnonzero(wanted)
        positions_by_counts = defaultdict(list)
        for block in row_blocks(len(positions), likelihood.n_rows, fewest=16):
            rows = self.fit.coordinates.transform(features[positions[block]])
            hopeful = self._may_be_free(rows)
            if not hopeful.any():
                continue
            rows = rows[hopeful]
            products = likelihood.unpack(rows @ likelihood.packed.design).T
            for position, row, own_products in zip(positions[block][hopeful], rows, products, strict=True):
                counts = self._counts_of_group(row, own_products)
                if counts is not None:
                    positions_by_counts[tuple(counts)].append(position)

        for group_counts, alike in positions_by_counts.items():
            yield Share(self._solver_for(np.array(group_counts)), np.array(alike), np.zeros((len(alike), 1)))

    def _may_be_free(self, rows: Floats) -> Bools:
        """Tell which rows pass the test of `_counts_of_group` on the first chunk of the training rows."""
        likelihood = self.fit.likelihood
        first_chunk = likelihood.packed.design[0, :, : likelihood.n_rows]  # without any padding
        shares = rows @ first_chunk / (rows**2).sum(axis=1, keepdims=True)
        from_zero_or_one = np.minimum(np.abs(shares), np.abs(shares - 1))
        return from_zero_or_one.max(axis=1) <= _ROUGHLY

    def _counts_of_group(self, row: Floats, products: Floats) -> Floats | None:
        """Return the count of each class among the training rows equal to this one, if they are free.

        `products` are the row's with each training row: how their logits move as coefficients move along it.
        The columns are uncorrelated, so if any direction moves the group alone, that one does.
        """
        packed = self.fit.likelihood.packed
        squared_length = row @ row
        moved = np.flatnonzero(np.abs(products) > _ROUNDING * squared_length)
        if not len(moved) or np.ptp(products[moved]) > _ROUNDING * squared_length:
            return None
        chunks, places = np.divmod(moved, packed.design.shape[2])
        if np.abs(packed.design[chunks, :, places] - row).max() > _ROUNDING * np.sqrt(squared_length):
            return None
        return np.asarray(packed.counts[chunks, :, places].sum(axis=0))

    def _solver_for(self, counts: Floats) -> Solver:
        """Return the solver of a model without slopes, fitted to these counts of the classes."""
        codes = np.flatnonzero(counts)
        training = TrainingSet(np.zeros((len(codes), 1)), codes, counts[codes], None, self.fit.family)
        prior = self.solver.plug_in.prior
        fit = fit_model(training, prior, self.solver.solver)
        return replace(self.solver, plug_in=PlugIn(fit, training, prior))
