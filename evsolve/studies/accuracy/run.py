"""The error-reject study of Section 5: do belief functions give better decisions than probabilities?"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import get_config

from evsolve._util.checks import checked_range, checked_seed
from evsolve._util.messages import quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.model.limits import MAX_COLUMNS
from evsolve.studies.accuracy.conformal import DEFAULT_LEVEL
from evsolve.studies.accuracy.extent import extent_of
from evsolve.studies.accuracy.models import StudiedModel
from evsolve.studies.accuracy.reading import Data, read_model
from evsolve.studies.accuracy.repetition import Experiment, Outcome
from evsolve.studies.accuracy.results import Study
from evsolve.studies.accuracy.rivals import any_tuned, checked_rivals
from evsolve.studies.accuracy.variants import (
    TUNED,
    Configuration,
    by_name,
    configured,
    standardises,
    tuned_options,
)
from evsolve.studies.jobs.checkpoints import Checkpoints
from evsolve.studies.jobs.repetitions import Job, Progress
from evsolve.tables.dataset import Dataset, load_dataset
from evsolve.tables.rows import read_labelled

_PENALTIES = {"l2", "l1", "prior", "kernel"}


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
        Names of built-in rivals and classifiers, or a dictionary of classifiers by name. A classifier is
        scikit-learn's, or has `predict_set` as MAPIE's do. By default all the built-in rivals.
    conformal_level : float
        The coverage that the built-in conformal sets aim at, by default 0.9.
    variants : list or dict
        Other evidential models to run on the same splits, as a list or by name. Each is "tuned" (plain
        labels and `l2="auto"`), a dictionary of the options that differ from the main model's, or an
        estimator. By default "tuned", unless no rival is tuned or the main model chooses its own penalty.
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
        The curves, the areas under them, and paired comparisons of rules, variants and rivals.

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
        options, steps = Configuration.of(estimator).changed(options)
    if isinstance(X, str | Path):
        X = load_dataset(X, target=y, weights=sample_weight, formula=options.pop("formula", None))
        y = None
        sample_weight = None
    if not isinstance(X, Dataset):
        return _study(X, y, sample_weight, steps, **options)
    if y is not None or sample_weight is not None:
        raise InputError("A Dataset holds its own labels and weights; pass it alone.")
    return _study(X.features, X.target, X.weights, steps, **_with_dataset_settings(options, X))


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
    conformal_level: float = DEFAULT_LEVEL,
    variants: Any = None,
    trials: Any = None,
    classes: Any = None,
    training_sizes: int | Sequence[int] | None = None,
    repetitions: int | None = None,
    test_rows: int | str | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **model: Any,
) -> Study:
    """Run a study on rows in memory. `steps` are a Pipeline's transformers; `model` holds its options."""
    rivals = checked_rivals(rivals)
    conformal_level = _checked_level(conformal_level)

    # 1. Read the tables, as each model needs them.
    data = Data(X, y, sample_weight, trials, classes, test)
    configuration, main, settings = _main_model(data, Configuration(model, steps))
    if variants is None:
        variants = [TUNED] if any_tuned(rivals) and not main.prior.tuned else []
    others = []
    settings["variants"] = {}
    for name, variant in by_name(variants, "variants").items():
        other, settings["variants"][name] = _variant_model(data, name, variant, configuration, main)
        others.append(other)

    # 2. Say what one repetition does, and how many there are.
    seed = checked_seed(random_state)
    standardize = standardises(configuration, main.probe)
    experiment = Experiment(main, tuple(others), rivals, conformal_level, standardize, seed, get_config())
    sizes, count, tested = extent_of(experiment, training_sizes, repetitions, test_rows)
    main, *others = [
        replace(each, sampler=replace(each.sampler, test_rows=tested)) for each in experiment.models
    ]
    experiment = replace(experiment, main=main, variants=tuple(others))

    # 3. Find the checkpoints, by all that an outcome depends on besides its own size and number.
    settings |= {
        "test_rows": tested,
        "fixed_test": test is not None,
        "conformal_level": conformal_level,
        "random_state": seed,
        "classes": main.sampler.table.classes.tolist(),
    }
    identities = [_identity(each) for each in experiment.models]
    saved = Checkpoints.of(checkpoints, settings, identities, rivals, standardize, experiment.sklearn_config)

    # 4. Run the repetitions. Fits are cheap: refuse a separated draw at once, not after those before it.
    check = None
    if any(each.needs_normal_approximation and not each.soft_targets for each in experiment.models):
        check = experiment.check
    job = Job(saved, n_jobs, scheduler, progress)
    outcomes, resumed = job.complete(experiment.run, Outcome, sizes, count, check)
    settings |= {
        "training_sizes": sizes,
        "repetitions": count,
        "rivals": list(rivals),
        "observations": main.sampler.table.observations,
    }
    return Study(settings, experiment.methods, experiment.set_methods, outcomes, resumed)


def _checked_level(level: Any) -> float:
    level = checked_range("conformal_level", level, 0, 1, reached=False)
    if not level:
        raise InputError(message("{} must be above 0.", option("conformal_level")))
    return float(level)


def _main_model(
    data: Data, configuration: Configuration
) -> tuple[Configuration, StudiedModel, dict[str, Any]]:
    """Return the main model's configuration, the model and its settings.

    The paper's model has no penalty, which limits its columns. Past that, the default is the tuned model.
    """
    model, settings = read_model(data, configuration.steps, **configuration.options)
    if _PENALTIES.isdisjoint(configuration.options) and model.probe.n_features > MAX_COLUMNS:
        options = tuned_options(configuration, model.probe) | configuration.options
        return _main_model(data, configuration._replace(options=options))
    return configuration, model, settings


def _variant_model(
    data: Data, name: str, variant: Any, configuration: Configuration, main: StudiedModel
) -> tuple[StudiedModel, dict[str, Any]]:
    """Return a variant of the main model, whose `configuration` it starts from, and its settings."""
    options, steps = configured(name, variant, configuration, main.probe)
    try:
        model, settings = read_model(data, steps, **options)
    except InputError as error:
        raise InputError(message("In the variant {}: {}", quote(name), error.args[0])) from error
    own = model.sampler.table
    shared = main.sampler.table
    if not (np.array_equal(own.codes, shared.codes) and np.array_equal(own.weights, shared.weights)):
        raise InputError(f"The variant {quote(name)} must have the same target as the main model.")

    (solver,) = model.solvers.values()
    fallback = None
    if variant is None:  # the user did not ask for its plain labels, so they must not stop the study
        fallback = solver.in_mode("exact")
    return replace(model, solvers={name: solver}, fallback=fallback), settings


def _identity(model: StudiedModel) -> list[Any]:
    """Return what a model's results depend on, besides its settings."""
    sampler = model.sampler
    preparation = model.preparation
    return [sampler.table, sampler.test_table, preparation.steps, preparation.options.get("prior")]
