"""Plots of an error-reject study."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from evsolve.belief.decisions import RULES
from evsolve.reports.style import GREY, MARKERS, axes_or_new, colour, new_figure, plot_text
from evsolve.studies.accuracy.curves import PLUG_IN
from evsolve.studies.accuracy.repetition import LATENT, RIVAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from evsolve.studies.accuracy.results import Study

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


def _look(study: "Study", rule: str) -> tuple[str, Any]:
    return _LOOKS.get(rule) or (
        _RIVAL_COLOURS[study.settings["rivals"].index(rule) % len(_RIVAL_COLOURS)],
        "-",
    )


def plot_error_reject(
    study: "Study",
    training_size: int,
    mode: str = "exact",
    rules: Sequence[str] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The mean curves of one mode with their bands, the plug-in rule's among them."""
    ax = axes_or_new(ax)
    own = [rule for source, rule in study.methods if source == mode and rule != PLUG_IN]
    study.area_samples(training_size, (own or RULES)[0], mode)  # refuses a size or a mode that was not run
    curves = study.curves[study.curves["training_size"] == training_size]
    for rule in (PLUG_IN, *own) if rules is None else rules:
        source = study.settings["modes"][0] if rule == PLUG_IN else mode
        curve = curves[(curves["mode"] == source) & (curves["rule"] == rule)]
        if len(curve):
            rates, (ink, dashes) = curve["rejection_rate"], _look(study, rule)
            band = curve["error_rate_lower"], curve["error_rate_upper"]
            ax.fill_between(rates, *band, color=ink, alpha=0.1, linewidth=0)
            ax.plot(
                rates, curve["error_rate"], color=ink, linestyle=dashes, linewidth=1.8, label=plot_text(rule)
            )
    ax.set(xlim=(0, 1), xlabel="Rejection rate", ylabel="Error rate of accepted rows", title=_TITLES[mode])
    return ax


def curves_figure(study: "Study", training_size: int) -> "Figure":
    modes = list(dict.fromkeys(mode for mode, _ in study.methods))
    figure, (axes,) = new_figure(1, len(modes), (10, 4.2), sharey=True, squeeze=False)
    for mode, ax in zip(modes, axes, strict=True):
        plot_error_reject(study, training_size, mode, ax=ax).label_outer()
    axes[0].set_ylim(bottom=0)
    entries = {line.get_label(): line for ax in axes for line in ax.lines}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=len(RULES), frameon=False)
    return figure


def differences_figure(study: "Study", training_size: int) -> "Figure":
    """Each method's paired difference in area from the plug-in rule."""
    figure, ax = new_figure(size=(8, 3 + 0.3 * len(study.settings["rivals"])))
    areas = study.areas[(study.areas["training_size"] == training_size) & (study.areas["rule"] != PLUG_IN)]
    rules, modes = list(areas["rule"].unique()), list(areas["mode"].unique())
    for at, mode in enumerate(modes):
        rows = areas[areas["mode"] == mode]
        heights = [rules.index(rule) + (mode != RIVAL) * 0.22 * (at - 1) for rule in rows["rule"]]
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
