"""Other labels for the same rows, and the fits to them."""

from collections.abc import Iterator

import numpy as np

from evsolve._util.arrays import Floats, row_blocks
from evsolve.inference.separation import find_separation, well_curved
from evsolve.model.coordinates import Coordinates
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import Status
from evsolve.solvers.newton.full import Minimum
from evsolve.solvers.newton.refit import refit

_BOOTSTRAP_TOLERANCE = 1e-8


def row_probabilities(likelihood: Likelihood, coef: Floats) -> Floats:
    """(rows, K) at the likelihood's own rows."""
    family = likelihood.family
    queries = family.queries(likelihood.design[:, : likelihood.rank - family.n_gaps])
    probabilities = family.probabilities(queries @ likelihood.by_class(coef).T)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def draw_counts(probabilities: Floats, weights: Floats, count: int, random: np.random.Generator) -> Floats:
    """(count, K, rows): labels for as many observations as each row's whole weight."""
    if (weights != 1).any():
        drawn = random.multinomial(weights.astype(np.int64), probabilities, (count, len(weights)))
        return drawn.transpose(0, 2, 1).astype(float)
    # By inversion, so that nearby probabilities give nearly the same labels.
    above = np.ones((count, probabilities.shape[1] + 1, len(weights)))
    above[:, 1:-1] = random.random((count, 1, len(weights))) >= probabilities.cumsum(axis=1).T[:-1]
    above[:, -1] = 0.0
    return above[:, :-1] - above[:, 1:]


def bootstrap(fit: Fit, count: int, random: np.random.Generator) -> Floats:
    """(count, size): the fits to resamples of the observations, each row keeping its targets."""
    likelihood, found = fit.likelihood.plain(), []
    weights, counts = likelihood.weights, likelihood.counts.T
    observations = int(np.ceil(weights).sum())
    start = fit.coef if fit.separation is None else fit.family.start(likelihood)
    for block in row_blocks(count, counts.size // 32, fewest=1):
        drawn = random.multinomial(observations, weights / weights.sum(), len(range(count)[block]))
        resampled = counts * (drawn * (weights.sum() / observations / weights))[:, None]
        starts = np.tile(start, (len(drawn), 1))
        found.append(
            refit(likelihood, starts, counts=resampled, tolerance=_BOOTSTRAP_TOLERANCE)
            .checked("the bootstrap")
            .coef
        )
    return np.vstack(found)


def fits_to(likelihood: Likelihood, coordinates: Coordinates, counts: Floats) -> Iterator[Fit]:
    """The whole fit to each of (count, K, rows), separation included."""
    starts = np.tile(likelihood.origin, (len(counts), 1))
    found = refit(likelihood, starts, counts=counts, tolerance=1e-13, polish=True).checked("the simulation")
    for own, coef, loss, _ in zip(counts, *found, strict=True):
        relabelled, separation = likelihood.with_counts(own), None
        minimum = Minimum(Status.SOLVED, coef, loss, relabelled.hessian(coef), 0)
        if not well_curved(relabelled, minimum) and (separation := find_separation(relabelled, minimum)):
            loss = relabelled.family.margins(relabelled).limit(coef, separation.vanishing)
        yield Fit(relabelled, coordinates, coef, float(loss), separation)
