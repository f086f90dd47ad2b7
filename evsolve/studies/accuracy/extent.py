"""The sizes, repetitions and test rows of a study: the user's, or those that its work affords."""

from typing import Any, NamedTuple

from evsolve._util.checks import checked_count
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.studies.accuracy import plan
from evsolve.studies.accuracy.models import StudiedModel
from evsolve.studies.accuracy.repetition import Experiment


class Extent(NamedTuple):
    sizes: list[int]
    repetitions: int  # of each size
    test_rows: int | None  # None for all


def extent_of(experiment: Experiment, training_sizes: Any, repetitions: Any, test_rows: Any) -> Extent:
    """Check what the user gave, and choose the rest.

    The last two defaults do not depend on each other: a study asked for more repetitions keeps the old ones.
    """
    sampler = experiment.main.sampler
    family = experiment.main.family
    observations = sampler.table.observations
    feature_counts = [model.probe.n_features for model in experiment.models]
    if training_sizes is None:
        training_sizes = plan.default_size(observations, family.n_classes, feature_counts[0])
    if sampler.test_table is None:
        sizes = plan.checked_sizes(training_sizes, observations)
        distinct_rows = len(sampler.table.codes)
    else:  # a training set may then take the whole table
        sizes = plan.checked_sizes(training_sizes, observations + 1)
        distinct_rows = len(sampler.test_table.codes)

    testable = sampler.testable(sizes[0])
    work = sum(
        _work_per_test_row(model, size, n_features)
        for model, n_features in zip(experiment.models, feature_counts, strict=True)
        for size in sizes
    )
    count, affordable_rows = plan.default_effort(work, min(testable, distinct_rows))
    if repetitions is None:
        n_fitted = _fitted_features(experiment.main, sizes[-1], feature_counts[0])
        n_parameters = (n_fitted + 1) * (family.n_outcomes - 1)
        count = plan.with_rivals(count, sizes, n_parameters, len(experiment.rivals))
    else:
        count = checked_count("repetitions", repetitions, 2, plan.MAX_FITS // len(sizes))

    if test_rows is None:
        tested = testable if affordable_rows >= distinct_rows else affordable_rows
    elif test_rows == "all":
        tested = testable
    elif isinstance(test_rows, str):
        template = "{} must be a whole number or 'all', not {}."
        raise InputError(message(template, option("test_rows"), repr(test_rows)))
    else:
        tested = checked_count("test_rows", test_rows, most=plan.MAX_DRAWN)
    if tested >= testable:
        return Extent(sizes, count, None)
    return Extent(sizes, count, tested)


def _fitted_features(model: StudiedModel, size: int, n_features: int) -> int:
    """Return how many features a fit has. In the span of its rows it has one for each."""
    prior = model.prior
    if not prior.is_linear:
        return size
    if (prior.l2 or prior.tuned) and not prior.l1:
        return min(n_features, size)
    return n_features


def _work_per_test_row(model: StudiedModel, size: int, n_features: int) -> float:
    """Estimate the work of predicting one row in each of the model's modes."""
    rows = min(size, len(model.sampler.table.codes))
    n_fitted = _fitted_features(model, size, n_features)
    has_maximum = model.soft_targets or model.prior.tuned or bool(model.prior.l2)
    return plan.column_work(n_features, model.family) + sum(
        plan.row_work(rows, n_fitted, model.family, solver, has_maximum, model.tol)
        for solver in model.solvers.values()
    )
