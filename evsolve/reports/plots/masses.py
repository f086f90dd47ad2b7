"""Predictions along one feature (Figure 5 of the paper)."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.belief import PredictiveBelief
from evsolve.errors import InputError
from evsolve.inference.fitted_model import FittedModel, fitted_model
from evsolve.reports.plots.parts import add_caption, label, modes_of, short, wrapped
from evsolve.reports.plots.section import Held, Section
from evsolve.reports.style import GREY, PALETTE, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PICTURE_TOL = 0.005  # a standard error that the eye cannot see
# The palette without black, which is kept for ignorance, and yellow, and then six more colours.
CLASS_COLOURS = (*PALETTE[:6], "#332288", "#999933", "#882255", "#44AA99", "#DDCC77", "#661100")
_LEGEND_WIDTH = 24  # characters
_MOST_UPRIGHT_TICKS = 6
_GROUP_WIDTH = 0.8  # of the bars at one level, where levels are 1 apart
_BARS_WIDTH = 0.75  # the same, without the gaps between the bars

Progress = Callable[[int], Any] | None


def plot_masses(
    model: Any,
    along: str | None = None,
    at: Held = None,
    *,
    points: int = 61,
    tol: float = PICTURE_TOL,
    progress: Progress = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the mass of each class, of all classes together and of the other sets, as one feature varies.

    A number gives curves, and a category gives bars. In exact mode the normal approximation is drawn too,
    if it exists.

    Parameters
    ----------
    model : estimator
        A fitted evsolve estimator.
    along : str, optional
        The feature on the horizontal axis. By default the first.
    at : mapping, Series or DataFrame of one row, optional
        Values at which to hold other features, by name. The rest stay at their mean or, for a category or
        a number with only two values, at the commonest value.
    points : int, default=61
        The number of grid points, from 5 to 500.
    tol : float, default=0.005
        The bound on the standard errors of the masses.
    progress : callable, optional
        Called with the number of rows in each batch that is finished.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure, which pyplot does not know of.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from evsolve import EvidentialLogisticRegression
    >>> from evsolve.reports import plots
    >>> wine = load_wine(as_frame=True)
    >>> model = EvidentialLogisticRegression().fit(wine.data[["alcohol", "malic_acid"]], wine.target + 1)
    >>> ax = plots.plot_masses(model, along="alcohol", points=11)
    >>> ax.get_xlabel()
    'alcohol'
    """
    model = fitted_model(model)
    modes = modes_of(model)
    check_class_count(model)
    if not model.encoder.columns:
        raise InputError("The model has only an intercept, so there is no column to plot the masses along.")
    if along is None:
        along = model.encoder.columns[0].name
    section = Section(model, [along], at)
    name = section.varying[0]
    levels = section.columns[name].levels
    if levels is None:
        positions = section.grid(name, points, margin=0.0)
        rows = section.rows(positions)
    else:
        rows = section.rows(list(levels))

    ax = axes_or_new(ax, (7.6, 4.2))
    masses = []
    for mode in modes:
        belief = model.in_mode(mode).adjusted(tol=tol).beliefs(rows, progress)
        masses.append(_shown_masses(belief))
    if levels is None:
        _draw_curves(ax, positions, _legend_entries(model), *masses)
    else:
        _draw_bars(ax, levels, _legend_entries(model), *masses)
    ax.set(xlabel=label(name), ylabel=f"mass ({modes[0]} mode)", ylim=(0, 1.02))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    add_caption([ax], section.caption(rows))
    return ax


def check_class_count(model: FittedModel) -> None:
    """Refuse a model that has more classes than there are colours."""
    if len(model.classes) > len(CLASS_COLOURS):
        raise InputError(
            f"This plot tells up to {len(CLASS_COLOURS)} classes apart and the model has "
            f"{len(model.classes)}; merge classes, or read the predictions as a table."
        )


def _shown_masses(belief: PredictiveBelief) -> list[Floats]:
    """Return, over the rows, the mass of each class, of all classes, and of any other sets together."""
    masses = [*belief.belief().T, belief.ignorance]
    if len(belief.classes) > 2:
        masses.append(belief.unassigned - belief.ignorance)
    return masses


def _legend_entries(model: FittedModel) -> list[tuple[str, str]]:
    """Return a name and a colour for each mass, in the order of `_shown_masses`."""
    entries = []
    for name, colour in zip(model.classes, CLASS_COLOURS, strict=False):
        entries.append((wrapped(f"{{{short(name)}}}", _LEGEND_WIDTH), colour))
    return [*entries, ("all classes (ignorance)", "black"), ("other sets", "#A6A6A6")]


def _draw_curves(
    ax: "Axes",
    positions: Floats,
    entries: list[tuple[str, str]],
    masses: list[Floats],
    approximate: list[Floats] | None = None,
) -> None:
    """Draw each mass as a curve, and its normal approximation as a dashed one."""
    for mass, (name, colour) in zip(masses, entries, strict=False):
        ax.plot(positions, mass, "-", linewidth=1.7, color=colour, label=name)
    if approximate is not None:
        for mass, (_, colour) in zip(approximate, entries, strict=False):
            ax.plot(positions, mass, "--", linewidth=1.0, color=colour)
        _add_approximation_to_legend(ax, "--")


def _draw_bars(
    ax: "Axes",
    levels: Sequence[Any],
    entries: list[tuple[str, str]],
    masses: list[Floats],
    approximate: list[Floats] | None = None,
) -> None:
    """Draw a group of bars at each level, with the normal approximation as a circle on each bar."""
    positions = np.arange(len(levels), dtype=float)
    n_bars = len(masses)
    offsets = _GROUP_WIDTH * ((np.arange(n_bars) + 0.5) / n_bars - 0.5)
    for offset, mass, (name, colour) in zip(offsets, masses, entries, strict=False):
        ax.bar(positions + offset, mass, _BARS_WIDTH / n_bars, color=colour, label=name)
    if approximate is not None:
        for offset, mass, (_, colour) in zip(offsets, approximate, entries, strict=False):
            ax.plot(positions + offset, mass, "o", markerfacecolor="white", markersize=3.5, color=colour)
        _add_approximation_to_legend(ax, "o")
    rotation = 90 if len(levels) > _MOST_UPRIGHT_TICKS else 0
    ax.set_xticks(positions, [label(level) for level in levels], rotation=rotation)


def _add_approximation_to_legend(ax: "Axes", mark: str) -> None:
    ax.plot([], [], mark, color=GREY, markerfacecolor="white", linewidth=1, label="normal approximation")
