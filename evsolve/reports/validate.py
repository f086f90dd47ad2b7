"""The report of a validation: its scatter (Figure 10 of the paper), its page and its files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evsolve.reports.page import Page, json_value, write_tables
from evsolve.reports.style import GREY, MARKERS, axes_or_new, colour, new_figure
from evsolve.studies.validate import Validation
from evsolve.studies.validate_certificates import ALLOWED_ERROR
from evsolve.studies.validate_tables import MARGIN, RULES
from evsolve.studies.validate_verdict import CLOSE, FAR

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TABLES = ("summary", "rows", "sets", "decisions", "certificates")
_SHOWN = 10
_NEGLIGIBLE = 1e-6


def other_name(result: Validation) -> str:
    return "normal" if result.subject == "normal approximation" else "given"


def readable(result: Validation, table: pd.DataFrame) -> pd.DataFrame:
    """A table under headings for people."""
    special = {"other": other_name(result), "stderr": "standard error", "median_gap": "gap of a median row"}
    return table.rename(columns=lambda name: special.get(name, name.replace("_", " ")))


def plot_masses(result: Validation, ax: "Axes | None" = None) -> "Axes":
    """Figure 10: each mass of each row, exact against approximate."""
    ax = axes_or_new(ax)
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=0)
    _scatter(ax, result.sets, "mass_other")
    top = 1.04 * result.sets[["mass_exact", "mass_other"]].max(axis=None)
    ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top), ylabel=f"{other_name(result)} mass")
    ax.legend(frameon=False, loc="upper left")
    return ax


def plot_gaps(result: Validation, ax: "Axes | None" = None) -> "Axes":
    """The same points' distances from the diagonal, which the scatter hides when they are small."""
    ax = axes_or_new(ax)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    _scatter(ax, result.sets, "mass_gap")
    reach = max(1.1 * result.sets["mass_gap"].abs().max(), 1e-3)
    ax.set(ylim=(-reach, reach), ylabel=f"{other_name(result)} mass − exact mass")
    return ax


def _scatter(ax: "Axes", sets: pd.DataFrame, column: str) -> None:
    size, whole = sets["size"], sets["size"] == sets["size"].max()
    held = sets[["mass_exact", "mass_other"]].max(axis=1) > _NEGLIGIBLE
    kinds = {"one class": size == 1, "several classes": (size > 1) & ~whole, "all classes (ignorance)": whole}
    for at, (label, members) in enumerate(kinds.items()):
        if len(part := sets[members & held]):
            style: dict[str, Any] = {
                "color": colour(at),
                "marker": MARKERS[at],
                "alpha": 0.6,
                "linewidths": 0,
            }
            ax.scatter(part["mass_exact"], part[column], s=16, label=label, **style)
    ax.set_xlabel("exact mass")


def decision_counts(result: Validation) -> pd.DataFrame:
    rules, ties = result.decisions["rule"], result.decisions["near_tie"]
    counts = [(rule, ((rules == rule) & ~ties).sum(), ((rules == rule) & ties).sum()) for rule in RULES]
    return pd.DataFrame(counts, columns=["rule", "rows that change", "further near ties"])


def certificate_sentence(result: Validation) -> str:
    checks = result.certificates
    if not len(checks):
        return (
            "No exact solution was certified: none was asked for, or these rows pose only trivial problems."
        )
    agreeing = checks["cvxpy_agrees"].sum()
    return (
        f"Certificates confirm {checks['confirmed'].sum()} of {len(checks)} sampled exact solutions to "
        f"within {ALLOWED_ERROR:g}, and cvxpy with {checks['cvxpy_solver'].iloc[0]} reproduces {agreeing}."
    ) + " Where they differ, the certificate decides." * bool(agreeing < len(checks))


def document(result: Validation) -> dict[str, Any]:
    names = ("verdict", "grade", "passed", "subject", "n_rows", "gap_bounds", *TABLES)
    return json_value({name: getattr(result, name) for name in names if name != "sets"})


def write_report(result: Validation, folder: str | Path) -> Path:
    write_tables(folder, {name: getattr(result, name) for name in TABLES})
    page = Page(f"Exact masses against the {result.subject}").callout(result.verdict)
    if len(result.rows):
        _describe(page, result)
    return page.write(Path(folder) / "report.html")


def _describe(page: Page, result: Validation) -> None:
    page.heading("How large the gaps are")
    page.table(readable(result, result.summary), formats=".4f")
    lower, upper = result.gap_bounds
    page.paragraph(
        f"Allowing {MARGIN} standard errors, the largest gap lies between {lower:.4f} and {upper:.4f}. "
        f"Up to {CLOSE:g} counts as close, and beyond {FAR:g} as far off."
    )
    figure, (left, right) = new_figure(1, 2, size=(10, 4.5))
    plot_masses(result, left)
    plot_gaps(result, right)
    page.figure(figure, "One point for each row and set of classes. On the grey line the two masses agree.")

    page.heading("The worst rows")
    worst = readable(result, result.rows.head(_SHOWN).drop(columns="draws"))
    page.table(worst, "Each row's largest gap. rows.csv has every row, and sets.csv the sets.", ".4f")

    page.heading("Decisions that change")
    page.table(
        decision_counts(result),
        f"Of {len(result.rows):,} rows, under the 0-1 loss. In a near tie, the exact values are too close to "
        "settle the decision. The plug-in rule does not depend on the masses.",
    )
    if len(result.decisions):
        shown = result.decisions.iloc[np.argsort(result.decisions["near_tie"], kind="stable")[: 2 * _SHOWN]]
        page.table(
            readable(result, shown), f"{len(shown)} of the {len(result.decisions):,} in decisions.csv."
        )

    page.heading("Is the exact side right?").paragraph(certificate_sentence(result))
    if len(result.certificates):
        page.table(
            readable(result, result.certificates.head(2 * _SHOWN).drop(columns="cvxpy_solver")),
            "Solutions of the exact problem. The bounds come from a feasible point and a dual point, and "
            "rest on no solver's status.",
            ".9f",
        )
