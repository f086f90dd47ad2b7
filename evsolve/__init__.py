"""Exact evidential logistic regression."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Exported lazily, so that the command line starts without the numerical libraries.
_HOMES = {
    "EvidentialLogisticRegression": "estimator",
    "from_counts": "inference.counts",
    "study": "studies.error_reject",
    "validate": "studies.validate",
    "compare": "studies.compare",
    "register_solver": "solvers.custom",
    "load": "estimator",
    "save": "estimator",
    "GaussianFuzzyNumber": "belief",
    "GaussianFuzzyVector": "belief",
    "MassFunctions": "belief",
    "PredictiveBelief": "belief",
    "EvsolveError": "errors",
    "InputError": "errors",
    "LimitError": "errors",
    "SeparationError": "errors",
    "SolverError": "errors",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evsolve' has no attribute {name!r}")
    return getattr(import_module(f"evsolve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
