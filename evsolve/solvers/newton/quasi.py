"""(37) by sequential quadratic steps, with the information at the maximum updated by BFGS.

Each vector carries the K logits at x after its coefficients. The inverse Hessian `metric` is extended
alike, so its last K rows hold both the map of Proposition 1 and the covariance that (38) needs, and one
update keeps them current.
"""

import math
from typing import NamedTuple

import numpy as np

from evsolve._simd.jit import inlined, kernel, routine
from evsolve._simd.lanes import WIDTH, if_less, item, load, padded, splat, store, total
from evsolve._simd.products import add_combination, add_scaled, aligned_zeros, clear, copy, dot
from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.kernels import Evaluation, Packed, evaluate, rounding_error
from evsolve.model.problems import BOUNDED, FAILURE, INACCURATE, LIMIT, SOLVED, TRIVIAL, Answers
from evsolve.solvers.cache import WarmStarts, highest_plane, negligible_loss, remember
from evsolve.solvers.newton.damped import ROUNDING_MARGIN, shorter_step
from evsolve.solvers.newton.pivoting import Pivoting, relax, set_covariance, solve_complementarity

MAX_EVALUATIONS = 30
_SAFETY = 5.0  # how far the predicted gain of a step may fall short of the gain that remains
_FADED = 0.15  # a smaller fall in the terms of the curvature is covered by _SAFETY
_PLANE_ERROR = 0.1  # relative to the loss, so that even a negligible problem leaves a usable plane


class MetricWorkspace(NamedTuple):
    evaluation: Evaluation
    pivoting: Pivoting
    cache: WarmStarts
    centre: Floats  # (width,): the maximiser
    metric: Floats  # (size + K, width)
    logit_rows: Floats  # (K, width): the last rows of the metric under the updates so far
    updates: Floats  # (2 * MAX_EVALUATIONS, width): the metric gains updates.T @ partners
    partners: Floats
    weights: Floats  # (2 * MAX_EVALUATIONS,)
    multipliers: Floats  # (K,)
    fitted: Floats  # the terms of the curvature at the maximum
    leverage: Floats
    steepness: float
    # The rest are vectors of that width.
    trial: Floats  # the start on entry, the solution on return
    origin: Floats  # the cold start
    point: Floats
    step: Floats
    gradient: Floats  # at the point
    new_gradient: Floats  # at the trial
    scaled: Floats  # the metric times the gradient
    new_scaled: Floats
    first_scaled: Floats  # the metric before any update, times the gradient

    @classmethod
    def of(cls, fit: Fit) -> "MetricWorkspace":
        size, n_classes = fit.likelihood.size, fit.likelihood.n_outcomes
        width, n_updates = padded(size + n_classes), 2 * MAX_EVALUATIONS
        centre, metric = aligned_zeros(width), aligned_zeros(size + n_classes, width)
        centre[:size], metric[:size, :size] = fit.coef, fit.covariance
        work = cls(
            fit.likelihood.new_evaluation(),
            Pivoting.for_classes(n_classes),
            WarmStarts.empty(n_classes, width),
            centre,
            metric,
            aligned_zeros(n_classes, width),
            aligned_zeros(n_updates, width),
            aligned_zeros(n_updates, width),
            np.zeros(n_updates),
            np.zeros(n_classes),
            fit.terms,
            fit.influence[0],
            fit.influence[1],
            *aligned_zeros(len(cls._fields) - cls._fields.index("trial"), width),
        )
        work.origin[:size] = fit.likelihood.origin
        return work


class Request(NamedTuple):
    least_loss: float
    accuracy: float
    warm: bool
    prune: bool  # whether solved problems may answer others
    equalities: bool = False  # hold the logits at ln u, (29), to `accuracy` in the loss; for class 0 alone


