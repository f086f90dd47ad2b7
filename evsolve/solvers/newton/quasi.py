"""Problem (37) by sequential quadratic steps, with the information at the maximum updated by BFGS.

The *metric* is the approximate inverse Hessian. It starts as the covariance of the fit, so that the first
step of a problem is the normal approximation (38).

Each vector carries the K logits at the row x after its coefficients. The metric is extended alike, so its
last K rows hold both the map of Proposition 1 and the covariance that (38) needs, and one update keeps them
current. Losses are measured from the fit's own, and a *gain* is a fall in the loss.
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
from evsolve.model.problems import BOUNDED, FAILURE, INACCURATE, LIMIT, PENDING, SOLVED, TRIVIAL, Answers
from evsolve.solvers.cache import WarmStarts, highest_plane, negligible_loss, remember
from evsolve.solvers.newton.damped import ROUNDING_MARGIN, shorter_step
from evsolve.solvers.newton.pivoting import Pivoting, other_class, relax, set_covariance, solve_multipliers

MAX_EVALUATIONS = 30  # of the loss, for one problem
_LARGE_METRIC = 200  # parameters
_SWEEPS = 2  # of Gauss-Seidel, to guess a problem's first active set
_SUFFICIENT_DECREASE = 1e-4  # the share of the predicted gain that a step must deliver
_LEAST_CURVATURE = 1e-8  # of the metric's prediction: a step that shows less curvature makes no update

# When to stop.
_SAFETY = 5.0  # how far the predicted gain of a step may fall short of the gain that remains
_FAR_LOSS = 10.0  # that safety grows with the loss, up to this one
_PLANE_ERROR = 0.1  # relative to the loss, so that even a negligible problem leaves a usable plane
_LARGEST_DISCOUNT = 50.0  # of the loss, so that exp cannot overflow
_LONGEST_LOGIT_MOVE = 0.5  # a step that moves a training logit further changes the curvature itself
_FADED = 0.15  # a smaller fall in the terms of the curvature is covered by _SAFETY
_VANISHED = 1e-9  # a term that fell to this share has faded, however small the gain
_DECISIVE_LEVERAGE = 0.5  # terms with more leverage in all can carry a direction alone
_LOGIT_ERROR = 1e-10  # relative, between the logits that a point carries and those of its coefficients


class MetricWorkspace(NamedTuple):
    """The arrays in which the quasi-Newton method works. `width` is the padded length of size + K."""

    evaluation: Evaluation
    pivoting: Pivoting
    cache: WarmStarts
    centre: Floats  # (width,): the maximiser
    metric: Floats  # (size + K, width), before any update
    logit_rows: Floats  # (K, width): the last rows of the metric under the updates so far
    updates: Floats  # (2 * MAX_EVALUATIONS, width): the metric gains updates.T @ partners
    partners: Floats
    update_weights: Floats  # (2 * MAX_EVALUATIONS,): scratch for partners @ gradient
    multipliers: Floats  # (K,), summing to zero
    fitted_terms: Floats  # the terms of the curvature at the maximum
    leverage: Floats  # of each of those terms
    steepness: float  # about the largest variance of an influential training logit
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
        """Allocate a workspace for a fitted model."""
        size = fit.likelihood.size
        n_classes = fit.likelihood.n_outcomes
        width = padded(size + n_classes)
        n_updates = 2 * MAX_EVALUATIONS
        n_vectors = len(cls._fields) - cls._fields.index("trial")

        centre = aligned_zeros(width)
        centre[:size] = fit.coef
        metric = aligned_zeros(size + n_classes, width)
        metric[:size, :size] = fit.covariance
        leverage, steepness = fit.influence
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
            leverage,
            steepness,
            *aligned_zeros(n_vectors, width),
        )
        work.origin[:size] = fit.likelihood.origin
        return work


class Request(NamedTuple):
    """The settings of one call of `solve_batch`."""

    least_loss: float
    accuracy: float  # in the possibility
    warm: bool  # whether to start from solved problems
    prune: bool  # whether solved problems may answer others


@kernel
def solve_batch(
    data: Packed, work: MetricWorkspace, request: Request, rows: Floats, log_u: Floats, out: Answers
) -> None:
    """Solve every class's unanswered problems for each row (rows, rank) and its draws (rows, draws, K)."""
    n_classes = log_u.shape[2]
    size = len(work.metric) - n_classes
    cache = work.cache
    negligible = np.inf
    if request.prune:
        negligible = negligible_loss(request.accuracy)

    for row in range(len(rows)):
        _extend_metric(work.metric, work.centre, work.origin, rows[row], n_classes)
        for k in range(n_classes):
            if row > 0:  # the first row may resume the previous call's
                cache.stored[k] = 0
            copy(cache.points[k, 0], work.centre)
            for draw in range(log_u.shape[1]):
                at = (row, draw, k)
                if out.status[at] <= SOLVED:
                    continue
                draw_log_u = log_u[row, draw]

                # 1. The maximiser itself may be feasible.
                if _is_feasible(work.centre, size, k, draw_log_u):
                    out.possibility[at] = 1.0
                    out.status[at] = TRIVIAL
                    continue

                # 2. Solved problems may prove the possibility negligible.
                lower_bound, slot = highest_plane(cache, k, draw_log_u)
                if not lower_bound < negligible:
                    out.possibility[at] = 0.0
                    out.status[at] = BOUNDED
                    continue

                # 3. Solve, starting from the nearest of them.
                copy(work.trial, cache.points[k, slot] if request.warm else work.origin)
                status, loss, evaluations = _solve(data, work, request, rows[row], k, draw_log_u)
                out.possibility[at] = math.exp(-max(loss, 0.0))
                out.status[at] = status
                out.iterations[at] = evaluations

                # 4. Keep the solution, less the move that (38) explains. Projected on a neighbour's
                # constraints, that point is the neighbour's β* plus this problem's departure from its own.
                if request.warm and status == SOLVED:
                    slot = remember(cache, k, draw_log_u, loss, work.multipliers)
                    add_combination(work.trial, work.multipliers, work.metric[size:], 0)
                    copy(cache.points[k, slot], work.trial)


