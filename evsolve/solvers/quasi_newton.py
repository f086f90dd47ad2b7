"""(37) by sequential quadratic steps, with the information at the maximum updated by BFGS.

Each vector carries the K logits at x after its coefficients. The inverse Hessian `metric` is extended
alike, so its last K rows hold both the map of Proposition 1 and the covariance that (38) needs, and one
update keeps them current.
"""

import math
from typing import NamedTuple

import numpy as np

from evsolve.arrays import Floats
from evsolve.model.kernels import Evaluation, Packed, evaluate
from evsolve.model.problems import Status
from evsolve.simd.jit import inlined, kernel, routine
from evsolve.simd.lanes import WIDTH, if_less, item, load, splat, store, total
from evsolve.simd.products import add_combination, add_scaled, clear, copy, dot
from evsolve.solvers.cache import WarmStarts, highest_plane, remember
from evsolve.solvers.pivoting import Pivoting, set_covariance, solve_complementarity

MAX_EVALUATIONS = 30
N_VECTORS = 7
_SAFETY = 20.0  # how far the predicted gain of a step may fall short of the gain that remains
_COLLAPSE = 0.02
_BOUND_MARGIN = 1.05  # planes come from inexact multipliers

_TRIVIAL, _BOUNDED, _SOLVED, _PENDING = (
    status.value for status in (Status.TRIVIAL, Status.BOUNDED, Status.SOLVED, Status.PENDING)
)
_INACCURATE, _LIMIT, _FAILURE = (
    status.value for status in (Status.INACCURATE, Status.ITERATION_LIMIT, Status.NUMERICAL_FAILURE)
)


class Workspace(NamedTuple):
    centre: Floats  # (width,): the maximiser
    metric: Floats  # (size + K, width)
    logit_rows: Floats  # (K, width): the last rows of the metric under the updates so far
    vectors: Floats  # (N_VECTORS, width)
    updates: Floats  # (2 * MAX_EVALUATIONS, width): the metric gains updates.T @ partners
    partners: Floats
    weights: Floats  # (2 * MAX_EVALUATIONS,)
    multipliers: Floats  # (K,)
    collapsed_below: Floats  # chunked, as `leverage`
    leverage: Floats


def collapse_thresholds(fitted: Floats) -> Floats:
    return _COLLAPSE * fitted


@kernel
def solve_batch(
    data: Packed,
    evaluation: Evaluation,
    work: Workspace,
    pivoting: Pivoting,
    cache: WarmStarts,
    least_loss: float,
    rows: Floats,
    log_u: Floats,
    accuracy: float,
    warm: bool,
    possibility: Floats,
    status: np.ndarray,
    iterations: np.ndarray,
) -> None:
    """Solve every class's problem for each row (rows, rank) and its draws (rows, draws, K)."""
    n_classes = log_u.shape[2]
    size = len(work.metric) - n_classes
    negligible = -math.log(accuracy) * _BOUND_MARGIN
    base = work.vectors[0]
    for row in range(len(rows)):
        _extend_metric(work, rows[row])
        for k in range(n_classes):
            if row > 0:
                cache.stored[k] = 0
            copy(cache.points[k, 0], work.centre)
            for draw in range(log_u.shape[1]):
                u = log_u[row, draw]
                feasible = True
                for other in range(n_classes):
                    feasible &= work.centre[size + other] - u[other] <= work.centre[size + k] - u[k]
                outcome, value = _TRIVIAL, 1.0
                if not feasible:
                    bound, slot = highest_plane(cache, k, u)
                    outcome, value = _BOUNDED, 0.0
                    if bound < negligible:
                        copy(base, cache.points[k, slot])
                        if not warm:
                            clear(base)
                        outcome, loss, count = _solve(
                            data, evaluation, work, pivoting, least_loss, k, u, accuracy
                        )
                        iterations[row, draw, k] = count
                        value = math.exp(-max(loss, 0.0))
                        if warm and outcome == _SOLVED:
                            slot = remember(cache, k, u, loss, work.multipliers)
                            add_combination(base, work.multipliers, work.metric[size:], 0)
                            copy(cache.points[k, slot], base)
                possibility[row, draw, k] = value
                status[row, draw, k] = outcome


@routine
def _extend_metric(work: Workspace, x: Floats) -> None:
    metric, rank = work.metric, len(x)
    n_classes = len(work.multipliers)
    size = len(metric) - n_classes
    for _ in range(2):  # the second round sees the columns that the first one wrote
        for k in range(1, n_classes):
            clear(metric[size + k])
            add_combination(metric[size + k], x, metric[(k - 1) * rank : k * rank], 0)
            for i in range(size):
                metric[i, size + k] = metric[size + k, i]
    for k in range(1, n_classes):
        logit = 0.0
        for j in range(rank):
            logit += x[j] * work.centre[(k - 1) * rank + j]
        work.centre[size + k] = logit


@routine
def _project(work: Workspace, pivoting: Pivoting, point: Floats, k: int, log_u: Floats) -> bool:
    """Move `point` to the nearest feasible one in the current metric: (38), then Proposition 1."""
    n_classes = len(log_u)
    size = len(work.metric) - n_classes
    set_covariance(pivoting, work.logit_rows, size, k)
    own = item(point, size + k) - item(log_u, k)
    for a in range(n_classes - 1):
        other = a + (a >= k)
        store(pivoting.violation, (a, 0), splat(item(point, size + other) - item(log_u, other) - own))
    if solve_complementarity(pivoting) == 0:
        return False
    work.multipliers[k] = 0.0
    for a in range(n_classes - 1):
        work.multipliers[a + (a >= k)] = pivoting.multipliers[a, 0]
        work.multipliers[k] -= pivoting.multipliers[a, 0]
    for other in range(n_classes):
        add_scaled(point, point, -item(work.multipliers, other), work.logit_rows[other])
    return True


