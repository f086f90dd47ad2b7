"""Predictions along one feature (Figure 5) and over two (Figures 11 and 12)."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.messages import quote
from evsolve._util.text import list_item
from evsolve.belief import PredictiveBelief
from evsolve.errors import InputError
from evsolve.inference.fitted_model import FittedModel, fitted_model
from evsolve.reports.plots.curves import modes_of
from evsolve.reports.plots.parts import Held, Section, add_caption, label, panels, short, wrapped
from evsolve.reports.style import GREY, MARKERS, axes_or_new, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PICTURE_TOL = 0.005  # a standard error that the eye cannot see
MAX_COLOURED_CLASSES = 12
_ALL_SETS = 4  # classes up to which every set gets a map
_MAP_WORK = 1.2e8
_SHOWN_ROWS = 2000
_BELIEF_BANDS = (0.5, 0.7, 0.9), (0.3, 0.5, 0.7), (0.15, 0.3, 0.5), (0.05, 0.15, 0.3)
_SHARP_EDGE = 8.0  # how fast a class's tint fades where another takes the lead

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
    """The mass of each class, of the whole frame and of the sets between, as one feature varies.

    Parameters
    ----------
    along, at : the feature on the axis, by default the first, and values at which to hold others.
    points, tol : the grid points, and the bound on the standard errors.
    progress, ax : called with each count of rows finished; the matplotlib axes to draw on.
    """
    model = fitted_model(model)
    modes = modes_of(model)
    _check_colours(model)
    section = Section(model, [model.encoder.columns[0].name if along is None else along], at)
    name = section.varying[0]
    levels = section.columns[name].levels
    positions = section.grid(name, points, 0.0) if levels is None else np.arange(len(levels), dtype=float)
    rows = section.rows(positions if levels is None else list(levels))
    names = [wrapped(f"{{{short(each)}}}", 24) for each in model.classes] + [
        "all classes (ignorance)",
        "other sets",
    ]
    colours = [*map(_class_colour, range(len(model.classes))), "black", "#A6A6A6"]
    ax = axes_or_new(ax, (7.6, 4.2))
    for mode in modes:
        belief, first = _predict(model.in_mode(mode), rows, tol, progress), mode == modes[0]
        curves = [*belief.belief().T, belief.ignorance]
        if len(model.classes) > 2:
            curves.append(belief.unassigned - belief.ignorance)
        for index, curve in enumerate(curves):
            style: dict[str, Any] = {"color": colours[index], "label": names[index] if first else None}
            if levels is None:
                ax.plot(positions, curve, "-" if first else "--", linewidth=1.7 if first else 1.0, **style)
            else:
                beside = positions + 0.8 * ((index + 0.5) / len(curves) - 0.5)
                if first:
                    ax.bar(beside, curve, 0.75 / len(curves), **style)
                else:
                    ax.plot(beside, curve, "o", markerfacecolor="white", markersize=3.5, **style)
    if len(modes) > 1:
        mark = "--" if levels is None else "o"
        ax.plot([], [], mark, color=GREY, markerfacecolor="white", linewidth=1, label="normal approximation")
    if levels is not None:
        ax.set_xticks(positions, [label(level) for level in levels], rotation=90 if len(levels) > 6 else 0)
    ax.set(xlabel=label(name), ylabel=f"mass ({modes[0]} mode)", ylim=(0, 1.02))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    add_caption([ax], section.caption(rows))
    return ax


class Map:
    """Predictions on a grid over two number columns, computed once and drawn in several ways."""

    def __init__(
        self,
        model: Any,
        along: Sequence[str] | None = None,
        at: Held = None,
        *,
        points: int | None = None,
        tol: float = PICTURE_TOL,
        progress: Progress = None,
    ) -> None:
        model = fitted_model(model)
        _check_colours(model)
        numbers = [column.name for column in model.encoder.columns if column.levels is None]
        chosen = numbers[:2] if along is None else along
        if isinstance(chosen, str) or len(chosen) != 2:
            raise InputError("A map needs exactly two number features; plot the masses along one instead.")
        self.model, self._section = model, Section(model, chosen, at)
        for name in set(self._section.varying) - set(numbers):
            raise InputError(
                f"A map needs number features, and {quote(name)} is a category; plot its masses."
            )
        if points is None:
            points = _affordable_points(model)
        self._x, self._y = np.meshgrid(
            *(self._section.grid(name, points, 0.1) for name in self._section.varying)
        )
        self._rows = self._section.rows(self._x.ravel(), self._y.ravel())
        self.belief = _predict(model, self._rows, tol, progress)

    def plausibility(self, axes: Any = None) -> list["Axes"]:
        drawn = panels(len(self.model.classes), axes)
        for k, (ax, name) in enumerate(zip(drawn, self.model.classes, strict=True)):
            self._shade(
                ax, self.belief.plausibility()[:, k], f"Plausibility of class {short(name)}", [k], top=1.0
            )
        return self._finish(drawn)

    def masses(self, axes: Any = None) -> list["Axes"]:
        classes = self.model.classes
        everyone = list(range(len(classes)))
        if len(classes) <= _ALL_SETS:
            focal, mass = self.belief.focal_sets()
            sets = [
                (np.flatnonzero(each).tolist(), values) for each, values in zip(focal, mass.T, strict=True)
            ]
        else:
            sets = [
                *(([k], self.belief.belief()[:, k]) for k in everyone),
                (everyone, self.belief.unassigned),
            ]
        drawn = panels(len(sets), axes)
        for ax, (held, values) in zip(drawn, sorted(sets, key=lambda each: len(each[0])), strict=True):
            name = f"{{{', '.join(list_item(short(classes[k])) for k in held)}}}"
            rest = (
                "Mass of all classes (ignorance)" if len(classes) <= _ALL_SETS else "Mass of no single class"
            )
            title = rest if held == everyone else f"Mass of {name}"
            self._shade(ax, values, title, held, top=1.0 if len(held) == 1 else None)
        return self._finish(drawn)

    def overview(self, axes: Any = None) -> list["Axes"]:
        from matplotlib.colors import to_rgba

        believed, unknown = drawn = panels(2, axes, (4.9, 4.1 + 0.1 * len(self.model.classes)))
        everyone, belief = list(range(len(self.model.classes))), self.belief.belief()
        # With many classes no belief may reach a half, so the bands follow what the map holds.
        bands = next(
            (each for each in _BELIEF_BANDS if np.median(belief.max(axis=1)) >= each[0]), _BELIEF_BANDS[-1]
        )
        for k in everyone:
            tints = [to_rgba(_class_colour(k), alpha) for alpha in (0.13, 0.26, 0.42)]
            lead = belief[:, k] - np.delete(belief, k, axis=1).max(axis=1)
            values = np.minimum(belief[:, k], bands[0] + _SHARP_EDGE * lead).reshape(self._x.shape)
            believed.contourf(self._x, self._y, values, levels=[*bands, 1.001], colors=tints)
        self._scatter(believed, everyone)
        believed.set_title("Belief in the leading class above {}, {} and {}".format(*bands), fontsize=11)
        longest = max(len(label(each)) for each in self.model.classes)
        believed.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, -0.16),
            ncols=min(len(everyone), max(56 // (longest + 6), 1)),
            fontsize=8,
            frameon=False,
            handletextpad=0.1,
            markerscale=1.4,
        )
        undecided = self.belief.unassigned
        self._shade(unknown, undecided, "Mass that the data give to no single class", everyone, None)
        return self._finish(drawn)

    def _shade(self, ax: "Axes", values: Floats, title: str, classes: list[int], top: float | None) -> None:
        from matplotlib.colors import LinearSegmentedColormap
        from matplotlib.ticker import MaxNLocator

        levels = MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(0, top or np.clip(values.max(), 0.02, 1))
        shades = LinearSegmentedColormap.from_list("", ["white", "#77718F"])
        surface = values.clip(1e-9, levels[-1] - 1e-9).reshape(self._x.shape)
        filled = ax.contourf(self._x, self._y, surface, levels=levels, cmap=shades)
        ax.figure.colorbar(filled, ax=ax, pad=0.02).ax.tick_params(labelsize=8)
        self._scatter(ax, classes)
        ax.set_title(wrapped(title, 36), fontsize=11 if len(title) <= 36 else 9)

    def _scatter(self, ax: "Axes", classes: list[int]) -> None:
        codes = self.model.evidence.training.codes
        shown = np.linspace(0, len(codes) - 1, min(len(codes), _SHOWN_ROWS)).astype(int)
        x, y = (self._section.observed(name)[shown] for name in self._section.varying)
        for k in classes:
            own, name = codes[shown] == k, label(self.model.classes[k])
            look: dict[str, Any] = {"marker": MARKERS[k % len(MARKERS)], "edgecolors": "white", "label": name}
            ax.scatter(x[own], y[own], 15 if len(shown) < 400 else 7, _class_colour(k), lw=0.4, **look)

    def _finish(self, drawn: list["Axes"]) -> list["Axes"]:
        for ax in drawn:
            ax.set(xlabel=label(self._section.varying[0]), ylabel=label(self._section.varying[1]))
            ax.set(xlim=self._x[0, [0, -1]], ylim=self._y[[0, -1], 0])
        mode = "Normal approximation. " if self.model.mode == "normal" else ""
        marks = "Points are training rows, whatever their other features. " if self._section.held else ""
        add_caption(drawn, (mode + marks + self._section.caption(self._rows)).strip())
        return drawn


def plot_plausibility_maps(
    model: Any, along: Sequence[str] | None = None, at: Held = None, *, axes: Any = None, **grid: Any
) -> list["Axes"]:
    """One panel for each class. The parameters are as for `plot_masses`, with two features `along`."""
    return Map(model, along, at, **grid).plausibility(axes)


def plot_mass_maps(
    model: Any, along: Sequence[str] | None = None, at: Held = None, *, axes: Any = None, **grid: Any
) -> list["Axes"]:
    """One panel for each set of classes; above four classes, for single classes and all the rest."""
    return Map(model, along, at, **grid).masses(axes)


def plot_overview(
    model: Any, along: Sequence[str] | None = None, at: Held = None, *, axes: Any = None, **grid: Any
) -> list["Axes"]:
    """Two panels: where each class is believed, and the mass left on sets of several classes."""
    return Map(model, along, at, **grid).overview(axes)


def _predict(model: FittedModel, rows: pd.DataFrame, tol: float, progress: Progress) -> PredictiveBelief:
    return model.adjusted(tol=tol).beliefs(rows, progress)


def _affordable_points(model: FittedModel) -> int:
    """A coarser grid where each row costs more. It depends on the model alone, never on the clock."""
    likelihood = model.fit.likelihood
    passes = (likelihood.n_classes - 1) * (1 if likelihood.n_outcomes == 2 else 9)
    steps = 1 if model.fit.regular else 2 + likelihood.size / 2
    work = passes * steps * (likelihood.n_rows if model.mode == "exact" else 1) * likelihood.size
    return int(np.clip(np.sqrt(_MAP_WORK / work), 13, 41))


def _class_colour(k: int) -> str:
    """Black is kept for ignorance."""
    return colour(k) if k < 6 else ("#332288", "#999933", "#882255", "#44AA99", "#DDCC77", "#661100")[k - 6]


def _check_colours(model: FittedModel) -> None:
    if len(model.classes) > MAX_COLOURED_CLASSES:
        raise InputError(
            f"This plot tells up to {MAX_COLOURED_CLASSES} classes apart and the model has "
            f"{len(model.classes)}; merge classes, or read the predictions as a table."
        )
