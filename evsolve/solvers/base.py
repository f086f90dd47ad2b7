"""The interface of every solver of (37) and (38)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve._util.wording import option
from evsolve.errors import SolverError
from evsolve.model.fitted import Fit
from evsolve.model.problems import Solutions, Status


class Solver(ABC):
    """Solves the problems of one fitted model. It owns work arrays, so each thread needs its own."""

    name: str
    prune = True  # whether a bound from solved problems may answer another

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        self.fit, self.warm = fit, warm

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
        out.possibility[trivial], out.status[trivial] = 1.0, Status.TRIVIAL
        unanswered, previous = out.unanswered, 0
        for row, k in np.argwhere(unanswered.any(axis=1)).tolist():
            if row != previous:
                self.forget()
            previous = row
            yield row, k, np.flatnonzero(unanswered[row, :, k])


@dataclass
class Chain:
    """Solvers that each take what the ones before left unanswered."""

    solvers: Sequence[Solver]

    def forget(self) -> None:
        for solver in self.solvers:
            solver.forget()

    def attempt(self, rows: Floats, log_u: Floats, accuracy: float, resume: bool = False) -> Solutions:
        """A status for each problem. With `resume`, `rows` is the single row of the previous call."""
        out = Solutions.pending(log_u.shape)
        if not resume:
            self.forget()
        for solver in self.solvers:
            solver.complete(rows, log_u, accuracy, out)
            if solved := int(np.count_nonzero(out.status == Status.SOLVED.value)) - out.answered_by.total():
                out.answered_by[solver.name] += solved
            if out.status.max(initial=0) <= Status.SOLVED.value:
                break
        return out

    def solve(self, rows: Floats, log_u: Floats, accuracy: float, resume: bool = False) -> Solutions:
        """As `attempt`, but a problem without an answer is an error."""
        out = self.attempt(rows, log_u, accuracy, resume)
        if out.status.max(initial=0) > Status.SOLVED.value:
            failed = out.status[out.unanswered]
            reason = Status(failed[0]).name.lower().replace("_", " ")
            remedy = option("solver", "auto") if len(self.solvers) == 1 else "soft targets or an l2 penalty"
            raise SolverError(
                f"{self.solvers[-1].name} left {len(failed)} of {out.status.size} problems unsolved "
                f"({reason}); try {remedy}."
            )
        return out
