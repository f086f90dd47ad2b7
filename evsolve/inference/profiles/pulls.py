"""One step of a path of `proximal.Search`: minimise the loss plus a multiple, or *pull*, of a convex model.

After a move d the model has changed by slope * (|root @ d - target|² - |target|²) / 2. That has the form of
a Gaussian prior, so Newton's method takes it as it is. The target is zero but for its last entry.
"""

import math
from typing import NamedTuple

import numpy as np

from evsolve._simd.jit import inlined, kernel
from evsolve._simd.lanes import padded
from evsolve._simd.products import add_inner, aligned_zeros, clear, dot
from evsolve._util.arrays import Floats, Ints
from evsolve.inference.profiles.paths import REACH_FACTOR, ZERO, Aim, Paths, length
from evsolve.inference.profiles.region import Region
from evsolve.model.kernels import Packed
from evsolve.model.problems import SOLVED, Kinks
from evsolve.solvers.newton.damped import minimise
from evsolve.solvers.newton.full import (
    MAX_ITERATIONS,
    TYPICAL_ITERATIONS,
    WARM_ITERATIONS,
    bursts,
    iteration_cost,
)
from evsolve.solvers.newton.step import StepWorkspace

PULLS = (1e-12, 1e10)
_PULL_RESOLUTION = 1e-6
_MOST_PULLS = 200  # tried for one step
_PULL_GROWTH = 16.0  # from one to the next, at most; a bracket is wide while its ends differ by more
_PULL_SHRINKAGE = 4.0  # in a wide bracket, where secant steps fail
_LOSS_TOLERANCE = 1e-13  # since the excess alone is much less accurate than the penalised loss
_LARGEST_PENALTY = 1e6  # that can be subtracted from that loss: the rounding of a larger one hides the excess

_NEARLY_MINIMAL = 0.8  # the share of the model's whole fall with which a step may end inside the region
_STEEPEST_CURVE = 1e6  # of the model, relative to its slope
_FURTHEST_TARGET = 100.0  # down the gradient, for each unit of the coefficients' length


class _Problem(NamedTuple):
    """A likelihood whose last terms of the prior hold the model, and the model before it is pulled."""

    data: Packed
    work: StepWorkspace
    kinks: Kinks
    least_loss: float
    tolerance: float
    origin: Floats
    fixed_prior: Floats  # the precision of the likelihood's own prior
    columns: Floats  # (size, padded terms): the transpose of the model's root
    precision: Floats  # flat: root.T @ root


class Puller:
    """Proposes the steps of paths in a region `of_coefficients`, all in one workspace."""

    def __init__(self, region: Region) -> None:
        size = region.likelihood.size
        likelihood = region.likelihood.with_penalty(np.zeros((size + 1, size)), np.zeros(size + 1))
        work = StepWorkspace.of(likelihood)
        mean_weight = likelihood.total_weight / likelihood.n_rows if likelihood.n_rows else 1.0
        self._cost = TYPICAL_ITERATIONS * iteration_cost(likelihood)
        self._problem = _Problem(
            data=likelihood.packed,
            work=work,
            kinks=Kinks.of(likelihood),
            least_loss=float(region.least_loss),
            tolerance=_LOSS_TOLERANCE * min(mean_weight, 1.0),
            origin=likelihood.origin,
            fixed_prior=work.curvature.prior.copy(),
            columns=aligned_zeros(size, padded(size + 1)),
            precision=aligned_zeros(padded(size * size)),
        )

    def propose(self, aim: Aim, paths: Paths, active: Ints) -> None:
        """Fill the `step` and the `trial` of each active path."""
        for burst in bursts(len(active), self._cost):
            some = active[burst]
            hessians = paths.hessian[some]
            _uncouple(paths, some, hessians, np.empty(hessians.shape[1]))
            curvatures, axes = np.linalg.eigh(hessians)
            _propose(self._problem, aim, paths, some, curvatures, axes)


