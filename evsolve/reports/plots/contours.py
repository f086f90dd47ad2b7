"""Contours of a possibility distribution in two dimensions, such as of two coefficients (Figure 2)."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.errors import InputError
from evsolve.inference.fitted_model import fitted_model
from evsolve.inference.profiles.profile import Profile
from evsolve.reports.plots.curves import STYLES, coefficient_label, window
from evsolve.reports.plots.parts import checked_points, modes_of
from evsolve.reports.style import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)
LEVELS_TITLE = "possibility 0.1, 0.3, … 0.9"
_EDGE_POSSIBILITY = 0.04  # of each coefficient at the ends of its axis
_MESH_MARGIN = 1.5  # how much wider the mesh is than the ellipse that reaches the ends of the axes
_HEIGHT_MARGIN = 1.5  # the surface need not be accurate this far above its last contour
_LARGEST_EXCESS = 1e3


def plot_contours(
    model: Any,
    coefficients: Sequence[Any],
    *,
    baseline: Any = None,
    baseline_levels: Mapping[str, Any] | None = None,
    points: int = 41,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot contours of the joint possibility of two coefficients.

    Parameters
    ----------
    model : estimator
        A fitted evsolve estimator.
    coefficients : sequence
        The two coefficients. Each is a term of the model's summary or, where several classes have their own
        coefficients, a pair (class, term).
    baseline : class label, optional
        The class against which the others are measured. By default the first.
    baseline_levels : mapping, optional
        The baseline level of each category, by column. By default its first level.
    points : int, default=41
        The number of grid points along each axis, from 5 to 500.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default those of a new figure, which pyplot does not know of.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    model = fitted_model(model)
    solvers = [model.in_mode(mode).profile_solver() for mode in modes_of(model)]
    terms = model.terms(baseline, baseline_levels)
    if isinstance(coefficients, str) or len(coefficients) != 2:
        raise InputError(
            "Contours need exactly two coefficients: two terms of a class, or one term of two classes."
        )
    pairs = [terms.find(coefficient) for coefficient in coefficients]
    profiles = [terms.profile(solver, pairs) for solver in solvers]
    marginals = [terms.profile(solvers[0], [pair]) for pair in pairs]
    estimates = [marginal.estimate() for marginal in marginals]
    for estimate, (_, term) in zip(estimates, pairs, strict=True):
        if np.isnan(estimate):
            raise InputError(
                f"The data fit every value of {terms.names[term]!r} equally well, so there is no range to "
                "draw contours in; choose another coefficient, or use soft targets or an l2 penalty."
            )

    ranges = np.array([window(marginal, _EDGE_POSSIBILITY) for marginal in marginals])
    square, triangles = square_mesh(points)
    if model.fit.regular:
        values = _around_ellipse(square, profiles[0], ranges)
    else:
        values = ranges.mean(axis=1) + square * np.ptp(ranges, axis=1) / 2

    ax = axes_or_new(ax)
    for at, profile in enumerate(profiles):
        draw_contours(ax, profile, values, values, triangles, LEVELS, shaded=at == 0)
    ax.plot(*estimates, "k+")
    ax.set(xlim=ranges[0], ylim=ranges[1])
    ax.set_xlabel(coefficient_label(model, terms, *pairs[0]))
    ax.set_ylabel(coefficient_label(model, terms, *pairs[1]))
    ax.legend(edgecolor="white", fontsize=9, title=LEVELS_TITLE, title_fontsize=9)
    return ax


def _around_ellipse(square: Floats, profile: Profile, ranges: Floats) -> Floats:
    """Map a square mesh onto the normal approximation's ellipse, so that even a thin ridge is resolved."""
    centre, root = profile.ellipsoid()
    distances_to_ends = np.abs(ranges - centre[:, None]).max(axis=1)
    standard_errors = np.linalg.norm(root, axis=1)
    radius = (distances_to_ends / standard_errors).max()
    return centre + _MESH_MARGIN * radius * square @ root.T


def square_mesh(points: int) -> tuple[Floats, Ints]:
    """Return the points and the triangles of a mesh over [-1, 1]².

    Every other line runs backwards, so that each point is next to the one before, for warm starts.
    """
    from matplotlib.tri import Triangulation

    steps = np.linspace(-1, 1, checked_points(points))
    x, y = np.meshgrid(steps, steps)
    x[1::2] = x[1::2, ::-1]
    mesh = Triangulation(x.ravel(), y.ravel())
    return np.column_stack([mesh.x, mesh.y]), mesh.triangles.astype(np.int64)


def draw_contours(
    ax: "Axes",
    profile: Profile,
    values: Floats,
    positions: Floats,
    triangles: Ints,
    levels: Any,
    shaded: bool,
) -> None:
    """Draw where a profile's possibility equals each of `levels`.

    The profile is evaluated at `values`, which appear on the axes at `positions`. The contours are those of
    the height √(−log possibility), which is nearly a cone and so interpolates well on a coarse mesh.
    """
    from matplotlib.colors import to_rgba
    from matplotlib.tri import Triangulation

    heights = np.unique(np.sqrt(-np.log(levels)))
    if len(heights) == 0:
        return
    excess = profile.excess(values, enough=(heights[-1] + _HEIGHT_MARGIN) ** 2)
    surface = np.sqrt(excess.clip(max=_LARGEST_EXCESS))

    mesh = Triangulation(positions[:, 0], positions[:, 1], triangles)
    style = STYLES[profile.solver.choice.mode]
    ax.plot([], [], **style)  # for the legend
    ax.tricontour(
        mesh, surface, levels=heights, colors=style["color"], linestyles=style["linestyle"], linewidths=1.1
    )
    if shaded:
        possibilities = np.exp(-(heights**2))
        tints = [to_rgba(style["color"], 0.08 + 0.4 * possibility) for possibility in possibilities]
        ax.tricontourf(mesh, surface, levels=[-1, *heights], colors=tints)
