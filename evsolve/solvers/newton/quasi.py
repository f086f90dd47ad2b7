"""Problem (37) by sequential quadratic steps, with the information at the maximum updated by BFGS.

The *metric* is the approximate inverse Hessian. It starts as the covariance of the fit, so that the first
step of a problem is the normal approximation (38).

Each vector carries the K logits at the row x after its coefficients. The metric is extended alike, so its
last K rows hold both the map of Proposition 1 and the covariance that (38) needs, and one update keeps them
current. Losses are measured from the fit's own, and a *gain* is a fall in the loss.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from evsolve._simd.jit import inlined, kernel, routine
from evsolve._simd.lanes import WIDTH, if_less, item, load, padded, splat, store, total
from evsolve._simd.products import add_combination, add_scaled, aligned_zeros, clear, copy, dot
from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.kernels import Evaluation, Packed, evaluate, rounding_error
from evsolve.model.problems import BOUNDED, FAILURE, INACCURATE, LIMIT, PENDING, SOLVED, TRIVIAL, Answers
from evsolve.solvers.cache import WarmStarts, highest_plane, remember
from evsolve.solvers.newton.damped import ROUNDING_MARGIN, shorter_step
from evsolve.solvers.newton.pivoting import Pivoting, other_class, relax, set_covariance, solve_multipliers

# How often one problem may evaluate the loss. The larger the model, the dearer the full Hessian that follows.
_EVALUATIONS_PER_PARAMETER = 0.25
_LOWEST_LIMIT = 30
_HIGHEST_LIMIT = 120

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

Place = tuple[int, int, int]  # of a problem among the answers: its row, draw and class


class MetricWorkspace(NamedTuple):
    """The arrays in which the quasi-Newton method works. `width` is the padded length of size + K."""

    evaluation: Evaluation
    pivoting: Pivoting
    cache: WarmStarts
    centre: Floats  # (width,): the maximiser
    metric: Floats  # (size + K, width), before any update
    logit_rows: Floats  # (K, width): the last rows of the metric under the updates so far
    updates: Floats  # (2 * most evaluations, width): the metric gains updates.T @ partners
    partners: Floats
    update_weights: Floats  # (2 * most evaluations,): scratch for partners @ gradient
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
        most_evaluations = int(np.clip(_EVALUATIONS_PER_PARAMETER * size, _LOWEST_LIMIT, _HIGHEST_LIMIT))
        n_updates = 2 * most_evaluations
        n_vectors = len(cls._fields) - _FIRST_VECTOR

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

    def sibling(self, fit: Fit, most_evaluations: int) -> "MetricWorkspace":
        """Return a workspace for another problem of the row. It shares the metric and the warm starts."""
        n_classes, width = self.logit_rows.shape
        n_updates = min(2 * most_evaluations, len(self.updates))
        vectors: dict[str, Any] = {name: aligned_zeros(width) for name in self._fields[_FIRST_VECTOR:]}
        vectors["origin"] = self.origin
        return self._replace(
            evaluation=fit.likelihood.new_evaluation(),
            pivoting=Pivoting.for_classes(n_classes),
            logit_rows=aligned_zeros(n_classes, width),
            updates=aligned_zeros(n_updates, width),
            partners=aligned_zeros(n_updates, width),
            multipliers=np.zeros(n_classes),
            **vectors,
        )


_FIRST_VECTOR = MetricWorkspace._fields.index("trial")


class Request(NamedTuple):
    """The settings of one call of `solve_batch`."""

    least_loss: float
    accuracy: float  # in the possibility
    warm: bool  # whether to start from solved problems
    negligible: float  # a loss above which solved problems answer another; infinite if they may not


@kernel
def solve_batch(
    data: Packed, work: MetricWorkspace, request: Request, rows: Floats, log_u: Floats, out: Answers
) -> None:
    """Solve every class's unanswered problems for each row (rows, rank) and its draws (rows, draws, K)."""
    for row in range(len(rows)):
        start_row(work, rows[row], row == 0)
        for k in range(log_u.shape[2]):
            for draw in range(log_u.shape[1]):
                at = (row, draw, k)
                if out.status[at] <= SOLVED or not start_problem(work, request, log_u[row, draw], at, out):
                    continue
                status, loss, evaluations = _solve(data, work, request, rows[row], k, log_u[row, draw])
                finish_problem(work, request, log_u[row, draw], at, out, status, loss, evaluations)


@inlined
def start_row(work: MetricWorkspace, x: Floats, resume: bool) -> None:
    """Prepare the metric and the warm starts for the row x. With `resume`, solved problems are kept."""
    n_classes = len(work.multipliers)
    _extend_metric(work.metric, work.centre, work.origin, x, n_classes)
    for k in range(n_classes):
        if not resume:
            work.cache.stored[k] = 0
        copy(work.cache.points[k, 0], work.centre)


