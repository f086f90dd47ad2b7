"""The routes that take no shortcut: total ignorance, and the paper's mean over independent draws."""

from collections import Counter

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.inference.predictive.draws import REPLICATES, independent_draws
from evsolve.inference.predictive.estimates import Estimates, vacuous_quantities
from evsolve.inference.predictive.routes.base import Route
from evsolve.inference.predictive.row_solver import POSSIBILITY_ACCURACY
from evsolve.inference.predictive.runs import vacuous_runs
from evsolve.inference.predictive.tally import add_draws, new_tallies, replicates


class Vacuous(Route):
    """For rows about which the data say nothing: all the mass is on the set of all classes."""

    def estimate(self, features: Floats, centre: Floats, solved: Counter[str]) -> Estimates:
        if self.solver.on_runs:
            return vacuous_runs(len(features), self.solver.n_classes)
        return vacuous_quantities(len(features), self.solver.n_classes)


class PlainDraws(Route):
    """(36) as the paper has it: the mean over `draws` independent draws, each solved in full."""

    def estimate(self, features: Floats, centre: Floats, solved: Counter[str]) -> Estimates:
        count = self.solver.draws
        assert count is not None
        n_rows = len(features)
        tallies = self._tally(features, count, solved)

        # Draws are dealt to the replicates in turn, so the first may have one more, and the last none.
        sizes = (count + np.arange(REPLICATES)[::-1]) // REPLICATES
        used = sizes > 0
        sums = replicates(tallies, np.full(n_rows, REPLICATES), self.solver.n_classes)[:, used]
        sizes = sizes[used, None]

        mean = sums.sum(axis=1) / count
        squares = (sizes * (sums / sizes - mean[:, None]) ** 2).sum(axis=1)
        stderr = np.sqrt(squares / (count * (len(sizes) - 1)))
        return Estimates(mean.clip(0.0, 1.0), stderr, np.full(n_rows, count))

    def _tally(self, features: Floats, count: int, solved: Counter[str]) -> Floats:
        """Return each row's sums over the draws."""
        solve = self.solver.solver_at(features, solved, POSSIBILITY_ACCURACY)
        tallies = new_tallies(len(features), self.solver.n_classes)
        for log_u in independent_draws(self.fit.family.n_outcomes, self.solver.seed, count):
            # Draws of weight zero fill up the last round of replicates.
            padding = (0, -len(log_u) % REPLICATES)
            weights = np.pad(np.ones(len(log_u)), padding)[None]
            for position in range(len(features)):
                row: Ints = np.array([position])
                possibility = np.pad(solve(row, log_u[None]), [(0, 0), padding, (0, 0)])
                add_draws(tallies, row, possibility, weights)
        return tallies
