"""Every solver by name, with what it can do. cvxpy and OSQP are imported only when a problem reaches them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from evsolve._util.checks import checked_choice
from evsolve._util.imports import imported
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.solvers.base import Chain, Solver
from evsolve.solvers.external import custom
from evsolve.solvers.external.backends import ExactBackend, NormalBackend, Proposal
from evsolve.solvers.external.checked import CheckedExact, CheckedNormal
from evsolve.solvers.newton import batched

MODES = ("exact", "normal")


class Backends(NamedTuple):
    """A solver's abilities; None where it lacks one. The first four propose points, which are checked."""

    fit: Callable[[Likelihood, float], Proposal] | None = None  # takes the likelihood and a tolerance
    exact: Callable[[Fit, bool], ExactBackend] | None = None  # takes the fit and whether to start warm
    normal: Callable[[bool], NormalBackend] | None = None
    profile: Callable[[Fit], Any] | None = None  # only cvxpy's solvers have one
    batched: Callable[[Fit, str, bool], list[Solver]] | None = None  # takes the fit, the mode and that flag

    def serving(self, conic: bool) -> "Backends":
        """Return the abilities that remain for a likelihood with, or without, a cvxpy form."""
        through_cvxpy = self.profile is not None
        if through_cvxpy and not conic:
            return Backends(normal=self.normal)
        return self

    def solves(self, kind: str) -> bool:
        """Return whether the solver takes problems of a kind: "fit", "exact" or "normal"."""
        return self.batched is not None or getattr(self, kind, None) is not None


def _call(module: str, name: str, *arguments: Any) -> Any:
    """Import a module of this package, and call one of its functions or classes."""
    return getattr(import_module(f"evsolve.solvers.{module}"), name)(*arguments)


def _through_cvxpy(solver: str) -> Backends:
    """Return the back ends of one of cvxpy's solvers, which is named in capitals."""
    exact_class = "ScsExact" if solver == "SCS" else "ConicExact"
    return Backends(
        fit=partial(_call, "external.conic", "propose_fit", solver),
        exact=partial(_call, "external.conic", exact_class, solver),
        normal=partial(_call, "external.conic", "ConicNormal", solver),
        profile=partial(_call, "external.conic", "ConicProfile", solver),
    )


def of_function(solve: custom.Solve) -> Backends:
    """Return the back ends of a function that solves a `Problem`."""
    return Backends(
        fit=partial(custom.propose_fit, solve),
        exact=partial(custom.CustomExact, solve),
        normal=partial(custom.CustomNormal, solve),
    )


def _installed_built_ins() -> dict[str, Backends]:
    """Return the solvers that come with evsolve, without the conic ones that are not installed."""
    solvers = {"newton": Backends(batched=batched.solvers)}
    for name in ("ecos", "clarabel", "scs"):
        if find_spec(name):
            solvers[name] = _through_cvxpy(name.upper())
    solvers["osqp"] = Backends(normal=partial(_call, "external.stacked_osqp", "StackedOsqp"))
    solvers["slsqp"] = of_function(partial(_call, "slsqp", "solve"))
    return solvers


_REGISTRY = _installed_built_ins()
_BUILT_IN = ("auto", "newton", "ecos", "clarabel", "scs", "osqp", "slsqp")


def register_solver(name: str, solve: custom.Solve) -> None:
    """Make your own solver available to `compare` and as `solver=name`.

    Its answers are checked like those of any other outside solver. The registration lasts until the process
    ends, and registering a name again replaces its solver.

    Parameters
    ----------
    name : str
        The name of the solver. It may not be that of a built-in one.
    solve : callable
        Takes a `Problem`, and returns the minimising point, `(point, success)` or
        `(point, success, iterations)`.

    Returns
    -------
    None

    Raises
    ------
    InputError
        If the name is empty or built in, or if `solve` is not callable.

    Examples
    --------
    >>> from scipy.optimize import LinearConstraint, minimize
    >>> from evsolve import EvidentialLogisticRegression, register_solver
    >>> def solve(problem):
    ...     constraints = []
    ...     if len(problem.bounds):
    ...         constraints.append(LinearConstraint(problem.matrix, ub=problem.bounds))
    ...     result = minimize(problem.loss_and_gradient, problem.start, jac=True, method="SLSQP",
    ...                       constraints=constraints, tol=problem.tolerance)
    ...     return result.x, result.success
    >>> register_solver("my_slsqp", solve)
    >>> model = EvidentialLogisticRegression(solver="my_slsqp").fit([[1], [2], [3], [4]], [0, 1, 0, 1])
    >>> model.predict([[4]]).tolist()
    [1]
    """
    if not isinstance(name, str) or not name or name.lower() in _BUILT_IN:
        raise InputError(f"A solver's name must be text other than {', '.join(_BUILT_IN)}, not {name!r}.")
    if not callable(solve):
        raise InputError(
            f"The solver {name!r} must be a function of one problem, not {type(solve).__name__}."
        )
    _REGISTRY[name] = of_function(solve)


