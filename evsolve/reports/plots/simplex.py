"""Contours of the possibility of three class probabilities (Figures 7 and 9 of the paper)."""

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.errors import InputError
from evsolve.inference.fitted_model import fitted_model
from evsolve.inference.profiles.profile import Profile
from evsolve.reports.plots.contours import LEVELS, LEVELS_TITLE, draw_contours, square_mesh
from evsolve.reports.plots.parts import add_caption, checked_points, label, modes_of, short, wrapped
from evsolve.reports.plots.section import Held, Section
from evsolve.reports.style import GREY, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, np.sqrt(3) / 2]])
# For each corner's label: x, y and the horizontal and vertical alignment.
_CORNER_LABELS = (
    (-0.03, -0.02, "left", "top"),
    (1.03, -0.02, "right", "top"),
    (0.5, 0.885, "center", "bottom"),
)
_CORNER_LABEL_WIDTH = 24  # characters
_FAINTEST = 1e-12  # no contour is drawn at a lower possibility
_WIDEST_PEAK = 4  # in logits; a wider distribution gets a mesh over the whole simplex
_MESH_MARGIN = 1.7  # how much wider a peak's mesh is than the ellipse of the lowest contour
_EDGE_OFFSET = 0.05  # in steps of the lattice; on the edge itself a logit would be infinite


def plot_simplex(
    model: Any, at: Held = None, *, u: Any = None, points: int = 41, ax: "Axes | None" = None
) -> "Axes":
    """For three classes, plot how possible each vector of class probabilities is at one row.

    Parameters
    ----------
    model : estimator
        A fitted evsolve estimator.
    at : mapping, Series or DataFrame of one row, optional
        The values of the features at the row, by name. The rest are at their mean or, for a category or a
        number with only two values, at the commonest value.
    u : array-like of shape (3,), optional
        A point of the simplex: three positive numbers that sum to 1. It divides the simplex into a region
        R_k(u) for each class. The regions are drawn, with the contours that just touch them, whose levels
        solve equation (37) of the paper. An ordinal model has no such regions.
    points : int, default=41
        How fine the mesh is, from 5 to 500.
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
    >>> ax = plots.plot_simplex(model, at={"alcohol": 12.85, "malic_acid": 1.6}, points=11)
    >>> ax.texts[0].get_text()
    'P(1) = 1'
    """
    model = fitted_model(model)
    section = Section(model, [], at)
    n_classes = len(model.classes)
    if n_classes != 3:
        other = "the probability" if n_classes == 2 else "the masses"
        raise InputError(f"The simplex needs three classes and the model has {n_classes}; plot {other}.")
    row = section.rows()
    models = [model.in_mode(mode) for mode in modes_of(model)]
    profiles = [in_mode.logit_profile(row) for in_mode in models]

    lowest_level = LEVELS[0]
    if u is not None:
        if model.fit.family.draws_by_one_number:
            raise InputError(
                "An ordinal model draws its class from one number, so it has no regions to show."
            )
        if np.shape(u) != (3,):
            raise InputError("u must be one point of the simplex: three positive numbers that sum to 1.")
        touching_levels = [in_mode.class_possibility(row, u)[0] for in_mode in models]
        lowest_level = np.clip(np.min(touching_levels), _FAINTEST, lowest_level)
    logits, triangles = _mesh(profiles[0], points, lowest_level)
    positions = model.fit.family.probabilities_of(logits) @ _CORNERS

    ax = axes_or_new(ax, (6.0, 5.4))
    _draw_triangle(ax, model.classes)
    if u is None:
        for index, profile in enumerate(profiles):
            draw_contours(ax, profile, logits, positions, triangles, LEVELS, shaded=index == 0)
    else:
        for profile, levels in zip(profiles, touching_levels, strict=True):
            visible = levels[(levels > _FAINTEST) & (levels < 1)]
            draw_contours(ax, profile, logits, positions, triangles, visible, shaded=False)
        _draw_regions(ax, np.asarray(u, dtype=float))
        _list_levels(ax, model.classes, *touching_levels)

    probabilities, is_unique = model.predictor.plug_in.limit(model.encode(row))
    if is_unique[0]:
        x, y = probabilities[0] @ _CORNERS
        ax.plot(x, y, "k+", label="most plausible", zorder=5)
    title = LEVELS_TITLE if u is None else None
    ax.legend(loc="upper right", frameon=False, fontsize=8, borderaxespad=0, title=title, title_fontsize=8)
    add_caption([ax], section.caption(row))
    return ax


