"""The adjusted probability along a feature, with its likelihood band and the observed shares."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.messages import position_of
from evsolve.errors import InputError
from evsolve.inference.effects.columns import FEW_VALUES, Feature
from evsolve.inference.effects.report import UNSETTLED, value_text
from evsolve.inference.effects.results import cut_for, is_penalised
from evsolve.inference.effects.table import checked_codes, effects, group_heading, reported_classes
from evsolve.inference.fitted_model import FittedModel, fitted_model
from evsolve.inference.profiles.cut import Cut, percent
from evsolve.reports.plots.parts import (
    add_caption,
    checked_points,
    label,
    panels,
    short,
    use_logarithmic_axis,
)
from evsolve.reports.style import MARKERS, PALETTE, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CURVES = len(PALETTE)
_LINES = ("-", "--", "-.", ":")  # with the markers, they tell groups apart in grey print
_MOST_BINS = 10
_MOST_EXACT_VALUES = 15  # a number with no more distinct values has an observed share at each
_LEAST_BIN = 10  # observations, on average
_LARGEST_MARKER = 55.0  # in square points
_SMALLEST_MARKER = 8.0
_GROUPS_WIDTH = 0.6  # of the space between two levels
_SHARE_OFFSET = 0.4  # of the space between two groups
_CHARACTERS_PER_INCH = 11  # of the axis, beyond which the levels' names are slanted
_LOGARITHMIC_SPREAD = 30.0  # the ratio of the extreme values, from which an axis can be logarithmic
_RARE = 0.25  # below it, the axis of probabilities ends above the highest point rather than at 1


class _Shares(NamedTuple):
    """What was observed in some bins of the feature."""

    codes: Floats  # the middle of each bin
    shares: Floats  # (bins, K)
    weights: Floats


def plot_effects(
    model: Any,
    along: Any,
    values: Any = None,
    *,
    by: Any = None,
    over: Any = None,
    classes: Any = None,
    level: float | None = None,
    possibility: float | None = None,
    dispersion: float | str = 1.0,
    points: int = 31,
    progress: Callable[[int], Any] | None = None,
    axes: Any = None,
) -> list["Axes"]:
    """Plot the adjusted probability along a feature, with its likelihood band and the observed shares.

    A number gives a curve, and a category or a number with two values gives points with intervals.

    Parameters
    ----------
    model : estimator
        A fitted evsolve estimator.
    along : str
        The feature on the horizontal axis.
    values : list, optional
        The levels to show, or the two ends of a number's axis. By default those of the training rows.
    by : str, optional
        A column with at most 8 values, each of which gets its own curve.
    over : array-like or DataFrame, optional
        The rows to average over, as in the model's `effects`. The observed shares are then left out.
    classes : list, optional
        The classes, each of which gets a panel. By default all, but of two only the second.
    level : float, optional
        The confidence level of the band at each value. By default 0.95.
    possibility : float, optional
        In place of `level`, the least possibility inside the band.
    dispersion : float or "auto", default=1.0
        The factor on all variances, as in the model's `summary`.
    points : int, default=31
        The number of values on each curve, from 5 to 500.
    progress : callable, optional
        Called with 1 as each value of each curve is finished.
    axes : array-like of matplotlib.axes.Axes, optional
        The axes to draw on, one for each panel. By default those of a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes
        One panel for each class.

    Examples
    --------
    >>> from evsolve import EvidentialLogisticRegression
    >>> from evsolve.reports import plots
    >>> model = EvidentialLogisticRegression().fit({"dose": [1, 2, 3]}, [2, 10, 18], trials=[20, 20, 20])
    >>> plots.plot_effects(model, "dose", points=5)[0].get_xlabel()
    'dose'
    """
    model = fitted_model(model)
    cut = cut_for(model, Cut.of(level, possibility), dispersion)
    feature = Feature.named(model.evidence, along)
    chosen = chosen_classes(model, classes)
    if by is not None and over is None:
        _check_curve_count(len(np.unique(Feature.named(model.evidence, by).observed)))
    axis = _Axis(feature, values, checked_points(points))
    drawn = panels(len(chosen), axes, (3.6, 3.2))

    at = [feature.value_of(code) for code in axis.codes]
    table = effects(model, cut, along, at, by=by, over=over, progress=progress, classes=chosen)
    groups = [(None, table)] if by is None else list(table.groupby(group_heading(by), sort=False))
    _check_curve_count(len(groups))

    observed = []
    if over is None:
        observed = [_observed_shares(feature, axis, by, group) for group, _ in groups]
    heaviest = max((shares.weights.max() for shares in observed), default=1.0)
    for position, (group, lines) in enumerate(groups):
        for panel, (ax, k) in enumerate(zip(drawn, chosen, strict=True)):
            series = _Series(ax, axis, position, len(groups))
            series.draw_estimates(lines.iloc[panel :: len(chosen)], label(value_text(group)))
            if observed:
                series.draw_shares(observed[position], k, heaviest)

    for ax, k in zip(drawn, chosen, strict=True):
        axis.label(ax)
        ax.set_ylabel(f"Probability of {outcome_label(model, k)}")
        highest = ax.dataLim.ymax
        top = 1.1 * highest if 0 < highest < _RARE else 1.0
        ax.set_ylim(-0.03 * top, 1.03 * top)
    if by is not None:
        drawn[0].legend(title=label(by), frameon=False, fontsize=9, title_fontsize=9, alignment="left")
    add_caption(drawn, _caption(model, cut, table, axis, has_shares=over is None))
    return drawn


def chosen_classes(model: FittedModel, classes: Any) -> list[int]:
    """Return the positions of the user's classes, or of those that a table of effects reports."""
    if classes is None:
        return reported_classes(model)
    if isinstance(classes, str) or not np.iterable(classes):
        classes = [classes]
    return [position_of(each, model.classes.tolist(), "class") for each in classes]


