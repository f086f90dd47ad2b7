"""Maximise the likelihood, or find its supremum where no maximum exists."""

from dataclasses import replace

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.progress import Progress
from evsolve.errors import CollinearityError, LimitError, SolverError
from evsolve.inference.evidence import Evidence
from evsolve.inference.separation import find_separation, surely_has_maximum, well_curved, well_determined
from evsolve.model.coordinates import Coordinates, resistant_weights
from evsolve.model.fitted import Fit, Separation
from evsolve.model.likelihood import Likelihood, build_likelihood
from evsolve.model.limits import MAX_FOR_DECOMPOSITION, MAX_FOR_NEWTON, check_parameters
from evsolve.model.priors import Prior
from evsolve.model.problems import Kinks, Status
from evsolve.model.training import TrainingSet
from evsolve.solvers.newton.full import Minimum, find_minimum
from evsolve.solvers.newton.truncated import approach_minimum
from evsolve.solvers.registry import SolverChoice

_TOLERANCE = 1e-13  # of the loss, for rows of weight one or more
_MAX_ITERATIONS = 2000  # a gap of 1e-8 between classes can take 700 steps to cross
_PROGRAM_TOLERANCES = (1e-8, 1e-6)  # asked of an outside solver, in turn
_HEAVY = 1e7  # a total weight above which the rounding of the whole loss would show in a possibility
_WIDE = 300  # parameters, from which one Hessian costs dozens of gradients

# Distances of a row from the others, in their standard deviations.
_HARMLESS = 1e3
_SQUEEZING = 1e6  # beyond it, coordinates that this row scales leave the others too few digits
_FARTHEST = 1e10
_FARTHEST_OF_TWO = 1e13  # with two classes, no difference of its huge logits is needed


def fit_evidence(evidence: Evidence, solver: SolverChoice, progress: Progress = None) -> Fit:
    """Fit a model to the evidence. An error about its columns gives their names."""
    try:
        return fit_model(evidence.training, evidence.prior, solver, progress)
    except CollinearityError as error:
        raise CollinearityError(error.columns, evidence.design.feature_names) from None


def fit_model(training: TrainingSet, prior: Prior, solver: SolverChoice, progress: Progress = None) -> Fit:
    """Return the maximum of the penalised likelihood or, on separated data, its supremum.

    `progress` is called with 1 after each step of the work.
    """
    training = training.arranged()
    likelihood, coordinates = build_likelihood(training, prior)
    if not solver.batched:
        advice = "use evsolve's own solver"
        check_parameters(likelihood.size, MAX_FOR_DECOMPOSITION, "for an outside solver", advice)

    start = None
    if _suits_truncated_steps(likelihood, solver):
        fit, start = _wide_fit(training, prior, likelihood, coordinates, progress)
        if fit is not None:
            return fit
    minimum = _maximise(likelihood, solver, start, progress)
    if minimum is not None and well_curved(likelihood, minimum):
        return _finished_fit(likelihood, coordinates, minimum, separation=None)

    # The loss is nearly flat in some direction. Either outlying rows have set the scale of the coordinates,
    # or the data are separated, or nearly so.
    scaling = resistant_weights(training.features, training.weights)
    if scaling is not None:
        resistant, resistant_coordinates = _resistant_likelihood(training, prior, scaling)
        resistant_minimum = _maximise(resistant, solver, None, progress)
        if resistant_minimum is not None or resistant.packed.longest > _SQUEEZING:
            likelihood = resistant
            coordinates = resistant_coordinates
            minimum = resistant_minimum
    if minimum is None:
        raise SolverError(
            f"The solver {solver.name!r} could not maximise the likelihood; "
            "try another, soft targets or an l2 penalty."
        )
    separation = None
    if not surely_has_maximum(likelihood, prior):
        separation = find_separation(likelihood, minimum)
    if separation is not None and not prior and training.family.has_precise_loss:
        separation = replace(separation, training=training)
    return _finished_fit(likelihood, coordinates, minimum, separation)


def _suits_truncated_steps(likelihood: Likelihood, solver: SolverChoice) -> bool:
    """Return whether Hessians are costly enough to avoid, and the loss is simple enough to do without."""
    if likelihood.size < _WIDE or not solver.batched:
        return False
    return likelihood.smooth and not likelihood.layout.has_bounds


