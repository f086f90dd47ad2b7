"""What a reader must know before trusting a ranking: who had the presolve, and whether the clocks agree."""

from itertools import permutations

import numpy as np
import pandas as pd

from evsolve.reports.compare_plots import label
from evsolve.studies.compare.scores import NAMES

PRESOLVED = "†"
_CLOCKS_AGREE = 1.25  # the greatest ratio of wall time to CPU time, or its inverse, that passes for noise


def about_presolve(trials: pd.DataFrame) -> list[str]:
    """Explain the mark of a presolved problem, and give the presolve's share of each solver's time."""
    if not trials["presolved"].any():
        return []
    text = (
        f"{PRESOLVED} On separated data these solvers have evsolve's presolve, which takes the "
        "vanishing terms out of a problem; the others get all of it. The times include the presolve."
    )
    charged = trials[trials["presolve_time"].notna()]
    shares = (
        (charged["presolve_time"] / charged["solve_time"]).groupby(charged["solver"], sort=False).median()
    )
    if len(shares):
        listed = ", ".join(f"{solver} {share:.0%}" for solver, share in shares.items())
        text += f" Its median share of a presolved problem's time: {listed}."
    return [text]


def about_clocks(overall: pd.DataFrame, tolerance: float) -> str:
    """Say whether wall time and CPU time agree, and whether they rank the solvers alike, at one tolerance."""
    rows = overall[(overall["tolerance"] == tolerance) & (overall["succeeded"] > 0)]
    rows = rows.dropna(subset="cpu_time")
    if rows.empty:
        return "No CPU times are known, so the wall times are unchecked."
    ratios = rows["time"] / rows["cpu_time"]
    rows = rows.assign(
        label=list(map(label, rows["solver"], rows["batch"])),
        ratio=ratios,
        mismatch=np.maximum(ratios, 1 / ratios),
    )
    worst = rows.sort_values("mismatch").iloc[-1]
    if worst["mismatch"] <= _CLOCKS_AGREE:
        return f"Wall and CPU times agree within {_CLOCKS_AGREE - 1:.0%}."

    gap = f"{worst['label']} took {worst['ratio']:.2g} times its CPU time on {NAMES[worst['problem']]}"
    for kind, of_kind in rows.groupby("problem", sort=False):
        swapped = _swapped_pair(of_kind)
        if swapped is not None:
            leader, follower = swapped
            return (
                f"Doubt this ranking: {gap}, and on {NAMES[str(kind)]} {leader} leads {follower} by wall "
                "time but trails it by CPU time. Run again on a quiet machine."
            )
    return f"Wall and CPU times rank the solvers alike, but they differ: {gap}."


def _swapped_pair(rows: pd.DataFrame) -> tuple[str, str] | None:
    """Return two solvers that the clocks rank differently, and of which one has times that disagree."""
    solvers = rows.groupby("label", sort=False).agg({"time": "min", "cpu_time": "min", "mismatch": "max"})
    by_name = solvers.to_dict("index")
    for first_name, second_name in permutations(by_name, 2):
        leader = by_name[first_name]
        follower = by_name[second_name]
        is_swapped = leader["time"] < follower["time"] and leader["cpu_time"] > follower["cpu_time"]
        if is_swapped and max(leader["mismatch"], follower["mismatch"]) > _CLOCKS_AGREE:
            return str(first_name), str(second_name)
    return None
