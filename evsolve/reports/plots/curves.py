"""Possibility distributions of one number: a coefficient (Figure 3) or a probability (Figure 4)."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.errors import InputError
from evsolve.inference.fitted_model import FittedModel, fitted_model
from evsolve.inference.profiles.calibration import Calibrated
from evsolve.inference.profiles.cut import Cut
from evsolve.inference.profiles.profile import Profile
from evsolve.inference.profiles.terms import Terms
from evsolve.reports.plots.parts import Held, Section, add_caption, checked_points, label, panels
from evsolve.reports.style import GREY, axes_or_new, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STYLES: dict[str, dict[str, Any]] = {
    "exact": {"color": colour(0), "linestyle": "-", "label": "exact"},
    "normal": {"color": colour(1), "linestyle": "--", "label": "normal approximation"},
}
_WIDEST_LOGIT = 14.0
_CALIBRATED_POINTS = 25
_NO_LEVEL = "The weights are not counts, so the cut has no confidence level."


def modes_of(model: FittedModel) -> list[str]:
    """The model's own mode, and after exact mode the approximation wherever it exists."""
    return ["exact", "normal"] if model.fit.regular and model.mode == "exact" else [model.mode]


def window(profile: Profile, possibility: float) -> tuple[float, float]:
    """A finite range that shows one function's distribution down to `possibility`."""
    low, high = profile.interval(possibility)
    if np.isinf(low) and np.isinf(high):
        return -1.0, 1.0
    if np.isinf(high):
        return low, 2 * profile.interval(0.95)[0] - low
    if np.isinf(low):
        return 2 * profile.interval(0.95)[1] - high, high
    return low, high


def coefficient_label(terms: Terms, k: int, term: int) -> str:
    own, baseline = label(terms.classes[k]), label(terms.classes[terms.baseline])
    name = label(terms.names[term])
    against = f"{own} against {baseline}" if len(own + baseline) < 36 else f"{own}\nagainst {baseline}"
    return name if terms.ordered else f"{name}:{' ' if len(name + against) < 40 else chr(10)}{against}"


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
    """One panel for each coefficient's possibility distribution.

    Parameters
    ----------
    coefficients, baseline, baseline_levels : as for `coefficient_possibility`; by default all coefficients.
    level, possibility : the cut to mark, as for `summary`.
    points, axes : the values on each curve, and the matplotlib axes to draw on.
    calibrated, simulations : add the calibrated possibility, with a band of two standard errors.
    """
    model = fitted_model(model)
    cut = Cut.of(level, possibility).given(model.evidence)
    solvers = [model.in_mode(mode).profile_solver() for mode in modes_of(model)]
    terms = model.terms(baseline, baseline_levels)
    calibration = model.calibration(simulations if calibrated else None)
    if coefficients is None:
        pairs = [(k, term) for k in terms.others for term in range(len(terms.names))]
    else:
        pairs = [
            terms.find(each) for each in (coefficients if isinstance(coefficients, list) else [coefficients])
        ]
    if not pairs:
        raise InputError("Name at least one coefficient.")
    drawn = panels(len(pairs), axes, (3.8, 2.7))
    for ax, pair in zip(drawn, pairs, strict=True):
        profiles = [terms.profile(solver, [pair]) for solver in solvers]
        windows = [window(profile, min(0.005, cut.possibility / 2)) for profile in profiles]
        values = np.linspace(np.min(windows), np.max(windows), checked_points(points))
        peak = profiles[0].estimate()
        values = np.union1d(values, [peak] if np.isfinite(peak) else [])  # an l1 penalty makes a cusp there
        _draw(ax, profiles, values, values, cut)
        if calibration:
            some = np.union1d(values[:: max(len(values) // _CALIBRATED_POINTS, 1)], values[values == peak])
            found = Calibrated.of(
                calibration.possibility(profiles[0], some[:, None]), calibration.simulations
            )
            ax.fill_between(
                some, found - 2 * found.stderr, found + 2 * found.stderr, color=colour(2), alpha=0.25, lw=0
            )
            ax.plot(some, found, color=colour(2), label="calibrated")
            ax.axhline(cut.alpha, color=colour(2), linewidth=0.8, linestyle=":", label="its cut")
        if values[0] < 0 < values[-1]:
            ax.axvline(0, color=GREY, linewidth=0.6)
        ax.set_xlabel(coefficient_label(terms, *pair))
        ax.locator_params(axis="x", nbins=6)
    _legend(drawn[0], short=len(drawn) > 1)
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
    """For two classes: how possible each probability of the second class is at one row.

    `level` or `possibility` gives the cut to mark, as for `summary`.
    """
    model = fitted_model(model)
    cut = Cut.of(level, possibility).given(model.evidence)
    section, n_classes = Section(model, [], at), len(model.classes)
    if n_classes != 2:
        other = "the simplex" if n_classes == 3 else "the masses"
        raise InputError(
            f"A probability curve needs two classes and the model has {n_classes}; plot {other}."
        )
    row = section.rows()
    profiles = [model.in_mode(mode).logit_profile(row) for mode in modes_of(model)]
    # Even steps in the probability draw the tails, and even steps in the logit draw a narrow peak.
    peak = np.clip(window(profiles[0], min(0.001, cut.possibility / 2)), -_WIDEST_LOGIT, _WIDEST_LOGIT)
    link = model.fit.family.link
    even = link.quantile(np.linspace(0, 1, checked_points(points))[1:-1])
    logits = np.unique([*even, *np.linspace(peak[0], peak[1], points), -_WIDEST_LOGIT, _WIDEST_LOGIT])
    ax = axes_or_new(ax)
    _draw(ax, profiles, logits, link.cdf(logits), cut)
    ax.set(xlim=(-0.01, 1.01), xlabel=f"probability of the class {label(model.classes[1])}")
    _legend(ax, short=False)
    caption = section.caption(row)
    if cut.level is None:
        caption = f"{caption} {_NO_LEVEL}".strip()
    add_caption([ax], caption)
    return ax


def _draw(ax: "Axes", profiles: list[Profile], values: Floats, positions: Floats, cut: Cut) -> None:
    for profile in profiles:
        ax.plot(positions, profile.possibility(values[:, None]), **STYLES[profile.solver.choice.mode])
    ax.axhline(cut.possibility, color=GREY, linewidth=0.8, linestyle=":", label=cut.label)
    ax.set(ylim=(0, 1.04), ylabel="possibility")
    if np.isnan(profiles[0].estimate()):
        ax.text(
            0.5, 0.6, "the data fit every value equally well", ha="center", transform=ax.transAxes, color=GREY
        )


def _legend(ax: "Axes", short: bool) -> None:
    """Above the curves, which it would otherwise cover."""
    tight: dict[str, Any] = {"columnspacing": 1, "handlelength": 1.6, "borderaxespad": 0, "frameon": False}
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3 if len(ax.get_legend_handles_labels()[0]) < 4 else 2,
        fontsize=7.5 if short else 9,
        **tight,
    )