@inlined
def start_problem(work: MetricWorkspace, request: Request, log_u: Floats, at: Place, out: Answers) -> bool:
    """Put a problem's start in `work.trial`. Return False if it has been answered without a solve."""
    k = at[2]
    size = len(work.metric) - len(log_u)

    # 1. The maximiser itself may be feasible.
    if _is_feasible(work.centre, size, k, log_u):
        out.possibility[at] = 1.0
        out.status[at] = TRIVIAL
        return False

    # 2. Solved problems may prove the possibility negligible.
    lower_bound, slot = highest_plane(work.cache, k, log_u)
    if not lower_bound < request.negligible:
        out.possibility[at] = 0.0
        out.status[at] = BOUNDED
        return False

    # 3. Otherwise start from the nearest of them.
    copy(work.trial, work.cache.points[k, slot] if request.warm else work.origin)
    for other in range(len(log_u)):
        copy(work.logit_rows[other], work.metric[size + other])
    return True


@inlined
def finish_problem(
    work: MetricWorkspace,
    request: Request,
    log_u: Floats,
    at: Place,
    out: Answers,
    status: int,
    loss: float,
    evaluations: int,
) -> None:
    """Record a problem's answer, and keep its solution less the move that (38) explains.

    Projected on a neighbour's constraints, that point is the neighbour's β* plus this problem's departure
    from its own.
    """
    out.possibility[at] = math.exp(-max(loss, 0.0))
    out.status[at] = status
    out.iterations[at] = evaluations
    if request.warm and status == SOLVED:
        k = at[2]
        slot = remember(work.cache, k, log_u, loss, work.multipliers)
        add_combination(work.trial, work.multipliers, work.metric[len(work.metric) - len(log_u) :], 0)
        copy(work.cache.points[k, slot], work.trial)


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
    loss = np.inf
    n_updates = 0
    evaluations = 0
    while True:
        status, new_loss, evaluations = try_step(data, work, request, x, k, log_u, loss, evaluations)
        if status != PENDING:
            return status, new_loss, evaluations
        _times_metric(work.first_scaled, work.metric, size, work.new_gradient)
        n_updates = accept_step(work, n_updates, loss == np.inf)
        loss = new_loss


@inlined
def try_step(
    data: Packed,
    work: MetricWorkspace,
    request: Request,
    x: Floats,
    k: int,
    log_u: Floats,
    loss: float,
    evaluations: int,
) -> tuple[int, float, int]:
    """Go on from a point of this `loss`, which is infinite at the start. Return status, loss, evaluations.

    While the status is PENDING, the loss is that of `work.trial`, whose gradient is in `work.new_gradient`.
    """
    size = len(work.metric) - len(log_u)
    rounding = rounding_error(data, request.least_loss)

    # 1. Move the trial to the minimum of the quadratic model under the constraints.
    at_start = evaluations == 0
    if not _project(work.pivoting, work.logit_rows, work.multipliers, work.trial, size, k, log_u, at_start):
        return FAILURE, 0.0, evaluations

    # 2. Stop if the step to it promises too little.
    slope = 0.0
    if not at_start:
        add_scaled(work.step, work.trial, -1.0, work.point)
        slope = dot(work.gradient, work.step)
        status, last_loss = _test_convergence(work, work.gradient, x, loss, slope, request.accuracy, rounding)
        if status != PENDING:
            return status, last_loss, evaluations

    # 3. Shorten the step until it gains enough.
    step_size = 1.0
    while 2 * evaluations < len(work.updates):
        evaluations += 1
        new_loss = evaluate(data, work.trial, work.new_gradient, work.evaluation) - request.least_loss
        if new_loss == np.inf and loss == np.inf:  # a start outside the domain
            return FAILURE, 0.0, evaluations
        if new_loss <= loss + _SUFFICIENT_DECREASE * step_size * slope + ROUNDING_MARGIN * rounding:
            return PENDING, new_loss, evaluations
        step_size = shorter_step(step_size, slope, new_loss - loss)
        add_scaled(work.trial, work.point, step_size, work.step)
    return LIMIT, 0.0, evaluations


@inlined
def accept_step(work: MetricWorkspace, n_updates: int, is_first: bool) -> int:
    """Move to the trial, given its `work.first_scaled`. Return the new number of rows in `work.updates`."""
    # 1. Multiply the new gradient by the metric with its updates.
    copy(work.new_scaled, work.first_scaled)
    if n_updates > 0:
        for update in range(n_updates):
            work.update_weights[update] = dot(work.partners[update], work.new_gradient)
        add_combination(work.new_scaled, work.update_weights, work.updates[:n_updates], 0)

    # 2. Update the metric. The old gradient and its product are replaced by their changes.
    if not is_first:
        add_scaled(work.step, work.trial, -1.0, work.point)
        add_scaled(work.gradient, work.new_gradient, -1.0, work.gradient)
        add_scaled(work.scaled, work.new_scaled, -1.0, work.scaled)
        n_updates = _update_metric(
            work, n_updates, work.gradient, work.scaled, work.new_gradient, work.new_scaled
        )

    # 3. Aim the next trial at the model's minimum without constraints.
    copy(work.gradient, work.new_gradient)
    copy(work.scaled, work.new_scaled)
    copy(work.point, work.trial)
    add_scaled(work.trial, work.point, -1.0, work.scaled)
    return n_updates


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
