"""The report of a comparison of solvers: its tables for reading, its page and its files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve.reports.compare_plots import label, middle_tolerance, overview
from evsolve.reports.page import Page, json_value, write_tables
from evsolve.studies.compare import Comparison
from evsolve.studies.compare_scores import LARGEST_ERROR, NAMES, SLACK

TABLES = ("summary", "trials", "problems")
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


def ranking(result: Comparison, kind: str, tolerance: float) -> pd.DataFrame:
    """For reading: each solver at one tolerance, cold and warm side by side, the fastest first."""
    summary = result.summary[(result.summary["problem"] == kind) & (result.summary["tolerance"] == tolerance)]
    records = []
    for (solver, batch), rows in summary.groupby(["solver", "batch"], sort=False):
        tried = rows["tried"].sum()
        shown = rows["time"].map(duration).mask(rows["success_rate"] == 0, "failed")
        times = {"time": shown.iloc[0]}
        if kind != "fit":
            times = dict(zip(rows["start"], shown, strict=True))
            times["set-up"] = duration(rows["setup_time"].max())
        records.append(
            {"solver": label(solver, batch), "order": rows["time"].min()}
            | times
            | {
                "succeeded": f"{(rows['success_rate'] * rows['tried']).sum():.0f} of {tried}",
                "false claims": rows["false_claims"].sum(),
                "skipped": rows["skipped"].sum(),
                "worst error": _error(rows["worst_error"].max()),
            }
        )
    return pd.DataFrame(records).sort_values("order", kind="stable").drop(columns="order")


def false_claims(result: Comparison) -> str:
    counts = result.trials.groupby("solver", sort=False)["false_claim"].sum()
    listed = ", ".join(f"{name} {count}" for name, count in counts.items() if count)
    return f"False claims of success, over all tolerances: {listed or 'none'}."


def document(result: Comparison) -> dict[str, Any]:
    return json_value(
        {name: getattr(result, name) for name in ("environment", "notes", "time_limit", *TABLES)}
    )


def _headline(result: Comparison, tolerance: float) -> str:
    summary = result.summary
    sound = summary[(summary["tolerance"] == tolerance) & (summary["success_rate"] == 1)]
    winners = [
        f"{label(best.solver, best.batch)} on {NAMES[str(best.problem)]}, {duration(best.time)}"
        for best in sound.loc[sound.groupby("problem", sort=False)["time"].idxmin()].itertuples()
    ]
    return f"Fastest without a failure at tolerance {tolerance:g}: {'; '.join(winners) or 'no solver'}."


def _details(summary: pd.DataFrame) -> pd.DataFrame:
    rows = summary.sort_values(["solver", "batch"], kind="stable")
    return pd.DataFrame(
        {
            "solver": list(map(label, rows["solver"], rows["batch"])),
            "tolerance": rows["tolerance"].map("{:g}".format),
            "start": rows["start"],
            "time": rows["time"].map(duration),
            "iterations": rows["median_iterations"],
            "success rate": rows["success_rate"],
            "false claims": rows["false_claims"],
            "skipped": rows["skipped"],
            "worst error": rows["worst_error"].map(_error),
        }
    )


def write_report(result: Comparison, folder: str | Path) -> Path:
    write_tables(folder, {name: getattr(result, name) for name in TABLES})
    tolerance, kinds = middle_tolerance(result), result.summary["problem"].unique()
    page = Page("Solvers compared").callout(f"{_headline(result, tolerance)} {false_claims(result)}")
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
    for kind in kinds:
        page.heading(NAMES[kind].capitalize()).paragraph(_ABOUT[kind])
        page.table(ranking(result, kind, tolerance), f"At tolerance {tolerance:g}.")
        if kind != "fit":
            page.figure(
                overview(result, kind),
                f"Warm starts. Left: the performance profile at tolerance {tolerance:g}; top left is best. "
                "Right: one point for each tolerance, failures not charged; bottom left is best.",
            )
    page.heading("Machine and versions")
    page.table(pd.DataFrame(result.environment.items(), columns=["item", "value"]))
    page.heading("Every setting")
    for kind in kinds:
        page.heading(NAMES[kind].capitalize(), 3)
        details = _details(result.summary[result.summary["problem"] == kind])
        page.table(details, "Iterations are medians. trials.csv has every solve.", {"success rate": ".0%"})
    return page.write(Path(folder) / "report.html")
