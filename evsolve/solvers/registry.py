"""Every solver by name, with what it can do. cvxpy and OSQP are imported only when a problem reaches them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from evsolve.errors import InputError
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.solvers.backends import ExactBackend, NormalBackend, Proposal
from evsolve.solvers.base import Chain, Solver
from evsolve.solvers.checked import CheckedExact, CheckedNormal
from evsolve.solvers.newton import FullNewton, QuasiNewton
from evsolve.solvers.normal import NormalNewton

MODES = ("exact", "normal")
BATCHED = ("auto", "newton")


@dataclass(frozen=True)
class Backends:
    """An outside solver's abilities; None where it lacks one."""

    fit: Callable[[Likelihood, float], Proposal] | None = None  # takes the likelihood and a tolerance
    exact: Callable[[Fit, bool], ExactBackend] | None = None  # takes the fit and whether to start warm
    normal: Callable[[bool], NormalBackend] | None = None


def _call(module: str, name: str, *arguments: Any) -> Any:
    return getattr(import_module(f"evsolve.solvers.{module}"), name)(*arguments)


def _through_cvxpy(solver: str) -> Backends:
    return Backends(
        partial(_call, "conic", "propose_fit", solver),
        partial(_call, "conic", "ScsExact" if solver == "SCS" else "ConicExact", solver),
        partial(_call, "conic", "ConicNormal", solver),
    )


_REGISTRY = {name: _through_cvxpy(name.upper()) for name in ("ecos", "clarabel", "scs") if find_spec(name)}
_REGISTRY["osqp"] = Backends(normal=partial(_call, "stacked_osqp", "StackedOsqp"))
_REGISTRY["slsqp"] = Backends(*(partial(_call, "slsqp", job) for job in ("fit", "exact", "normal")))


def register(name: str, backends: Backends) -> None:
    if name in BATCHED:
        raise InputError(f"The solver name {name!r} is taken by the batched solver.")
    _REGISTRY[name] = backends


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
        known = ", ".join(dict.fromkeys([*BATCHED, *_REGISTRY, *installed]))
        raise InputError(f"The solver {name!r} is not installed; choose from {known}.")
    if name.lower() in _REGISTRY:
        return _REGISTRY[name.lower()]
    backends = _through_cvxpy(name.upper())
    return backends if has_exponential_cones(name.upper()) else Backends(normal=backends.normal)


def fallback(mode: str) -> str:
    """The solver to which `auto` hands what Newton steps leave."""
    return "osqp" if mode == "normal" else "ecos" if "ecos" in _REGISTRY else "clarabel"


@dataclass(frozen=True)
class SolverChoice:
    """A solver name resolved for a mode. It carries its back ends, so that workers need no registration."""

    name: str
    mode: str
    backends: Backends

    @classmethod
    def of(cls, name: str, mode: str) -> "SolverChoice":
        if mode not in MODES:
            raise InputError(f"mode must be 'exact' or 'normal', not {mode!r}.")
        backends = (
            Backends() if name == "newton" else find_backends(fallback(mode) if name == "auto" else name)
        )
        if name != "newton" and getattr(backends, mode) is None:
            reason = (
                "has no exponential cones, so it needs mode='normal'"
                if mode == "exact"
                else "cannot solve the normal approximation, so it needs mode='exact'"
            )
            raise InputError(f"The solver {name!r} {reason}.")
        return cls(name, mode, backends)

    @property
    def batched(self) -> bool:
        return self.name in BATCHED

    def chain(self, fit: Fit, warm: bool = True, prune: bool = True) -> Chain:
        solvers: list[Solver] = []
        if self.batched and self.mode == "normal":
            solvers = [NormalNewton(fit, warm)]
        elif self.batched:
            solvers = (
                [QuasiNewton(fit, warm), FullNewton(fit, warm)]
                if QuasiNewton.suits(fit)
                else [FullNewton(fit, warm)]
            )
        outside = fallback(self.mode) if self.name == "auto" else self.name
        if self.mode == "exact" and self.backends.exact:
            solvers.append(CheckedExact(outside, self.backends.exact, fit, warm))
        if self.mode == "normal" and self.backends.normal:
            solvers.append(CheckedNormal(outside, self.backends.normal, fit, warm))
        for solver in solvers:
            solver.prune = prune
        return Chain(solvers)
