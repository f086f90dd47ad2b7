"""What the plots of a fitted model share: the rows they show, their captions and their panels."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from evsolve._util.arrays import Bools, Floats
from evsolve._util.checks import checked_count
from evsolve._util.files import atomic_path
from evsolve._util.messages import listing, position_of, quote
from evsolve._util.text import printable
from evsolve.errors import InputError
from evsolve.inference.fitted_model import FittedModel
from evsolve.reports.style import GREY, new_figure, plot_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = (".png", ".svg", ".pdf")
MAX_PANELS = 30
MAX_POINTS = 500
_NAMED_VALUES = 14
_LONGEST_LABEL = 40

Held: TypeAlias = Mapping[str, Any] | pd.Series | None


class Section:
    """Rows in which some columns vary and the others are held, at the values `at` or else at typical ones."""

    def __init__(self, model: FittedModel, varying: Sequence[str], at: Held) -> None:
        self.model, self._fit = model, model.fit
        self.columns = {column.name: column for column in model.encoder.columns}
        names, self._spans = list(self.columns), model.encoder.spans
        self.varying = [names[position_of(name, names, "feature")] for name in varying]
        given = {
            names[position_of(name, names, "feature")]: value
            for name, value in dict(at if at is not None else {}).items()
        }
        if len({*self.varying, *given}) < len(self.varying) + len(given):
            raise InputError("A feature can be on one axis or held at one value, but not more than that.")
        self.held = {name: self._checked(name, value) for name, value in given.items()}
        self.held |= {
            name: value for name, value in self._typical().items() if name not in (*given, *self.varying)
        }

    def _typical(self) -> dict[str, Any]:
        """Means, and the commonest value of a category or of a number column that has only two values."""
        means, rounded, evidence = {}, {}, self.model.evidence
        for name, column in self.columns.items():
            shares = np.average(evidence.variables[:, self._spans[name]], 0, evidence.training.weights)
            means[name] = shares.item() if column.levels is None else column.levels[shares.argmax()]
            values = self.observed(name)
            ends = np.array([values.min(), values.max()])
            if column.levels is None and np.isin(values, ends).all():
                rounded[name] = ends[np.abs(ends - means[name]).argmin()]
        # Means respect the linear relations between columns, such as those of hand-made indicators.
        return means | rounded if self._identified(pd.DataFrame([means | rounded]))[0] else means

    def _checked(self, name: str, value: Any) -> Any:
        levels = self.columns[name].levels
        if levels is not None:
            return levels[position_of(value, levels, f"{quote(name)} level")]
        number = pd.to_numeric(value, errors="coerce")
        if np.ndim(number) or not np.isfinite(number):
            raise InputError(f"The feature {quote(name)} needs one finite number, not {quote(value)}.")
        return float(number)

    def observed(self, name: str) -> Floats:
        return self.model.evidence.variables[:, self._spans[name].start]

    def grid(self, name: str, points: int, margin: float) -> Floats:
        """Values over a number column's training range, widened by a share of it on each side."""
        low, high = self.observed(name).min(), self.observed(name).max()
        if low == high:
            raise InputError(f"The feature {quote(name)} is constant; choose another for the axis.")
        first, last = low - margin * (high - low), high + margin * (high - low)
        if low >= 0 > first:  # nor does a transform such as a logarithm exist beyond zero
            first = low / 2
        if high <= 0 < last:
            last = high / 2
        values = np.linspace(first, last, checked_points(points))
        try:
            self.model.encode(
                self._frame(*(values if each == name else self._observed_once(each) for each in self.varying))
            )
        except InputError:  # a formula's term may end where the training rows do
            return np.linspace(low, high, points)
        return values

    def _observed_once(self, name: str) -> Any:
        return self.model.encoder.decode(self.model.evidence.variables[:1])[name].iloc[0]

    def _frame(self, *values: Any) -> pd.DataFrame:
        cells = self.held | dict(zip(self.varying, values, strict=True))
        index = pd.RangeIndex(max(map(np.size, values), default=1))
        return pd.DataFrame({name: cells[name] for name in self.columns}, index=index)

    def rows(self, *values: Any) -> pd.DataFrame:
        """One row for each entry of the varying columns' values."""
        rows = self._frame(*values)
        numbers = [name for name in self.varying if self.columns[name].levels is None]
        if numbers and self._identified(rows).mean() < 0.5:
            raise InputError(
                f"The data say nothing about changing {listing(numbers)} with the other features held, since "
                "the columns are linearly related; drop a redundant column or use an l2 penalty."
            )
        return rows

    def _identified(self, rows: pd.DataFrame) -> Bools:
        return self._fit.coordinates.identified(self.model.encode(rows))

    def caption(self, rows: pd.DataFrame) -> str:
        values = [f"{short(name)} = {self._shown(name)}" for name in list(self.held)[:_NAMED_VALUES]]
        rest = f", and {len(self.held) - len(values)} more" if len(self.held) > len(values) else ""
        text = f"At {', '.join(values)}{rest}." if values else ""
        if not self._identified(rows).all():
            text += " Where a row breaks a linear relation that all training rows obey, nothing is known."
        if self._fit.separation is not None:
            text += " The data are separated, which can leave ignorance total away from the training rows."
        return text.strip()

    def _shown(self, name: str) -> str:
        """A number gets enough digits to place it within its column's range."""
        value = self.held[name]
        if self.columns[name].levels is not None:
            return short(value)
        extra = np.log10(max(abs(value) / (np.ptp(self.observed(name)) or np.inf), 1.0))
        return f"{value:.{min(4 + int(extra), 15)}g}"


