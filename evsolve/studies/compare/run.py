"""The same problems through every solver, with each answer measured against a certified value."""

import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from evsolve._util.checks import checked_count, checked_number
from evsolve._util.version import __version__
from evsolve.errors import InputError
from evsolve.solvers.registry import find_backends, registered
from evsolve.studies.compare import scores
from evsolve.studies.compare.answers import scored_answers
from evsolve.studies.compare.cautions import about_presolve
from evsolve.studies.compare.instances import Posed, instances_of
from evsolve.studies.compare.problems import MAX_PROBLEMS, no_approximation
from evsolve.studies.compare.process import Child
from evsolve.studies.compare.results import Comparison
from evsolve.studies.compare.runners import Contender
from evsolve.studies.compare.trials import Plan, run_contender
from evsolve.studies.jobs.workers import map_tasks

TOLERANCES = (1e-5, 1e-7, 1e-9)
_TIGHTEST_TOLERANCE = 1e-14
_LOOSEST_TOLERANCE = 1e-2
_PACKAGES = ("numpy", "scipy", "numba", "cvxpy", "ecos", "clarabel", "scs", "osqp", "highspy")
# SCIPY solves linear programs only, and ECOS_BB is ECOS for integer variables.
_NOT_BY_DEFAULT = ("scipy", "ecos_bb", "glpk", "glpk_mi", "cbc", "glop")


class _Task(NamedTuple):
    """One solver on all the problems of one instance."""

    instance: str
    plan: Plan
    contender: Contender


