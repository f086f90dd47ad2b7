"""From raw outcomes to errors, successes, false claims and charged times."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

SLACK = 100  # tolerances are relative, or on residuals; an answer may miss by this many
LARGEST_ERROR = 0.01
SETTING = ["problem", "solver", "batch", "start", "tolerance"]
NAMES = {"fit": "the fit", "exact": "the exact problems", "normal": "the approximate problems"}
_COLUMNS = [
    "instance",
    "problem",
    "number",
    "solver",
    "batch",
    "start",
    "tolerance",
    "setup_time",
    "solve_time",
    "iterations",
    "status",
    "value",
    "violation",
    "error",
    "success",
    "false_claim",
    "detail",
    "evaluations",
    "hessians",
]
_COUNTS = ["iterations", "evaluations", "hessians"]
_BROKEN = ["error", "time limit", "missing", "malformed"]
_SHORTEST_TIME = 1e-12  # a time of zero has no logarithm


def scored(outcomes: pd.DataFrame, problems: pd.DataFrame) -> pd.DataFrame:
    """Return the table of trials: the outcomes, each with its error and whether it is a success.

    The error is the value's distance from the certified bounds, or the infeasibility if that is larger.
    """
    rows = outcomes.merge(problems, how="left", on=["instance", "problem", "number"])
    missed = np.maximum(rows["lower"] - rows["value"], rows["value"] - rows["upper"])
    rows["error"] = np.maximum(missed, rows["violation"])
    success = rows["error"] <= np.minimum(SLACK * rows["tolerance"], LARGEST_ERROR)
    rows["success"] = success.astype("boolean").mask(rows["status"] == "skipped")
    rows["false_claim"] = (rows["status"] == "solved") & ~success
    rows["start"] = np.where(rows["warm"], "warm", "cold")
    rows = rows.astype(dict.fromkeys(_COUNTS, "Int64"))
    order = rows["problem"].map(list(NAMES).index)
    return rows.loc[order.sort_values(kind="stable").index, _COLUMNS].reset_index(drop=True)


def summarise(trials: pd.DataFrame, time_limit: float, by: Sequence[str] = ()) -> pd.DataFrame:
    """Summarise the trials of each setting, and of each value of the columns `by`.

    `time` is the geometric mean of the solve times, each failure being charged `time_limit`.
    """
    tried = trials["success"].notna()
    success = trials["success"].fillna(False).astype(bool)
    log_time = np.log(trials["solve_time"].clip(lower=_SHORTEST_TIME))
    parts = trials.assign(
        tried=tried,
        skipped=~tried,
        won=success,
        won_if_tried=success.astype(float).where(tried),
        charged=log_time.where(success, np.log(time_limit)).where(tried),
        uncharged=log_time.where(trials["error"].notna()),
        **trials[_COUNTS].astype(float),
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
    """List how many solves are marked, for each solver that has any, with cold and warm runs apart."""
    counts = marked.groupby([trials["solver"], trials["start"]], sort=False).agg(["sum", "size"])
    return ", ".join(
        f"{solver} {count} of {total} {start}"
        for (solver, start), count, total in counts.itertuples()
        if count
    )


def remarks(trials: pd.DataFrame) -> list[str]:
    """Return notes on what was skipped, and on the first thing that went wrong with each solver."""
    notes = []
    skipped = counted_by_start(trials, trials["status"] == "skipped")
    if skipped:
        notes.append(f"Solves skipped to save time, which are not counted as solved: {skipped}.")
    broken = trials[trials["status"].isin(_BROKEN)]
    for row in broken.drop_duplicates(["solver", "problem"]).itertuples():
        notes.append(f"{row.solver} failed on {NAMES[str(row.problem)]}: {str(row.detail).rstrip('.')}.")
    return notes
