"""Predictions over two features (Figures 11 and 12 of the paper)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.messages import quote
from evsolve._util.text import list_item
from evsolve.errors import InputError
from evsolve.inference.fitted_model import FittedModel, fitted_model
from evsolve.reports.plots.masses import CLASS_COLOURS, PICTURE_TOL, Progress, check_class_count
from evsolve.reports.plots.parts import add_caption, label, panels, short, wrapped
from evsolve.reports.plots.section import Held, Section
from evsolve.reports.style import MARKERS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES_FOR_ALL_SETS = 4  # with more, only single classes and the rest get a map
_MARGIN = 0.1  # around the training range, as a share of it

_MAP_WORK = 1.2e8  # the operations that a default grid may cost
_FEWEST_POINTS = 13
_MOST_POINTS = 41
_SAMPLING_PASSES = 9  # the cost of a row that needs random draws, against one that needs none

_BELIEF_BANDS = (0.5, 0.7, 0.9), (0.3, 0.5, 0.7), (0.15, 0.3, 0.5), (0.05, 0.15, 0.3)
_BAND_OPACITIES = (0.13, 0.26, 0.42)
_SHARP_EDGE = 8.0  # how fast a class's tint fades where another takes the lead
_SMALLEST_SCALE = 0.02  # the top of a colour bar, where all the values are tiny
_INSIDE_SCALE = 1e-9  # values at the very ends of the scale might be left unfilled

_SHOWN_ROWS = 2000
_ROWS_FOR_SMALL_MARKERS = 400
_TITLE_WIDTH = 36  # characters
_LEGEND_WIDTH = 56  # characters
_LEGEND_MARKER_WIDTH = 6  # characters


def plot_overview(
    model: Any, along: Sequence[str] | None = None, at: Held = None, *, axes: Any = None, **grid: Any
) -> list["Axes"]:
    """Map where each class is believed, and the mass that the data give to no single class.

    Parameters
    ----------
    model : estimator
        A fitted evsolve estimator.
    along : sequence of str, optional
        The two number features on the axes. By default the first two.
    at : mapping, Series or DataFrame of one row, optional
        Values at which to hold other features, by name. The rest stay at their mean or, for a category or
        a number with only two values, at the commonest value.
    axes : array-like of matplotlib.axes.Axes, optional
        The axes to draw on, one for each panel. By default those of a new figure.
    **grid : dict
        `points` is the number of grid points along each axis, from 5 to 500; by default 13 to 41, fewer for
        costly models. `tol` and `progress` are as for `plot_masses`.

    Returns
    -------
    list of matplotlib.axes.Axes
        The two panels.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from evsolve import EvidentialLogisticRegression
    >>> from evsolve.reports import plots
    >>> wine = load_wine(as_frame=True)
    >>> model = EvidentialLogisticRegression().fit(wine.data[["alcohol", "malic_acid"]], wine.target + 1)
    >>> believed, unassigned = plots.plot_overview(model, points=7)
    >>> unassigned.get_ylabel()
    'malic_acid'
    """
    return Map(model, along, at, **grid).overview(axes)


def plot_plausibility_maps(
    model: Any, along: Sequence[str] | None = None, at: Held = None, *, axes: Any = None, **grid: Any
) -> list["Axes"]:
    """Map the plausibility of each class over two features.

    Parameters
    ----------
    model : estimator
        A fitted evsolve estimator.
    along : sequence of str, optional
        The two number features on the axes. By default the first two.
    at : mapping, Series or DataFrame of one row, optional
        Values at which to hold other features, by name. The rest stay at their mean or, for a category or
        a number with only two values, at the commonest value.
    axes : array-like of matplotlib.axes.Axes, optional
        The axes to draw on, one for each panel. By default those of a new figure.
    **grid : dict
        `points` is the number of grid points along each axis, from 5 to 500; by default 13 to 41, fewer for
        costly models. `tol` and `progress` are as for `plot_masses`.

    Returns
    -------
    list of matplotlib.axes.Axes
        One panel for each class.
    """
    return Map(model, along, at, **grid).plausibility(axes)


def plot_mass_maps(
    model: Any, along: Sequence[str] | None = None, at: Held = None, *, axes: Any = None, **grid: Any
) -> list["Axes"]:
    """Map the mass of each set of classes over two features.

    Parameters
    ----------
    model : estimator
        A fitted evsolve estimator.
    along : sequence of str, optional
        The two number features on the axes. By default the first two.
    at : mapping, Series or DataFrame of one row, optional
        Values at which to hold other features, by name. The rest stay at their mean or, for a category or
        a number with only two values, at the commonest value.
    axes : array-like of matplotlib.axes.Axes, optional
        The axes to draw on, one for each panel. By default those of a new figure.
    **grid : dict
        `points` is the number of grid points along each axis, from 5 to 500; by default 13 to 41, fewer for
        costly models. `tol` and `progress` are as for `plot_masses`.

    Returns
    -------
    list of matplotlib.axes.Axes
        One panel for each set, the smaller sets first. Above four classes, one for each class and one for
        all the other sets together.
    """
    return Map(model, along, at, **grid).masses(axes)


class Map:
    """Predictions on a grid over two number features, computed once and drawn in several ways."""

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
        self.model = fitted_model(model)
        check_class_count(self.model)
        self._section = _plane(self.model, along, at)
        self._all_classes = list(range(len(self.model.classes)))
        if points is None:
            points = _affordable_points(self.model)
        steps = [self._section.grid(name, points, _MARGIN) for name in self._section.varying]
        self._x, self._y = np.meshgrid(*steps)
        self._rows = self._section.rows(self._x.ravel(), self._y.ravel())
        self.belief = self.model.adjusted(tol=tol).beliefs(self._rows, progress)

    def plausibility(self, axes: Any = None) -> list["Axes"]:
        """Draw a panel with the plausibility of each class."""
        drawn = panels(len(self.model.classes), axes)
        plausibility = self.belief.plausibility()
        for k, name in enumerate(self.model.classes):
            self._shade(drawn[k], plausibility[:, k], f"Plausibility of class {short(name)}", [k])
        return self._finish(drawn)

    def masses(self, axes: Any = None) -> list["Axes"]:
        """Draw a panel with the mass of each set, the smaller sets first."""
        sets = self._sets_with_masses()
        drawn = panels(len(sets), axes)
        for ax, (members, mass) in zip(drawn, sets, strict=True):
            self._shade(ax, mass, self._mass_title(members), members)
        return self._finish(drawn)

    def overview(self, axes: Any = None) -> list["Axes"]:
        """Draw a panel with the belief in the leading class, and one with the mass on no single class."""
        height = 4.1 + 0.1 * len(self.model.classes)  # the legend grows with the classes
        drawn = panels(2, axes, (4.9, height))
        self._draw_leading_class(drawn[0])
        title = "Mass that the data give to no single class"
        self._shade(drawn[1], self.belief.unassigned, title, self._all_classes)
        return self._finish(drawn)

    def _sets_with_masses(self) -> list[tuple[list[int], Floats]]:
        """Return the positions of the classes in each set to be mapped, with its mass over the grid."""
        if len(self.model.classes) > _MOST_CLASSES_FOR_ALL_SETS:
            belief = self.belief.belief()
            singles = [([k], belief[:, k]) for k in self._all_classes]
            return [*singles, (self._all_classes, self.belief.unassigned)]
        focal, mass = self.belief.focal_sets()
        by_size = np.argsort(focal.sum(axis=1), kind="stable")
        return [(np.flatnonzero(focal[at]).tolist(), mass[:, at]) for at in by_size]

    def _mass_title(self, members: list[int]) -> str:
        classes = self.model.classes
        if members != self._all_classes:
            names = ", ".join(list_item(short(classes[k])) for k in members)
            return f"Mass of {{{names}}}"
        if len(classes) > _MOST_CLASSES_FOR_ALL_SETS:
            return "Mass of no single class"
        return "Mass of all classes (ignorance)"

    def _draw_leading_class(self, ax: "Axes") -> None:
        """Tint each place in the colour of its most believed class, more deeply for a stronger belief."""
        from matplotlib.colors import to_rgba

        belief = self.belief.belief()
        bands = _belief_bands(belief)
        for k in self._all_classes:
            lead = belief[:, k] - np.delete(belief, k, axis=1).max(axis=1)
            faded = np.minimum(belief[:, k], bands[0] + _SHARP_EDGE * lead)
            tints = [to_rgba(CLASS_COLOURS[k], opacity) for opacity in _BAND_OPACITIES]
            ax.contourf(self._x, self._y, faded.reshape(self._x.shape), levels=[*bands, 1.001], colors=tints)
        self._scatter(ax, self._all_classes)
        ax.set_title("Belief in the leading class above {}, {} and {}".format(*bands), fontsize=11)

        entry_width = max(len(label(name)) for name in self.model.classes) + _LEGEND_MARKER_WIDTH
        entries_per_line = max(_LEGEND_WIDTH // entry_width, 1)
        ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, -0.16),
            ncols=min(len(self.model.classes), entries_per_line),
            fontsize=8,
            frameon=False,
            handletextpad=0.1,
            markerscale=1.4,
        )

    def _shade(self, ax: "Axes", values: Floats, title: str, classes: list[int]) -> None:
        """Draw `values` as shades, under the training rows of the `classes` that they are about.

        For one class the scale runs to 1. Masses of larger sets are often small, so theirs fits the values.
        """
        from matplotlib.colors import LinearSegmentedColormap
        from matplotlib.ticker import MaxNLocator

        top = 1.0
        if len(classes) > 1:
            top = np.clip(values.max(), _SMALLEST_SCALE, 1)
        levels = MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(0, top)
        shades = LinearSegmentedColormap.from_list("", ["white", "#77718F"])
        surface = values.clip(_INSIDE_SCALE, levels[-1] - _INSIDE_SCALE).reshape(self._x.shape)
        filled = ax.contourf(self._x, self._y, surface, levels=levels, cmap=shades)
        colour_bar = ax.figure.colorbar(filled, ax=ax, pad=0.02)
        colour_bar.ax.tick_params(labelsize=8)
        self._scatter(ax, classes)
        ax.set_title(wrapped(title, _TITLE_WIDTH), fontsize=11 if len(title) <= _TITLE_WIDTH else 9)

    def _scatter(self, ax: "Axes", classes: list[int]) -> None:
        """Mark the training rows of `classes`. Of a long table, evenly spaced rows are shown."""
        codes = self.model.evidence.training.codes
        shown = np.linspace(0, len(codes) - 1, min(len(codes), _SHOWN_ROWS)).astype(int)
        x_name, y_name = self._section.varying
        marker_size = 15 if len(shown) < _ROWS_FOR_SMALL_MARKERS else 7
        for k in classes:
            of_class = shown[codes[shown] == k]
            ax.scatter(
                self._section.observed(x_name)[of_class],
                self._section.observed(y_name)[of_class],
                s=marker_size,
                c=CLASS_COLOURS[k],
                marker=MARKERS[k % len(MARKERS)],
                edgecolors="white",
                lw=0.4,
                label=label(self.model.classes[k]),
            )

    def _finish(self, drawn: list["Axes"]) -> list["Axes"]:
        """Label the axes of the panels, add their caption and return them."""
        x_name, y_name = self._section.varying
        for ax in drawn:
            ax.set(xlabel=label(x_name), ylabel=label(y_name))
            ax.set(xlim=(self._x.min(), self._x.max()), ylim=(self._y.min(), self._y.max()))
        sentences = []
        if self.model.mode == "normal":
            sentences.append("Normal approximation.")
        if self._section.held:
            sentences.append("Points are training rows, whatever their other features.")
        sentences.append(self._section.caption(self._rows))
        add_caption(drawn, " ".join(sentences).strip())
        return drawn


def _plane(model: FittedModel, along: Sequence[str] | None, at: Held) -> Section:
    """Return the section in which two number features vary: those `along`, or else the first two."""
    if along is None:
        numbers = [column.name for column in model.encoder.columns if column.levels is None]
        along = numbers[:2]
    if isinstance(along, str) or len(along) != 2:
        raise InputError("A map needs exactly two number features; plot the masses along one instead.")
    section = Section(model, along, at)
    for name in section.varying:
        if not section.is_number(name):
            raise InputError(
                f"A map needs number features, and {quote(name)} is a category; plot its masses."
            )
    return section


def _belief_bands(belief: Floats) -> tuple[float, float, float]:
    """Return the highest bands that half of the map reaches. With many classes no belief may reach 0.5."""
    typical_lead = np.median(belief.max(axis=1))
    for bands in _BELIEF_BANDS:
        if typical_lead >= bands[0]:
            return bands
    return _BELIEF_BANDS[-1]


def _affordable_points(model: FittedModel) -> int:
    """Return fewer grid points where a row costs more. It depends on the model alone, never on the clock."""
    likelihood = model.fit.likelihood
    work_per_row: float = (likelihood.n_classes - 1) * likelihood.size
    if likelihood.n_outcomes != 2:
        work_per_row *= _SAMPLING_PASSES
    if not model.fit.regular:
        work_per_row *= 2 + likelihood.size / 2  # the solver takes more steps
    if model.mode == "exact":
        work_per_row *= likelihood.n_rows
    return int(np.clip(np.sqrt(_MAP_WORK / work_per_row), _FEWEST_POINTS, _MOST_POINTS))
