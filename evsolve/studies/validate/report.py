"""The report of a validation: its page and its files."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from evsolve.reports.page import Page, json_value, write_tables
from evsolve.reports.style import new_figure
from evsolve.reports.validate import other_name, plot_gaps, plot_masses
from evsolve.studies.validate.certificates import ALLOWED_ERROR
from evsolve.studies.validate.tables import MARGIN, QUANTITIES, RULES
from evsolve.studies.validate.verdict import CLOSE, FAR

TABLES = ("summary", "rows", "sets", "decisions", "certificates")
_ROWS_SHOWN = 10
_RECORDS_SHOWN = 20  # of decisions and of certificates


class Reportable(Protocol):
    """What the report reads from a `Validation`."""

    @property
    def about(self) -> str: ...
    @property
    def verdict(self) -> str: ...
    @property
    def subject(self) -> str: ...
    @property
    def gap_bounds(self) -> tuple[float, float]: ...
    @property
    def summary(self) -> pd.DataFrame: ...
    @property
    def rows(self) -> pd.DataFrame: ...
    @property
    def decisions(self) -> pd.DataFrame: ...
    @property
    def certificates(self) -> pd.DataFrame: ...


def readable(result: Reportable, table: pd.DataFrame) -> pd.DataFrame:
    """Return one of the result's tables under headings meant for people."""
    special = {"other": other_name(result), "stderr": "standard error", "median_gap": "gap of a median row"}
    return table.rename(columns=lambda name: special.get(name, name.replace("_", " ")))


def decision_counts(result: Reportable) -> pd.DataFrame:
    """Count, for each rule, the rows whose decision changes, with near ties apart."""
    has_masses = QUANTITIES[0] in set(result.summary["quantity"])
    near_tie = result.decisions["near_tie"]
    counts = []
    for rule in RULES:
        if rule == "pignistic" and not has_masses:
            continue
        changed = result.decisions["rule"] == rule
        counts.append((rule, (changed & ~near_tie).sum(), (changed & near_tie).sum()))
    return pd.DataFrame(counts, columns=["rule", "rows that change", "further near ties"])


def certificate_sentence(result: Reportable) -> str:
    """Say how many of the sampled exact solutions passed their checks."""
    checks = result.certificates
    if not len(checks):
        return (
            "No exact solution was certified: none was asked for, or these rows pose only trivial problems."
        )
    sentence = (
        f"Certificates confirm {checks['confirmed'].sum()} of {len(checks)} sampled exact solutions to "
        f"within {ALLOWED_ERROR:g}"
    )
    n_solved_again = checks["cvxpy_agrees"].count()
    n_agreeing = checks["cvxpy_agrees"].sum()
    if n_solved_again:
        solver = checks["cvxpy_solver"].iloc[0]
        sentence += f", and the solver {solver} reproduces {n_agreeing} of {n_solved_again}"
    if n_agreeing < n_solved_again:
        return f"{sentence}. Where they differ, the certificate decides."
    return f"{sentence}."


def document(result: Reportable) -> dict[str, Any]:
    """Return the result as plain JSON values, without the long table of sets."""
    names = ("about", "verdict", "grade", "passed", "subject", "n_rows", "gap_bounds", *TABLES)
    return json_value({name: getattr(result, name) for name in names if name != "sets"})


def write_report(result: Reportable, folder: str | Path) -> Path:
    """Write the tables as CSV files and the HTML page, and return the page's path."""
    write_tables(folder, {name: getattr(result, name) for name in TABLES})
    page = Page(f"Exact masses against the {result.subject}")
    page.paragraph(result.about)
    page.callout(result.verdict)
    if len(result.rows):
        _add_gaps(page, result)
        _add_worst_rows(page, result)
        _add_decisions(page, result)
        _add_certificates(page, result)
    return page.write(Path(folder) / "report.html")


def _add_gaps(page: Page, result: Reportable) -> None:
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
    caption = "One point for each row and set of classes. On the grey line the two masses agree."
    page.figure(figure, caption, name="masses")


def _add_worst_rows(page: Page, result: Reportable) -> None:
    page.heading("The worst rows")
    worst = readable(result, result.rows.head(_ROWS_SHOWN).drop(columns="draws"))
    page.table(worst, "Each row's largest gap. rows.csv has every row, and sets.csv the sets.", ".4f")


def _add_decisions(page: Page, result: Reportable) -> None:
    page.heading("Decisions that change")
    page.table(
        decision_counts(result),
        f"Of {len(result.rows):,} rows, under the 0-1 loss. In a near tie, the exact values are too close to "
        "settle the decision. The plug-in rule does not depend on the masses.",
    )
    if len(result.decisions):
        near_ties_last = np.argsort(result.decisions["near_tie"], kind="stable")
        shown = result.decisions.iloc[near_ties_last[:_RECORDS_SHOWN]]
        page.table(
            readable(result, shown), f"{len(shown)} of the {len(result.decisions):,} in decisions.csv."
        )


def _add_certificates(page: Page, result: Reportable) -> None:
    page.heading("Is the exact side right?").paragraph(certificate_sentence(result))
    if len(result.certificates):
        page.table(
            readable(result, result.certificates.head(_RECORDS_SHOWN).drop(columns="cvxpy_solver")),
            "Solutions of the exact problem. The bounds come from a feasible point and a dual point, and "
            "rest on no solver's status.",
            ".9f",
        )
