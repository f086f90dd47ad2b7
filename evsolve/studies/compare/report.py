"""The report of a comparison of solvers: its tables for reading, its page and its files."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from evsolve.reports.compare_plots import label, middle_tolerance, overview
from evsolve.reports.page import Page, json_value, write_tables
from evsolve.studies.compare.cautions import PRESOLVED
from evsolve.studies.compare.scores import LARGEST_ERROR, NAMES, SLACK, counted_by_start

TABLES = ("summary", "trials", "problems")
BY_INSTANCE = "Each solver's wall time for one problem, from its better start."
_UNITS = {1.0: "s", 1e-3: "ms", 1e-6: "µs", 1e-9: "ns"}
_SMALLEST_SHOWN_ERROR = 1e-14
_ABOUT = {
    "fit": "One problem, from a cold start. Its time includes building the solver's program.",
    "exact": "The possibility of a class under the exact likelihood.",
    "normal": "The possibility of a class under the normal approximation.",
}


class Reportable(Protocol):
    """What the report reads from a `Comparison`."""

    @property
    def trials(self) -> pd.DataFrame: ...
    @property
    def summary(self) -> pd.DataFrame: ...
    @property
    def overall(self) -> pd.DataFrame: ...
    @property
    def instances(self) -> dict[str, str]: ...
    @property
    def environment(self) -> dict[str, str]: ...
    @property
    def notes(self) -> list[str]: ...
    @property
    def time_limit(self) -> float: ...
    @property
    def clocks(self) -> str: ...


def duration(seconds: float) -> str:
    """Format a time to three digits, in the largest unit that it reaches."""
    if np.isnan(seconds):
        return "–"
    rounded = float(f"{seconds:.3g}")
    unit = max((unit for unit in _UNITS if rounded >= unit), default=min(_UNITS))
    return f"{rounded / unit:g} {_UNITS[unit]}"


def _error(value: float) -> str:
    if np.isnan(value):
        return "–"
    if value < _SMALLEST_SHOWN_ERROR:
        return f"< {_SMALLEST_SHOWN_ERROR:g}"
    return f"{value:.0e}"


def _succeeded(rows: pd.DataFrame) -> pd.Series:
    """Count successes out of all problems: a share of those tried would flatter a solver that is slow."""
    return rows["succeeded"].astype(str) + " of " + (rows["tried"] + rows["skipped"]).astype(str)


def _times(rows: pd.DataFrame) -> pd.Series:
    """Format the wall times, with a mark where some of the problems were presolved."""
    times = rows["time"].map(duration).mask(rows["success_rate"] == 0, "failed")
    return times.mask(rows["presolved"] > 0, times + PRESOLVED)


def _shortfall(tried: int, succeeded: int, skipped: int) -> str:
    """Say in brackets how many problems were not solved, and why. Total failure is said by the time."""
    parts = []
    if 0 < succeeded < tried:
        parts.append(f"{tried - succeeded} failed")
    if skipped:
        parts.append(f"{skipped} skipped")
    if not parts:
        return ""
    return f" ({', '.join(parts)})"


def _for_reading(rows: pd.DataFrame) -> pd.DataFrame:
    """Format rows of a summary, under headings meant for people."""
    return pd.DataFrame(
        {
            "solver": list(map(label, rows["solver"], rows["batch"])),
            "tolerance": rows["tolerance"].map("{:g}".format),
            "start": rows["start"],
            "time": _times(rows),
            "CPU time": rows["cpu_time"].mask(rows["success_rate"] == 0).map(duration),
            "set-up": rows["setup_time"].map(duration),
            "iterations": rows["median_iterations"],
            "evaluations": rows["median_evaluations"],
            "Hessians": rows["median_hessians"],
            "succeeded": _succeeded(rows),
            "skipped": rows["skipped"],
            "false claims": rows["false_claims"],
            "worst error": rows["worst_error"].map(_error),
        }
    )


def ranking(result: Reportable, kind: str, tolerance: float) -> pd.DataFrame:
    """Format each solver's cold and warm runs at one tolerance for reading, the fastest solver first."""
    rows = result.overall[(result.overall["problem"] == kind) & (result.overall["tolerance"] == tolerance)]
    best = rows.groupby(["solver", "batch"])["time"].transform("min")
    rows = rows.assign(best=best).sort_values(["best", "solver", "batch", "start"])
    left_out = ["tolerance", "iterations", "evaluations", "Hessians"]
    if kind == "fit":
        left_out += ["start", "set-up"]
    return _for_reading(rows).drop(columns=left_out)


