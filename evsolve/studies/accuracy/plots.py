"""Plots of an error-reject study."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evsolve.belief.decisions import RULES
from evsolve.reports.style import GREY, MARKERS, axes_or_new, colour, new_figure, plot_text
from evsolve.studies.accuracy.curves import LATENT, PLUG_IN, RIVAL
from evsolve.studies.accuracy.reportable import Reportable
from evsolve.studies.accuracy.verdict import HEADLINE_RULES, headline_differences, headline_modes, model_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The colour and the dashes of each rule: several curves often coincide.
_LOOKS = {
    PLUG_IN: ("black", "-"),
    "pessimistic": (colour(0), "--"),
    "optimistic": (colour(1), ":"),
    "pignistic": (colour(2), "-."),
    "plausibility": (colour(3), (0, (2, 3))),
}
_TITLES = {"exact": "Exact mode", "normal": "Normal approximation", LATENT: "Latent belief function"}
_RIVAL_COLOURS = ("#332288", "#999933", "#882255", "#44AA99", "#E69F00", "#56B4E9", "#661100")
_RIVAL_DASHES = ("--", ":", "-.")
_SET_MARKERS = {PLUG_IN: "s", "pignistic": "o", "interval dominance": "^"}
_DIFFERENCE_LABELS = {
    "area": "Area: pessimistic rule less the other\n(left of the line favours the model)",
    "u80": "u80: pignistic sets less the other's\n(right of the line favours the model)",
}
_PANELS_IN_A_ROW = 3
_HEADROOM = 1.3  # the top of an axis, as a multiple of its highest curve
_ROW_SHARE = 0.66  # of a row's height, over which its marks are spread


def plot_error_reject(
    study: Reportable,
    training_size: int,
    mode: str = "exact",
    rules: Sequence[str] = RULES,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the mean curves of one mode or variant with their bands, its plug-in rule's among them."""
    ax = axes_or_new(ax)
    study.area_samples(training_size, "pessimistic", mode)  # refuses a size or a mode that was not run
    for rule in rules:
        source = study.settings["modes"][0] if (mode, rule) == (LATENT, PLUG_IN) else mode
        curve = _curve(study, training_size, source, rule)
        if len(curve):
            rates = curve["rejection_rate"]
            ink, dashes = _LOOKS[rule]
            ax.fill_between(
                rates, curve["error_rate_lower"], curve["error_rate_upper"], color=ink, alpha=0.1, linewidth=0
            )
            ax.plot(rates, curve["error_rate"], color=ink, linestyle=dashes, linewidth=1.8, label=rule)
    _label_curves(ax, _title(mode))
    return ax


def curves_figure(study: Reportable, training_size: int) -> "Figure":
    """Return a figure of the error-reject curves, with a panel for each mode and variant."""
    modes = _own_modes(study)
    n_rows = math.ceil(len(modes) / _PANELS_IN_A_ROW)
    n_columns = math.ceil(len(modes) / n_rows)
    figure, axes = new_figure(n_rows, n_columns, (10, 0.9 + 3.2 * n_rows), sharey=True, squeeze=False)
    for mode, ax in zip(modes, axes.flat, strict=False):
        plot_error_reject(study, training_size, mode, ax=ax)
    for ax in axes[:, 1:].flat:
        ax.set_ylabel("")
    for ax in axes.flat[len(modes) :]:
        ax.remove()
    first = axes.flat[0]
    _scale_to_curves(figure.axes)
    figure.legend(
        *first.get_legend_handles_labels(), loc="outside lower center", ncols=len(RULES), frameon=False
    )
    return figure


def differences_figure(study: Reportable, training_size: int) -> "Figure":
    """Return a figure of each rule's paired difference in area from the main model's plug-in rule."""
    modes = _own_modes(study)
    areas = study.areas[(study.areas["training_size"] == training_size) & study.areas["mode"].isin(modes)]
    areas = areas[areas["verdict"] != "baseline"]
    figure, ax = new_figure(size=(8, 2.2 + 0.45 * len(modes)))
    _plot_differences(ax, areas, "rule", {mode: _title(mode) for mode in modes}, _own_colours(study))
    ax.set_xlabel("Area less that of the main model's plug-in rule (left of the line is better)")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def rivals_figure(study: Reportable, training_size: int) -> "Figure":
    """Return a figure of what the verdict states: the curves that it compares, and the paired differences."""
    differences = {measure: headline_differences(study, training_size, measure) for measure in HEADLINE_RULES}
    n_marks = max(map(len, differences.values()))
    heights = [3.6, 1.0 + 0.16 * n_marks]
    figure, axes = new_figure(2, len(differences), (10, sum(heights) + 1), height_ratios=heights)

    curves_ax = axes[0, 0]
    curves_ax.set_subplotspec(curves_ax.get_gridspec()[0, :])
    axes[0, 1].remove()
    _plot_compared_curves(study, training_size, curves_ax)
    labels = {mode: _model_label(study, mode) for mode in headline_modes(study)}
    for (measure, rows), ax in zip(differences.items(), axes[1], strict=True):
        if len(rows):
            _plot_differences(ax, rows, "rival", labels, _own_colours(study))
            ax.set_xlabel(_DIFFERENCE_LABELS[measure])
        else:
            ax.remove()
    return figure


