"""Choose the ridge penalty by how well each training row is predicted without itself.

Each refit is approximated by one Newton step from the fit (approximate leave-one-out). There are no folds,
so the choice depends on no seed, order or label.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from evsolve._util.arrays import Floats, row_blocks
from evsolve._util.progress import Progress
from evsolve.errors import SolverError
from evsolve.model.families.base import Family
from evsolve.model.likelihood import Likelihood, build_likelihood
from evsolve.model.priors import Prior, standard_deviations
from evsolve.model.problems import Kinks, Status
from evsolve.model.training import TrainingSet
from evsolve.solvers.newton.full import Minimum, find_minimum
from evsolve.solvers.newton.truncated import approach_minimum

L2_WITHOUT_EVIDENCE = 1.0  # the penalty for rows of one class, which favour none

# The ends of the search, as exponents of ten. In the user's units they multiply the columns' total variance.
_STRONGEST = 5.0
_WEAKEST = -3.0
_STRONGEST_OF_TOTAL = 4.0
_WEAKEST_OF_TOTAL = -12.0

_PATIENCE = 3  # weaker penalties that must do worse before the search ends
_CLEARLY_WORSE = 1.0  # in the sum of log probabilities
_TIE = 1e-7  # for each observation: scores this close differ only by rounding
_LEAST_LOG_PROBABILITY = np.log(1e-6)  # of an ordinal class whose only row is left out
LEAST_CURVATURE = 1e-9  # for each observation; it keeps the Hessian invertible where a class has no rows
_FIT_TOLERANCE = 1e-11
_LARGE = 1000  # parameters, from which each fit forms only one Hessian


def tuned(training: TrainingSet, prior: Prior, moderated: bool = True, progress: Progress = None) -> Prior:
    """Return the prior with its ridge penalty chosen, if that is still to be done.

    With `moderated`, each left-out prediction is drawn towards even odds by its own uncertainty. The log
    loss of plain probabilities would reward a penalty so weak that the belief function says nothing.
    """
    if not prior.tuned or prior.l2:
        return prior
    scored = rows_to_score(training, prior)
    if scored is None:
        return replace(prior, l2=L2_WITHOUT_EVIDENCE)
    scored = scored.arranged()

    variances = np.ones(training.features.shape[1])
    if not prior.standardize:
        variances = standard_deviations(training.features, training.weights) ** 2
    penalties = penalty_grid(variances, prior.standardize)
    reference = replace(prior, l2=float(variances.mean()) or 1.0)
    scores = _scores_along_penalties(scored, reference, penalties, moderated, progress)
    return replace(prior, l2=best_penalty(penalties, scores, training))


def rows_to_score(training: TrainingSet, prior: Prior) -> TrainingSet | None:
    """Return the rows on which penalties are compared, or None if they have one class and favour none."""
    if training.smoothing is not None:
        return training
    if np.count_nonzero(training.totals) == 1:
        return None
    if prior.gaussian is not None:  # its coordinates belong to all the declared classes
        return training
    return _without_empty_classes(training)


def penalty_grid(variances: Floats, standardize: bool) -> Floats:
    """Return the penalties to try on columns of these variances, the strongest first, half a decade apart."""
    total = variances.sum()
    if standardize or not total:
        strongest = max(_STRONGEST, np.ceil(np.log10(max(total, 1.0))) + 1)
        return 10.0 ** _half_steps(strongest, _WEAKEST)
    # Even the column that varies least must get a weak penalty, as far as rounding allows.
    least_share = variances[variances > 0].min() / total
    weakest = np.clip(np.log10(least_share) + _WEAKEST, _WEAKEST_OF_TOTAL, -_STRONGEST_OF_TOTAL)
    return total * 10.0 ** _half_steps(_STRONGEST_OF_TOTAL, weakest)


def _half_steps(first: float, last: float) -> Floats:
    """Return the numbers from `first` down to `last`, in steps of a half."""
    return np.arange(first, last - 0.1, -0.5)


def best_penalty(penalties: Floats, scores: Iterable[float], training: TrainingSet) -> float:
    """Return the strongest penalty of the best score. Scores are taken only until they are clearly worse."""
    seen: list[float] = []
    for score in scores:
        seen.append(score)
        since_best = len(seen) - 1 - np.argmax(seen)
        if since_best >= _PATIENCE and score < max(seen) - _CLEARLY_WORSE:
            break
    among_best = np.array(seen) >= max(seen) - _TIE * training.weights.sum()
    return float(penalties[among_best.argmax()])


def _without_empty_classes(training: TrainingSet) -> TrainingSet:
    """Return the same rows for a model that has only the classes which occur in them."""
    present, codes = np.unique(training.codes, return_inverse=True)
    family = replace(training.family, n_classes=len(present))
    return replace(training, codes=codes, family=family)


def _scores_along_penalties(
    training: TrainingSet, prior: Prior, penalties: Floats, moderated: bool, progress: Progress
) -> Iterator[float]:
    """Yield the score at each penalty, fitting from the one before. The prior's l2 sets the coordinates."""
    unit, _ = build_likelihood(training, prior)
    kinks = Kinks.of(unit)
    coef = training.family.start(unit)
    tolerance = _FIT_TOLERANCE * min(training.weights.mean(), 1.0)
    is_large = unit.size >= _LARGE and unit.smooth and not unit.layout.has_bounds
    for penalty in penalties:
        ridge = np.sqrt(penalty / prior.l2) * unit.packed.ridge
        likelihood = replace(unit, packed=unit.packed._replace(ridge=ridge))
        if is_large:
            coef, inverse = approach_minimum(likelihood, coef, True, progress)
            if inverse is not None:
                yield _score(training, likelihood, coef, inverse.covariance, moderated)
                del inverse  # so that two large matrices are never held at once
                continue
        minimum = find_minimum(likelihood, kinks, coef, tolerance, progress=progress)
        if minimum.status != Status.SOLVED:
            raise SolverError(f"The fit at l2 = {penalty:.3g} failed, so none was chosen; give l2 a number.")
        yield leave_one_out_score(training, likelihood, minimum, moderated)
        coef = minimum.coef


