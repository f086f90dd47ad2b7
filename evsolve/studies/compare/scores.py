"""From raw outcomes to errors, successes, false claims and charged times."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

SLACK = 100  # tolerances are relative, or on residuals; an answer may miss by this many
LARGEST_ERROR = 0.01
SETTING = ["problem", "solver", "batch", "start", "tolerance"]
NAMES = {"fit": "the fit", "exact": "the exact problems", "normal": "the approximate problems"}
_COLUMNS = [
    *("instance", "problem", "number", *SETTING[1:], "setup_time", "solve_time", "iterations", "status"),
    *("value", "violation", "error", "success", "false_claim", "detail", "evaluations", "hessians"),
]


def scored(outcomes: pd.DataFrame, problems: pd.DataFrame) -> pd.DataFrame:
    """The error is the value's distance from the certified bounds, or the infeasibility if that is larger."""
    rows = outcomes.merge(problems, how="left", on=["instance", "problem", "number"])
    missed = np.maximum(rows["lower"] - rows["value"], rows["value"] - rows["upper"])
    rows["error"] = np.maximum(missed, rows["violation"])
    success = rows["error"] <= np.minimum(SLACK * rows["tolerance"], LARGEST_ERROR)
    rows["success"] = success.astype("boolean").mask(rows["status"] == "skipped")
    rows["false_claim"] = (rows["status"] == "solved") & ~success
    rows["start"] = np.where(rows["warm"], "warm", "cold")
    rows = rows.astype(dict.fromkeys(("iterations", "evaluations", "hessians"), "Int64"))
    order = rows["problem"].map(list(NAMES).index)
    return rows.loc[order.sort_values(kind="stable").index, _COLUMNS].reset_index(drop=True)


def summarise(trials: pd.DataFrame, time_limit: float, by: Sequence[str] = ()) -> pd.DataFrame:
    """`time` is the geometric mean of the solve times, each failure being charged `time_limit`."""
    tried, success = trials["success"].notna(), trials["success"].fillna(False).astype(bool)
    log_time = np.log(trials["solve_time"].clip(lower=1e-12))
    parts = trials.assign(
        tried=tried,
        skipped=~tried,
        won=success,
        won_if_tried=success.astype(float).where(tried),
        charged=log_time.where(success, np.log(time_limit)).where(tried),
        uncharged=log_time.where(trials["error"].notna()),
        **trials[["iterations", "evaluations", "hessians"]].astype(float),
    )
    summary = parts.groupby([*by, *SETTING], sort=False).agg(
        tried=("tried", "sum"),
        skipped=("skipped", "sum"),
        succeeded=("won", "sum"),
        success_rate=("won_if_tried", "mean"),
        false_claims=("false_claim", "sum"),
        time=("charged", "mean"),
        uncharged_time=("uncharged", "mean"),
        setup_time=("setup_time", "first"),
        median_iterations=("iterations", "median"),
        median_evaluations=("evaluations", "median"),
        median_hessians=("hessians", "median"),
        worst_error=("error", "max"),
    )
    summary[["time", "uncharged_time"]] = np.exp(summary[["time", "uncharged_time"]])
    return summary.reset_index()


def counted_by_start(trials: pd.DataFrame, marked: pd.Series) -> str:
    """How many solves are marked, for each solver that has any, with its cold and warm runs apart."""
    counts = marked.groupby([trials["solver"], trials["start"]], sort=False).agg(["sum", "size"])
    return ", ".join(
        f"{solver} {count} of {total} {start}"
        for (solver, start), count, total in counts.itertuples()
        if count
    )


def remarks(trials: pd.DataFrame) -> list[str]:
    """What was skipped, and the first thing that went wrong with each solver."""
    skipped = counted_by_start(trials, trials["status"] == "skipped")
    notes = [f"Solves skipped to save time, which are not counted as solved: {skipped}."] if skipped else []
    broken = trials[trials["status"].isin(["error", "time limit", "missing", "malformed"])].drop_duplicates(
        ["solver", "problem"]
    )
    return notes + [
        f"{row.solver} failed on {NAMES[str(row.problem)]}: {str(row.detail).rstrip('.')}."
        for row in broken.itertuples()
    ]
