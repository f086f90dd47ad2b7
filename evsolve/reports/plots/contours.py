"""Possibility contours of two coefficients (Figure 2) or of three class probabilities (Figures 7 and 9)."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.errors import InputError
from evsolve.inference.fitted_model import fitted_model
from evsolve.inference.profiles.profile import Profile
from evsolve.reports.plots.curves import STYLES, coefficient_label, modes_of, window
from evsolve.reports.plots.parts import Held, Section, add_caption, checked_points, label, short, wrapped
from evsolve.reports.style import GREY, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)
_LEVELS_TITLE = "possibility 0.1, 0.3, … 0.9"
_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, np.sqrt(3) / 2]])
_FAINTEST = 1e-12


def plot_contours(
    model: Any,
    coefficients: Sequence[Any],
    *,
    baseline: Any = None,
    baseline_levels: Mapping[str, Any] | None = None,
    points: int = 41,
    ax: "Axes | None" = None,
) -> "Axes":
    """The joint possibility of two coefficients. The parameters are as for `plot_coefficients`."""
    model = fitted_model(model)
    solvers = [model.in_mode(mode).profile_solver() for mode in modes_of(model)]
    terms = model.terms(baseline, baseline_levels)
    if isinstance(coefficients, str) or len(coefficients) != 2:
        raise InputError(
            "Contours need exactly two coefficients: two terms of a class, or one term of two classes."
        )
    pairs = [terms.find(each) for each in coefficients]
    profiles = [terms.profile(solver, pairs) for solver in solvers]
    singles = [terms.profile(solvers[0], [pair]) for pair in pairs]
    for single, (_, term) in zip(singles, pairs, strict=True):
        if np.isnan(single.estimate()):
            raise InputError(
                f"The data fit every value of {terms.names[term]!r} equally well, so there is no range to "
                "draw contours in; choose another coefficient, or use soft targets or an l2 penalty."
            )
    ranges = np.array([window(single, 0.04) for single in singles])
    square, triangles = _square(points)
    if model.fit.regular:
        centre, root = profiles[0].ellipsoid()
        reach = (np.abs(ranges - centre[:, None]).max(axis=1) / np.linalg.norm(root, axis=1)).max()
        values = centre + 1.5 * reach * square @ root.T
    else:
        values = ranges.mean(axis=1) + square * np.ptp(ranges, axis=1) / 2
    ax = axes_or_new(ax)
    _draw(ax, profiles, values, values, triangles, LEVELS)
    ax.plot(*(single.estimate() for single in singles), "k+")
    ax.set(xlim=ranges[0], ylim=ranges[1])
    ax.set(xlabel=coefficient_label(terms, *pairs[0]), ylabel=coefficient_label(terms, *pairs[1]))
    ax.legend(edgecolor="white", fontsize=9, title=_LEVELS_TITLE, title_fontsize=9)
    return ax


def plot_simplex(
    model: Any, at: Held = None, *, u: Any = None, points: int = 41, ax: "Axes | None" = None
) -> "Axes":
    """For three classes: how possible each vector of probabilities is at one row.

    Parameters
    ----------
    at, points, ax : as for `plot_masses`.
    u : a point of the simplex. Its regions R_k(u) are shown, with the contours whose levels solve (37).
    """
    model = fitted_model(model)
    section, n_classes = Section(model, [], at), len(model.classes)
    if n_classes != 3:
        other = "the probability" if n_classes == 2 else "the masses"
        raise InputError(f"The simplex needs three classes and the model has {n_classes}; plot {other}.")
    row, modes = section.rows(), modes_of(model)
    profiles = [model.in_mode(mode).logit_profile(row) for mode in modes]
    if u is not None and model.fit.family.ordered:
        raise InputError("An ordinal model draws its class from one number, so it has no regions to show.")
    if u is not None and np.shape(u) != (3,):
        raise InputError("u must be one point of the simplex: three positive numbers that sum to 1.")
    touching = [] if u is None else [model.in_mode(mode).class_possibility(row, u)[0] for mode in modes]
    lowest = max(np.min(touching), _FAINTEST) if touching else LEVELS[0]
    logits, triangles = _simplex_mesh(profiles[0], points, np.sqrt(-2 * np.log(min(lowest, LEVELS[0]))))
    positions = model.fit.family.probabilities_of(logits) @ _CORNERS

    ax = axes_or_new(ax, (6.0, 5.4))
    _frame(ax, model.classes)
    if u is None:
        _draw(ax, profiles, logits, positions, triangles, LEVELS)
    else:
        for profile, levels in zip(profiles, touching, strict=True):
            visible = levels[(levels < 1) & (levels > _FAINTEST)]
            _draw(ax, [profile], logits, positions, triangles, visible, shaded=False)
        _regions(ax, np.asarray(u, dtype=float))
        lines = [
            f"class {label(name)}: {touching[0][k]:.3g}"
            + (f" ({touching[1][k]:.3g})" if len(modes) > 1 else "")
            for k, name in enumerate(model.classes)
        ]
        heading = "possibility" + (" (normal)" if len(modes) > 1 else "")
        ax.text(0, 0.98, "\n".join([heading, *lines]), va="top", fontsize=9, transform=ax.transAxes)
    probabilities, unique = model.predictor.plug_in.limit(model.encode(row))
    if unique[0]:
        ax.plot(*probabilities[0] @ _CORNERS, "k+", label="most plausible", zorder=5)
    title = _LEVELS_TITLE if u is None else None
    ax.legend(loc="upper right", frameon=False, fontsize=8, borderaxespad=0, title=title, title_fontsize=8)
    add_caption([ax], section.caption(row))
    return ax


def _square(points: int) -> tuple[Floats, Ints]:
    """A mesh of [-1, 1]², in an order that keeps each point next to the one before, for warm starts."""
    from matplotlib.tri import Triangulation

    steps = np.linspace(-1, 1, checked_points(points))
    x, y = np.meshgrid(steps, steps)
    x[1::2] = x[1::2, ::-1]
    mesh = Triangulation(x.ravel(), y.ravel())
    return np.column_stack([mesh.x, mesh.y]), mesh.triangles.astype(np.int64)


def _simplex_mesh(profile: Profile, points: int, radius: float) -> tuple[Floats, Ints]:
    """Logits around a narrow peak, or else over the whole simplex and denser towards its edges."""
    from matplotlib.tri import Triangulation

    family = profile.fit.family
    if profile.fit.regular and profile.rank == 2:
        centre, root = profile.ellipsoid()
        if radius * np.linalg.norm(root, 2) < 4:
            square, triangles = _square(points)
            logits = centre + 1.7 * radius * square @ root.T
            if family.probabilities_of(logits).all():  # an ordinal model's thresholds must not cross
                return logits, triangles
    steps = 3 * checked_points(points) // 2
    lattice = np.array(
        [(i, j, steps - i - j) for i in range(steps + 1) for j in range(steps + 1 - i)[:: (-1) ** i]],
        dtype=float,
    )
    return family.logits_of(np.maximum(lattice, 0.05) ** 2), Triangulation(
        lattice[:, 0], lattice[:, 1]
    ).triangles.astype(np.int64)


def _draw(
    ax: "Axes",
    profiles: list[Profile],
    values: Floats,
    positions: Floats,
    triangles: Ints,
    levels: Any,
    shaded: bool = True,
) -> None:
    """Contours of √excess, which is nearly a cone and so interpolates well on a coarse mesh."""
    from matplotlib.colors import to_rgba
    from matplotlib.tri import Triangulation

    mesh = Triangulation(positions[:, 0], positions[:, 1], triangles)
    heights = np.unique(np.sqrt(-np.log(levels)))
    for profile in profiles if len(heights) else []:
        style = STYLES[profile.solver.choice.mode]
        surface = np.sqrt(profile.excess(values, enough=(heights[-1] + 1.5) ** 2).clip(max=1e3))
        ax.plot([], [], **style)
        look = {"colors": style["color"], "linestyles": style["linestyle"], "linewidths": 1.1}
        ax.tricontour(mesh, surface, levels=heights, **look)
        if shaded and profile is profiles[0]:
            tints = [to_rgba(style["color"], 0.08 + 0.4 * np.exp(-(height**2))) for height in heights]
            ax.tricontourf(mesh, surface, levels=[-1, *heights], colors=tints)


def _frame(ax: "Axes", classes: Any) -> None:
    ax.fill(*_CORNERS.T, fill=False, edgecolor="black", linewidth=0.9)
    for share in (0.25, 0.5, 0.75):
        for k in range(3):
            ends = share * _CORNERS[k] + (1 - share) * np.delete(_CORNERS, k, axis=0)
            ax.plot(*ends.T, color="#E4E4E4", linewidth=0.6, zorder=0)
    places = [(-0.03, -0.02, "left"), (1.03, -0.02, "right"), (0.5, 0.885, "center")]
    for (x, y, side), name in zip(places, classes, strict=True):
        ax.text(x, y, wrapped(f"P({short(name)}) = 1", 24), ha=side, va="bottom" if y > 0 else "top")
    ax.set(xlim=(-0.08, 1.08), ylim=(-0.07, 0.94), aspect="equal")
    ax.set_axis_off()


def _regions(ax: "Axes", u: Floats) -> None:
    """R_k(u) is where θ_k / u_k is largest: the part that holds corner k."""
    centre = u / u.sum() @ _CORNERS
    for pair in map(list, combinations(range(3), 2)):
        ax.plot(*np.array([centre, u[pair] / u[pair].sum() @ _CORNERS[pair]]).T, color=GREY, linewidth=1)
    ax.plot(*centre, "o", color=GREY, markersize=4, label="u and its regions")