def _mesh(profile: Profile, points: int, lowest_level: float) -> tuple[Floats, Ints]:
    """Return the logits and the triangles of a mesh: around a narrow peak, or else over the whole simplex."""
    from matplotlib.tri import Triangulation

    family = profile.fit.family
    if profile.fit.regular and profile.rank == 2:
        centre, root = profile.ellipsoid()
        radius = np.sqrt(-2 * np.log(lowest_level))  # of the lowest contour, in standard errors
        if radius * np.linalg.norm(root, 2) < _WIDEST_PEAK:
            square, triangles = square_mesh(points)
            logits = centre + _MESH_MARGIN * radius * square @ root.T
            if family.probabilities_of(logits).all():  # an ordinal model's thresholds must not cross
                return logits, triangles

    lattice = _lattice(3 * checked_points(points) // 2)
    triangles = Triangulation(lattice[:, 0], lattice[:, 1]).triangles.astype(np.int64)
    proportions = np.maximum(lattice, _EDGE_OFFSET) ** 2  # squaring makes the mesh denser towards the edges
    return family.logits_of(proportions), triangles


def _lattice(steps: int) -> Floats:
    """Return all triples of counts that sum to `steps`, each next to the one before, for warm starts."""
    triples = []
    for first in range(steps + 1):
        seconds = list(range(steps + 1 - first))
        if first % 2 == 1:
            seconds.reverse()
        triples += [(first, second, steps - first - second) for second in seconds]
    return np.array(triples, dtype=float)


def _draw_triangle(ax: "Axes", classes: Any) -> None:
    """Draw the simplex, with grid lines of equal probability and a class at each corner."""
    ax.fill(*_CORNERS.T, fill=False, edgecolor="black", linewidth=0.9)
    for probability in (0.25, 0.5, 0.75):
        for k in range(3):
            ends = probability * _CORNERS[k] + (1 - probability) * np.delete(_CORNERS, k, axis=0)
            ax.plot(*ends.T, color="#E4E4E4", linewidth=0.6, zorder=0)
    for (x, y, horizontal, vertical), name in zip(_CORNER_LABELS, classes, strict=True):
        ax.text(x, y, wrapped(f"P({short(name)}) = 1", _CORNER_LABEL_WIDTH), ha=horizontal, va=vertical)
    ax.set(xlim=(-0.08, 1.08), ylim=(-0.07, 0.94), aspect="equal")
    ax.set_axis_off()


def _draw_regions(ax: "Axes", u: Floats) -> None:
    """Draw the borders of the regions. R_k(u) is where θ_k / u_k is largest: the part that holds corner k."""
    centre = u / u.sum() @ _CORNERS
    for pair in map(list, combinations(range(3), 2)):
        on_edge = u[pair] / u[pair].sum() @ _CORNERS[pair]
        ax.plot([centre[0], on_edge[0]], [centre[1], on_edge[1]], color=GREY, linewidth=1)
    ax.plot(*centre, "o", color=GREY, markersize=4, label="u and its regions")


def _list_levels(ax: "Axes", classes: Any, levels: Floats, approximate: Floats | None = None) -> None:
    """Write the possibility of each class's region, with its normal approximation in brackets."""
    heading = "possibility"
    lines = [f"class {label(name)}: {level:.3g}" for name, level in zip(classes, levels, strict=True)]
    if approximate is not None:
        heading += " (normal)"
        lines = [f"{line} ({level:.3g})" for line, level in zip(lines, approximate, strict=True)]
    ax.text(0, 0.98, "\n".join([heading, *lines]), va="top", fontsize=9, transform=ax.transAxes)
