"""The estimator's options for penalties, priors and kernels, to and from the `Prior` that they describe."""

from dataclasses import replace
from typing import Any

import numpy as np

from evsolve._util.checks import checked_choice, checked_number
from evsolve._util.wording import message, option
from evsolve.belief import GaussianFuzzyVector, GaussianRandomFuzzyVector
from evsolve.errors import InputError
from evsolve.model.priors import Prior
from evsolve.tables.span.kernels import INDEFINITE_KERNELS, KERNELS


def checked_prior(
    l2: Any = 0.0,
    l1: Any = 0.0,
    prior: Any = None,
    standardize: Any = None,
    kernel: Any = None,
    gamma: Any = "auto",
) -> Prior:
    """Check the estimator's options of these names, and return the prior that they describe."""
    tuned = _is_auto(l2)
    l2 = 0.0 if tuned else checked_number("l2", l2)
    l1 = checked_number("l1", l1)
    gaussian, random = _fuzzy_and_random(prior)
    if random is not None and (l1 or tuned):
        raise InputError("A random prior cannot be joined with l1 or with l2='auto'.")
    checked = Prior(l2, l1, gaussian, tuned=tuned, random=random)

    if kernel is not None:
        checked = _with_kernel(checked, kernel, gamma)
    elif not _is_auto(gamma):
        raise InputError(
            message("{} belongs to a kernel; name one, as in {}.", option("gamma"), option("kernel", "rbf"))
        )

    if standardize is None:
        standardize = _standardises_by_default(checked)
    checked_choice("standardize", standardize, (True, False))
    if standardize:
        return replace(checked, standardize=True)
    return checked


def options_of(prior: Prior) -> dict[str, Any]:
    """Return the options with which `checked_prior` gives this prior, before anything is chosen."""
    is_default = prior.standardize == _standardises_by_default(prior)
    return {
        "l2": "auto" if prior.tuned else prior.l2,
        "l1": prior.l1,
        "prior": prior.random or prior.gaussian,
        "standardize": None if is_default else prior.standardize,
        "kernel": prior.kernel,
        "gamma": prior.untuned().gamma or "auto",
    }


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _standardises_by_default(prior: Prior) -> bool:
    if prior.kernel is not None and not KERNELS[prior.kernel].takes_negatives:
        return False
    return prior.tuned


def _with_kernel(prior: Prior, kernel: Any, gamma: Any) -> Prior:
    """Return the prior with a kernel. That needs a penalty, so l2 is chosen unless the user gave one."""
    if isinstance(kernel, str) and kernel in INDEFINITE_KERNELS:
        raise InputError(
            message(
                "The kernel {} is not positive definite, so it defines no penalty; use another, such as {}.",
                repr(kernel),
                option("kernel", "rbf"),
            )
        )
    checked_choice("kernel", kernel, KERNELS)
    if prior.l1 or prior.gaussian is not None:
        raise InputError(
            message(
                "{} acts on coefficients, which a kernel model does not have; leave it out, or leave out {}.",
                option("l1" if prior.l1 else "prior"),
                option("kernel"),
            )
        )
    prior = replace(prior, kernel=kernel, tuned=not prior.l2)
    has_gamma = KERNELS[kernel].has_gamma
    if _is_auto(gamma):
        return replace(prior, gamma_tuned=has_gamma)
    gamma = checked_number("gamma", gamma, positive=True)
    if has_gamma:
        return replace(prior, gamma=gamma)
    return prior  # as in scikit-learn, so that one grid can search over kernels and gamma


def _fuzzy_and_random(prior: Any) -> tuple[GaussianFuzzyVector | None, GaussianRandomFuzzyVector | None]:
    """Return the fuzzy vector that enters the likelihood, and the prior itself if it is truly random."""
    if prior is None or isinstance(prior, GaussianFuzzyVector):
        return prior, None
    if not isinstance(prior, GaussianRandomFuzzyVector):
        raise InputError(
            f"prior must be a GaussianFuzzyVector or GaussianRandomFuzzyVector, not {type(prior).__name__}."
        )
    if np.any(prior.precision) and prior.covariance.any():
        return prior.shape, prior
    if prior.is_probability:
        return prior.shape, None
    return GaussianFuzzyVector(prior.mean, prior.precision), None
