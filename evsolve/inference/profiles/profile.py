"""Possibility distributions of linear functions of the coefficients.

Exact mode gives (20), (24) and (29); normal mode gives (21), (26) and (32). The *excess* at z is
-ln(possibility): how much the loss must rise for the functions to equal z. It is convex.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from evsolve._util.arrays import Bools, Floats
from evsolve.inference.profiles.held import FIRST_STRIDE, Held, Side, Task, distances_to_level, solve_quickly
from evsolve.inference.profiles.identification import identified_part
from evsolve.inference.profiles.level import level_of
from evsolve.inference.profiles.solver import ProfileSolver

_UNDERFLOW = 746.0  # the excess past which a possibility is zero in floating point
_LARGEST_VALUE = 1e100  # of a function, so that its square does not overflow
_STRIDE_GROWTH = 100
_LOOK_AHEAD = 4096  # how many of the following points a solution's tangent is used to bound
_TANGENT_ERROR = 1e-3  # a tangent is used if its duality gap is below this, and its excess above
_CANCELLED = 1e-12  # a sum, relative to its largest term, that is only their rounding
_FLAT = 1e-12  # a rise of the loss, for each unit of weight, that counts as none


class Profile:
    """The distribution of z, where z_i = (β_k - β_baseline) · features_i for k = classes_i.

    `features` has a row for each z_i, laid out like one class's coefficients and in the user's units. No z_i
    may follow from the others. Internally z is replaced by the values of `functionals`, which are
    orthonormal. That removes the user's units from every tolerance.

    If `summed`, z is one number: the sum of the z_i.
    """

    def __init__(
        self, solver: ProfileSolver, classes: list[int], features: Floats, baseline: int, summed: bool = False
    ) -> None:
        self.solver = solver
        self.fit = solver.fit
        likelihood = self.fit.likelihood

        identity = np.eye(likelihood.n_outcomes)
        contrasts = (identity[classes] - identity[baseline])[:, -likelihood.blocks :]
        columns, rest = likelihood.layout.split(features)
        by_class = contrasts[:, :, None] * columns[:, None]
        if summed:
            by_class = _sum_without_residue(by_class)
            rest = rest.sum(axis=0, keepdims=True)
            features = features.sum(axis=0, keepdims=True)
        combinations, internal = identified_part(self.fit.coordinates, by_class)
        internal = np.hstack([internal, combinations @ rest])
        self._features = features

        basis, triangle = np.linalg.qr(internal.T)
        self.functionals = np.ascontiguousarray(basis.T)
        self._from_user = np.linalg.solve(triangle.T, combinations)
        # A single function keeps its sign, so that its lower end is the lower one internally too.
        if self._from_user.shape == (1, 1) and self._from_user.item() < 0:
            self.functionals = -self.functionals
            self._from_user = -self._from_user
        self._held = Held(solver, self.functionals, baseline)
        self._centre = self._held.centre

    @classmethod
    def of_logits(cls, solver: ProfileSolver, row: Floats) -> "Profile":
        """Return the profile of the K - 1 logits at an encoded row.

        They are ln(θ_k / θ_1), or F⁻¹ of the chance to pass each threshold.
        """
        family = solver.fit.family
        queries = family.queries(np.append(1.0, row)[None])
        features = queries.repeat(family.n_outcomes - 1, axis=0)
        classes = list(range(1, family.n_outcomes)) * family.n_queries
        return cls(solver, classes, features, baseline=0)

    @property
    def rank(self) -> int:
        """The number of independent combinations of z that the data identify."""
        return len(self.functionals)

    @property
    def exact(self) -> bool:
        """Whether the excess is the likelihood's own, rather than its normal approximation."""
        return self.solver.choice.mode == "exact"

    def internal(self, values: Floats) -> Floats:
        """Return what `functionals` equal where z has these values (points, count)."""
        with np.errstate(over="ignore"):
            return np.clip(values @ self._from_user.T, -_LARGEST_VALUE, _LARGEST_VALUE)

    def possibility(self, values: Floats) -> Floats:
        """Return the possibility of each row of `values` (points, count)."""
        return np.exp(-self.excess(values))

    def excess(self, values: Floats, enough: float = _UNDERFLOW) -> Floats:
        """Return the excess of each row of `values` (points, count).

        Where solved points already prove an excess above `enough`, that lower bound is returned.
        """
        if not self.rank:
            return np.zeros(len(values))
        points = self.internal(values)
        if not self.exact:
            offsets = points - self._centre
            return ((offsets @ self._held.normal.precision) * offsets).sum(axis=1) / 2

        excess = np.zeros(len(points))  # lower bounds, until each point's turn
        excess[self._impossible(values)] = np.inf
        start = self.fit.coef
        for at, point in enumerate(points):
            if self._is_free(point):
                continue
            ahead = slice(at, at + _LOOK_AHEAD)
            start = self._solve_first(points[ahead], excess[ahead], enough, start)
        return excess

    def estimate(self) -> float:
        """Return a single function's most plausible value: ±inf if it diverges, NaN if it is left open."""
        if self._limit != 0:
            return self._limit
        return float(self._centre[0] / self._from_user.item())

    def interval(self, possibility: float) -> tuple[float, float]:
        """Return the least and the greatest value of a single function that have this possibility."""
        return self.ends(level_of(possibility))

    def ends(self, level: float) -> tuple[float, float]:
        """Return the least and the greatest value of a single function whose excess is within the level."""
        return self.ends_of_all([self], level)[0]

    @staticmethod
    def ends_of_all(profiles: Sequence["Profile"], level: float) -> list[tuple[float, float]]:
        """Return the `ends` of several profiles of one model, which are sought together."""
        sides = {}
        for at, profile in enumerate(profiles):
            for sign in -1.0, 1.0:
                if not profile._unbounded(sign):
                    sides[at, sign] = Side(profile._held, sign)
        distances = distances_to_level(list(sides.values()), level)

        ends = [{-1.0: -np.inf, 1.0: np.inf} for _ in profiles]
        for (at, sign), distance in zip(sides, distances, strict=True):
            profile = profiles[at]
            ends[at][sign] = float((profile._centre[0] + sign * distance) / profile._from_user.item())
        return [(pair[-1.0], pair[1.0]) for pair in ends]

    @staticmethod
    def excess_of_zero(profiles: Sequence["Profile"]) -> list[float]:
        """Return the excess at z = 0 of several profiles of one model, which are solved together."""
        tasks = {}
        for at, profile in enumerate(profiles):
            if profile.rank and not profile._is_free(np.zeros(profile.rank)):
                tasks[at] = Task(profile._held, np.zeros(profile.rank), profile.fit.coef)
        solutions = dict(zip(tasks, solve_quickly(list(tasks.values())), strict=True))

        excesses = []
        for at, profile in enumerate(profiles):
            solution = solutions.get(at)
            if solution is None:
                zeros = np.zeros((1, len(profile._features)))
                excesses.append(profile.excess(zeros, enough=np.inf).item())
            else:
                excesses.append(profile._held.excess_of(solution))
        return excesses

    def ellipsoid(self) -> tuple[Floats, Floats]:
        """Return m and R such that the normal excess at z = m + Rw is |w|² / 2.

        The fit must be regular, and z identified.
        """
        to_user = np.linalg.inv(self._from_user)
        covariance = np.linalg.inv(self._held.normal.precision)
        return to_user @ self._centre, to_user @ np.linalg.cholesky(covariance)

    @cached_property
    def _limit(self) -> float:
        """Where a single function goes as the likelihood nears its supremum.

        It is ±inf if the function diverges, NaN if it is left open, and 0 if it tends to a finite value.
        """
        if not self.rank:
            return np.nan
        if self.solver.limits is not None:
            return float(self.solver.limits.of(self.functionals)[0])
        likelihood = self.fit.likelihood
        penalised = not likelihood.smooth or likelihood.packed.ridge.any()  # however weakly, on every slope
        if self.fit.regular or penalised:
            return 0.0
        # A prior on some classes only can leave a direction open for the others.
        far = self._held.solve(self._centre + FIRST_STRIDE, self.fit.coef)
        if far.loss - self.fit.loss <= _FLAT * likelihood.weights.sum():
            return np.nan
        return 0.0

    def _impossible(self, values: Floats) -> Bools:
        """Return which rows of values no coefficients give, such as thresholds that are out of order."""
        likelihood = self.fit.likelihood
        if not likelihood.layout.has_bounds:
            return np.zeros(len(values), bool)
        differences, least = likelihood.layout.implied_bounds(self._features, likelihood.lower_bounds)
        return np.asarray((values @ differences.T < least).any(axis=1))

    def _is_free(self, point: Floats) -> bool:
        """Return whether a single function reaches this internal value at no cost, on an unbounded side."""
        return self.rank == 1 and self._unbounded(point[0] - self._centre[0])

    def _unbounded(self, direction: float) -> bool:
        """Return whether a single function can move without end, and at no cost, in this direction."""
        if self._limit == 0:
            return False
        return bool(np.isnan(self._limit) or np.sign(self._limit) * direction >= 0)

    def _solve_first(self, points: Floats, excess: Floats, enough: float, start: Floats) -> Floats:
        """Write the first point's excess into `excess`, and return the coefficients to start from next.

        The tangent at each solution also raises the lower bounds in `excess` of the other points.
        """
        offset = points[0] - self._centre
        distance = float(np.linalg.norm(offset))
        stride = FIRST_STRIDE
        while excess[0] <= enough:
            arrived = distance <= stride
            z = points[0] if arrived else self._centre + offset * (stride / distance)
            solution = self._held.solve(z, start)
            start = solution.coef
            excess_here = self._held.excess_of(solution)

            # Where the profile is flat or the bound loose, the slope may be rounding.
            if solution.loss - solution.bound < _TANGENT_ERROR < excess_here:
                tangent = solution.bound - self.fit.loss + (points - z) @ solution.slope
                np.maximum(excess, tangent, out=excess)
            if arrived:
                excess[0] = excess_here
                break
            # By convexity the excess grows at least in proportion; 1 is left as room for error.
            excess[0] = max(excess[0], (excess_here - 1) * distance / stride)
            stride *= _STRIDE_GROWTH
        return start


def _sum_without_residue(terms: Floats) -> Floats:
    """Return the sum along the first axis, kept. Weights such as 0.1, 0.2 and -0.3 cancel exactly."""
    total = terms.sum(axis=0, keepdims=True)
    return np.where(np.abs(total) <= _CANCELLED * np.abs(terms).max(axis=0), 0.0, total)
