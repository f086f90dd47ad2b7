"""Damped proximal Newton steps on the exact Hessian.

It minimises the loss plus `Kinks`, and needs no minimiser to exist: on separated data it follows the
vanishing probabilities until what they can still give is below the tolerance.
"""

import math

import numpy as np

from evsolve.arrays import Floats
from evsolve.model.kernels import Packed, evaluate, form_hessian, hessian_product, rounding_error
from evsolve.model.problems import Kinks, Status
from evsolve.simd.jit import inlined, routine
from evsolve.simd.products import add_scaled, copy, dot
from evsolve.solvers.newton_step import Workspace, minimise_model

_HESSIAN_ROUNDING = 2e-15  # relative to its diagonal
_FURTHEST = 1e3  # a step, relative to the length of the point
_HIDDEN = 1e3  # times the tolerance: the gain that an unexplained slope may hide
_DRIFT = 2e-3  # a move this short, while convergence is fast, leaves the Hessian good enough
_SOLVED, _LIMIT, _FAILURE = (
    status.value for status in (Status.SOLVED, Status.ITERATION_LIMIT, Status.NUMERICAL_FAILURE)
)


@routine
def make_feasible(kinks: Kinks, point: Floats) -> float:
    """Move `point` inside the bounds, and return the value of the kinks there."""
    value = 0.0
    for j in range(len(kinks.at)):
        distance = point[j] - kinks.at[j]
        slope = kinks.left[j] if distance < 0.0 else kinks.right[j]
        if abs(slope) == np.inf:
            point[j] = kinks.at[j]
        else:
            value += slope * distance
    return value


@inlined
def shorter_step(length: float, slope: float, rise: float) -> float:
    """Towards the minimum of the parabola through a rejected step."""
    parabola = -0.5 * length * slope / (rise - length * slope)
    return length * (min(0.5, parabola) if parabola > 0.2 else 0.2)


@inlined
def _hidden_slope(data: Packed, work: Workspace, step: Floats, damping: float) -> float:
    """The slope that a short step leaves unexplained, held back by the damping or by an outlier's wall."""
    _, overshoot = hessian_product(data, step, work.vectors[0], work.evaluation)
    return overshoot + damping * math.sqrt(dot(step, step))


@routine
def minimise(
    data: Packed,
    work: Workspace,
    kinks: Kinks,
    least_loss: float,
    accuracy: float,
    max_iterations: int,
    polish: bool,
) -> tuple[int, float, int]:
    """Return status, loss and iterations.

    The predicted gain that remains, times the possibility exp(least_loss - loss), ends below `accuracy`.
    With `polish` a last step doubles the digits of the point.
    """
    point, gradient, target, hessian = work.point, work.gradient, work.target, work.curvature.hessian
    trial, step = work.vectors[0], work.vectors[1]
    row_weight = data.total_weight / data.weights.size
    copy(trial, point)
    loss, slope, damping, stale = np.inf, -np.inf, 0.0, True
    for iteration in range(max_iterations + 1):
        length, reach = 1.0, 1.0 + math.sqrt(dot(point, point))
        while True:
            kinked = make_feasible(kinks, trial)
            new_loss = kinked + evaluate(data, trial, gradient, work.evaluation)
            residuals = math.sqrt(row_weight * (row_weight + new_loss))  # their length, roughly
            error = rounding_error(data, new_loss) + 4e-16 * residuals * reach
            if iteration == 0 or new_loss <= loss + 0.01 * length * slope + 4.0 * error:
                break
            length = shorter_step(length, slope, new_loss - loss)
            if length < 1e-30:
                return _FAILURE, loss, iteration
            add_scaled(trial, point, length, step)
        if iteration:  # the damping that would have given the accepted step's length
            work.damping[0] = 0.1 * damping + (1.0 / length - 1.0) * -slope / dot(step, step)
        loss, last_slope = new_loss, slope
        copy(point, trial)
        if iteration == max_iterations:
            break

        if stale:
            form_hessian(data, work.evaluation.probabilities, work.curvature)
        rounding = _HESSIAN_ROUNDING * 1e-6 * row_weight
        for j in range(len(hessian)):
            rounding = max(rounding, _HESSIAN_ROUNDING * hessian[j, j])
        # Rounding tilts a level direction by up to `noise`. Such a slope is neither followed nor counted:
        # far enough along it, a row on the edge of a separated region would seem to be outside.
        noise = 2.0 * data.design_error * (residuals + math.sqrt(dot(gradient, gradient)))
        least = 10.0 * noise / reach
        if kinked > 0.0:  # l1 leaves directions exactly level, where refining the step would only cost
            least = max(least, rounding)
        excess = max(loss - least_loss, 0.0)
        tolerance = max(accuracy, min(accuracy * math.exp(min(excess, 40.0)), 1e-6 * excess))
        tolerance += rounding_error(data, kinked)

        # A damped step can promise little though much remains, so only the least damping ends the search.
        damping, converged = max(work.damping[0], least), False
        while True:
            modelled = minimise_model(data, work, kinks, damping, rounding)
            add_scaled(step, target, -1.0, point)
            slope = make_feasible(kinks, target) - kinked + dot(gradient, step)
            distance = math.sqrt(dot(step, step))
            doubt = tolerance + noise * min(distance, reach)
            blind = distance > _FURTHEST * reach and -slope < 10.0 * damping * distance**2
            if blind or not (modelled and slope <= doubt):
                damping = least = 30.0 * damping
                if not damping < 1e60:
                    return _FAILURE, loss, iteration
                continue
            if converged:
                copy(point, target)
                return _SOLVED, loss + 0.5 * slope, iteration + 1
            if -slope > doubt:
                break
            if damping > least:
                damping = max(1e-3 * damping, least)
            elif _hidden_slope(data, work, step, damping) > _HIDDEN * doubt / reach + noise:
                break
            elif not polish:
                return _SOLVED, loss + 0.5 * slope, iteration + 1
            else:  # the last step is not checked, so it is damped: a flat direction could take it far
                damping, converged = rounding + 1e3 * tolerance, True
        stale = distance > _DRIFT or slope < 0.01 * last_slope or iteration == 0
        copy(trial, target)
    return _LIMIT, loss, max_iterations
