"""Decide whether a model is fitted on its columns or in the span of its rows, and choose its penalty."""

from bisect import bisect
from dataclasses import replace

import numpy as np

from evsolve._util.progress import Progress
from evsolve._util.wording import message, option
from evsolve.errors import LimitError
from evsolve.inference.evidence import Evidence
from evsolve.inference.spanning.search import with_kernel_settings, with_linear_penalty
from evsolve.inference.tuning import tuned
from evsolve.model.limits import MAX_COLUMNS, MAX_PARAMETERS, fits_memory
from evsolve.model.priors import Prior
from evsolve.tables.span.coordinates import ComparedRows, Span
from evsolve.tables.span.kernels import KERNELS

MAX_SPAN_ROWS = 5000
_FEWEST_COLUMNS = 32  # with fewer, finding the span costs a small fit more than it saves
_SPARE_COLUMNS = 2  # that the span may add to those of the rows
_WEAK_PENALTY = 1e-3  # as a share of a typical row's squared length


def ready_to_fit(evidence: Evidence, moderated: bool = True, progress: Progress = None) -> Evidence:
    """Return the evidence with its penalty chosen, in the span of its rows if it has a kernel or is wide.

    `moderated` names the score by which a linear model's penalty is chosen, as for `tuned`.
    """
    evidence = evidence.without_span()
    if not evidence.prior.is_linear:
        return _in_kernel_span(evidence, progress)
    if _is_wide(evidence):
        in_span = _in_linear_span(evidence, moderated, progress)
        if in_span is not None:
            return in_span
    evidence = evidence.dense()
    return evidence._replace(prior=tuned(evidence.training, evidence.prior, moderated, progress))


def check_columns_fit(evidence: Evidence) -> None:
    """Refuse to fit on the design's columns a model that is within the limit only in its span."""
    n_columns = len(evidence.design.feature_names)
    if not _fits(evidence, n_columns):
        raise LimitError(
            f"This needs a fit on all {n_columns:,} columns, past the limit of {MAX_COLUMNS:,} columns, "
            f"of {MAX_PARAMETERS:,} parameters or of their memory together; use fewer columns. "
            "Predictions have no such limit."
        )


def _is_wide(evidence: Evidence) -> bool:
    """Tell whether the only prior is an l2 penalty, and the span has fewer coordinates than the columns."""
    prior = evidence.prior
    if prior.l1 or prior.gaussian is not None or not (prior.l2 or prior.tuned):
        return False
    n_rows, n_columns = evidence.training.features.shape
    is_narrow = n_columns < _FEWEST_COLUMNS or n_columns <= n_rows + _SPARE_COLUMNS
    return not is_narrow and n_rows <= MAX_SPAN_ROWS and _fits(evidence, n_rows + 1)


def _fits(evidence: Evidence, n_columns: int) -> bool:
    """Tell whether a model on so many columns is within the limits."""
    n_parameters = evidence.training.family.layout_for(n_columns + 1).size
    if n_columns > MAX_COLUMNS or n_parameters > MAX_PARAMETERS:
        return False
    return evidence.training.accepted or fits_memory(n_parameters, n_columns + 1)


def _in_linear_span(evidence: Evidence, moderated: bool, progress: Progress) -> Evidence | None:
    """Return the evidence in the span, or None if the columns themselves are needed for accuracy."""
    training = evidence.training
    prior = evidence.prior
    compared = ComparedRows.of(KERNELS["linear"], training.features, training.weights, prior.standardize)
    least_l2 = compared.least_l2(None)
    if (prior.l2 or _weak_penalty(compared)) < least_l2:
        if _fits(evidence, training.features.shape[1]):
            return None
        raise _too_weak("the largest columns or weights of so wide a table", least_l2)
    return _in_span(evidence, compared, with_linear_penalty(training, prior, compared, moderated, progress))


def _check_kernel_rows(evidence: Evidence) -> None:
    """Refuse a kernel model of too many rows, each of which may need a parameter for each class."""
    family = evidence.training.family
    # One more column holds the distance from the span.
    most_rows = bisect(range(1, MAX_SPAN_ROWS + 1), False, key=lambda n_rows: not _fits(evidence, n_rows + 1))
    n_rows = len(evidence.training.weights)
    if n_rows > most_rows:
        raise LimitError(
            f"A kernel model of {family.n_classes} classes may have {most_rows:,} training rows, not "
            f"{n_rows:,}; use fewer rows, a formula with splines, or the features of scikit-learn's Nystroem."
        )


def _in_kernel_span(evidence: Evidence, progress: Progress) -> Evidence:
    """Return the evidence in the span that its kernel gives the rows."""
    _check_kernel_rows(evidence)
    training = evidence.training
    prior = evidence.prior
    assert prior.kernel is not None
    compared = ComparedRows.of(KERNELS[prior.kernel], training.features, training.weights, prior.standardize)
    prior = with_kernel_settings(training, prior, compared, progress)
    least_l2 = compared.least_l2(prior.gamma)
    if prior.l2 < least_l2:
        raise _too_weak("the kernel's values and the weights", least_l2)
    return _in_span(evidence, compared, prior)


def _too_weak(beside: str, least_l2: float) -> LimitError:
    """Return the refusal of a penalty that the rounding of the inner products would rival."""
    return LimitError(
        message(
            "The penalty is so weak beside {} that rounding would lose it; "
            "put the columns on one scale, or use {} or more.",
            beside,
            option("l2", float(f"{2 * least_l2:.1g}")),
        )
    )


def _weak_penalty(compared: ComparedRows) -> float:
    """Return a penalty that the search for l2 must be able to reach, for the typical column to count."""
    variances = compared.scaling.variances
    varying = variances[variances > 0]
    if not len(varying):
        return np.inf
    return _WEAK_PENALTY * float(np.median(varying)) * len(varying)


def _in_span(evidence: Evidence, compared: ComparedRows, prior: Prior) -> Evidence:
    """Return the evidence with the span's coordinates as its features, under a prior that is chosen."""
    span, coordinates = Span.of(compared, prior.gamma)
    return evidence._replace(
        training=replace(evidence.training, features=coordinates),
        prior=replace(prior, span_units=span.units),
        span=span,
    )
