"""Can an approximation be trusted on these data? Exact masses against normal or given ones."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
from evsolve._util.checks import checked_count, checked_number
from evsolve._util.wording import message, option
from evsolve.belief.labels import Labels, positions_among
from evsolve.belief.storage import check_full_frame
from evsolve.belief.subsets import columns_in_order
from evsolve.errors import InputError, LimitError
from evsolve.inference.fitted_model import FittedModel, fitted_model
from evsolve.inference.predictive.predictor import Predictor
from evsolve.studies.compare.problems import no_approximation, row_labels
from evsolve.studies.validate.against import given_masses, is_by_class
from evsolve.studies.validate.certificates import certified_sample
from evsolve.studies.validate.measurement import Measurement
from evsolve.studies.validate.results import Validation
from evsolve.studies.validate.rounding import Rounding
from evsolve.studies.validate.tables import Findings
from evsolve.studies.validate.verdict import GIVEN, NORMAL, judge

MAX_ENTRIES = 2**21  # rows times sets, for the table of sets
MAX_CERTIFIED = 10_000
_DEFAULT_ROWS_BY_OUTCOMES = {2: 1000, 3: 200}
_DEFAULT_ROWS = 50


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
    """Measure how far the normal approximation lies from a fitted model's exact masses.

    Parameters
    ----------
    model : estimator
        One of evsolve's estimators, fitted.
    X : array-like or DataFrame of shape (n_rows, n_features)
        The rows to check.
    against : path, DataFrame, array or MassFunctions, optional
        Masses, or each class's belief and plausibility, to check in place of the normal approximation.
        It has one row for each row of `X`.
    max_gap : float, optional
        The largest gap in any mass, belief or plausibility that passes. Every row must pass.
    max_rows : int, optional
        Check a random sample of this many rows. With `max_gap` the default is all rows. Without it, the
        default is 1,000 with two classes, 200 with three, and 50 with more or where the approximation
        does not exist.
    certify : int, optional
        How many exact solutions to solve again and certify. By default up to 10, fewer if few rows
        are checked.
    encoding : str, optional
        The encoding of the file `against`, if it is not UTF-8.
    n_jobs : int, optional
        The number of local processes that share the rows; -1 uses all cores.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then share the rows.
    progress : callable, optional
        Called with the number of rows done, and their total.

    Returns
    -------
    Validation
        The verdict, and tables of the gaps by quantity, row and set.

    Examples
    --------
    >>> import numpy as np
    >>> import evsolve
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(300, 1))
    >>> y = X[:, 0] + random.logistic(size=300) > 0
    >>> model = evsolve.EvidentialLogisticRegression().fit(X, y)
    >>> result = evsolve.validate(model, X[:10], max_gap=0.02)
    >>> result.grade, result.passed
    ('close', True)
    """
    fitted = fitted_model(model)
    features = fitted.encode(X)
    classes = fitted.classes
    n_rows = len(features)
    check_full_frame(len(classes))
    if max_gap is not None:
        max_gap = checked_number("max_gap", max_gap, positive=True)
    if certify is not None:
        certify = checked_count("certify", certify, 0, MAX_CERTIFIED)
    chosen = _chosen_rows(fitted.predictor, n_rows, max_rows, has_limit=max_gap is not None)
    labels = row_labels(X, n_rows)

    # 1. What is checked against the exact masses?
    if against is None:
        reason = no_approximation(fitted.fit)
        if reason:
            return _without_approximation(fitted, reason, n_rows, max_gap)
        subject = NORMAL
        given = None
        rounding = Rounding(decimals=None, forgiven=True)
    else:
        subject = GIVEN
        # Masses without labels are in the order of the arrays that the caller's estimator returns.
        caller_classes = getattr(model, "classes_", classes)
        all_given = _read_given(against, caller_classes, classes, labels, encoding)
        given = all_given[chosen]
        rounding = Rounding.of(all_given, max_gap)

    # 2. Measure the gaps.
    solver = fitted.predictor.solver
    exact = replace(fitted.predictor, solver=solver.in_mode("exact"), n_jobs=1)
    measurement = Measurement(
        exact=exact,
        normal=solver.in_mode("normal"),
        features=features[chosen],
        given=given,
        rounding=rounding,
        max_gap=max_gap,
        n_jobs=n_jobs,
        scheduler=scheduler,
        progress=progress,
    )
    by_class = given is not None and is_by_class(given)
    findings = Findings(labels[chosen], classes, _most_rows(len(classes)), by_class)
    measurement.record_in(findings)
    tables = findings.tables()

    # 3. Check the exact side itself.
    certificates = certified_sample(
        exact, measurement.features, labels[chosen], classes, certify, n_jobs, scheduler
    )

    # 4. Say what it all means.
    judgement = judge(subject, findings.bounds, max_gap, tables, n_rows, certificates, rounding)
    return Validation(
        grade=judgement.grade,
        verdict=judgement.verdict,
        passed=judgement.passed,
        subject=subject,
        n_rows=n_rows,
        about=fitted.description,
        gap_bounds=findings.bounds,
        summary=tables.summary,
        rows=tables.rows,
        sets=tables.sets,
        decisions=tables.decisions,
        certificates=certificates,
    )


def _without_approximation(
    fitted: FittedModel, reason: str, n_rows: int, max_gap: float | None
) -> Validation:
    """Return the result for a model that has no normal approximation. It passes no limit."""
    remedy = "soft targets or an l2 penalty"
    if not fitted.fit.likelihood.smooth:  # the l1 penalty is the cause
        remedy = "an l2 penalty in its place"
    return Validation(
        grade="no approximation",
        verdict=f"No normal approximation exists, because {reason}. Use exact mode, or {remedy}.",
        passed=None if max_gap is None else False,
        subject=NORMAL,
        n_rows=n_rows,
        about=fitted.description,
    )


def _read_given(
    against: Any, caller_classes: Labels, classes: Labels, labels: pd.Index, encoding: str | None
) -> Floats:
    """Read the given masses, and put their columns in the fitted model's order of classes."""
    given = given_masses(against, caller_classes, labels, encoding)
    positions = positions_among(caller_classes, classes)
    if is_by_class(given):
        return given[..., positions]
    return given[..., columns_in_order(positions)]


def _most_rows(n_classes: int) -> int:
    """Return how many rows the table of sets can hold."""
    return MAX_ENTRIES // 2**n_classes


def _chosen_rows(predictor: Predictor, n_rows: int, max_rows: int | None, has_limit: bool) -> Ints:
    """Return the sorted positions of the rows to check: a seeded sample, or all of them."""
    if not n_rows:
        raise InputError("There is no row to validate.")
    if max_rows is None:
        max_rows = n_rows if has_limit else _default_sample_size(predictor)
    count = min(checked_count("max_rows", max_rows), n_rows)
    most = _most_rows(predictor.n_classes)
    if count > most and not has_limit:
        raise LimitError(
            message(
                "With {} classes at most {} rows can be validated at once, unless {} is given.",
                predictor.n_classes,
                f"{most:,}",
                option("max_gap", ...),
            )
        )
    shuffled = np.random.default_rng(predictor.seed).permutation(n_rows)
    return np.sort(shuffled[:count])


def _default_sample_size(predictor: Predictor) -> int:
    """Return how many rows to check by default: fewer where a row costs more."""
    size = _DEFAULT_ROWS
    if predictor.fit.regular:
        size = _DEFAULT_ROWS_BY_OUTCOMES.get(predictor.fit.family.n_outcomes, _DEFAULT_ROWS)
    return min(size, _most_rows(predictor.n_classes) // 4)
