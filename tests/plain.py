"""The plain computations, against which every shortcut is tested.

Each problem is solved alone, from a cold start, on the exact Hessian of the whole fit.
"""

from itertools import combinations
from unittest.mock import patch

import numpy as np
from scipy.integrate import quad_vec
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from evsolve.inference.profiles.profile import Profile
from evsolve.solvers.base import Chain
from evsolve.solvers.newton import working_set
from evsolve.solvers.newton.batched import FullNewton

_ACCURACY = 1e-8


def whole_hessian():
    """Keep Newton steps from taking a working set."""
    return patch.object(working_set, "_FEWEST_COEFFICIENTS", np.inf)


@whole_hessian()
def possibilities(model, x, u):
    """(draws, K) at one row, for points u (draws, outcomes) of the simplex."""
    fit, row = model.fit, model.encode_one(x)
    if not fit.coordinates.identified(row)[0]:
        return np.ones((len(u), fit.family.n_classes))
    solver = FullNewton(fit, warm=False)
    solver.prune = False
    posed = fit.family.posed(np.log(u)[None])
    solutions = Chain([solver]).solve(fit.queries(row), posed, _ACCURACY)
    return fit.family.of_classes(solutions.possibility)[0]


def masses_on_a_line(model, x, step=0.15):
    """The masses in binary order, for a model whose class is drawn by one uniform number.

    The trapezoid rule runs between the fitted probabilities, with nodes crowded towards each of them.
    """
    probabilities = model.predictor.limit(model.encode_one(x)).probabilities[0]
    breaks = np.append(0.0, probabilities.cumsum())
    nodes = expit(np.arange(-13, 13, step))
    widths = np.diff(breaks)
    wide = widths > 1e-7
    u = (breaks[:-1][wide, None] + np.outer(widths[wide], nodes)).ravel().clip(1e-12, 1 - 1e-12)
    weights = np.outer(widths[wide], step * nodes * (1 - nodes)).ravel()
    return consonant_mean(possibilities(model, x, np.column_stack([u, 1 - u])), weights)


def consonant_mean(possibility, weights):
    """The weighted mean of the mass functions whose contours are the rows of `possibility`."""
    order = np.argsort(-possibility, axis=1)
    levels = np.take_along_axis(possibility, order, axis=1)
    drops = -np.diff(levels, axis=1, append=0.0)
    sets = (1 << order).cumsum(axis=1)
    return np.bincount(sets.ravel(), (drops * weights[:, None]).ravel(), 1 << possibility.shape[1])


@whole_hessian()
def single_beliefs(model, x):
    """Bel({k}) = ∫ exp(-t) / (1 + Σ exp h_lk(t)) dt for the softmax, from profiles in one dimension.

    h_lk(t) is the greatest z_l - z_k among coefficients whose loss is within t of the least.
    """
    n_classes = len(model.classes)
    row = np.append(1.0, model.encode_one(x))[None]
    pairs = list(combinations(range(n_classes), 2))
    profiles = [Profile(model.profile_solver(), [rival], row, k) for k, rival in pairs]

    def integrand(radius):  # t = radius² / 2
        possibility = np.exp(-(radius**2) / 2)
        leads = np.zeros((n_classes, n_classes))
        for (k, rival), profile in zip(pairs, profiles, strict=True):
            lower, upper = profile.interval(possibility)
            leads[k, rival], leads[rival, k] = upper, -lower
        return radius * possibility * np.exp(-logsumexp(np.minimum(leads, 700.0), axis=1))

    return quad_vec(integrand, 0.0, 5.5, epsabs=3e-4, quadrature="gk15")[0]


def upper_probability(model, x, k, possibility):
    """The greatest probability of the first class (k = 0) or the last, where one number draws the class."""

    def shortfall(logit):
        share = expit(logit)
        u = [share, 1 - share] if k == 0 else [1 - share, share]
        return possibilities(model, x, np.array([u]))[0, k] - possibility

    if shortfall(20.0) >= 0:
        return 1.0
    return 0.0 if shortfall(-20.0) <= 0 else expit(brentq(shortfall, -20.0, 20.0, xtol=1e-8))
