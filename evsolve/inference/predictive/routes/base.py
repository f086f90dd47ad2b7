"""What every route provides."""

from abc import ABC, abstractmethod
from collections import Counter

from evsolve._util.arrays import Floats
from evsolve.inference.predictive.estimates import Estimates
from evsolve.inference.predictive.row_solver import RowSolver


class Route(ABC):
    """One way to turn rows into masses. Threads share a route, so it keeps nothing of any one row."""

    def __init__(self, solver: RowSolver) -> None:
        self.solver = solver
        self.fit = solver.fit

    @abstractmethod
    def estimate(self, features: Floats, centre: Floats, solved: Counter[str]) -> Estimates:
        """Return the masses of some encoded rows, and add the problems that were solved to `solved`.

        `centre` (rows, K) holds class probabilities that are fully possible. Beliefs stay below them and
        plausibilities above. The estimates are those of runs if `solver.on_runs`, and else the quantities
        that `estimates` describes.
        """
