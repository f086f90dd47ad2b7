"""Measure the gaps at many rows: in batches, shared among workers, and more finely where a limit needs it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve._util.cores import is_automatic
from evsolve.belief.subsets import subset_sums
from evsolve.inference.predictive.monte_carlo import MIN_TOL
from evsolve.inference.predictive.predictor import Predictor
from evsolve.solvers.registry import SolverChoice
from evsolve.studies.jobs.repetitions import Progress
from evsolve.studies.jobs.workers import map_tasks
from evsolve.studies.validate.against import is_by_class
from evsolve.studies.validate.gaps import Gaps, against_classes, against_given, against_normal
from evsolve.studies.validate.rounding import Rounding, half_unit, unrounded
from evsolve.studies.validate.tables import Findings, concatenated, gap_bounds

_BATCH_ENTRIES = 2**19  # rows times sets, for the rows that are computed together
_FEWEST_SHARED_TASKS = 8  # where workers share the rows
_FEWEST_TASK_ROWS = 5
_TOL_DIVISORS = (4, 16)  # for rows whose gap is too near max_gap to tell


@dataclass(frozen=True)
class Measurement:
    """The rows to check, and what to check there: the `given` masses, or else the normal approximation."""

    exact: Predictor
    normal: SolverChoice
    features: Floats
    given: Floats | None  # for the same rows as `features`
    rounding: Rounding  # of the given masses
    max_gap: float | None
    n_jobs: int | None
    scheduler: str | None
    progress: Progress | None

    def record_in(self, findings: Findings) -> None:
        """Measure every row, one batch at a time so that memory stays bounded."""
        n_rows = len(self.features)
        batch_length = _BATCH_ENTRIES // 2**self.exact.n_classes
        for start in range(0, n_rows, batch_length):
            batch = np.arange(start, min(start + batch_length, n_rows))
            gaps = self._measure(batch, self.exact.tol, self.progress)
            self._refine(batch, gaps, largest_so_far=findings.bounds[0])
            findings.add(batch, gaps)

    def _refine(self, batch: Ints, gaps: Gaps, largest_so_far: float) -> None:
        """Measure again, at a lower tolerance, the rows that may or may not pass. This updates `gaps`."""
        if self.max_gap is None or self.exact.fit.family.n_outcomes == 2:
            return
        for divisor in _TOL_DIVISORS:
            tol = self.exact.tol / divisor
            if tol < MIN_TOL:
                return
            lower, upper = gap_bounds(gaps)
            unclear = np.flatnonzero(upper > self.max_gap)
            has_failed = max(lower.max(), largest_so_far) > self.max_gap
            if has_failed or not len(unclear):
                return
            finer_gaps = self._measure(batch[unclear], tol, progress=None)
            for table, finer in zip(gaps, finer_gaps, strict=True):
                table[unclear] = finer

    def _measure(self, positions: Ints, tol: float, progress: Progress | None) -> Gaps:
        """Return the gaps at the rows with these positions."""
        parts = self._split(positions)
        tasks = [self._task(part) for part in parts]
        job = partial(_gaps, replace(self.exact, tol=tol), self.normal, self.rounding)
        found = []
        for part, gaps in zip(parts, map_tasks(job, tasks, self.n_jobs, self.scheduler), strict=True):
            found.append(gaps)
            if progress:
                progress(int(part[-1]) + 1, len(self.features))
        return concatenated(found)

    def _split(self, positions: Ints) -> list[Ints]:
        """Cut the positions into one part for each task."""
        n_tasks = 1
        if self.n_jobs not in (None, 1) or is_automatic(self.n_jobs) or self.scheduler:
            n_tasks = _FEWEST_SHARED_TASKS
        length = max(self.exact.block_length(len(positions) // n_tasks), _FEWEST_TASK_ROWS)
        return [positions[start : start + length] for start in range(0, len(positions), length)]

    def _task(self, positions: Ints) -> tuple[Floats, Floats | None]:
        if self.given is None:
            return self.features[positions], None
        return self.features[positions], self.given[positions]


def _gaps(
    exact: Predictor, normal: SolverChoice, rounding: Rounding, task: tuple[Floats, Floats | None]
) -> Gaps:
    """Return the gaps at one task's rows. This is what a worker runs."""
    features, given = task
    if given is None:
        return against_normal(exact, normal, features)
    if is_by_class(given):
        slack = half_unit(rounding.decimals) if rounding.forgiven else 0.0
        return against_classes(exact, features, given, slack)

    gaps = against_given(exact, features, given)
    exact_mass = gaps.exact[:, 0]
    mass = unrounded(given, rounding.decimals, near=exact_mass if rounding.forgiven else given)
    return gaps._replace(other=np.stack([mass, subset_sums(mass)], axis=1))
