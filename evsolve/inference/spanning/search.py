"""Choose l2 and a kernel's gamma by leave-one-out scores, from few fits."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.progress import Progress, report_step
from evsolve.errors import SolverError
from evsolve.inference.spanning.scores import GramScorer, Point
from evsolve.inference.tuning import L2_WITHOUT_EVIDENCE, LeftOut, best_penalty, penalty_grid, rows_to_score
from evsolve.model.priors import Prior
from evsolve.model.training import TrainingSet
from evsolve.tables.span.coordinates import ComparedRows

_EXACT_FIT = 1e-12  # a tolerance for each observation, at which the choice is that of fits on the columns
_ROUGH_FIT = 0.05  # a tolerance for the whole loss, where the search itself is coarse
_ROUGH_FIT_EACH = 5e-4  # for each observation, where they are few


class Place(NamedTuple):
    """Where the search for a kernel's settings stands, in exponents of ten.

    The best variance changes little with gamma, whereas the best l2 does.
    """

    gamma: float  # as a multiple of the inverse of the rows' typical distance
    variance: float  # the prior variance of a logit over the rows, which gives l2


class Axis(NamedTuple):
    """How one field of a `Place` is searched."""

    name: str
    lowest: float
    highest: float
    moderated: bool
    least_gain: float  # in the sum of log probabilities, for which a stride is worth taking

    def moved(self, place: Place, distance: float) -> Place:
        return place._replace(**{self.name: getattr(place, self.name) + distance})

    def contains(self, place: Place) -> bool:
        return bool(self.lowest <= getattr(place, self.name) <= self.highest)


_VARIANCE = Axis("variance", -3.0, 4.0, moderated=True, least_gain=0.1)
# Moderation punishes the ignorance that a narrow kernel rightly has, and would nearly always choose a kernel
# so wide that the model is linear. So widths are compared by their plain probabilities.
_GAMMA = Axis("gamma", -2.0, 2.5, moderated=False, least_gain=0.5)
_START = Place(gamma=-0.25, variance=1.0)
_STRIDE = 0.5
_FINE_STRIDE = 0.125


def with_linear_penalty(
    training: TrainingSet, prior: Prior, compared: ComparedRows, moderated: bool, progress: Progress = None
) -> Prior:
    """Return what `tuning.tuned` returns for the columns, given the rows' inner products."""
    if prior.l2:
        return prior
    least_l2 = compared.least_l2(None)
    scored = rows_to_score(training, prior)
    if scored is None:
        return replace(prior, l2=max(L2_WITHOUT_EVIDENCE, least_l2))
    penalties = penalty_grid(compared.scaling.variances, prior.standardize)
    penalties = np.unique(np.maximum(penalties, least_l2))[::-1]
    scorer = GramScorer(scored, _EXACT_FIT * scored.weights.sum())
    predictions = _left_out_along(scorer, compared.gram(None), penalties, progress)
    scores = (left_out.score(moderated) for left_out in predictions)
    return replace(prior, l2=best_penalty(penalties, scores, training))


def _left_out_along(
    scorer: GramScorer, gram: Floats, penalties: Floats, progress: Progress
) -> Iterator[LeftOut]:
    """Yield the left-out predictions at each penalty, starting each fit from the one before."""
    point = scorer.flat
    for penalty in penalties:
        left_out, point = scorer.leave_out(gram / penalty, point)
        report_step(progress)
        yield left_out


def with_kernel_settings(
    training: TrainingSet, prior: Prior, compared: ComparedRows, progress: Progress = None
) -> Prior:
    """Return the prior with whichever of l2 and gamma are still open chosen."""
    gamma_is_open = prior.gamma is None and compared.kernel.has_gamma
    axes = []
    if not prior.l2:
        axes.append(_VARIANCE)
    if gamma_is_open:
        axes.append(_GAMMA)
    if gamma_is_open and not prior.l2:
        axes.append(_VARIANCE)  # again, at the gamma that was chosen
    if not axes:
        return prior

    settings = _Settings(prior, compared)
    place = _START
    scored = rows_to_score(training, prior)
    if scored is not None:
        tolerance = min(_ROUGH_FIT, _ROUGH_FIT_EACH * scored.weights.sum())
        place = _Climb(settings, GramScorer(scored, tolerance), progress).summit(axes)
    gamma = settings.gamma_at(place)
    return replace(prior, gamma=gamma, l2=settings.l2_at(place, settings.centred_gram(gamma)))


