"""The routes for two outcomes, whose masses are integrals in one dimension."""

from collections import Counter
from functools import partial

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.inference.predictive import quadrature
from evsolve.inference.predictive.estimates import Estimates
from evsolve.inference.predictive.routes.base import Route
from evsolve.inference.predictive.runs import run_masses
from evsolve.inference.predictive.series import with_series


class Quadrature(Route):
    """Solve a problem at each node of an adaptive rule."""

    def estimate(self, features: Floats, centre: Floats, solved: Counter[str]) -> Estimates:
        queries = self.fit.queries(features)
        solve, query_error = self._integrand(queries, solved)
        sides = quadrature.integrate_sides(self.fit, solve, queries, self.solver.plug_in.training.totals)
        # A query's error is shared between its two sides.
        sides = sides._replace(error=sides.error + query_error.repeat(2) / 2)
        return run_masses(sides, self.fit.family.link, centre)

    def _integrand(self, queries: Floats, solved: Counter[str]) -> tuple[quadrature.Solve, Floats]:
        """Return what gives the sides' possibilities, and the error that it adds to each query's masses."""
        if self.solver.solver.mode == "normal":
            return partial(self._solve_in_order, queries, solved), np.zeros(len(queries))
        return partial(self._solve, queries, solved), np.zeros(len(queries))

    def _solve(self, queries: Floats, solved: Counter[str], sides: Ints, z: Floats) -> Floats:
        chain = self.solver.chain()
        possibility, counts = quadrature.side_possibilities(chain, queries, sides, z, quadrature.ACCURACY)
        solved.update(counts)
        return possibility

    def _solve_in_order(self, queries: Floats, solved: Counter[str], sides: Ints, z: Floats) -> Floats:
        """Take the least possibility among a side and those that it implies.

        A row above one threshold is above the earlier ones, and a row below it is below the later ones.
        The likelihood keeps thresholds in that order, but its normal approximation does not.
        """
        n_queries = self.fit.family.n_queries
        query, outcome = np.divmod(sides, 2)
        towards_implied = np.where(outcome == 0, 1, -1)
        possibility = self._solve(queries, solved, sides, z)
        for distance in range(1, n_queries):
            implied = query + distance * towards_implied
            same_row = implied // n_queries == query // n_queries
            if same_row.any():
                implied_sides = (2 * implied + outcome)[same_row]
                found = self._solve(queries, solved, implied_sides, z[same_row])
                possibility[same_row] = np.minimum(possibility[same_row], found)
        return possibility


class SeriesQuadrature(Quadrature):
    """On a long table a series gives the integrand, at the rows where its error is small enough."""

    def _integrand(self, queries: Floats, solved: Counter[str]) -> tuple[quadrature.Solve, Floats]:
        return with_series(self.solver, queries, partial(self._solve, queries, solved))
