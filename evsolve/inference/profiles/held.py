"""The least loss with linear functions of the internal coefficients held, for one problem or for many."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.inference.profiles.equalities import Equalities, Point, equalities, steepness
from evsolve.inference.profiles.level import Excess, find_level, radius_of
from evsolve.inference.profiles.quasi_newton import minimise_together
from evsolve.inference.profiles.solver import ProfileSolver

FIRST_STRIDE = 1e3  # in logits; values further from the maximum are approached in growing strides
# Of an end where the excess jumps. On separated data the distance can be far larger than the end itself.
_RESOLUTION = 1e-12
_CLEAR_OF_LEVEL = (
    0.5  # bounds that are this share of their distance from the level apart still steer a search
)
_FEW_FAILURES = 4
_EDGE = 1e-13  # a value so near to the domain's edge lies on it


class Normal(NamedTuple):
    """The normal approximation of the held values z, from Proposition 1."""

    precision: Floats
    response: Floats  # (count, size): how the best coefficients β* change with z


class Held:
    """Orthonormal functionals, whose values z can be held. Its problems measure classes from `baseline`."""

    def __init__(self, solver: ProfileSolver, functionals: Floats, baseline: int) -> None:
        self.solver = solver
        self.fit = solver.fit
        self.functionals = functionals
        self.centre = functionals @ self.fit.coef
        self._baseline = baseline

    @cached_property
    def normal(self) -> Normal:
        """The approximation of a regular fit or, on separated data, a guide for quasi-Newton steps."""
        metric = self.solver.metric
        if metric is None:  # normal mode also serves fits that are too ill-conditioned to be regular
            metric = self.fit.covariance
        cross_covariance = self.functionals @ metric
        precision = np.asarray(np.linalg.inv(cross_covariance @ self.functionals.T), float)
        return Normal(precision, precision @ cross_covariance)

    @property
    def spread(self) -> float:
        """A single functional's standard error or, where it has none, a cautious guess of its scale."""
        if self.fit.regular or self.solver.takes_quasi_newton_steps:
            return float(self.normal.precision.item() ** -0.5)
        return 1 / steepness(self.fit.likelihood, self.functionals)

    def room(self, sign: float) -> float:
        """Return how far a single functional can go in one direction before it leaves the domain.

        That is finite only for a sum of gaps between thresholds, in the direction that closes them all.
        """
        likelihood = self.fit.likelihood
        if not likelihood.layout.has_bounds:
            return np.inf
        of_columns, of_gaps = likelihood.layout.split(sign * self.functionals[0])
        if of_columns.any() or (of_gaps > 0).any():
            return np.inf
        return max(float(of_gaps @ likelihood.lower_bounds - sign * self.centre[0]), 0.0)

    def solve(self, z: Floats, start: Floats) -> Point:
        """Minimise the loss with the functionals held at z, from the fit or an earlier solution."""
        if self._is_impossible(z):
            return Point(start, np.inf, bound=np.inf, slope=np.zeros_like(z), converged=np.inf)
        rise = self.solver.far_rise(self.functionals, z - self.centre)
        if rise is not None:  # it gives neither coefficients nor a tangent
            loss = self.fit.loss + rise.excess
            return Point(start, loss, bound=-np.inf, slope=np.zeros_like(z), converged=loss)
        if self.fit.regular:
            start = self.moved(start, z)
        return self.solver.solve(self._problem, z, start)

    def moved(self, start: Floats, z: Floats) -> Floats:
        """Return `start`, moved as β* would move until the functionals equal z."""
        moved = start + (z - self.functionals @ start) @ self.normal.response
        return moved + (z - self.functionals @ moved) @ self.functionals  # removes the response's rounding

    def excess_of(self, solution: Point) -> float:
        """Return how far a solution's loss lies above the least."""
        return max(solution.loss - self.fit.loss, 0.0)

    def _is_impossible(self, z: Floats) -> bool:
        """Return whether z leaves the domain, or closes the gap of a class that has rows."""
        likelihood = self.fit.likelihood
        if len(z) > 1 or not likelihood.layout.has_bounds:
            return False
        offset = float(z[0] - self.centre[0])
        if not offset:
            return False
        beyond_edge = abs(offset) - self.room(np.sign(offset))
        _, of_gaps = likelihood.layout.split(self.functionals[0])
        edge_closes_a_class = of_gaps @ likelihood.lower_bounds != 0
        if edge_closes_a_class:
            return beyond_edge >= -_EDGE
        return beyond_edge > _EDGE

    @cached_property
    def _problem(self) -> Equalities:
        return equalities(self.fit.likelihood, self.functionals, self._baseline)