def leave_one_out_score(
    training: TrainingSet, likelihood: Likelihood, minimum: Minimum, moderated: bool
) -> float:
    """Return the weighted sum of the log probabilities that the other rows give to each row's class."""
    return _score(training, likelihood, minimum.coef, _covariance(likelihood, minimum), moderated)


def _score(
    training: TrainingSet, likelihood: Likelihood, fitted: Floats, covariance: Floats, moderated: bool
) -> float:
    """Return the `leave_one_out_score` of the fitted coefficients, given their covariance."""
    family = training.family
    by_outcome = likelihood.by_class(fitted)
    coef = by_outcome[1:] - by_outcome[0]
    design = likelihood.layout.column_part(likelihood.design)

    score = 0.0
    for rows in row_blocks(likelihood.n_rows, family.n_classes * len(covariance), fewest=64):
        queries = family.queries(design[rows])
        logits = (queries @ coef.T).reshape(-1, family.n_classes - 1)
        spread = _logit_covariances(family, queries, covariance)
        score += LeftOut.of(training.take(rows), logits, spread).score(moderated)
    return score


class LeftOut(NamedTuple):
    """What the other rows say about each of some training rows."""

    training: TrainingSet  # these rows
    logits: Floats  # (rows, K - 1)
    covariance: Floats  # (rows, K - 1, K - 1)

    @classmethod
    def of(
        cls, training: TrainingSet, logits: Floats, covariance: Floats, step: Floats | None = None
    ) -> Self:
        """Leave out each row, given the free logits of the fit to all rows and their covariance.

        If that fit is not quite finished, `step` is how its next Newton step would change the logits.
        """
        # A weight stands for repeated rows, of which one is left out.
        counts = training.counts(slice(None)).T / np.maximum(training.weights, 1.0)[:, None]
        gradient, hessian = training.family.row_derivatives(logits, counts)
        if step is not None:
            logits = logits + step
            gradient = gradient + (hessian @ step[:, :, None])[:, :, 0]

        # The covariance without the row (Woodbury), and the Newton step that its removal causes.
        identity = np.eye(logits.shape[1])
        covariance = np.asarray(np.linalg.solve(identity - covariance @ hessian, covariance), float)
        return cls(training, logits + (covariance @ gradient[:, :, None])[:, :, 0], covariance)

    def score(self, moderated: bool = True) -> float:
        """Return the weighted sum of the log probabilities of the rows' own classes."""
        training = self.training
        covariance = self.covariance if moderated else np.zeros_like(self.covariance)
        logs = training.family.moderated_log_probability(self.logits, covariance, training.codes)
        return float(training.weights @ np.maximum(logs, _LEAST_LOG_PROBABILITY))


def _covariance(likelihood: Likelihood, minimum: Minimum) -> Floats:
    """Return the covariance of the later outcomes' coefficients less the first's.

    Coefficients that rest on a bound, or that l1 has set to zero, are held there.
    """
    kinks = Kinks.of(likelihood)
    held = (minimum.coef == kinks.at) & (kinks.left != kinks.right)
    moving = np.ix_(~held, ~held)
    hessian = minimum.hessian[moving]
    hessian[np.diag_indices_from(hessian)] += LEAST_CURVATURE * likelihood.total_weight
    covariance = np.zeros((likelihood.size, likelihood.size))
    covariance[moving] = np.linalg.inv(hessian)
    if not likelihood.gauged:
        return covariance
    differences = np.kron(likelihood.contrasts(0), np.eye(likelihood.rank))
    return differences @ covariance @ differences.T


def _logit_covariances(family: Family, queries: Floats, covariance: Floats) -> Floats:
    """Return (rows, K - 1, K - 1): the covariance of each row's free logits."""
    rank = queries.shape[1]
    blocks = family.n_outcomes - 1
    by_row = queries.reshape(-1, family.n_queries, rank)
    half = queries @ covariance.reshape(blocks, rank, -1)
    half = half.reshape(blocks, *by_row.shape[:2], blocks, rank)
    whole = np.einsum("aiqbj,irj->iqarb", half, by_row)
    return whole.reshape(len(by_row), family.n_classes - 1, family.n_classes - 1)
