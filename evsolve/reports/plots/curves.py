"""The possibility distribution of a coefficient or of a probability (Figures 3 and 4 of the paper)."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.errors import InputError
from evsolve.inference.fitted_model import FittedModel, fitted_model
from evsolve.inference.profiles.calibration import Calibrated, Calibration
from evsolve.inference.profiles.cut import Cut
from evsolve.inference.profiles.profile import Profile
from evsolve.inference.profiles.terms import Terms
from evsolve.reports.plots.parts import add_caption, checked_points, label, modes_of, panels
from evsolve.reports.plots.section import Held, Section
from evsolve.reports.style import GREY, axes_or_new, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STYLES: dict[str, dict[str, Any]] = {
    "exact": {"color": colour(0), "linestyle": "-", "label": "exact"},
    "normal": {"color": colour(1), "linestyle": "--", "label": "normal approximation"},
}
_CALIBRATED_COLOUR = colour(2)
_CALIBRATED_POINTS = 25
_COEFFICIENT_TAIL = 0.005  # a coefficient's curve is drawn at least down to this possibility
_PROBABILITY_TAIL = 0.001
_NEAR_PLATEAU = 0.95  # a possibility near the top of a curve that never comes down again
_WIDEST_LOGIT = 14.0
_LONGEST_CLASS_PAIR = 36  # characters, from which a label takes another line
_LONGEST_LABEL_LINE = 40
_NO_LEVEL = "The weights are not counts, so the cut has no confidence level."


def plot_coefficients(
    model: Any,
    coefficients: Sequence[Any] | None = None,
    *,
    baseline: Any = None,
    baseline_levels: Mapping[str, Any] | None = None,
    level: float | None = None,
    possibility: float | None = None,
    points: int = 81,
    calibrated: bool = False,
    simulations: int = 2000,
    axes: Any = None,
) -> list["Axes"]:
    """Plot how possible each value of a coefficient is, in one panel for each coefficient.

    The values at which a curve lies above the dotted line make the coefficient's likelihood interval.

    Parameters
    ----------
    model : estimator
        A fitted evsolve estimator.
    coefficients : list, optional
        The coefficients, at most 30. Each is a term of the model's summary or, where several classes have
        their own coefficients, a pair (class, term). By default all.
    baseline : class label, optional
        The class against which the others are measured. By default the first.
    baseline_levels : mapping, optional
        The baseline level of each category, by column. By default its first level.
    level : float, optional
        The confidence level of the interval that the dotted line marks. By default 0.95.
    possibility : float, optional
        In place of `level`, the possibility at which the line is drawn.
    points : int, default=81
        The number of values on each curve, from 5 to 500.
    calibrated : bool, default=False
        Whether to add the possibility calibrated by simulation, with a band of two standard errors.
    simulations : int, default=2000
        The simulated samples at each value, if `calibrated`.
    axes : array-like of matplotlib.axes.Axes, optional
        The axes to draw on, one for each panel. By default those of a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes
        One panel for each coefficient.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from evsolve import EvidentialLogisticRegression
    >>> from evsolve.reports import plots
    >>> wine = load_wine(as_frame=True)
    >>> model = EvidentialLogisticRegression().fit(wine.data[["alcohol", "malic_acid"]], wine.target + 1)
    >>> axes = plots.plot_coefficients(model, [(2, "alcohol"), (3, "alcohol")], points=11)
    >>> axes[0].get_xlabel()
    'alcohol: 2 against 1'
    """
    model = fitted_model(model)
    cut = Cut.of(level, possibility).given(model.evidence)
    solvers = [model.in_mode(mode).profile_solver() for mode in modes_of(model)]
    terms = model.terms(baseline, baseline_levels)
    calibration = model.calibration(simulations if calibrated else None)
    pairs = _find_coefficients(terms, coefficients)

    drawn = panels(len(pairs), axes, (3.8, 2.7))
    for ax, pair in zip(drawn, pairs, strict=True):
        profiles = [terms.profile(solver, [pair]) for solver in solvers]
        values = _coefficient_values(profiles, cut, points)
        _draw_curves(ax, profiles, values, values, cut)
        if calibration:
            _draw_calibrated(ax, calibration, profiles[0], values, cut)
        if values[0] < 0 < values[-1]:
            ax.axvline(0, color=GREY, linewidth=0.6)
        ax.set_xlabel(coefficient_label(model, terms, *pair))
        ax.locator_params(axis="x", nbins=6)
    _add_legend(drawn[0], fontsize=7.5 if len(drawn) > 1 else 9)
    if cut.level is None:
        add_caption(drawn, _NO_LEVEL)
    return drawn


def plot_probability(
    model: Any,
    at: Held = None,
    *,
    level: float | None = None,
    possibility: float | None = None,
    points: int = 81,
    ax: "Axes | None" = None,
) -> "Axes":
    """For two classes, plot how possible each probability of the second class is at one row.

    Parameters
    ----------
    model : estimator
        A fitted evsolve estimator.
    at : mapping, Series or DataFrame of one row, optional
        The values of the features at the row, by name. The rest are at their mean or, for a category or a
        number with only two values, at the commonest value.
    level : float, optional
        The confidence level of the interval that the dotted line marks. By default 0.95.
    possibility : float, optional
        In place of `level`, the possibility at which the line is drawn.
    points : int, default=81
        The number of even steps over all probabilities, and again around the peak, from 5 to 500.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure, which pyplot does not know of.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    model = fitted_model(model)
    cut = Cut.of(level, possibility).given(model.evidence)
    section = Section(model, [], at)
    n_classes = len(model.classes)
    if n_classes != 2:
        other = "the simplex" if n_classes == 3 else "the masses"
        raise InputError(
            f"A probability curve needs two classes and the model has {n_classes}; plot {other}."
        )
    row = section.rows()
    profiles = [model.in_mode(mode).logit_profile(row) for mode in modes_of(model)]

    # Even steps in the probability draw the tails, and even steps in the logit draw a narrow peak.
    link = model.fit.family.link
    even_probabilities = np.linspace(0, 1, checked_points(points))[1:-1]
    peak_range = window(profiles[0], min(_PROBABILITY_TAIL, cut.possibility / 2))
    low, high = np.clip(peak_range, -_WIDEST_LOGIT, _WIDEST_LOGIT)
    around_peak = np.linspace(low, high, points)
    logits = np.unique([*link.quantile(even_probabilities), *around_peak, -_WIDEST_LOGIT, _WIDEST_LOGIT])

    ax = axes_or_new(ax)
    _draw_curves(ax, profiles, logits, link.cdf(logits), cut)
    ax.set(xlim=(-0.01, 1.01), xlabel=f"probability of the class {label(model.classes[1])}")
    _add_legend(ax, fontsize=9)
    caption = section.caption(row)
    if cut.level is None:
        caption = f"{caption} {_NO_LEVEL}".strip()
    add_caption([ax], caption)
    return ax


