"""Can an approximation be trusted on these data? Exact masses against normal or given ones."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
from evsolve._util.checks import checked_count, checked_number
from evsolve._util.wording import option
from evsolve.belief.labels import positions_among
from evsolve.belief.storage import check_full_frame
from evsolve.belief.subsets import columns_in_order, subset_sums
from evsolve.errors import InputError, LimitError
from evsolve.inference.fitted_model import fitted_model
from evsolve.inference.predictive.monte_carlo import MIN_TOL
from evsolve.inference.predictive.predictor import Predictor
from evsolve.solvers.registry import SolverChoice
from evsolve.studies.compare.problems import no_approximation, row_labels
from evsolve.studies.jobs.workers import map_tasks
from evsolve.studies.validate import tables
from evsolve.studies.validate.against import given_masses
from evsolve.studies.validate.certificates import certified_sample
from evsolve.studies.validate.gaps import Gaps, against_classes, against_given, against_normal
from evsolve.studies.validate.rounding import decimals_of, half_unit, unrounded
from evsolve.studies.validate.verdict import judge, rounding_remark

MAX_ENTRIES = 2**21  # rows times sets, for the table of sets
_BATCH_ENTRIES = 2**19  # the same, for the rows that are computed together
_TASKS = 8  # at least, where workers share the rows
MAX_CERTIFIED = 10_000
_LONG_TABLE = 2000
_REFINEMENTS = (4, 16)  # what tol is divided by, for rows whose gap is too near max_gap to tell


def _no_rows() -> pd.DataFrame:
    return pd.DataFrame(columns=["row"])


@dataclass(frozen=True, eq=False)
class Validation:
    """The tables are empty where no approximation exists. In them, `other` is what is being checked."""

    grade: str  # "close", "rough", "far", "unclear", "unconfirmed" or "no approximation"
    verdict: str
    passed: bool | None  # whether every row offered is shown to be within max_gap; None without one
    subject: str  # "normal approximation" or "given masses"
    n_rows: int  # the rows offered, of which len(rows) were checked
    about: str  # the data, the model and its settings
    gap_bounds: tuple[float, float] = (np.nan, np.nan)  # on the largest gap, its error allowed for
    summary: pd.DataFrame = field(default_factory=_no_rows)
    rows: pd.DataFrame = field(default_factory=_no_rows)
    sets: pd.DataFrame = field(default_factory=_no_rows, repr=False)
    decisions: pd.DataFrame = field(default_factory=_no_rows, repr=False)
    certificates: pd.DataFrame = field(default_factory=_no_rows, repr=False)

    def write(self, folder: str | Path) -> Path:
        """Write the tables as CSV files and an HTML report, whose path is returned."""
        from evsolve.studies.validate.report import write_report

        return write_report(self, folder)


def validate(
    model: Any,
    X: Any,
    *,
    against: Any = None,
    max_gap: float | None = None,
    max_rows: int | None = None,
    certify: int | None = None,
    encoding: str | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], Any] | None = None,
) -> Validation:
    """Measure how far the normal approximation lies from a fitted model's exact masses at rows of `X`.

    Parameters
    ----------
    against : masses, or each class's belief and plausibility, to check instead: a file, a table or
        `MassFunctions`, with one row for each of `X`.
    max_gap : the largest gap in any mass, belief or plausibility that passes. Every row must pass.
    max_rows : check a random sample of this many rows. By default all with `max_gap`; without it, 1,000 with
        two classes, 200 with three, and 50 with more or where the approximation does not exist.
    certify : how many exact solutions to re-solve and certify; by default up to 10, by the rows checked.
    encoding : that of the file `against`, if it is not UTF-8.
    n_jobs, scheduler : local processes, or a Dask scheduler's address, to share the rows among.
    progress : called with the number of rows done, and their total.
    """
    fitted = fitted_model(model)
    predictor, features, fit, classes = fitted.predictor, fitted.encode(X), fitted.fit, fitted.classes
    check_full_frame(len(classes))
    max_gap = None if max_gap is None else checked_number("max_gap", max_gap, positive=True)
    certify = None if certify is None else checked_count("certify", certify, 0, MAX_CERTIFIED)
    chosen = _chosen_rows(predictor, len(features), max_rows, every=max_gap is not None)
    subject = "normal approximation" if against is None else "given masses"
    if against is None and (reason := no_approximation(fit)):
        remedy = "soft targets or an l2 penalty" if fit.likelihood.smooth else "an l2 penalty in its place"
        verdict = f"No normal approximation exists, because {reason}. Use exact mode, or {remedy}."
        return Validation(
            "no approximation",
            verdict,
            None if max_gap is None else False,
            subject,
            len(features),
            fitted.description,
        )

    offered = row_labels(X, len(features))
    given, order = None, getattr(model, "classes_", classes)  # unlabelled masses follow the caller's arrays
    if against is not None:
        given, positions = given_masses(against, order, offered, encoding), positions_among(order, classes)
        given = given[..., positions if given.ndim == 3 else columns_in_order(positions)]
    decimals = None if given is None else decimals_of(given)
    # Rounded masses get the benefit of the doubt, but not against a limit that is finer than they are.
    lenient = max_gap is None or max_gap >= half_unit(decimals)
    exact = replace(predictor, solver=predictor.solver.in_mode("exact"), n_jobs=1)
    normal, rows, labels = predictor.solver.in_mode("normal"), features[chosen], offered[chosen]

    def measure(positions: Ints, tol: float) -> Gaps:
        tasks_wanted = _TASKS if n_jobs not in (None, 1) or scheduler else 1
        length = int(max(min(exact.block_length(), len(positions) / tasks_wanted), 5))
        parts = [positions[start : start + length] for start in range(0, len(positions), length)]
        tasks = [(rows[part], None if given is None else given[chosen[part]]) for part in parts]
        job, found = partial(_gaps, replace(exact, tol=tol), normal, decimals, lenient), []
        for part, gaps in zip(parts, map_tasks(job, tasks, n_jobs, scheduler), strict=True):
            found.append(gaps)
            if progress and tol == exact.tol:
                progress(int(part[-1]) + 1, len(rows))
        return tables.joined(found)

    findings = tables.Findings(
        labels, classes, MAX_ENTRIES >> len(classes), given is not None and given.ndim == 3
    )
    step = _BATCH_ENTRIES >> len(classes)
    for start in range(0, len(rows), step):
        batch = np.arange(start, min(start + step, len(rows)))
        gaps = measure(batch, exact.tol)
        for factor in _REFINEMENTS:
            if max_gap is None or fit.family.n_outcomes == 2 or exact.tol / factor < MIN_TOL:
                break
            lower, upper = tables.gap_bounds(gaps)
            unclear = np.flatnonzero(upper > max_gap)
            if len(unclear) and max(lower.max(), findings.bounds[0]) <= max_gap:
                for table, finer in zip(gaps, measure(batch[unclear], exact.tol / factor), strict=True):
                    table[unclear] = finer
        findings.add(batch, gaps)

    counts = _default_certificates(exact, len(rows)) if certify is None else (certify, certify)
    certificates = certified_sample(exact, rows, labels, classes, *counts, n_jobs, scheduler)
    summary, by_row, by_set, decisions = findings.tables()
    grade, verdict, passed = judge(
        subject, findings.bounds, max_gap, by_row, len(features), decisions, certificates
    )
    verdict += rounding_remark(decimals, lenient)
    frames = summary, by_row, by_set, decisions, certificates
    return Validation(
        grade, verdict, passed, subject, len(features), fitted.description, findings.bounds, *frames
    )


def _gaps(
    exact: Predictor,
    normal: SolverChoice,
    decimals: int | None,
    lenient: bool,
    task: tuple[Floats, Floats | None],
) -> Gaps:
    rows, given = task
    if given is None:
        return against_normal(exact, normal, rows)
    if given.ndim == 3:
        return against_classes(exact, rows, given, half_unit(decimals) * lenient)
    gaps = against_given(exact, rows, given)
    mass = unrounded(given, decimals, near=gaps.exact[:, 0] if lenient else given)
    return gaps._replace(other=np.stack([mass, subset_sums(mass)], axis=1))


def _default_certificates(exact: Predictor, n_rows: int) -> tuple[int, int]:
    """How many solutions to certify, and to solve again: as many as cost well under the rows checked."""
    if exact.plug_in.prior.random:
        return 0, 0
    rows = n_rows * exact.fit.family.n_queries / (10 if exact.fit.family.n_outcomes == 2 else 1)
    if exact.fit.likelihood.n_rows > _LONG_TABLE:
        return 2, 0
    return int(np.clip(rows // 20, 2, 10)), min(int(rows // 250), 10)


def _chosen_rows(predictor: Predictor, n_rows: int, max_rows: int | None, every: bool) -> Ints:
    if not n_rows:
        raise InputError("There is no row to validate.")
    most = MAX_ENTRIES >> predictor.n_classes
    if max_rows is None and every:
        max_rows = n_rows
    elif max_rows is None:
        max_rows = min(
            {2: 1000, 3: 200}.get(predictor.fit.family.n_outcomes, 50) if predictor.fit.regular else 50,
            most // 4,
        )
    count = min(checked_count("max_rows", max_rows), n_rows)
    if count > most and not every:
        raise LimitError(
            f"With {predictor.n_classes} classes at most {most:,} rows can be validated at once, "
            f"unless {option('max_gap', ...)} is given."
        )
    return np.sort(np.random.default_rng(predictor.seed).permutation(n_rows)[:count])
