"""Possibility distributions of linear functions of the coefficients.

Exact mode gives (20), (24) and (29); normal mode gives (21), (26) and (32). The *excess* at z is
-ln(possibility): how much the loss must rise for the functions to equal z. It is convex.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.inference.profiles.equalities import Equalities, Point, equalities, steepness
from evsolve.inference.profiles.identification import identified_part
from evsolve.inference.profiles.level import Excess, find_level, level_of, radius_of
from evsolve.inference.profiles.solver import ProfileSolver

_UNDERFLOW = 746.0  # the excess past which a possibility is zero in floating point
_LARGEST_VALUE = 1e100  # of a function, so that its square does not overflow
_FIRST_STRIDE = 1e3  # in logits; values further from the maximum are approached in growing strides
_STRIDE_GROWTH = 100
_LOOK_AHEAD = 4096  # how many of the following points a solution's tangent is used to bound
_TANGENT_ERROR = 1e-3  # a tangent is used if its duality gap is below this, and its excess above
_FLAT = 1e-12  # a rise of the loss, for each unit of weight, that counts as none
# Of an end where the excess jumps. On separated data the distance can be far larger than the end itself.
_RESOLUTION = 1e-12


class _Normal(NamedTuple):
    """The normal approximation of z, from Proposition 1."""

    precision: Floats
    response: Floats  # (rank, size): how the best coefficients β* change with z


class Profile:
    """The distribution of z, where z_i = (β_k - β_baseline) · features_i for k = classes_i.

    `features` has a row for each z_i, laid out like one class's coefficients and in the user's units. No z_i
    may follow from the others. Internally z is replaced by the values of `functionals`, which are
    orthonormal. That removes the user's units from every tolerance.
    """

    def __init__(self, solver: ProfileSolver, classes: list[int], features: Floats, baseline: int) -> None:
        self.solver = solver
        self.fit = solver.fit
        self._baseline = baseline
        likelihood = self.fit.likelihood

        identity = np.eye(likelihood.n_outcomes)
        contrasts = (identity[classes] - identity[baseline])[:, -likelihood.blocks :]
        columns, rest = likelihood.layout.split(features)
        by_class = contrasts[:, :, None] * columns[:, None]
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
        self._centre = self.functionals @ self.fit.coef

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
            return ((offsets @ self._normal.precision) * offsets).sum(axis=1) / 2

        excess = np.zeros(len(points))  # lower bounds, until each point's turn
        excess[self._impossible(values)] = np.inf
        start = self.fit.coef
        for at, point in enumerate(points):
            if self.rank == 1 and self._unbounded(point[0] - self._centre[0]):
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
        signs = [sign for sign in (-1.0, 1.0) if not self._unbounded(sign)]
        ends = {-1.0: -np.inf, 1.0: np.inf}
        if signs:
            distances = self._distances_to_level(signs, level_of(possibility))
            for sign, distance in zip(signs, distances, strict=True):
                ends[sign] = float((self._centre[0] + sign * distance) / self._from_user.item())
        return ends[-1.0], ends[1.0]

    def ellipsoid(self) -> tuple[Floats, Floats]:
        """Return m and R such that the normal excess at z = m + Rw is |w|² / 2.

        The fit must be regular, and z identified.
        """
        to_user = np.linalg.inv(self._from_user)
        covariance = np.linalg.inv(self._normal.precision)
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
        far = self._solve(self._centre + _FIRST_STRIDE, self.fit.coef)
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

    def _unbounded(self, direction: float) -> bool:
        """Return whether a single function can move without end, and at no cost, in this direction."""
        if self._limit == 0:
            return False
        return bool(np.isnan(self._limit) or np.sign(self._limit) * direction >= 0)

    @cached_property
    def _normal(self) -> _Normal:
        cross_covariance = self.functionals @ self.fit.covariance
        precision = np.linalg.inv(cross_covariance @ self.functionals.T)
        return _Normal(precision, precision @ cross_covariance)

    @cached_property
    def _problem(self) -> Equalities:
        return equalities(self.fit.likelihood, self.functionals, self._baseline)

    def _solve(self, z: Floats, start: Floats) -> Point:
        """Minimise the loss with the functionals held at z, from the fit or an earlier solution."""
        rise = self.solver.far_rise(self.functionals, z - self._centre)
        if rise is not None:  # it gives neither coefficients nor a tangent
            loss = self.fit.loss + rise.excess
            return Point(start, loss, bound=-np.inf, slope=np.zeros_like(z), converged=loss)
        if self.fit.regular:  # move the start as β* would move
            start = start + (z - self.functionals @ start) @ self._normal.response
        return self.solver.solve(self._problem, z, start)

    def _excess_of(self, solution: Point) -> float:
        return max(solution.loss - self.fit.loss, 0.0)

    def _solve_first(self, points: Floats, excess: Floats, enough: float, start: Floats) -> Floats:
        """Write the first point's excess into `excess`, and return the coefficients to start from next.

        The tangent at each solution also raises the lower bounds in `excess` of the other points.
        """
        offset = points[0] - self._centre
        distance = float(np.linalg.norm(offset))
        stride = _FIRST_STRIDE
        while excess[0] <= enough:
            arrived = distance <= stride
            z = points[0] if arrived else self._centre + offset * (stride / distance)
            solution = self._solve(z, start)
            start = solution.coef
            excess_here = self._excess_of(solution)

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

    def _distances_to_level(self, signs: list[float], level: float) -> list[float]:
        """Return how far a single function can move, with each sign, until its excess reaches the level."""
        if self.fit.regular:
            spread = self._normal.precision.item() ** -0.5
        else:
            spread = 1 / steepness(self.fit.likelihood, self.functionals)
        guess = radius_of(level) * spread
        if not self.exact:
            return [guess] * len(signs)

        starts = [self.fit.coef] * len(signs)
        may_end_far = [True] * len(signs)
        far_ends: dict[int, float] = {}

        def excess_at(sides: Ints, distances: Floats) -> Excess:
            excess = np.empty(len(sides))
            slope = np.empty(len(sides))
            ends_far = np.zeros(len(sides), bool)
            for at, side in enumerate(sides.tolist()):
                solution = self._solve(self._centre + signs[side] * distances[at], starts[side])
                starts[side] = solution.coef
                excess[at] = self._excess_of(solution)
                slope[at] = signs[side] * solution.slope[0]
                if excess[at] >= level:
                    may_end_far[side] = False
                elif may_end_far[side] and distances[at] > _FIRST_STRIDE:
                    may_end_far[side] = False  # one look is enough
                    far_end = self.solver.far_distance_to_level(self.functionals, signs[side], level)
                    if far_end is not None:
                        far_ends[side] = far_end
                        ends_far[at] = True
            return Excess(excess, slope, stop=ends_far)

        first = np.full(len(signs), min(guess, _FIRST_STRIDE))
        distances = find_level(excess_at, level, first, resolution=_RESOLUTION)
        return [far_ends.get(side, distance) for side, distance in enumerate(distances.tolist())]
