"""The table of coefficients, and their normal approximation, in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from evsolve._util.checks import checked_range
from evsolve._util.table_writer import aligned
from evsolve._util.text import printable
from evsolve.belief import GaussianFuzzyVector
from evsolve.errors import InputError
from evsolve.inference.profiles.solver import ProfileSolver
from evsolve.inference.profiles.terms import Terms
from evsolve.model.fitted import Fit

POSSIBILITY_95 = float(np.exp(-chdtri(1, 0.05) / 2))  # 0.1465
_LEVELS = (1e-6, 0.99)  # outside them, the possibilities' own accuracy cannot place an interval's end


@dataclass(frozen=True, repr=False)
class Summary:
    """`coefficients` has the columns class, term, estimate, lower, upper and pl_zero. An estimate is ±inf
    where separation drives it there, and NaN where the data leave it open. `groups` has the columns column,
    df (how many of its coefficients are identified) and pl_zero (the plausibility that all are zero).
    """

    coefficients: pd.DataFrame
    groups: pd.DataFrame
    baseline: Any
    baseline_levels: dict[str, Any]
    possibility: float
    mode: str
    notes: list[str]  # on separated data and on columns that repeat others

    def __repr__(self) -> str:
        lines = [f"Log-odds against the class {printable(self.baseline)}; {self.mode} mode."]
        if self.baseline_levels:
            levels = ", ".join(f"{name}={level}" for name, level in self.baseline_levels.items())
            lines.append(f"Baseline levels: {printable(levels)}.")
        level = " (the 95% level)" if self.possibility == POSSIBILITY_95 else ""
        lines += [f"Likelihood intervals at possibility {self.possibility:.4g}{level}.", ""]
        lines.append(_text(self.coefficients, labels=2))
        if len(self.groups):
            lines += ["", "All the coefficients of a column at once:", "", _text(self.groups, labels=1)]
        if self.coefficients["estimate"].isna().any():
            lines += ["", "open: the data fit every value equally well."]
        lines += [f"\n{fill(printable(note), 100)}" for note in self.notes]
        return "\n".join(lines)


def _text(frame: pd.DataFrame, labels: int) -> str:
    """The first `labels` columns are users' text, and are flush left."""

    def number(name: str, value: float) -> str:
        return "open" if np.isnan(value) else f"{value:.{3 if name == 'pl_zero' else 5}g}"

    rows = (
        [*row[:labels], *map(number, frame.columns[labels:], row[labels:])] for row in frame.itertuples(False)
    )
    return aligned([[name.replace("pl_zero", "Pl(zero)") for name in frame], *rows], labels)


def summarise(
    solver: ProfileSolver,
    terms: Terms,
    notes: list[str],
    possibility: float | None,
    progress: Callable[[int], Any] | None,
) -> Summary:
    level = POSSIBILITY_95 if possibility is None else checked_range("possibility", possibility, *_LEVELS)
    coefficients, groups = [], []
    for k in terms.others:
        for at, name in enumerate(terms.names):
            profile = terms.profile(solver, [(k, at)])
            zero = profile.possibility(np.zeros((1, 1))).item()
            coefficients.append((terms.classes[k], name, profile.estimate(), *profile.interval(level), zero))
            if progress:
                progress(1)
    for column, positions in terms.of_column.items():
        if positions and (len(terms.others) > 1 or column in terms.baseline_levels):
            pairs = [(k, at) for k in terms.others for at in positions]
            profile = terms.profile(solver, pairs)
            groups.append((column, profile.rank, profile.possibility(np.zeros((1, len(pairs)))).item()))
    return Summary(
        pd.DataFrame(coefficients, columns=["class", "term", "estimate", "lower", "upper", "pl_zero"]),
        pd.DataFrame(groups, columns=["column", "df", "pl_zero"]),
        terms.classes[terms.baseline],
        terms.baseline_levels,
        float(level),
        solver.choice.mode,
        notes,
    )


def normal_in_user_units(fit: Fit) -> GaussianFuzzyVector:
    """(19) on the paper's β. Its precision is zero along the directions that the data do not identify."""
    coordinates, blocks = fit.coordinates, np.eye(fit.likelihood.blocks)
    one_class = np.zeros((coordinates.rank, len(coordinates.scale) + 1))
    one_class[0] = 1.0, *coordinates.mean
    one_class[1:, 1:] = (coordinates.basis * coordinates.spread).T * coordinates.scale
    from_user, to_user = np.kron(blocks, one_class), np.kron(blocks, coordinates.to_user)
    information = fit.normal.precision
    precision = from_user.T @ information @ from_user
    # Far from zero, what is known of a slope survives only in the last digits of the matrix.
    rounding = np.finfo(float).eps * np.square(np.sqrt(precision.diagonal()) @ np.abs(to_user))
    if (rounding > 1e-5 * information.diagonal()).any():
        raise InputError(
            "In these units the precision matrix would be lost to rounding; "
            "centre the features that lie far from zero, and drop those that nearly repeat others."
        )
    return GaussianFuzzyVector(to_user @ fit.coef, precision)
