"""The regular model that separated data leave, where the classes still overlap.

If no free direction moves a row's logits, the vanishing probabilities can go to zero whatever is asked of
those logits. The row's problems are then those of a fit that has a maximum, and get its quicker solver.
"""

from dataclasses import replace

import numpy as np

from evsolve._util.arrays import Bools, Floats, row_blocks
from evsolve.model.fitted import Fit

_UNMOVED = 1e-12  # the share of a row's logits that rounding can put along the free directions
_PUSH = 1e4  # along the separating direction; the logits then keep eleven decimals
_OUT_OF_REACH = 300.0  # standard errors between a vanished probability and one that counts
_SAME_LOSS = 5e-9


def in_overlap(fit: Fit, features: Floats) -> Bools:
    """For each encoded row, whether the data determine all its logits."""
    assert fit.separation is not None
    found, likelihood = np.zeros(len(features), dtype=bool), fit.likelihood
    if fit.separation.free.shape[1] < likelihood.size:
        for block in row_blocks(len(features), likelihood.n_classes * likelihood.size, fewest=1):
            maps = fit.logit_maps(features[block])
            moved = np.linalg.norm(maps @ fit.separation.free, axis=2)
            found[block] = (moved <= _UNMOVED * np.linalg.norm(maps, axis=2)).all(axis=1)
    return found


def overlap_fit(fit: Fit) -> Fit | None:
    """The fit with its free directions pinned far out; None where rounding would show in the answers."""
    likelihood, separation = fit.likelihood, fit.separation
    assert separation is not None
    if likelihood.anchor_loss or not likelihood.smooth:
        return None
    coef, pins = fit.coef + _PUSH * separation.direction, separation.free.T * likelihood.total_weight**0.5
    pinned = likelihood.with_penalty(pins, pins @ coef)
    loss = pinned.loss_and_gradient(coef)[0]
    regular = replace(fit, likelihood=pinned, coef=coef, loss=loss, separation=None)
    if not (abs(loss - fit.loss) < _SAME_LOSS and regular.regular):
        return None
    margins = likelihood.family.margins(likelihood)
    room = margins.values(coef) / margins.lengths[:, None]
    greatest_error = np.sqrt(2 * np.linalg.norm(regular.covariance))  # of a margin, for each unit of length
    return regular if room[separation.vanishing].min() > _OUT_OF_REACH * greatest_error else None
