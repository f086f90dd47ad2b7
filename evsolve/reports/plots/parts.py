"""What the plots of a fitted model share: labels, captions, panels and saving."""

import math
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve._util.checks import checked_count
from evsolve._util.files import atomic_path
from evsolve._util.messages import quote
from evsolve._util.text import printable
from evsolve.errors import InputError
from evsolve.inference.fitted_model import FittedModel
from evsolve.reports.style import GREY, new_figure, plot_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = (".png", ".svg", ".pdf")
MAX_PANELS = 30
MIN_POINTS = 5
MAX_POINTS = 500
_LONGEST_LABEL = 40
_CAPTION_CHARACTERS_PER_INCH = 16
_NARROWEST_CAPTION = 30  # characters
_CAPTION_SHARE = 0.9  # of the width of a figure with several panels
_CAPTION_HEIGHT = 0.3  # inches
_MOST_COLUMNS = 4
_COLUMNS_FOR_COUNT = {4: 2, 5: 3, 6: 3, 9: 3}  # counts of panels that fill a narrower grid better


def modes_of(model: FittedModel) -> list[str]:
    """Return the modes to draw: the model's own, and after exact mode the approximation if it exists."""
    if model.mode == "exact" and model.fit.regular:
        return ["exact", "normal"]
    return [model.mode]


def checked_points(points: Any) -> int:
    """Return the number of grid points along an axis."""
    return checked_count("points", points, MIN_POINTS, MAX_POINTS)


def short(value: Any) -> str:
    """Return a name of limited length. Long names often differ only at their ends, so the middle goes."""
    text = printable(value)
    if len(text) <= _LONGEST_LABEL:
        return text
    head_length = _LONGEST_LABEL // 2
    tail_length = head_length - 1
    return f"{text[:head_length]}…{text[-tail_length:]}"


def label(value: Any) -> str:
    """Return a user's name, shortened, as matplotlib will show it literally."""
    return plot_text(short(value))


def wrapped(text: str, width: int) -> str:
    """Return text in lines of `width` characters, as matplotlib will show it literally."""
    return "\n".join(map(plot_text, textwrap.wrap(text, width)))


def add_caption(axes: Sequence["Axes"], text: str) -> None:
    """Write a caption under a single plot, or under the figure if there are several panels."""
    if not text:
        return
    ax = axes[0]
    figure: Any = ax.figure
    figure_inches = figure.bbox.width / figure.dpi
    if len(axes) > 1:
        figure.supxlabel(_wrapped_caption(text, figure_inches * _CAPTION_SHARE), fontsize=8, color=GREY)
        return
    ax.annotate(
        _wrapped_caption(text, figure_inches * ax.get_position().width),
        xy=(0.5, 0),
        xycoords=ax.xaxis.label if ax.axison else ax,
        xytext=(0, -6),
        textcoords="offset points",
        ha="center",
        va="top",
        fontsize=8,
        color=GREY,
    )


def _wrapped_caption(text: str, inches: float) -> str:
    """Return a caption in lines that fit in `inches`, never broken between a name and its value."""
    width = max(int(_CAPTION_CHARACTERS_PER_INCH * inches), _NARROWEST_CAPTION)
    unbreakable = text.replace(" = ", "\0=\0")
    lines = [line.replace("\0", " ") for line in textwrap.wrap(unbreakable, width)]
    return "\n".join(map(plot_text, lines))


def panels(count: int, axes: Any = None, size: tuple[float, float] = (4.0, 3.2)) -> list["Axes"]:
    """Return `count` of the caller's axes, or those of a new figure with panels of about `size` inches."""
    if axes is not None:
        given = list(np.ravel(axes))
        if len(given) < count:
            raise InputError(f"This plot needs {count} axes, but {len(given)} were given.")
        return given[:count]
    if count > MAX_PANELS:
        raise InputError(f"This plot would have {count} panels and the limit is {MAX_PANELS}; choose fewer.")

    columns = _COLUMNS_FOR_COUNT.get(count, min(count, _MOST_COLUMNS))
    rows = math.ceil(count / columns)
    inches = None
    if count > 1:
        width, height = size
        inches = (width * columns, height * rows + _CAPTION_HEIGHT)
    figure, _ = new_figure(rows, columns, inches)
    for spare in figure.axes[count:]:
        spare.remove()
    return list(figure.axes)


def use_logarithmic_axis(ax: "Axes", limits: tuple[float, float]) -> None:
    """Make the horizontal axis logarithmic, with plain numbers at round ticks between the limits."""
    from matplotlib import ticker

    ax.set_xscale("log")
    decades = np.log10(limits[1] / limits[0])
    locator: ticker.Locator = ticker.LogLocator(numticks=7)
    if decades < 0.9:
        locator = ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
    elif decades < 2.7:
        locator = ticker.LogLocator(subs=(1, 2, 5))
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.xaxis.set_major_formatter("{x:g}")


def checked_picture_path(path: str | os.PathLike[str]) -> Path:
    """Return the path of a picture, whose suffix must name a supported format."""
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(
            f"The picture's name must end in {', '.join(FORMATS)}, unlike {quote(os.fspath(path))}."
        )
    return Path(path)


def save_figure(figure: "Figure", path: str | os.PathLike[str]) -> None:
    """Write a figure as PNG, SVG or PDF, whole or not at all.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        The figure, such as `ax.figure` for the axes that a plot returns.
    path : str or path-like
        The file to write. Its suffix (.png, .svg or .pdf) chooses the format.
    """
    suffix = checked_picture_path(path).suffix
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format=suffix.removeprefix(".").lower())
