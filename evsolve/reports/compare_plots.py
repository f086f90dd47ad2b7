"""The performance profile and the time-against-accuracy plot of what `evsolve.compare` returns."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evsolve.reports.style import MARKERS, PALETTE, axes_or_new, new_figure, plot_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SMALLEST_ERROR = 1e-14
_LARGEST_ERROR = 1e3
_SHORTEST_PROFILE = 4.0  # the axis of time ratios reaches at least this one
_PROFILE_MARGIN = 3  # and ends at this multiple of the largest
_MOST_LEGEND_COLUMNS = 4
_COLOURS = (*PALETTE[:7], "#8C6D31", "#6A3D9A")  # yellow lines vanish on white


def plot_profile(
    result: Any,
    kind: str = "exact",
    tolerance: float | None = None,
    start: str = "warm",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the share of all problems that each solver got right within a factor of the fastest one's time.

    Where the budget skipped some of a solver's problems, those that it tried on the same instance stand for
    them, and its label says how many it tried.

    Parameters
    ----------
    result : Comparison
        What `evsolve.compare` returned.
    kind : {"exact", "normal", "fit"}, default="exact"
        The problems to show: the exact ones, those of the normal approximation, or the fit.
    tolerance : float, optional
        The stopping tolerance to show. By default the middle one of those compared.
    start : {"warm", "cold"}, default="warm"
        Whether to show runs with or without a warm start. A solver that has only the other is shown with it.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure, which pyplot does not know of.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax = axes_or_new(ax)
    trials = _selected(result.trials, kind, start)
    trials = trials[trials["tolerance"] == (tolerance or middle_tolerance(result))]
    trials = trials.assign(ratio=time_ratios(trials))
    all_ratios = trials["ratio"].to_numpy()
    end = _PROFILE_MARGIN * all_ratios.max(where=np.isfinite(all_ratios), initial=_SHORTEST_PROFILE)

    for own, style in _by_solver(result, trials):
        n_tried = own["ratio"].count()
        if n_tried < len(own):
            style["label"] += f", tried {n_tried} of {len(own)}"
        solved = own[np.isfinite(own["ratio"])].sort_values("ratio")
        factors = np.concatenate([[1.0], solved["ratio"], [end]])
        n_within = np.searchsorted(solved["ratio"], factors, side="right")
        cumulative_weight = np.concatenate([[0.0], solved["weight"].cumsum()])
        percentages = 100 * cumulative_weight[n_within] / len(own)
        ax.step(factors, percentages, where="post", markevery=[len(factors) // 2], **style)
    ax.set(xscale="log", xlim=(0.8, end), ylim=(-3, 103))
    ax.set(xlabel="time, as a multiple of the fastest solver's", ylabel="problems solved (%)")
    return ax


def plot_accuracy(result: Any, kind: str = "exact", start: str = "warm", ax: "Axes | None" = None) -> "Axes":
    """Plot each solver's worst error against its time, with one point for each tolerance.

    Parameters
    ----------
    result : Comparison
        What `evsolve.compare` returned.
    kind : {"exact", "normal", "fit"}, default="exact"
        The problems to show: the exact ones, those of the normal approximation, or the fit.
    start : {"warm", "cold"}, default="warm"
        Whether to show runs with or without a warm start. A solver that has only the other is shown with it.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure, which pyplot does not know of.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax = axes_or_new(ax)
    for own, style in _by_solver(result, _selected(result.overall, kind, start)):
        errors = own["worst_error"].clip(_SMALLEST_ERROR, _LARGEST_ERROR)
        ax.plot(own["uncharged_time"], errors, linewidth=1, **style)
    has_points = any(np.isfinite(line.get_xydata()).all(axis=1).any() for line in ax.lines)
    if not has_points:
        ax.set(xlim=(1e-6, 1), ylim=(_SMALLEST_ERROR, 1))  # a logarithmic axis cannot scale itself to nothing
    ax.set(xscale="log", yscale="log", xlabel="seconds for one problem")
    ax.set_ylabel(f"worst error (at least {_SMALLEST_ERROR:g})")
    return ax


def overview(result: Any, kind: str) -> "Figure":
    """Return a figure with both plots side by side, over one legend."""
    figure, (left, right) = new_figure(1, 2, size=(10.3, 4.6))
    plot_profile(result, kind, ax=left)
    plot_accuracy(result, kind, ax=right)
    columns = min(len(left.lines), _MOST_LEGEND_COLUMNS)
    figure.legend(handles=list(left.lines), loc="outside lower center", ncols=columns, frameon=False)
    return figure


def label(solver: Any, batch: Any) -> str:
    """Return the name of a solver in a table or a legend, marked if it solved its problems as one batch."""
    if batch:
        return f"{solver} (batch)"
    return str(solver)


def time_ratios(trials: pd.DataFrame) -> pd.Series:
    """Return each trial's time over the best on its problem: infinite for a failure, NaN if skipped."""
    succeeded = trials["success"].fillna(False).astype(bool)
    seconds = trials["solve_time"].where(succeeded)
    best_seconds = seconds.groupby([trials["instance"], trials["number"]]).transform("min")
    ratios = (seconds / best_seconds).fillna(np.inf)
    return ratios.where(trials["success"].notna())


def middle_tolerance(result: Any) -> float:
    """Return the median of the tolerances that were compared, or the tighter of two middle ones."""
    tolerances = np.unique(result.trials["tolerance"])
    return float(tolerances[(len(tolerances) - 1) // 2])


def _by_solver(result: Any, rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Yield each solver's rows with its style, which is the same in every plot."""
    names = result.trials["solver"].unique().tolist()
    for (solver, batch), own in rows.groupby(["solver", "batch"], sort=False):
        at = names.index(solver)
        colour = _COLOURS[at % len(_COLOURS)]
        style = {
            "color": colour,
            "linestyle": "-",
            "marker": MARKERS[at % len(MARKERS)],
            "markerfacecolor": colour,
            "label": plot_text(label(solver, batch)),
        }
        if batch:
            style.update(linestyle="--", markerfacecolor="white")
        yield own, style


def _selected(rows: pd.DataFrame, kind: str, start: str) -> pd.DataFrame:
    """Return the rows for one kind of problem and start. A solver without that start keeps its other rows."""
    rows = rows[rows["problem"] == kind]
    has_start = rows["start"] == start
    solver_has_start = has_start.groupby(rows["solver"]).transform("any")
    return rows[has_start | ~solver_has_start]
