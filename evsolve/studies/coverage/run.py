"""Take a fitted model as the truth, and measure how often and how narrowly its intervals are right."""

import math
import os
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.checks import checked_choice, checked_count
from evsolve._util.wording import message
from evsolve.errors import InputError, SeparationError
from evsolve.inference.checks.plain_fit import weights_are_counts
from evsolve.inference.fitted_model import FittedModel, fitted_model
from evsolve.inference.profiles.cut import Cut
from evsolve.solvers.registry import MODES
from evsolve.studies.accuracy import plan
from evsolve.studies.coverage.results import Coverage, with_cut
from evsolve.studies.coverage.simulation import KINDS, LABELLINGS, Coverages, Simulation
from evsolve.studies.jobs.checkpoints import Checkpoints
from evsolve.studies.jobs.repetitions import Job, Progress

_LARGEST_DEFAULT_SIZE = 10_000
_MOST_TESTED = 100_000
_FEWEST_DRAWS = 2  # that give an interval
_SAMPLING_WEIGHTS = (
    "The weights are not whole numbers, so they do not count observations, and no level is given. Each "
    "simulated set is a simple random sample of the population that they describe, so its coverage is not "
    "that of the weighted fit's own intervals."
)


def coverage(
    model: Any,
    X: Any = None,
    *,
    training_sizes: Any = None,
    repetitions: int = 100,
    test_rows: int = 10,
    mode: str = "both",
    level: float | None = None,
    possibility: float | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Coverage:
    """Measure how often a model's intervals hold the true probabilities, by simulation.

    The fitted model is taken as the truth. Training sets are simulated from it and fitted with its options.
    Two intervals are checked: from belief to plausibility, and the probability interval.

    Parameters
    ----------
    model : estimator
        One of evsolve's estimators, fitted. Training rows are drawn from its own, with replacement.
    X : array-like or DataFrame of shape (n_rows, n_features), optional
        The rows to draw test rows from. By default the model's training rows.
    training_sizes : int or list of int, optional
        By default the model's own number of observations, up to 10,000. Under weights that are not
        counts, that is its number of rows.
    repetitions : int, default 100
        The training sets of each size, rounded up to a multiple of 5 and to at least 10.
    test_rows : int, default 10
        How many test rows to draw for each training set.
    mode : {"exact", "normal", "both"}, default "both"
        The modes to check.
    level : float, optional
        The confidence level of the probability intervals, as for `probability_interval`.
    possibility : float, optional
        The possibility at which to cut them, in place of `level`.
    n_jobs : int, optional
        The number of local processes that share the repetitions; -1 uses all cores.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then share the repetitions.
    checkpoints : path, optional
        A folder that keeps finished repetitions, from which the same study resumes.
    progress : callable, optional
        Called with the number of draws of rows finished, and their total. Each makes five training sets.

    Returns
    -------
    Coverage
        The coverage and the mean width of each kind of interval, by training size and mode.

    Examples
    --------
    >>> import numpy as np
    >>> import evsolve
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(80, 1))
    >>> y = X[:, 0] + random.logistic(size=80) > 0
    >>> model = evsolve.EvidentialLogisticRegression().fit(X, y)
    >>> result = evsolve.coverage(model, repetitions=10, mode="exact", level=0.9)
    >>> result.summary[["training_size", "interval", "level"]]
       training_size                interval  level
    0             80  [belief, plausibility]    NaN
    1             80    probability interval    0.9
    """
    truth = fitted_model(model)
    checked_choice("mode", mode, (*MODES, "both"))
    if truth.has_coefficients and truth.evidence.prior.standardize:
        # Each simulated sample is standardised anew, which the coordinates of a span would not allow.
        truth = truth.in_columns("Coverage")
    _check_truth(truth, mode)
    if X is None:
        features = truth.evidence.training.features
        weights = truth.evidence.training.weights
    else:
        features = truth.encode(X)
        weights = np.ones(len(features))

    if training_sizes is None:
        training_sizes = min(_own_size(truth), _LARGEST_DEFAULT_SIZE)
    sizes = plan.checked_sizes(training_sizes, plan.MAX_DRAWN + 1)
    repetitions = checked_count("repetitions", repetitions, 2, plan.MAX_FITS)
    n_draws = max(math.ceil(repetitions / LABELLINGS), _FEWEST_DRAWS)
    test_rows = checked_count("test_rows", test_rows, most=_MOST_TESTED)
    cut = Cut.of(level, possibility).given(truth.evidence)
    modes = tuple(MODES) if mode == "both" else (mode,)

    simulation = Simulation(truth.predictor, modes, features, weights, test_rows, cut)
    job = Job(_checkpoints(checkpoints, truth, simulation), n_jobs, scheduler, progress)
    outcomes, resumed = job.complete(simulation.run, Coverages, sizes, n_draws)

    description = (
        f"{n_draws * LABELLINGS:,} simulated training sets of each size, each tested at {test_rows:,} rows, "
        f"with probability intervals at {cut}. The truth: {truth.description}"
    )
    if not weights_are_counts(truth.evidence):
        description += f" {_SAMPLING_WEIGHTS}"
    table = with_cut(_repetitions_table(outcomes, modes), cut)
    return Coverage(table, description, resumed, cut.level, cut.possibility)


def _check_truth(truth: FittedModel, mode: str) -> None:
    """Refuse a model that nothing can be simulated from, or that the mode cannot take."""
    if truth.fixed_fit("Coverage").separation is not None:
        template = "{}, so no one model is the truth; use soft targets or an l2 penalty."
        raise SeparationError(message(template, truth.separation))
    if mode == "normal" and not truth.fit.likelihood.smooth:
        raise InputError("An l1 penalty has no Hessian, so normal mode cannot take it; use exact mode.")


def _own_size(truth: FittedModel) -> int:
    """Return the model's number of observations, or of rows if its weights are not counts."""
    if weights_are_counts(truth.evidence):
        return round(truth.evidence.training.weights.sum())
    return len(np.unique(truth.evidence.source))


def _checkpoints(
    folder: str | os.PathLike[str] | None, truth: FittedModel, simulation: Simulation
) -> Checkpoints:
    """Find the checkpoints, by all that an outcome depends on besides its own size and number."""
    table = truth.evidence.training
    model_parts = (
        table.features,
        table.codes,
        table.weights,
        table.smoothing,
        table.family.name,
        table.n_classes,
        truth.evidence.prior,
    )
    return Checkpoints.of(
        folder,
        "coverage",
        model_parts,
        truth.settings._replace(n_jobs=None),
        simulation.features,
        simulation.modes,
        simulation.test_rows,
        simulation.cut.possibility,
    )


def _repetitions_table(outcomes: dict[int, list[Coverages]], modes: tuple[str, ...]) -> pd.DataFrame:
    """Return a table with a row for each training set, mode and kind of interval."""
    places = list(product(range(LABELLINGS), range(len(modes)), range(len(KINDS))))
    records = []
    for size, draws in outcomes.items():
        for draw, found in enumerate(draws, 1):
            for labelling, mode, kind in places:
                records.append(
                    {
                        "training_size": size,
                        "draw": draw,
                        "labelling": labelling + 1,
                        "mode": modes[mode],
                        "interval": KINDS[kind],
                        "coverage": found.held[labelling, mode, kind],
                        "width": found.width[labelling, mode, kind],
                        "separated": bool(found.separated[labelling]),
                    }
                )
    return pd.DataFrame(records)