def compare(
    model: Any,
    X: Any = None,
    *,
    answers: Any = None,
    solvers: Sequence[str] | None = None,
    tolerances: Sequence[float] = TOLERANCES,
    n_problems: int = 20,
    budget: float = 0.5,
    time_limit: float = 5.0,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], Any] | None = None,
) -> Comparison:
    """Time several solvers on the same problems, and check their answers against certified values.

    The problems are the model's fit and a sample of those that predicting `X` poses: the possibility of a
    class under the exact likelihood, (37) in the paper, and under its normal approximation, (38).

    Parameters
    ----------
    model : estimator, path, list of paths or dict
        One of evsolve's estimators, fitted. Or, without `X`: problem files, folders of them, or a
        dictionary of (model, X) by name.
    X : array-like or DataFrame of shape (n_rows, n_features), optional
        The rows at which the model poses its problems.
    answers : path or DataFrame, optional
        A table of what other programs answered to the problems that `export` wrote.
    solvers : list of str, optional
        The solvers' names. By default all that are registered, and those that cvxpy has installed.
    tolerances : sequence of float, default (1e-5, 1e-7, 1e-9)
        Each is handed to every solver as its own stopping tolerance.
    n_problems : int, default 20
        How many exact problems, and as many approximate ones, every solver gets.
    budget : float, default 0.5
        Seconds for one solver, kind of problem and setting. The problems left after that are skipped.
    time_limit : float, default 5.0
        Seconds after which one solve is stopped and counts as failed.
    n_jobs : int, optional
        The number of local processes that share the solvers; -1 uses all cores.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then share the solvers.
    progress : callable, optional
        Called with the number of solvers done, and their total.

    Returns
    -------
    Comparison
        Every solve's time and error, and their summaries by solver.

    Examples
    --------
    >>> import numpy as np
    >>> import evsolve
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(50, 1))
    >>> y = X[:, 0] + random.logistic(size=50) > 0
    >>> model = evsolve.EvidentialLogisticRegression().fit(X, y)
    >>> result = evsolve.compare(model, X, solvers=["newton"], tolerances=[1e-7], n_problems=2)
    >>> result.problems["problem"].tolist()
    ['fit', 'exact', 'exact', 'normal', 'normal']
    >>> int(result.summary["false_claims"].sum())
    0
    """
    tolerances = _checked_tolerances(tolerances)
    count = checked_count("n_problems", n_problems, most=MAX_PROBLEMS)
    budget = checked_number("budget", budget, positive=True)
    time_limit = checked_number("time_limit", time_limit, positive=True)
    if answers is None and solvers is not None and not len(solvers):
        raise InputError("solvers must name at least one solver.")

    # 1. Sample each instance's problems, and certify their answers.
    notes: list[str] = []
    instances = instances_of(model, X, notes)
    posed = {name: Posed.of(fitted, rows, count) for name, (fitted, rows) in instances.items()}
    notes += _missing_problems(posed, count)

    # 2. Give them to each solver that can solve some.
    tasks = []
    for name, instance in posed.items():
        sample = instance.sample
        plan = Plan(sample, sample.kinds, tolerances, budget, time_limit)
        for contender in _contenders(solvers, sample.fit.family.conic):
            if any(contender.backends.solves(kind) for kind in sample.kinds):
                tasks.append(_Task(name, plan, contender))
    records = []
    if answers is not None:
        middle_tolerance = tolerances[len(tolerances) // 2]
        records = scored_answers(answers, posed, middle_tolerance)
    if not tasks and not records:
        raise InputError(
            "These solvers can solve only the approximate problems, which are not posed here; add another."
        )
    for done, task_records in enumerate(_run(tasks, n_jobs, scheduler), 1):
        records += task_records
        if progress:
            progress(done, len(tasks))

    # 3. Score the answers.
    problems = pd.concat({name: instance.problems for name, instance in posed.items()}, names=["instance"])
    problems = problems.reset_index("instance").reset_index(drop=True)
    trials = scores.scored(pd.DataFrame(records), problems)
    return Comparison(
        trials=trials,
        problems=problems,
        environment=_environment(scheduler),
        notes=notes + scores.remarks(trials) + about_presolve(trials),
        time_limit=time_limit,
        instances={name: instance.model.description for name, instance in posed.items()},
    )


def _missing_problems(posed: dict[str, Posed], count: int) -> list[str]:
    """Return notes on the instances that pose fewer problems than asked for, or no approximate ones."""
    notes = []
    for name, instance in posed.items():
        prefix = f"{name}: " if len(posed) > 1 else ""
        found = len(instance.sample.members)
        if found < count:
            notes.append(
                f"{prefix}These rows gave only {found} of the {count} non-trivial problems asked for."
            )
        reason = no_approximation(instance.sample.fit)
        if found and reason:
            notes.append(f"{prefix}The approximate problems do not exist, because {reason}.")
    return notes


def _run(tasks: list[_Task], n_jobs: int | None, scheduler: str | None) -> Iterator[list[dict[str, Any]]]:
    """Yield each task's records."""
    if scheduler is not None or n_jobs not in (None, 1):
        yield from map_tasks(partial(_run_one, None), tasks, n_jobs, scheduler)
        return
    # In series, solvers share one child process: starting it costs more than most of them take.
    child = Child()
    try:
        yield from map_tasks(partial(_run_one, child), tasks, n_jobs=1)
    finally:
        child.stop()


def _run_one(shared: Child | None, task: _Task) -> list[dict[str, Any]]:
    records = run_contender(task.plan, task.contender, shared)
    return [{"instance": task.instance} | record for record in records]


def _contenders(names: Sequence[str] | None, conic: bool) -> list[Contender]:
    """Return the named solvers, each once, with the back ends that can serve the model."""
    if names is None:
        names = _default_solvers()
    elif isinstance(names, str):
        names = [names]
    contenders = []
    for name in dict.fromkeys(names):
        backends = find_backends("newton" if name == "auto" else name)
        contenders.append(Contender(name, backends.serving(conic)))
    return contenders


def _default_solvers() -> list[str]:
    import cvxpy

    installed = [name.lower() for name in cvxpy.installed_solvers()]
    return [*registered(), *(name for name in installed if name not in _NOT_BY_DEFAULT)]


def _checked_tolerances(tolerances: Any) -> tuple[float, ...]:
    """Return the distinct tolerances, the loosest first."""
    if not isinstance(tolerances, Iterable):
        tolerances = [tolerances]
    values = sorted({checked_number("tolerances", each, positive=True) for each in tolerances}, reverse=True)
    if not values or values[0] > _LOOSEST_TOLERANCE or values[-1] < _TIGHTEST_TOLERANCE:
        raise InputError(
            f"Give at least one tolerance, each between {_TIGHTEST_TOLERANCE:g} and {_LOOSEST_TOLERANCE:g}."
        )
    return tuple(values)


def _environment(scheduler: str | None) -> dict[str, str]:
    """Describe the machine and the installed packages, on which the times depend."""
    found = {"CPU": processor_name(), "system": platform.platform(), "threads for each solver": "1"}
    if scheduler is not None:
        found["timed on"] = "Dask workers, whose machines may differ from this one"
    found |= {"Python": platform.python_version(), "evsolve": __version__}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def processor_name() -> str:
    """Return the CPU's model name, as exactly as this system tells it."""
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
