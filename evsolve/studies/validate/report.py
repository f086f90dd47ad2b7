"""The report of a validation: its page and its files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evsolve.reports.page import Page, json_value, write_tables
from evsolve.reports.style import new_figure
from evsolve.reports.validate import other_name, plot_gaps, plot_masses
from evsolve.studies.validate.certificates import ALLOWED_ERROR
from evsolve.studies.validate.tables import MARGIN, QUANTITIES, RULES
from evsolve.studies.validate.verdict import CLOSE, FAR

if TYPE_CHECKING:
    from evsolve.studies.validate.run import Validation
TABLES = ("summary", "rows", "sets", "decisions", "certificates")
_SHOWN = 10


def readable(result: "Validation", table: pd.DataFrame) -> pd.DataFrame:
    """A table under headings for people."""
    special = {"other": other_name(result), "stderr": "standard error", "median_gap": "gap of a median row"}
    return table.rename(columns=lambda name: special.get(name, name.replace("_", " ")))


def decision_counts(result: "Validation") -> pd.DataFrame:
    rules, ties = result.decisions["rule"], result.decisions["near_tie"]
    counts = [
        (rule, ((rules == rule) & ~ties).sum(), ((rules == rule) & ties).sum())
        for rule in RULES
        if rule != "pignistic" or QUANTITIES[0] in set(result.summary["quantity"])
    ]
    return pd.DataFrame(counts, columns=["rule", "rows that change", "further near ties"])


def certificate_sentence(result: "Validation") -> str:
    checks = result.certificates
    if not len(checks):
        return (
            "No exact solution was certified: none was asked for, or these rows pose only trivial problems."
        )
    agreeing, again = checks["cvxpy_agrees"].sum(), checks["cvxpy_agrees"].count()
    second = f", and the solver {checks['cvxpy_solver'].iloc[0]} reproduces {agreeing} of {again}" * bool(
        again
    )
    return (
        f"Certificates confirm {checks['confirmed'].sum()} of {len(checks)} sampled exact solutions to "
        f"within {ALLOWED_ERROR:g}{second}."
    ) + " Where they differ, the certificate decides." * bool(agreeing < again)


def document(result: "Validation") -> dict[str, Any]:
    names = ("about", "verdict", "grade", "passed", "subject", "n_rows", "gap_bounds", *TABLES)
    return json_value({name: getattr(result, name) for name in names if name != "sets"})


def write_report(result: "Validation", folder: str | Path) -> Path:
    write_tables(folder, {name: getattr(result, name) for name in TABLES})
    page = Page(f"Exact masses against the {result.subject}").paragraph(result.about).callout(result.verdict)
    if len(result.rows):
        _describe(page, result)
    return page.write(Path(folder) / "report.html")


def _describe(page: Page, result: "Validation") -> None:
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
