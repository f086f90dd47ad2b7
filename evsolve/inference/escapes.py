"""A quick proof that separated data leave a row's probabilities open, where many directions are free.

`Limits.settled` decides that exactly, by a non-negative least-squares problem for each row, whose time grows
with the cube of the free directions. But with many of them nearly every new row has an *escape*, and a few
gradient steps find it. Each escape is checked against every margin, and a row without one stays undecided.
"""

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks, unit_rows
from evsolve.model.fitted import Separation
from evsolve.model.likelihood import Likelihood

FEWEST_FREE = 40  # directions; with fewer, the exact test is as quick
_MARGINS_PER_DIRECTION = 16  # the slowest margins, which shape the metric
_DAMPING = 1e-10  # of the metric, relative to its mean diagonal
_MAX_STEPS = 30
_SPARED = 0.5  # the share of each margin's rise that the steps try to leave
_STEP_SIZE = 0.7  # below 1, since a step can meet margins that it did not count on
_CLEARLY = 1e-5  # the fall of a unit functional along a unit direction that no rounding explains


class Escapes:
    """Seeks free directions that lower a functional and no margin, starting from the separating direction.

    A margin's change is measured against its rate along that direction. The metric is the inverse of the sum
    of their squares, so a step of unit length leaves every margin that shapes it rising.
    """

    def __init__(self, likelihood: Likelihood, separation: Separation) -> None:
        self._direction = separation.direction
        self._margins = likelihood.family.margins(likelihood)
        self._lines, self._places = np.nonzero(separation.vanishing)
        self._rates = self._margins.along(separation.direction)[self._lines, self._places]

        free = separation.free
        slowest = np.argsort(self._rates)[: _MARGINS_PER_DIRECTION * free.shape[1]]
        squares = np.zeros((likelihood.size, likelihood.size))
        for block in row_blocks(len(slowest), likelihood.size, multiple=likelihood.size):
            normals = self._relative_normals(slowest[block])
            squares += normals.T @ normals
        reduced = free.T @ squares @ free
        reduced += _DAMPING * reduced.diagonal().mean() * np.eye(len(reduced))
        self._metric = free @ np.linalg.solve(reduced, free.T)

    def found(self, functionals: Floats, limits: Floats) -> Bools:
        """Return, for each group of (groups, count, size), whether one of them surely has no single limit.

        `limits` are theirs along the separating direction. Only each group's most promising one is tried.
        """
        targets = unit_rows(functionals) * np.sign(limits)[:, :, None]
        rises = targets @ self._direction
        responses = (targets.reshape(-1, len(self._metric)) @ self._metric).reshape(targets.shape)
        spreads = np.sqrt(np.abs(np.vecdot(targets, responses)))
        distances = np.divide(rises, spreads, out=np.full_like(rises, np.inf), where=spreads > 0)

        found = np.zeros(len(targets), bool)
        for group, nearest in enumerate(distances.argmin(axis=1)):
            if np.isfinite(distances[group, nearest]):
                found[group] = self._can_lower(targets[group, nearest], responses[group, nearest])
        return found

    def _can_lower(self, target: Floats, response: Floats) -> bool:
        """Return whether an escape is found among the moves that cancel the target's rise.

        The steps, with Nesterov's momentum, lessen the squares of what margins lose beyond their spare half.
        """
        cancelling = response / (target @ response)
        move = -(target @ self._direction) * cancelling
        previous = move
        for count in range(_MAX_STEPS):
            ahead = move + count / (count + 3) * (move - previous)
            changes = self._relative_changes(ahead)
            restored = ahead - changes.min() * self._direction  # which lowers no margin
            if target @ restored < -_CLEARLY * np.linalg.norm(restored):
                return True

            (pressed,) = np.nonzero(changes < -_SPARED)
            pressed = pressed[np.argsort(changes[pressed])[: len(move)]]
            normals = self._relative_normals(pressed)
            gradient = (changes[pressed] + _SPARED) @ normals
            step = self._metric @ gradient
            step -= (target @ step) * cancelling
            curvature = np.square(normals @ step).sum()
            if not curvature > 0:
                return False
            previous = move
            move = ahead - _STEP_SIZE * (gradient @ step) / curvature * step
        return False

    def _relative_changes(self, move: Floats) -> Floats:
        return self._margins.along(move)[self._lines, self._places] / self._rates

    def _relative_normals(self, chosen: Ints) -> Floats:
        return self._margins.normals(self._lines[chosen], self._places[chosen]) / self._rates[chosen, None]
