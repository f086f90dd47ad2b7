"""Plots of an error-reject study."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from evsolve.belief.decisions import RULES
from evsolve.reports.style import GREY, MARKERS, axes_or_new, colour, new_figure, plot_text
from evsolve.studies.accuracy.curves import PLUG_IN
from evsolve.studies.accuracy.repetition import LATENT, RIVAL
from evsolve.studies.accuracy.reportable import Reportable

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
_TITLES = {
    "exact": "Exact mode",
    "normal": "Normal approximation",
    LATENT: "Latent belief function",
    RIVAL: "Rivals",
}
_RIVAL_COLOURS = ("#332288", "#999933", "#882255", "#44AA99", "#E69F00", "#56B4E9", "#661100")
_MODE_SPACING = 0.22  # between the marks of one rule in different modes, in rows


def _look(study: Reportable, rule: str) -> tuple[str, Any]:
    """Return the colour and the dashes of a rule or a rival."""
    if rule in _LOOKS:
        return _LOOKS[rule]
    position = study.settings["rivals"].index(rule)
    return _RIVAL_COLOURS[position % len(_RIVAL_COLOURS)], "-"


def plot_error_reject(
    study: Reportable,
    training_size: int,
    mode: str = "exact",
    rules: Sequence[str] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the mean curves of one mode with their bands, the plug-in rule's among them."""
    ax = axes_or_new(ax)
    own = [rule for source, rule in study.methods if source == mode and rule != PLUG_IN]
    study.area_samples(training_size, (own or RULES)[0], mode)  # refuses a size or a mode that was not run
    curves = study.curves[study.curves["training_size"] == training_size]
    if rules is None:
        rules = (PLUG_IN, *own)
    for rule in rules:
        source = study.settings["modes"][0] if rule == PLUG_IN else mode
        curve = curves[(curves["mode"] == source) & (curves["rule"] == rule)]
        if len(curve):
            rates = curve["rejection_rate"]
            ink, dashes = _look(study, rule)
            ax.fill_between(
                rates, curve["error_rate_lower"], curve["error_rate_upper"], color=ink, alpha=0.1, linewidth=0
            )
            ax.plot(
                rates, curve["error_rate"], color=ink, linestyle=dashes, linewidth=1.8, label=plot_text(rule)
            )
    ax.set(xlim=(0, 1), xlabel="Rejection rate", ylabel="Error rate of accepted rows", title=_TITLES[mode])
    return ax


def curves_figure(study: Reportable, training_size: int) -> "Figure":
    """Return a figure of the error-reject curves, with a panel for each mode."""
    modes = list(dict.fromkeys(mode for mode, _ in study.methods))
    figure, (axes,) = new_figure(1, len(modes), (10, 4.2), sharey=True, squeeze=False)
    for mode, ax in zip(modes, axes, strict=True):
        plot_error_reject(study, training_size, mode, ax=ax).label_outer()
    axes[0].set_ylim(bottom=0)
    entries = {line.get_label(): line for ax in axes for line in ax.lines}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=len(RULES), frameon=False)
    return figure


def differences_figure(study: Reportable, training_size: int) -> "Figure":
    """Return a figure of each method's paired difference in area from the plug-in rule."""
    figure, ax = new_figure(size=(8, 3 + 0.3 * len(study.settings["rivals"])))
    areas = study.areas[(study.areas["training_size"] == training_size) & (study.areas["rule"] != PLUG_IN)]
    rules = list(areas["rule"].unique())
    modes = list(areas["mode"].unique())
    for position, mode in enumerate(modes):
        rows = areas[areas["mode"] == mode]
        offset = 0.0 if mode == RIVAL else _MODE_SPACING * (position - 1)
        heights = [rules.index(rule) + offset for rule in rows["rule"]]
        inks = [_look(study, rule)[0] for rule in rows["rule"]]
        marker = MARKERS[list(_TITLES).index(mode)]
        ax.hlines(heights, rows["difference_lower"], rows["difference_upper"], colors=inks)
        ax.scatter(rows["difference"], heights, c=inks, marker=marker, s=28, zorder=3)
        ax.scatter([], [], c=GREY, marker=marker, s=28, label=_TITLES[mode])
    ax.axvline(0, color="black", linewidth=1)
    ax.set_yticks(range(len(rules)), list(map(plot_text, rules)))
    ax.set(ylim=(len(rules) - 0.5, -0.5), xlabel="Area minus the plug-in rule's (left of the line is better)")
    figure.legend(loc="outside right center", frameon=False)
    return figure
