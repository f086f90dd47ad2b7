"""The value of a column at which a class has a given probability, such as the median effective dose.

With the logit a + b t at the score t, the value is t = (q - a) / b for the probability's own logit q. Holding
it is the linear constraint a + b t = q, so its excess is a profile's. Write t = tan(angle): the angles are a
circle on which t passes through infinity, and those that are possible enough are one arc of it. The arc is
an interval of t unless it holds infinity, which it does just if the slope may be zero (Fieller, 1954).
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
from evsolve._util.checks import checked_range
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.inference.effects.columns import Feature, held_row
from evsolve.inference.effects.results import labelled
from evsolve.inference.effects.scores import Score
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.profiles.cut import Cut
from evsolve.inference.profiles.level import Excess, find_level
from evsolve.inference.profiles.profile import Profile

_LEAST_PROBABILITY = 1e-9
_DIFFERENCE_STEP = 1e-3  # in logits, for the gradient of the joint excess
_FIRST_ANGLE = 0.1
_AT_INFINITY = 1e-6  # an angle so near to the vertical stands for an infinite score


class _Set(NamedTuple):
    """The values from `lower` to `upper`, but for any that lie strictly inside the gap."""

    lower: float
    upper: float
    gap_lower: float = np.nan
    gap_upper: float = np.nan


def effective_values(model: FittedModel, cut: Cut, column: Any, probability: Any, hold: Any) -> pd.DataFrame:
    """Return the table that the estimators' `effective_value` describes."""
    model = model.in_columns("An effective value")
    model.fixed_fit("An effective value")
    family = model.fit.family
    if family.n_outcomes > 2:
        raise InputError(
            "An effective value needs two classes or an ordinal model: among several unordered classes, "
            "one can reach a probability more than once."
        )
    probabilities = _checked_probabilities(probability)
    feature = Feature.named(model.evidence, column)
    row, held = held_row(feature, hold)
    score = Score(feature, row)

    records = []
    for threshold, label in enumerate(model.classes.tolist()[1:]):
        for each in probabilities:
            ratio = _Ratio(model, score, threshold, float(family.link.quantile(each)))
            cells = _in_user_units(score, ratio.estimate(), ratio.possible_set(cut.excess))
            records.append({"probability": each, "class": label, **cells})
    table = labelled(records, cut)
    table.attrs["hold"] = held
    return table


def _checked_probabilities(probability: Any) -> list[float]:
    listed = list(probability) if np.ndim(probability) else [probability]
    if not listed:
        raise InputError(message("{} must hold at least one number.", option("probability")))
    return [checked_range("probability", each, _LEAST_PROBABILITY, 1, reached=False) for each in listed]


def _in_user_units(score: Score, estimate: float, scores: _Set) -> dict[str, Any]:
    """Return the cells of a line, with a name for the shape of its set."""
    cells: dict[str, Any] = {"estimate": np.nan}
    if not np.isnan(estimate):
        value, is_reached = score.inverse(estimate)
        if is_reached:
            cells["estimate"] = value
    for name, end in scores._asdict().items():
        cells[name] = np.nan if np.isnan(end) else score.inverse(end).value

    n_infinite = np.count_nonzero(np.isinf([scores.lower, scores.upper]))
    cells["shape"] = ("interval", "half-line", "whole line")[n_infinite]
    if not np.isnan(scores.gap_lower):
        cells["shape"] = "two half-lines"
    return cells


class _Ratio:
    """The score at which the logit of one threshold has a value."""

    def __init__(self, model: FittedModel, score: Score, threshold: int, logit: float) -> None:
        self._solver = model.profile_solver()
        self._logit = logit
        fit = model.fit
        family = fit.family
        # As functionals in the user's units: the logit a at the score 0, and its slope b.
        self._intercept = family.queries(np.append(1.0, score.origin)[None])[threshold]
        self._slope = fit.likelihood.layout.pad(np.append(0.0, score.direction)[None])[0]

        rows = np.array([score.origin, score.origin + score.direction])
        at_origin, at_one = fit.queries(rows)[threshold :: family.n_queries]
        self._internal = np.array([at_origin, at_one - at_origin])
        intercept, slope = self._internal @ fit.coef
        self._fitted_angle = float(np.arctan2(logit - intercept, slope))

    def estimate(self) -> float:
        """Return the most plausible score: ±inf if it diverges, and NaN if the data leave it open."""
        slope = self._profile(self._slope).estimate()
        separation = self._solver.fit.separation
        if np.isinf(slope) and separation is not None:
            # The curve becomes a step. Its place is known only if the logit stays finite at some score.
            intercept_rate, slope_rate = self._internal @ separation.direction
            step = float(-intercept_rate / slope_rate)
            at_step = self._profile(self._intercept + step * self._slope).estimate()
            return step if np.isfinite(at_step) else np.nan
        if slope == 0:
            return np.nan
        return (self._logit - self._profile(self._intercept).estimate()) / slope

    def possible_set(self, level: float) -> _Set:
        """Return the scores whose excess is at most the level."""
        worst = self._least_possible_angle(level)
        if worst is None:
            return _Set(-np.inf, np.inf)
        to_worst = (worst - self._fitted_angle) % np.pi
        signs = np.array([-1.0, 1.0])

        def excess_at(sides: Ints, turns: Floats) -> Excess:
            angles = self._fitted_angle + signs[sides] * turns
            return Excess(np.array([self._excess(np.tan(angle)) for angle in angles]))

        limits = np.array([np.pi - to_worst, to_worst])
        turns = find_level(excess_at, level, np.minimum(limits / 2, _FIRST_ANGLE), limits)
        first, last = self._fitted_angle + signs * turns
        lower = -np.inf if abs(np.cos(first)) < _AT_INFINITY else float(np.tan(first))
        upper = np.inf if abs(np.cos(last)) < _AT_INFINITY else float(np.tan(last))
        holds_infinity = np.cos(first) * np.cos(last) < 0 and np.isfinite([lower, upper]).all()
        if holds_infinity:
            return _Set(-np.inf, np.inf, gap_lower=upper, gap_upper=lower)
        return _Set(lower, upper)

    def _least_possible_angle(self, level: float) -> float | None:
        """Return the angle of greatest excess, or None if even that is within the level.

        Every score's constraint admits a level curve, a = q and b = 0. The worst is the one that touches the
        contour of the joint profile of (a, b) there, so its normal (1, t) is that profile's gradient.
        """
        joint = Profile(self._solver, [1, 1], np.array([self._intercept, self._slope]), baseline=0)
        level_curve = np.array([[self._logit, 0.0]])
        if joint.rank < 2 or joint.excess(level_curve, enough=np.inf).item() <= level:
            return None
        moves = _DIFFERENCE_STEP * np.eye(2)
        above = joint.excess(level_curve + moves, enough=np.inf)
        below = joint.excess(level_curve - moves, enough=np.inf)
        in_intercept, in_slope = above - below
        return float(np.arctan2(in_slope, in_intercept))

    def _excess(self, score: float) -> float:
        profile = self._profile(self._intercept + score * self._slope)
        return profile.excess(np.array([[self._logit]]), enough=np.inf).item()

    def _profile(self, functional: Floats) -> Profile:
        return Profile(self._solver, [1], functional[None], baseline=0)