def window(profile: Profile, possibility: float) -> tuple[float, float]:
    """Return a finite range that shows one function's distribution down to `possibility`.

    If the interval has no end on one side, the range shows the curve's rise and as much again of its plateau.
    """
    low, high = profile.interval(possibility)
    if np.isinf(low) and np.isinf(high):
        return -1.0, 1.0
    if np.isinf(high):
        plateau_start, _ = profile.interval(_NEAR_PLATEAU)
        return low, 2 * plateau_start - low
    if np.isinf(low):
        _, plateau_end = profile.interval(_NEAR_PLATEAU)
        return 2 * plateau_end - high, high
    return low, high


def coefficient_label(model: FittedModel, terms: Terms, k: int, term: int) -> str:
    """Return the axis label for a term of class `k`, such as "age: yes against no"."""
    name = label(terms.names[term])
    if model.fit.family.shares_coefficients:
        return name
    own = label(terms.classes[k])
    baseline = label(terms.classes[terms.baseline])
    against = f"{own} against {baseline}"
    if len(own + baseline) >= _LONGEST_CLASS_PAIR:
        against = f"{own}\nagainst {baseline}"
    if len(name + against) >= _LONGEST_LABEL_LINE:
        return f"{name}:\n{against}"
    return f"{name}: {against}"


def _find_coefficients(terms: Terms, coefficients: Any) -> list[tuple[int, int]]:
    """Return the positions (class, term) of a list of coefficients, of a single one, or of all for None."""
    if coefficients is None:
        pairs = [(k, term) for k in terms.others for term in range(len(terms.names))]
    elif isinstance(coefficients, list):
        pairs = [terms.find(coefficient) for coefficient in coefficients]
    else:
        pairs = [terms.find(coefficients)]
    if not pairs:
        raise InputError("Name at least one coefficient.")
    return pairs


def _coefficient_values(profiles: list[Profile], cut: Cut, points: int) -> Floats:
    """Return even steps over a range that shows all the `profiles` of one coefficient, and the estimate."""
    tail = min(_COEFFICIENT_TAIL, cut.possibility / 2)
    windows = [window(profile, tail) for profile in profiles]
    values = np.linspace(np.min(windows), np.max(windows), checked_points(points))
    estimate = profiles[0].estimate()
    if np.isfinite(estimate):
        values = np.append(values, estimate)  # an l1 penalty makes a cusp there
    return np.unique(values)


def _draw_curves(ax: "Axes", profiles: list[Profile], values: Floats, positions: Floats, cut: Cut) -> None:
    """Draw each profile's possibility of `values`, at `positions` on the axis, and a line at the cut."""
    for profile in profiles:
        ax.plot(positions, profile.possibility(values[:, None]), **STYLES[profile.solver.choice.mode])
    ax.axhline(cut.possibility, color=GREY, linewidth=0.8, linestyle=":", label=cut.label)
    ax.set(ylim=(0, 1.04), ylabel="possibility")
    if np.isnan(profiles[0].estimate()):
        ax.text(
            0.5, 0.6, "the data fit every value equally well", ha="center", transform=ax.transAxes, color=GREY
        )


def _draw_calibrated(
    ax: "Axes", calibration: Calibration, profile: Profile, values: Floats, cut: Cut
) -> None:
    """Draw the calibrated possibility with its error band, at only some `values`, since each is simulated."""
    stride = max(len(values) // _CALIBRATED_POINTS, 1)
    chosen = np.union1d(values[::stride], values[values == profile.estimate()])
    curve = Calibrated.of(calibration.possibility(profile, chosen[:, None]), calibration.simulations)
    margin = 2 * curve.stderr
    ax.fill_between(chosen, curve - margin, curve + margin, color=_CALIBRATED_COLOUR, alpha=0.25, lw=0)
    ax.plot(chosen, curve, color=_CALIBRATED_COLOUR, label="calibrated")
    ax.axhline(cut.alpha, color=_CALIBRATED_COLOUR, linewidth=0.8, linestyle=":", label="its cut")


def _add_legend(ax: "Axes", fontsize: float) -> None:
    """Put the legend above the curves, which it would otherwise cover."""
    entries, _ = ax.get_legend_handles_labels()
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3 if len(entries) <= 3 else 2,
        fontsize=fontsize,
        columnspacing=1,
        handlelength=1.6,
        borderaxespad=0,
        frameon=False,
    )