@routine
def _solve(
    data: Packed,
    evaluation: Evaluation,
    work: Workspace,
    pivoting: Pivoting,
    least_loss: float,
    k: int,
    log_u: Floats,
    accuracy: float,
) -> tuple[int, float, int]:
    """Start from `vectors[0]` and leave the solution there. Return status, excess loss and evaluations."""
    n_classes = len(log_u)
    size = len(work.metric) - n_classes
    vectors = work.vectors
    trial, point, step = vectors[0], vectors[1], vectors[2]
    gradient, new_gradient, scaled, new_scaled = vectors[3], vectors[4], vectors[5], vectors[6]
    for other in range(n_classes):
        copy(work.logit_rows[other], work.metric[size + other])
    if not _project(work, pivoting, trial, k, log_u):
        return _FAILURE, 0.0, 0

    rounding = 1e-15 * abs(least_loss)
    loss, slope, length, n_updates = np.inf, 0.0, 1.0, 0
    for count in range(1, MAX_EVALUATIONS + 1):
        new_loss = evaluate(data, trial, new_gradient, evaluation) - least_loss
        if not new_loss <= loss + 1e-4 * length * slope + 4.0 * rounding:
            parabola = -0.5 * length * slope / (new_loss - loss - length * slope)
            length *= min(0.5, parabola) if parabola > 0.1 else 0.1
            add_scaled(trial, point, length, step)
            continue

        clear(new_scaled)
        add_combination(new_scaled, new_gradient, work.metric[:size], 0)
        for update in range(n_updates):
            work.weights[update] = dot(work.partners[update], new_gradient)
        add_combination(new_scaled, work.weights, work.updates[:n_updates], 0)
        if count > 1:
            add_scaled(step, trial, -1.0, point)
            add_scaled(gradient, new_gradient, -1.0, gradient)
            add_scaled(scaled, new_scaled, -1.0, scaled)
            n_updates = _update_metric(work, n_updates, step, gradient, scaled, new_gradient, new_scaled)
        loss, length = new_loss, 1.0
        copy(point, trial)
        copy(gradient, new_gradient)
        copy(scaled, new_scaled)

        add_scaled(trial, point, -1.0, scaled)
        if not _project(work, pivoting, trial, k, log_u):
            return _FAILURE, 0.0, count
        add_scaled(step, trial, -1.0, point)
        slope = dot(gradient, step)
        gain = -0.5 * slope
        for other in range(n_classes):
            gain += 0.5 * item(work.multipliers, other) * item(step, size + other)
        # An error e in the loss is an error e * possibility in the answer.
        doubt = _SAFETY * abs(gain)
        if doubt < rounding or (doubt < 0.02 * loss + accuracy and doubt * math.exp(doubt - loss) < accuracy):
            far = loss * 0.7 > -math.log(accuracy)
            trusted = far or _collapsed_leverage(work, evaluation.probabilities) < 0.5
            return _SOLVED if trusted else _INACCURATE, loss - gain, count
    return _LIMIT, 0.0, MAX_EVALUATIONS


@inlined
def _update_metric(
    work: Workspace,
    n_updates: int,
    step: Floats,
    change: Floats,
    image: Floats,
    gradient: Floats,
    scaled: Floats,
) -> int:
    """BFGS for a `step` that moved the gradient by `change`, which the metric maps to `image`.

    `scaled`, the image of `gradient`, is brought up to date. Returns the new number of updates.
    """
    curvature, predicted = dot(step, change), dot(image, change)
    if not curvature > 1e-8 * predicted:
        return n_updates
    partner = work.updates[n_updates + 1]
    clear(partner)
    add_scaled(partner, partner, -1.0 / curvature, image)
    add_scaled(partner, partner, 0.5 * (1.0 + predicted / curvature) / curvature, step)
    copy(work.updates[n_updates], step)
    copy(work.partners[n_updates], partner)
    copy(work.partners[n_updates + 1], step)
    add_scaled(scaled, scaled, dot(partner, gradient), step)
    add_scaled(scaled, scaled, dot(step, gradient), partner)
    size = len(work.metric) - len(work.logit_rows)
    for k in range(len(work.logit_rows)):
        add_scaled(work.logit_rows[k], work.logit_rows[k], item(partner, size + k), step)
        add_scaled(work.logit_rows[k], work.logit_rows[k], item(step, size + k), partner)
    return n_updates + 2


@inlined
def _collapsed_leverage(work: Workspace, probabilities: Floats) -> float:
    """The share of the information that has all but vanished at the current point.

    Near 1, the loss can be flat in a direction where the metric believes it curved, and a small predicted
    gain proves nothing.
    """
    lost = splat(0.0)
    for chunk in range(len(probabilities)):
        for k in range(probabilities.shape[1]):
            for i in range(0, probabilities.shape[2], WIDTH):
                at = (chunk, k, i)
                lost += if_less(
                    load(probabilities, at), load(work.collapsed_below, at), load(work.leverage, at), 0.0
                )
    return total(lost)
