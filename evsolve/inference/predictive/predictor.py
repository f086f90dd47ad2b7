"""Predictive belief functions for many rows."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from evsolve._util.arrays import Bools, Floats, Ints, distinct_rows
from evsolve._util.parallel import in_order
from evsolve._util.wording import option
from evsolve.belief import MassFunctions, MassTables, PredictiveBelief
from evsolve.belief.storage import FocalSets, TableSource
from evsolve.errors import InputError, LimitError, SeparationError
from evsolve.inference.overlap import in_overlap, overlap_fit
from evsolve.inference.plug_in import Limit, PlugIn
from evsolve.inference.predictive import quadrature
from evsolve.inference.predictive.averages import Averages
from evsolve.inference.predictive.estimates import Estimates, quantity_count, set_count, summary_size, vacuous
from evsolve.inference.predictive.monte_carlo import MIN_TOL, plain_average
from evsolve.inference.predictive.runs import run_masses, run_sets
from evsolve.inference.predictive.series import Series
from evsolve.inference.predictive.strata import Possibility
from evsolve.model.families.base import Expansion
from evsolve.model.fitted import Fit
from evsolve.solvers.base import Chain
from evsolve.solvers.newton.batched import QuasiNewton
from evsolve.solvers.registry import SolverChoice

POSSIBILITY_ACCURACY = 8e-8
_KEPT_ENTRIES = 2**23  # larger tables of masses are computed again when they are asked for
_BLOCK_ENTRIES = 2**16
_BLOCK_WORK = 3e9  # multiplications between two reports of progress
_SERIES_ERROR = 8e-7  # of a mass, with two classes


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
        if self.fit.family.n_outcomes > 2 and self.tol < MIN_TOL:
            raise LimitError(
                f"{option('tol', self.tol)} is below the limit of {MIN_TOL:g} for three or more classes."
            )
        if self.solver.mode == "normal" and not self.fit.likelihood.smooth:
            raise InputError("An l1 penalty has no Hessian, so normal mode cannot take it; use exact mode.")
        if self.solver.mode == "normal" and not self.fit.regular:
            raise SeparationError(
                "The data lack a class or are nearly separated, so the normal approximation does not exist; "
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
            self._local.chain = self.solver.chain(self._chain_fit(), prune=self.draws is None)
        return self._local.chain

    def _chain_fit(self) -> Fit:
        return self.fit

    def limit(self, features: Floats) -> Limit:
        return self.plug_in.limit(features)

    def point(self, features: Floats) -> Floats:
        return self.plug_in.point(features, self.limit(features))

    def best(self, features: Floats, order: Ints) -> Ints:
        return self.plug_in.best(features, order)

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled programs cannot be pickled."""
        return type(self), (self.plug_in, self.solver, self.tol, self.seed, self.draws, self.n_jobs)

    @property
    def on_runs(self) -> bool:
        """Whether the masses come from quadrature, and so lie on a list of runs."""
        return self.fit.family.n_outcomes == 2 and not self.draws

    def possibility(self, row: Floats, log_u: Floats) -> Floats:
        """(draws, K) for a row (1, features)."""
        if not self.fit.coordinates.identified(row)[0]:
            return np.ones((len(log_u), self.n_classes))
        return self.solver_at(row, Counter(), POSSIBILITY_ACCURACY)(np.zeros(1, np.int64), log_u[None])[0]

    def solver_at(
        self, features: Floats, solved: Counter[str], accuracy: float, resume: bool = False
    ) -> Possibility:
        """The possibilities of the classes at some of these rows. It counts into `solved`."""
        family = self.fit.family
        queries = self.fit.queries(features).reshape(len(features), family.n_queries, -1)

        def solve(positions: Ints, log_u: Floats) -> Floats:
            posed = queries[positions].reshape(-1, queries.shape[2]), family.posed(log_u)
            solutions = self.chain().solve(*posed, accuracy, resume)
            solved.update(solutions.answered_by)
            return family.of_classes(solutions.possibility)

        return solve

    @property
    def expansion(self) -> Expansion | None:
        """It stands in for our own solver alone."""
        return (
            self.fit.expansion
            if self.solver.batched and self.solver.mode == "exact" and not self.draws
            else None
        )

    @property
    def averaged_accuracy(self) -> float:
        """Of each possibility. The errors that result in an average are far smaller."""
        return 0.5 * min(self.tol, 1e-2)

    def beliefs(
        self, features: Floats, classes: Any, index: Any = None, progress: Callable[[int], Any] | None = None
    ) -> PredictiveBelief:
        limit = self.limit(features)
        centre, n_sets = limit.probabilities, set_count(self.n_classes)
        kept = len(features) * n_sets <= _KEPT_ENTRIES or self.n_classes <= 3 or self.on_runs
        whole, solved = self._gather(
            features, centre, None if kept else summary_size(self.n_classes), progress
        )
        tables: TableSource = None
        if self.on_runs:
            tables = FocalSets(run_sets(self.n_classes), whole.mean, whole.stderr[:, 0])
            summaries = tables.summaries()
            np.maximum(summaries[0].plausibility, centre, out=summaries[0].plausibility)
        else:
            summaries = whole.summaries(self.n_classes)
            if n_sets:
                tables = (
                    whole.tables(self.n_classes)
                    if kept
                    else partial(self._recompute, features.copy(), centre)
                )
        masses = MassFunctions.from_summary(classes, *summaries, tables, index)
        belief = PredictiveBelief.of(masses, self.plug_in.point(features, limit), limit.unique, whole.draws)
        belief.solver_counts, belief.separated = dict(solved), self.fit.separation is not None
        return belief

    def _recompute(self, features: Floats, centre: Floats, positions: Ints) -> MassTables:
        whole, _ = self._gather(features[positions], centre[positions], None)
        return whole.tables(self.n_classes)

    def _gather(
        self,
        features: Floats,
        centre: Floats,
        width: int | None,
        progress: Callable[[int], Any] | None = None,
    ) -> tuple[Estimates, Counter[str]]:
        """The first `width` quantities of every row. Equal rows, as categories make them, are solved once."""
        first, copy_of, copies = distinct_rows(features)
        whole = self._ignorant(len(features), width)
        by_original, done, filled, solved = np.argsort(copy_of), 0, 0, Counter[str]()
        for block, counts in self._blocks(features[first], centre[first]):
            repeats = copies[done : (done := done + len(block.draws))]
            rows = by_original[filled : (filled := filled + int(repeats.sum()))]
            source = np.arange(len(repeats)).repeat(repeats)
            whole.mean[rows], whole.stderr[rows] = block.mean[source, :width], block.stderr[source, :width]
            whole.draws[rows] = block.draws[source]
            solved.update(counts)
            if progress:
                progress(len(rows))
        return whole, solved

    def block_length(self) -> float:
        likelihood, evaluations = self.fit.likelihood, self.draws or (100 if self.on_runs else 2000)
        n_rows = likelihood.n_rows / (100 if self.expansion else 1)
        row_work = evaluations * self.n_classes * (n_rows + 100) * (likelihood.size + 20)
        width = 4 * self.n_classes**2 if self.on_runs else quantity_count(self.n_classes)
        return min(_BLOCK_WORK / (row_work if self.fit.regular else 20 * row_work), _BLOCK_ENTRIES / width)

    def _blocks(self, features: Floats, centre: Floats) -> Iterator[tuple[Estimates, Counter[str]]]:
        length = min(self.block_length(), -(-len(features) // effective_n_jobs(self.n_jobs)))
        length = max(int(length), 1) if self.solver.batched else 1
        blocks = [
            (features[at : at + length], centre[at : at + length]) for at in range(0, len(features), length)
        ]
        # Kernels release the interpreter lock; cvxpy does not, and is not safe in threads.
        return in_order(self._block, blocks, self.n_jobs, threads=self.solver.batched)

    def _ignorant(self, n_rows: int, width: int | None = None) -> Estimates:
        if self.on_runs:
            mean = np.zeros((n_rows, self.n_classes * (self.n_classes + 1) // 2))
            mean[:, -1] = 1.0
        else:
            mean = np.tile(vacuous(self.n_classes)[:width], (n_rows, 1))
        return Estimates(
            mean, np.zeros((n_rows, 1) if self.on_runs else mean.shape), np.zeros(n_rows, np.int64)
        )

    def _block(self, block: tuple[Floats, Floats]) -> tuple[Estimates, Counter[str]]:
        (features, centre), solved = block, Counter[str]()
        found, known = self._ignorant(len(features)), self.fit.coordinates.identified(features)
        for predictor, rows in self.shared_out(features, known):
            estimates = predictor._estimate(features[rows], centre[rows], solved)
            for whole, part in zip(found, estimates, strict=True):
                whole[rows] = part
        return found, solved

    def shared_out(self, features: Floats, wanted: Bools) -> list[tuple["Predictor", Bools]]:
        """The predictors that answer the wanted rows soonest, each with its rows."""
        shares = [(self, wanted)]
        if self.fit.separation is not None and self.solver.batched and not self.draws:
            regular = wanted & in_overlap(self.fit, features)
            if regular.any() and self._overlap is not None:
                shares = [(self, wanted & ~regular), (self._overlap, regular)]
        return [(predictor, rows) for predictor, rows in shares if rows.any()]

    @cached_property
    def _overlap(self) -> "Predictor | None":
        fit = None if self.plug_in.prior.random else overlap_fit(self.fit)
        if fit is None or not QuasiNewton.suits(fit):
            return None
        return replace(self, plug_in=replace(self.plug_in, fit=fit))

    def _estimate(self, features: Floats, centre: Floats, solved: Counter[str]) -> Estimates:
        fit, totals = self.fit, self.plug_in.training.totals
        if self.draws:
            solver = self.solver_at(features, solved, POSSIBILITY_ACCURACY)
            return plain_average(solver, len(features), fit.family, self.draws, self.seed)
        if self.on_runs:
            queries = fit.queries(features)
            solve, error = self.side_solver(queries, partial(self._sides, queries, solved))
            sides = quadrature.integrate_sides(fit, solve, queries, totals)
            return run_masses(
                sides._replace(error=sides.error + error.repeat(2) / 2), fit.family.link, centre
            )
        return Estimates.joined(each.run() for each in Averages(self, features, centre, solved))

    def side_solver(self, queries: Floats, solve: quadrature.Solve) -> tuple[quadrature.Solve, Floats]:
        """`solve`, spared the queries that a series answers; and the series' error in each query's masses."""
        if not self.expansion:
            return solve, np.zeros(len(queries))
        series = Series.of(self.fit, queries)
        trusted = series.error <= _SERIES_ERROR * quadrature.resolution_for(self.plug_in.training.totals)

        def either(sides: Ints, z: Floats) -> Floats:
            possibility, spared = np.empty_like(z), trusted[sides // 2]
            for some, source in (spared, series.possibility), (~spared, solve):
                if some.any():
                    possibility[some] = source(sides[some], z[some])
            return possibility

        return either, series.error * trusted

    def _sides(self, queries: Floats, solved: Counter[str], sides: Ints, z: Floats) -> Floats:
        """Passing a threshold implies passing the earlier ones, which only the approximation must be told."""
        n_queries, chain = self.fit.family.n_queries, self.chain()

        def solve(sides: Ints, z: Floats) -> Floats:
            found, counts = quadrature.side_possibilities(chain, queries, sides, z, quadrature.ACCURACY)
            solved.update(counts)
            return found

        possibility = solve(sides, z)
        for step in range(1, n_queries if self.solver.mode == "normal" else 1):
            move = step * (1 - 2 * (sides % 2))
            if (some := (sides // 2 + move) // n_queries == sides // 2 // n_queries).any():
                possibility[some] = np.minimum(possibility[some], solve((sides + 2 * move)[some], z[some]))
        return possibility