def register_if_imported(name: str) -> None:
    """Register a solver written as `module:function`. The module may lie in the working folder."""
    if ":" in name:
        register_solver(name, imported(name, "solver"))


def registered() -> list[str]:
    """Return the names of the installed built-in solvers, and of those that the user registered."""
    return list(_REGISTRY)


def find_backends(name: str) -> Backends:
    """Return the back ends of a registered solver, or of any that cvxpy has installed."""
    if name in _REGISTRY:
        return _REGISTRY[name]
    import cvxpy

    from evsolve.programs.running import has_exponential_cones

    installed = [solver.lower() for solver in cvxpy.installed_solvers()]
    if not isinstance(name, str) or name.lower() not in installed:
        known = ", ".join(dict.fromkeys(["auto", *_REGISTRY, *installed]))
        raise InputError(f"The solver {name!r} is not installed; choose from {known}.")
    if name.lower() in _REGISTRY:
        return _REGISTRY[name.lower()]
    backends = _through_cvxpy(name.upper())
    if has_exponential_cones(name.upper()):
        return backends
    return Backends(normal=backends.normal)


def fallback(mode: str, conic: bool = True) -> str:
    """Return the solver to which `auto` hands what Newton steps leave. `conic` is that of the family."""
    if mode == "normal":
        return "osqp"
    if not conic:
        return "slsqp"
    if "ecos" in _REGISTRY:
        return "ecos"
    return "clarabel"


def _wrong_mode(name: str, mode: str) -> InputError:
    """Return the error for a solver that serves only the other mode."""
    if mode == "exact":
        template = "The solver {} has no exponential cones, so it needs {}."
        return InputError(message(template, repr(name), option("mode", "normal")))
    template = "The solver {} cannot solve the normal approximation, so it needs {}."
    return InputError(message(template, repr(name), option("mode", "exact")))


@dataclass(frozen=True)
class SolverChoice:
    """A solver name resolved for a mode. It carries its back ends, so that workers need no registration."""

    name: str
    mode: str
    backends: Backends
    outside: str  # the solver whose proposals are checked; the fallback, for `auto`
    conic: bool  # whether the likelihood has a cvxpy form

    @classmethod
    def of(cls, name: str, mode: str, conic: bool = True) -> "SolverChoice":
        """Resolve a solver's name, or raise an InputError if it cannot serve this mode and likelihood."""
        outside = name
        if name == "auto":
            outside = fallback(checked_choice("mode", mode, MODES), conic)
        abilities = find_backends(outside)
        if not abilities.solves(mode):
            raise _wrong_mode(name, mode)

        backends = abilities.serving(conic)
        if not backends.solves(mode):
            template = (
                "The probit likelihood has no conic form, so the solver {} cannot take it; "
                "use {}, or slsqp for a second opinion."
            )
            raise InputError(message(template, repr(name), option("solver", "auto")))
        if name == "auto":
            backends = backends._replace(batched=_REGISTRY["newton"].batched)
        return cls(name, mode, backends, outside, conic)

    def in_mode(self, mode: str) -> "SolverChoice":
        """Return the same solver for another mode, or `auto` where it cannot serve, as OSQP in exact mode."""
        name = self.name if self.backends.solves(str(mode)) else "auto"
        return self.of(name, mode, self.conic)

    @property
    def batched(self) -> bool:
        """Whether evsolve's own Newton solvers come first."""
        return self.backends.batched is not None

    def chain(self, fit: Fit, warm: bool = True, prune: bool = True) -> Chain:
        """Return new solvers for a fit: evsolve's own, if chosen, and then the checked outside one."""
        solvers: list[Solver] = []
        if self.backends.batched:
            solvers += self.backends.batched(fit, self.mode, warm)
        if self.mode == "exact" and self.backends.exact:
            solvers.append(CheckedExact(self.outside, self.backends.exact, fit, warm))
        if self.mode == "normal" and self.backends.normal:
            solvers.append(CheckedNormal(self.outside, self.backends.normal, fit, warm))
        for solver in solvers:
            solver.prune = prune
        return Chain(solvers)
