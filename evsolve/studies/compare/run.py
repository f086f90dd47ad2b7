"""The same problems through every solver, with each answer measured against a certified value."""

import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve import __version__
from evsolve._util.checks import checked_count, checked_number
from evsolve.errors import InputError
from evsolve.inference.fitted_model import fitted_model
from evsolve.solvers.certificates import Certifier
from evsolve.solvers.external.checked import normal_problems
from evsolve.solvers.registry import find_backends, registered
from evsolve.studies.compare import scores
from evsolve.studies.compare.problems import (
    no_approximation,
    normal_certificates,
    row_labels,
    sample_problems,
)
from evsolve.studies.compare.process import Child
from evsolve.studies.compare.runners import Contender
from evsolve.studies.compare.trials import Plan, run_contender
from evsolve.studies.jobs.workers import map_tasks

MAX_PROBLEMS = 10_000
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

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each kind of problem, solver and setting."""
        return scores.summarise(self.trials, self.time_limit)

    def write(self, folder: str | Path) -> Path:
        """Write the tables as CSV files and an HTML report, whose path is returned."""
        from evsolve.studies.compare.report import write_report

        return write_report(self, folder)


def compare(
    model: Any,
    X: Any,
    *,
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
    solvers : names; by default the batched solver and all that are registered or that cvxpy has installed.
    tolerances : each is handed to every solver as its own stopping tolerance.
    n_problems : how many problems (37), and as many (38), every solver gets.
    budget : seconds for one solver, kind of problem and setting; the problems left then are skipped.
    time_limit : seconds after which one solve is stopped and counts as failed.
    n_jobs, scheduler : local processes, or a Dask scheduler's address, to share the solvers among.
    progress : called with the number of solvers done, and their total.
    """
    model = fitted_model(model)
    predictor, contenders = model.predictor, _contenders(solvers, model.fit.family.conic)
    fit, tolerances = predictor.fit, _checked_tolerances(tolerances)
    budget = checked_number("budget", budget, positive=True)
    time_limit = checked_number("time_limit", time_limit, positive=True)
    count, features = checked_count("n_problems", n_problems, most=MAX_PROBLEMS), model.encode(X)
    sample = sample_problems(fit, features, count, predictor.seed)

    notes, kinds = [], ["fit", "exact", "normal"] if sample.groups else ["fit"]
    if len(sample.members) < count:
        notes.append(
            f"These rows gave only {len(sample.members)} of the {count} non-trivial problems asked for."
        )
    if sample.groups and (reason := no_approximation(fit)):
        kinds.remove("normal")
        notes.append(f"Problem (38) does not exist, because {reason}.")
    idle = [each.name for each in contenders if not any(map(each.backends.solves, kinds))]
    if len(idle) == len(contenders):
        raise InputError(
            f"{', '.join(idle)} can solve only (38), which is not posed here; add another solver."
        )

    plan = Plan(sample, tuple(kinds), tolerances, budget, time_limit)
    contenders = [each for each in contenders if each.name not in idle]
    rows: list[dict[str, Any]] = []
    for done, found in enumerate(_run(plan, contenders, n_jobs, scheduler), 1):
        rows += found
        if progress:
            progress(done, len(contenders))
    problems = _certified(plan, row_labels(X, len(features)), model.classes)
    trials = scores.scored(pd.DataFrame(rows), problems)
    return Comparison(trials, problems, _environment(scheduler), notes + scores.remarks(trials), time_limit)


def _run(
    plan: Plan, contenders: list[Contender], n_jobs: int | None, scheduler: str | None
) -> Iterator[list[dict[str, Any]]]:
    """In series, solvers share one child process: starting it costs more than most of them take."""
    child = Child()
    try:
        shared = child if scheduler is None and (n_jobs is None or n_jobs == 1) else None
        yield from map_tasks(
            partial(run_contender, plan, shared=shared), contenders, 1 if shared else n_jobs, scheduler
        )
    finally:
        child.stop()


def _contenders(names: Sequence[str] | None, conic: bool) -> list[Contender]:
    if names is None:
        import cvxpy

        installed = [
            name.lower() for name in cvxpy.installed_solvers() if name.lower() not in _NOT_BY_DEFAULT
        ]
        names = [*registered(), *installed]
    listed = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if not listed:
        raise InputError("solvers must name at least one solver.")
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


def _certified(plan: Plan, labels: pd.Index, classes: Any) -> pd.DataFrame:
    """Bounds on each answer. The fit's answer is a relative likelihood too: 1, up to the error of sup L."""
    fit, members = plan.sample.fit, plan.sample.members
    least, greatest = Certifier(fit).least_loss
    rows = [("fit", 0, None, None, np.exp(fit.loss - greatest), np.exp(min(fit.loss - least, 700.0)))]
    for kind in plan.kinds[1:]:
        for number, (group, draw) in enumerate(members):
            bounds = group.lower[draw], group.upper[draw]
            if kind == "normal":
                bounds = normal_certificates(*normal_problems(fit, group.x, group.k, group.log_u[[draw]]))
            rows.append((kind, number, labels[group.row], group.label(fit, classes), *bounds))
    frame = pd.DataFrame(rows, columns=["problem", "number", "row", "class", "lower", "upper"], dtype=object)
    return frame.astype({"problem": str, "number": int, "lower": float, "upper": float})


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