@kernel
def _uncouple(paths: Paths, numbers: Ints, hessians: Floats, across: Floats) -> None:
    """Take from each gliding path's Hessian what couples the gradient's direction with the others.

    Such a path moves across the gradient. That curvature then plays no part, but its positive half would
    slow the moves. `across` is scratch space.
    """
    size = len(across)
    for position in range(len(numbers)):
        path = paths.state[numbers[position]]
        if not path.is_gliding:
            continue
        gradient = paths.gradient[numbers[position]]
        hessian = hessians[position]
        along = 0.0
        for i in range(size):
            across[i] = 0.0
            for j in range(size):
                across[i] += hessian[i, j] * (gradient[j] / path.slope)
            along += across[i] * (gradient[i] / path.slope)
        for i in range(size):
            across[i] -= along * (gradient[i] / path.slope)
        for i in range(size):
            for j in range(size):
                hessian[i, j] -= (across[i] * gradient[j] + across[j] * gradient[i]) / path.slope


@kernel
def _propose(
    problem: _Problem, aim: Aim, paths: Paths, numbers: Ints, curvatures: Floats, axes: Floats
) -> None:
    """Find the step that minimises each path's model, as far as its condition allows."""
    for position in range(len(numbers)):
        number = numbers[position]
        target, whole_fall = _write_model(problem, paths, number, curvatures[position], axes[position])
        for j in range(paths.coef.shape[1]):
            paths.trial[number, j] = paths.coef[number, j]
        _find_pull(problem, aim, paths, number, target, whole_fall)


@inlined
def _write_model(
    problem: _Problem, paths: Paths, number: int, curvatures: Floats, axes: Floats
) -> tuple[float, float]:
    """Write a path's model, without the function's negative curvature, and damped to suit the reach.

    Return the last entry of the target, and how far the model can fall, over the slope.
    """
    path = paths.state[number]
    gradient = paths.gradient[number]
    size = len(gradient)
    variance = 0.0
    for axis in range(size):
        damped = min(max(curvatures[axis] / path.slope, 0.0), _STEEPEST_CURVE) + 1 / path.reach
        stiffness = math.sqrt(damped)
        along_axis = 0.0
        for j in range(size):
            problem.columns[j, axis] = stiffness * axes[j, axis]
            along_axis += gradient[j] * axes[j, axis]
        variance += (along_axis / path.slope) ** 2 / damped

    # One more term holds the slope. Its target is not too far, or its rounding would hide the loss.
    distance = min(REACH_FACTOR * path.reach, _FURTHEST_TARGET * (1 + length(paths.coef[number])))
    for j in range(size):
        problem.columns[j, size] = gradient[j] / path.slope / math.sqrt(distance)

    clear(problem.precision)
    add_inner(problem.precision, problem.columns, problem.columns, False)
    return -math.sqrt(distance), 1 / (2 * (1 / variance + 1 / distance))


@inlined
def _find_pull(
    problem: _Problem, aim: Aim, paths: Paths, number: int, target: float, whole_fall: float
) -> None:
    """Vary the pull until the step meets its path's condition, by secant steps inside a bracket.

    These are the steps of `find_crossings`, which a kernel cannot call.
    """
    path = paths.state[number]
    step = paths.step[number]
    pull = min(path.pull, PULLS[1])
    below = 0.0
    above = np.inf
    previous_pull = 0.0
    previous_share = 0.0
    step_before_last = np.inf
    for _ in range(_MOST_PULLS):
        _try_pull(problem, aim, paths, number, pull, target, whole_fall)
        if step.share < 1:
            below = pull
        else:
            above = pull
        near_enough = abs(step.share - 1) <= path.tolerance
        exhausted = below >= PULLS[1] or pull < PULLS[0] or above - below <= _PULL_RESOLUTION * below
        if near_enough or exhausted or step.inside or not step.solved:
            return

        proposal = pull + (1 - step.share) * (pull - previous_pull) / (step.share - previous_share)
        makes_progress = above == np.inf or abs(proposal - pull) < step_before_last / 2
        if not (below <= proposal <= above and makes_progress):
            proposal = above / _PULL_SHRINKAGE if above > _PULL_GROWTH * below else (below + above) / 2
        step_before_last = abs(pull - previous_pull)
        previous_pull = pull
        previous_share = step.share
        pull = min(proposal, _PULL_GROWTH * pull, PULLS[1])
    step.solved = False