def short(value: Any) -> str:
    """Long names often differ only at their ends, so the middle is left out."""
    text, half = printable(value), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def label(value: Any) -> str:
    return plot_text(short(value))


def wrapped(text: str, width: int) -> str:
    return "\n".join(map(plot_text, textwrap.wrap(text, width)))


def add_caption(axes: Sequence["Axes"], text: str) -> None:
    """Under a single plot, or under the figure for several panels."""
    if not text:
        return
    figure: Any = axes[0].figure
    inches = figure.bbox.width / figure.dpi * (axes[0].get_position().width if len(axes) == 1 else 0.9)
    # Wrapping must not part a name from its value.
    lines = textwrap.wrap(text.replace(" = ", "\0=\0"), max(int(16 * inches), 30))
    shown = "\n".join(plot_text(line.replace("\0", " ")) for line in lines)
    if len(axes) > 1:
        figure.supxlabel(shown, fontsize=8, color=GREY)
    else:
        anchor = axes[0].xaxis.label if axes[0].axison else axes[0]
        axes[0].annotate(
            shown, (0.5, 0), (0, -6), anchor, "offset points", ha="center", va="top", fontsize=8, color=GREY
        )


def checked_points(points: Any) -> int:
    return checked_count("points", points, 5, MAX_POINTS)


def panels(count: int, axes: Any = None, size: tuple[float, float] = (4.0, 3.2)) -> list["Axes"]:
    """The caller's axes, or those of a new figure with panels of about `size` inches."""
    if axes is not None:
        given = list(np.ravel(axes))
        if len(given) < count:
            raise InputError(f"This plot needs {count} axes, but {len(given)} were given.")
        return given[:count]
    if count > MAX_PANELS:
        raise InputError(f"This plot would have {count} panels and the limit is {MAX_PANELS}; choose fewer.")
    columns = 2 if count == 4 else min(count, 3 if count in (5, 6, 9) else 4)
    rows = -(-count // columns)
    inches = None if count == 1 else (size[0] * columns, size[1] * rows + 0.3)
    figure, _ = new_figure(rows, columns, inches)
    for spare in figure.axes[count:]:
        spare.remove()
    return list(figure.axes)


def checked_picture_path(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(
            f"The picture's name must end in {', '.join(FORMATS)}, unlike {quote(os.fspath(path))}."
        )
    return Path(path)


def save_figure(figure: "Figure", path: str | os.PathLike[str]) -> None:
    """Write PNG, SVG or PDF, whole or not at all."""
    suffix = checked_picture_path(path).suffix
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format=suffix[1:].lower())