@routine
def _extend_metric(metric: Floats, centre: Floats, origin: Floats, x: Floats, n_classes: int) -> None:
    """Fill the entries of the metric, the maximiser and the origin that belong to the logits at x."""
    rank = len(x)
    size = len(metric) - n_classes
    for _ in range(2):  # the second round sees the columns that the first one wrote
        for k in range(1, n_classes):
            clear(metric[size + k])
            add_combination(metric[size + k], x, metric[(k - 1) * rank : k * rank], 0)
            for i in range(size):
                metric[i, size + k] = metric[size + k, i]
    for k in range(1, n_classes):
        centre[size + k] = _logit(centre, x, k)
        origin[size + k] = _logit(origin, x, k)


@inlined
def _logit(point: Floats, x: Floats, k: int) -> float:
    """Return the logit of class k at x, computed from a point's coefficients. Class 0 is the baseline."""
    logit = 0.0
    for j in range(len(x)):
        logit += item(x, j) * item(point, (k - 1) * len(x) + j)
    return logit


@inlined
def _is_feasible(point: Floats, size: int, k: int, log_u: Floats) -> bool:
    """Return whether, at a point, class k has the largest logit less ln u."""
    own_margin = item(point, size + k) - item(log_u, k)
    feasible = True
    for other in range(len(log_u)):
        feasible &= item(point, size + other) - item(log_u, other) <= own_margin
    return feasible


