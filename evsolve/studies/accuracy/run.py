"""The error-reject study of Section 5: do belief functions give better decisions than probabilities?"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable

from evsolve._util.checks import checked_choice, checked_count, checked_number, checked_seed
from evsolve._util.wording import option
from evsolve.errors import InputError
from evsolve.estimators.base import EvidentialClassifier
from evsolve.inference.evidence import Evidence, read_evidence
from evsolve.inference.predictive.monte_carlo import MAX_DRAWS
from evsolve.solvers.registry import MODES, SolverChoice
from evsolve.studies.accuracy import plan
from evsolve.studies.accuracy.repetition import Experiment, Outcome
from evsolve.studies.accuracy.results import Study
from evsolve.studies.accuracy.rivals import checked_rivals
from evsolve.studies.accuracy.splits import Preparation, Sampler, Table, draw_observations
from evsolve.studies.jobs.checkpoints import Checkpoints
from evsolve.studies.jobs.repetitions import Job, Progress
from evsolve.tables import inputs
from evsolve.tables.dataset import Dataset, load_dataset
from evsolve.tables.formulas.design import FormulaDesign
from evsolve.tables.rows import read_labelled
from evsolve.tables.targets import labelled

_PROBED = 2000  # observations that are prepared once, only to count the features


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
    estimator : one of evsolve's, or a Pipeline that ends in one, whose steps are fitted on each training set.
        Its parameters stand in for the defaults below.
    test : a fixed test table, as (X, y) or (X, y, sample_weight); or a file, if X is one.
    rivals : names of built-in rivals and scikit-learn classifiers, or a dictionary of classifiers by name.
    model : "logit", "probit", "ordinal" or "ordinal-probit".
    mode : "exact", "normal" or "both". The estimator's other parameters apply too, with soft targets on.
    n_jobs, scheduler : local processes, or the address of a Dask scheduler, that share the repetitions.
    checkpoints : a folder that keeps finished repetitions, from which the same study resumes.
    progress : called with the number of repetitions finished, and their total.
    """
    steps = None
    if (estimator := options.pop("estimator", None)) is not None:
        if isinstance(estimator, Pipeline):
            steps, estimator = estimator[:-1] if len(estimator) > 1 else None, estimator[-1]
        if not isinstance(estimator, EvidentialClassifier):
            raise InputError("estimator must be one of evsolve's models, or a Pipeline that ends in one.")
        options = estimator.model_options() | options
    if isinstance(X, str | Path):
        X = load_dataset(X, target=y, weights=sample_weight, formula=options.pop("formula", None))
        y = None
        sample_weight = None
    if not isinstance(X, Dataset):
        return _study(X, y, sample_weight, steps, **options)
    if y is not None or sample_weight is not None:
        raise InputError("A Dataset holds its own labels and weights; pass it alone.")
    defaults = {"training_sizes": X.study.training_sizes or None, "components": X.study.components}
    options = {**defaults, **X.options, "trials": X.trials, **options}
    if options.get("classes") is None:
        options["classes"] = X.options.get("classes")
    if isinstance(options.get("test"), str | Path):
        options["test"] = read_labelled(options["test"], X)
    return _study(X.features, X.target, X.weights, steps, **options)


