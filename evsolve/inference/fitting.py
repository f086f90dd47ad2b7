"""Maximise the likelihood, or find its supremum where no maximum exists."""

import numpy as np
from scipy.optimize import minimize

from evsolve._util.arrays import Floats
from evsolve.errors import CollinearityError, LimitError, SolverError
from evsolve.inference.evidence import Evidence
from evsolve.inference.separation import find_separation, well_curved
from evsolve.model.coordinates import Coordinates, resistant_weights
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood, TrainingSet, build_likelihood
from evsolve.model.priors import Prior
from evsolve.model.problems import Kinks, Status
from evsolve.solvers.newton.full import Minimum, find_minimum
from evsolve.solvers.registry import SolverChoice

_LONG_TABLE, _THINNING = 200_000, 16
_WIDE = 300  # parameters, from which one Newton step costs dozens of gradients
_ROUGH_STEPS = {"maxcor": 30, "ftol": 1e-13, "gtol": 1e-7}  # of L-BFGS: on while rounding allows
_HEAVY = 1e7  # a total weight above which the rounding of the whole loss would show in a possibility
# Distances of a row from the others, in their standard deviations.
_SQUEEZING = 1e6  # beyond it, coordinates that this row scales leave the others too few digits
_FARTHEST, _FARTHEST_OF_TWO = 1e10, 1e13  # with two classes, no difference of its huge logits is needed
_PROGRAM_TOLERANCES = (1e-8, 1e-6)


def fit_evidence(evidence: Evidence, solver: SolverChoice) -> Fit:
    try:
        return fit_model(evidence.training, evidence.prior, solver)
    except CollinearityError as error:
        raise CollinearityError(error.columns, evidence.design.feature_names) from None


def fit_model(training: TrainingSet, prior: Prior, solver: SolverChoice) -> Fit:
    training = training.arranged()
    likelihood, coordinates = build_likelihood(training, prior)
    minimum = _maximise(likelihood, solver)
    separation = None
    if minimum is None or not well_curved(likelihood, minimum):
        scaling = resistant_weights(training.features, training.weights)
        if scaling is not None:
            resistant = build_likelihood(training, prior, scaling)
            if not training.accepted:
                _refuse_far_row(*resistant, training)
            again = _maximise(resistant[0], solver)
            if again is not None or resistant[0].packed.longest > _SQUEEZING:
                (likelihood, coordinates), minimum = resistant, again
        if minimum is None:
            raise SolverError(
                f"The solver {solver.name!r} could not maximise the likelihood; "
                "try another, soft targets or an l2 penalty."
            )
        separation = find_separation(likelihood, minimum)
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
    limit = _FARTHEST if likelihood.n_outcomes > 2 else _FARTHEST_OF_TWO
    if likelihood.packed.longest > limit:
        row = training.features[likelihood.packed.lengths.argmax()]
        value = row[np.abs(coordinates.centre(row) / coordinates.scale).argmax()]
        raise LimitError(
            f"The value {value:.15g} puts its row over {limit:g} standard deviations from the others, which "
            "rounding would lose; correct it, drop the row if it is a code for missing, or take logarithms."
        )


def _maximise(likelihood: Likelihood, solver: SolverChoice) -> Minimum | None:
    """An outside solver's point is polished by Newton steps: every possibility is relative to this value."""
    kinks, propose = Kinks.of(likelihood), solver.backends.fit
    tolerance = 1e-13 * min(likelihood.total_weight / likelihood.n_rows, 1.0)
    if solver.batched or propose is None:
        minimum = find_minimum(likelihood, kinks, _start(likelihood, kinks), tolerance)
        if minimum.status == Status.SOLVED:
            return minimum
    for program_tolerance in _PROGRAM_TOLERANCES if propose else ():
        assert propose is not None
        start = propose(likelihood, program_tolerance).coef
        if start is not None:
            minimum = find_minimum(likelihood, kinks, start, tolerance)
            if minimum.status == Status.SOLVED:
                return minimum
    return None


def _start(likelihood: Likelihood, kinks: Kinks) -> Floats:
    """The best intercepts; or, where Newton steps are dear, a point that cheaper steps have reached."""
    start = likelihood.family.start(likelihood)
    if likelihood.size >= _WIDE and likelihood.smooth and not likelihood.family.n_gaps:
        options = _ROUGH_STEPS | {"maxfun": likelihood.size // 10}  # for the price of a few Newton steps
        arguments = (likelihood.new_evaluation(),)
        return minimize(likelihood.loss_and_gradient, start, arguments, "L-BFGS-B", True, options=options).x
    if likelihood.n_rows > max(_LONG_TABLE, 50 * _THINNING * likelihood.size):
        rough = find_minimum(likelihood.thinned(_THINNING), kinks, start, 1e-6, max_iterations=10)
        if rough.status == Status.SOLVED:
            return rough.coef
    return start
