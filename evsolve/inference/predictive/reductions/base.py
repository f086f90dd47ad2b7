"""What every reduction provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.inference.predictive.row_solver import RowSolver

Solver = TypeVar("Solver", bound=RowSolver)


@dataclass(frozen=True)
class Share(Generic[Solver]):
    """Some rows, and the solver that is to answer them."""

    solver: Solver
    rows: Ints  # their positions
    features: Floats  # the rows in the columns of that solver's fit
    error: float = 0.0  # what the replacement can add to the error of a mass, a belief or a plausibility


class Reduction(ABC, Generic[Solver]):
    """Replaces the fit, for some rows, by an easier one that gives the same answers or a bounded error.

    The routes do not know that it happened. Threads share a reduction, so it keeps nothing of any one row.
    """

    exact = True  # whether every problem keeps its answer, and not just the masses within an error

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.fit = solver.fit

    @staticmethod
    @abstractmethod
    def suits(solver: RowSolver) -> bool:
        """Tell whether the reduction can serve any row of this fit."""

    @abstractmethod
    def shares(self, features: Floats, wanted: Bools) -> Iterator[Share[Solver]]:
        """Yield each replacement, with those of the wanted rows that it serves."""
