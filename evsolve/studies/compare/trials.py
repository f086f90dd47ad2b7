"""Put one solver through every problem and setting, within a time budget."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import product
from time import perf_counter
from typing import Any, NamedTuple

from joblib import wrap_non_picklable_objects

from evsolve.errors import EvsolveError, SolverError
from evsolve.solvers.registry import find_backends
from evsolve.studies.compare.clock import Seconds, timed
from evsolve.studies.compare.problems import Sample
from evsolve.studies.compare.process import Child
from evsolve.studies.compare.runners import Attempt, Contender, Runner, runner_for, takes_batches
from evsolve.studies.compare.scores import OVER_BUDGET

_LONGEST_DETAIL = 300  # characters of an error's message


class Setting(NamedTuple):
    tolerance: float
    warm: bool
    batch: bool


@dataclass(frozen=True)
class Plan:
    """The problems that every solver gets, and the limits on its time."""

    sample: Sample
    kinds: tuple[str, ...]
    tolerances: tuple[float, ...]  # the loosest first
    budget: float  # seconds for one solver, kind of problem and setting
    time_limit: float  # seconds for one solve

    def settings(self, contender: Contender, kind: str) -> list[Setting]:
        """Return each way in which this solver is run on one kind of problem."""
        warm = [False]
        if kind != "fit":
            warm.append(True)
        batch = [False]
        if takes_batches(contender, kind):
            batch.append(True)
        return [Setting(*each) for each in product(self.tolerances, warm, batch)]

    def members(self, kind: str) -> list[tuple[Any, int]]:
        """Return the group and the draw of each problem of one kind. The fit is one problem, in no group."""
        if kind == "fit":
            return [(None, 0)]
        return self.sample.members


def run_contender(plan: Plan, contender: Contender, shared: Child | None = None) -> list[dict[str, Any]]:
    """Return a record for each of one solver's trials. A `shared` child is left running for the next."""
    child = shared or Child()
    records = []
    try:
        for kind in plan.kinds:
            if contender.backends.solves(kind):
                records += _records(plan, contender, kind, child)
    finally:
        if shared is None:
            child.stop()
    return records


def _records(plan: Plan, contender: Contender, kind: str, child: Child) -> list[dict[str, Any]]:
    """Return a record for each setting and problem of one kind, whether or not the solver reached it."""
    trials = list(product(plan.settings(contender, kind), range(len(plan.members(kind)))))
    outcomes = _watched(plan, contender, kind, child)
    n_unreached = len(trials) - len(outcomes)
    outcomes += [Attempt("skipped", detail="after the solver was stopped")] * n_unreached
    return [
        {
            "problem": kind,
            "number": number,
            "solver": contender.name,
            **setting._asdict(),
            **outcome._asdict(),
        }
        for (setting, number), outcome in zip(trials, outcomes, strict=True)
    ]


def _watched(plan: Plan, contender: Contender, kind: str, child: Child) -> list[Attempt]:
    """Return the outcomes from the child, up to the first solve that overruns or kills its process."""
    if not child.running or child.prepared is not plan.sample:
        child.prepared = plan.sample
        try:
            list(child.stream(partial(_load_libraries, plan), None))
        except ChildProcessError as error:
            raise SolverError(f"The process that times the solvers did not start ({error}).") from None
    # The wrapper lets functions defined in a script or a notebook travel.
    job = wrap_non_picklable_objects(partial(_outcomes, plan, contender, kind), keep_wrapper=False)
    outcomes = []
    try:
        for outcome in child.stream(job, plan.time_limit):
            if outcome is not None:
                outcomes.append(outcome)
    except TimeoutError as error:
        outcomes.append(Attempt("time limit", plan.time_limit, detail=str(error)))
    except ChildProcessError as error:
        outcomes.append(Attempt("error", detail=str(error)))
    return outcomes


def _load_libraries(plan: Plan) -> Iterator[None]:
    """Pay for imports and kernels before any clock runs."""
    import cvxpy

    for module in ("external.conic", "slsqp", "external.stacked_osqp"):
        import_module(f"evsolve.solvers.{module}")
    cvxpy.installed_solvers()
    point = cvxpy.Variable(2)
    cvxpy.Problem(cvxpy.Minimize(cvxpy.log_sum_exp(point) + cvxpy.sum_squares(point))).solve("CLARABEL")
    plan.sample.fit.likelihood.hessian(plan.sample.fit.coef)
    newton = Contender("newton", find_backends("newton"))
    for kind in plan.kinds:
        runner = runner_for(plan.sample, newton, kind, warm=True, batch=kind != "fit")
        runner.solve(*plan.members(kind)[0], plan.tolerances[-1])
    yield None


def _outcomes(plan: Plan, contender: Contender, kind: str) -> Iterator[Attempt | None]:
    """Yield each trial's outcome, in the child. None ends a set-up, and restarts the parent's clock."""
    runners: dict[tuple[bool, bool], tuple[Runner, Seconds]] = {}
    for tolerance, warm, batch in plan.settings(contender, kind):
        spent = 0.0
        skipping = False
        for group, draw in plan.members(kind):
            already_answered = batch and draw > 0  # a batch answers its whole group at once
            if not already_answered:
                skipping = spent > plan.budget
            if skipping:
                yield Attempt("skipped", detail=OVER_BUDGET)
                continue
            began = perf_counter()
            try:
                if (warm, batch) not in runners:
                    runners[warm, batch] = timed(runner_for, plan.sample, contender, kind, warm, batch)
                    yield None
                    began = perf_counter()
                runner, setup_time = runners[warm, batch]
                outcome = runner.solve(group, draw, tolerance)._replace(setup_time=setup_time.wall)
            except Exception as error:
                outcome = Attempt("error", perf_counter() - began, detail=_detail(error))
            spent += perf_counter() - began
            yield outcome


def _detail(error: Exception) -> str:
    """Describe an error briefly. Our own messages need no name of a class before them."""
    text = str(error)
    if not isinstance(error, EvsolveError):
        text = f"{type(error).__name__}: {text}"
    return text[:_LONGEST_DETAIL]
