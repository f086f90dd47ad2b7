"""Every solver by name, with what it can do. cvxpy and OSQP are imported only when a problem reaches them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from evsolve._util.checks import checked_choice
from evsolve._util.imports import imported
from evsolve._util.wording import option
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
        """What is left for a likelihood with, or without, a cvxpy form."""
        return self if conic or self.profile is None else Backends(normal=self.normal)

    def solves(self, kind: str) -> bool:
        return self.batched is not None or getattr(self, kind, None) is not None


def _call(module: str, name: str, *arguments: Any) -> Any:
    return getattr(import_module(f"evsolve.solvers.{module}"), name)(*arguments)


def _through_cvxpy(solver: str) -> Backends:
    jobs = "propose_fit", "ScsExact" if solver == "SCS" else "ConicExact", "ConicNormal", "ConicProfile"
    return Backends(*(partial(_call, "external.conic", job, solver) for job in jobs))


def of_function(solve: custom.Solve) -> Backends:
    jobs: Any = custom.propose_fit, custom.CustomExact, custom.CustomNormal
    return Backends(*(partial(job, solve) for job in jobs))


_REGISTRY = {"newton": Backends(batched=batched.solvers)}
_REGISTRY |= {name: _through_cvxpy(name.upper()) for name in ("ecos", "clarabel", "scs") if find_spec(name)}
_REGISTRY["osqp"] = Backends(normal=partial(_call, "external.stacked_osqp", "StackedOsqp"))
_REGISTRY["slsqp"] = of_function(partial(_call, "slsqp", "solve"))
_BUILT_IN = ("auto", "newton", "ecos", "clarabel", "scs", "osqp", "slsqp")


def register_solver(name: str, solve: custom.Solve) -> None:
    """Make `solve` available to `compare` and as `solver=name`. Its answers are checked like any other's.

    Parameters
    ----------
    solve : gets a `Problem`, and returns the point, `(point, success)` or `(point, success, iterations)`.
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
    return list(_REGISTRY)


def find_backends(name: str) -> Backends:
    """A registered solver, or any that cvxpy has installed."""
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
    return backends if has_exponential_cones(name.upper()) else Backends(normal=backends.normal)


def fallback(mode: str, conic: bool = True) -> str:
    """The solver to which `auto` hands what Newton steps leave. `conic` is that of the family."""
    if mode == "normal":
        return "osqp"
    return "slsqp" if not conic else "ecos" if "ecos" in _REGISTRY else "clarabel"


@dataclass(frozen=True)
class SolverChoice:
    """A solver name resolved for a mode. It carries its back ends, so that workers need no registration."""

    name: str
    mode: str
    backends: Backends
    outside: str  # whose proposals are checked
    conic: bool  # whether the likelihood has a cvxpy form

    @classmethod
    def of(cls, name: str, mode: str, conic: bool = True) -> "SolverChoice":
        outside = fallback(checked_choice("mode", mode, MODES), conic) if name == "auto" else name
        backends = find_backends(outside).serving(conic)
        if not backends.solves(mode) and find_backends(outside).solves(mode):
            raise InputError(
                f"The probit likelihood has no conic form, so the solver {name!r} cannot take it; "
                f"use {option('solver', 'auto')}, or slsqp for a second opinion."
            )
        if not backends.solves(mode):
            lack = "has no exponential cones" if mode == "exact" else "cannot solve the normal approximation"
            raise InputError(f"The solver {name!r} {lack}, so it needs {option('mode', *{*MODES} - {mode})}.")
        if name == "auto":
            backends = backends._replace(batched=_REGISTRY["newton"].batched)
        return cls(name, mode, backends, outside, conic)

    def in_mode(self, mode: str) -> "SolverChoice":
        """The same solver where it can serve, as OSQP cannot in exact mode."""
        return self.of(self.name if self.backends.solves(str(mode)) else "auto", mode, self.conic)

    @property
    def batched(self) -> bool:
        return self.backends.batched is not None

    def chain(self, fit: Fit, warm: bool = True, prune: bool = True) -> Chain:
        solvers = self.backends.batched(fit, self.mode, warm) if self.backends.batched else []
        if backend := getattr(self.backends, self.mode):
            solvers.append(
                (CheckedExact if self.mode == "exact" else CheckedNormal)(self.outside, backend, fit, warm)
            )
        for solver in solvers:
            solver.prune = prune
        return Chain(solvers)
