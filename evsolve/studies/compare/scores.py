"""From raw outcomes to errors, successes, false claims and charged times."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

SLACK = 100  # tolerances are relative, or on residuals; an answer may miss by this many
LARGEST_ERROR = 0.01
SETTING = ["problem", "solver", "batch", "start", "tolerance"]
NAMES = {"fit": "the fit", "exact": "the exact problems", "normal": "the approximate problems"}
OVER_BUDGET = "time budget"  # the detail of a trial that was skipped for no fault of the solver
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
    "cpu_time",
    "presolved",
    "presolve_time",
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
    "weight",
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
    rows["weight"] = _weights(rows)
    rows = rows.astype(dict.fromkeys(_COUNTS, "Int64"))
    order = rows["problem"].map(list(NAMES).index)
    return rows.loc[order.sort_values(kind="stable").index, _COLUMNS].reset_index(drop=True)


def _weights(trials: pd.DataFrame) -> pd.Series:
    """Return how many problems each trial stands for: itself, and a share of those that the budget skipped.

    They are shared within an instance. Otherwise a solver would be judged least on what it finds hardest.
    """
    counts = (trials["status"] != "skipped") | (trials["detail"] != OVER_BUDGET)
    runs = [trials[name] for name in ("instance", *SETTING)]
    return counts / counts.groupby(runs).transform("mean")


def summarise(trials: pd.DataFrame, time_limit: float, by: Sequence[str] = ()) -> pd.DataFrame:
    """Summarise the trials of each setting, and of each value of the columns `by`.

    `time` and `cpu_time` are weighted geometric means, each failure being charged `time_limit`.
    """
    tried = trials["success"].notna()
    success = trials["success"].fillna(False).astype(bool)
    keys = [trials[name] for name in (*by, *SETTING)]
    wall = trials["solve_time"]
    cpu = trials["cpu_time"]
    parts = trials.assign(
        tried=tried,
        skipped=~tried,
        won=success,
        won_if_tried=success.astype(float).where(tried),
        time=_geometric_mean(wall.where(success, time_limit), trials["weight"] * tried, keys),
        cpu_time=_geometric_mean(cpu.where(success, time_limit), trials["weight"] * tried, keys),
        uncharged_time=_geometric_mean(wall, trials["weight"] * trials["error"].notna(), keys),
        **trials[_COUNTS].astype(float),
    )
    summary = parts.groupby([*by, *SETTING], sort=False).agg(
        tried=("tried", "sum"),
        skipped=("skipped", "sum"),
        succeeded=("won", "sum"),
        success_rate=("won_if_tried", "mean"),
        false_claims=("false_claim", "sum"),
        time=("time", "first"),
        cpu_time=("cpu_time", "first"),
        uncharged_time=("uncharged_time", "first"),
        presolved=("presolved", "sum"),
        median_presolve_time=("presolve_time", "median"),
        setup_time=("setup_time", "first"),
        median_iterations=("iterations", "median"),
        median_evaluations=("evaluations", "median"),
        median_hessians=("hessians", "median"),
        worst_error=("error", "max"),
    )
    return summary.reset_index()


def _geometric_mean(seconds: pd.Series, weights: pd.Series, keys: list[pd.Series]) -> pd.Series:
    """Return for each trial the weighted mean of its group. It is NaN if a time that counts is unknown."""
    logarithms = np.log(seconds.clip(lower=_SHORTEST_TIME))
    terms = (weights * logarithms).where(weights > 0, 0.0)
    mean = terms.groupby(keys).transform("sum") / weights.groupby(keys).transform("sum")
    has_unknown = terms.isna().groupby(keys).transform("any")
    return np.exp(mean).mask(has_unknown)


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
        notes.append(f"Solves skipped to save time: {skipped}.")
    broken = trials[trials["status"].isin(_BROKEN)]
    for row in broken.drop_duplicates(["solver", "problem"]).itertuples():
        notes.append(f"{row.solver} failed on {NAMES[str(row.problem)]}: {str(row.detail).rstrip('.')}.")
    return notes
