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
_FIT_TOLERANCE = 1e-13
_LARGER_BLOCKS = 32  # resamples are refitted one by one, so a block of them need not fit the cache


def row_probabilities(likelihood: Likelihood, coef: Floats) -> Floats:
    """Return the probabilities (rows, K) that these coefficients give at the likelihood's own rows."""
    family = likelihood.family
    queries = family.queries(likelihood.layout.column_part(likelihood.design))
    probabilities = family.probabilities(queries @ likelihood.by_class(coef).T)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def draw_counts(probabilities: Floats, weights: Floats, count: int, random: np.random.Generator) -> Floats:
    """Return (count, K, rows): random labels for as many observations as each row's whole weight."""
    n_rows, n_classes = probabilities.shape
    if (weights != 1).any():
        drawn = random.multinomial(weights.astype(np.int64), probabilities, (count, n_rows))
        return drawn.transpose(0, 2, 1).astype(float)
    # By inversion, so that nearby probabilities give nearly the same labels.
    uniform = random.random((count, 1, n_rows))
    boundaries = probabilities.cumsum(axis=1).T[:-1]
    labels = np.count_nonzero(uniform >= boundaries, axis=1, keepdims=True)
    return (labels == np.arange(n_classes)[:, None]).astype(float, order="C")


def bootstrap(fit: Fit, count: int, random: np.random.Generator) -> Floats:
    """Return (count, size): the fits to resamples of the observations, each row keeping its targets."""
    likelihood = fit.likelihood.plain()
    weights = likelihood.weights
    counts = likelihood.counts.T
    n_observations = int(np.ceil(weights).sum())
    multiple_per_draw = weights.sum() / n_observations / weights  # of a row's counts, each time it is drawn
    start = fit.coef if fit.separation is None else fit.family.start(likelihood)

    found = []
    for block in row_blocks(count, counts.size // _LARGER_BLOCKS, fewest=1):
        n_resamples = min(block.stop, count) - block.start
        drawn = random.multinomial(n_observations, weights / weights.sum(), n_resamples)
        resampled = counts * (drawn * multiple_per_draw)[:, None]
        starts = np.tile(start, (n_resamples, 1))
        refits = refit(likelihood, starts, counts=resampled, tolerance=_BOOTSTRAP_TOLERANCE)
        found.append(refits.checked("the bootstrap").coef)
    return np.vstack(found)


def fits_to(likelihood: Likelihood, coordinates: Coordinates, counts: Floats) -> Iterator[Fit]:
    """Yield the whole fit, separation included, to each set of labels in `counts` (count, K, rows)."""
    starts = np.tile(likelihood.origin, (len(counts), 1))
    refits = refit(likelihood, starts, counts=counts, tolerance=_FIT_TOLERANCE, polish=True)
    refits = refits.checked("the simulation")
    for labels, coef, loss in zip(counts, refits.coef, refits.loss, strict=True):
        relabelled = likelihood.with_counts(labels)
        minimum = Minimum(Status.SOLVED, coef, loss, relabelled.hessian(coef), 0)
        separation = None
        if not well_curved(relabelled, minimum):
            separation = find_separation(relabelled, minimum)
        if separation is not None:
            loss = relabelled.family.margins(relabelled).limit(coef, separation.vanishing)
        yield Fit(relabelled, coordinates, coef, float(loss), separation)
