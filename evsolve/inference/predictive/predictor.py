"""Predictive belief functions for many rows: equal rows are solved once, in blocks that workers share."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs

from evsolve._util.arrays import Bools, Floats, Ints, distinct_rows
from evsolve._util.cores import affordable_workers, is_automatic
from evsolve._util.parallel import Result, Task, in_order, limited_thread_pools
from evsolve._util.wording import message, option
from evsolve.belief import MassFunctions, MassTables, PredictiveBelief
from evsolve.belief.storage import FocalSets, TableSource
from evsolve.errors import InputError, LimitError, SeparationError
from evsolve.inference.plug_in import Limit
from evsolve.inference.predictive.estimates import Estimates, quantity_count, set_count, summary_size
from evsolve.inference.predictive.monte_carlo import MIN_TOL
from evsolve.inference.predictive.reductions import Reduction, Share, reductions_for
from evsolve.inference.predictive.routes import RandomPrior, Route, choose_route
from evsolve.inference.predictive.row_solver import POSSIBILITY_ACCURACY as POSSIBILITY_ACCURACY
from evsolve.inference.predictive.row_solver import RowSolver
from evsolve.inference.predictive.runs import run_sets

Progress = Callable[[int], Any] | None  # called with each count of rows finished
Block = tuple[Floats, Floats]  # some rows, and their fully possible probabilities

_KEPT_ENTRIES = 2**23  # larger tables of masses are computed again when they are asked for
_THREADED_BLAS = 64  # parameters, from which BLAS may split a product among threads
_BLOCK_ENTRIES = 2**16
_BLOCK_WORK = 3e9  # multiplications between two reports of progress
_THREAD_WORK = 1.5e9  # multiplications that pay for starting a thread
_THREAD_MATRICES = 4  # of the size of the Hessian, that the solvers of one thread can hold
_RANDOM_PRIOR_ROWS = 256  # of a block, for which each mode's solver is built once
# Rough costs, which set only the length of a block.
_QUADRATURE_EVALUATIONS = 100
_MONTE_CARLO_EVALUATIONS = 2000
_SERIES_SAVING = 100
_IRREGULAR_COST = 20


@dataclass(frozen=True)
class Predictor(RowSolver):
    """A fit and the settings that determine its predictions. Rows are encoded, in the user's units."""

    def __post_init__(self) -> None:
        random_prior = self.plug_in.prior.random
        if self.fit.family.n_outcomes > 2:
            self._check_tol("three or more classes")
        if self.solver.mode == "normal":
            self._check_approximation()
        if random_prior and self.draws:
            advice = "A random prior is sampled until {} is met; drop {}."
            raise InputError(message(advice, option("tol"), option("draws")))
        if random_prior:
            self._check_tol("a random prior")

    def _check_tol(self, sampled: str) -> None:
        if self.tol < MIN_TOL:
            refusal = "{} is below the limit of {} for {}."
            raise LimitError(message(refusal, option("tol", self.tol), f"{MIN_TOL:g}", sampled))

    def _check_approximation(self) -> None:
        if not self.fit.likelihood.smooth:
            raise InputError("An l1 penalty has no Hessian, so normal mode cannot take it; use exact mode.")
        if not self.fit.regular:
            raise SeparationError(
                "The data lack a class or are nearly separated, so the normal approximation does not exist; "
                "use exact mode, soft targets or an l2 penalty."
            )

    @cached_property
    def route(self) -> Route:
        """The route of the rows that the data identify and no reduction takes."""
        return choose_route(self)

    @cached_property
    def reductions(self) -> list[Reduction[Self]]:
        return reductions_for(self)

    def estimate(self, features: Floats, centre: Floats, solved: Counter[str]) -> Estimates:
        """Return the masses of some rows. This is the whole method: reduce the fit, then take its route."""
        found = choose_route(self, identified=False).estimate(features, centre, solved)
        identified = self.fit.coordinates.identified(features)
        for share in self.shared_out(features, identified):
            estimates = share.solver.route.estimate(share.features, centre[share.rows], solved)
            found.put(share.rows, self._with_error(estimates, share.error))
        return found

    def shared_out(self, features: Floats, wanted: Bools, exactly: bool = False) -> Iterator[Share[Self]]:
        """Yield the predictors that answer the wanted rows soonest, each with its rows.

        With `exactly`, every problem keeps its answer, and not just the masses.
        """
        left = wanted.copy()
        for reduction in self.reductions:
            if exactly and not reduction.exact:
                continue
            for share in reduction.shares(features, left.copy()):
                left[share.rows] = False
                yield share
        if left.any():
            yield Share(self, np.flatnonzero(left), features[left])

    def _with_error(self, estimates: Estimates, error: float) -> Estimates:
        """Add a reduction's error: to the bound of an integral, or in quadrature to a standard error."""
        if not error:
            return estimates
        if self.on_runs:
            return estimates._replace(stderr=estimates.stderr + error)
        is_estimated = (estimates.stderr > 0) | ((estimates.mean > 0) & (estimates.mean < 1))
        return estimates._replace(stderr=np.hypot(estimates.stderr, np.where(is_estimated, error, 0.0)))

    def limit(self, features: Floats) -> Limit:
        """Return the plug-in probabilities or their limit; under a random prior, their mean over it."""
        limit = self.plug_in.limit(features)
        if not self.plug_in.prior.random:
            return limit
        assert isinstance(self.route, RandomPrior)
        return limit._replace(probabilities=self.route.mean_probabilities(features).mean)

    def point(self, features: Floats) -> Floats:
        """Return what `predict_proba` gives."""
        return self.plug_in.point(features, self.limit(features))

    def best(self, features: Floats, order: Ints) -> Ints:
        """Return the position, among the classes in this order, of each row's most probable class."""
        if self.plug_in.prior.random:
            return self.point(features)[:, order].argmax(axis=1)
        return self.plug_in.best(features, order)

    def beliefs(
        self, features: Floats, classes: Any, index: Any = None, progress: Progress = None
    ) -> PredictiveBelief:
        """Return the belief function of each row, labelled by `classes` and `index`."""
        limit = self.limit(features)
        centre = limit.probabilities
        keeps_tables = (
            self.on_runs or self.n_classes <= 3 or len(features) * set_count(self.n_classes) <= _KEPT_ENTRIES
        )
        width = None if keeps_tables else summary_size(self.n_classes)
        estimates, solved = self._gather(features, centre, width, progress)

        tables: TableSource
        if self.on_runs:
            tables = FocalSets(run_sets(self.n_classes), estimates.mean, estimates.stderr[:, 0])
            summary, summary_stderr = tables.summaries()
            np.maximum(summary.plausibility, centre, out=summary.plausibility)  # whatever the rounding
        else:
            summary, summary_stderr = estimates.summaries(self.n_classes)
            if not set_count(self.n_classes):
                tables = None
            elif keeps_tables:
                tables = estimates.tables(self.n_classes)
            else:
                tables = partial(self._recompute, features.copy(), centre)

        masses = MassFunctions.from_summary(classes, summary, summary_stderr, tables, index)
        plug_in = self.plug_in.point(features, limit)
        belief = PredictiveBelief.of(masses, plug_in, limit.unique, estimates.draws)
        belief.solver_counts = dict(solved)
        belief.separated = self.fit.separation is not None
        return belief

    def _recompute(self, features: Floats, centre: Floats, positions: Ints) -> MassTables:
        """Return the tables of some rows, which were too large to keep for all."""
        estimates, _ = self._gather(features[positions], centre[positions], width=None)
        return estimates.tables(self.n_classes)

    def _gather(
        self, features: Floats, centre: Floats, width: int | None, progress: Progress = None
    ) -> tuple[Estimates, Counter[str]]:
        """Return the first `width` quantities of every row, and how many problems each solver answered."""
        originals, original_of_row, n_copies = distinct_rows(features)
        rows_by_original = np.argsort(original_of_row)
        solved: Counter[str] = Counter()
        no_rows = choose_route(self, identified=False).estimate(features[:0], centre[:0], solved)
        whole = no_rows.leading(width).room_for(len(features))

        originals_done = 0
        rows_done = 0
        for block, counts in self._estimate_in_blocks(features[originals], centre[originals]):
            copies = n_copies[originals_done : originals_done + len(block.draws)]
            source = np.arange(len(copies)).repeat(copies)
            rows = rows_by_original[rows_done : rows_done + len(source)]
            whole.put(rows, block.leading(width).take(source))
            originals_done += len(copies)
            rows_done += len(rows)
            solved.update(counts)
            if progress:
                progress(len(rows))
        return whole, solved

    def _estimate_in_blocks(
        self, features: Floats, centre: Floats
    ) -> Iterator[tuple[Estimates, Counter[str]]]:
        length = self.block_length(len(features))
        blocks = []
        for start in range(0, len(features), length):
            blocks.append((features[start : start + length], centre[start : start + length]))
        return self.in_workers(self._block, blocks, len(features))

    def in_workers(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], n_rows: int
    ) -> Iterator[Result]:
        """Yield in order the results of tasks that together answer `n_rows` rows."""
        # Kernels release the interpreter lock; cvxpy does not, and is not safe in threads.
        n_jobs = self._jobs_for(n_rows)
        if self.fit.likelihood.size < _THREADED_BLAS:
            yield from in_order(function, tasks, n_jobs, threads=self.solver.batched)
            return
        with limited_thread_pools(1):  # or the last digits would depend on how many threads BLAS is left
            yield from in_order(function, tasks, n_jobs, threads=self.solver.batched)

    def _jobs_for(self, n_rows: int) -> int | None:
        """Return `n_jobs` or, where a command leaves it open, as many threads as these rows are worth."""
        if not (is_automatic(self.n_jobs) and self.solver.batched):
            return self.n_jobs
        worth_starting = min(n_rows * self._row_work() / _THREAD_WORK, n_rows)
        likelihood = self.fit.likelihood
        entries = _THREAD_MATRICES * likelihood.size**2 + 2 * likelihood.packed.design.size
        return affordable_workers(worth_starting, bytes_each=entries * likelihood.packed.design.itemsize)

    def _block(self, block: Block) -> tuple[Estimates, Counter[str]]:
        solved: Counter[str] = Counter()
        return self.estimate(*block, solved), solved

    def block_length(self, n_rows: int) -> int:
        """Return how many rows make a block: few enough to show progress, fit the cache and share out."""
        if not self.solver.batched:
            return 1
        for_each_worker = -(-n_rows // effective_n_jobs(self._jobs_for(n_rows)))
        width = 4 * self.n_classes**2 if self.on_runs else quantity_count(self.n_classes)
        if self.plug_in.prior.random:
            longest = min(_RANDOM_PRIOR_ROWS, 4 * _BLOCK_ENTRIES / width)
        else:
            longest = min(_BLOCK_WORK / self._row_work(), _BLOCK_ENTRIES / width)
        return max(int(min(longest, for_each_worker)), 1)

    def _row_work(self) -> float:
        """Return roughly how many multiplications one row takes."""
        likelihood = self.fit.likelihood
        evaluations = _QUADRATURE_EVALUATIONS if self.on_runs else _MONTE_CARLO_EVALUATIONS
        n_rows: float = likelihood.n_rows
        if self.expansion:
            n_rows /= _SERIES_SAVING
        one_evaluation = (n_rows + 100) * (likelihood.size + 20)  # the constants are its fixed cost
        work = (self.draws or evaluations) * self.n_classes * one_evaluation
        return work if self.fit.regular else _IRREGULAR_COST * work
