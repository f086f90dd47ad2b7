"""Mass functions, Gaussian fuzzy vectors and decision rules. Nothing here knows of regression."""

from evsolve.belief.decisions import RULES, Decisions, SetDecisions
from evsolve.belief.gaussian import Ellipsoid, GaussianFuzzyNumber, GaussianFuzzyVector
from evsolve.belief.latent import latent_belief
from evsolve.belief.masses import MassFunctions
from evsolve.belief.predictive import PredictiveBelief
from evsolve.belief.random_fuzzy import GaussianRandomFuzzyVector
from evsolve.belief.storage import MAX_DENSE_ENTRIES, MAX_FULL_CLASSES, ClassSummary, MassTables

__all__ = [
    "MAX_DENSE_ENTRIES",
    "MAX_FULL_CLASSES",
    "RULES",
    "ClassSummary",
    "Decisions",
    "Ellipsoid",
    "GaussianFuzzyNumber",
    "GaussianFuzzyVector",
    "GaussianRandomFuzzyVector",
    "MassFunctions",
    "MassTables",
    "PredictiveBelief",
    "SetDecisions",
    "latent_belief",
]
