"""One solver on one kind of problem. Only the solver's own call is timed; its answer is not repaired."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.inference.predictive.draws import independent_draws
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import Kinks, Status
from evsolve.solvers.external.backends import NormalProposal, Proposal
from evsolve.solvers.external.checked import normal_problems
from evsolve.solvers.newton.full import find_minimum
from evsolve.solvers.registry import Backends, SolverChoice
from evsolve.studies.compare.clock import Seconds, timed
from evsolve.studies.compare.presolve import presolve_time
from evsolve.studies.compare.problems import (
    Group,
    Sample,
    normal_value_and_violation,
    relative_likelihood,
    value_and_violation,
)

_BATCH = 1024  # draws
_IRREGULAR_BATCH = 64
_REHEARSAL_TOLERANCE = 0.1
_BATCHED_REHEARSAL_TOLERANCE = 1e-3


class Contender(NamedTuple):
    """A solver to compare. It carries its back ends, so that another process needs no registration."""

    name: str
    backends: Backends

    @property
    def is_conic(self) -> bool:
        """Whether the solver gets its problems as cvxpy programs, which are presolved on separated data."""
        return self.backends.profile is not None


class Attempt(NamedTuple):
    """What came of one solve. What is not known is NaN."""

    status: str  # the solver's own claim, or "error", "time limit" or "skipped"
    solve_time: float = np.nan  # on the wall clock; like `cpu_time`, it includes any presolve
    cpu_time: float = np.nan
    iterations: float = np.nan
    value: float = np.nan
    violation: float = np.nan
    setup_time: float = np.nan
    detail: str = ""
    evaluations: float = np.nan
    hessians: float = np.nan
    presolved: bool = False
    presolve_time: float = np.nan

    @classmethod
    def of(cls, answer: Proposal | NormalProposal, seconds: Seconds) -> "Attempt":
        losses, hessians = answer.evaluations
        return cls(_claim(answer.claim), *seconds, answer.iterations, evaluations=losses, hessians=hessians)

    def charged(self, presolve: Seconds | None) -> "Attempt":
        """Return the attempt with the time of its problem's presolve added, if there was one."""
        if presolve is None:
            return self
        return self._replace(
            solve_time=self.solve_time + presolve.wall,
            cpu_time=self.cpu_time + presolve.cpu,
            presolved=True,
            presolve_time=presolve.wall,
        )


def _claim(status: int) -> str:
    """Put a status in words. Every way of having an answer counts as "solved"."""
    return Status(max(status, Status.SOLVED)).name.lower().replace("_", " ")


class Runner(ABC):
    """Solves one kind of problem with one solver, in one setting.

    Constructing it is the set-up. That includes one loose solve, because programs compile on first use.
    """

    def __init__(self, sample: Sample, contender: Contender, kind: str, warm: bool, batch: bool) -> None:
        self.sample = sample
        self.fit = sample.fit
        self.contender = contender
        self.kind = kind
        self.warm = warm
        self.batch = batch
        self._set_up()

    @abstractmethod
    def _set_up(self) -> None: ...

    @abstractmethod
    def solve(self, group: Group, draw: int, tolerance: float) -> Attempt:
        """Solve and time one problem. The draws of a group must come in order, from 0."""

    def _rehearse(self) -> None:
        with suppress(Exception):  # a failure here says nothing of the other problems, and will show again
            self.solve(self.sample.groups[0], 0, _REHEARSAL_TOLERANCE)

    def _padded(self, group: Group) -> Floats:
        """Return the group's draws followed by more, as many as predicting its row would bring."""
        count = _BATCH if self.fit.regular else _IRREGULAR_BATCH
        return np.vstack([group.log_u, *independent_draws(group.log_u.shape[1], self.sample.seed + 1, count)])


class FitRunner(Runner):
    """Finds the maximum of the likelihood."""

    def _set_up(self) -> None:
        """A fit is solved once, so building it counts as solving it."""

    def solve(self, group: Group, draw: int, tolerance: float) -> Attempt:
        propose = _newton_fit if self.contender.backends.batched else self.contender.backends.fit
        assert propose is not None
        answer, seconds = timed(propose, self.fit.likelihood, tolerance)
        # A conic solver falls back on the presolve within its own call, whose time therefore includes it.
        has_presolve = self.contender.is_conic and self.fit.separation is not None
        outcome = Attempt.of(answer, seconds)._replace(presolved=has_presolve)
        if answer.coef is None:
            return outcome
        return outcome._replace(value=relative_likelihood(self.fit, answer.coef), violation=0.0)


def _newton_fit(likelihood: Likelihood, tolerance: float) -> Proposal:
    minimum = find_minimum(likelihood, Kinks.of(likelihood), likelihood.origin, tolerance)
    return Proposal(minimum.coef, minimum.status, minimum.iterations)


