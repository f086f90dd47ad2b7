"""What every reduction provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, TypeVar

from evsolve._util.arrays import Bools, Floats
from evsolve.inference.predictive.row_solver import RowSolver

Solver = TypeVar("Solver", bound=RowSolver)


class Reduction(ABC, Generic[Solver]):
    """Replaces the fit, for some rows, by an easier one that gives the same answers.

    The routes do not know that it happened. Threads share a reduction, so it keeps nothing of any one row.
    """

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.fit = solver.fit

    @staticmethod
    @abstractmethod
    def suits(solver: RowSolver) -> bool:
        """Tell whether the reduction can serve any row of this fit."""

    @abstractmethod
    def shares(self, features: Floats, wanted: Bools) -> Iterator[tuple[Solver, Bools]]:
        """Yield each replacement, with those of the wanted rows that it serves."""