@kernel
def solve_batch(
    data: Packed, work: MetricWorkspace, request: Request, rows: Floats, log_u: Floats, out: Answers
) -> None:
    """Solve every class's problem for each row (rows, rank) and its draws (rows, draws, K)."""
    n_classes = log_u.shape[2]
    size = len(work.metric) - n_classes
    (possibility, status, iterations), warm, cache = out, request.warm, work.cache
    negligible = negligible_loss(request.accuracy) if request.prune else np.inf
    base = work.trial
    for row in range(len(rows)):
        _extend_metric(work, rows[row])
        for k in range(1 if request.equalities else n_classes):
            if row > 0:
                cache.stored[k] = 0
            copy(cache.points[k, 0], work.centre)
            for draw in range(log_u.shape[1]):
                if status[row, draw, k] <= SOLVED:
                    continue
                u = log_u[row, draw]
                feasible = not request.equalities
                for other in range(n_classes):
                    feasible &= work.centre[size + other] - u[other] <= work.centre[size + k] - u[k]
                outcome, value = TRIVIAL, 1.0
                if not feasible:
                    bound, slot = highest_plane(cache, k, u)
                    outcome, value = BOUNDED, 0.0
                    if bound < negligible:
                        copy(base, cache.points[k, slot] if warm else work.origin)
                        outcome, loss, count = _solve(data, work, request, rows[row], k, u)
                        iterations[row, draw, k] = count
                        value = math.exp(-max(loss, 0.0))
                        if warm and outcome == SOLVED:
                            slot = remember(cache, k, u, loss, work.multipliers)
                            add_combination(base, work.multipliers, work.metric[size:], 0)
                            copy(cache.points[k, slot], base)
                possibility[row, draw, k] = value
                status[row, draw, k] = outcome


@routine
def _extend_metric(work: MetricWorkspace, x: Floats) -> None:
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
        work.centre[size + k] = _logit(work.centre, x, k)
        work.origin[size + k] = _logit(work.origin, x, k)


@inlined
def _logit(point: Floats, x: Floats, k: int) -> float:
    logit = 0.0
    for j in range(len(x)):
        logit += item(x, j) * item(point, (k - 1) * len(x) + j)
    return logit


@inlined
def _project(
    work: MetricWorkspace, point: Floats, k: int, log_u: Floats, fresh: bool, equalities: bool
) -> bool:
    """Move `point` to the nearest feasible one in the current metric: (38), then Proposition 1."""
    n_classes, pivoting = len(log_u), work.pivoting
    size = len(work.metric) - n_classes
    set_covariance(pivoting, work.logit_rows, size, k)
    own = item(point, size + k) - item(log_u, k)
    for a in range(n_classes - 1):
        other = a + (a >= k)
        store(pivoting.violation, (a, 0), splat(item(point, size + other) - item(log_u, other) - own))
    if fresh:
        relax(pivoting, 2)
    if solve_complementarity(pivoting, equalities) == 0:
        return False
    pull = 0.0
    for a in range(n_classes - 1):
        work.multipliers[a + (a >= k)] = item(pivoting.multipliers, (a, 0))
        pull += item(pivoting.multipliers, (a, 0))
    work.multipliers[k] = -pull
    for i in range(0, len(point), WIDTH):
        moved = load(point, i)
        for other in range(1, n_classes):
            moved -= item(work.multipliers, other) * load(work.logit_rows, (other, i))
        store(point, i, moved)
    return True


@inlined
def _solve(
    data: Packed, work: MetricWorkspace, request: Request, x: Floats, k: int, log_u: Floats
) -> tuple[int, float, int]:
    """Start from `work.trial` and leave the solution there. Return status, excess loss and evaluations."""
    n_classes = len(log_u)
    size = len(work.metric) - n_classes
    trial, point, step, first_scaled = work.trial, work.point, work.step, work.first_scaled
    gradient, new_gradient = work.gradient, work.new_gradient
    scaled, new_scaled = work.scaled, work.new_scaled
    for other in range(n_classes):
        copy(work.logit_rows[other], work.metric[size + other])
    least_loss, accuracy, _, _, equalities = request
    rounding = rounding_error(data, least_loss)
    loss, slope, n_updates, count = np.inf, 0.0, 0, 0
    while _project(work, trial, k, log_u, count == 0, equalities):
        if count:
            add_scaled(step, trial, -1.0, point)
            slope = dot(gradient, step)
            gain = -0.5 * slope
            for other in range(n_classes):
                gain += 0.5 * item(work.multipliers, other) * item(step, size + other)
            # The further from the maximum, the less the metric knows. An error e in the loss is an error
            # e * possibility in the answer.
            doubt = _SAFETY * (1.0 + min(loss, 10.0)) * abs(gain)
            discount = 0.0 if equalities else loss
            allowed = min(_PLANE_ERROR * loss + accuracy, accuracy * math.exp(min(discount - doubt, 50.0)))
            allowed = max(allowed, _SAFETY * rounding)
            if doubt < allowed:
                # The first metric's gain is a bound, short by no more than the information has faded,
                # provided that the step it asks for is too short to fade it further.
                first_gain = _first_metric_gain(work, gradient, first_scaled)
                stride = math.sqrt(abs(first_gain) * work.steepness)  # in a training logit, at most
                ratio = min(max(0.5 * first_gain / allowed, 0.5 * stride, 1e-9), _FADED)
                if first_gain < allowed and stride < 0.5 and not _faded(work, work.evaluation.terms, ratio):
                    return SOLVED if _consistent(work, point, x) else INACCURATE, loss - gain, count
                if abs(gain) < rounding:
                    return INACCURATE, loss, count

        length = 1.0
        while True:
            if count == MAX_EVALUATIONS:
                return LIMIT, 0.0, count
            count += 1
            new_loss = evaluate(data, trial, new_gradient, work.evaluation) - least_loss
            if new_loss == loss == np.inf:  # a start outside the domain
                return FAILURE, 0.0, count
            if new_loss <= loss + 1e-4 * length * slope + ROUNDING_MARGIN * rounding:
                break
            length = shorter_step(length, slope, new_loss - loss)
            add_scaled(trial, point, length, step)

        clear(first_scaled)
        add_combination(first_scaled, new_gradient, work.metric[:size], 0)
        copy(new_scaled, first_scaled)
        if n_updates:
            for update in range(n_updates):
                work.weights[update] = dot(work.partners[update], new_gradient)
            add_combination(new_scaled, work.weights, work.updates[:n_updates], 0)
        if loss < np.inf:
            add_scaled(step, trial, -1.0, point)
            add_scaled(gradient, new_gradient, -1.0, gradient)
            add_scaled(scaled, new_scaled, -1.0, scaled)
            n_updates = _update_metric(work, n_updates, step, gradient, scaled, new_gradient, new_scaled)
        loss = new_loss
        gradient, new_gradient, scaled, new_scaled = new_gradient, gradient, new_scaled, scaled
        copy(point, trial)
        add_scaled(trial, point, -1.0, scaled)
    return FAILURE, 0.0, count