@inlined
def _solve(
    data: Packed, work: MetricWorkspace, request: Request, x: Floats, k: int, log_u: Floats
) -> tuple[int, float, int]:
    """Solve one problem from `work.trial`, and leave the solution there. Return status, loss, evaluations."""
    size = len(work.metric) - len(log_u)
    for other in range(len(log_u)):
        copy(work.logit_rows[other], work.metric[size + other])
    # The arrays of each pair change places after a step, which spares copying them.
    gradient = work.gradient
    new_gradient = work.new_gradient
    scaled = work.scaled
    new_scaled = work.new_scaled
    rounding = rounding_error(data, request.least_loss)
    loss = np.inf
    slope = 0.0
    n_updates = 0
    evaluations = 0

    while True:
        # 1. Move the trial to the minimum of the quadratic model under the constraints.
        at_start = evaluations == 0
        if not _project(
            work.pivoting, work.logit_rows, work.multipliers, work.trial, size, k, log_u, at_start
        ):
            return FAILURE, 0.0, evaluations

        # 2. Stop if the step to it promises too little.
        if not at_start:
            add_scaled(work.step, work.trial, -1.0, work.point)
            slope = dot(gradient, work.step)
            status, final_loss = _test_convergence(work, gradient, x, loss, slope, request.accuracy, rounding)
            if status != PENDING:
                return status, final_loss, evaluations

        # 3. Shorten the step until it gains enough.
        step_size = 1.0
        while True:
            if evaluations == MAX_EVALUATIONS:
                return LIMIT, 0.0, evaluations
            evaluations += 1
            new_loss = evaluate(data, work.trial, new_gradient, work.evaluation) - request.least_loss
            if new_loss == np.inf and loss == np.inf:  # a start outside the domain
                return FAILURE, 0.0, evaluations
            if new_loss <= loss + _SUFFICIENT_DECREASE * step_size * slope + ROUNDING_MARGIN * rounding:
                break
            step_size = shorter_step(step_size, slope, new_loss - loss)
            add_scaled(work.trial, work.point, step_size, work.step)

        # 4. Multiply the new gradient by the metric: first as it began, then with its updates.
        _times_metric(work.first_scaled, work.metric, size, new_gradient)
        copy(new_scaled, work.first_scaled)
        if n_updates > 0:
            for update in range(n_updates):
                work.update_weights[update] = dot(work.partners[update], new_gradient)
            add_combination(new_scaled, work.update_weights, work.updates[:n_updates], 0)

        # 5. Update the metric. The old gradient and its product are replaced by their changes.
        if loss < np.inf:
            add_scaled(work.step, work.trial, -1.0, work.point)
            add_scaled(gradient, new_gradient, -1.0, gradient)
            add_scaled(scaled, new_scaled, -1.0, scaled)
            n_updates = _update_metric(work, n_updates, gradient, scaled, new_gradient, new_scaled)

        # 6. Accept the trial, and aim the next one at the model's minimum without constraints.
        loss = new_loss
        gradient, new_gradient = new_gradient, gradient
        scaled, new_scaled = new_scaled, scaled
        copy(work.point, work.trial)
        add_scaled(work.trial, work.point, -1.0, scaled)


@routine
def _times_metric(out: Floats, metric: Floats, size: int, gradient: Floats) -> None:
    """Set out = metric @ gradient, for a gradient that is zero after its first `size` entries.

    A large metric does not fit the cache, so only its lower triangle is read, two rows at a time.
    """
    clear(out)
    if size < _LARGE_METRIC:
        add_combination(out, gradient, metric[:size], 0)
        return
    for a in range(0, len(metric), 2):
        b = min(a + 1, len(metric) - 1)  # a last row alone belongs to a logit, whose gradient is zero
        gradient_a = item(gradient, a)
        gradient_b = item(gradient, b)
        diagonal = a - a % WIDTH
        sum_a = sum_b = splat(0.0)
        for j in range(0, diagonal, WIDTH):
            row_a = load(metric, (a, j))
            row_b = load(metric, (b, j))
            sum_a += row_a * load(gradient, j)
            sum_b += row_b * load(gradient, j)
            store(out, j, load(out, j) + gradient_a * row_a + gradient_b * row_b)
        # The lanes on the diagonal hold entries of both triangles.
        on_diagonal = gradient_a * load(metric, (a, diagonal)) + gradient_b * load(metric, (b, diagonal))
        store(out, diagonal, load(out, diagonal) + on_diagonal)
        out[a] += total(sum_a)
        if b > a:
            out[b] += total(sum_b)


