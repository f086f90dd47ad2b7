"""Possibility distributions of linear functions of the coefficients.

Exact mode gives (20), (24) and (29); normal mode gives (21), (26) and (32). The *excess* at z is
-ln(possibility): how much the loss must rise for the functions to equal z. It is convex.
"""

from functools import cached_property

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.errors import SolverError
from evsolve.inference.profiles.equalities import Equalities, Point, equalities, steepness
from evsolve.inference.profiles.solver import ProfileSolver
from evsolve.model.coordinates import Coordinates

_UNDERFLOW = 746.0  # the excess past which a possibility is zero in floating point
_FIRST_STRIDE = 1e3  # in logits; values further from the maximum are approached in growing strides
_LOOK_AHEAD = 4096
_MAX_STEPS = 200
_LONGEST_LEAP = 1e6  # a factor on the distance


def identified_part(coordinates: Coordinates, functionals: Floats) -> tuple[Floats, Floats]:
    """The combinations (kept, count) of functionals (count, classes, features + 1) that the data identify,
    and those combinations in internal coordinates. Each of the others can take any value at no cost.
    """
    count, constant = len(functionals), functionals[..., :1]
    centred = functionals[..., 1:] - constant * coordinates.origin - constant * coordinates.offset
    standard = np.concatenate([constant, centred / coordinates.scale], axis=2)
    combinations = np.diag(1 / np.abs(standard).max(axis=(1, 2)))
    standard *= combinations.diagonal()[:, None, None]
    flat = functionals.reshape(-1, functionals.shape[2])
    internal = combinations @ coordinates.functionals(flat[:, :1], flat[:, 1:]).reshape(count, -1)
    if coordinates.rank > len(coordinates.scale):
        return combinations, internal
    along = standard[..., 1:] @ coordinates.basis
    outside = (standard[..., 1:] - along @ coordinates.basis.T).reshape(count, -1)
    left = np.linalg.svd(outside, full_matrices=count > outside.shape[1])[0].T
    allowed = max(coordinates.tolerance, 2 * coordinates.training_residual)
    kept = left[np.abs(left @ outside).max(axis=1) <= allowed]
    return kept @ combinations, kept @ internal


def _runs_between(columns: Floats, gaps: Floats) -> tuple[Floats, Floats]:
    """The differences of functionals that are sums of gaps, as between thresholds, and those sums."""
    first, second = np.nonzero(gaps.sum(axis=1)[:, None] > gaps.sum(axis=1))
    alike = (columns[first] == columns[second]).all(axis=1)
    identity, first, second = np.eye(len(gaps)), first[alike], second[alike]
    return identity[first] - identity[second], gaps[first] - gaps[second]


