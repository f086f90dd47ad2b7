"""How one column moves a row's features: along a line, by a *score* that rises with the column.

The score is the column itself, or a transform of it such as its logarithm. It is scaled to run from -1 to 1
over the training rows.
"""

from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.messages import quote
from evsolve.errors import InputError
from evsolve.inference.effects.columns import Feature

_CHECKED_VALUES = 65
_OFF_THE_LINE = 1e-8  # of a feature, relative to its own range
_FURTHEST = 1e60  # in ranges of the column: a value beyond it counts as infinite
_GROWTH = 8.0  # of the steps that look for a bracket
_BISECTIONS = 400
_RESOLUTION = 1e-13
_NUDGE = 1e-6  # the relative step by which the score is seen to rise


class Inverse(NamedTuple):
    """The column's value at a score, or the end of its domain if no value has that score."""

    value: float
    is_reached: bool


class Score:
    """The features of one row as `origin + score * direction`, while one of its columns varies."""

    def __init__(self, feature: Feature, row: Floats) -> None:
        self._feature = feature
        self._row = row
        observed = feature.observed
        self._low = float(observed.min())
        self._high = float(observed.max())
        name = quote(feature.name)
        if not feature.is_continuous or self._low == self._high:
            raise InputError(f"An effective value needs a number that varies, and {name} is not one.")

        features = self._features(np.linspace(self._low, self._high, _CHECKED_VALUES))
        self.origin = (features[0] + features[-1]) / 2
        self.direction = (features[-1] - features[0]) / 2
        ranges = np.ptp(features, axis=0)
        if not ranges.any():
            raise InputError(f"With the other features as they are held, {name} has no part in the model.")
        self._leading = int(np.abs(self.direction).argmax())
        if not (self.direction.any() and self._is_line(features, ranges)):
            raise InputError(
                f"{name} enters the model through a curve, which can reach a probability more than once. "
                "An effective value needs a term that only rises or falls, like the column or its logarithm."
            )

    def inverse(self, score: float) -> Inverse:
        """Return the column's value at a score, on the transform's branch that holds the training rows."""
        sign = 1.0
        inside = self._low
        if score < -1:
            sign = -1.0
            inside = self._high
        step = self._high - self._low

        while self._falls_short(inside + sign * step, inside, sign, score):
            inside += sign * step
            step *= _GROWTH
            if step > _FURTHEST * (self._high - self._low):
                return Inverse(sign * np.inf, is_reached=bool(np.isinf(score)))

        outside = inside + sign * step
        for _ in range(_BISECTIONS):
            middle = (inside + outside) / 2
            if abs(outside - inside) <= _RESOLUTION * abs(middle):
                break
            if self._falls_short(middle, inside, sign, score):
                inside = middle
            else:
                outside = middle
        else:  # only towards zero can so many halvings leave digits unsettled
            middle = 0.0
        is_reached = abs(self._scores(np.array([inside]))[0] - score) <= _NUDGE * (1 + abs(score))
        return Inverse(middle, bool(is_reached or np.isinf(score)))

    def _falls_short(self, value: float, inside: float, sign: float, score: float) -> bool:
        """Return whether the transform still exists and rises at a value, and has not reached the score."""
        just_before = value - sign * _NUDGE * min(abs(value - inside), abs(value))
        try:
            with np.errstate(all="ignore"):
                scores = sign * self._scores(np.array([inside, just_before, value]))
        except InputError:
            return False
        return bool(scores[0] <= scores[1] <= scores[2] < sign * score)

    def _is_line(self, features: Floats, ranges: Floats) -> bool:
        """Return whether the features, at rising values of the column, move one way along a line."""
        scores = self._scores_of(features)
        on_line = self.origin + scores[:, None] * self.direction
        rounding = _RESOLUTION * np.abs(self.origin)
        stays_on_line = (np.abs(features - on_line) <= _OFF_THE_LINE * ranges + rounding).all()
        return bool(stays_on_line and (np.diff(scores) >= -_OFF_THE_LINE).all())

    def _features(self, values: Floats) -> Floats:
        variables = self._feature.set_to(self._row.repeat(len(values), axis=0), values)
        return self._feature.evidence.design.matrix(variables)

    def _scores(self, values: Floats) -> Floats:
        return self._scores_of(self._features(values))

    def _scores_of(self, features: Floats) -> Floats:
        return (features[:, self._leading] - self.origin[self._leading]) / self.direction[self._leading]
