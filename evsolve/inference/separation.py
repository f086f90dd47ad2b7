"""Whether the likelihood has a maximum, and what tends to a limit where it has none."""

import math
from contextlib import suppress
from itertools import chain

import numpy as np
from scipy.linalg import lapack, null_space
from scipy.optimize import nnls

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks, unit_rows
from evsolve.model.coordinates import RANK_TOLERANCE, principal_directions
from evsolve.model.families.base import Margins
from evsolve.model.fitted import Separation
from evsolve.model.likelihood import Likelihood
from evsolve.solvers.newton.full import Minimum

_GAP = 1e-10  # for each unit of weight, far above what a converged fit leaves of the supremum
_TOLERANCE = 10 * RANK_TOLERANCE
_CLEARLY = 1e-3
_WORKING_SET = 512
_KNOWN_ENTRIES = 2**22


def find_separation(likelihood: Likelihood, minimum: Minimum) -> Separation | None:
    """Decide from a converged fit. The linear program runs only where the fit itself proves nothing."""
    gap = _gap(likelihood, minimum)
    margins = likelihood.family.margins(likelihood)
    suspects = (margins.remaining(minimum.coef) < gap) & margins.can_vanish
    if not suspects.any():
        return None
    free = _free_directions(margins, suspects)
    if not free.size:
        return None

    direction = free @ (free.T @ minimum.coef)
    doubtful = suspects & (margins.along(direction) <= _TOLERANCE * np.linalg.norm(direction))
    if any((np.abs(block @ free) > _TOLERANCE).any() for block in margins.blocks(doubtful)):
        from evsolve.programs.separation import separating_direction

        normals = np.vstack([block @ free for block in margins.blocks(suspects)])
        lengths = np.linalg.norm(normals, axis=1)
        movable = lengths > _TOLERANCE
        normals = normals[movable] / lengths[movable, None]
        reduced = separating_direction(np.unique(normals, axis=0))
        movable[movable] = normals @ reduced > 0.5
        vanishing = np.zeros_like(suspects)
        vanishing[suspects] = movable
        direction, free = free @ reduced, _free_directions(margins, vanishing)
    else:
        vanishing = suspects & ~doubtful
    if not vanishing.any() or not free.size:
        return None
    return Separation(vanishing, free, direction / np.linalg.norm(direction))


def _gap(likelihood: Likelihood, minimum: Minimum) -> float:
    """More than a converged fit can have left of the supremum."""
    reach = math.sqrt(likelihood.total_weight * float(minimum.coef @ minimum.coef))
    rounding = 200 * likelihood.packed.design_error * reach
    return _GAP * likelihood.total_weight * max(1 / likelihood.n_rows, 1e-3) + rounding


def well_curved(likelihood: Likelihood, minimum: Minimum) -> bool:
    """Whether the Hessian rules out separation, and shows that the coordinates suit the data.

    Along a separating direction the curvature is at most the gap times the largest squared margin.
    """
    longest = likelihood.packed.longest**2
    lowered = minimum.hessian.copy()
    least = max(2 * _gap(likelihood, minimum) * longest, 1e-5 * likelihood.total_weight)
    lowered.ravel()[:: len(lowered) + 1] -= least
    return lapack.dpotrf(lowered.T, overwrite_a=True)[1] == 0


def _free_directions(margins: Margins, exempt: Bools) -> Floats:
    """The directions that change no penalty and no margin but the exempt ones."""
    likelihood, held = margins.objective, margins.exists & ~exempt
    count = np.sqrt(max(held.sum(), 1))
    _, fixed = principal_directions(
        chain([likelihood.penalised], (block / count for block in margins.blocks(held)))
    )
    return null_space(fixed) if len(fixed) else np.eye(likelihood.size)


