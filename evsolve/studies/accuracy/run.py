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
from evsolve._util.wording import message, option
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
    """Compare decision rules by their error-reject curves, over repeated random training sets.

    Each repetition fits the model to a random training set and predicts other rows. A rule's curve is its
    error rate on the rows that it accepts, as more and more of the least confident rows are rejected.

    Parameters
    ----------
    X : array-like, DataFrame, path or Dataset
        The features, as for `fit`. Or a table file, `example:NAME` or a problem file. Or a `Dataset`
        alone, whose settings the options override.
    y : array-like or str, optional
        The labels, or the name of the file's target column.
    sample_weight : array-like or str, optional
        The weights, or the name of the file's column of weights.
    **options
        Those below, and any parameter of the estimator, such as `l2` or `tol`. Here `soft_targets`
        is on by default.

    Other Parameters
    ----------------
    training_sizes : int or list of int
        The observations in a training set. By default 25 for each class or 3 for each feature, whichever
        is more, and at most half of the table.
    repetitions : int
        The training sets of each size. By default 50, or fewer if that would take over about a minute.
    test_rows : int or "all"
        The observations to test each training set on. By default all, or fewer for the same reason.
    components : int
        Replace the number columns by this many principal components of each training set.
    estimator : estimator or Pipeline
        One of evsolve's estimators, whose parameters then replace the defaults. Or a Pipeline that ends
        in one; its other steps are fitted on each training set.
    test : tuple or path
        A fixed test table, as (X, y) or (X, y, sample_weight); or a file, if `X` is one.
    rivals : list or dict
        Names of built-in rivals and scikit-learn classifiers, or a dictionary of classifiers by name.
        By default all the built-in rivals.
    model : {"logit", "probit", "ordinal", "ordinal-probit"}
        The model to fit, by default "logit".
    mode : {"exact", "normal", "both"}
        The modes to predict in, by default "exact".
    n_jobs : int
        The number of local processes that share the repetitions; -1 uses all cores.
    scheduler : str
        The address of a Dask scheduler, whose workers then share the repetitions.
    checkpoints : path
        A folder that keeps finished repetitions, from which the same study resumes.
    progress : callable
        Called with the number of repetitions finished, and their total.

    Returns
    -------
    Study
        The curves, the areas under them, and paired comparisons of the rules.

    Examples
    --------
    >>> import numpy as np
    >>> import evsolve
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(60, 2))
    >>> y = X[:, 0] + random.logistic(size=60) > 0
    >>> result = evsolve.study(X, y, training_sizes=30, repetitions=3, rivals=["laplace"])
    >>> result.area_samples(30, "pessimistic").shape
    (3,)
    >>> result.areas.query("mode == 'exact'")["rule"].tolist()
    ['plug-in', 'pessimistic', 'optimistic', 'pignistic', 'plausibility']
    """
    steps = None
    estimator = options.pop("estimator", None)
    if estimator is not None:
        steps, classifier = _steps_and_classifier(estimator)
        options = classifier.model_options() | options
    if isinstance(X, str | Path):
        X = load_dataset(X, target=y, weights=sample_weight, formula=options.pop("formula", None))
        y = None
        sample_weight = None
    if not isinstance(X, Dataset):
        return _study(X, y, sample_weight, steps, **options)
    if y is not None or sample_weight is not None:
        raise InputError("A Dataset holds its own labels and weights; pass it alone.")
    return _study(X.features, X.target, X.weights, steps, **_with_dataset_settings(options, X))


def _steps_and_classifier(estimator: Any) -> tuple[Pipeline | None, EvidentialClassifier]:
    """Split an estimator into the transformers before our model, if it has any, and that model."""
    steps = None
    if isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            steps = estimator[:-1]
        estimator = estimator[-1]
    if not isinstance(estimator, EvidentialClassifier):
        raise InputError("estimator must be one of evsolve's models, or a Pipeline that ends in one.")
    return steps, estimator