def outcome_label(model: FittedModel, k: int) -> str:
    """Return the name of a class, with that of its column where there is one."""
    name = model.classes.tolist()[k]
    if model.evidence.target is not None:
        return f"{label(model.evidence.target)} = {label(name)}"
    has_trials = np.bincount(model.evidence.source).max() > 1
    if has_trials and model.classes.tolist() == [0, 1]:
        return ("failure", "success")[k]
    if isinstance(name, str):
        return label(name)
    return f"class {label(name)}"


def interval_name(model: FittedModel, cut: Cut) -> str:
    """Return what a caption calls the intervals."""
    kind = "likelihood intervals" if model.mode == "exact" else "intervals from the normal approximation"
    if cut.level is None:
        name = f"{kind} at possibility {cut.possibility:.4g}"
    elif is_penalised(model):
        name = f"nominal {percent(cut.level)} {kind}"
    else:
        name = f"{percent(cut.level)} {kind}"
    if cut.dispersion != 1:
        name += f" (dispersion {cut.dispersion:.3g})"
    return name


class _Axis:
    """The horizontal axis: a range of a number, or some levels side by side."""

    def __init__(self, feature: Feature, values: Any, points: int) -> None:
        self.feature = feature
        observed = np.unique(feature.observed)
        self.is_curve = feature.is_continuous and len(observed) > 2
        self.is_logarithmic = False
        self.codes = observed if values is None else np.array(checked_codes(feature, values))
        if not self.is_curve:
            return
        low = self.codes.min()
        high = self.codes.max()
        if low == high:
            raise InputError("The values of a number must give two different ends for the axis.")
        self.is_logarithmic = bool(low > 0 and _is_geometric(observed))
        spaced = np.geomspace if self.is_logarithmic else np.linspace
        self.codes = spaced(low, high, points)

    def label(self, ax: "Axes") -> None:
        """Write the axis's name and ticks."""
        ax.set_xlabel(label(self.feature.name))
        if self.is_logarithmic:
            use_logarithmic_axis(ax, (self.codes[0], self.codes[-1]))
        if self.is_curve:
            return
        names = [label(value_text(self.feature.value_of(code))) for code in self.codes]
        slant: dict[str, Any] = {}
        inches = ax.bbox.width / ax.figure.dpi
        if len(names) * max(map(len, names)) > _CHARACTERS_PER_INCH * inches:
            slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(names)), names, **slant)
        ax.set_xlim(-0.6, len(names) - 0.4)


def _is_geometric(distinct: Floats) -> bool:
    """Return whether the values, like a series of dilutions, are spread widely and evenly in logarithms."""
    if distinct[0] <= 0 or distinct[-1] < _LOGARITHMIC_SPREAD * distinct[0]:
        return False
    median = np.median(distinct)
    place_in_range = (median - distinct[0]) / (distinct[-1] - distinct[0])
    place_in_logarithms = np.log(median / distinct[0]) / np.log(distinct[-1] / distinct[0])
    return bool(abs(place_in_logarithms - 0.5) < abs(place_in_range - 0.5) / 2)


