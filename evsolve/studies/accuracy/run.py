"""The error-reject study of Section 5: do belief functions give better decisions than probabilities?"""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evsolve._util.checks import checked_choice, checked_count, checked_number, checked_seed
from evsolve._util.wording import option
from evsolve.errors import InputError
from evsolve.inference.evidence import read_evidence
from evsolve.inference.predictive.monte_carlo import MAX_DRAWS
from evsolve.solvers.registry import MODES, SolverChoice
from evsolve.studies.accuracy import plan
from evsolve.studies.accuracy.repetition import Experiment, Outcome, Repetition
from evsolve.studies.accuracy.results import Study
from evsolve.studies.accuracy.splits import Part, Sampler
from evsolve.studies.jobs.checkpoints import Checkpoints
from evsolve.studies.jobs.workers import map_tasks
from evsolve.tables.dataset import Dataset, load_dataset

Progress = Callable[[int, int], Any]


def study(X: Any, y: Any = None, sample_weight: Any = None, **options: Any) -> Study:
    """Trace error-reject curves over repeated random training sets.

    Parameters
    ----------
    X, y, sample_weight : as for `fit`; or a table file, `example:NAME` or problem instance, with the names
        of its target and weight columns; or a `Dataset` alone, whose settings the options override.
    training_sizes : observations in a training set. Default: 25 a class or 3 a feature, at most half.
    repetitions, test_rows : training sets of each size, and observations to test each on, or "all".
        Default: 50 and all, or fewer where that would take more than about a minute.
    components : replace the number columns by this many principal components of each training set.
    mode : "exact", "normal" or "both". The estimator's other parameters apply too, with soft targets on.
    n_jobs, scheduler : local processes, or the address of a Dask scheduler, that share the repetitions.
    checkpoints : a folder that keeps finished repetitions, from which the same study resumes.
    progress : called with the number of repetitions finished, and their total.
    """
    if isinstance(X, str | Path):
        X, y, sample_weight = load_dataset(X, target=y, weights=sample_weight), None, None
    if not isinstance(X, Dataset):
        return _study(X, y, sample_weight, **options)
    if y is not None or sample_weight is not None:
        raise InputError("A Dataset holds its own labels and weights; pass it alone.")
    defaults = {"training_sizes": X.study.training_sizes or None, "components": X.study.components}
    options = {**defaults, **X.options, **options}
    return _study(X.features, X.target, X.weights, **options)


def _study(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    training_sizes: int | Sequence[int] | None = None,
    repetitions: int | None = None,
    test_rows: int | str | None = None,
    components: int | None = None,
    mode: str = "exact",
    solver: str = "auto",
    soft_targets: bool = True,
    tol: float = 1e-3,
    random_state: Any = 0,
    draws: int | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **model: Any,
) -> Study:
    checked_choice("mode", mode, (*MODES, "both"))
    if y is None:
        raise InputError("A study needs the labels y.")
    # Classes and levels come from the whole table, so that every draw has the same frame and columns.
    whole = read_evidence(X, y, sample_weight, soft_targets=soft_targets, prior=None, **model)
    table = Part(whole.training.features, whole.training.codes, whole.training.weights)
    numeric = np.array(
        [column.levels is None for column in whole.design.encoder.columns for _ in column.feature_names]
    )
    labels = whole.classes.tolist()
    if components is not None:
        components = checked_count("components", components, most=int(numeric.sum()))
    experiment = Experiment(
        Sampler(table, numeric, components, None),
        whole.training.family,
        tuple(SolverChoice.of(solver, each) for each in MODES if mode in (each, "both")),
        bool(soft_targets),
        whole.prior,
        checked_number("tol", tol, positive=True),
        checked_seed(random_state),
        None if draws is None else checked_count("draws", draws, 2, MAX_DRAWS),
    )
    sizes, count, tested = _extent(experiment, training_sizes, repetitions, test_rows)
    experiment = replace(experiment, sampler=replace(experiment.sampler, test_rows=tested))
    # All that an outcome depends on, besides the data and its own size and number.
    settings: dict[str, Any] = {
        "modes": experiment.modes,
        "test_rows": tested,
        "components": components,
        "solver": solver,
        "soft_targets": experiment.soft_targets,
        "l2": experiment.prior.l2,
        "l1": experiment.prior.l1,
        "tol": experiment.tol,
        "random_state": experiment.seed,
        "draws": experiment.draws,
    }
    folder = None if checkpoints is None else Path(checkpoints)
    saved = Checkpoints.of(folder, table, numeric, len(labels), settings)
    tasks = [Repetition(size, number + 1) for size in sizes for number in range(count)]
    outcomes, resumed = _complete(experiment, tasks, saved, n_jobs, scheduler, progress)
    settings |= {"training_sizes": sizes, "repetitions": count}
    settings |= {"observations": table.observations, "classes": labels}
    by_size = {size: [outcomes[task] for task in tasks if task.training_size == size] for size in sizes}
    return Study(settings, experiment.methods, by_size, resumed)


def _extent(
    experiment: Experiment, training_sizes: Any, repetitions: Any, test_rows: Any
) -> tuple[list[int], int, int | None]:
    """The training sizes, the repetitions of each, and the test rows, None being all.

    The last two defaults do not depend on each other: a study asked for more repetitions keeps the old ones.
    """
    sampler, n_classes = experiment.sampler, experiment.family.n_classes
    n_rows, observations = len(sampler.table.codes), sampler.table.observations
    width = int((sampler.components or sampler.numeric.sum()) + (~sampler.numeric).sum())
    if training_sizes is None:
        training_sizes = plan.default_size(observations, n_classes, width)
    sizes = plan.checked_sizes(training_sizes, observations)
    left = observations - sizes[0]
    work = sum(
        plan.row_work(min(size, n_rows), width, n_classes, solver, experiment.soft_targets, experiment.tol)
        for size in sizes
        for solver in experiment.solvers
    )
    count, tested = plan.default_effort(work, min(left, n_rows))
    if repetitions is not None:
        count = checked_count("repetitions", repetitions, 2, plan.MAX_FITS // len(sizes))
    if test_rows == "all" or (test_rows is None and tested >= n_rows):
        tested = left
    elif isinstance(test_rows, str):
        raise InputError(f"{option('test_rows')} must be a whole number or 'all', not {test_rows!r}.")
    elif test_rows is not None:
        tested = checked_count("test_rows", test_rows, most=plan.MAX_DRAWN)
    return sizes, count, tested if tested < left else None


def _complete(
    experiment: Experiment,
    tasks: list[Repetition],
    saved: Checkpoints,
    n_jobs: int | None,
    scheduler: str | None,
    progress: Progress | None,
) -> tuple[dict[Repetition, Outcome], int]:
    """Every task's outcome, and how many of them were found saved."""
    outcomes = {
        task: Outcome(np.array(record[0]), *record[1:]) for task in tasks if (record := saved.load(str(task)))
    }
    missing = [task for task in tasks if task not in outcomes]
    if progress:
        progress(len(outcomes), len(tasks))
    if "normal" in experiment.modes and not experiment.soft_targets:
        # Fits are cheap: refuse a separated draw now, not after the work on those before it.
        list(map_tasks(experiment.check, missing, n_jobs, scheduler))
    for task, outcome in zip(missing, map_tasks(experiment.run, missing, n_jobs, scheduler), strict=True):
        saved.save(str(task), outcome)
        outcomes[task] = outcome
        if progress:
            progress(len(outcomes), len(tasks))
    return outcomes, len(tasks) - len(missing)
