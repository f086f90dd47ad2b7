"""A row's own subspace: the few combinations of a wide table's columns that its problems use.

The same model is fitted to those combinations alone. Its possibilities are lower bounds, and the whole
model's gradient at its solutions tells how far short they fall. Directions are added until that shortfall,
measured on problems that have not shaped the subspace, is within the accuracy. It joins the standard errors.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.inference.predictive.quadrature import resolution_for
from evsolve.inference.predictive.reductions.base import Reduction, Share, Solver
from evsolve.inference.predictive.reductions.probes import Probes, choose_probes
from evsolve.inference.predictive.row_solver import RowSolver
from evsolve.model.coordinates import Coordinates
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.solvers.newton.batched import QuasiNewton

_FEWEST_COLUMNS = 96
_LEAST_WORK = 4e5  # multiplications in one step of the whole model; a quicker one is not worth reducing
_USUAL_LENGTH = 1600  # rows times outcomes, beyond which that least work grows in proportion
_MOST_KEPT = 0.5  # of the columns: a row that needs more is left to the whole model
_SHARE_OF_TOL = 0.5  # the shortfall allowed in a Monte Carlo average
_SHORTFALL_OF_TWO = 8e-7  # and in an integral
_SAFETY = 1.5  # the shortfall is estimated from a sample
_PROBE_ACCURACY = 20.0  # times the allowed shortfall, since the solver's own error is taken off
_RESPONSES_LEFT_OUT = 3e-3  # the share of their squared length that the first subspace may miss
_AIM = 0.1  # times the allowed shortfall: what a round aims for on its own probes, since others fare worse
_MOST_FOR_EACH_BLOCK = 3  # directions added in a round
_ROUNDING = 1e-12  # a share of the squared length that is no direction


class Subspace(NamedTuple):
    """Orthonormal combinations of the columns, the constant first, with their products."""

    basis: Floats  # (columns, kept)
    design: Floats  # (chunks, kept, chunk): the training rows times the basis
    ridge: Floats  # (kept, columns): the basis times the precision of the l2 penalty


class _Shortfall(NamedTuple):
    """What the probes show of a subspace."""

    error: float  # of any mass, belief or plausibility
    corrections: Floats  # (count, blocks, columns): Newton steps out of it, scaled by their part of the error


def worth_reducing(likelihood: Likelihood) -> bool:
    """Tell whether the model is wide and slow enough, and has nothing that a subspace would lose."""
    if likelihood.layout.n_columns < _FEWEST_COLUMNS:
        return False
    # The probes cost the same for each row and class however few the columns, so long tables need more.
    length = max(likelihood.n_rows * likelihood.n_outcomes / _USUAL_LENGTH, 1.0)
    if likelihood.size * (likelihood.n_rows + likelihood.size) < _LEAST_WORK * length:
        return False
    return not likelihood.anchor_loss and not len(likelihood.gaussian_root)


class RowSubspace(Reduction[Solver]):
    exact = False

    @staticmethod
    def suits(solver: RowSolver) -> bool:
        return worth_reducing(solver.fit.likelihood) and QuasiNewton.suits(solver.fit)

    def shares(self, features: Floats, wanted: Bools) -> Iterator[Share[Solver]]:
        for position in np.flatnonzero(wanted).tolist():
            share = self.share_of(features, position)
            if share is not None:
                yield share

    def share_of(self, features: Floats, position: int) -> Share[Solver] | None:
        """Grow one row's subspace until it is accurate enough. Return None if it grows too large."""
        row = self.fit.coordinates.transform(features[position : position + 1])[0]
        subspace = self._fitted_subspace
        new = _leading_directions(self._responses(row), subspace.basis, _RESPONSES_LEFT_OUT)
        most_kept = _MOST_KEPT * len(row)
        if subspace.basis.shape[1] + new.shape[1] > most_kept:  # the responses alone need too many
            return None
        most_added = _MOST_FOR_EACH_BLOCK * (self.fit.likelihood.blocks + 1)
        for turn in count():
            subspace = self._extended(subspace, new[:, -most_added:])
            if subspace.basis.shape[1] > most_kept:
                return None
            reduced = self._restricted(subspace)
            shortfall = self._shortfall(reduced, subspace, row, turn)
            if shortfall.error <= self._allowed:
                break
            left_out = _AIM * self._allowed / shortfall.error
            new = _leading_directions(shortfall.corrections, subspace.basis, left_out)
            if not new.size:
                return None

        solver = replace(self.solver, plug_in=replace(self.solver.plug_in, fit=reduced))
        if not solver.on_runs:  # the shortfall uses up part of `tol`
            solver = replace(solver, tol=float(np.sqrt(solver.tol**2 - shortfall.error**2)))
        return Share(solver, np.array([position]), (row @ subspace.basis)[None, 1:], shortfall.error)

    @cached_property
    def _allowed(self) -> float:
        if self.solver.on_runs:
            return _SHORTFALL_OF_TWO * resolution_for(self.solver.plug_in.training.totals)
        return _SHARE_OF_TOL * self.solver.tol

    @cached_property
    def _fitted_subspace(self) -> Subspace:
        """The constant and the fit's own slopes, with which the reduced model has the same maximum."""
        layout = self.fit.likelihood.layout
        slopes = self._first_slopes()
        basis = np.zeros((layout.n_columns, 1 + len(slopes)))
        basis[0, 0] = 1.0
        basis[1:, 1:] = np.linalg.qr(slopes.T)[0]
        return self._spanned_by(basis)

    def _first_slopes(self) -> Floats:
        """Return the slopes (count, columns - 1) that every subspace must hold."""
        layout = self.fit.likelihood.layout
        return layout.column_part(self.fit.coef.reshape(layout.blocks, -1))[:, 1:]

    def _spanned_by(self, basis: Floats) -> Subspace:
        likelihood = self.fit.likelihood
        n_columns = len(basis)
        combinations = np.ascontiguousarray(basis.T)
        design = combinations @ likelihood.packed.design[:, :n_columns]
        precision, _ = likelihood.precisions
        if not precision.size:
            return Subspace(basis, design, np.zeros_like(combinations))
        return Subspace(basis, design, combinations @ precision[:n_columns, :n_columns])

    def _extended(self, subspace: Subspace, directions: Floats) -> Subspace:
        """Add directions (columns, count) to a subspace. Only these need a pass over the data."""
        whole, _ = np.linalg.qr(np.hstack([subspace.basis, directions]))
        added = self._spanned_by(np.asarray(whole[:, subspace.basis.shape[1] :], float))
        return Subspace(
            np.hstack([subspace.basis, added.basis]),
            np.hstack([subspace.design, added.design]),
            np.vstack([subspace.ridge, added.ridge]),
        )

    def _responses(self, row: Floats) -> Floats:
        """Return how the coefficients move with each of the row's logits, under the normal approximation."""
        layout = self.fit.likelihood.layout
        queries = self.fit.family.queries(row[None])
        moves = queries @ self.fit.covariance.reshape(layout.blocks, layout.rank, -1)
        moves = layout.column_part(moves.reshape(-1, layout.blocks, layout.rank))
        return moves - moves.sum(axis=0) / (len(moves) + 1)  # so that no class is the baseline

    def _restricted(self, subspace: Subspace) -> Fit:
        """Return the fit on the subspace's columns, which are its coordinates too."""
        likelihood = self.fit.likelihood
        restricted = likelihood.with_columns(subspace.design, subspace.ridge @ subspace.basis)
        coef = likelihood.layout.times_columns(self.fit.coef, subspace.basis)
        return Fit(restricted, Coordinates.identity(subspace.basis.shape[1] - 1), coef, self.fit.loss)

    def _shortfall(self, reduced: Fit, subspace: Subspace, row: Floats, turn: int) -> _Shortfall:
        """Solve a sample of the row's problems in the subspace, and find what leaving it would gain."""
        basis = subspace.basis
        queries = reduced.family.queries((row @ basis)[None])
        probes, draw, points, losses = self._probe(reduced, queries, turn)
        if not len(draw):
            return _Shortfall(0.0, np.empty((0, reduced.likelihood.blocks, len(row))))

        # The constraints' multipliers balance the gradient at the intercepts, and act along the row.
        gradients = self._column_gradients(reduced, subspace, points)
        gradients -= gradients[:, :, :1] * row
        steps, gains = _newton_steps(self.fit, gradients)
        # What could be gained inside the subspace is the solver's own error.
        inner_steps, inner_gains = _newton_steps(reduced, gradients @ basis)
        steps -= inner_steps @ basis.T
        gains = np.maximum(gains - inner_gains, np.finfo(float).tiny)

        raised = _rise_in_possibility(losses, gains)
        if _mean_of_largest(probes, draw, raised) <= self._allowed:  # so far so good: take a closer look
            gains += self._gain_from_fading(reduced, points, steps)
            raised = _rise_in_possibility(losses, gains)
        scale = np.sqrt(probes.weights[draw] * raised / gains)
        return _Shortfall(_mean_of_largest(probes, draw, raised), scale[:, None, None] * steps)

    def _probe(self, reduced: Fit, queries: Floats, turn: int) -> tuple[Probes, Ints, Floats, Floats]:
        """Return this turn's probes, and the draw, solution and loss of each of their problems that binds."""
        probes = choose_probes(reduced, queries, self.solver.seed, turn)
        return probes, *_solve_probes(reduced, queries, probes, _PROBE_ACCURACY * self._allowed)

    def _gain_from_fading(self, reduced: Fit, points: Floats, steps: Floats) -> Floats:
        """Return how much more each step could gain because the rows' curvature is not that of the fit.

        A step balances the gradient by changing each row's residual. By duality, the cost of those same
        changes under the curvature at the point bounds the gain of Newton's step there.
        """
        likelihood = reduced.likelihood
        family = likelihood.family
        counts = likelihood.counts
        fitted = likelihood.row_logits(reduced.coef[None])[0]
        moves = np.tile(self.fit.likelihood.row_products(steps), (1, family.n_queries, 1)).transpose(0, 2, 1)
        extra = [
            family.extra_gain(fitted, logits, move, counts)
            for logits, move in zip(likelihood.row_logits(points), moves, strict=True)
        ]
        return np.maximum(extra, 0.0)

    def _column_gradients(self, reduced: Fit, subspace: Subspace, points: Floats) -> Floats:
        """Return the whole model's gradient (points, blocks, columns) at points of the reduced one."""
        likelihood = self.fit.likelihood
        of_rows = likelihood.column_sums(reduced.likelihood.score_gradients(points))
        coef = reduced.likelihood.layout.column_part(points.reshape(len(points), likelihood.blocks, -1))
        centred = coef - likelihood.packed.centring * coef.sum(axis=1, keepdims=True)
        return of_rows + centred @ subspace.ridge