def _with_dataset_settings(options: dict[str, Any], data: Dataset) -> dict[str, Any]:
    """Fill in what the options leave unsaid from the dataset, and read a test file as it was read."""
    defaults = {"training_sizes": data.study.training_sizes or None, "components": data.study.components}
    options = {**defaults, **data.options, "trials": data.trials, **options}
    if options.get("classes") is None:
        options["classes"] = data.options.get("classes")
    if isinstance(options.get("test"), str | Path):
        options["test"] = read_labelled(options["test"], data)
    return options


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
    """Run a study on rows in memory. `steps` are a Pipeline's transformers; `model` holds its options."""
    checked_choice("mode", mode, (*MODES, "both"))
    has_formula = model.get("formula") is not None
    if y is None and (not has_formula or steps is not None):
        raise InputError("A study needs the labels y.")
    if components is not None and has_formula:
        raise InputError(
            message("{} would replace the columns that the formula names.", option("components"))
        )

    # 1. Read the tables.
    whole, table = _whole_table(X, y, sample_weight, trials, classes, steps, model)
    test_table = None
    if test is not None:
        test_table = _test_table(test, whole, steps)
    family = whole.training.family
    labels = whole.classes.tolist()

    # 2. Say what one repetition does, and how many there are.
    modes = MODES if mode == "both" else (mode,)
    if draws is not None:
        draws = checked_count("draws", draws, 2, MAX_DRAWS)
    fit_options = model | {"classes": np.arange(len(labels)), "soft_targets": soft_targets}
    if isinstance(whole.design, FormulaDesign):  # the draws hold only the columns that the terms use
        fit_options["formula"] = whole.design.written_out
    experiment = Experiment(
        sampler=Sampler(table, test_table, test_rows=None),
        preparation=Preparation(fit_options, steps, components),
        family=family,
        solvers=tuple(SolverChoice.of(solver, each, family.conic) for each in modes),
        tol=checked_number("tol", tol, positive=True),
        seed=checked_seed(random_state),
        draws=draws,
        rivals=checked_rivals(rivals),
        sklearn_config=get_config(),
    )
    sizes, count, tested = _extent(experiment, training_sizes, repetitions, test_rows)
    experiment = replace(experiment, sampler=Sampler(table, test_table, tested))

    # 3. Find the checkpoints, by all that an outcome depends on besides its own size and number.
    settings: dict[str, Any] = {
        "modes": experiment.modes,
        "test_rows": tested,
        "fixed_test": test is not None,
        "components": components,
        "solver": solver,
        **{name: whole.options[name] for name in ("l2", "l1", "kernel", "gamma")},
        "standardize": whole.prior.standardize,
        "model": family.name,
        "formula": model.get("formula"),
        "soft_targets": experiment.soft_targets,
        "tol": experiment.tol,
        "random_state": experiment.seed,
        "draws": experiment.draws,
    }
    saved = Checkpoints.of(
        checkpoints,
        table,
        test_table,
        labels,
        settings,
        steps,
        experiment.rivals,
        model.get("prior"),
        experiment.sklearn_config,
    )

    # 4. Run the repetitions. Fits are cheap: refuse a separated draw at once, not after those before it.
    check = None
    if "normal" in experiment.modes and not experiment.soft_targets:
        check = experiment.check
    job = Job(saved, n_jobs, scheduler, progress)
    outcomes, resumed = job.complete(experiment.run, Outcome, sizes, count, check)
    settings |= {
        "training_sizes": sizes,
        "repetitions": count,
        "rivals": list(experiment.rivals),
        "observations": table.observations,
        "classes": labels,
    }
    return Study(settings, experiment.methods, experiment.set_methods, outcomes, resumed)