def _study(
    X: Any,
    y: Any,
    sample_weight: Any,
    steps: Any,
    *,
    test: Any = None,
    rivals: Any = None,
    trials: Any = None,
    classes: Any = None,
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
    if y is None and (model.get("formula") is None or steps is not None):
        raise InputError("A study needs the labels y.")
    if components is not None and model.get("formula") is not None:
        raise InputError(f"{option('components')} would replace the columns that the formula names.")
    inputs.check_aligned(X=X, y=y, sample_weight=sample_weight, trials=trials)
    # Classes and levels come from the whole table, so that every draw has the same frame and columns.
    own = X if steps is None else np.zeros((_n_rows(X), 1))
    options = model if steps is None else model | {"formula": None}
    whole = read_evidence(own, y, sample_weight, trials=trials, classes=classes, **options)
    if whole.prior.random:
        raise InputError("A study cannot take a random prior.")
    encoder, family, labels = whole.design.encoder, whole.training.family, whole.classes.tolist()
    rows = encoder.decode(whole.variables) if steps is None else _taken(X, whole.source)
    table = Table(rows, whole.training.codes, whole.training.weights, _classes(whole))
    options = model | {"classes": np.arange(len(labels)), "soft_targets": soft_targets}
    if isinstance(whole.design, FormulaDesign):  # the draws hold only the columns that the terms use
        options["formula"] = whole.design.written_out
    experiment = Experiment(
        Sampler(table, None if test is None else _test_table(test, whole, steps), None),
        Preparation(options, steps, components),
        family,
        tuple(SolverChoice.of(solver, each, family.conic) for each in MODES if mode in (each, "both")),
        checked_number("tol", tol, positive=True),
        checked_seed(random_state),
        None if draws is None else checked_count("draws", draws, 2, MAX_DRAWS),
        checked_rivals(rivals),
        get_config(),
    )
    sizes, count, tested = _extent(experiment, training_sizes, repetitions, test_rows)
    experiment = replace(experiment, sampler=replace(experiment.sampler, test_rows=tested))
    settings: dict[str, Any] = {
        "modes": experiment.modes,
        "test_rows": tested,
        "fixed_test": test is not None,
        "components": components,
        "solver": solver,
        **{name: whole.options[name] for name in ("l2", "l1", "standardize")},
        "model": family.name,
        "formula": model.get("formula"),
        "soft_targets": experiment.soft_targets,
        "tol": experiment.tol,
        "random_state": experiment.seed,
        "draws": experiment.draws,
    }
    # All that an outcome depends on, besides its own size and number.
    parts = (
        table,
        experiment.sampler.test_table,
        labels,
        settings,
        steps,
        experiment.rivals,
        model.get("prior"),
        experiment.sklearn_config,
    )
    job = Job(
        Checkpoints.of(None if checkpoints is None else Path(checkpoints), *parts),
        n_jobs,
        scheduler,
        progress,
    )
    # Fits are cheap: refuse a separated draw at once, not after the work on those before it.
    check = experiment.check if "normal" in experiment.modes and not experiment.soft_targets else None
    outcomes, resumed = job.complete(experiment.run, Outcome, sizes, count, check)
    settings |= {"training_sizes": sizes, "repetitions": count, "rivals": list(experiment.rivals)}
    settings |= {"observations": table.observations, "classes": labels}
    return Study(settings, experiment.methods, experiment.set_methods, outcomes, resumed)


def _taken(X: Any, positions: Any) -> Any:
    """Some of the user's rows, in the type that they came in."""
    (rows,) = indexable(X)
    return _safe_indexing(rows, positions)


def _n_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _classes(whole: Evidence) -> Any:
    """The classes in a type that carries a declared order to the user's steps and rivals."""
    if whole.declared:
        return pd.Categorical(whole.classes, whole.classes, ordered=True)
    return whole.classes


def _test_table(test: Any, whole: Evidence, steps: Any) -> Table:
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise InputError(
            "test must be (X, y) or (X, y, sample_weight); or a file, if the training table is one."
        )
    X, y, weights = test[0], test[1], test[2] if len(test) == 3 else None
    inputs.check_aligned(X=X, y=y, sample_weight=weights)
    n_rows = _n_rows(X)
    source, codes, weights, *_ = labelled(
        n_rows, y, inputs.checked_weights(weights, n_rows), None, whole.classes
    )
    rows = X if steps is not None else whole.design.encoder.decode(whole.variables_of(X))
    return Table(_taken(rows, source), codes, weights, _classes(whole))


def _extent(
    experiment: Experiment, training_sizes: Any, repetitions: Any, test_rows: Any
) -> tuple[list[int], int, int | None]:
    """The training sizes, the repetitions of each, and the test rows, None being all.

    The last two defaults do not depend on each other: a study asked for more repetitions keeps the old ones.
    """
    sampler, n_classes = experiment.sampler, experiment.family.n_classes
    n_rows, observations = len(sampler.table.codes), sampler.table.observations
    head = sampler.table.with_weights(
        draw_observations(sampler.table.weights, min(observations, _PROBED), np.random.default_rng(0))
    )
    width = experiment.preparation.apply(head, head, seed=0)[1].shape[1]
    if training_sizes is None:
        training_sizes = plan.default_size(observations, n_classes, width)
    sizes = plan.checked_sizes(training_sizes, observations + (sampler.test_table is not None))
    left = sampler.testable(sizes[0])
    if sampler.test_table is not None:
        n_rows = len(sampler.test_table.codes)
    work = sum(
        plan.row_work(
            min(size, len(sampler.table.codes)),
            width,
            experiment.family,
            solver,
            experiment.soft_targets,
            experiment.tol,
        )
        for size in sizes
        for solver in experiment.solvers
    )
    count, tested = plan.default_effort(work, min(left, n_rows))
    count = plan.with_rivals(
        count, sizes, (width + 1) * (experiment.family.n_outcomes - 1), len(experiment.rivals)
    )
    if repetitions is not None:
        count = checked_count("repetitions", repetitions, 2, plan.MAX_FITS // len(sizes))
    if test_rows == "all" or (test_rows is None and tested >= n_rows):
        tested = left
    elif isinstance(test_rows, str):
        raise InputError(f"{option('test_rows')} must be a whole number or 'all', not {test_rows!r}.")
    elif test_rows is not None:
        tested = checked_count("test_rows", test_rows, most=plan.MAX_DRAWN)
    return sizes, count, tested if tested < left else None
