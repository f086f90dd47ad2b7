"""Whether the likelihood has a maximum, and what tends to a limit where it has none."""

import math
from contextlib import suppress
from itertools import chain

import numpy as np
from scipy.linalg import lapack, null_space
from scipy.optimize import nnls
from scipy.sparse.linalg import eigsh

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks, unit_rows
from evsolve.errors import SolverError
from evsolve.model.coordinates import RANK_TOLERANCE, principal_directions
from evsolve.model.families.base import Margins
from evsolve.model.fitted import Separation
from evsolve.model.likelihood import Likelihood
from evsolve.model.priors import Prior
from evsolve.solvers.newton.full import Minimum

# What a converged fit may leave of the supremum.
_SHORTFALL = 1e-10  # for each row's weight, and far more than it does leave
_MOST_ROWS = 1000  # in a longer table, the allowance grows with the total weight
_ROUNDING_FACTOR = 200

_LEAST_CURVATURE = 1e-5  # for each unit of weight, in coordinates that suit the data
_EIGENVALUE_ERROR = 0.01  # relative
_TOLERANCE = 10 * RANK_TOLERANCE  # a smaller change of a margin along a unit direction counts as none
_CLEARLY = 1e-3  # a change that no rounding explains
_RAISED = 0.5  # the linear program raises a margin to 1 or more, or leaves it at 0
_WORKING_SET = 512  # margins that a search starts with, and that it adds at a time
_KNOWN_ENTRIES = 2**22  # the memory for recognising functionals that are margins themselves


def find_separation(likelihood: Likelihood, minimum: Minimum) -> Separation | None:
    """Return how the data are separated, or None if the likelihood has a maximum.

    The converged fit usually proves the answer. A linear program runs only where it does not.
    """
    margins = likelihood.family.margins(likelihood)
    nearly_vanished = margins.remaining(minimum.coef) < _largest_shortfall(likelihood, minimum.coef)
    suspects = nearly_vanished & margins.can_vanish
    if not suspects.any():
        return None
    free = _free_directions(margins, suspects)
    if not free.size:
        return None

    # The fit has moved along a separating direction, unless a suspect that it does not raise could move.
    direction = free @ (free.T @ minimum.coef)
    not_raised = suspects & (margins.along(direction) <= _TOLERANCE * np.linalg.norm(direction))
    could_move = any((np.abs(block @ free) > _TOLERANCE).any() for block in margins.blocks(not_raised))
    if could_move:
        direction, vanishing = _separate_by_program(margins, suspects, free)
        free = _free_directions(margins, vanishing)
    else:
        vanishing = suspects & ~not_raised
    if not vanishing.any() or not free.size:
        return None
    return Separation(vanishing, free, direction / np.linalg.norm(direction))


def _separate_by_program(margins: Margins, suspects: Bools, free: Floats) -> tuple[Floats, Bools]:
    """Return the free direction that raises the most suspects and lowers none, and those that it raises."""
    from evsolve.programs.separation import separating_direction

    normals = np.vstack([block @ free for block in margins.blocks(suspects)])
    lengths = np.linalg.norm(normals, axis=1)
    movable = lengths > _TOLERANCE
    unit_normals = normals[movable] / lengths[movable, None]
    distinct = np.unique(unit_normals, axis=0)
    try:
        reduced = separating_direction(distinct)
    except SolverError:  # some margin rises so slowly that the direction outgrows the program's digits
        reduced = separating_direction(distinct, least_slope=10 * _TOLERANCE)

    raised = np.zeros(len(normals), bool)
    raised[movable] = unit_normals @ reduced > _RAISED
    vanishing = np.zeros_like(suspects)
    vanishing[suspects] = raised
    return free @ reduced, vanishing


def _largest_shortfall(likelihood: Likelihood, coef: Floats) -> float:
    """Return more than a converged fit can have left of the supremum of the log-likelihood."""
    size_of_logits = math.sqrt(likelihood.total_weight * float(coef @ coef))
    rounding = _ROUNDING_FACTOR * likelihood.packed.design_error * size_of_logits
    share = 1 / min(likelihood.n_rows, _MOST_ROWS)
    return _SHORTFALL * likelihood.total_weight * share + rounding


