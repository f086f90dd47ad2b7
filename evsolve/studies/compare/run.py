"""The same problems through every solver, with each answer measured against a certified value."""

import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import pandas as pd

from evsolve import __version__
from evsolve._util.checks import checked_count, checked_number
from evsolve.errors import InputError
from evsolve.solvers.registry import find_backends, registered
from evsolve.studies.compare import scores
from evsolve.studies.compare.answers import scored_answers
from evsolve.studies.compare.instances import Posed, instances_of
from evsolve.studies.compare.problems import MAX_PROBLEMS, no_approximation
from evsolve.studies.compare.process import Child
from evsolve.studies.compare.runners import Contender
from evsolve.studies.compare.trials import Plan, run_contender
from evsolve.studies.jobs.workers import map_tasks

TOLERANCES = (1e-5, 1e-7, 1e-9)
_TOLERANCE_RANGE = (1e-14, 1e-2)
_PACKAGES = ("numpy", "scipy", "numba", "cvxpy", "ecos", "clarabel", "scs", "osqp", "highspy")
# SCIPY solves linear programs only, and ECOS_BB is ECOS for integer variables.
_NOT_BY_DEFAULT = ("scipy", "ecos_bb", "glpk", "glpk_mi", "cbc", "glop")


@dataclass(frozen=True, eq=False)
class Comparison:
    """`trials` has one row for each problem, solver and setting; `problems` has the certified answers."""

    trials: pd.DataFrame
    problems: pd.DataFrame
    environment: dict[str, str]
    notes: list[str]
    time_limit: float
    instances: dict[str, str]  # what each one's data, model and settings are

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each instance, kind of problem, solver and setting."""
        return scores.summarise(self.trials, self.time_limit, ["instance"])

    @cached_property
    def overall(self) -> pd.DataFrame:
        """The same, with the instances taken together."""
        return scores.summarise(self.trials, self.time_limit)

    def write(self, folder: str | Path) -> Path:
        """Write the tables as CSV files and an HTML report, whose path is returned."""
        from evsolve.studies.compare.report import write_report

        return write_report(self, folder)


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
    """Run a fitted model's fit, and problems (37) and (38) at rows of `X`, through each solver.

    Parameters
    ----------
    model, X : or, without X, problem files or folders of them, or a dictionary of (model, X) by name.
    answers : a table of what other programs answered to the problems that `export` wrote.
    solvers : names; by default the batched solver and all that are registered or that cvxpy has installed.
    tolerances : each is handed to every solver as its own stopping tolerance.
    n_problems : how many problems (37), and as many (38), every solver gets.
    budget : seconds for one solver, kind of problem and setting; the problems left then are skipped.
    time_limit : seconds after which one solve is stopped and counts as failed.
    n_jobs, scheduler : local processes, or a Dask scheduler's address, to share the solvers among.
    progress : called with the number of solvers done, and their total.
    """
    tolerances = _checked_tolerances(tolerances)
    count = checked_count("n_problems", n_problems, most=MAX_PROBLEMS)
    limits = (
        checked_number("budget", budget, positive=True),
        checked_number("time_limit", time_limit, positive=True),
    )
    if answers is None and solvers is not None and not len(solvers):
        raise InputError("solvers must name at least one solver.")
    notes: list[str] = []
    posed = {
        name: Posed.of(fitted, rows, count) for name, (fitted, rows) in instances_of(model, X, notes).items()
    }
    tasks, rows = [], []
    for name, each in posed.items():
        sample, where = each.sample, f"{name}: " * (len(posed) > 1)
        if (found := len(sample.members)) < count:
            notes.append(
                f"{where}These rows gave only {found} of the {count} non-trivial problems asked for."
            )
        if sample.groups and (reason := no_approximation(sample.fit)):
            notes.append(f"{where}The approximate problems do not exist, because {reason}.")
        able = [
            one
            for one in _contenders(solvers, sample.fit.family.conic)
            if any(map(one.backends.solves, sample.kinds))
        ]
        tasks += [(name, Plan(sample, sample.kinds, tolerances, *limits), one) for one in able]
    if answers is not None:
        rows = scored_answers(answers, posed, tolerances[len(tolerances) // 2])
    if not tasks and not rows:
        raise InputError(
            "These solvers can solve only the approximate problems, which are not posed here; add another."
        )

    for done, trials_of_one in enumerate(_run(tasks, n_jobs, scheduler), 1):
        rows += trials_of_one
        if progress:
            progress(done, len(tasks))
    problems = pd.concat({name: each.problems for name, each in posed.items()}, names=["instance"])
    problems = problems.reset_index("instance").reset_index(drop=True)
    trials = scores.scored(pd.DataFrame(rows), problems)
    about = {name: each.model.description for name, each in posed.items()}
    return Comparison(
        trials, problems, _environment(scheduler), notes + scores.remarks(trials), limits[1], about
    )


def _run(
    tasks: list[tuple[str, Plan, Contender]], n_jobs: int | None, scheduler: str | None
) -> Iterator[list[dict[str, Any]]]:
    """In series, solvers share one child process: starting it costs more than most of them take."""
    child = Child()
    try:
        shared = child if scheduler is None and (n_jobs is None or n_jobs == 1) else None
        yield from map_tasks(partial(_run_one, shared), tasks, 1 if shared else n_jobs, scheduler)
    finally:
        child.stop()


def _run_one(shared: Child | None, task: tuple[str, Plan, Contender]) -> list[dict[str, Any]]:
    return [{"instance": task[0]} | row for row in run_contender(*task[1:], shared)]


def _contenders(names: Sequence[str] | None, conic: bool) -> list[Contender]:
    if names is None:
        import cvxpy

        installed = [
            name.lower() for name in cvxpy.installed_solvers() if name.lower() not in _NOT_BY_DEFAULT
        ]
        names = [*registered(), *installed]
    listed = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    return [
        Contender(name, find_backends("newton" if name == "auto" else name).serving(conic)) for name in listed
    ]


def _checked_tolerances(tolerances: Any) -> tuple[float, ...]:
    listed = tolerances if isinstance(tolerances, Iterable) else [tolerances]
    values = sorted({checked_number("tolerances", each, positive=True) for each in listed}, reverse=True)
    least, most = _TOLERANCE_RANGE
    if not values or values[0] > most or values[-1] < least:
        raise InputError(f"Give at least one tolerance, each between {least:g} and {most:g}.")
    return tuple(values)


def _environment(scheduler: str | None) -> dict[str, str]:
    found = {"CPU": processor_name(), "system": platform.platform(), "threads for each solver": "1"}
    if scheduler is not None:
        found["timed on"] = "Dask workers, whose machines may differ from this one"
    found |= {"Python": platform.python_version(), "evsolve": __version__}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def processor_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
