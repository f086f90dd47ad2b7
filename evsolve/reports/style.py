"""One look for every plot. Nothing here touches pyplot or matplotlib's global settings."""

from typing import TYPE_CHECKING, Any

from evsolve._util.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common colour blindness tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
GREY = "#6B6B6B"
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<")


def colour(index: int) -> str:
    """Return a colour of the palette, starting again after the last."""
    return PALETTE[index % len(PALETTE)]


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **subplots: Any
) -> tuple["Figure", Any]:
    """Return a figure and its axes, shaped as by `pyplot.subplots`. `size` is in inches."""
    from matplotlib.figure import Figure

    if size is None:
        size = (1.6 + 4.8 * columns, 0.4 + 3.8 * rows)
    figure = Figure(figsize=size, dpi=120, layout="constrained")
    axes = figure.subplots(rows, columns, **subplots)
    for each in figure.axes:
        each.set_prop_cycle(color=PALETTE)
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def axes_or_new(ax: "Axes | None", size: tuple[float, float] | None = None) -> "Axes":
    """Return the caller's axes, or else those of a new figure of `size` inches."""
    if ax is None:
        _, new_axes = new_figure(size=size)
        return new_axes
    return ax


def plot_text(value: Any) -> str:
    """Return a user's text as matplotlib will show it literally: not as mathtext, and never hidden."""
    text = printable(value).replace("$", r"\$")
    if text.startswith("_"):
        # Legends drop labels that start with an underscore; a zero-width space in front keeps them.
        return "\u200b" + text
    return text