def well_curved(likelihood: Likelihood, minimum: Minimum) -> bool:
    """Return whether the Hessian rules out separation, and shows that the coordinates suit the data."""
    least = _least_curvature(likelihood, minimum.coef)
    # Every eigenvalue exceeds `least` if the Hessian still has a Cholesky factor with that off its diagonal.
    lowered = minimum.hessian.copy()
    lowered.ravel()[:: len(lowered) + 1] -= least
    _, failed = lapack.dpotrf(lowered.T, overwrite_a=True)
    return not failed


def well_determined(likelihood: Likelihood, coef: Floats, covariance: Floats) -> bool:
    """Return what `well_curved` does, judging by the inverse of the Hessian at the minimum `coef`."""
    largest_variance = np.linalg.norm(covariance)  # at most
    least = _least_curvature(likelihood, coef)
    if largest_variance * least >= 1:
        start = np.ones(len(covariance))  # in place of a random one
        (largest_variance,) = eigsh(
            covariance, k=1, v0=start, tol=_EIGENVALUE_ERROR, return_eigenvectors=False
        )
    return bool(largest_variance * least < 1)


def _least_curvature(likelihood: Likelihood, coef: Floats) -> float:
    """Return the curvature that a well curved loss has in every direction.

    Along a separating direction the curvature is at most the shortfall times the largest squared margin.
    """
    if_separated = 2 * _largest_shortfall(likelihood, coef) * likelihood.packed.longest**2
    return max(if_separated, _LEAST_CURVATURE * likelihood.total_weight)


def surely_has_maximum(likelihood: Likelihood, prior: Prior) -> bool:
    """Return whether the targets or the penalty rule out separation, whatever the columns hold."""
    if prior.l2 or prior.l1:  # it holds each slope, and the rows of each class hold its intercept
        return bool(likelihood.totals.all())
    return bool(likelihood.counts.all())


def _free_directions(margins: Margins, exempt: Bools) -> Floats:
    """Return a basis (size, count) of the directions that change no penalty, and only the exempt margins."""
    held = margins.exists & ~exempt
    scale = np.sqrt(max(held.sum(), 1))
    normals = (block / scale for block in margins.blocks(held))
    _, fixed = principal_directions(chain([margins.objective.penalised], normals))
    if not len(fixed):
        return np.eye(margins.objective.size)
    return null_space(fixed)