def _whole_table(
    X: Any, y: Any, sample_weight: Any, trials: Any, classes: Any, steps: Any, model: dict[str, Any]
) -> tuple[Evidence, Table]:
    """Read the table that training sets are drawn from.

    Classes and levels come from the whole of it, so that every draw has the same frame and columns.
    """
    inputs.check_aligned(X=X, y=y, sample_weight=sample_weight, trials=trials)
    if steps is None:
        whole = read_evidence(X, y, sample_weight, trials=trials, classes=classes, **model)
        rows = whole.design.encoder.decode(whole.variables)
    else:
        # Only the user's steps can read the columns, so here a placeholder takes their place.
        placeholder = np.zeros((_n_rows(X), 1))
        options: dict[str, Any] = {**model, "formula": None}
        whole = read_evidence(placeholder, y, sample_weight, trials=trials, classes=classes, **options)
        rows = _taken(X, whole.source)
    if whole.prior.random:
        raise InputError("A study cannot take a random prior.")
    return whole, Table(rows, whole.training.codes, whole.training.weights, _classes(whole))


def _taken(X: Any, positions: Any) -> Any:
    """Return some of the user's rows, in the type that they came in."""
    (rows,) = indexable(X)
    return _safe_indexing(rows, positions)


def _n_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _classes(whole: Evidence) -> Any:
    """Return the classes in a type that carries a declared order to the user's steps and rivals."""
    if whole.declared:
        return pd.Categorical(whole.classes, whole.classes, ordered=True)
    return whole.classes


def _test_table(test: Any, whole: Evidence, steps: Any) -> Table:
    """Read a fixed test table, with the classes and columns of the training table."""
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise InputError(
            "test must be (X, y) or (X, y, sample_weight); or a file, if the training table is one."
        )
    X, y = test[:2]
    weights = test[2] if len(test) == 3 else None
    inputs.check_aligned(X=X, y=y, sample_weight=weights)
    n_rows = _n_rows(X)
    weights = inputs.checked_weights(weights, n_rows)
    source, codes, weights, *_ = labelled(n_rows, y, weights, None, whole.classes)
    rows = X
    if steps is None:
        rows = whole.design.encoder.decode(whole.variables_of(X))
    return Table(_taken(rows, source), codes, weights, _classes(whole))


def _extent(
    experiment: Experiment, training_sizes: Any, repetitions: Any, test_rows: Any
) -> tuple[list[int], int, int | None]:
    """Return the training sizes, the repetitions of each, and the test rows, None being all.

    The last two defaults do not depend on each other: a study asked for more repetitions keeps the old ones.
    """
    sampler = experiment.sampler
    family = experiment.family
    observations = sampler.table.observations
    n_features = _count_features(experiment)
    if training_sizes is None:
        training_sizes = plan.default_size(observations, family.n_classes, n_features)
    if sampler.test_table is None:
        sizes = plan.checked_sizes(training_sizes, observations)
        distinct_rows = len(sampler.table.codes)
    else:  # a training set may then take the whole table
        sizes = plan.checked_sizes(training_sizes, observations + 1)
        distinct_rows = len(sampler.test_table.codes)

    if not experiment.is_linear:  # a kernel model has a feature for each training row
        n_features = sizes[-1]
    testable = sampler.testable(sizes[0])
    work = _work_per_test_row(experiment, sizes, n_features)
    count, affordable_rows = plan.default_effort(work, min(testable, distinct_rows))
    if repetitions is None:
        n_parameters = (n_features + 1) * (family.n_outcomes - 1)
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
        return sizes, count, None
    return sizes, count, tested


def _count_features(experiment: Experiment) -> int:
    """Return the number of features that the preparation makes, by running it once on a sample."""
    table = experiment.sampler.table
    weights = draw_observations(table.weights, min(table.observations, _PROBED), np.random.default_rng(0))
    sample = table.with_weights(weights)
    _, features = experiment.preparation.apply(sample, sample, seed=0)
    return features.shape[1]


def _work_per_test_row(experiment: Experiment, sizes: list[int], n_features: int) -> float:
    """Estimate the work of predicting one row at every training size and in every mode."""
    n_rows = len(experiment.sampler.table.codes)
    return sum(
        plan.row_work(
            min(size, n_rows), n_features, experiment.family, solver, experiment.soft_targets, experiment.tol
        )
        for size in sizes
        for solver in experiment.solvers
    )
