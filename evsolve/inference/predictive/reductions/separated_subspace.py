"""A row's own subspace where wide data are separated in part, as with a category of many levels.

Free directions that do not move the row's logits can go to infinity, and take most vanishing probabilities
with them. What remains is a regular model, but for the training rows that vanish along the row's *own* free
directions: those of its level, if that lacks a class. Its subspace is found as for any regular model.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import null_space, orth

from evsolve._util.arrays import Bools, Floats, Ints, unit_rows
from evsolve.inference.predictive.reductions.base import Reduction, Share, Solver
from evsolve.inference.predictive.reductions.overlap import PUSH, UNMOVED, standard_errors_of
from evsolve.inference.predictive.reductions.probes import Probes, even_probes
from evsolve.inference.predictive.reductions.subspace import RowSubspace, Subspace, worth_reducing
from evsolve.inference.predictive.row_solver import RowSolver
from evsolve.model.families.base import Margins
from evsolve.model.fitted import Fit, Separation
from evsolve.model.inversion import InverseHessian, invert_hessian
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import RowProblem
from evsolve.solvers.newton.batched import QuasiNewton
from evsolve.solvers.newton.full import find_minimum

_LEVEL = 1e-9  # a margin that changes less along a unit direction does not change
_LEAST_CONDITIONING = 1e-8  # of what remains
_OUT_OF_REACH = 50.0  # standard errors; only possibilities too small to count in a mass lie further out
_STEEPEST = 1.5  # how much faster than the row's logits its own margins may change, for even probes to serve
_INSIDE = 1 - 1e-6  # the share of a direction's length that shows it to lie in a subspace
_PROBE_TOLERANCE = 1e-10  # of the loss
_NEGLIGIBLE_LOSS = 25.0


class SeparatedSubspace(Reduction[Solver]):
    exact = False

    @staticmethod
    def suits(solver: RowSolver) -> bool:
        likelihood = solver.fit.likelihood
        separation = solver.fit.separation
        if separation is None or solver.plug_in.prior or likelihood.layout.has_bounds:
            return False
        has_overlap = separation.free.shape[1] + likelihood.blocks < likelihood.size
        return has_overlap and worth_reducing(likelihood)

    def shares(self, features: Floats, wanted: Bools) -> Iterator[Share[Solver]]:
        for position in np.flatnonzero(wanted).tolist():
            search = self._search_for(features[position : position + 1])
            share = None if search is None else search.share_of(features, position)
            if share is not None:
                yield share

    def _search_for(self, row: Floats) -> "_Search[Solver] | None":
        """Return the search for the subspace of one row (1, features), or None if none can be made."""
        assert self.fit.separation is not None
        free = self.fit.separation.free
        maps = self.fit.logit_maps(row)[0]
        _, rates, combinations = np.linalg.svd(maps @ free, full_matrices=False)
        own = free @ combinations[rates > UNMOVED * np.linalg.norm(maps)].T
        if not own.size:
            return self._search_of_determined
        return self._search(own, rates[0])

    @cached_property
    def _search_of_determined(self) -> "_Search[Solver] | None":
        """The search for every row whose logits no free direction moves."""
        return self._search(np.empty((self.fit.likelihood.size, 0)), 0.0)

    def _search(self, own: Floats, rate: float) -> "_Search[Solver] | None":
        """Return the search for a row whose logits change along the directions `own`, at `rate` or less."""
        separation = self.fit.separation
        assert separation is not None
        away = separation.direction - own @ (own.T @ separation.direction)
        rises = self._margins.along(away)
        stays = separation.vanishing & (rises <= _LEVEL)
        if not self._move_only_along(stays, own, rate):
            return None
        covariance = self._inverse.covariance
        if not covariance.size or covariance.diagonal() @ self._inverse.diagonal > 1 / _LEAST_CONDITIONING:
            return None
        if standard_errors_of(PUSH * rises[separation.vanishing & ~stays], covariance) < _OUT_OF_REACH:
            return None

        pushed = replace(self.fit, coef=self.fit.coef + PUSH * away)
        pushed.keep_inverse(self._inverse)
        return _Search(self.solver, pushed, own, stays)

    def _move_only_along(self, chosen: Bools, own: Floats, rate: float) -> bool:
        """Tell whether no other free direction moves the chosen margins, and `own` does so gently."""
        assert self.fit.separation is not None
        free = self.fit.separation.free
        own_among_free = own.T @ free
        for normals in self._margins.blocks(chosen):
            if np.abs(normals @ free - normals @ own @ own_among_free).max() > _LEVEL:
                return False
        lines, places = np.nonzero(chosen)
        steepness = np.linalg.norm(self._margins.gradients(lines, places) @ own, axis=1)
        return bool((steepness <= _STEEPEST * rate).all())

    @cached_property
    def _margins(self) -> Margins:
        return self.fit.family.margins(self.fit.likelihood)

    @cached_property
    def _inverse(self) -> InverseHessian:
        assert self.fit.separation is not None
        return _pinned_inverse(self.fit.likelihood, self.fit.coef, self.fit.separation.free)


def _pinned_inverse(likelihood: Likelihood, coef: Floats, free: Floats) -> InverseHessian:
    """Return the inverse of the Hessian, with the curvature of a typical direction given to the free ones."""
    hessian = likelihood.hessian(coef)
    hessian += likelihood.total_weight * (free @ free.T)
    return invert_hessian(hessian)


class _Search(RowSubspace[Solver]):
    """The search for a subspace, from a fit that has been pushed far along the directions that are not `own`.

    `stays` marks the vanishing margins that the push has left where they were.
    """

    def __init__(self, solver: Solver, pushed: Fit, own: Floats, stays: Bools) -> None:
        super().__init__(solver)
        assert pushed.separation is not None
        self.fit = pushed
        self._separation = pushed.separation
        self._own = own
        self._stays = stays

    def _first_slopes(self) -> Floats:
        """Keep the fit's free parts apart from the rest, so that each can move without the other."""
        free = self._separation.free
        free_part = free @ (free.T @ self.fit.coef)
        own_part = self._own @ (self._own.T @ self.fit.coef)
        parts = unit_rows(np.vstack([self.fit.coef - free_part, free_part - own_part, self._own.T]))
        slopes = parts.reshape(-1, self.fit.likelihood.rank)[:, 1:]
        return orth(slopes.T).T

    def _restricted(self, subspace: Subspace) -> Fit:
        """Return the fit on the subspace's columns, with a penalty that holds the pushed directions."""
        reduced = super()._restricted(subspace)
        likelihood = reduced.likelihood
        free = self._inside(self._separation.free, subspace)
        own = self._inside(self._own, subspace)
        others = free @ null_space(own.T @ free) if own.size else free

        pins = others.T * likelihood.total_weight**0.5
        separation = None
        if own.size:
            direction = own @ (own.T @ reduced.coef)
            separation = Separation(self._stays, own, direction / np.linalg.norm(direction))
        pinned = replace(
            reduced, likelihood=likelihood.with_penalty(pins, pins @ reduced.coef), separation=separation
        )
        pinned.keep_inverse(_pinned_inverse(pinned.likelihood, reduced.coef, own))
        return pinned

    def _inside(self, directions: Floats, subspace: Subspace) -> Floats:
        """Return an orthonormal basis of the combinations of some directions that lie in the subspace."""
        n_columns, n_kept = subspace.basis.shape
        blocks = self.fit.likelihood.blocks
        by_block = directions.reshape(blocks, n_columns, directions.shape[1])
        projected = (subspace.basis.T @ by_block).reshape(blocks * n_kept, directions.shape[1])
        vectors, shares, _ = np.linalg.svd(projected, full_matrices=False)
        return vectors[:, shares > _INSIDE]

    def _probe(self, reduced: Fit, queries: Floats, turn: int) -> tuple[Probes, Ints, Floats, Floats]:
        """Where the normal approximation is no guide, spread the probes evenly and take full Newton steps."""
        if QuasiNewton.suits(reduced):
            return super()._probe(reduced, queries, turn)
        probes = even_probes(reduced, self.solver.seed, turn)
        leaders = (reduced.logits(queries) - probes.log_u).argmax(axis=1)
        draws = []
        points = []
        losses = []
        for k in range(reduced.family.n_outcomes):
            problem = RowProblem(reduced.likelihood, queries[0], k)
            to_local = np.column_stack([problem.to_local(axis) for axis in np.eye(len(reduced.coef))])
            start = to_local @ reduced.coef
            for draw in np.flatnonzero(leaders != k):
                kinks = problem.kinks(probes.log_u[draw])
                minimum = find_minimum(problem.likelihood, kinks, start, _PROBE_TOLERANCE)
                loss = max(minimum.loss - reduced.loss, 0.0)
                if loss < _NEGLIGIBLE_LOSS:
                    start = minimum.coef
                    draws.append(draw)
                    points.append(np.linalg.solve(to_local, minimum.coef))
                    losses.append(loss)
        return probes, np.array(draws, np.int64), np.array(points), np.array(losses)