def _rise_in_possibility(losses: Floats, gains: Floats) -> Floats:
    return np.exp(-np.maximum(losses - gains, 0.0)) - np.exp(-losses)


def _mean_of_largest(probes: Probes, draw: Ints, raised: Floats) -> float:
    """Return the error of a mass or belief: at each draw none moves more than the class that moves most."""
    of_draws = np.zeros(len(probes.weights))
    np.maximum.at(of_draws, draw, raised)
    return _SAFETY * float(probes.weights @ of_draws)


def _leading_directions(moves: Floats, basis: Floats, left_out: float) -> Floats:
    """Return (columns, count): the chief directions outside `basis` of moves (count, blocks, columns).

    They hold all but the share `left_out` of the moves' squared length. The greatest comes last.
    """
    n_blocks = moves.shape[1]
    # This shift gives the blocks the products of all the classes' centred coefficients.
    moves = moves - moves.sum(axis=1, keepdims=True) / (n_blocks + 1 + np.sqrt(n_blocks + 1))
    vectors = moves.reshape(-1, len(basis))
    vectors -= (vectors @ basis) @ basis.T
    energies, combinations = np.linalg.eigh(vectors @ vectors.T)
    energies = np.maximum(energies, 0.0)
    kept = np.cumsum(energies) > max(left_out, _ROUNDING) * energies.sum()
    return vectors.T @ combinations[:, kept]