def by_instance(result: Reportable, tolerance: float) -> pd.DataFrame:
    """Format each solver's time on each instance, from its better start, with a column for each solver."""
    rows = result.summary[result.summary["tolerance"] == tolerance]
    best_first = rows.sort_values(["succeeded", "time"], ascending=[False, True])
    rows = best_first.drop_duplicates(["instance", "problem", "solver", "batch"]).sort_index()

    shortfalls = list(map(_shortfall, rows["tried"], rows["succeeded"], rows["skipped"]))
    cells = _times(rows) + pd.Series(shortfalls, rows.index)

    solvers = pd.Series(list(map(label, rows["solver"], rows["batch"])), rows.index, name="solver")
    grouped = cells.groupby([rows["problem"].map(NAMES), rows["instance"], solvers], sort=False).first()
    return grouped.unstack(sort=False).fillna("").reset_index()


def false_claims(result: Reportable) -> str:
    """Say which solvers reported success on solves that failed, and how often."""
    listed = counted_by_start(result.trials, result.trials["false_claim"])
    return f"False claims of success, over all tolerances: {listed or 'none'}."


def document(result: Reportable) -> dict[str, Any]:
    """Return the result as plain JSON values."""
    names = ("instances", "environment", "notes", "clocks", "time_limit", *TABLES)
    return json_value({name: getattr(result, name) for name in names})


def _headline(result: Reportable, tolerance: float) -> str:
    """Name the fastest solver that solved every problem, for each kind of problem."""
    summary = result.overall
    complete = (summary["success_rate"] == 1) & (summary["skipped"] == 0)
    sound = summary[(summary["tolerance"] == tolerance) & complete]
    fastest = sound.loc[sound.groupby("problem", sort=False)["time"].idxmin()]
    winners = [
        f"{label(best.solver, best.batch)}, {best.start}, on {NAMES[str(best.problem)]}, "
        f"{duration(best.time)}"
        for best in fastest.itertuples()
    ]
    return f"Fastest to solve every problem at tolerance {tolerance:g}: {'; '.join(winners) or 'no solver'}."


def write_report(result: Reportable, folder: str | Path) -> Path:
    """Write the tables as CSV files and the HTML page, and return the page's path."""
    write_tables(folder, {name: getattr(result, name) for name in TABLES})
    tolerance = middle_tolerance(result)
    kinds = result.overall["problem"].unique()
    page = Page("Solvers compared").callout(f"{_headline(result, tolerance)} {false_claims(result)}")
    page.callout(result.clocks)
    page.bullets(f"{name}. {about}" for name, about in result.instances.items())
    _add_definitions_and_notes(page, result)
    if len(result.instances) > 1:
        page.heading("By instance").table(by_instance(result, tolerance), BY_INSTANCE)
    for kind in kinds:
        _add_ranking(page, result, kind, tolerance)
    page.heading("Machine and versions")
    page.table(pd.DataFrame(result.environment.items(), columns=["item", "value"]))
    page.heading("Every setting")
    for kind in kinds:
        _add_every_setting(page, result, kind)
    return page.write(Path(folder) / "report.html")


def _add_definitions_and_notes(page: Page, result: Reportable) -> None:
    page.bullets(
        [
            "The error is the distance of a returned point's possibility from the certified bounds, or the "
            "amount by which the point breaks a constraint if that is larger.",
            f"A solve succeeds if its error is at most {SLACK} times the tolerance, and at most "
            f"{LARGEST_ERROR:g}. A false claim is a solve that fails while the solver reports success.",
            f"Times are geometric means for one problem, with each failure charged {result.time_limit:g} s. "
            "The ranking is by wall time.",
            "A batch is many problems in one call, as in prediction. Alone, a problem costs the batched "
            "solver mostly the overhead of a call.",
            *result.notes,
        ]
    )


def _add_ranking(page: Page, result: Reportable, kind: str, tolerance: float) -> None:
    page.heading(NAMES[kind].capitalize()).paragraph(_ABOUT[kind])
    page.table(ranking(result, kind, tolerance), f"At tolerance {tolerance:g}.")
    if kind != "fit":
        page.figure(
            overview(result, kind),
            f"Warm starts. Left: the performance profile at tolerance {tolerance:g}; top left is best. "
            "Problems that the budget skipped count as the solver's others of the same instance did. "
            "Right: one point for each tolerance, failures not charged; bottom left is best.",
            name=f"profile-{kind}",
        )


def _add_every_setting(page: Page, result: Reportable, kind: str) -> None:
    page.heading(NAMES[kind].capitalize(), 3)
    rows = result.overall[result.overall["problem"] == kind].sort_values(["solver", "batch"], kind="stable")
    page.table(_for_reading(rows).drop(columns="set-up"), "Counts are medians. trials.csv has every solve.")