@inlined
def _update_metric(
    work: MetricWorkspace,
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
    # The metric gains step partner' + partner step'.
    partner = work.updates[n_updates + 1]
    of_step, of_image = 0.5 * (1.0 + predicted / curvature) / curvature, -1.0 / curvature
    with_step = dot(step, gradient)
    with_partner = of_step * with_step + of_image * dot(image, gradient)
    size = len(work.metric) - len(work.logit_rows)
    for i in range(0, len(step), WIDTH):
        s = load(step, i)
        p = of_step * s + of_image * load(image, i)
        store(work.updates, (n_updates, i), s)
        store(work.updates, (n_updates + 1, i), p)
        store(work.partners, (n_updates, i), p)
        store(work.partners, (n_updates + 1, i), s)
        store(scaled, i, load(scaled, i) + with_partner * s + with_step * p)
    for k in range(1, len(work.logit_rows)):
        partner_logit, step_logit = item(partner, size + k), item(step, size + k)
        for i in range(0, len(step), WIDTH):
            row = (
                load(work.logit_rows, (k, i)) + partner_logit * load(step, i) + step_logit * load(partner, i)
            )
            store(work.logit_rows, (k, i), row)
    return n_updates + 2


@inlined
def _consistent(work: MetricWorkspace, point: Floats, x: Floats) -> bool:
    """Whether the logits that a point carries are still its own: very long steps round them apart."""
    n_classes = len(work.multipliers)
    size = len(work.metric) - n_classes
    error = 0.0
    for k in range(1, n_classes):
        logit = _logit(point, x, k)
        error += abs(logit - item(point, size + k)) / (1.0 + abs(logit))
    return error < 1e-10


@inlined
def _first_metric_gain(work: MetricWorkspace, gradient: Floats, scaled: Floats) -> float:
    """The gain that the first metric still sees: a steep wall can shrink the updated one to nothing."""
    n_classes = len(work.multipliers)
    size = len(work.metric) - n_classes
    square = dot(gradient, scaled)
    for a in range(1, n_classes):
        pull = 2.0 * item(scaled, size + a)
        for b in range(1, n_classes):
            pull += item(work.metric, (size + a, size + b)) * item(work.multipliers, b)
        square += item(work.multipliers, a) * pull
    return square


@inlined
def _faded(work: MetricWorkspace, terms: Floats, ratio: float) -> bool:
    """Whether terms that fell below `ratio` of their fitted values could have carried a direction.

    The loss may then be that much flatter than the metric believes, and the predicted gain that much short.
    """
    lost = splat(0.0)
    for i in range(0, terms.size, WIDTH):
        at = (0, 0, i)
        lost += if_less(load(terms, at), ratio * load(work.fitted, at), load(work.leverage, at), 0.0)
    return total(lost) > 0.5
