"""Exact evidential logistic regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evsolve import errors
from evsolve._util.version import __version__ as __version__

if TYPE_CHECKING:
    from evsolve import metrics as metrics
    from evsolve.belief import GaussianFuzzyNumber as GaussianFuzzyNumber
    from evsolve.belief import GaussianFuzzyVector as GaussianFuzzyVector
    from evsolve.belief import GaussianRandomFuzzyVector as GaussianRandomFuzzyVector
    from evsolve.belief import MassFunctions as MassFunctions
    from evsolve.belief import PredictiveBelief as PredictiveBelief
    from evsolve.errors import CollinearityError as CollinearityError
    from evsolve.errors import EvsolveError as EvsolveError
    from evsolve.errors import InputError as InputError
    from evsolve.errors import LimitError as LimitError
    from evsolve.errors import MendedWarning as MendedWarning
    from evsolve.errors import MissingDataError as MissingDataError
    from evsolve.errors import SeparationError as SeparationError
    from evsolve.errors import SolverError as SolverError
    from evsolve.estimators.calibrator import EvidentialCalibrator as EvidentialCalibrator
    from evsolve.estimators.logistic import EvidentialLogisticRegression as EvidentialLogisticRegression
    from evsolve.estimators.ordinal import EvidentialOrdinalRegression as EvidentialOrdinalRegression
    from evsolve.estimators.pipelines import cross_val_belief as cross_val_belief
    from evsolve.estimators.pipelines import predict_belief as predict_belief
    from evsolve.estimators.probit import EvidentialProbitRegression as EvidentialProbitRegression
    from evsolve.estimators.saving import load as load
    from evsolve.estimators.saving import save as save
    from evsolve.inference.counts import from_counts as from_counts
    from evsolve.inference.nested_models import likelihood_ratio_test as likelihood_ratio_test
    from evsolve.solvers.registry import register_solver as register_solver
    from evsolve.studies.accuracy.run import study as study
    from evsolve.studies.compare.export import export as export
    from evsolve.studies.compare.run import compare as compare
    from evsolve.studies.coverage.run import coverage as coverage
    from evsolve.studies.validate.run import validate as validate

# Exported lazily, so that the command line starts without the numerical libraries.
_HOMES = {
    "estimators.logistic": ["EvidentialLogisticRegression"],
    "estimators.ordinal": ["EvidentialOrdinalRegression"],
    "estimators.probit": ["EvidentialProbitRegression"],
    "estimators.calibrator": ["EvidentialCalibrator"],
    "estimators.pipelines": ["cross_val_belief", "predict_belief"],
    "studies.coverage.run": ["coverage"],
    "studies.compare.export": ["export"],
    "estimators.saving": ["load", "save"],
    "inference.counts": ["from_counts"],
    "inference.nested_models": ["likelihood_ratio_test"],
    "studies.accuracy.run": ["study"],
    "studies.validate.run": ["validate"],
    "studies.compare.run": ["compare"],
    "solvers.registry": ["register_solver"],
    "belief": [
        "GaussianFuzzyNumber",
        "GaussianFuzzyVector",
        "GaussianRandomFuzzyVector",
        "MassFunctions",
        "PredictiveBelief",
    ],
}
_HOMES["errors"] = [name for name in vars(errors) if name.endswith(("Error", "Warning"))]
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted([*_HOME_OF, "metrics"])


def __getattr__(name: str) -> Any:
    """Import a public name from its module when it is asked for."""
    if name == "metrics":
        return import_module("evsolve.metrics")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'evsolve' has no attribute {name!r}")
    try:
        return getattr(import_module(f"evsolve.{_HOME_OF[name]}"), name)
    except AttributeError as error:  # Python would take it to mean that the name does not exist
        raise ImportError(f"evsolve.{name} failed to load: {error}") from error


def __dir__() -> list[str]:
    """List the public names, although they are not in the module's namespace."""
    return __all__
