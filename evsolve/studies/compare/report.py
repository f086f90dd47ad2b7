"""The report of a comparison of solvers: its tables for reading, its page and its files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evsolve.reports.compare_plots import label, middle_tolerance, overview
from evsolve.reports.page import Page, json_value, write_tables
from evsolve.studies.compare.scores import LARGEST_ERROR, NAMES, SLACK, counted_by_start

if TYPE_CHECKING:
    from evsolve.studies.compare.run import Comparison
TABLES = ("summary", "trials", "problems")
BY_INSTANCE = (
    "Each solver's time for one problem from its better start; in brackets its successes, if not all."
)
_UNITS = {1.0: "s", 1e-3: "ms", 1e-6: "µs", 1e-9: "ns"}
_ABOUT = {
    "fit": "One problem, from a cold start. Its time includes building the solver's program.",
    "exact": "The possibility of a class under the exact likelihood.",
    "normal": "The possibility of a class under the normal approximation.",
}


def duration(seconds: float) -> str:
    if np.isnan(seconds):
        return "–"
    rounded = float(f"{seconds:.3g}")
    unit = next((unit for unit in _UNITS if rounded >= unit), min(_UNITS))
    return f"{rounded / unit:g} {_UNITS[unit]}"


def _error(value: float) -> str:
    return "–" if np.isnan(value) else "< 1e-14" if value < 1e-14 else f"{value:.0e}"


def _succeeded(rows: pd.DataFrame) -> pd.Series:
    """Out of every problem posed: a share of those tried would flatter a solver that ran out of time."""
    return rows["succeeded"].astype(str) + " of " + (rows["tried"] + rows["skipped"]).astype(str)


def _for_reading(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "solver": list(map(label, rows["solver"], rows["batch"])),
            "tolerance": rows["tolerance"].map("{:g}".format),
            "start": rows["start"],
            "time": rows["time"].map(duration).mask(rows["success_rate"] == 0, "failed"),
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


def ranking(result: "Comparison", kind: str, tolerance: float) -> pd.DataFrame:
    """For reading: each solver's cold and warm runs at one tolerance, the fastest solver first."""
    rows = result.overall[(result.overall["problem"] == kind) & (result.overall["tolerance"] == tolerance)]
    best = rows.groupby(["solver", "batch"])["time"].transform("min")
    rows = rows.assign(best=best).sort_values(["best", "solver", "batch", "start"])
    left_out = [
        "tolerance",
        "iterations",
        "evaluations",
        "Hessians",
        *(["start", "set-up"] if kind == "fit" else []),
    ]
    return _for_reading(rows).drop(columns=left_out)


def by_instance(result: "Comparison", tolerance: float) -> pd.DataFrame:
    """For reading: each solver's time on each instance, from its better start, and how many it solved."""
    rows = result.summary[result.summary["tolerance"] == tolerance].sort_values(
        ["succeeded", "time"], ascending=[False, True]
    )
    rows = rows.drop_duplicates(["instance", "problem", "solver", "batch"]).sort_index()
    short = rows["succeeded"] < rows["tried"] + rows["skipped"]
    cells = rows["time"].map(duration).mask(rows["succeeded"] == 0, "failed") + (
        " (" + _succeeded(rows) + ")"
    ).where(short, "")
    keys = [
        rows["problem"].map(NAMES),
        rows["instance"],
        pd.Series(list(map(label, rows["solver"], rows["batch"])), rows.index, name="solver"),
    ]
    return cells.groupby(keys, sort=False).first().unstack(sort=False).fillna("").reset_index()


def false_claims(result: "Comparison") -> str:
    listed = counted_by_start(result.trials, result.trials["false_claim"])
    return f"False claims of success, over all tolerances: {listed or 'none'}."


def document(result: "Comparison") -> dict[str, Any]:
    return json_value(
        {name: getattr(result, name) for name in ("instances", "environment", "notes", "time_limit", *TABLES)}
    )


def _headline(result: "Comparison", tolerance: float) -> str:
    summary = result.overall
    complete = (summary["success_rate"] == 1) & (summary["skipped"] == 0)
    sound = summary[(summary["tolerance"] == tolerance) & complete]
    winners = [
        f"{label(best.solver, best.batch)}, {best.start}, on {NAMES[str(best.problem)]}, "
        f"{duration(best.time)}"
        for best in sound.loc[sound.groupby("problem", sort=False)["time"].idxmin()].itertuples()
    ]
    return f"Fastest to solve every problem at tolerance {tolerance:g}: {'; '.join(winners) or 'no solver'}."


def write_report(result: "Comparison", folder: str | Path) -> Path:
    write_tables(folder, {name: getattr(result, name) for name in TABLES})
    tolerance, kinds = middle_tolerance(result), result.overall["problem"].unique()
    page = Page("Solvers compared").callout(f"{_headline(result, tolerance)} {false_claims(result)}")
    page.bullets(f"{name}. {about}" for name, about in result.instances.items())
    page.bullets(
        [
            "The error is the distance of a returned point's possibility from the certified bounds, or the "
            "amount by which the point breaks a constraint if that is larger.",
            f"A solve succeeds if its error is at most {SLACK} times the tolerance, and at most "
            f"{LARGEST_ERROR:g}. A false claim is a solve that fails while the solver reports success.",
            f"Times are geometric means for one problem, with each failure charged {result.time_limit:g} s.",
            "A batch is many problems in one call, as in prediction. Alone, a problem costs the batched "
            "solver mostly the overhead of a call.",
            *result.notes,
        ]
    )
    if len(result.instances) > 1:
        page.heading("By instance").table(by_instance(result, tolerance), BY_INSTANCE)
    for kind in kinds:
        page.heading(NAMES[kind].capitalize()).paragraph(_ABOUT[kind])
        page.table(ranking(result, kind, tolerance), f"At tolerance {tolerance:g}.")
        if kind != "fit":
            page.figure(
                overview(result, kind),
                f"Warm starts. Left: the performance profile at tolerance {tolerance:g}; top left is best. "
                "A curve counts only the problems that its solver reached within the budget, out of all. "
                "Right: one point for each tolerance, failures not charged; bottom left is best.",
            )
    page.heading("Machine and versions")
    page.table(pd.DataFrame(result.environment.items(), columns=["item", "value"]))
    page.heading("Every setting")
    for kind in kinds:
        page.heading(NAMES[kind].capitalize(), 3)
        rows = result.overall[result.overall["problem"] == kind]
        details = _for_reading(rows.sort_values(["solver", "batch"], kind="stable")).drop(columns="set-up")
        page.table(details, "Counts are medians. trials.csv has every solve.")
    return page.write(Path(folder) / "report.html")