@inlined
def _project(
    pivoting: Pivoting,
    logit_rows: Floats,
    multipliers: Floats,
    point: Floats,
    size: int,
    k: int,
    log_u: Floats,
    guess_active_set: bool,
) -> bool:
    """Move `point` to the nearest feasible one in the current metric, and fill `multipliers`.

    This solves (38) and applies Proposition 1. Return False if pivoting failed.
    """
    n_classes = len(log_u)
    set_covariance(pivoting, logit_rows, size, k)
    own_margin = item(point, size + k) - item(log_u, k)
    for a in range(n_classes - 1):
        other = other_class(a, k)
        violation = item(point, size + other) - item(log_u, other) - own_margin
        store(pivoting.violation, (a, 0), splat(violation))
    if guess_active_set:  # otherwise that of the previous step is the guess
        relax(pivoting, _SWEEPS)
    if solve_multipliers(pivoting) == 0:
        return False

    multiplier_sum = 0.0
    for a in range(n_classes - 1):
        multiplier = item(pivoting.multipliers, (a, 0))
        multipliers[other_class(a, k)] = multiplier
        multiplier_sum += multiplier
    multipliers[k] = -multiplier_sum

    for i in range(0, len(point), WIDTH):
        moved = load(point, i)
        for other in range(1, n_classes):
            moved -= item(multipliers, other) * load(logit_rows, (other, i))
        store(point, i, moved)
    return True


@inlined
def _test_convergence(
    work: MetricWorkspace,
    gradient: Floats,
    x: Floats,
    loss: float,
    slope: float,
    accuracy: float,
    rounding: float,
) -> tuple[int, float]:
    """Return a status and the loss: PENDING while `work.step` is worth taking, otherwise the final ones."""
    n_classes = len(work.multipliers)
    size = len(work.metric) - n_classes
    gain = -0.5 * slope
    for other in range(n_classes):
        gain += 0.5 * item(work.multipliers, other) * item(work.step, size + other)

    # 1. The predicted gain must be small. The further from the maximum, the less the metric knows.
    # An error e in the loss is an error e * possibility in the answer.
    possible_gain = _SAFETY * (1.0 + min(loss, _FAR_LOSS)) * abs(gain)
    discounted_accuracy = accuracy * math.exp(min(loss - possible_gain, _LARGEST_DISCOUNT))
    tolerance = min(_PLANE_ERROR * loss + accuracy, discounted_accuracy)
    tolerance = max(tolerance, _SAFETY * rounding)
    if not possible_gain < tolerance:
        return PENDING, loss

    # 2. So must the gain under the first metric. That is a bound, short by no more than the curvature has
    # faded, provided that the step it asks for is too short to fade it further.
    first_gain = _first_metric_gain(work.metric, work.multipliers, gradient, work.first_scaled)
    logit_move = math.sqrt(abs(first_gain) * work.steepness)  # in a training logit, at most
    if first_gain < tolerance and logit_move < _LONGEST_LOGIT_MOVE:
        fading = min(max(0.5 * first_gain / tolerance, 0.5 * logit_move, _VANISHED), _FADED)
        if not _has_faded(work.evaluation.terms, work.fitted_terms, work.leverage, fading):
            # 3. Rounding must not have spoilt the point.
            if _carries_own_logits(work.point, x, size, n_classes):
                return SOLVED, loss - gain
            return INACCURATE, loss - gain

    if abs(gain) < rounding:  # no further step can help
        return INACCURATE, loss
    return PENDING, loss


