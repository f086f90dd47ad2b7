"""The drawing of a forest plot: names on the left, intervals in the middle, and numbers on the right."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evsolve.errors import InputError
from evsolve.reports.plots.parts import use_logarithmic_axis
from evsolve.reports.style import GREY, axes_or_new, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LINES = 80
_LINE_INCHES = 0.27
_FRAME_INCHES = 1.25  # for the axis and the caption
_PLOT_INCHES = 3.6
_CHARACTER_INCHES = 0.075
_FONT_SIZE = 9
_MARGIN = 0.07  # of the range, on each side
_ARROW_ROOM = 0.2  # the same, where an end is off the axis
_WIDEST_RATIO = 1e4  # the axis of ratios ends there, however far an interval goes
_MOST_DIGITS = 8


class Line(NamedTuple):
    """One estimate with its interval. Lines that share a heading are drawn together under it."""

    heading: str
    name: str
    estimate: float
    lower: float
    upper: float


def draw_forest(
    ax: "Axes | None", lines: list[Line], is_ratio: bool, no_effect: float | None, heading: str
) -> "Axes":
    """Draw the lines on the axes or on new ones, with a logarithmic axis for ratios.

    `heading` stands above the column of numbers.
    """
    if len(lines) > MAX_LINES:
        raise InputError(
            f"A forest plot has at most {MAX_LINES} lines, and this one would have {len(lines):,}."
        )
    rows = _rows(lines)
    names = [row if isinstance(row, str) else row.name for row in rows]
    numbers = ["" if isinstance(row, str) else _interval_text(row, no_effect) for row in rows]
    n_characters = max(map(len, names)) + max(map(len, [heading, *numbers]))
    size = (_PLOT_INCHES + _CHARACTER_INCHES * n_characters, _FRAME_INCHES + _LINE_INCHES * (len(rows) + 2))
    ax = axes_or_new(ax, size)

    limits = _limits(lines, is_ratio, no_effect)
    if is_ratio:
        use_logarithmic_axis(ax, limits)
    ax.set(xlim=limits, ylim=(len(rows) - 0.3, -1.4))
    if no_effect is not None:
        ax.axvline(no_effect, color=GREY, linewidth=0.8, linestyle="--")
    for height, row in enumerate(rows):
        if isinstance(row, Line):
            _draw_interval(ax, height, row, limits)

    ax.set_yticks(range(len(rows)), names, fontsize=_FONT_SIZE)
    for row, text in zip(rows, ax.get_yticklabels(), strict=True):
        if isinstance(row, str):
            text.set_fontweight("bold")
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", labelsize=_FONT_SIZE)
    ax.spines[["left", "top", "right"]].set_visible(False)
    place: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
    ax.annotate(heading, (1, -1), (10, 0), va="center", fontsize=_FONT_SIZE, color=GREY, **place)
    for height, number in enumerate(numbers):
        ax.annotate(number, (1, height), (10, 0), va="center", fontsize=_FONT_SIZE, **place)
    return ax


def _rows(lines: list[Line]) -> list[Line | str]:
    """Return the lines from top to bottom, with each heading before its own."""
    by_heading: dict[str, list[Line]] = {}
    for line in lines:
        by_heading.setdefault(line.heading, []).append(line)
    rows: list[Line | str] = []
    for heading, own in by_heading.items():
        if heading:
            rows.append(heading)
        rows.extend(own)
    return rows


def _limits(lines: list[Line], is_ratio: bool, no_effect: float | None) -> tuple[float, float]:
    """Return the ends of an axis that holds every finite number, and leaves room for arrows."""
    values = np.array([line[2:] for line in lines])
    reference = [] if no_effect is None else [no_effect]
    furthest = np.inf
    if is_ratio:
        with np.errstate(divide="ignore"):
            values = np.log(values)
        reference = [0.0]
        furthest = np.log(_WIDEST_RATIO)
    shown = np.append(values[np.abs(values) < furthest], reference)
    low = shown.min()
    high = shown.max()
    width = (high - low) or 1.0
    low -= width * (_ARROW_ROOM if (values < low).any() else _MARGIN)
    high += width * (_ARROW_ROOM if (values > high).any() else _MARGIN)
    if is_ratio:
        return float(np.exp(low)), float(np.exp(high))
    return float(low), float(high)


def _draw_interval(ax: "Axes", height: int, line: Line, limits: tuple[float, float]) -> None:
    low, high = limits
    ends = np.clip([line.lower, line.upper], low, high)
    ax.plot(ends, [height, height], color=colour(0), linewidth=1.5, solid_capstyle="butt")
    for is_beyond, edge, arrow in [(line.lower < low, low, "<"), (line.upper > high, high, ">")]:
        if is_beyond:
            ax.plot(edge, height, arrow, color=colour(0), markersize=6, clip_on=False)
    if low <= line.estimate <= high:
        ax.plot(line.estimate, height, "s", color=colour(0), markersize=5.5)


def _interval_text(line: Line, no_effect: float | None) -> str:
    """Return `estimate (lower to upper)`, with enough digits to tell the ends apart, and from no effect."""
    landmarks = {line.lower, line.upper}
    if no_effect is not None:
        landmarks.add(no_effect)
    digits = 3
    while digits < _MOST_DIGITS and len({f"{each:.{digits}g}" for each in landmarks}) < len(landmarks):
        digits += 1
    estimate, lower, upper = (_number_text(each, digits) for each in line[2:])
    return f"{estimate} ({lower} to {upper})"


def _number_text(value: float, digits: int) -> str:
    if np.isnan(value):
        return "open"
    if value == 0:
        return "0"
    text = f"{value:#.{digits}g}".removesuffix(".").replace("inf", "∞")
    if 10**digits <= abs(value) < _WIDEST_RATIO * 100:
        text = f"{value:,.0f}"
    return text.replace("-", "−")
