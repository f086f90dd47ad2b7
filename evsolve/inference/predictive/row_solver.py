"""A fit together with the settings and solvers that answer its rows' problems."""

import threading
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.predictive.strata import Possibility
from evsolve.model.families.base import Expansion
from evsolve.model.fitted import Fit
from evsolve.solvers.base import Chain
from evsolve.solvers.precise import PreciseNewton
from evsolve.solvers.registry import SolverChoice

POSSIBILITY_ACCURACY = 8e-8  # of a possibility that the user sees
_COARSEST_TOL = 1e-2  # a larger `tol` loosens the solves no further


@dataclass(frozen=True)
class RowSolver:
    """What routes and reductions work with. Rows are encoded, in the user's units."""

    plug_in: PlugIn
    solver: SolverChoice
    tol: float
    seed: int
    draws: int | None = None  # of the plain estimator
    n_jobs: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields alone, since compiled programs cannot be pickled."""
        return type(self), (self.plug_in, self.solver, self.tol, self.seed, self.draws, self.n_jobs)

    @property
    def fit(self) -> Fit:
        return self.plug_in.fit

    @property
    def n_classes(self) -> int:
        return self.fit.likelihood.n_classes

    @property
    def on_runs(self) -> bool:
        """Whether the masses come from quadrature, and so lie on runs of neighbouring classes."""
        return self.fit.family.n_outcomes == 2 and not self.draws and not self.plug_in.prior.random

    @property
    def may_take_shortcuts(self) -> bool:
        """Whether anything may replace exact solves. A user who names a solver or `draws` wants each one."""
        return self.solver.batched and self.solver.mode == "exact" and not self.draws

    @property
    def expansion(self) -> Expansion | None:
        """The series that replaces exact solves on long tables, or None where there is none to use."""
        return self.fit.expansion if self.may_take_shortcuts else None

    @property
    def averaged_accuracy(self) -> float:
        """The accuracy of each possibility in an average. The error left in the average is far smaller."""
        return 0.5 * min(self.tol, _COARSEST_TOL)

    def chain(self) -> Chain:
        """Return the calling thread's solvers, which are kept so that programs are compiled once."""
        if not hasattr(self._local, "chain"):
            self._local.chain = self.solver.chain(self.fit, prune=self.draws is None)
        return self._local.chain

    @cached_property
    def precise(self) -> PreciseNewton | None:
        """The last resort of evsolve's own solver, where it has one."""
        return PreciseNewton.of(self.fit) if self.solver.batched else None

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()

    def possibility(self, row: Floats, log_u: Floats) -> Floats:
        """Return the classes' possibilities (draws, K) at one row (1, features)."""
        if not self.fit.coordinates.identified(row)[0]:
            return np.ones((len(log_u), self.n_classes))
        solve = self.solver_at(row, Counter(), POSSIBILITY_ACCURACY)
        return solve(np.zeros(1, np.int64), log_u[None])[0]

    def solver_at(
        self, features: Floats, solved: Counter[str], accuracy: float, own_chain: Chain | None = None
    ) -> Possibility:
        """Return a function that gives the classes' possibilities at any of these rows.

        It adds to `solved` the problems that each solver answers. With `own_chain` there is one row, whose
        warm starts that chain keeps from call to call.
        """
        family = self.fit.family
        queries = self.fit.queries(features)
        rank = queries.shape[1]
        by_row = queries.reshape(len(features), -1, rank)

        def solve(positions: Ints, log_u: Floats) -> Floats:
            chosen = by_row[positions].reshape(-1, rank)
            chain = own_chain or self.chain()
            solutions = chain.attempt(chosen, family.posed(log_u), accuracy, resume=own_chain is not None)
            if self.precise is not None:
                self.precise.complete(features[positions], log_u, accuracy, solutions)
            chain.checked(solutions)
            solved.update(solutions.answered_by)
            return family.of_classes(solutions.possibility)

        return solve