class Limits:
    """Where linear functions of the coefficients go, along all sequences that approach the supremum.

    Such a sequence raises every vanishing margin without limit. So a function must diverge just if, on the
    free directions, it or its negative is a non-negative sum of those margins. Otherwise there is an
    *escape*: a free direction that moves it the other way, and lowers no margin.
    """

    def __init__(self, likelihood: Likelihood, separation: Separation) -> None:
        self.separation = separation
        self._margins = likelihood.family.margins(likelihood)
        self._lines, self._places = np.nonzero(separation.vanishing)
        self._rates = self._vanishing_along(separation.direction)
        self._reduced_direction = separation.direction @ separation.free
        slowest = np.argsort(self._rates, kind="stable")
        self._batch = max(_WORKING_SET, 2 * separation.free.shape[1])
        self._working = np.unique(self._generators(slowest[: self._batch]), axis=0)
        self._known = unit_rows(self._generators(slowest[: _KNOWN_ENTRIES // likelihood.size]))

    def of(self, functionals: Floats) -> Floats:
        """Return 0 for each row of (count, size) that converges, ±inf if it diverges, NaN if that is open."""
        return np.where(self.settled(functionals[:, None]), self.along_one_path(functionals), np.nan)

    def along_one_path(self, functionals: Floats) -> Floats:
        """Return 0 or ±inf for each functional (..., size): its limit, provided that it has just one."""
        free_part = np.linalg.norm(functionals @ self.separation.free, axis=-1)
        moving = free_part > _TOLERANCE * np.linalg.norm(functionals, axis=-1)
        infinity = np.where(functionals @ self.separation.direction < 0, -np.inf, np.inf)
        return np.where(moving, infinity, 0.0)

    def settled(self, functionals: Floats) -> Bools:
        """Return, for each group of (groups, count, size), whether all its functions have just one limit."""
        signs = np.sign(self.along_one_path(functionals))
        diverging = signs != 0
        group, _ = np.nonzero(diverging)
        targets = unit_rows(functionals[diverging] @ self.separation.free) * signs[diverging, None]
        undecided = np.flatnonzero(~self._is_margin(targets))
        # Those nearest to falling come first: one escape settles a whole group, and usually many others.
        undecided = undecided[np.argsort(targets[undecided] @ self._reduced_direction)]

        settled = np.ones(len(functionals), dtype=bool)
        while len(undecided):
            first = undecided[0]
            undecided = undecided[1:]
            escape = self._escape(targets[first])
            if escape is None:
                continue
            also_falling = undecided[targets[undecided] @ escape < -_CLEARLY]
            settled[group[first]] = False
            settled[group[also_falling]] = False
            undecided = undecided[settled[group[undecided]]]
        return settled

    def _is_margin(self, targets: Floats) -> Bools:
        """Return whether each target is itself a vanishing margin, as those of a training row are."""
        found = np.zeros(len(targets), dtype=bool)
        for block in row_blocks(len(targets), len(self._known)):
            nearest = self._known[(targets[block] @ self._known.T).argmax(axis=1)]
            found[block] = np.linalg.norm(targets[block] - nearest, axis=1) <= _TOLERANCE
        return found

    def _vanishing_along(self, direction: Floats) -> Floats:
        """Return how fast each vanishing margin rises along a direction."""
        return self._margins.along(direction)[self._lines, self._places]

    def _generators(self, chosen: Ints) -> Floats:
        """Return some of the vanishing margins as functionals of the free directions."""
        return self._margins.normals(self._lines[chosen], self._places[chosen]) @ self.separation.free

    def _escape(self, target: Floats) -> Floats | None:
        """Return a free direction that lowers the target and no margin, or None if there is none.

        The search starts with a few margins, and adds those that its answer lowers.
        """
        generators = self._working
        while True:
            escape = _steepest_escape(generators, target)
            if escape is None:
                return None
            changes = self._vanishing_along(self.separation.free @ escape)
            lowest = np.argsort(changes)[: self._batch]
            lowered = lowest[changes[lowest] < -_TOLERANCE]
            if not len(lowered):
                return escape

            # Enough of the separating direction restores every margin, and may leave the target falling.
            restored = escape + (-changes / self._rates).max() * self._reduced_direction
            if target @ restored < -_CLEARLY * np.linalg.norm(restored):
                return restored / np.linalg.norm(restored)

            larger = np.unique(np.vstack([generators, self._generators(lowered)]), axis=0)
            stalled = len(larger) == len(generators) or len(larger) > len(self._working) + len(changes)
            if stalled:  # by rounding: a zero direction leaves this target open, and says nothing of others
                return np.zeros_like(escape)
            generators = larger


def _steepest_escape(generators: Floats, target: Floats) -> Floats | None:
    """Return a unit direction that lowers the target and no generator, or None if there is none.

    Non-negative least squares is quick, but can fail silently on degenerate generators, so it is checked.
    """
    with suppress(RuntimeError):
        multipliers, _ = nnls(generators.T, target)
        residual = multipliers @ generators - target
        distance = np.linalg.norm(residual)
        if distance <= _TOLERANCE:
            return None
        lowers_no_generator = (generators @ residual).min() >= -_TOLERANCE * distance
        if lowers_no_generator and target @ residual < 0:
            return residual / distance
    from evsolve.programs.separation import lowering_direction

    direction = lowering_direction(generators, target)
    if target @ direction < -10 * _TOLERANCE:
        return direction / np.linalg.norm(direction)
    return None
