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
_COLOURS = (*PALETTE[:7], "#8C6D31", "#6A3D9A")  # yellow lines vanish on white


def label(solver: Any, batch: Any) -> str:
    return f"{solver} (batch)" if batch else str(solver)


def time_ratios(trials: pd.DataFrame) -> pd.Series:
    """Each time over the best on its problem: infinite for a failure, NaN if skipped."""
    seconds = trials["solve_time"].where(trials["success"].fillna(False).astype(bool))
    ratios = seconds / seconds.groupby([trials["instance"], trials["number"]]).transform("min")
    return ratios.fillna(np.inf).where(trials["success"].notna())


def middle_tolerance(result: Any) -> float:
    tolerances = np.unique(result.trials["tolerance"])
    return float(tolerances[(len(tolerances) - 1) // 2])


def _by_solver(result: Any, rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Each solver's rows with its style, which is the same in every plot."""
    names = result.trials["solver"].unique().tolist()
    for (solver, batch), part in rows.groupby(["solver", "batch"], sort=False):
        at = names.index(solver)
        style = {"color": _COLOURS[at % len(_COLOURS)], "linestyle": "--" if batch else "-"}
        style["markerfacecolor"] = "white" if batch else style["color"]
        yield part, style | {"marker": MARKERS[at % len(MARKERS)], "label": plot_text(label(solver, batch))}


def _of(rows: pd.DataFrame, kind: str, start: str) -> pd.DataFrame:
    """A solver that has only cold runs, as on the fit, is shown with those."""
    rows = rows[rows["problem"] == kind]
    has_start = (rows["start"] == start).groupby(rows["solver"]).transform("any")
    return rows[(rows["start"] == start) | ~has_start]


def plot_profile(
    result: Any,
    kind: str = "exact",
    tolerance: float | None = None,
    start: str = "warm",
    ax: "Axes | None" = None,
) -> "Axes":
    """The share of all problems that each solver got right within a factor of the fastest one's time."""
    ax, trials = axes_or_new(ax), _of(result.trials, kind, start)
    trials = trials[trials["tolerance"] == (tolerance or middle_tolerance(result))]
    trials = trials.assign(ratio=time_ratios(trials))
    end = 3 * trials["ratio"].to_numpy().max(where=np.isfinite(trials["ratio"].to_numpy()), initial=4.0)
    for part, style in _by_solver(result, trials):
        ratios, tried = np.sort(part["ratio"].fillna(np.inf)), part["ratio"].count()
        if tried < len(part):
            style["label"] += f", tried {tried} of {len(part)}"
        factors = np.concatenate([[1.0], ratios[np.isfinite(ratios)], [end]])
        shares = 100 * np.searchsorted(ratios, factors, side="right") / len(ratios)
        ax.step(factors, shares, where="post", markevery=[len(factors) // 2], **style)
    ax.set(xscale="log", xlim=(0.8, end), ylim=(-3, 103))
    ax.set(xlabel="time, as a multiple of the fastest solver's", ylabel="problems solved (%)")
    return ax


def plot_accuracy(result: Any, kind: str = "exact", start: str = "warm", ax: "Axes | None" = None) -> "Axes":
    """Each solver's worst error against its time, one point for each tolerance."""
    ax = axes_or_new(ax)
    for part, style in _by_solver(result, _of(result.overall, kind, start)):
        ax.plot(part["uncharged_time"], part["worst_error"].clip(_SMALLEST_ERROR, 1e3), linewidth=1, **style)
    if not any(np.isfinite(line.get_xydata()).all(axis=1).any() for line in ax.lines):
        ax.set(xlim=(1e-6, 1), ylim=(_SMALLEST_ERROR, 1))  # a logarithmic axis cannot scale itself to nothing
    ax.set(xscale="log", yscale="log", xlabel="seconds for one problem")
    ax.set_ylabel(f"worst error (at least {_SMALLEST_ERROR:g})")
    return ax


def overview(result: Any, kind: str) -> "Figure":
    figure, (left, right) = new_figure(1, 2, size=(10.3, 4.6))
    plot_profile(result, kind, ax=left)
    plot_accuracy(result, kind, ax=right)
    figure.legend(
        handles=list(left.lines), loc="outside lower center", ncols=min(len(left.lines), 4), frameon=False
    )
    return figure