def _wide_fit(
    training: TrainingSet, prior: Prior, likelihood: Likelihood, coordinates: Coordinates, progress: Progress
) -> tuple[Fit | None, Floats]:
    """Return the fit by truncated Newton steps, or None if it needs more care; and the point they reached."""
    has_maximum = surely_has_maximum(likelihood, prior)
    if not has_maximum and not likelihood.totals.all():
        advice = "leave out the classes that have no rows, or use soft targets"
        check_parameters(likelihood.size, MAX_FOR_DECOMPOSITION, "for separated data", advice)
    is_heavy = likelihood.total_weight > _HEAVY
    if is_heavy:
        scope = f"under weights that sum to over {_HEAVY:g}"
        check_parameters(likelihood.size, MAX_FOR_NEWTON, scope)

    coef, inverse = approach_minimum(likelihood, likelihood.family.start(likelihood), has_maximum, progress)
    is_regular = inverse is not None and well_determined(likelihood, coef, inverse.covariance)
    if inverse is not None and has_maximum and not is_regular:
        is_regular = not _has_outlying_row(training, prior)  # otherwise the penalty is merely weak
    if not is_regular and not has_maximum:
        scope = "for data that are separated or nearly so"
        check_parameters(likelihood.size, MAX_FOR_DECOMPOSITION, scope, "use an l2 penalty or soft targets")
    if not is_regular:
        scope = "for data with outlying rows, or under so weak a penalty"
        check_parameters(likelihood.size, MAX_FOR_NEWTON, scope, "correct the rows, or raise the l2 penalty")
    if inverse is None or is_heavy or not is_regular:
        return None, coef

    loss, _ = likelihood.loss_and_gradient(coef)
    fit = Fit(likelihood, coordinates, coef, float(loss))
    fit.keep_inverse(inverse)
    return fit, coef


def _has_outlying_row(training: TrainingSet, prior: Prior) -> bool:
    """Return whether some row is so far out that coordinates which it scales cost the others digits."""
    scaling = resistant_weights(training.features, training.weights)
    if scaling is None:
        return False
    resistant, _ = _resistant_likelihood(training, prior, scaling)
    return resistant.packed.longest > _HARMLESS


def _resistant_likelihood(
    training: TrainingSet, prior: Prior, scaling: Floats
) -> tuple[Likelihood, Coordinates]:
    """Return the likelihood in coordinates that outlying rows do not set. Refuse one that is too far out."""
    likelihood, coordinates = build_likelihood(training, prior, scaling)
    if not training.accepted:
        _refuse_far_row(likelihood, coordinates, training)
    return likelihood, coordinates


def _finished_fit(
    likelihood: Likelihood, coordinates: Coordinates, minimum: Minimum, separation: Separation | None
) -> Fit:
    """Return the fit at a minimum, refined under heavy weights and taken to its limit under separation."""
    if likelihood.total_weight > _HEAVY:
        likelihood = likelihood.anchored(minimum.coef)
        minimum = find_minimum(likelihood, Kinks.of(likelihood), minimum.coef)
        if minimum.status != Status.SOLVED:
            raise SolverError("Rounding hides the maximum of the likelihood under weights this heavy.")
    loss = minimum.loss
    if separation is not None:
        loss = likelihood.family.margins(likelihood).limit(minimum.coef, separation.vanishing)
    return Fit(likelihood, coordinates, minimum.coef.copy(), loss, separation)


def _refuse_far_row(likelihood: Likelihood, coordinates: Coordinates, training: TrainingSet) -> None:
    """Refuse a row so far from the others that its logits would have no digits left."""
    limit = _FARTHEST if likelihood.n_outcomes > 2 else _FARTHEST_OF_TWO
    if likelihood.packed.longest > limit:
        row = training.features[likelihood.packed.lengths.argmax()]
        distances = np.abs(coordinates.centre(row) / coordinates.scale)
        value = row[distances.argmax()]
        raise LimitError(
            f"The value {value:.15g} puts its row over {limit:g} standard deviations from the others, which "
            "rounding would lose; correct it, drop the row if it is a code for missing, or take logarithms."
        )


def _maximise(
    likelihood: Likelihood, solver: SolverChoice, start: Floats | None, progress: Progress
) -> Minimum | None:
    """Return the minimum of the loss, or None if the solver does not reach it.

    An outside solver's point is polished by Newton steps, since every possibility is relative to this value.
    """
    kinks = Kinks.of(likelihood)
    mean_weight = likelihood.total_weight / likelihood.n_rows
    tolerance = _TOLERANCE * min(mean_weight, 1.0)
    outside_fit = solver.backends.fit
    if solver.batched or outside_fit is None:
        if start is None:
            start = likelihood.family.start(likelihood)
        minimum = find_minimum(likelihood, kinks, start, tolerance, _MAX_ITERATIONS, progress)
        if minimum.status == Status.SOLVED:
            return minimum
    if outside_fit is None:
        return None
    for program_tolerance in _PROGRAM_TOLERANCES:
        start = outside_fit(likelihood, program_tolerance).coef
        if start is None:
            continue
        minimum = find_minimum(likelihood, kinks, start, tolerance, _MAX_ITERATIONS, progress)
        if minimum.status == Status.SOLVED:
            return minimum
    return None