class Profile:
    """The distribution of z, where z_i = (β_k - β_baseline) · features_i for k = classes_i.

    `features` (count, 1 + encoded columns + gaps) is in the user's units, and no z_i may follow from the
    others.
    """

    def __init__(self, solver: ProfileSolver, classes: list[int], features: Floats, baseline: int) -> None:
        self.solver, self.fit, self._baseline = solver, solver.fit, baseline
        likelihood = self.fit.likelihood
        identity = np.eye(likelihood.n_outcomes)
        contrasts = (identity[classes] - identity[baseline])[:, -likelihood.blocks :]
        columns, gaps = np.split(features, [features.shape[1] - likelihood.family.n_gaps], axis=1)
        combinations, internal = identified_part(
            self.fit.coordinates, contrasts[:, :, None] * columns[:, None]
        )
        internal = np.hstack([internal, combinations @ gaps])
        self._runs = _runs_between(columns, gaps)
        # Internally the functions are orthonormal, which removes the user's units from every tolerance.
        basis, triangle = np.linalg.qr(internal.T)
        self.functionals = np.ascontiguousarray(basis.T)
        self._from_user = np.linalg.solve(triangle.T, combinations)
        if self._from_user.shape == (1, 1) and self._from_user.item() < 0:
            self.functionals, self._from_user = -self.functionals, -self._from_user
        self._centre = self.functionals @ self.fit.coef
        self._latest = self.fit.coef

    @classmethod
    def of_logits(cls, solver: ProfileSolver, row: Floats) -> "Profile":
        """The K - 1 logits at an encoded row: ln(θ_k / θ_1), or F⁻¹ of the chance to pass each threshold."""
        family = solver.fit.family
        queries = family.queries(np.append(1.0, row)[None]).repeat(family.n_outcomes - 1, axis=0)
        return cls(solver, list(range(1, family.n_outcomes)) * family.n_queries, queries, 0)

    @property
    def rank(self) -> int:
        """How many independent combinations of z the data identify."""
        return len(self.functionals)

    @property
    def exact(self) -> bool:
        return self.solver.choice.mode == "exact"

    def internal(self, values: Floats) -> Floats:
        """What `functionals` equal where z has these values (points, count)."""
        with np.errstate(over="ignore"):
            return np.clip(values @ self._from_user.T, -1e100, 1e100)

    def possibility(self, values: Floats) -> Floats:
        """(points,) for values (points, count)."""
        return np.exp(-self.excess(values))

    def excess(self, values: Floats, enough: float = _UNDERFLOW) -> Floats:
        """Where solved points already prove an excess above `enough`, that lower bound is returned."""
        if not self.rank:
            return np.zeros(len(values))
        points = self.internal(values)
        if not self.exact:
            offsets = points - self._centre
            return ((offsets @ self._normal[0]) * offsets).sum(axis=1) / 2
        excess = np.zeros(len(points))  # lower bounds, until each point's turn
        differences, widths = self._runs
        if len(widths):
            excess[(values @ differences.T < widths @ self.fit.likelihood.floors).any(axis=1)] = np.inf
        self._latest = self.fit.coef
        for at, target in enumerate(points):
            if self.rank > 1 or not self._unbounded(target[0] - self._centre[0]):
                self._settle(points[at : at + _LOOK_AHEAD], excess[at : at + _LOOK_AHEAD], enough)
        return excess

    def estimate(self) -> float:
        """For one function: its most plausible value, ±inf if it diverges, NaN if the data leave it open."""
        return self._limit if self._limit else float(self._centre[0] / self._from_user.item())

    def interval(self, possibility: float) -> tuple[float, float]:
        """For one function: the values whose possibility is at least the one given."""
        radius = np.sqrt(-2 * np.log(possibility))
        lower, upper = (
            sign * np.inf
            if self._unbounded(sign)
            else float((self._centre[0] + sign * self._reach(sign, radius)) / self._from_user.item())
            for sign in (-1.0, 1.0)
        )
        return lower, upper

    def ellipsoid(self) -> tuple[Floats, Floats]:
        """For a regular fit and an identified z: m and R, with a normal excess of |w|² / 2 at m + Rw."""
        to_user = np.linalg.inv(self._from_user)
        return to_user @ self._centre, to_user @ np.linalg.cholesky(np.linalg.inv(self._normal[0]))

    @cached_property
    def _limit(self) -> float:
        """Where a single function goes as the likelihood nears its supremum: 0 if to a finite value."""
        if not self.rank:
            return np.nan
        if self.solver.limits is not None:
            return float(self.solver.limits.of(self.functionals)[0])
        likelihood = self.fit.likelihood
        penalised = not likelihood.smooth or likelihood.packed.ridge.any()  # however weakly, on every slope
        if self.fit.regular or penalised:
            return 0.0
        # A prior on some classes only can leave a direction open for the others.
        far = self._solve(self._centre + _FIRST_STRIDE)
        self._latest = self.fit.coef
        return np.nan if far.loss - self.fit.loss <= 1e-12 * self.fit.likelihood.weights.sum() else 0.0

    def _unbounded(self, direction: float) -> bool:
        return bool(np.isnan(self._limit) or (self._limit and np.sign(self._limit) * direction >= 0))

    @cached_property
    def _normal(self) -> tuple[Floats, Floats]:
        """Proposition 1: the precision of z, and the change of β* with z."""
        spread = self.functionals @ self.fit.covariance
        precision = np.linalg.inv(spread @ self.functionals.T)
        return precision, precision @ spread

    @cached_property
    def _problem(self) -> Equalities:
        return equalities(self.fit.likelihood, self.functionals, self._baseline)

    def _solve(self, z: Floats) -> Point:
        """Start from the latest solution, moved as β* would move; the first start is β* itself."""
        rise = self.solver.far_rise(self.functionals, z - self._centre)
        if rise is not None:  # it gives no tangent, so its bound says nothing
            loss = self.fit.loss + rise.excess
            return Point(self.fit.coef, loss, -np.inf, np.zeros_like(z), loss)
        start = self._latest
        if self.fit.regular:
            start = start + (z - self.functionals @ start) @ self._normal[1]
        point = self.solver.solve(self._problem, z, start)
        self._latest = point.coef
        return point

    def _settle(self, points: Floats, excess: Floats, enough: float) -> None:
        """Find the first point's excess. The tangent at each solution raises the bounds of the others."""
        offset, stride = points[0] - self._centre, _FIRST_STRIDE
        distance = float(np.linalg.norm(offset))
        while excess[0] <= enough:
            z = points[0] if distance <= stride else self._centre + offset * (stride / distance)
            point = self._solve(z)
            risen = max(point.loss - self.fit.loss, 0.0)
            # Where the profile is flat or the bound loose, the slope may be rounding.
            if point.loss - point.bound < 1e-3 < risen:
                np.maximum(excess, point.bound - self.fit.loss + (points - z) @ point.slope, out=excess)
            if distance <= stride:
                excess[0] = risen
                return
            excess[0] = max(excess[0], (risen - 1) * distance / stride)  # by convexity, with room for error
            stride *= 100

    def _reach(self, sign: float, radius: float) -> float:
        """The distance at which √(2 excess), which is nearly linear, equals `radius`. Newton in a bracket."""
        scale = 1 / steepness(self.fit.likelihood, self.functionals)
        distance = radius * (self._normal[0].item() ** -0.5 if self.fit.regular else scale)
        if not self.exact:
            return distance
        self._latest, inside, outside = self.fit.coef, 0.0, np.inf
        distance = min(distance, _FIRST_STRIDE)
        probed = False
        last_step = np.inf
        for _ in range(_MAX_STEPS):
            point = self._solve(self._centre + sign * distance)
            reached, slope = np.sqrt(2 * max(point.loss - self.fit.loss, 0.0)), sign * point.slope[0]
            inside, outside = (distance, outside) if reached < radius else (inside, distance)
            proposed = distance + (radius - reached) * reached / slope if slope > 0 and reached else np.inf
            if abs(reached - radius) <= 1e-5 * radius and proposed < np.inf:
                return proposed
            if outside - inside <= 1e-12 * inside:
                return distance
            if outside == np.inf and not probed and distance > _FIRST_STRIDE:
                probed = True
                far_end = self._far_reach(sign, radius)
                if far_end is not None:
                    return far_end
            if outside == np.inf:
                distance = min(proposed, 8 * distance) if proposed > distance else 8 * distance
            else:
                # Newton steps can cycle, so those that do not shrink give way to bisection.
                if not (inside < proposed < outside and abs(proposed - distance) < last_step / 2):
                    proposed = (inside + outside) / 2
                last_step = abs(proposed - distance)
                distance = proposed
        raise SolverError(
            "The end of a likelihood interval was not found; try soft targets or an l2 penalty."
        )

    def _far_reach(self, sign: float, radius: float) -> float | None:
        """As `_reach`, if the end lies where only the penalty's rise counts; or else None.

        That rise is linear or quadratic in the distance, or between, so Newton steps are on its logarithm.
        """
        if not np.isfinite(self.solver.far):
            return None
        wanted = radius**2 / 2
        distance = 1.01 * self.solver.far
        # The program is best conditioned where the move costs about 1.
        own_penalty = float(np.abs(self.functionals[0]) @ self.fit.likelihood.l1_weights)
        if own_penalty:
            distance = max(distance, 1 / own_penalty)
        for _ in range(_MAX_STEPS):
            rise = self.solver.far_rise(self.functionals, np.array([sign * distance]))
            if rise is None:
                return None
            factor = (wanted / rise.excess) ** (1 / rise.power)
            distance *= min(factor, _LONGEST_LEAP)
            if abs(factor - 1) <= 1e-5:
                return distance
        return None