class ExactRunner(Runner):
    """Hands exact problems, one at a time, to an outside solver."""

    def _set_up(self) -> None:
        assert self.contender.backends.exact is not None
        self._backend = self.contender.backends.exact(self.fit, self.warm)
        self._state = None
        self._presolve: Seconds | None = None
        self._rehearse()

    def solve(self, group: Group, draw: int, tolerance: float) -> Attempt:
        if draw == 0 and self.fit.separation is not None:
            self._prepare(group)
        state = self._state if self.warm and draw > 0 else None
        answer, seconds = timed(self._backend.propose, group.x, group.k, group.log_u[draw], tolerance, state)
        self._state = answer.state
        outcome = Attempt.of(answer, seconds).charged(self._presolve)
        if answer.coef is None:
            return outcome
        value, violation = value_and_violation(self.fit, group, draw, answer.coef)
        return outcome._replace(value=value, violation=violation)

    def _prepare(self, group: Group) -> None:
        """Compile the program that separated data need for each row and class, and time its presolve."""
        with suppress(Exception):
            self._backend.propose(group.x, group.k, group.log_u[0], _REHEARSAL_TOLERANCE)
        if self.contender.is_conic:
            self._presolve = presolve_time(self.sample, group)


class NormalRunner(Runner):
    """Hands approximate problems to an outside solver: alone, or stacked into one program."""

    def _set_up(self) -> None:
        assert self.contender.backends.normal is not None
        self._backend = self.contender.backends.normal(self.warm)
        self._rehearse()

    def solve(self, group: Group, draw: int, tolerance: float) -> Attempt:
        width = self._backend.stack if self.batch else 1
        if draw % width == 0:
            self._stack: list[Attempt] = []  # if the solver raises, nothing stale is left to report
            self._stack = list(self._solve_stack(group, draw, width, tolerance))
        return self._stack[draw % width]

    def _solve_stack(self, group: Group, first: int, width: int, tolerance: float) -> Iterator[Attempt]:
        """Solve `width` problems in one call, and yield the group's own, each with its share of the time."""
        log_u = self._padded(group) if self.batch else group.log_u
        root, violation = normal_problems(self.fit, group.x, group.k, log_u[first:])
        nontrivial = violation.max(axis=0) > 0
        violation = violation[:, nontrivial][:, :width]
        answer, seconds = timed(self._backend.propose, root, violation.copy(), tolerance)
        outcome = Attempt.of(answer, seconds.shared(violation.shape[1]))
        for column in range(min(width, len(group.log_u) - first)):
            if answer.w is not None:
                value, broken = normal_value_and_violation(root, violation[:, column], answer.w[:, column])
                outcome = outcome._replace(value=value, violation=broken)
            yield outcome


class BatchedRunner(Runner):
    """Runs the batched solver, which returns no points, and answers every class of a draw in one call."""

    def _set_up(self) -> None:
        self._chain = SolverChoice.of("newton", self.kind).chain(self.fit, self.warm)
        first = self.sample.groups[0]
        self._chain.attempt(first.x[None], first.log_u[None, :1], _BATCHED_REHEARSAL_TOLERANCE)

    def solve(self, group: Group, draw: int, tolerance: float) -> Attempt:
        if self.batch:
            if draw == 0:
                self._solve_batch(group, tolerance)
            place = (0, draw, group.k)
        else:
            self._solve_alone(group, draw, tolerance)
            place = (0, 0, group.k)
        solutions = self._solutions
        outcome = Attempt(_claim(solutions.status[place]), *self._seconds, int(solutions.iterations[place]))
        if solutions.unanswered[place]:
            return outcome
        return outcome._replace(value=solutions.possibility[place], violation=0.0)

    def _solve_alone(self, group: Group, draw: int, tolerance: float) -> None:
        log_u = group.log_u[None, draw : draw + 1]
        resume = self.warm and draw > 0
        self._solutions, self._seconds = timed(self._chain.attempt, group.x[None], log_u, tolerance, resume)

    def _solve_batch(self, group: Group, tolerance: float) -> None:
        log_u = self._padded(group)[None]
        resume = False
        self._solutions, seconds = timed(self._chain.attempt, group.x[None], log_u, tolerance, resume)
        # Problems that are trivial or settled by a bound take time, but are not counted.
        counted = (self._solutions.status >= Status.SOLVED) & (self._solutions.possibility != 1)
        self._seconds = seconds.shared(max(int(counted.sum()), 1))


def runner_for(sample: Sample, contender: Contender, kind: str, warm: bool, batch: bool) -> Runner:
    """Set up the runner that suits this solver and kind of problem."""
    runner: type[Runner]
    if kind == "fit":
        runner = FitRunner
    elif contender.backends.batched:
        runner = BatchedRunner
    elif kind == "exact":
        runner = ExactRunner
    else:
        runner = NormalRunner
    return runner(sample, contender, kind, warm, batch)


def takes_batches(contender: Contender, kind: str) -> bool:
    """Tell whether the solver can take many problems of this kind in one call."""
    if contender.backends.batched:
        return kind != "fit"
    return (
        kind == "normal"
        and contender.backends.normal is not None
        and contender.backends.normal(False).stack > 1
    )