class Limits:
    """Where linear functions of the coefficients go, along all sequences that approach the supremum."""

    def __init__(self, likelihood: Likelihood, separation: Separation) -> None:
        self.separation, self._margins = separation, likelihood.family.margins(likelihood)
        self._pairs = np.nonzero(separation.vanishing)
        self._room = self._margins.along(separation.direction)[self._pairs]
        closest = np.argsort(self._room, kind="stable")
        self._batch = max(_WORKING_SET, 2 * separation.free.shape[1])
        self._working = np.unique(self._generators(closest[: self._batch]), axis=0)
        self._known = unit_rows(self._generators(closest[: _KNOWN_ENTRIES // likelihood.size]))

    def of(self, functionals: Floats) -> Floats:
        """For each row of (count, size): 0 if it converges, ±inf if it diverges, NaN if it is left open."""
        return np.where(self.settled(functionals[:, None]), self.along_one_path(functionals), np.nan)

    def along_one_path(self, functionals: Floats) -> Floats:
        """0 or ±inf for (..., size): the limit, if there is just one."""
        free = np.linalg.norm(functionals @ self.separation.free, axis=-1)
        moving = free > _TOLERANCE * np.linalg.norm(functionals, axis=-1)
        return np.where(moving, np.where(functionals @ self.separation.direction < 0, -np.inf, np.inf), 0.0)

    def settled(self, functionals: Floats) -> Bools:
        """For each group of (groups, count, size): whether all its functions have just one limit.

        One that diverges must be a non-negative sum of diverging margins.
        """
        signs = np.sign(self.along_one_path(functionals))
        group, free = np.nonzero(signs)[0], self.separation.free
        targets = unit_rows(functionals[signs != 0] @ free) * signs[signs != 0, None]
        undecided = np.flatnonzero(~self._is_margin(targets))
        # Those nearest to falling come first: one escape settles a whole group, and usually many others.
        undecided = undecided[np.argsort(targets[undecided] @ (self.separation.direction @ free))]
        settled = np.ones(len(functionals), dtype=bool)
        while len(undecided):
            first, undecided = undecided[0], undecided[1:]
            if (escape := self._escape(targets[first])) is not None:
                falling = undecided[targets[undecided] @ escape < -_CLEARLY]
                settled[group[first]] = settled[group[falling]] = False
                undecided = undecided[settled[group[undecided]]]
        return settled

    def _is_margin(self, targets: Floats) -> Bools:
        """As the targets of a training row are."""
        found = np.zeros(len(targets), dtype=bool)
        for block in row_blocks(len(targets), len(self._known)):
            nearest = self._known[(targets[block] @ self._known.T).argmax(axis=1)]
            found[block] = np.linalg.norm(targets[block] - nearest, axis=1) <= _TOLERANCE
        return found

    def _generators(self, chosen: Ints) -> Floats:
        return self._margins.normals(self._pairs[0][chosen], self._pairs[1][chosen]) @ self.separation.free

    def _escape(self, target: Floats) -> Floats | None:
        """A free direction that lowers the target and no margin, if any. Margins are brought in as needed."""
        generators = self._working
        while True:
            escape = _steepest_escape(generators, target)
            if escape is None:
                return None
            margins = self._margins.along(self.separation.free @ escape)[self._pairs]
            broken = np.argsort(margins)[: self._batch]
            broken = broken[margins[broken] < -_TOLERANCE]
            if not len(broken):
                return escape
            # Enough of the separating direction mends every margin, and may leave the target falling.
            mended = escape + (-margins / self._room).max() * (
                self.separation.direction @ self.separation.free
            )
            if target @ mended < -_CLEARLY * np.linalg.norm(mended):
                return mended / np.linalg.norm(mended)
            larger = np.unique(np.vstack([generators, self._generators(broken)]), axis=0)
            if len(larger) == len(generators) or len(larger) > len(self._working) + len(margins):
                return np.zeros_like(escape)  # rounding: it speaks of this target alone
            generators = larger


def _steepest_escape(generators: Floats, target: Floats) -> Floats | None:
    """A unit direction that lowers the target and no generator, if there is one.

    Non-negative least squares is quick, but can fail silently on degenerate generators, so it is checked.
    """
    with suppress(RuntimeError):
        residual = nnls(generators.T, target)[0] @ generators - target
        distance = np.linalg.norm(residual)
        if distance <= _TOLERANCE:
            return None
        if (generators @ residual).min() >= -_TOLERANCE * distance and target @ residual < 0:
            return residual / distance
    from evsolve.programs.separation import lowering_direction

    direction = lowering_direction(generators, target)
    return direction / np.linalg.norm(direction) if target @ direction < -10 * _TOLERANCE else None
