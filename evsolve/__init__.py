"""Exact evidential logistic regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evsolve.belief import GaussianFuzzyNumber as GaussianFuzzyNumber
    from evsolve.belief import GaussianFuzzyVector as GaussianFuzzyVector
    from evsolve.belief import MassFunctions as MassFunctions
    from evsolve.belief import PredictiveBelief as PredictiveBelief
    from evsolve.errors import CollinearityError as CollinearityError
    from evsolve.errors import EvsolveError as EvsolveError
    from evsolve.errors import InputError as InputError
    from evsolve.errors import LimitError as LimitError
    from evsolve.errors import SeparationError as SeparationError
    from evsolve.errors import SolverError as SolverError
    from evsolve.estimator import EvidentialLogisticRegression as EvidentialLogisticRegression
    from evsolve.estimator import load as load
    from evsolve.estimator import save as save
    from evsolve.inference.counts import from_counts as from_counts
    from evsolve.solvers.custom import register_solver as register_solver
    from evsolve.studies.compare import compare as compare
    from evsolve.studies.error_reject import study as study
    from evsolve.studies.validate import validate as validate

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
    "CollinearityError": "errors",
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
    try:
        return getattr(import_module(f"evsolve.{_HOMES[name]}"), name)
    except AttributeError as error:  # Python would take it to mean that the name does not exist
        raise ImportError(f"evsolve.{name} failed to load: {error}") from error


def __dir__() -> list[str]:
    return __all__
