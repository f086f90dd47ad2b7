"""The Monte Carlo routes, which differ in their control variate.

A control variate is a cheap function of the draw that follows the exact possibilities. It is averaged over
many draws, and exact solves are needed only for its difference from them.
"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.inference.predictive.control import Control
from evsolve.inference.predictive.estimates import Estimates
from evsolve.inference.predictive.monte_carlo import FEWEST_DRAWS, USUAL_DRAWS, ControlVariate, MonteCarlo
from evsolve.inference.predictive.planes import Planes, solve_first
from evsolve.inference.predictive.routes.base import Route
from evsolve.inference.predictive.row_solver import RowSolver
from evsolve.inference.predictive.series import Series
from evsolve.solvers.base import Chain
from evsolve.solvers.newton.batched import FullNewton, QuasiNewton

_CUBIC_COST = 200.0  # of an exact draw, against one of that control
_PATIENCE = (USUAL_DRAWS, 2 * USUAL_DRAWS, np.inf)  # exact draws under each set of planes
_MOST_LEFT = 1 / 3  # of a row's first problems: the share that quasi-Newton steps may leave unsolved
_FIRST_STREAM = 5  # of a seed, for the draws under planes; the lower ones have other uses


@dataclass(frozen=True)
class Rows:
    """Some rows to average, as `Route.estimate` gets them. A `rival` is averaged on the same draws."""

    features: Floats
    centre: Floats
    solved: Counter[str]
    rival: RowSolver | None = None

    def one_by_one(self) -> Iterator["Rows"]:
        for at in range(len(self.features)):
            yield replace(self, features=self.features[at : at + 1], centre=self.centre[at : at + 1])


class MonteCarloRoute(Route):
    def estimate(self, features: Floats, centre: Floats, solved: Counter[str]) -> Estimates:
        averages = self.averages(Rows(features, centre, solved))
        return Estimates.joined(average.run() for average in averages)

    @abstractmethod
    def averages(self, rows: Rows) -> Iterator[MonteCarlo]:
        """Yield averages that cover the rows in order.

        Run each before taking the next, since they share the solver's warm starts.
        """

    def _average(
        self, rows: Rows, control: ControlVariate | None, seed: Any, own_chain: Chain | None = None
    ) -> MonteCarlo:
        solver = self.solver
        exact = solver.solver_at(rows.features, rows.solved, solver.averaged_accuracy, own_chain)
        rival = None
        if rows.rival is not None:
            rival = rows.rival.solver_at(rows.features, Counter(), solver.averaged_accuracy)
        totals = solver.plug_in.training.totals
        return MonteCarlo(exact, control, rows.centre, totals, solver.tol, seed, rival)


class NoControl(MonteCarloRoute):
    """In normal mode a draw costs no more than a control would."""

    def averages(self, rows: Rows) -> Iterator[MonteCarlo]:
        yield self._average(rows, None, self.solver.seed)


class CubicControl(MonteCarloRoute):
    """For a regular fit: the normal approximation, corrected for skewness.

    On a long table the control's error has a bound, and where that is small no exact draw is made.
    """

    def averages(self, rows: Rows) -> Iterator[MonteCarlo]:
        queries = self.fit.queries(rows.features)
        expansion = self.solver.expansion
        control = ControlVariate(Control(self.fit, queries, expansion), _CUBIC_COST)
        if expansion:
            control = control._replace(error=Series.of(self.fit, queries).error)
        yield self._average(rows, control, self.solver.seed)


class PlanesControl(MonteCarloRoute):
    """Where the normal approximation is no guide, as on separated data: planes from solved problems."""

    def averages(self, rows: Rows) -> Iterator[MonteCarlo]:
        for row in rows.one_by_one():
            self.solver.chain().forget()
            yield self._average_of_row(row)

    def _average_of_row(self, row: Rows) -> MonteCarlo:
        """An average that proves slow starts again on fresh draws, with the planes that it has made."""
        solver = self.solver
        # What quasi-Newton steps solve would add no plane.
        chain = Chain([each for each in solver.chain().solvers if not isinstance(each, QuasiNewton)])
        in_chain = [each for each in chain.solvers if isinstance(each, FullNewton)]
        plane_maker = in_chain[0] if in_chain else FullNewton(self.fit)
        query = self.fit.queries(row.features)
        solve_first(plane_maker, query, row.centre, solver.averaged_accuracy, solver.seed)

        for stream, patience in enumerate(_PATIENCE, _FIRST_STREAM):
            planes = Planes(plane_maker)
            control = ControlVariate(planes, planes.cost_ratio, smooth=False)
            average = self._average(row, control, (solver.seed, stream), chain)
            # An outside solver adds no planes, so a new start would gain nothing.
            if not in_chain or average.settles_within(patience):
                break
        return average


class CubicThenPlanes(PlanesControl):
    """Where the normal approximation guides some rows and not others. Planes follow where it does not."""

    def _average_of_row(self, row: Rows) -> MonteCarlo:
        query = self.fit.queries(row.features)
        control = ControlVariate(Control(self.fit, query, None), _CUBIC_COST)
        average = self._average(row, control, self.solver.seed, self.solver.chain())
        if self._is_guided(average):
            return average
        return super()._average_of_row(row)

    @abstractmethod
    def _is_guided(self, average: MonteCarlo) -> bool:
        """Make some draws under the normal approximation, and tell whether to go on with it."""


class LassoControl(CubicThenPlanes):
    """Under l1 the normal approximation holds the zeros, and fails where many of them would move."""

    def _is_guided(self, average: MonteCarlo) -> bool:
        return average.settles_within(USUAL_DRAWS)


class SteepControl(CubicThenPlanes):
    """For nearly separated data under a weak ridge.

    At a row deep inside its class the loss rises far faster than the normal approximation says. That shows
    at once, since quasi-Newton steps start from it and do not converge.
    """

    def _is_guided(self, average: MonteCarlo) -> bool:
        quasi_newton = self.solver.chain().solvers[0]
        if not isinstance(quasi_newton, QuasiNewton):  # the user named an outside solver
            return True
        before = quasi_newton.n_left
        if average.settles_within(FEWEST_DRAWS):
            return True
        n_problems = FEWEST_DRAWS * (self.solver.n_classes - 1)
        return quasi_newton.n_left - before <= _MOST_LEFT * n_problems