class _Settings:
    """Translates a place in the search into gamma and l2. Those that the user gave stay as they are."""

    def __init__(self, prior: Prior, compared: ComparedRows) -> None:
        self.compared = compared
        self._prior = prior
        self._shares = compared.weights / compared.weights.sum()
        self._typical_size = compared.kernel.typical_size(compared.compared, self._shares) or 1.0

    def gamma_at(self, place: Place) -> float | None:
        if self._prior.gamma is not None or not self.compared.kernel.has_gamma:
            return self._prior.gamma
        return 10**place.gamma / self._typical_size

    def centred_gram(self, gamma: float | None) -> Floats:
        """Return the Gram matrix less its constant part, which the intercepts absorb."""
        gram = self.compared.gram(gamma)
        means = gram @ self._shares
        centred = gram - means
        centred -= (means - self._shares @ means)[:, None]
        return centred

    def l2_at(self, place: Place, gram: Floats) -> float:
        """Return l2, given the `centred_gram` of the place's gamma."""
        if self._prior.l2:
            return self._prior.l2
        variance_at_one = self._shares @ gram.diagonal()
        l2 = variance_at_one / 10**place.variance
        return float(max(l2, self.compared.least_l2(self.gamma_at(place)))) or L2_WITHOUT_EVIDENCE


class _Climb:
    """Climbs the score along one axis after another, and remembers every fit that it makes."""

    def __init__(self, settings: _Settings, scorer: GramScorer, progress: Progress) -> None:
        self._settings = settings
        self._scorer = scorer
        self._progress = progress
        self._left_out: dict[Place, LeftOut] = {}
        self._scores: dict[tuple[Place, Axis], float] = {}
        self._fits: dict[Place, Point] = {}

    def summit(self, axes: list[Axis]) -> Place:
        """Return the place that a climb along each axis in turn reaches, refined between the strides."""
        place = _START
        offsets = {}
        for axis in axes:
            place = self._best_along(place, axis)
            offsets[axis] = self._offset_of_peak(place, axis)
        for axis, offset in offsets.items():
            place = axis.moved(place, offset)
        return place

    def _best_along(self, place: Place, axis: Axis) -> Place:
        """Stride along an axis for as long as the score rises, in whichever direction it does."""
        score = self._score(place, axis)
        for stride in (_STRIDE, -_STRIDE):
            further = axis.moved(place, stride)
            while axis.contains(further):
                further_score = self._score(further, axis)
                if not further_score > score + axis.least_gain:
                    break
                place = further
                score = further_score
                further = axis.moved(place, stride)
        return place

    def _offset_of_peak(self, place: Place, axis: Axis) -> float:
        """Return how far from a place the parabola through it and its neighbours is highest, within reach."""
        neighbours = [axis.moved(place, -_STRIDE), axis.moved(place, _STRIDE)]
        if not all(neighbour in self._left_out for neighbour in neighbours):
            return 0.0
        below, above = (self._score(neighbour, axis) for neighbour in neighbours)
        curvature = 2 * self._score(place, axis) - below - above
        if not curvature > axis.least_gain:
            return 0.0
        offset = np.clip(_STRIDE * (above - below) / (2 * curvature), -_STRIDE, _STRIDE)
        return _FINE_STRIDE * round(offset / _FINE_STRIDE)

    def _score(self, place: Place, axis: Axis) -> float:
        """Return the score by which this axis judges a place."""
        if place not in self._left_out:
            gamma = self._settings.gamma_at(place)
            gram = self._settings.centred_gram(gamma)
            l2 = self._settings.l2_at(place, gram)
            if l2 < self._settings.compared.least_l2(gamma):
                return -np.inf
            start = self._nearest_fit(place)
            try:
                self._left_out[place], self._fits[place] = self._scorer.leave_out(gram / l2, start)
            except SolverError:  # a penalty too weak to fit under is not one to choose
                return -np.inf
            report_step(self._progress)
        if (place, axis) not in self._scores:
            self._scores[place, axis] = self._left_out[place].score(axis.moderated)
        return self._scores[place, axis]

    def _nearest_fit(self, place: Place) -> Point:
        if not self._fits:
            return self._scorer.flat
        nearest = min(self._fits, key=lambda other: math.dist(place, other))
        return self._fits[nearest]
