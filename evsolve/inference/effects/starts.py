"""Random starts for the search of an effect's extremes. The seed is fixed, so results repeat."""

import numpy as np

from evsolve._util.arrays import Floats, unit_rows
from evsolve.model.fitted import Fit

_FIRST_NOISE = (0.1, 3.0)  # relative to the length of the coefficients
_LATER_NOISE = (0.02, 1.0)
_LEAST_SHRINKAGE = 0.05

# Lengths of coefficients.
_TYPICAL_LENGTH = 30.0  # a separated fit is longer only because it was followed so far
_FAR_LENGTHS = (10.0, 1000.0)
_DECIDED_LENGTHS = (100.0, 300.0)  # at least: so long that the other rows stay as they are

_MOST_UNDECIDED = 2  # rows of one start


class Starts:
    """Each method returns `count` rows of coefficients within the model's bounds."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._random = np.random.default_rng(0)

    def directions(self, count: int) -> Floats:
        """Return random unit vectors, which unlike the starts need not be within the bounds."""
        return unit_rows(self._random.normal(size=(count, len(self._fit.coef))))

    def around_fit(self, count: int) -> Floats:
        length = min(float(np.linalg.norm(self._fit.coef)), _TYPICAL_LENGTH)
        return self._scattered(length * unit_rows(self._fit.coef), count, _FIRST_NOISE)

    def near(self, centre: Floats, count: int) -> Floats:
        return self._scattered(centre, count, _LATER_NOISE)

    def far_out(self, count: int) -> Floats:
        """Return points that owe nothing to the fit, at which most probabilities are 0 or 1."""
        lengths = np.geomspace(*_FAR_LENGTHS, count)
        return self.in_domain(lengths[:, None] * self.directions(count))

    def with_rows_undecided(self, centre: Floats, queries: Floats, count: int) -> Floats:
        """Return the points nearest to `centre` at which one or two random queries have logits of zero.

        A row whose probability is 0 or 1 has no gradient, so no path from `centre` itself would turn it.
        """
        blocks = centre.reshape(self._fit.likelihood.blocks, -1)
        points = np.empty((count, len(centre)))
        for point in points:
            n_chosen = self._random.integers(_MOST_UNDECIDED) + 1
            chosen = queries[self._random.choice(len(queries), n_chosen)]
            projection = np.linalg.pinv(chosen) @ chosen
            point[:] = (blocks - blocks @ projection).ravel()

        longest = max(float(np.linalg.norm(centre)), _DECIDED_LENGTHS[1])
        lengths = np.geomspace(_DECIDED_LENGTHS[0], longest, count)
        return self.in_domain(lengths[:, None] * unit_rows(points))

    def in_domain(self, points: Floats) -> Floats:
        """Return the points, each pulled inside the bounds if it breaks one."""
        layout = self._fit.likelihood.layout
        if not layout.has_bounds:
            return points
        inner = np.minimum(self._fit.coef, layout.origin())
        return np.array([layout.pulled_inside(point, inner) for point in points])

    def _scattered(self, centre: Floats, count: int, noise: tuple[float, float]) -> Floats:
        """Return points around `centre`, shrunk towards zero, where probabilities change gradually."""
        length = 1 + np.linalg.norm(centre)
        distances = length * np.geomspace(*noise, count)
        moved = centre + distances[:, None] * self.directions(count)
        least = min(_LEAST_SHRINKAGE, _TYPICAL_LENGTH / length)
        shrinkage = least ** self._random.uniform(size=(count, 1))
        return self.in_domain(shrinkage * moved)
