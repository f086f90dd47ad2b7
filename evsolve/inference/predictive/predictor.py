"""Predictive belief functions for many rows."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from evsolve._util.arrays import Floats, Ints
from evsolve._util.parallel import in_order
from evsolve._util.wording import option
from evsolve.belief import MassFunctions, MassTables, PredictiveBelief
from evsolve.belief.storage import TableSource
from evsolve.errors import InputError, LimitError, SeparationError
from evsolve.inference.plug_in import PlugIn
from evsolve.inference.predictive.control import Control
from evsolve.inference.predictive.estimates import (
    Estimates,
    of_masses,
    quantity_count,
    set_count,
    summary_size,
    vacuous,
)
from evsolve.inference.predictive.monte_carlo import MIN_TOL, MonteCarlo, plain_average
from evsolve.inference.predictive.quadrature import two_class_masses
from evsolve.inference.predictive.strata import Possibility
from evsolve.model.fitted import Fit
from evsolve.solvers.base import Chain
from evsolve.solvers.registry import SolverChoice

POSSIBILITY_ACCURACY = 8e-8
_KEPT_ENTRIES = 2**23  # larger tables of masses are computed again when they are asked for
_BLOCK_ENTRIES = 2**16
_BLOCK_WORK = 3e9  # multiplications between two reports of progress

_AVERAGED_ACCURACY = 0.5  # of each possibility, as a share of tol; the errors that result are far smaller

# How the errors of m({0}) and m({1}) enter each quantity of an estimate.
_TWO_CLASS_ERRORS = np.array(
    [[1, 0, 0, 1, 0.5, 0.5, 1, 0, 1, 0, 1, 0, 1, 0, 0], [0, 1, 1, 0, 0.5, 0.5, 1, 0, 0, 1, 1, 0, 0, 1, 0]]
)


@dataclass(frozen=True)
class Predictor:
    """A fit and the settings that determine its predictions. Rows are encoded, in the user's units."""

    plug_in: PlugIn
    solver: SolverChoice
    tol: float
    seed: int
    draws: int | None = None  # of the plain estimator
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        if self.n_classes > 2 and self.tol < MIN_TOL:
            raise LimitError(
                f"{option('tol', self.tol)} is below the limit of {MIN_TOL:g} for three or more classes."
            )
        if self.solver.mode == "normal" and not self.fit.likelihood.smooth:
            raise InputError("An l1 penalty has no Hessian, so normal mode cannot take it; use exact mode.")
        if self.solver.mode == "normal" and not self.fit.regular:
            raise SeparationError(
                "The data are separated, or so nearly that the normal approximation does not exist; "
                "use exact mode, soft targets or an l2 penalty."
            )

    @property
    def fit(self) -> Fit:
        return self.plug_in.fit

    @property
    def n_classes(self) -> int:
        return self.fit.likelihood.n_classes

    def chain(self) -> Chain:
        """Solvers for the calling thread, kept so that programs are compiled once."""
        if not hasattr(self._local, "chain"):
            self._local.chain = self.solver.chain(self.fit, prune=self.draws is None)
        return self._local.chain

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled programs cannot be pickled."""
        return Predictor, (self.plug_in, self.solver, self.tol, self.seed, self.draws, self.n_jobs)

    def possibility(self, row: Floats, log_u: Floats) -> Floats:
        """(draws, K) for a row (1, features)."""
        if not self.fit.coordinates.identified(row)[0]:
            return np.ones_like(log_u)
        x = self.fit.coordinates.transform(row)
        return self.chain().solve(x, log_u[None], POSSIBILITY_ACCURACY).possibility[0]

    def averaged(self, rows: Floats, solved: Counter[str], share: float = _AVERAGED_ACCURACY) -> Possibility:
        """The solver at rows in internal coordinates, as an average needs it. It counts into `solved`."""
        accuracy = POSSIBILITY_ACCURACY if self.draws else share * min(self.tol, 1e-2)

        def solve(positions: Ints, log_u: Floats) -> Floats:
            solutions = self.chain().solve(rows[positions], log_u, accuracy)
            solved.update(solutions.answered_by)
            return solutions.possibility

        return solve

    def beliefs(
        self, features: Floats, classes: Any, index: Any = None, progress: Callable[[int], Any] | None = None
    ) -> PredictiveBelief:
        n_sets, limit = set_count(self.n_classes), self.plug_in.limit(features)
        kept = len(features) * n_sets <= _KEPT_ENTRIES or self.n_classes <= 3
        width = quantity_count(self.n_classes) if kept else summary_size(self.n_classes)
        whole, solved = self._gather(features, limit.probabilities, width, progress)
        tables: TableSource = None
        if n_sets and kept:
            tables = whole.tables(self.n_classes)
        elif n_sets:
            tables = partial(self._recompute, features.copy(), limit.probabilities)
        masses = MassFunctions.from_summary(classes, *whole.summaries(self.n_classes), tables, index)
        belief = PredictiveBelief.of(masses, self.plug_in.point(features, limit), limit.unique, whole.draws)
        belief.solver_counts, belief.separated = dict(solved), self.fit.separation is not None
        return belief

    def _recompute(self, features: Floats, centre: Floats, positions: Ints) -> MassTables:
        whole, _ = self._gather(features[positions], centre[positions], quantity_count(self.n_classes))
        return whole.tables(self.n_classes)

    def _gather(
        self, features: Floats, centre: Floats, width: int, progress: Callable[[int], Any] | None = None
    ) -> tuple[Estimates, Counter[str]]:
        """The first `width` quantities of every row. Equal rows, as categories make them, are solved once."""
        cells = np.ascontiguousarray(features)
        keys = cells.view(np.dtype((np.void, cells.itemsize * cells.shape[1]))).ravel()
        _, first, copy_of, copies = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        shape = len(features), width
        whole = Estimates(np.empty(shape), np.empty(shape), np.empty(len(features), dtype=np.int64))
        by_original, done, filled, solved = np.argsort(copy_of), 0, 0, Counter[str]()
        for block, counts in self._blocks(cells[first], centre[first]):
            repeats = copies[done : (done := done + len(block.draws))]
            rows = by_original[filled : (filled := filled + int(repeats.sum()))]
            source = np.arange(len(repeats)).repeat(repeats)
            whole.mean[rows], whole.stderr[rows] = block.mean[source, :width], block.stderr[source, :width]
            whole.draws[rows] = block.draws[source]
            solved.update(counts)
            if progress:
                progress(len(rows))
        return whole, solved

    def _blocks(self, features: Floats, centre: Floats) -> Iterator[tuple[Estimates, Counter[str]]]:
        likelihood, workers = self.fit.likelihood, effective_n_jobs(self.n_jobs)
        evaluations = self.draws or (100 if self.n_classes == 2 else 2000)
        row_work = evaluations * self.n_classes * (likelihood.n_rows + 100) * (likelihood.size + 20)
        length = min(
            _BLOCK_WORK / (row_work if self.fit.regular else 20 * row_work),
            _BLOCK_ENTRIES / quantity_count(self.n_classes),
            -(-len(features) // workers),
        )
        length = max(int(length), 1) if self.solver.batched else 1
        blocks = [
            (features[at : at + length], centre[at : at + length]) for at in range(0, len(features), length)
        ]
        # Kernels release the interpreter lock; cvxpy does not, and is not safe in threads.
        return in_order(self._block, blocks, self.n_jobs, threads=self.solver.batched)

    def _block(self, block: tuple[Floats, Floats]) -> tuple[Estimates, Counter[str]]:
        (features, centre), solved = block, Counter[str]()
        mean = np.tile(vacuous(self.n_classes), (len(features), 1))
        found = Estimates(mean, np.zeros_like(mean), np.zeros(len(features), dtype=np.int64))
        known = self.fit.coordinates.identified(features)
        if known.any():
            rows = self.fit.coordinates.transform(features[known])
            mean[known], found.stderr[known], found.draws[known] = self._estimate(rows, centre[known], solved)
        return found, solved

    def _estimate(self, rows: Floats, centre: Floats, solved: Counter[str]) -> Estimates:
        solver, totals = self.averaged(rows, solved), self.plug_in.training.totals
        if self.draws:
            return plain_average(solver, len(rows), self.n_classes, self.draws, self.seed)
        if self.n_classes > 2:
            controlled = self.solver.mode == "exact" and self.fit.separation is None
            control = Control(self.fit, rows) if controlled else None
            return MonteCarlo(solver, control, centre, totals, self.tol, self.seed).run()
        masses, errors, nodes, counts = two_class_masses(self.fit, self.chain(), rows, totals)
        solved.update(counts)
        masses = np.column_stack([np.zeros(len(rows)), masses, np.maximum(1 - masses.sum(axis=1), 0.0)])
        return Estimates(of_masses(masses, centre), errors @ _TWO_CLASS_ERRORS, nodes)
