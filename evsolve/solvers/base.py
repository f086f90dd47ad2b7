"""The interface of every solver of (37) and (38)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve._util.wording import message, option
from evsolve.errors import SolverError
from evsolve.model.fitted import Fit
from evsolve.model.problems import Solutions, Status


class Solver(ABC):
    """Solves the problems of one fitted model. It owns work arrays, so each thread needs its own."""

    name: str
    prune = True  # whether a bound from solved problems may answer another

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        self.fit = fit
        self.warm = warm  # whether to start from solved problems

    @abstractmethod
    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        """Answer what it can of the unanswered problems in `out`, to `accuracy` in the possibility.

        `rows` (rows, rank) are in internal coordinates; `log_u` is (rows, draws, K). Warm starts carry
        over from the previous call to the first row, and never from one row to the next.
        """

    @abstractmethod
    def forget(self) -> None:
        """Drop the warm starts."""

    def open_problems(self, rows: Floats, log_u: Floats, out: Solutions) -> Iterator[tuple[int, int, Ints]]:
        """Answer the trivial problems, then yield the row, class and draws of the others."""
        margins = self.fit.logits(rows)[:, None, :] - log_u
        trivial = margins >= margins.max(axis=2, keepdims=True)
        out.possibility[trivial] = 1.0
        out.status[trivial] = Status.TRIVIAL
        unanswered = out.unanswered
        previous_row = 0
        for row, k in np.argwhere(unanswered.any(axis=1)).tolist():
            if row != previous_row:
                self.forget()
            previous_row = row
            yield row, k, np.flatnonzero(unanswered[row, :, k])


@dataclass
class Chain:
    """Solvers that each take what the ones before left unanswered."""

    solvers: Sequence[Solver]

    def forget(self) -> None:
        """Drop the warm starts of every solver."""
        for solver in self.solvers:
            solver.forget()

    def attempt(self, rows: Floats, log_u: Floats, accuracy: float, resume: bool = False) -> Solutions:
        """Solve what can be solved, and return a status for each problem.

        With `resume`, `rows` is the single row of the previous call, whose warm starts are kept.
        """
        out = Solutions.pending(log_u.shape)
        if not resume:
            self.forget()
        for solver in self.solvers:
            solver.complete(rows, log_u, accuracy, out)
            n_solved = int(np.count_nonzero(out.status == Status.SOLVED.value))
            newly_solved = n_solved - out.answered_by.total()
            if newly_solved:
                out.answered_by[solver.name] += newly_solved
            if _all_answered(out):
                break
        return out

    def solve(self, rows: Floats, log_u: Floats, accuracy: float, resume: bool = False) -> Solutions:
        """Call `attempt`, and return the answer to every problem or raise a SolverError."""
        return self.checked(self.attempt(rows, log_u, accuracy, resume))

    def checked(self, out: Solutions) -> Solutions:
        """Return solutions that answer every problem, or raise a SolverError."""
        if _all_answered(out):
            return out

        failed = out.status[out.unanswered]
        reason = Status(failed[0]).name.lower().replace("_", " ")
        remedy = option("solver", "auto") if len(self.solvers) == 1 else "soft targets or an l2 penalty"
        what = f"{self.solvers[-1].name} left {len(failed)} of {out.status.size} problems unsolved"
        raise SolverError(message("{} ({}); try {}.", what, reason, remedy))


def _all_answered(solutions: Solutions) -> bool:
    return bool(solutions.status.max(initial=0) <= Status.SOLVED.value)