@inlined
def _try_pull(
    problem: _Problem, aim: Aim, paths: Paths, number: int, pull: float, target: float, whole_fall: float
) -> None:
    """Fill a path's step for one pull, starting from its last trial."""
    path = paths.state[number]
    step = paths.step[number]
    coef = paths.coef[number]
    trial = paths.trial[number]
    size = len(coef)
    _write_penalty(problem, coef, pull, target)
    status, penalised_loss = _minimise_from(problem, trial)
    loss = _without_penalty(problem, penalised_loss, coef)

    fall = 0.0
    for term in range(size + 1):
        moved = 0.0
        for j in range(size):
            moved += problem.columns[j, term] * (trial[j] - coef[j])
        fall -= moved**2 / 2
        if term == size:
            fall += moved * target

    step.pull = pull
    step.force = pull * _model_slope(problem, coef, trial, target)
    step.solved = status == SOLVED
    step.excess = max(loss - problem.least_loss, 0.0)
    step.model = path.value - path.slope * fall
    if path.goal == ZERO:
        step.share = 1 - step.model / aim.zero_scale
    else:
        step.share = math.sqrt(step.excess / aim.level)
    step.inside = step.share < 1 - aim.precise and fall >= _NEARLY_MINIMAL * whole_fall


@inlined
def _without_penalty(problem: _Problem, penalised_loss: float, centre: Floats) -> float:
    """Return the loss alone at the point that was just reached."""
    data = problem.data
    penalty = 0.0
    for term in range(len(data.root) - len(centre) - 1, len(data.root)):
        penalty += (dot(data.root[term], problem.work.point) - data.shift[term]) ** 2 / 2
    if penalty <= _LARGEST_PENALTY:
        return penalised_loss - penalty

    _write_penalty(problem, centre, 0.0, 0.0)
    no_steps = 0
    _, loss, _ = minimise(data, problem.work, problem.kinks, np.inf, 0.0, no_steps, False, 0.0, np.inf)
    return loss


@inlined
def _model_slope(problem: _Problem, centre: Floats, point: Floats, target: float) -> float:
    """Return the length of the model's gradient at a point, over that at its centre."""
    size = len(centre)
    square = 0.0
    for i in range(size):
        entry = -problem.columns[i, size] * target
        for j in range(size):
            entry += problem.precision[i * size + j] * (point[j] - centre[j])
        square += entry * entry
    return math.sqrt(square)


@inlined
def _write_penalty(problem: _Problem, centre: Floats, pull: float, target: float) -> None:
    """Make the last terms of the prior the pull times the model, whose moves start from `centre`."""
    data = problem.data
    size = len(centre)
    first_term = len(data.root) - size - 1
    weight = math.sqrt(pull)
    for term in range(size + 1):
        shift = target if term == size else 0.0
        for j in range(size):
            data.root[first_term + term, j] = weight * problem.columns[j, term]
            shift += problem.columns[j, term] * centre[j]
        data.shift[first_term + term] = weight * shift

    prior = problem.work.curvature.prior
    for i in range(size):
        for j in range(size):
            prior[i, j] = problem.fixed_prior[i, j] + pull * problem.precision[i * size + j]


@inlined
def _minimise_from(problem: _Problem, coef: Floats) -> tuple[int, float]:
    """Replace `coef` by the minimum of the penalised loss. Return the status and that loss."""
    work = problem.work
    start = coef
    max_iterations = WARM_ITERATIONS
    # Where probabilities are 0 and 1 the Hessian vanishes, so a failed start is followed by the origin.
    for _ in range(2):
        for j in range(len(coef)):
            work.point[j] = start[j]
        work.damping[0] = 0.0
        status, loss, _iterations = minimise(
            problem.data, work, problem.kinks, np.inf, problem.tolerance, max_iterations, False, 0.0, np.inf
        )
        if status == SOLVED:
            break
        start = problem.origin
        max_iterations = MAX_ITERATIONS
    for j in range(len(coef)):
        coef[j] = work.point[j]
    return status, loss
