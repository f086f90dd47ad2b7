"""The fit of a wide, smooth model, by Newton steps that conjugate gradients solve without a Hessian.

One Hessian is formed at the end. Its inverse confirms the minimum, and is the covariance of the fit.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from evsolve._util.arrays import Floats
from evsolve._util.progress import Progress, report_step
from evsolve.model.inversion import InverseHessian, invert_hessian
from evsolve.model.kernels import Evaluation
from evsolve.model.likelihood import Likelihood

# A round of steps may cost about as much as two Hessians.
_PARAMETERS_PER_PRODUCT = 16  # with one block, whose products wait for memory
_SHARING_BLOCKS = 4  # up to so many blocks share one pass over the design for nothing
_FEWEST_PRODUCTS = 40

_MOST_HESSIANS = 6
_LOOSEST_SOLVE = 0.3  # the residual that conjugate gradients may leave, relative to the gradient
_SUFFICIENT_DECREASE = 1e-4  # the share of the predicted gain that a step must deliver
_LEAST_CURVATURE = 1e-9  # for each unit of weight, in the preconditioner
_MOST_HALVINGS = 30
_LONGEST_LOGIT_MOVE = 10.0  # in one step: further on, probabilities of 0 and 1 would leave no curvature
_LOSS_ROUNDING = 1e-14  # relative to the loss plus the total weight
_SETTLED_LOGIT_MOVE = 1e-8  # a step that moves no logit further changes the Hessian by less than this share
_NOISY_LOGIT_MOVE = 1e-6  # under a very weak penalty, the gradient's rounding alone can give such steps
_NOISY_SHRINKAGE = 0.1  # a true Newton step so short is followed by a far shorter one

Preconditioner = Callable[[Floats], Floats]


class Approach(NamedTuple):
    """The point that the steps reached. If it is confirmed as the minimum, it has the inverse Hessian."""

    coef: Floats
    inverse: InverseHessian | None


def approach_minimum(likelihood: Likelihood, start: Floats, patient: bool, progress: Progress) -> Approach:
    """Minimise a smooth loss without bounds, for as long as that is cheaper than steps on the full Hessian.

    With `patient`, slow steps go on under the inverse of a Hessian as their preconditioner. That is for a
    loss which is known to have a minimum.
    """
    shared = min(likelihood.blocks, _SHARING_BLOCKS)
    products = max(likelihood.size * shared // _PARAMETERS_PER_PRODUCT, _FEWEST_PRODUCTS)
    if not patient:  # the alternative may be dozens of Hessians, as on separated data
        products = max(products, likelihood.size * _SHARING_BLOCKS // _PARAMETERS_PER_PRODUCT)
    coef, settled = _descend(likelihood, start, None, products, progress)
    if not settled and not patient:
        return Approach(coef, None)

    for _ in range(_MOST_HESSIANS):
        inverse = invert_hessian(likelihood.hessian(coef, progress), progress)
        if not inverse.covariance.size:
            break
        step = _newton_step(likelihood, coef, inverse.covariance)
        if _is_last_step(likelihood, coef, step, inverse.covariance):
            return Approach(coef + step, inverse)
        if not patient:
            break
        coef, _ = _descend(likelihood, coef, inverse.covariance, products, progress)
        del inverse  # so that two large matrices are never held at once
    return Approach(coef, None)


def _newton_step(likelihood: Likelihood, coef: Floats, covariance: Floats) -> Floats:
    _, gradient = likelihood.loss_and_gradient(coef)
    return -(covariance @ gradient)


def _is_last_step(likelihood: Likelihood, coef: Floats, step: Floats, covariance: Floats) -> bool:
    """Return whether a Newton step is too short to matter, or as short as rounding lets steps become."""
    move = _logit_move(likelihood, step)
    if move <= _SETTLED_LOGIT_MOVE:
        return True
    if not move <= _NOISY_LOGIT_MOVE:
        return False
    following = _newton_step(likelihood, coef + step, covariance)
    return _logit_move(likelihood, following) > _NOISY_SHRINKAGE * move


def _rough_inverse(likelihood: Likelihood, evaluation: Evaluation) -> Preconditioner:
    """Return about the inverse Hessian, taking every row and class to have the same curvature.

    The columns are whitened already. What remains is the balance between the rows and the ridge in each
    column, and the correlation between blocks that a baseline class brings.
    """
    blocks = likelihood.blocks
    intercepts = np.arange(1.0, blocks + 1)
    probe = np.zeros((blocks, likelihood.rank))
    probe[:, 0] = intercepts
    along_probe = probe.ravel() @ likelihood.hessian_times(probe.ravel(), evaluation)
    spread = intercepts @ intercepts - likelihood.packed.centring * intercepts.sum() ** 2
    of_rows = max(along_probe / spread, _LEAST_CURVATURE * likelihood.total_weight)

    ridge = likelihood.packed.ridge
    of_ridge = np.einsum("jt,jt->j", ridge, ridge)
    share_of_rows = np.maximum(1 - of_ridge / likelihood.total_weight, 0.0)
    diagonal = of_rows * share_of_rows + of_ridge

    def precondition(gradient: Floats) -> Floats:
        by_block = gradient.reshape(blocks, -1) / diagonal
        return (by_block + by_block.sum(axis=0)).ravel()

    return precondition


def _descend(
    likelihood: Likelihood, coef: Floats, inverse: Floats | None, products: int, progress: Progress
) -> tuple[Floats, bool]:
    """Take steps for so many products with the Hessian. Return the point, and whether it has settled.

    `inverse` is that of a Hessian nearby, if one has been formed.
    """
    shape = (likelihood.size, likelihood.size)
    evaluation = likelihood.new_evaluation()
    products_left = products

    def product(vector: Floats) -> Floats:
        nonlocal products_left
        products_left -= 1
        return likelihood.hessian_times(vector, evaluation)

    hessian = LinearOperator(shape, product, dtype=float)
    loss, gradient = likelihood.loss_and_gradient(coef, evaluation)
    residual = _LOOSEST_SOLVE
    previous_move = np.inf
    while products_left > 0:
        # 1. Solve for the step.
        precondition = _rough_inverse(likelihood, evaluation) if inverse is None else inverse.dot
        preconditioner = LinearOperator(shape, precondition, dtype=float)
        with np.errstate(all="ignore"):  # on separated data the curvature can vanish
            step, unfinished = cg(hessian, -gradient, rtol=residual, maxiter=products_left, M=preconditioner)
            move = _logit_move(likelihood, step)
        if not math.isfinite(move):
            break
        if move <= _SETTLED_LOGIT_MOVE:
            return coef + step, not unfinished
        if inverse is not None and previous_move <= move <= _NOISY_LOGIT_MOVE:
            break
        previous_move = move

        # 2. Shorten it until it gains enough.
        step *= min(1.0, _LONGEST_LOGIT_MOVE / move)
        slope = gradient @ step
        rounding = _LOSS_ROUNDING * (loss + likelihood.total_weight)
        for _ in range(_MOST_HALVINGS):
            new_loss, gradient = likelihood.loss_and_gradient(coef + step, evaluation)
            if new_loss <= loss + _SUFFICIENT_DECREASE * slope + rounding:
                break
            step /= 2
            slope /= 2
        else:
            break
        coef = coef + step
        loss = new_loss
        residual = _next_residual(residual, move)
        report_step(progress)
    return coef, False


def _next_residual(residual: float, move: float) -> float:
    """Return how exactly to solve the next step: better as steps shrink, but no better than settles them."""
    next_move = move * max(residual, move)
    enough = _LOOSEST_SOLVE * _SETTLED_LOGIT_MOVE / next_move
    return min(max(math.sqrt(move), enough), _LOOSEST_SOLVE)


def _logit_move(likelihood: Likelihood, step: Floats) -> float:
    """Return the most that a step changes a logit of a training row."""
    changes = step.reshape(likelihood.blocks, -1) @ likelihood.packed.design
    return float(np.abs(changes).max())