def _newton_steps(fit: Fit, gradients: Floats) -> tuple[Floats, Floats]:
    """Return the steps for gradients (count, blocks, columns) under the fit's curvature, and their gains."""
    layout = fit.likelihood.layout
    flat = layout.pad(gradients.reshape(-1, layout.n_columns)).reshape(len(gradients), -1)
    steps = flat @ fit.covariance
    gains = np.einsum("ij,ij->i", steps, flat) / 2
    return layout.column_part(steps.reshape(len(gradients), layout.blocks, -1)), gains


def _solve_probes(
    reduced: Fit, queries: Floats, probes: Probes, accuracy: float
) -> tuple[Ints, Floats, Floats]:
    """Return the draw, the solution and the excess loss of each problem whose constraints bind."""
    solver = QuasiNewton(reduced)
    solver.prune = False  # what is negligible in the subspace need not be so outside it
    draws = []
    points = []
    losses = []
    for draw, (query, log_u) in enumerate(zip(probes.query, probes.log_u, strict=True)):
        if draw and query != probes.query[draw - 1]:
            solver.forget()
        for point, loss in solver.solutions(queries[query], log_u, accuracy):
            draws.append(draw)
            points.append(point)
            losses.append(loss)
    return np.array(draws, np.int64), np.array(points), np.array(losses)
