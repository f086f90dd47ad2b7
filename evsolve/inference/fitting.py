"""Maximise the likelihood, or find its supremum where no maximum exists."""

import numpy as np
from scipy.optimize import minimize

from evsolve._util.arrays import Floats
from evsolve.errors import CollinearityError, LimitError, SolverError
from evsolve.inference.evidence import Evidence
from evsolve.inference.separation import find_separation, well_curved
from evsolve.model.coordinates import Coordinates, resistant_weights
from evsolve.model.fitted import Fit, Separation
from evsolve.model.likelihood import Likelihood, build_likelihood
from evsolve.model.priors import Prior
from evsolve.model.problems import Kinks, Status
from evsolve.model.training import TrainingSet
from evsolve.solvers.newton.full import Minimum, find_minimum
from evsolve.solvers.registry import SolverChoice

_TOLERANCE = 1e-13  # of the loss, for rows of weight one or more
_PROGRAM_TOLERANCES = (1e-8, 1e-6)  # asked of an outside solver, in turn
_HEAVY = 1e7  # a total weight above which the rounding of the whole loss would show in a possibility

# Distances of a row from the others, in their standard deviations.
_SQUEEZING = 1e6  # beyond it, coordinates that this row scales leave the others too few digits
_FARTHEST = 1e10
_FARTHEST_OF_TWO = 1e13  # with two classes, no difference of its huge logits is needed

# A start by L-BFGS, for wide models.
_WIDE = 300  # parameters, from which one Newton step costs dozens of gradients
_ROUGH_STEPS = {"maxcor": 30, "ftol": 1e-13, "gtol": 1e-7}  # on while rounding allows
_PARAMETERS_PER_GRADIENT = 10  # so that it costs as much as a few Newton steps


def fit_evidence(evidence: Evidence, solver: SolverChoice) -> Fit:
    """Fit a model to the evidence. An error about its columns gives their names."""
    try:
        return fit_model(evidence.training, evidence.prior, solver)
    except CollinearityError as error:
        raise CollinearityError(error.columns, evidence.design.feature_names) from None


def fit_model(training: TrainingSet, prior: Prior, solver: SolverChoice) -> Fit:
    """Return the maximum of the penalised likelihood or, on separated data, its supremum."""
    training = training.arranged()
    likelihood, coordinates = build_likelihood(training, prior)
    minimum = _maximise(likelihood, solver)
    if minimum is not None and well_curved(likelihood, minimum):
        return _finished_fit(likelihood, coordinates, minimum, separation=None)

    # The loss is nearly flat in some direction. Either outlying rows have set the scale of the coordinates,
    # or the data are separated, or nearly so.
    scaling = resistant_weights(training.features, training.weights)
    if scaling is not None:
        resistant, resistant_coordinates = build_likelihood(training, prior, scaling)
        if not training.accepted:
            _refuse_far_row(resistant, resistant_coordinates, training)
        resistant_minimum = _maximise(resistant, solver)
        if resistant_minimum is not None or resistant.packed.longest > _SQUEEZING:
            likelihood = resistant
            coordinates = resistant_coordinates
            minimum = resistant_minimum
    if minimum is None:
        raise SolverError(
            f"The solver {solver.name!r} could not maximise the likelihood; "
            "try another, soft targets or an l2 penalty."
        )
    return _finished_fit(likelihood, coordinates, minimum, find_separation(likelihood, minimum))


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


def _maximise(likelihood: Likelihood, solver: SolverChoice) -> Minimum | None:
    """Return the minimum of the loss, or None if the solver does not reach it.

    An outside solver's point is polished by Newton steps, since every possibility is relative to this value.
    """
    kinks = Kinks.of(likelihood)
    mean_weight = likelihood.total_weight / likelihood.n_rows
    tolerance = _TOLERANCE * min(mean_weight, 1.0)
    outside_fit = solver.backends.fit
    if solver.batched or outside_fit is None:
        minimum = find_minimum(likelihood, kinks, _start(likelihood), tolerance)
        if minimum.status == Status.SOLVED:
            return minimum
    if outside_fit is None:
        return None
    for program_tolerance in _PROGRAM_TOLERANCES:
        start = outside_fit(likelihood, program_tolerance).coef
        if start is None:
            continue
        minimum = find_minimum(likelihood, kinks, start, tolerance)
        if minimum.status == Status.SOLVED:
            return minimum
    return None


def _start(likelihood: Likelihood) -> Floats:
    """Return the best intercepts or, where Newton steps are costly, a point that cheaper steps reach."""
    start = likelihood.family.start(likelihood)
    if likelihood.size >= _WIDE and likelihood.smooth and not likelihood.layout.has_bounds:
        result = minimize(
            likelihood.loss_and_gradient,
            start,
            args=(likelihood.new_evaluation(),),
            method="L-BFGS-B",
            jac=True,
            options=_ROUGH_STEPS | {"maxfun": likelihood.size // _PARAMETERS_PER_GRADIENT},
        )
        return result.x
    return start