class _Series:
    """One group's marks in one panel."""

    def __init__(self, ax: "Axes", axis: _Axis, position: int, count: int) -> None:
        self._ax = ax
        self._axis = axis
        self._colour = colour(position)
        self._marker = MARKERS[position]
        self._line = _LINES[position % len(_LINES)]
        self._spacing = _GROUPS_WIDTH / max(count, 2)
        self._offset = (position - (count - 1) / 2) * self._spacing

    def draw_estimates(self, lines: pd.DataFrame, name: str) -> None:
        """Draw the curve and its band, or points and their bars. An open estimate leaves a gap."""
        ax = self._ax
        codes = self._axis.codes
        if self._axis.is_curve:
            ax.fill_between(codes, lines["lower"], lines["upper"], color=self._colour, alpha=0.18, lw=0)
            ax.plot(codes, lines["estimate"], color=self._colour, linestyle=self._line, label=name)
            return
        places = np.arange(len(codes)) + self._offset
        ax.vlines(places, lines["lower"], lines["upper"], color=self._colour, linewidth=1.5)
        ax.plot(places, lines["estimate"], self._marker, color=self._colour, markersize=4.5, label=name)

    def draw_shares(self, observed: _Shares, k: int, heaviest: float) -> None:
        """Draw the observed shares of class k as hollow marks, whose areas grow with their weights."""
        codes = self._axis.codes
        if self._axis.is_curve:
            shown = (observed.codes >= codes[0]) & (observed.codes <= codes[-1])
            places = observed.codes[shown]
        else:
            shown, level = np.nonzero(observed.codes[:, None] == codes)
            places = level + self._offset + _SHARE_OFFSET * self._spacing
        areas = np.maximum(_LARGEST_MARKER * observed.weights[shown] / heaviest, _SMALLEST_MARKER)
        style: dict[str, Any] = {"marker": self._marker, "facecolors": "none", "edgecolors": self._colour}
        self._ax.scatter(places, observed.shares[shown, k], areas, linewidths=0.9, zorder=3, **style)


def _observed_shares(feature: Feature, axis: _Axis, by: Any, group: Any) -> _Shares:
    """Return the classes' shares in one group: at each value, or in bins of about equal weight."""
    training = feature.evidence.training
    rows = np.ones(len(training.weights), bool)
    if by is not None:
        grouping = Feature.named(feature.evidence, by)
        rows = grouping.observed == grouping.code_of(group)
    observed = feature.observed[rows]
    weights = training.weights[rows]

    middles, bins = np.unique(observed, return_inverse=True)
    if axis.is_curve and len(middles) > _MOST_EXACT_VALUES:
        n_observations = max(weights.sum(), len(weights))
        n_bins = int(np.clip(n_observations / _LEAST_BIN, 3, _MOST_BINS))
        edges = np.quantile(observed, np.arange(1, n_bins) / n_bins, weights=weights, method="inverted_cdf")
        _, bins = np.unique(np.searchsorted(edges, observed), return_inverse=True)
        middles = np.bincount(bins, weights * observed) / np.bincount(bins, weights)
    counts = np.zeros((len(middles), training.n_classes))
    np.add.at(counts, (bins, training.codes[rows]), weights)
    totals = counts.sum(axis=1)
    return _Shares(middles, counts / totals[:, None], totals)


def _check_curve_count(count: int) -> None:
    if count > MAX_CURVES:
        raise InputError(f"A plot tells {MAX_CURVES} groups apart at most, and this one would have {count}.")


def _caption(model: FittedModel, cut: Cut, table: pd.DataFrame, axis: _Axis, has_shares: bool) -> str:
    others = [
        short(name) for name in model.encoder.spans if name not in (axis.feature.name, table.columns[0])
    ]
    marks = "Bands: pointwise" if axis.is_curve else "Bars:"
    sentences = [f"{marks} {interval_name(model, cut)}."]
    if has_shares:
        sentences.append("Hollow marks: observed shares, with area by count.")
    if len(others) > FEW_VALUES:
        sentences.append(f"Adjusted for {len(others):,} other features.")
    elif others:
        sentences.append(f"Adjusted for {', '.join(others)}.")
    if table["estimate"].isna().any():
        sentences.append("No estimate is drawn where the data leave it open.")
    if "settled" in table:
        sentences.append(UNSETTLED)
    return " ".join(sentences)
