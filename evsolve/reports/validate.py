"""The plots of what `evsolve.validate` returns."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from evsolve.reports.style import GREY, MARKERS, axes_or_new, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NEGLIGIBLE = 1e-6


def other_name(result: Any) -> str:
    return "normal" if result.subject == "normal approximation" else "given"


def plot_masses(result: Any, ax: "Axes | None" = None) -> "Axes":
    """Figure 10: each mass of each row, exact against approximate."""
    ax = axes_or_new(ax)
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=0)
    _scatter(ax, result.sets, "mass_other")
    top = 1.04 * result.sets[["mass_exact", "mass_other"]].max(axis=None)
    ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top), ylabel=f"{other_name(result)} mass")
    ax.legend(frameon=False, loc="upper left")
    return ax


def plot_gaps(result: Any, ax: "Axes | None" = None) -> "Axes":
    """The same points' distances from the diagonal, which the scatter hides when they are small."""
    ax = axes_or_new(ax)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    _scatter(ax, result.sets, "mass_gap")
    reach = max(1.1 * result.sets["mass_gap"].abs().max(), 1e-3)
    ax.set(ylim=(-reach, reach), ylabel=f"{other_name(result)} mass − exact mass")
    return ax


def _scatter(ax: "Axes", sets: pd.DataFrame, column: str) -> None:
    size, whole = sets["size"], sets["size"] == sets["size"].max()
    held = sets[["mass_exact", "mass_other"]].max(axis=1) > _NEGLIGIBLE
    kinds = {"one class": size == 1, "several classes": (size > 1) & ~whole, "all classes (ignorance)": whole}
    for at, (label, members) in enumerate(kinds.items()):
        if len(part := sets[members & held]):
            style: dict[str, Any] = {"color": colour(at), "marker": MARKERS[at], "label": label}
            ax.scatter(part["mass_exact"], part[column], s=16, alpha=0.6, linewidths=0, **style)
    ax.set_xlabel("exact mass")
