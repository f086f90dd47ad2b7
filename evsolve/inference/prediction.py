"""Predictive belief functions for many rows."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from evsolve.arrays import Floats, Ints
from evsolve.belief import ClassSummary, MassTables, PredictiveBelief
from evsolve.belief.storage import TableSource
from evsolve.errors import InputError, LimitError, SeparationError
from evsolve.inference.draws import draws_for
from evsolve.inference.monte_carlo import MIN_TOL, Estimates, MonteCarlo
from evsolve.inference.plug_in import plug_in, settle_ties
from evsolve.inference.quadrature import two_class_masses
from evsolve.inference.tally import set_count, summary_size
from evsolve.model.fitted import Fit
from evsolve.solvers.base import Chain
from evsolve.solvers.registry import SolverChoice

POSSIBILITY_ACCURACY = 8e-8
_KEPT_ENTRIES = 2**23  # larger tables of masses are computed again when they are asked for
_BLOCK_ENTRIES = 2**16
_BLOCK_WORK = 3e9  # multiplications between two reports of progress

# The quantities of a tally for two classes, from the masses of {0}, {1} and {0, 1}.
_TWO_CLASS_QUANTITIES = np.array(
    [
        [1, 0, 1, 0, 1.0, 0.0, 0, 0, 1, 0, 0, 0, 1, 0, 1],
        [0, 1, 0, 1, 0.0, 1.0, 0, 0, 0, 1, 0, 0, 0, 1, 1],
        [0, 0, 1, 1, 0.5, 0.5, 1, 0, 0, 0, 1, 0, 0, 0, 1],
    ]
)


@dataclass(frozen=True)
class Predictor:
    """A fit and the settings that determine its predictions. Rows are encoded, in the user's units."""

    fit: Fit
    solver: SolverChoice
    tol: float
    seed: int
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        if self.n_classes > 2 and self.tol < MIN_TOL:
            raise LimitError(f"tol={self.tol:g} is below the limit of {MIN_TOL:g} for three or more classes.")
        if self.solver.mode == "normal" and not self.fit.likelihood.smooth:
            raise InputError("An l1 penalty has no Hessian, so normal mode cannot take it; use exact mode.")
        if self.solver.mode == "normal" and not self.fit.regular:
            raise SeparationError(
                "The data are separated, or so nearly that the normal approximation does not exist; "
                "use exact mode, soft targets or an l2 penalty."
            )

    @property
    def n_classes(self) -> int:
        return self.fit.likelihood.n_classes

    def chain(self) -> Chain:
        """Solvers for the calling thread, kept so that programs are compiled once."""
        if not hasattr(self._local, "chain"):
            self._local.chain = self.solver.chain(self.fit)
        return self._local.chain

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled programs cannot be pickled."""
        return Predictor, (self.fit, self.solver, self.tol, self.seed, self.n_jobs)

    def possibility(self, row: Floats, log_u: Floats) -> Floats:
        """(draws, K) for a row (1, features)."""
        if not self.fit.coordinates.identified(row)[0]:
            return np.ones_like(log_u)
        x = self.fit.coordinates.transform(row)
        return self.chain().solve(x, log_u[None], POSSIBILITY_ACCURACY).possibility[0]

    def probabilities(self, features: Floats) -> Floats:
        probabilities, unique = plug_in(self.fit, features)
        if not unique.all():
            whole = self._gather(features[~unique], summary_size(self.n_classes))
            probabilities[~unique] = self._summary(whole.mean).pignistic
        return settle_ties(probabilities)

    def beliefs(
        self, features: Floats, classes: Any, index: Any = None, progress: Callable[[int], Any] | None = None
    ) -> PredictiveBelief:
        n_sets = set_count(self.n_classes)
        kept = len(features) * n_sets <= _KEPT_ENTRIES or self.n_classes <= 3
        whole = self._gather(features, None if kept else summary_size(self.n_classes), progress)
        tables: TableSource = None
        if n_sets:
            tables = self._tables(whole) if kept else partial(self._recompute, features.copy())
        summary = self._summary(whole.mean)
        probabilities, unique = plug_in(self.fit, features)
        probabilities[~unique] = summary.pignistic[~unique]
        return PredictiveBelief(
            classes=classes,
            summary=summary,
            summary_stderr=self._summary(whole.stderr),
            tables=tables,
            plug_in=settle_ties(probabilities),
            plug_in_unique=unique,
            draws=whole.draws,
            solver_counts=dict(whole.answered_by),
            index=index,
        )

    def _summary(self, quantities: Floats) -> ClassSummary:
        k = self.n_classes
        return ClassSummary(
            quantities[:, :k], quantities[:, k : 2 * k], quantities[:, 2 * k : 3 * k], quantities[:, 3 * k]
        )

    def _tables(self, block: Estimates) -> MassTables:
        first = summary_size(self.n_classes)
        middle = first + set_count(self.n_classes)
        return MassTables(
            block.mean[:, first:middle], block.stderr[:, first:middle], block.stderr[:, middle:]
        )

    def _recompute(self, features: Floats, positions: Ints) -> MassTables:
        return self._tables(self._gather(features[positions], None))

    @property
    def _width(self) -> int:
        return summary_size(self.n_classes) + 2 * set_count(self.n_classes)

    def _gather(
        self, features: Floats, width: int | None, progress: Callable[[int], Any] | None = None
    ) -> Estimates:
        """The first `width` quantities of every row. Equal rows, as categories make them, are solved once."""
        cells = np.ascontiguousarray(features)
        keys = cells.view(np.dtype((np.void, cells.itemsize * cells.shape[1]))).ravel()
        _, first, copy_of, copies = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        shape = len(features), width or self._width
        whole = Estimates(
            np.empty(shape), np.empty(shape), np.empty(len(features), dtype=np.int64), Counter()
        )
        by_original, done, filled = np.argsort(copy_of), 0, 0
        for block in self._blocks(cells[first]):
            repeats = copies[done : (done := done + len(block.draws))]
            rows = by_original[filled : (filled := filled + int(repeats.sum()))]
            source = np.arange(len(repeats)).repeat(repeats)
            whole.mean[rows], whole.stderr[rows] = block.mean[source, :width], block.stderr[source, :width]
            whole.draws[rows] = block.draws[source]
            whole.answered_by.update(block.answered_by)
            if progress:
                progress(len(rows))
        return whole

    def _blocks(self, features: Floats) -> Iterator[Estimates]:
        likelihood, workers = self.fit.likelihood, effective_n_jobs(self.n_jobs)
        evaluations = 200 if self.n_classes == 2 else 2000 * self.n_classes
        row_work = (
            evaluations * (likelihood.n_rows + 100) * (likelihood.size + 20) * (1 if self.fit.regular else 20)
        )
        length = min(_BLOCK_WORK / row_work, _BLOCK_ENTRIES / self._width, -(-len(features) // workers))
        length = max(int(length), 1) if self.solver.batched else 1
        blocks = (features[start : start + length] for start in range(0, len(features), length))
        if workers == 1 or len(features) <= length:
            return map(self._block, blocks)
        # Kernels release the interpreter lock; cvxpy does not, and is not safe in threads.
        prefer = "threads" if self.solver.batched else "processes"
        parallel = Parallel(self.n_jobs, prefer=prefer, return_as="generator", max_nbytes=None)
        return parallel(delayed(self._block)(block) for block in blocks)

    def _block(self, features: Floats) -> Estimates:
        known = self.fit.coordinates.identified(features)
        rows = self.fit.coordinates.transform(features[known])
        mean, stderr = np.zeros((2, len(features), self._width))
        block = Estimates(mean, stderr, np.zeros(len(features), dtype=np.int64), Counter())
        if not known.all():
            mean[~known] = self._vacuous()
        if self.n_classes == 2 and len(rows):
            masses, errors, block.draws[known], answered_by = two_class_masses(self.fit, self.chain(), rows)
            masses = np.column_stack([masses, np.maximum(1 - masses.sum(axis=1), 0.0)])
            mean[known] = masses @ _TWO_CLASS_QUANTITIES
            stderr[known] = errors @ np.abs(_TWO_CLASS_QUANTITIES[:2] - _TWO_CLASS_QUANTITIES[2])
            block.answered_by.update(answered_by)
        elif len(rows):
            controlled = self.solver.mode == "exact" and self.fit.separation is None
            draws = draws_for(self.n_classes, self.seed)
            found = MonteCarlo(self.fit, self.chain(), draws, self.tol, rows, controlled).run()
            mean[known], stderr[known], block.draws[known], answered_by = found
            block.answered_by.update(answered_by)
        return block

    def _vacuous(self) -> Floats:
        k, n_sets = self.n_classes, set_count(self.n_classes)
        whole_frame = np.arange(n_sets) == n_sets - 1
        return np.concatenate([np.repeat([0.0, 1.0, 1 / k], k), [1.0], whole_frame, whole_frame])
