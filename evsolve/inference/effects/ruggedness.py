"""Whether an effect can have very many local extremes.

Far out along a direction that the data leave loose, each row's probability is 0 or 1. If the rows can be
turned one by one, an extreme turns them all. Otherwise each set that can turn together is a local extreme.
"""

import numpy as np

from evsolve._util.arrays import Floats, unit_rows
from evsolve.model.fitted import Fit

_LOOSE_CURVATURE = 4e-3  # under which a 95% interval reaches 30 logits to each side
_NO_MOVE = 0.01  # of a unit query's logit, along a unit direction
_SAME_LINE = 1 - 1e-4  # a cosine


def is_rugged(fit: Fit, queries: Floats) -> bool:
    """Return whether the queries' logits move along more lines than there are loose directions."""
    curvatures, axes = np.linalg.eigh(fit.information)
    loose = axes[:, curvatures < _LOOSE_CURVATURE]
    n_loose = loose.shape[1]
    if n_loose < 2:
        return False

    by_block = loose.reshape(fit.likelihood.blocks, fit.likelihood.rank, n_loose)
    moves = (unit_rows(queries) @ by_block).reshape(-1, n_loose)
    lines = unit_rows(moves[np.linalg.norm(moves, axis=1) > _NO_MOVE])
    for _ in range(n_loose):
        if len(lines):
            lines = lines[np.abs(lines @ lines[0]) < _SAME_LINE]
    return len(lines) > 0