@inlined
def _first_metric_gain(metric: Floats, multipliers: Floats, gradient: Floats, scaled: Floats) -> float:
    """Return the squared length of the Lagrangian's gradient in the metric before any update.

    It measures the gain that the updated metric can miss, once one steep row has shrunk that to nothing.
    `scaled` is metric @ gradient.
    """
    n_classes = len(multipliers)
    size = len(metric) - n_classes
    square = dot(gradient, scaled)
    for a in range(1, n_classes):
        cross_terms = 2.0 * item(scaled, size + a)
        for b in range(1, n_classes):
            cross_terms += item(metric, (size + a, size + b)) * item(multipliers, b)
        square += item(multipliers, a) * cross_terms
    return square


@inlined
def _has_faded(terms: Floats, fitted_terms: Floats, leverage: Floats, ratio: float) -> bool:
    """Return whether curvature terms that fell below `ratio` of their fitted values could carry a direction.

    The loss may then be that much flatter than the metric believes, and the predicted gain that much short.
    """
    lost_leverage = splat(0.0)
    for i in range(0, terms.size, WIDTH):
        at = (0, 0, i)  # the arrays are contiguous, so the last index can run through all of them
        lost_leverage += if_less(load(terms, at), ratio * load(fitted_terms, at), load(leverage, at), 0.0)
    return total(lost_leverage) > _DECISIVE_LEVERAGE


@inlined
def _carries_own_logits(point: Floats, x: Floats, size: int, n_classes: int) -> bool:
    """Return whether a point's logits still match its coefficients: very long steps round them apart."""
    error = 0.0
    for k in range(1, n_classes):
        logit = _logit(point, x, k)
        error += abs(logit - item(point, size + k)) / (1.0 + abs(logit))
    return error < _LOGIT_ERROR


@inlined
def _update_metric(
    work: MetricWorkspace,
    n_updates: int,
    change: Floats,
    scaled_change: Floats,
    gradient: Floats,
    scaled: Floats,
) -> int:
    """Make the BFGS update for `work.step`, which moved the gradient by `change`.

    `scaled_change` and `scaled` are the metric times `change` and `gradient`, and the second is brought up to
    date. Return the new number of rows in `work.updates`.
    """
    step = work.step
    curvature = dot(step, change)
    predicted = dot(scaled_change, change)
    if not curvature > _LEAST_CURVATURE * predicted:
        return n_updates

    # The metric gains step partner' + partner step', where the partner mixes the step and the scaled change.
    step_weight = 0.5 * (1.0 + predicted / curvature) / curvature
    change_weight = -1.0 / curvature
    step_product = dot(step, gradient)
    partner_product = step_weight * step_product + change_weight * dot(scaled_change, gradient)
    for i in range(0, len(step), WIDTH):
        step_part = load(step, i)
        partner_part = step_weight * step_part + change_weight * load(scaled_change, i)
        store(work.updates, (n_updates, i), step_part)
        store(work.updates, (n_updates + 1, i), partner_part)
        store(work.partners, (n_updates, i), partner_part)
        store(work.partners, (n_updates + 1, i), step_part)
        store(scaled, i, load(scaled, i) + partner_product * step_part + step_product * partner_part)

    # Only the metric's rows for the logits are updated in full, since every projection reads them.
    partner = work.updates[n_updates + 1]
    size = len(work.metric) - len(work.logit_rows)
    for k in range(1, len(work.logit_rows)):
        partner_logit = item(partner, size + k)
        step_logit = item(step, size + k)
        for i in range(0, len(step), WIDTH):
            row = load(work.logit_rows, (k, i))
            row += partner_logit * load(step, i)
            row += step_logit * load(partner, i)
            store(work.logit_rows, (k, i), row)
    return n_updates + 2