def sets_figure(study: Reportable, training_size: int) -> "Figure":
    """Return a figure of how often each method's sets hold the true class, against their mean size."""
    sets = study.sets[study.sets["training_size"] == training_size]
    sets = sets[sets["mode"].isin([*headline_modes(study), RIVAL])]
    figure, ax = new_figure(size=(10, max(4.8, 0.8 + 0.25 * len(sets))))
    for row in sets.to_dict("records"):
        if row["mode"] == RIVAL:
            position = study.settings["rivals"].index(row["rule"])
            ink = _rival_colour(position)
            look = {"marker": MARKERS[3 + position % (len(MARKERS) - 3)], "color": ink}
            label = plot_text(row["rule"])
        else:
            ink = _own_colours(study)[row["mode"]]
            look = {"marker": _SET_MARKERS[row["rule"]], "color": ink, "markerfacecolor": "none"}
            label = f"{_model_label(study, row['mode'])}, {row['rule']}"
        sizes = [row["size_for_u65"], row["size"]]
        coverages = [row["coverage_for_u65"], row["coverage"]]
        ax.plot(sizes, coverages, markevery=[0], markersize=4, linewidth=0.8, **look)
        ax.plot(sizes[1], coverages[1], linestyle="", markersize=8, markeredgewidth=1.5, label=label, **look)
    ax.set(xlabel="Mean number of classes in a set", ylabel="Share of sets that hold the true class")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _plot_compared_curves(study: Reportable, training_size: int, ax: "Axes") -> None:
    """Plot each model's pessimistic curve and the rivals'. Bands would hide each other, so there are none."""
    rule = HEADLINE_RULES["area"]
    looks: dict[tuple[str, str], dict[str, Any]] = {}
    for mode in headline_modes(study):
        label = f"{_model_label(study, mode)}, {rule}"
        marker = MARKERS[len(looks) % len(MARKERS)]
        ink = _own_colours(study)[mode]
        looks[mode, rule] = {
            "label": label,
            "color": ink,
            "linewidth": 2.2,
            "marker": marker,
            "markevery": 20,
        }
    for position, name in enumerate(study.settings["rivals"]):
        dashes = _RIVAL_DASHES[position % len(_RIVAL_DASHES)]
        looks[RIVAL, name] = {"label": plot_text(name), "color": _rival_colour(position), "linestyle": dashes}
    for method, look in looks.items():
        if method in study.methods:
            curve = _curve(study, training_size, *method)
            ax.plot(curve["rejection_rate"], curve["error_rate"], **look)
    _label_curves(ax, "")
    _scale_to_curves([ax])
    ax.legend(loc="upper right", ncols=2, frameon=False)


def _plot_differences(
    ax: "Axes", differences: pd.DataFrame, column: str, labels: dict[str, str], colours: dict[str, str]
) -> None:
    """Plot intervals with a row for each name in `column`, and in it a mark for each mode in `labels`."""
    names = list(differences[column].unique())
    spacing = _ROW_SHARE / len(labels)
    for position, (mode, label) in enumerate(labels.items()):
        rows = differences[differences["mode"] == mode]
        offset = spacing * (position - (len(labels) - 1) / 2)
        heights = [names.index(name) + offset for name in rows[column]]
        ink = colours[mode]
        is_undecided = rows["verdict"] == "undecided"
        fills = np.where(is_undecided, "white", ink).tolist()
        look: dict[str, Any] = {"marker": MARKERS[position % len(MARKERS)], "s": 28, "edgecolors": ink}
        ax.hlines(heights, rows["difference_lower"], rows["difference_upper"], colors=ink)
        ax.scatter(rows["difference"], heights, facecolors=fills, zorder=3, **look)
        ax.scatter([], [], facecolors=ink, label=label, **look)
    ax.axvline(0, color=GREY, linewidth=1)
    ax.set_yticks(range(len(names)), list(map(plot_text, names)))
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=6)


def _curve(study: Reportable, training_size: int, mode: str, rule: str) -> pd.DataFrame:
    curves = study.curves
    return curves[
        (curves["training_size"] == training_size) & (curves["mode"] == mode) & (curves["rule"] == rule)
    ]


def _scale_to_curves(axes: Sequence["Axes"]) -> None:
    """Let the curves set the axes' shared scale, since the bands flare where few rows are left."""
    highest = 0.0
    for ax in axes:
        for line in ax.lines:
            highest = max(highest, np.max(line.get_ydata()))
    axes[0].set_ylim(0, _HEADROOM * highest or 1.0)


def _label_curves(ax: "Axes", title: str) -> None:
    ax.set(xlim=(0, 1), xlabel="Rejection rate", ylabel="Error rate of accepted rows", title=title)


def _own_modes(study: Reportable) -> list[str]:
    """Return the modes of the main model, the latent one among them, and the variants' names."""
    return list(dict.fromkeys(mode for mode, _ in study.methods if mode != RIVAL))


def _own_colours(study: Reportable) -> dict[str, str]:
    """Return a colour for each mode and variant. Those of the verdict get the first."""
    modes = dict.fromkeys([*headline_modes(study), *_own_modes(study)])
    return {mode: colour(position) for position, mode in enumerate(modes)}


def _rival_colour(position: int) -> str:
    return _RIVAL_COLOURS[position % len(_RIVAL_COLOURS)]


def _title(mode: str) -> str:
    return _TITLES.get(mode, f"The {plot_text(mode)} model")


def _model_label(study: Reportable, mode: str) -> str:
    return f"{plot_text(model_name(study, mode))} model"
