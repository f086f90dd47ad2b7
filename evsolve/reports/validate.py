"""The plots of what `evsolve.validate` returns."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from evsolve.reports.style import GREY, MARKERS, axes_or_new, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NEGLIGIBLE = 1e-6
_SMALLEST_GAP_AXIS = 1e-3
_MOST_VECTOR_POINTS = 5000  # more are drawn as an image, or a PDF file would be large and slow to open
_MASS_COLUMNS = ["mass_exact", "mass_other"]


def plot_masses(result: Any, ax: "Axes | None" = None) -> "Axes":
    """Plot each mass of each row, approximate against exact, as in Figure 10 of the paper.

    Parameters
    ----------
    result : Validation
        What `evsolve.validate` returned.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure, which pyplot does not know of.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax = axes_or_new(ax)
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=0)
    _scatter(ax, result.sets, "mass_other")
    top = 1.04 * result.sets[_MASS_COLUMNS].max(axis=None)
    limits = (-0.02 * top, top)
    ax.set(xlim=limits, ylim=limits, ylabel=f"{other_name(result)} mass")
    ax.legend(frameon=False, loc="upper left")
    return ax


def plot_gaps(result: Any, ax: "Axes | None" = None) -> "Axes":
    """Plot the gap of each mass against the exact mass. This shows gaps too small to see in `plot_masses`.

    Parameters
    ----------
    result : Validation
        What `evsolve.validate` returned.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure, which pyplot does not know of.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax = axes_or_new(ax)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    _scatter(ax, result.sets, "mass_gap")
    top = max(1.1 * result.sets["mass_gap"].abs().max(), _SMALLEST_GAP_AXIS)
    ax.set(ylim=(-top, top), ylabel=f"{other_name(result)} mass − exact mass")
    return ax


def other_name(result: Any) -> str:
    """Return the word for the masses that were checked against the exact ones."""
    if result.subject == "normal approximation":
        return "normal"
    return "given"


def _scatter(ax: "Axes", sets: pd.DataFrame, column: str) -> None:
    """Draw `column` against the exact mass, with a colour for small, middling and whole sets of classes."""
    size = sets["size"]
    is_whole = size == size.max()
    kinds = {
        "one class": size == 1,
        "several classes": (size > 1) & ~is_whole,
        "all classes (ignorance)": is_whole,
    }
    has_mass = sets[_MASS_COLUMNS].max(axis=1) > _NEGLIGIBLE
    for at, (label, is_of_kind) in enumerate(kinds.items()):
        shown = sets[is_of_kind & has_mass]
        if len(shown):
            style: dict[str, Any] = {"color": colour(at), "marker": MARKERS[at], "label": label}
            style["rasterized"] = len(shown) > _MOST_VECTOR_POINTS
            ax.scatter(shown["mass_exact"], shown[column], s=16, alpha=0.6, linewidths=0, **style)
    ax.set_xlabel("exact mass")