class Task(NamedTuple):
    """One problem: the functionals, the values at which to hold them, and the coefficients to start from."""

    held: Held
    z: Floats
    start: Floats


def solve_quickly(tasks: Sequence[Task], level: float | None = None) -> list[Point | None]:
    """Return the solution of each task of one model that quasi-Newton steps confirm, and None for the rest.

    With a `level`, a solution may be rough where it is certain on which side of the level its excess lies.
    """
    solutions: list[Point | None] = [None] * len(tasks)
    if not tasks or not tasks[0].held.solver.takes_quasi_newton_steps:
        return solutions
    solver = tasks[0].held.solver
    assert solver.metric is not None

    def is_solved(bound: Floats, loss: Floats) -> Bools:
        solved = solver.settled(bound, loss)
        if level is not None:
            solved |= loss - bound <= _CLEAR_OF_LEVEL * np.abs(loss - solver.fit.loss - level)
        return solved

    by_count: dict[int, list[int]] = {}  # a batch holds equally many functionals in each problem
    for at, task in enumerate(tasks):
        if np.linalg.norm(task.z - task.held.centre) <= FIRST_STRIDE:
            by_count.setdefault(len(task.z), []).append(at)
    for positions in by_count.values():
        batch = [tasks[at] for at in positions]
        functionals = np.array([task.held.functionals for task in batch])
        responses = np.array([task.held.normal.response for task in batch])
        starts = np.array([task.held.moved(task.start, task.z) for task in batch])
        found = minimise_together(
            solver.fit.likelihood, solver.metric, solver.convexity, functionals, responses, starts, is_solved
        )
        for at, solution in zip(positions, found, strict=True):
            solutions[at] = solution
        n_failed = sum(solution is None for solution in found)
        if n_failed > max(len(found) / 2, _FEW_FAILURES):  # this model's loss is too far from quadratic
            solver.takes_quasi_newton_steps = False
    return solutions


class Side:
    """The path on which a single functional leaves the fit in one direction, towards an interval's end."""

    def __init__(self, held: Held, sign: float) -> None:
        self.held = held
        self.sign = sign
        self.start = held.fit.coef  # of the next problem
        self.far_end: float | None = None  # the end's distance, if it lies where only the penalty rises
        self._may_end_far = True

    def task(self, distance: float) -> Task:
        """Return the problem at this distance."""
        return Task(self.held, self.held.centre + self.sign * distance, self.start)

    def record(self, solution: Point, distance: float, level: float) -> None:
        """Keep a solution as the next start. Far out and still under the level, look once for a far end."""
        self.start = solution.coef
        if self.held.excess_of(solution) >= level:
            self._may_end_far = False
        elif self._may_end_far and distance > FIRST_STRIDE:
            self._may_end_far = False
            self.far_end = self.held.solver.far_distance_to_level(self.held.functionals, self.sign, level)


def distances_to_level(sides: Sequence[Side], level: float) -> list[float]:
    """Return how far each side of one model's profiles goes until its excess reaches the level."""
    guesses = [radius_of(level) * side.held.spread for side in sides]
    if not sides or sides[0].held.solver.choice.mode != "exact":
        return guesses

    def excess_at(positions: Ints, distances: Floats) -> Excess:
        unfinished = [sides[at] for at in positions.tolist()]
        tasks = [side.task(distance) for side, distance in zip(unfinished, distances, strict=True)]
        excess = np.empty(len(tasks))
        slope = np.empty(len(tasks))
        for at, solution in enumerate(solve_quickly(tasks, level)):
            side = unfinished[at]
            if solution is None:
                solution = side.held.solve(tasks[at].z, side.start)
            side.record(solution, distances[at], level)
            excess[at] = side.held.excess_of(solution)
            slope[at] = side.sign * solution.slope[0]
        ends_far = np.array([side.far_end is not None for side in unfinished])
        return Excess(excess, slope, stop=ends_far)

    rooms = np.array([side.held.room(side.sign) for side in sides])
    distances = find_level(excess_at, level, np.minimum(guesses, FIRST_STRIDE), rooms, _RESOLUTION)
    return [side.far_end or distance for side, distance in zip(sides, distances.tolist(), strict=True)]
