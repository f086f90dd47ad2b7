"""Say in plain words what the gaps mean."""

import pandas as pd

from evsolve._util.wording import option

CLOSE, FAR = 0.02, 0.05
_ROUNDING = 1e-6
_MEANINGS = {
    "normal approximation": {
        "close": "The normal approximation can be trusted here",
        "rough": "The normal approximation is only a rough guide here",
        "far": "The normal approximation cannot be trusted here, so use exact mode",
    },
    "given masses": {
        "close": "The given masses are close to the exact ones",
        "rough": "The given masses are only roughly the exact ones",
        "far": "The given masses are not the exact ones",
    },
}


def judge(
    subject: str,
    bounds: tuple[float, float],
    max_gap: float | None,
    rows: pd.DataFrame,
    n_rows: int,
    decisions: pd.DataFrame,
    certificates: pd.DataFrame,
) -> tuple[str, str, bool | None]:
    """The grade, the verdict, and whether `max_gap` is met. What the error leaves in doubt does not pass."""
    (lower, upper), worst = bounds, rows.iloc[0]
    grade = "close" if upper <= CLOSE else "far" if lower > FAR else "rough"
    if lower <= CLOSE and upper > FAR:
        grade = "unclear"
    checked = f"all {n_rows:,} rows" if len(rows) == n_rows else f"{len(rows):,} random rows of {n_rows:,}"
    meaning = _MEANINGS[subject].get(
        grade, f"The errors are too large for a verdict, so lower {option('tol')}"
    )
    sentences = [
        f"{meaning}: on {checked if n_rows > 1 else 'the one row'} the "
        f"largest gap in a mass, belief or plausibility is {gap_text(worst['gap'], worst['stderr'])}."
    ]
    if lower <= _ROUNDING:
        sentences.append("No gap stands out from the error of the computation.")
    changed = decisions.loc[~decisions["near_tie"], "row"].nunique()
    if changed:
        sentences.append(f"A decision changes on {changed:,} row{'s' * (changed > 1)}.")
    else:
        sentences.append("No decision changes" + (", apart from near ties." if len(decisions) else "."))

    passed = None if max_gap is None else upper <= max_gap and len(rows) == n_rows
    if max_gap is not None:
        if lower > max_gap:
            outcome = "is exceeded"
        elif len(rows) < n_rows:
            outcome = f"cannot be passed by a sample; leave out {option('max_rows')} to check every row"
        else:
            unclear = f"is too near the gap to tell, and does not pass; lower {option('tol')} or change it"
            outcome = "is met" if passed else unclear
        sentences.append(f"The limit of {max_gap:g} {outcome}.")
    if unconfirmed := len(certificates) - int(certificates["confirmed"].sum()):
        grade, passed = "unconfirmed", passed and False
        sentences.insert(
            0,
            f"Do not rely on this result: {unconfirmed} of the sampled exact solutions failed their check.",
        )
    return grade, " ".join(sentences), passed


def rounding_remark(decimals: int | None, lenient: bool) -> str:
    if decimals is None:
        return ""
    effect = (
        "what that rounding explains is not counted"
        if lenient
        else "that is too few to allow for at this limit, so rounding counts"
    )
    return f" The given masses have {decimals} decimals; {effect} as a gap."


def gap_text(gap: float, stderr: float) -> str:
    return f"{gap:.4f} (standard error {stderr:.4f})" if stderr >= 5e-5 else f"{gap:.4f}"
